package api_test

import (
	"fmt"
	"strings"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/store"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/upstreamtest"
)

// applyGuardedFleet gives each of four tenants a server with a guarded tool, and an agent with a key.
func applyGuardedFleet(g *checkedGate) {
	s := upstreamtest.New(g, upstreamtest.Stateless)
	s.SetTools(`{"name":"send_mail","inputSchema":{"type":"object","properties":{"to":{"type":"string"}}}}`)
	var servers, tenants, agents string
	for n := range 4 {
		servers += fmt.Sprintf("  - {id: s%d, url: %q, network: private, enabled: true, allow_tools: [send_mail], tools: {send_mail: {destinations: [to]}}}\n", n, s.URL)
		tenants += fmt.Sprintf("  - {id: t%d, allow_servers: [s%[1]d]}\n", n)
		agents += fmt.Sprintf("  - {id: a%d, tenant: t%[1]d, key: '${A%[1]d}'}\n", n)
	}
	g.apply("servers:\n%stenants:\n%sagents:\n%soperators: [{id: local, role: auditor, tenant: t3, key: '${local}'}]", servers, tenants, agents)
}

// readsOf counts the reads of one kind that act makes in the partitions with a prefix.
func (g *checkedGate) readsOf(kind storetest.Op, prefix string, act func()) int {
	reads := make(chan struct{}, 1000)
	g.FailStore(func(op storetest.Op, key store.Key) error {
		if op == kind && strings.HasPrefix(key.Partition, prefix) {
			reads <- struct{}{}
		}
		return nil
	})
	defer g.FailStore(nil)
	act()
	return len(reads)
}

func TestAListingsPagesShareTheirWork(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	applyGuardedFleet(g)
	one := func(p admin.Paging) admin.Paging { return admin.Paging{Limit: 1, Cursor: p.Cursor} }
	keys := func(p admin.Paging) (admin.Page[admin.Key], error) {
		return api.Keys(ctx, g.root, admin.KeyQuery{Paging: one(p)})
	}
	agents := func(p admin.Paging) (admin.Page[admin.Agent], error) {
		return api.Agents(ctx, g.root, admin.AgentQuery{Paging: one(p)})
	}
	assert.Equal(t, g.readsOf(storetest.OpQuery, "key", func() { assert.Equal(t, len(assert.OK(admin.All(keys))(t)), 5) }), 1, "reads of the keys")
	assert.Equal(t, g.readsOf(storetest.OpQuery, "catalog#summaries", func() { assert.Equal(t, len(assert.OK(admin.All(agents))(t)), 4) }), 1, "reads of the tools")
	assert.Equal(t, g.readsOf(storetest.OpGet, "blob#", func() {
		first := assert.OK(api.Scan(ctx, g.root, admin.ServerQuery{Paging: admin.Paging{Limit: 1}}))(t)
		assert.Equal(t, len(assert.OK(api.Scan(ctx, g.root, admin.ServerQuery{Paging: admin.Paging{Limit: 1, Cursor: first.Next}}))(t).Items), 1)
	}), 4, "reads of catalogs")

	// No other listing has that work, nor this one for long.
	earlier := admin.Paging{Cursor: assert.OK(keys(admin.Paging{}))(t).Next}
	later := admin.Paging{Cursor: assert.OK(keys(admin.Paging{}))(t).Next}
	for _, key := range assert.OK(api.Keys(ctx, g.as("local"), admin.KeyQuery{Paging: later}))(t).Items {
		assert.Equal(t, key.Holder.Tenant, "t3")
	}
	assert.Equal(t, g.readsOf(storetest.OpQuery, "key", func() { later.Cursor = assert.OK(keys(earlier))(t).Next }), 1, "another listing's reads")
	g.Clock.Advance(cache.Fresh)
	assert.Equal(t, g.readsOf(storetest.OpQuery, "key", func() { assert.OK(keys(later))(t) }), 1, "reads after a pause")
}

func TestAQuestionAboutOneEntryReadsNoOthersCatalog(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	applyGuardedFleet(g)
	assert.OK(api.WhoAmI(ctx, g.root))(t)
	for name, ask := range map[string]func(){
		"a server":          func() { assert.OK(api.Server(ctx, g.root, admin.Ref{ID: "s0"}))(t) },
		"an agent":          func() { assert.OK(api.Agent(ctx, g.root, admin.AgentRef{ID: "a1"}))(t) },
		"a tenant's agents": func() { assert.OK(api.Agents(ctx, g.root, admin.AgentQuery{Tenant: "t2"}))(t) },
	} {
		if reads := g.readsOf(storetest.OpGet, "blob#", ask); reads > 3 {
			t.Errorf("%s took %d reads of catalogs", name, reads)
		}
	}
	status := func() { assert.OK(api.Status(ctx, g.root))(t) }
	status()
	assert.Equal(t, g.readsOf(storetest.OpGet, "blob#", status), 0, "a second status's reads of catalogs")
}
