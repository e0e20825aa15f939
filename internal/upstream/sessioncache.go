package upstream

import (
	"sync"
	"sync/atomic"
)

// maxCachedSessions bounds an instance's memory. An evicted session costs one store read.
const maxCachedSessions = 4096

// A sessionCache holds the sessions that this instance has used.
type sessionCache struct {
	mu      sync.Mutex
	entries map[sessionOwner]*sessionEntry
}

type sessionOwner struct{ server, caller string }

type sessionEntry struct {
	session     atomic.Pointer[session]
	refreshLock chan struct{} // held while refreshing, so that a burst of calls shares one handshake
}

func (c *sessionCache) entry(server, caller string) *sessionEntry {
	c.mu.Lock()
	defer c.mu.Unlock()
	owner := sessionOwner{server, caller}
	if entry := c.entries[owner]; entry != nil {
		return entry
	}
	if c.entries == nil {
		c.entries = map[sessionOwner]*sessionEntry{}
	}
	if len(c.entries) >= maxCachedSessions {
		for victim := range c.entries { // Map order makes this a random eviction.
			delete(c.entries, victim)
			break
		}
	}
	entry := &sessionEntry{refreshLock: make(chan struct{}, 1)}
	c.entries[owner] = entry
	return entry
}

func (c *sessionCache) forget(server, caller string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, sessionOwner{server, caller})
}
