// Package cache holds what an instance remembers between requests. Entries are
// refreshed inside the request that finds them old, never in the background,
// because a Lambda function is frozen between requests.
package cache

import (
	"context"
	"sync"
	"time"
)

// How long an instance trusts its view of configuration, keys and catalogs.
const (
	Fresh = 5 * time.Second
	Grace = 60 * time.Second // while the store is down
)

// retryAfter spaces out loads that fail, so that each request does not wait for a dead store.
const retryAfter = time.Second

// A Cache maps keys to values that Load fetches. Set its fields before first use.
type Cache[K comparable, V any] struct {
	// Load fetches a value. It is given the previous one, or the zero value, so
	// that it can reuse what has not changed. Calls for one key never overlap.
	Load func(ctx context.Context, key K, previous V) (V, error)
	// Fresh is how long a value is used without loading it again.
	Fresh time.Duration
	// Grace is the age up to which a value is still used, as stale, when Load fails.
	Grace time.Duration
	// Limit bounds the number of entries, apart from those being loaded. Zero means no bound.
	Limit int
	Now   func() time.Time

	mu      sync.Mutex
	entries map[K]*entry[V]
}

type entry[V any] struct {
	loadLock chan struct{} // held while loading
	waiting  int           // requests that load it or wait to; it is not evicted under them
	state[V]
}

type state[V any] struct {
	value    V
	loaded   time.Time
	failed   time.Time
	failure  error
	revision int // counts Set and Forget, so that a load which began before one is not kept
}

// Get returns the value for key. stale reports that it could not be refreshed.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (value V, stale bool, err error) {
	c.mu.Lock()
	seen := c.find(key).state
	c.mu.Unlock()
	if now := c.Now(); c.needsLoad(seen, now) {
		if seen, err = c.refresh(ctx, key, now); err != nil {
			return value, false, err
		}
	}
	switch {
	case seen.failure == nil:
		return seen.value, false, nil
	case within(seen.loaded, c.Now(), c.Grace):
		return seen.value, true, nil
	}
	return value, false, seen.failure
}

func (c *Cache[K, V]) needsLoad(s state[V], now time.Time) bool {
	return !within(s.loaded, now, c.Fresh) && (s.failure == nil || !within(s.failed, now, retryAfter))
}

// within uses the wall clock, since the monotonic one may stand still in a frozen instance.
func within(then, now time.Time, d time.Duration) bool {
	age := now.Round(0).Sub(then.Round(0))
	return !then.IsZero() && age >= 0 && age < d
}

// refresh loads key under its lock. It returns an error only if ctx ends during the wait for that.
func (c *Cache[K, V]) refresh(ctx context.Context, key K, arrived time.Time) (state[V], error) {
	c.mu.Lock()
	e := c.find(key)
	e.waiting++
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		e.waiting--
	}()
	select {
	case e.loadLock <- struct{}{}:
		defer func() { <-e.loadLock }()
		return c.load(ctx, key, e, arrived), nil
	case <-ctx.Done():
		return state[V]{}, ctx.Err()
	}
}

func (c *Cache[K, V]) load(ctx context.Context, key K, e *entry[V], arrived time.Time) state[V] {
	c.mu.Lock()
	s := e.state
	c.mu.Unlock()
	began := c.Now()
	// Another request may have loaded it meanwhile. A load that began after this request arrived is fresh
	// enough however long it took, or a slow store would be read once for each waiting request.
	if !c.needsLoad(s, began) || s.failure == nil && s.loaded.After(arrived) && !s.loaded.After(began) {
		return s
	}
	// Others wait for this load, so one caller's cancellation must not fail it.
	value, err := c.Load(context.WithoutCancel(ctx), key, s.value)
	if s.failure = err; err != nil {
		s.failed = c.Now()
	} else {
		s.value, s.loaded = value, began
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.revision == s.revision {
		e.state = s
	}
	return s
}

// find returns key's entry, which it makes if need be. The caller holds mu.
func (c *Cache[K, V]) find(key K) *entry[V] {
	e := c.entries[key]
	if e == nil {
		if c.entries == nil {
			c.entries = map[K]*entry[V]{}
		}
		for victim, other := range c.entries { // Map order makes this a random eviction.
			if c.Limit <= 0 || len(c.entries) < c.Limit {
				break
			}
			if other.waiting == 0 {
				delete(c.entries, victim)
			}
		}
		e = &entry[V]{loadLock: make(chan struct{}, 1)}
		c.entries[key] = e
	}
	return e
}

// Set records a value that the caller has just read or written.
func (c *Cache[K, V]) Set(key K, value V) {
	now := c.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.find(key)
	e.state = state[V]{value: value, loaded: now, revision: e.revision + 1}
}

// Forget makes the next Get of key load it.
func (c *Cache[K, V]) Forget(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil {
		e.forget()
	}
}

// ForgetAll makes the next Get of every key load it.
func (c *Cache[K, V]) ForgetAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		e.forget()
	}
}

func (e *entry[V]) forget() { e.state = state[V]{value: e.value, revision: e.revision + 1} }
