package catalog

import (
	"context"
	"maps"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/store/cache"
)

// maxCached is above the default limit on servers. It only keeps removed ones from piling up.
const maxCached = 1024

// A Cache is the gateway's read side. What it returns keeps its address until it changes.
type Cache struct {
	store    *Store
	catalogs cache.Cache[string, *Catalog]
	heads    cache.Cache[struct{}, *Heads]
	compiled ring
}

// Heads is a snapshot of which catalog each server has.
type Heads struct{ byID map[string]Head }

// Version changes exactly when what the gateway serves of that server's catalog may.
func (h *Heads) Version(id string) string { return h.byID[id].Version() }

// Withdrawn is Catalog.Withdrawn without loading the catalog.
func (h *Heads) Withdrawn(server *config.Server) string { return h.byID[server.ID].Withdrawn(server) }

// NewCache returns an empty Cache.
func NewCache(s *Store, now func() time.Time) *Cache {
	c := &Cache{store: s}
	c.catalogs = cache.Cache[string, *Catalog]{Load: c.refresh, Fresh: cache.Fresh, Grace: cache.Grace, Limit: maxCached, Now: now}
	c.heads = cache.Cache[struct{}, *Heads]{Load: c.refreshHeads, Fresh: cache.Fresh, Grace: cache.Grace, Now: now}
	return c
}

// Get returns one server's catalog, or nil if no discovery has been tried.
// stale reports that it could not be refreshed.
func (c *Cache) Get(ctx context.Context, server *config.Server) (_ *Catalog, stale bool, err error) {
	return c.catalogs.Get(ctx, server.ID)
}

// Heads returns the heads of all servers, from one query.
func (c *Cache) Heads(ctx context.Context) (_ *Heads, stale bool, err error) {
	return c.heads.Get(ctx, struct{}{})
}

// Load reads the catalog that h names for server, or nil, and does not retain it.
func (c *Cache) Load(ctx context.Context, h *Heads, server *config.Server) (*Catalog, error) {
	return c.store.open(ctx, h.byID[server.ID], &c.compiled)
}

// Forget makes the next reads go to the store, after a change made in this process.
func (c *Cache) Forget() {
	c.catalogs.ForgetAll()
	c.heads.ForgetAll()
}

func (c *Cache) refresh(ctx context.Context, id string, previous *Catalog) (*Catalog, error) {
	head, err := c.store.Head(ctx, id)
	if err != nil {
		return nil, err
	}
	if previous != nil && sameVersion(previous.head, head) {
		return previous, nil
	}
	return c.store.open(ctx, head, &c.compiled)
}

func (c *Cache) refreshHeads(ctx context.Context, _ struct{}, previous *Heads) (*Heads, error) {
	heads, err := c.store.Heads(ctx, "", "")
	if err != nil {
		return nil, err
	}
	if previous != nil && maps.EqualFunc(previous.byID, heads, sameVersion) {
		return previous, nil
	}
	return &Heads{heads}, nil
}

func sameVersion(a, b Head) bool { return a.Version() == b.Version() }
