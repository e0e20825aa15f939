package catalog_test

import (
	"context"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/catalog"
)

// A rig is the catalog of one server, whose entry a test may edit.
type rig struct {
	testing.TB
	clock  *storetest.Clock
	table  *storetest.Watched
	store  *catalog.Store
	server *config.Server
	limits config.Limits
}

func rigOn(t testing.TB, table store.Table, clock *storetest.Clock, allow ...string) *rig {
	view := config.NewView(&config.Document{Servers: []config.Server{{ID: "a", URL: "https://a.example/mcp", AllowTools: allow}}})
	r := &rig{TB: t, clock: clock, table: storetest.Watch(table), server: view.Server("a"), limits: view.Settings.Limits}
	r.store = &catalog.Store{Table: r.table, Now: clock.Now}
	return r
}

func newRig(t *testing.T, allow ...string) *rig {
	clock := storetest.NewClock()
	return rigOn(t, storetest.SQLite(t, clock.Now).Config, clock, allow...)
}

func raw(definitions ...string) []jsontext.Value {
	values := make([]jsontext.Value, len(definitions))
	for i, definition := range definitions {
		values[i] = jsontext.Value(definition)
	}
	return values
}

// tool returns a minimal definition with more members, which start with a comma.
func tool(name, more string) string {
	return `{"name":"` + name + `","inputSchema":{"type":"object"}` + more + `}`
}

func (r *rig) begin() *catalog.Discovery {
	r.Helper()
	r.clock.Advance(time.Millisecond)
	entry := *r.server
	d, err := r.store.Begin(r.Context(), &entry, func(context.Context) (*config.Server, error) { return r.server, nil })
	assert.NoError(r, err)
	return d
}

func (r *rig) commit(d *catalog.Discovery, tools ...string) (catalog.Changes, error) {
	return d.Commit(r.Context(), catalog.Listing{Tools: raw(tools...)}, r.limits)
}

func (r *rig) discover(tools ...string) catalog.Changes {
	r.Helper()
	changes, err := r.commit(r.begin(), tools...)
	assert.NoError(r, err)
	return changes
}

func (r *rig) catalog() *catalog.Catalog {
	r.Helper()
	c, err := r.store.Get(r.Context(), r.server.ID)
	assert.NoError(r, err)
	return c
}

func (r *rig) tool(name string) *catalog.Served { return r.catalog().Tool(name) }

func (r *rig) serves(name, definition string) {
	r.Helper()
	if s := r.tool(name); s == nil || s.Withheld() || string(s.Definition) != definition {
		r.Fatalf("%s is %+v, want it served as %s", name, s, definition)
	}
}
