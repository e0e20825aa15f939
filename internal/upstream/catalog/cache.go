package catalog

import (
	"context"
	"maps"
	"math"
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
	catalogs cache.Cache[string, *version]
	heads    cache.Cache[struct{}, *Heads]
	schemas  schemaCache
	shared   sharedCatalogs
}

// A version is what has been read of the catalog that one head points at.
type version struct {
	head  Head
	whole *Catalog
	// parts, in place of whole, holds those of a catalog that has them. Under wholePart it holds the whole.
	parts *cache.Cache[int, *Catalog]
}

const wholePart = -1

// Heads is a snapshot of which catalog each server has.
type Heads struct{ byID map[string]Head }

// NewCache returns an empty Cache.
func NewCache(s *Store, now func() time.Time) *Cache {
	c := &Cache{store: s}
	c.catalogs = cache.Cache[string, *version]{Load: c.refresh, Fresh: cache.Fresh, Grace: cache.Grace, Limit: maxCached, Now: now}
	c.heads = cache.Cache[struct{}, *Heads]{Load: c.refreshHeads, Fresh: cache.Fresh, Grace: cache.Grace, Now: now}
	return c
}

// Get returns one server's catalog, or nil if no discovery has been tried.
// stale reports that it could not be refreshed.
func (c *Cache) Get(ctx context.Context, server *config.Server) (_ *Catalog, stale bool, err error) {
	return c.GetFor(ctx, server, "")
}

// GetFor is Get for a call of one tool. The catalog may lack any other.
func (c *Cache) GetFor(ctx context.Context, server *config.Server, tool string) (_ *Catalog, stale bool, err error) {
	v, stale, err := c.catalogs.Get(ctx, server.ID)
	if err != nil {
		return nil, false, err
	}
	if v.parts == nil {
		return v.whole, stale, nil
	}
	if tool != "" {
		part, _, err := v.parts.Get(ctx, partOf(tool, v.head.Parts))
		if err != nil || part != nil && part.Tool(tool) != nil {
			return part, stale, err
		}
	}
	whole, _, err := v.parts.Get(ctx, wholePart)
	return whole, stale, err
}

// Heads returns the heads of all servers, from one query.
func (c *Cache) Heads(ctx context.Context) (_ *Heads, stale bool, err error) {
	return c.heads.Get(ctx, struct{}{})
}

// Load returns the catalog that h names for server, or nil. It does not retain it, but Get finds it while the caller does.
func (c *Cache) Load(ctx context.Context, h *Heads, server *config.Server) (*Catalog, error) {
	return c.open(ctx, server.ID, h.byID[server.ID])
}

// Forget makes the next reads go to the store, after a change made in this process.
func (c *Cache) Forget() {
	c.catalogs.ForgetAll()
	c.heads.ForgetAll()
}

func (c *Cache) refresh(ctx context.Context, id string, previous *version) (*version, error) {
	head, err := c.store.Head(ctx, id)
	if err != nil {
		return nil, err
	}
	if previous != nil && sameVersion(previous.head, head) {
		return previous, nil
	}
	v := &version{head: head}
	if head.Parts == 0 {
		v.whole, err = c.open(ctx, id, head)
		return v, err
	}
	v.parts = &cache.Cache[int, *Catalog]{Fresh: math.MaxInt64, Now: c.catalogs.Now, Load: func(ctx context.Context, part int, _ *Catalog) (*Catalog, error) {
		if part == wholePart {
			return c.open(ctx, id, head)
		}
		return c.store.openPart(ctx, head, part, &c.schemas)
	}}
	return v, nil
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
