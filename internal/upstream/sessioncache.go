package upstream

import (
	"sync"
	"sync/atomic"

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

func (c *sessionCache) forget(key store.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, key)
}
