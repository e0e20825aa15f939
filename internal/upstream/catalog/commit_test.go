package catalog_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"mcpgate/internal/store"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/catalog"
)

func (r *rig) cached(c *catalog.Cache) (*catalog.Catalog, *catalog.Heads) {
	r.Helper()
	r.clock.Advance(cache.Fresh)
	found, _, err := c.Get(r.Context(), r.server)
	assert.NoError(r, err)
	heads, _, err := c.Heads(r.Context())
	assert.NoError(r, err)
	return found, heads
}

func TestUnchangedRediscovery(t *testing.T) {
	storetest.Each(t, func(t *testing.T, tables store.Tables, clock *storetest.Clock) {
		r := rigOn(t, tables.Config, clock, "t")
		c := catalog.NewCache(r.store, clock.Now)
		if found, _ := r.cached(c); found != nil {
			t.Fatalf("before any discovery: %+v", found)
		}
		r.discover(tool("t", ""), tool("u", ""))
		first, firstHeads := r.cached(c)

		r.table.Reset()
		r.discover(tool("u", ""), `{"inputSchema":{"type":"object"},"name":"t"}`)
		if r.table.Writes() != 1 {
			t.Errorf("%d writes, want only the head's", r.table.Writes())
		}
		r.table.Reset()
		if found, heads := r.cached(c); found != first || heads != firstHeads || r.table.Reads() != 2 {
			t.Errorf("the cache moved, or took %d reads", r.table.Reads())
		}

		r.discover(tool("t", ""))
		if found, heads := r.cached(c); found.Tool("u") != nil || heads.Of("a").Version() == firstHeads.Of("a").Version() {
			t.Error("the cache missed a change")
		}
		old, err := c.Load(t.Context(), firstHeads, r.server)
		if err != nil || old.Tool("u") == nil {
			t.Errorf("a superseded blob should stay for a while: %v", err)
		}
		clock.Advance(2 * store.RetiredFor)
		if _, err := c.Load(t.Context(), firstHeads, r.server); err == nil {
			t.Error("a superseded blob never expired")
		}
		r.serves("t", tool("t", ""))
	})
}

func TestWithdrawn(t *testing.T) {
	r := newRig(t)
	c := catalog.NewCache(r.store, r.clock.Now)
	expect := func(want string) {
		t.Helper()
		found, heads := r.cached(c)
		if got := found.Withdrawn(r.server); !strings.Contains(got, want) || (got == "") != (want == "") || heads.Of(r.server.ID).Withdrawn(r.server) != got {
			t.Fatalf("withdrawn: %q, want %q", got, want)
		}
	}
	assert.NoError(r, r.begin().Fail(t.Context(), catalog.FaultTimeout))
	expect("timeout")
	r.discover(tool("t", ""))
	expect("")
	r.server.URL = "https://b.example/mcp"
	expect("address changed")
	assert.NoError(r, r.begin().Fail(t.Context(), catalog.FaultAuthentication))
	expect("authentication")
	r.discover(tool("t", ""))
	expect("")
}

func TestOverlappingDiscoveries(t *testing.T) {
	storetest.Each(t, func(t *testing.T, tables store.Tables, clock *storetest.Clock) {
		r := rigOn(t, tables.Config, clock)
		r.discover(tool("kept", ""))
		older := r.begin()
		r.discover(tool("kept", ""))
		if _, err := r.commit(older, tool("stale", "")); !errors.Is(err, catalog.ErrSuperseded) {
			t.Errorf("an older commit: %v", err)
		}
		if err := older.Fail(t.Context(), catalog.FaultTimeout); !errors.Is(err, catalog.ErrSuperseded) {
			t.Errorf("an older failure: %v", err)
		}

		older, newer := r.begin(), r.begin()
		assert.NoError(r, older.Fail(t.Context(), catalog.FaultTimeout))
		_, err := r.commit(newer, tool("new", ""))
		assert.NoError(r, err)

		begun := r.begin()
		r.server.Description = "edited"
		if _, err := r.commit(begun); !errors.Is(err, catalog.ErrEntryChanged) {
			t.Errorf("after an edit: %v", err)
		}
		r.serves("new", tool("new", ""))
	})
}

func TestAcceptDuringACommitSurvives(t *testing.T) {
	storetest.Each(t, func(t *testing.T, tables store.Tables, clock *storetest.Clock) {
		r := rigOn(t, tables.Config, clock, "t")
		r.discover(original)
		changed := edited(t, "992", "993")
		r.discover(changed)
		versions := map[string]string{"t": r.tool("t").AdvertisedDigest}
		admin := &catalog.Store{Table: tables.Config, Now: clock.Now}
		r.table.Fail(func(op storetest.Op, _ store.Key) (err error) {
			if op.Writes() {
				_, err = admin.Accept(t.Context(), "a", versions)
			}
			return err
		})
		r.discover(changed, tool("u", ""))
		r.serves("t", changed)
		r.serves("u", tool("u", ""))
	})
}

func TestLostReplyLosesNoCatalog(t *testing.T) {
	r := newRig(t)
	r.discover(tool("t", ""))
	r.table.Lose(func(op storetest.Op, key store.Key) error {
		if op.Writes() && key.Sort == "a" {
			return storetest.ErrDown
		}
		return nil
	})
	if _, err := r.commit(r.begin(), tool("u", "")); !errors.Is(err, storetest.ErrDown) {
		t.Fatal(err)
	}
	r.clock.Advance(2 * store.RetiredFor)
	r.serves("u", tool("u", ""))
	heads, err := r.store.Heads(t.Context(), "", "")
	assert.NoError(r, err)
	if summaries, err := r.store.Summaries(t.Context(), heads); err != nil || summaries["a"].Tools[0] != "u" {
		t.Errorf("the summary is %+v, %v", summaries, err)
	}
}

func TestStoreDown(t *testing.T) {
	r := newRig(t)
	r.discover(tool("t", ""))
	c := catalog.NewCache(r.store, r.clock.Now)
	first, _ := r.cached(c)
	r.table.Fail(storetest.Down)
	r.clock.Advance(cache.Fresh)
	if found, stale, err := c.Get(t.Context(), r.server); found != first || !stale || err != nil {
		t.Errorf("within the grace: stale %v, %v", stale, err)
	}
	r.clock.Advance(cache.Grace)
	if _, _, err := c.Get(t.Context(), r.server); !errors.Is(err, storetest.ErrDown) {
		t.Errorf("after the grace: %v", err)
	}
}

// largeTool is 1 KB, about the mean of real ones.
func largeTool(n int) string {
	properties := make([]string, 6)
	for i := range properties {
		properties[i] = fmt.Sprintf(`"p%d":{"type":"string","maxLength":%d,"description":"%s"}`, i, n+1, strings.Repeat("word ", 12))
	}
	return fmt.Sprintf(`{"name":"t%d","description":"%s","inputSchema":{"type":"object","properties":{%s}}}`, n, strings.Repeat("word ", 50), strings.Join(properties, ","))
}

func TestOldCompiledSchemasAreDropped(t *testing.T) {
	r := newRig(t)
	var tools []string
	for i := range 8 {
		tools = append(tools, tool(fmt.Sprint(i), `,"description":"`+strings.Repeat("x", 100<<10)+`"`))
	}
	r.discover(tools...)
	found, _ := r.cached(catalog.NewCache(r.store, r.clock.Now))
	first, _, err := found.Tool("0").InputSchema()
	assert.NoError(r, err)
	if again, _, _ := found.Tool("0").InputSchema(); again != first {
		t.Error("a schema in use was compiled twice")
	}
	for _, s := range found.Tools() {
		_, _, err := s.InputSchema()
		assert.NoError(r, err)
	}
	if again, _, _ := found.Tool("0").InputSchema(); again == first || again == nil {
		t.Error("the oldest schema stayed compiled beyond the budget")
	}
}

func heap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

// BenchmarkEveryToolCalled reports what a Cache holds once all of 10,000 tools on 500 servers have been used.
func BenchmarkEveryToolCalled(b *testing.B) {
	clock := storetest.NewClock()
	catalogs := &catalog.Store{Table: storetest.SQLite(b, clock.Now).Config, Now: clock.Now}
	var rigs []*rig
	for server := range 500 {
		r := rigOn(b, catalogs.Table, clock)
		r.server.ID = fmt.Sprint("s", server)
		var tools []string
		for i := range 20 {
			tools, r.server.AllowTools = append(tools, largeTool(i)), append(r.server.AllowTools, fmt.Sprint("t", i))
		}
		r.discover(tools...)
		rigs = append(rigs, r)
	}
	for b.Loop() {
		before, c := heap(), catalog.NewCache(catalogs, clock.Now)
		for _, r := range rigs {
			found, _, err := c.Get(b.Context(), r.server)
			assert.NoError(r, err)
			for _, s := range found.Tools() {
				_, _, err := s.InputSchema()
				assert.NoError(r, err)
			}
		}
		b.ReportMetric(heap()-before, "MB-held")
		runtime.KeepAlive(c)
	}
}
