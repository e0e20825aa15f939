package api_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// Each way to name a person or a run has a test of its own, whose keys must lead to all that it accepts.
func TestEveryNameIsFoundThroughTheIndex(t *testing.T) {
	t.Parallel()
	c, ctx := gatetest.Setup{Agent: "owner: ann@example.com"}.Company(gatetest.New(t)), t.Context()
	g, masked := watch(c.Gate), "ghp_"+strings.Repeat("a1B", 12)
	ann, account := c.Person("ann"), c.Issuer.URL+"#sub-ann"
	var runs []string
	for _, client := range []gatetest.Client{ann, c.Bot, c.Person("bob")} {
		for _, name := range []string{"Nightly", masked} {
			r := c.Recorded(func() { client.With("Mcpgate-Run", name).Call("notes__put", "").Want(t, "ok") })
			runs = append(runs, name, r.Run, r.RunID)
			r.Call, r.RunID = "", "" // as the first release wrote it
			assert.NoError(t, c.Audit.Write(ctx, &r, 0))
		}
	}
	assert.OK(g.Admin.SetSwitch(ctx, identity.Operator{Name: "Olga", Role: gatetest.Operator.Role}, admin.SwitchInput{Off: new(true)}))(t)
	c.Clock.Advance(25 * time.Hour)
	assert.OK(c.Seal(ctx))(t)

	var parts atomic.Int32
	c.AuditTable.Fail(func(_ storetest.Op, key store.Key) error {
		if strings.HasPrefix(key.Partition, "seal#part#") {
			parts.Add(1)
		}
		return nil
	})
	sameAsScanned := func(label any, list func() []audit.Record) {
		t.Helper()
		parts.Store(0)
		indexed, key := list(), c.Audit.SealKey
		c.Audit.SealKey = nil
		assert.Equal(t, indexed, list(), fmt.Sprint(label))
		if c.Audit.SealKey = key; len(indexed) == 0 || parts.Load() == 0 {
			t.Errorf("%+v: %d records from %d parts of the index", label, len(indexed), parts.Load())
		}
	}
	queries := []admin.RecordQuery{{Person: "ANN@example.com"}, {Person: account}, {Person: "olga"}, {Agent: "Bot"}, {Tenant: "acme"}}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(runs))) {
		queries = append(queries, admin.RecordQuery{Run: name})
	}
	for _, q := range queries {
		sameAsScanned(q, func() []audit.Record { return assert.OK(g.Admin.Records(ctx, gatetest.Operator, q))(t).Records })
	}
	sameAsScanned("people show", func() []audit.Record {
		return assert.OK(g.Admin.Person(ctx, gatetest.Operator, admin.PersonRef{Person: account}))(t).Calls
	})
	assert.Contains(t, assert.OK(api.Records(ctx, g.root, admin.RecordQuery{Run: "nightly"}))(t).Why, `Did you mean "Nightly"?`)
}

func TestAPageOfRunsByIDReadsOnlyItsOwn(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	var tenants []string
	for n := range 40 {
		tenant := fmt.Sprint("t", n)
		tenants = append(tenants, "{id: "+tenant+"}")
		for i := range map[int]int{3: 25, 4: 1, 17: 2, 30: 10, 9: 3}[n] {
			g.Clock.Advance(time.Second)
			marker := run.MarkerOf(identity.Caller{Tenant: tenant}, fmt.Sprint(i), audit.NewID(g.Clock.Now()), "notes__put", g.Clock.Now())
			assert.NoError(t, g.Admin.Runs.Settle(ctx, marker, audit.OutcomeOK, false))
		}
	}
	g.apply("tenants: [%s]", strings.Join(tenants, ", "))
	want := assert.OK(api.All(ctx, g.root, api.ListRuns, admin.RunQuery{}))(t)
	assert.Equal(t, len(want), 41, "runs")
	for _, limit := range []int{1, 10, 41} {
		got := assert.OK(admin.All(func(p admin.Paging) (admin.Page[run.Run], error) {
			return api.ListRuns(ctx, g.root, admin.RunQuery{ByID: true, Paging: admin.Paging{Limit: limit, Cursor: p.Cursor}})
		}))(t)
		slices.SortFunc(got, run.Compare)
		assert.Equal(t, got, want, fmt.Sprint("in pages of ", limit))
	}
	g.StateTable.Reset()
	if page := assert.OK(api.ListRuns(ctx, g.root, admin.RunQuery{ByID: true, Paging: admin.Paging{Limit: 1}}))(t); g.StateTable.Reads() > 17 {
		t.Errorf("%+v took %d reads", page, g.StateTable.Reads())
	}
	usual := assert.OK(api.ListRuns(ctx, g.root, admin.RunQuery{Paging: admin.Paging{Limit: 1}}))(t).Next
	refused(api.ListRuns(ctx, g.root, admin.RunQuery{ByID: true, Paging: admin.Paging{Cursor: usual}}))(t, admin.ErrInvalid, "cursor")
}

func TestBulkyRollupsComeInPages(t *testing.T) {
	t.Parallel()
	g, ctx := gatetest.New(t), t.Context()
	const hours, names = 40, 600
	// A busy hour is stored once, and copied to the hours before it.
	for n := range names {
		name := fmt.Sprintf("%060d", n)
		assert.NoError(t, g.Audit.Write(ctx, &audit.Record{Action: "mcp:read:" + name, Server: name, Tenant: name, Outcome: audit.OutcomeOK}, 0))
	}
	busy := g.Clock.Now().Truncate(time.Hour).UTC()
	g.Clock.Advance(time.Hour)
	assert.OK(g.Seal(ctx))(t)
	item := assert.OK(g.AuditTable.Query(ctx, store.Range{Partition: "seal#hour"}))(t)[0]
	for n := 1; n < hours; n++ {
		start, copied := busy.Add(-time.Duration(n)*time.Hour), item
		copied.Sort = fmt.Sprintf("%016x", start.UnixNano())
		copied.Value = []byte(strings.Replace(string(item.Value), busy.Format(time.RFC3339), start.Format(time.RFC3339), 1))
		assert.OK(g.AuditTable.Put(ctx, copied, store.Always))(t)
	}

	q := admin.RollupQuery{Since: busy.Add(-(hours - 1) * time.Hour), Detail: true}
	first := assert.OK(g.Admin.Rollups(ctx, gatetest.Operator, q))(t)
	last := assert.OK(api.Rollups(ctx, g.API(gatetest.AdminToken), admin.RollupQuery{Detail: true, Cursor: first.Next}))(t)
	assert.Equal(t, []bool{first.Partial, last.Partial, last.Next != "", len(first.Buckets)*len(item.Value) < 4<<20+len(item.Value)}, []bool{true, false, false, true}, "partial, and bounded")
	assert.Equal(t, last.Buckets[0].Start, first.Buckets[len(first.Buckets)-1].Start.Add(time.Hour), "the second page's start")
	assert.Equal(t, first.Sum().Total.Calls+last.Sum().Total.Calls, hours*names, "calls")

	q.Since, q.Detail, q.Trends = busy.Add(-30*time.Hour), false, true
	trends := assert.OK(g.Admin.Rollups(ctx, gatetest.Operator, q))(t)
	sum := audit.Rollups{Buckets: trends.Trends}.Sum()
	assert.Equal(t, []int{len(trends.Buckets), len(trends.Trends), sum.Servers[fmt.Sprintf("%060d", 7)].Calls, len(sum.Tenants)}, []int{32, 16, 31, 0}, "trends")
	refused(g.Admin.Rollups(ctx, gatetest.Operator, admin.RollupQuery{Cursor: "YQ"}))(t, admin.ErrInvalid, "cursor")
}
