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

func (sc *serverCatalog) cached(c *catalog.Cache) (*catalog.Catalog, *catalog.Heads) {
	sc.Helper()
	sc.Clock.Advance(cache.Fresh)
	found, _, err := c.Get(sc.Context(), sc.server)
	assert.NoError(sc, err)
	heads, _, err := c.Heads(sc.Context())
	assert.NoError(sc, err)
	return found, heads
}

func TestUnchangedRediscovery(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		sc := catalogOn(base, "t")
		c := catalog.NewCache(sc.store, base.Clock.Now)
		if found, _ := sc.cached(c); found != nil {
			t.Fatalf("before any discovery: %+v", found)
		}
		sc.discover(tool("t", ""), tool("u", ""))
		first, firstHeads := sc.cached(c)

		sc.ConfigTable.Reset()
		sc.discover(tool("u", ""), `{"inputSchema":{"type":"object"},"name":"t"}`)
		if sc.ConfigTable.Writes() != 1 {
			t.Errorf("%d writes, want only the head's", sc.ConfigTable.Writes())
		}
		sc.ConfigTable.Reset()
		if found, heads := sc.cached(c); found != first || heads != firstHeads || sc.ConfigTable.Reads() != 2 {
			t.Errorf("the cache moved, or took %d reads", sc.ConfigTable.Reads())
		}

		sc.discover(tool("t", ""))
		if found, heads := sc.cached(c); found.Tool("u") != nil || heads.Of("a").Version() == firstHeads.Of("a").Version() {
			t.Error("the cache missed a change")
		}
		old, err := catalog.NewCache(sc.store, base.Clock.Now).Load(t.Context(), firstHeads, sc.server)
		if err != nil || old.Tool("u") == nil {
			t.Errorf("a superseded blob should stay for a while: %v", err)
		}
		base.Clock.Advance(2 * store.RetiredFor)
		if _, err := catalog.NewCache(sc.store, base.Clock.Now).Load(t.Context(), firstHeads, sc.server); err == nil {
			t.Error("a superseded blob never expired")
		}
		sc.serves("t", tool("t", ""))
	})
}

func TestWithdrawn(t *testing.T) {
	sc := newCatalog(t)
	c := catalog.NewCache(sc.store, sc.Clock.Now)
	expect := func(want string) {
		t.Helper()
		found, heads := sc.cached(c)
		if got := found.Withdrawn(sc.server); !strings.Contains(got, want) || (got == "") != (want == "") || heads.Of(sc.server.ID).Withdrawn(sc.server) != got {
			t.Fatalf("withdrawn: %q, want %q", got, want)
		}
	}
	assert.NoError(sc, sc.begin().Fail(t.Context(), catalog.FaultTimeout))
	expect("timeout")
	sc.discover(tool("t", ""))
	expect("")
	sc.server.URL = "https://b.example/mcp"
	expect("address changed")
	assert.NoError(sc, sc.begin().Fail(t.Context(), catalog.FaultAuthentication))
	expect("authentication")
	sc.discover(tool("t", ""))
	expect("")
}

func TestOverlappingDiscoveries(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		sc := catalogOn(base)
		sc.discover(tool("kept", ""))
		older := sc.begin()
		sc.discover(tool("kept", ""))
		if _, err := sc.commit(older, tool("stale", "")); !errors.Is(err, catalog.ErrSuperseded) {
			t.Errorf("an older commit: %v", err)
		}
		if err := older.Fail(t.Context(), catalog.FaultTimeout); !errors.Is(err, catalog.ErrSuperseded) {
			t.Errorf("an older failure: %v", err)
		}

		older, newer := sc.begin(), sc.begin()
		assert.NoError(sc, older.Fail(t.Context(), catalog.FaultTimeout))
		_, err := sc.commit(newer, tool("new", ""))
		assert.NoError(sc, err)

		begun := sc.begin()
		sc.server.Description = "edited"
		if _, err := sc.commit(begun); !errors.Is(err, catalog.ErrEntryChanged) {
			t.Errorf("after an edit: %v", err)
		}
		sc.serves("new", tool("new", ""))
	})
}

func TestAcceptDuringACommitSurvives(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		sc := catalogOn(base, "t")
		sc.discover(original)
		changed := edited(t, "992", "993")
		sc.discover(changed)
		versions := map[string]string{"t": sc.tool("t").AdvertisedDigest}
		admin := &catalog.Store{Table: base.Unwatched.Config, Now: base.Clock.Now}
		sc.ConfigTable.Fail(func(op storetest.Op, _ store.Key) (err error) {
			if op.Writes() {
				_, err = admin.Accept(t.Context(), "a", ofTools(versions))
			}
			return err
		})
		sc.discover(changed, tool("u", ""))
		sc.serves("t", changed)
		sc.serves("u", tool("u", ""))
	})
}

func TestLostReplyLosesNoCatalog(t *testing.T) {
	sc := newCatalog(t)
	sc.discover(tool("t", ""))
	sc.ConfigTable.Lose(func(op storetest.Op, key store.Key) error {
		if op.Writes() && key.Sort == "a" {
			return storetest.ErrDown
		}
		return nil
	})
	if _, err := sc.commit(sc.begin(), tool("u", "")); !errors.Is(err, storetest.ErrDown) {
		t.Fatal(err)
	}
	sc.Clock.Advance(2 * store.RetiredFor)
	sc.serves("u", tool("u", ""))
	heads, err := sc.store.Heads(t.Context(), "", "")
	assert.NoError(sc, err)
	if summaries, err := sc.store.Summaries(t.Context(), heads); err != nil || summaries["a"].Tools[0] != "u" {
		t.Errorf("the summary is %+v, %v", summaries, err)
	}
}

func TestStoreDown(t *testing.T) {
	sc := newCatalog(t)
	sc.discover(tool("t", ""))
	c := catalog.NewCache(sc.store, sc.Clock.Now)
	first, _ := sc.cached(c)
	sc.ConfigTable.Fail(storetest.Down)
	sc.Clock.Advance(cache.Fresh)
	if found, stale, err := c.Get(t.Context(), sc.server); found != first || !stale || err != nil {
		t.Errorf("within the grace: stale %v, %v", stale, err)
	}
	sc.Clock.Advance(cache.Grace)
	if _, _, err := c.Get(t.Context(), sc.server); !errors.Is(err, storetest.ErrDown) {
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
	sc := newCatalog(t)
	var tools []string
	for i := range 8 {
		tools = append(tools, tool(fmt.Sprint(i), `,"description":"`+strings.Repeat("x", 100<<10)+`"`))
	}
	sc.discover(tools...)
	found, _ := sc.cached(catalog.NewCache(sc.store, sc.Clock.Now))
	first, _, err := found.Tool("0").InputSchema()
	assert.NoError(sc, err)
	if again, _, _ := found.Tool("0").InputSchema(); again != first {
		t.Error("a schema in use was compiled twice")
	}
	for _, s := range found.Tools() {
		_, _, err := s.InputSchema()
		assert.NoError(sc, err)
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
	base := storetest.New(b)
	catalogs := &catalog.Store{Table: base.Unwatched.Config, Now: base.Clock.Now}
	var servers []*serverCatalog
	for server := range 500 {
		sc := catalogOn(base)
		sc.server.ID = fmt.Sprint("s", server)
		var tools []string
		for i := range 20 {
			tools, sc.server.AllowTools = append(tools, largeTool(i)), append(sc.server.AllowTools, fmt.Sprint("t", i))
		}
		sc.discover(tools...)
		servers = append(servers, sc)
	}
	for b.Loop() {
		before, c := heap(), catalog.NewCache(catalogs, base.Clock.Now)
		for _, sc := range servers {
			found, _, err := c.Get(b.Context(), sc.server)
			assert.NoError(sc, err)
			for _, s := range found.Tools() {
				_, _, err := s.InputSchema()
				assert.NoError(sc, err)
			}
		}
		b.ReportMetric(heap()-before, "MB-held")
		runtime.KeepAlive(c)
	}
}
