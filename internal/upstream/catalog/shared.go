package catalog

import (
	"context"
	"sync"
	"weak"
)

// sharedCatalogs knows each server's catalog for as long as anything holds it, so that calls and lists hold one copy.
type sharedCatalogs struct {
	mu   sync.Mutex
	byID map[string]weak.Pointer[Catalog]
}

// open reads the whole catalog that head points at, unless it is in memory already.
func (c *Cache) open(ctx context.Context, id string, head Head) (*Catalog, error) {
	shared := &c.shared
	shared.mu.Lock()
	found := shared.byID[id].Value()
	shared.mu.Unlock()
	if found != nil && head.Sequence != 0 && sameVersion(found.head, head) {
		return found, nil
	}
	found, err := c.store.open(ctx, head, &c.schemas)
	if found != nil {
		shared.mu.Lock()
		defer shared.mu.Unlock()
		if shared.byID == nil {
			shared.byID = map[string]weak.Pointer[Catalog]{}
		}
		shared.byID[id] = weak.Make(found)
	}
	return found, err
}

// Size is the catalog's length as JSON, which is about what it takes in memory.
func (c *Catalog) Size() int { return c.head.Blob.Size }
