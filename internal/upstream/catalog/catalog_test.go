package catalog_test

import (
	"context"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/catalog"
)

// A serverCatalog is the catalog of one server, whose entry a test may edit.
type serverCatalog struct {
	*storetest.Base
	store  *catalog.Store
	server *config.Server
	limits config.Limits
}

func catalogOn(base *storetest.Base, allow ...string) *serverCatalog {
	view := config.NewView(&config.Document{Servers: []config.Server{{ID: "a", URL: "https://a.example/mcp", AllowTools: allow}}})
	catalogs := &catalog.Store{Table: base.ConfigTable, Now: base.Clock.Now}
	return &serverCatalog{Base: base, store: catalogs, server: view.Server("a"), limits: view.Settings.Limits}
}

func newCatalog(t *testing.T, allow ...string) *serverCatalog {
	return catalogOn(storetest.New(t), allow...)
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

func (sc *serverCatalog) begin() *catalog.Discovery {
	sc.Helper()
	sc.Clock.Advance(time.Millisecond)
	entry := *sc.server
	d, err := sc.store.Begin(sc.Context(), &entry, func(context.Context) (*config.Server, error) { return sc.server, nil })
	assert.NoError(sc, err)
	return d
}

func (sc *serverCatalog) commit(d *catalog.Discovery, tools ...string) (catalog.Changes, error) {
	return d.Commit(sc.Context(), catalog.Listing{Tools: raw(tools...)}, sc.limits)
}

func (sc *serverCatalog) discover(tools ...string) catalog.Changes {
	sc.Helper()
	changes, err := sc.commit(sc.begin(), tools...)
	assert.NoError(sc, err)
	return changes
}

func (sc *serverCatalog) catalog() *catalog.Catalog {
	sc.Helper()
	c, err := sc.store.Get(sc.Context(), sc.server.ID)
	assert.NoError(sc, err)
	return c
}

func (sc *serverCatalog) tool(name string) *catalog.Served { return sc.catalog().Tool(name) }

func (sc *serverCatalog) serves(name, definition string) {
	sc.Helper()
	if s := sc.tool(name); s == nil || s.Withheld() || string(s.Definition) != definition {
		sc.Fatalf("%s is %+v, want it served as %s", name, s, definition)
	}
}
