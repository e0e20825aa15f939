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

// A Cache is how the gateway reads catalogs. It returns the same pointer until the content changes, so
// callers can key their own caches by it.
type Cache struct {
	store    *Store
	catalogs cache.Cache[string, *Catalog]
	heads    cache.Cache[struct{}, *Heads]
	schemas  schemaCache
}

// Heads is a snapshot of which catalog each server has.
type Heads struct{ byID map[string]Head }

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
	return c.store.open(ctx, h.byID[server.ID], &c.schemas)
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
	return c.store.open(ctx, head, &c.schemas)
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
