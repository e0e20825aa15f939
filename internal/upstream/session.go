package upstream

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
)

const (
	// touchInterval is how far a session's stored time of use may lag, and so how
	// often at most a caller's calls to one server touch the store.
	touchInterval = time.Minute
	// sessionLifetime clears away the sessions that EndSessions never reached.
	sessionLifetime = 30 * 24 * time.Hour
)

// A session is one caller's with one upstream, as it is stored for all instances.
type session struct {
	ID       string        `json:"id"`
	Caller   string        `json:"caller"`
	Endpoint string        `json:"endpoint"` // the id is sent nowhere else
	Revision wire.Revision `json:"revision"`
	LogLevel string        `json:"log_level,omitzero"`
	Used     time.Time     `json:"used"`
}

func sessionPartition(server string) string { return "session#" + server }

// sessionKey hashes the caller, which may be empty or longer than a key.
func sessionKey(server, caller string) store.Key {
	sum := sha256.Sum256([]byte(caller))
	return store.Key{Partition: sessionPartition(server), Sort: hex.EncodeToString(sum[:])}
}

// A need is what a call requires of a session.
type need struct {
	endpoint string
	logLevel string // "" for any
	rejected string // an id that the upstream has just refused, or ""
}

func (n need) accepts(s *session) bool {
	return s != nil && s.Endpoint == n.endpoint && (n.rejected == "" || s.ID != n.rejected)
}

// metBy reports whether s can be used as it is.
func (n need) metBy(s *session, now time.Time) bool {
	return n.accepts(s) && (n.logLevel == "" || n.logLevel == s.LogLevel) && now.Sub(s.Used).Abs() < touchInterval
}

// callInSession sends a request in the caller's session, and once more in a new one if that is rejected.
func (l *link) callInSession(ctx context.Context, request *Request, limit int) (reply *Reply, failure *Failure) {
	n := need{endpoint: l.Server.Endpoint()}
	if request.LogLevel != "" && l.Protocol.Advertises("logging") {
		n.logLevel = request.LogLevel
	}
	for {
		if failure = l.joinSession(ctx, n); failure == nil {
			reply, failure = l.ask(ctx, request, limit)
		}
		if failure == nil || !failure.sessionLost || n.rejected != "" || l.session == "" {
			return reply, failure
		}
		n.rejected = l.session
	}
}

// joinSession puts the link in a session that meets n. While warm, that takes no I/O.
func (l *link) joinSession(ctx context.Context, n need) *Failure {
	slot := l.client.sessions.slot(l.Server.ID, l.Caller)
	s := slot.session.Load()
	if !n.metBy(s, l.client.now()) {
		select {
		case slot.turn <- struct{}{}:
			defer func() { <-slot.turn }()
		case <-ctx.Done():
			return broken(ctx, nil, false)
		}
		if s = slot.session.Load(); !n.metBy(s, l.client.now()) {
			var failure *Failure
			if s, failure = l.refreshSession(ctx, n, s); failure != nil {
				return failure
			}
			slot.session.Store(s)
		}
	}
	l.session, l.Protocol.Revision = s.ID, s.Revision
	return nil
}

// refreshSession returns the stored session, or a new one, brought up to date. cached may be nil.
func (l *link) refreshSession(ctx context.Context, n need, cached *session) (*session, *Failure) {
	s, version, err := l.loadSession(ctx)
	switch {
	case err != nil && !n.accepts(cached):
		return nil, local("reading the session", err)
	case err != nil: // A session outlasts an outage of the store.
		s = cached
	case !n.accepts(s):
		var failure *Failure
		if s, version, failure = l.startSession(ctx, n, version); failure != nil {
			return nil, failure
		}
	}
	if n.metBy(s, l.client.now()) {
		return s, nil
	}
	next := *s
	if n.logLevel != "" && n.logLevel != s.LogLevel {
		l.session, l.Protocol.Revision, next.LogLevel = s.ID, s.Revision, n.logLevel
		if failure := l.setLogLevel(ctx, n.logLevel); failure != nil {
			return nil, failure
		}
	}
	next.Used = l.client.now()
	if err == nil {
		_, _ = l.saveSession(ctx, &next, version) // The next refresh makes up for a lost or overtaken write.
	}
	return &next, nil
}

// startSession initializes a session to replace the stored version. Of instances
// that race to do so, the first to write wins, and the others end their own and take its.
func (l *link) startSession(ctx context.Context, n need, version store.Version) (*session, store.Version, *Failure) {
	if failure := l.initialize(ctx); failure != nil {
		return nil, "", failure
	}
	own := &session{ID: l.session, Caller: l.Caller, Endpoint: n.endpoint, Revision: l.Protocol.Revision, Used: l.client.now()}
	winner := own
	err := store.Retry(ctx, func() (err error) {
		if version, err = l.saveSession(ctx, own, version); err == nil {
			return nil
		}
		// This also finds a write that succeeded although its answer was lost.
		rival, current, loadErr := l.loadSession(ctx)
		if version = current; n.accepts(rival) {
			winner = rival
			return nil
		}
		if errors.Is(err, store.ErrConflict) && loadErr != nil {
			return loadErr
		}
		return err
	})
	if err != nil || winner.ID != own.ID {
		l.abandonSession(ctx)
	}
	if err != nil {
		return nil, "", local("storing the session", err)
	}
	return winner, version, nil
}

// loadSession returns nil if there is none.
func (l *link) loadSession(ctx context.Context) (*session, store.Version, error) {
	s, version, err := store.Load[*session](ctx, l.client.State, sessionKey(l.Server.ID, l.Caller))
	if errors.Is(err, store.ErrNotFound) {
		return nil, "", nil
	}
	return s, version, err
}

func (l *link) saveSession(ctx context.Context, s *session, over store.Version) (store.Version, error) {
	return store.Save(ctx, l.client.State, sessionKey(l.Server.ID, l.Caller), s, s.Used.Add(sessionLifetime), store.IfVersion(over))
}

// EndSessions ends a server's sessions that have surely been idle for idleFor,
// or all of them if that is zero. credential gives what to sign a caller's
// DELETE with. Only the store can fail it: an upstream need not be up to be left.
func (c *Client) EndSessions(ctx context.Context, server *config.Server, idleFor time.Duration, credential func(caller string) Credential) error {
	const pageSize, parallel = 200, 8
	for page := (store.Range{Partition: sessionPartition(server.ID), Limit: pageSize}); ; {
		items, err := c.State.Query(ctx, page)
		if err != nil {
			return local("listing the sessions", err)
		}
		var group errgroup.Group
		group.SetLimit(parallel)
		for _, item := range items {
			s, _ := store.Decode[session](item) // One that cannot be read looks idle, and is dropped.
			if idleFor > 0 && c.now().Sub(s.Used) < idleFor+touchInterval {
				continue
			}
			target := Target{Server: server, Caller: s.Caller, Protocol: Protocol{Revision: s.Revision}}
			if credential != nil {
				target.Credential = credential(s.Caller)
			}
			group.Go(func() error { return c.endStored(ctx, target, item, s) })
		}
		if err := group.Wait(); err != nil {
			return local("deleting a session", err)
		}
		if len(items) < pageSize {
			return nil
		}
		page.From = items[len(items)-1].Sort + "0"
	}
}

// endStored deletes the item first, so that a session which was used meanwhile is spared.
func (c *Client) endStored(ctx context.Context, target Target, item store.Item, s session) error {
	if err := c.State.Delete(ctx, item.Key, store.IfVersion(item.Version)); errors.Is(err, store.ErrConflict) {
		return nil
	} else if err != nil {
		return err
	}
	c.sessions.forget(target.Server.ID, s.Caller)
	if s.Endpoint == target.Server.Endpoint() {
		const timeout = 2 * time.Second
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		l := c.link(target)
		defer l.close()
		l.session = s.ID
		l.endSession(ctx)
	}
	return nil
}
