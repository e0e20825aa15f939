package upstream

import (
	"context"
	"sync"
	"time"

	"mcpgate/internal/background"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
)

// A sessionRead is a read of a stored session that began before a call needed it.
type sessionRead struct {
	began time.Time
	wait  func() (storedSession, error)
}

type storedSession struct {
	session *session // nil if there is none
	version store.Version
}

// PrefetchSession starts the read of the session that a request with those capabilities would have to make.
func (c *Client) PrefetchSession(ctx context.Context, target Target, capabilities wire.Object) {
	if !target.Protocol.Stateful {
		return
	}
	key, now := target.sessionKey(capabilities), c.now()
	entry := c.sessions.entry(key)
	if s := entry.session.Load(); s != nil && s.touched(now) || entry.prefetched.Load().recent(now) {
		return
	}
	entry.prefetched.Store(&sessionRead{now, background.Start(ctx, func(ctx context.Context) (read storedSession, err error) {
		read.session, read.version, err = c.loadSession(ctx, key)
		return read, err
	})})
}

func (r *sessionRead) recent(now time.Time) bool {
	return r != nil && now.Sub(r.began).Abs() < store.Timeout
}

// readSession is loadSession, unless the read has been started.
func (c *Client) readSession(ctx context.Context, entry *sessionEntry, want sessionRequirements) (*session, store.Version, error) {
	if early := entry.prefetched.Swap(nil); early.recent(c.now()) && want.rejectedID == "" {
		read, err := early.wait()
		return read.session, read.version, err
	}
	return c.loadSession(ctx, want.key)
}

// touchWithin is how long a call may run before its session is stored as in use, so that another instance does not evict it.
const touchWithin = time.Second

// touchLater stores that the session is in use, which no caller waits for. It starts when replied is called, or after touchWithin.
func (c *Client) touchLater(ctx context.Context, entry *sessionEntry, key store.Key) (replied func()) {
	touch := sync.OnceFunc(func() {
		background.Go(ctx, func(ctx context.Context) { c.touch(ctx, key, *entry.session.Load()) })
	})
	timer := time.AfterFunc(touchWithin, touch)
	return func() {
		timer.Stop()
		touch()
	}
}

// touch may fail: the next refresh writes again.
func (c *Client) touch(ctx context.Context, key store.Key, s session) {
	if c.encryptCookies(ctx, &s) != nil {
		return
	}
	_, _ = store.Update(ctx, c.State, key, func(stored *session, _ bool) (time.Time, error) {
		if stored.ID != s.ID || stored.Endpoint != s.Endpoint || stored.touched(s.Used) {
			return time.Time{}, store.ErrUnchanged
		}
		stored.Used, stored.Cookies = s.Used, s.Cookies
		return s.Used.Add(sessionLifetime), nil
	})
}
