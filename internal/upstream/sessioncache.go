package upstream

import (
	"sync"
	"sync/atomic"
	"time"

	"mcpgate/internal/store"
)

// maxCachedSessions bounds an instance's memory. An evicted session costs one store read.
const maxCachedSessions = 4096

// A sessionCache holds the sessions that this instance has used.
type sessionCache struct {
	mu      sync.Mutex
	entries map[store.Key]*sessionEntry
}

type sessionEntry struct {
	session     atomic.Pointer[session]
	prefetched  atomic.Pointer[sessionRead]
	used        atomic.Int64  // by this instance, in Unix nanoseconds
	refreshLock chan struct{} // held while refreshing, so that a burst of calls shares one handshake
}

func (c *sessionCache) entry(key store.Key) *sessionEntry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.entries[key]; entry != nil {
		return entry
	}
	if c.entries == nil {
		c.entries = map[store.Key]*sessionEntry{}
	}
	if len(c.entries) >= maxCachedSessions {
		for victim := range c.entries { // Map order makes this a random eviction.
			delete(c.entries, victim)
			break
		}
	}
	entry := &sessionEntry{refreshLock: make(chan struct{}, 1)}
	c.entries[key] = entry
	return entry
}

// lastUsed returns when this instance last used a session, which is more exact than what is stored.
func (c *sessionCache) lastUsed(key store.Key) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.entries[key]; entry != nil {
		return time.Unix(0, entry.used.Load())
	}
	return time.Time{}
}

func (c *sessionCache) forget(key store.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, key)
}
