package cache

import (
	"context"

	"mcpgate/internal/background"
)

// Last returns the value that key had when it was last loaded, however long ago, or the zero value.
// It may say what to fetch, but never what to decide. due reports that Get would have to load it.
func (c *Cache[K, V]) Last(key K) (last V, due bool) {
	var seen state[V]
	c.mu.Lock()
	if e := c.entries[key]; e != nil {
		seen = e.state
	}
	c.mu.Unlock()
	return seen.value, c.needsLoad(seen, c.Now())
}

// Prefetch is Last, and starts the load that is due. A Get then waits only for what is left of it.
func (c *Cache[K, V]) Prefetch(ctx context.Context, key K) (last V, due bool) {
	if last, due = c.Last(key); due {
		background.Go(ctx, func(ctx context.Context) { _, _, _ = c.Get(ctx, key) })
	}
	return last, due
}
