package gateway

import (
	"runtime"
	"sync"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/search"
	"mcpgate/internal/upstream/catalog"
)

// A listCache keeps listings for as long as the configuration and the catalogs stay the same.
// Callers whose listings turn out equal share one.
type listCache struct {
	mu      sync.Mutex
	current *listings
}

// listings are what a listCache holds, until it starts afresh.
type listings struct {
	view     *config.View
	heads    *catalog.Heads
	byKey    map[listKey]func() (*Listing, error)
	byDigest map[digest]*Listing
	indexes  map[digest]func() *search.Index // by that of the definitions
	size     int
}

type listKey struct {
	method, access, server, run string
	modern, apps, tasks         bool
}

const (
	listCacheBytes = 16 << 20
	// These make many empty listings count too.
	listKeyBytes, listingBytes = 512, 2 << 10
)

// get returns the cached listing, or builds it once for all who are waiting.
func (c *listCache) get(view *config.View, heads *catalog.Heads, key listKey, build func() (*Listing, error)) (*Listing, error) {
	c.mu.Lock()
	before := c.current
	defer runtime.KeepAlive(before) // Its catalogs then need not be read again.
	if before == nil || before.view != view || before.heads != heads || before.byKey[key] == nil && before.size > listCacheBytes {
		c.current = &listings{
			view: view, heads: heads,
			byKey: map[listKey]func() (*Listing, error){}, byDigest: map[digest]*Listing{}, indexes: map[digest]func() *search.Index{},
		}
	}
	in := c.current
	result := in.byKey[key]
	if result == nil {
		result = sync.OnceValues(func() (*Listing, error) {
			listing, err := build()
			if err != nil {
				c.mu.Lock()
				defer c.mu.Unlock()
				delete(in.byKey, key)
				return nil, err
			}
			return c.add(in, listing), nil
		})
		in.byKey[key], in.size = result, in.size+listKeyBytes
	}
	c.mu.Unlock()
	return result()
}

// add returns the listing, or the equal one that is there already.
func (c *listCache) add(in *listings, listing *Listing) *Listing {
	definitions, whole := listing.digests()
	c.mu.Lock()
	defer c.mu.Unlock()
	if equal := in.byDigest[whole]; equal != nil {
		return equal
	}
	if in.indexes[definitions] == nil {
		in.indexes[definitions] = sync.OnceValue(func() *search.Index {
			index := listing.buildIndex()
			c.mu.Lock()
			defer c.mu.Unlock()
			in.size += index.Size()
			return index
		})
	}
	listing.index = in.indexes[definitions]
	in.byDigest[whole], in.size = listing, in.size+listing.size+listingBytes
	return listing
}
