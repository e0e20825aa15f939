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
	// touchInterval is how far a stored session's Used may lag, and so the least time between two store writes for it.
	touchInterval = time.Minute
	// sessionLifetime expires the stored sessions that EndSessions never reached.
	sessionLifetime = 30 * 24 * time.Hour
)

// A session is one caller's MCP session with one server. It is stored, so that all instances share it.
type session struct {
	ID       string        `json:"id"`
	Caller   string        `json:"caller"`
	Endpoint string        `json:"endpoint"` // the only address to which ID may be sent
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

// sessionRequirements are what a call requires of a session.
type sessionRequirements struct {
	endpoint   string
	logLevel   string // "" for any
	rejectedID string // an id that the upstream has just refused, or ""
}

// allows reports whether s can be used, perhaps after its log level and time of use are updated.
func (r sessionRequirements) allows(s *session) bool {
	return s != nil && s.Endpoint == r.endpoint && (r.rejectedID == "" || s.ID != r.rejectedID)
}

// metBy reports whether s can be used as it is.
func (r sessionRequirements) metBy(s *session, now time.Time) bool {
	return r.allows(s) && (r.logLevel == "" || r.logLevel == s.LogLevel) && now.Sub(s.Used).Abs() < touchInterval
}

// callInSession sends a request in the caller's session. If the server rejects that session, it retries once
// in a new one (MCP 2025-11-25, Transports, "Session Management").
func (c *connection) callInSession(ctx context.Context, request *Request, limit int) (reply *Reply, failure *Failure) {
	want := sessionRequirements{endpoint: c.Server.Endpoint()}
	if request.LogLevel != "" && c.Protocol.Advertises("logging") {
		want.logLevel = request.LogLevel
	}
	for {
		if failure = c.joinSession(ctx, want); failure == nil {
			reply, failure = c.send(ctx, request, limit)
		}
		if failure == nil || !failure.sessionLost || want.rejectedID != "" || c.sessionID == "" {
			return reply, failure
		}
		want.rejectedID = c.sessionID
	}
}

// joinSession puts the connection in a session that meets want. A cached one takes no I/O.
func (c *connection) joinSession(ctx context.Context, want sessionRequirements) *Failure {
	entry := c.client.sessions.entry(c.Server.ID, c.Caller)
	s := entry.session.Load()
	if !want.metBy(s, c.client.now()) {
		select {
		case entry.refreshLock <- struct{}{}:
			defer func() { <-entry.refreshLock }()
		case <-ctx.Done():
			return networkFailure(ctx, nil, false)
		}
		if s = entry.session.Load(); !want.metBy(s, c.client.now()) {
			var failure *Failure
			if s, failure = c.refreshSession(ctx, want, s); failure != nil {
				return failure
			}
			entry.session.Store(s)
		}
	}
	c.sessionID, c.Protocol.Revision = s.ID, s.Revision
	return nil
}

// refreshSession returns the stored session, or a new one, brought up to date. cached may be nil.
func (c *connection) refreshSession(ctx context.Context, want sessionRequirements, cached *session) (*session, *Failure) {
	s, version, err := c.loadSession(ctx)
	switch {
	case err != nil && !want.allows(cached):
		return nil, localFailure("reading the session", err)
	case err != nil: // The cached session serves while the store is down.
		s = cached
	case !want.allows(s):
		var failure *Failure
		if s, version, failure = c.startSession(ctx, want, version); failure != nil {
			return nil, failure
		}
	}
	if want.metBy(s, c.client.now()) {
		return s, nil
	}
	next := *s
	if want.logLevel != "" && want.logLevel != s.LogLevel {
		c.sessionID, c.Protocol.Revision, next.LogLevel = s.ID, s.Revision, want.logLevel
		if failure := c.setLogLevel(ctx, want.logLevel); failure != nil {
			return nil, failure
		}
	}
	next.Used = c.client.now()
	if err == nil {
		_, _ = c.saveSession(ctx, &next, version) // If this fails or conflicts, the next refresh writes again.
	}
	return &next, nil
}

// startSession initializes a session to replace the stored version. If instances race, the first to write
// wins, and the others end their own sessions and use the winner's.
func (c *connection) startSession(ctx context.Context, want sessionRequirements, version store.Version) (*session, store.Version, *Failure) {
	if failure := c.initialize(ctx); failure != nil {
		return nil, "", failure
	}
	own := &session{ID: c.sessionID, Caller: c.Caller, Endpoint: want.endpoint, Revision: c.Protocol.Revision, Used: c.client.now()}
	winner := own
	err := store.Retry(ctx, func() (err error) {
		if version, err = c.saveSession(ctx, own, version); err == nil {
			return nil
		}
		// This also finds a write that succeeded although its answer was lost.
		stored, current, loadErr := c.loadSession(ctx)
		if version = current; want.allows(stored) {
			winner = stored
			return nil
		}
		if errors.Is(err, store.ErrConflict) && loadErr != nil {
			return loadErr
		}
		return err
	})
	if err != nil || winner.ID != own.ID {
		c.abandonSession(ctx)
	}
	if err != nil {
		return nil, "", localFailure("storing the session", err)
	}
	return winner, version, nil
}

// loadSession returns nil if there is none.
func (c *connection) loadSession(ctx context.Context) (*session, store.Version, error) {
	s, version, err := store.Load[*session](ctx, c.client.State, sessionKey(c.Server.ID, c.Caller))
	if errors.Is(err, store.ErrNotFound) {
		return nil, "", nil
	}
	return s, version, err
}

func (c *connection) saveSession(ctx context.Context, s *session, version store.Version) (store.Version, error) {
	return store.Save(ctx, c.client.State, sessionKey(c.Server.ID, c.Caller), s, s.Used.Add(sessionLifetime), store.IfVersion(version))
}

// EndSessions ends a server's sessions that have been idle for at least idleFor, or all of them if that is
// zero. credential returns what to sign a caller's DELETE with. Only a store failure is an error: a session
// is forgotten even if its server is down.
func (c *Client) EndSessions(ctx context.Context, server *config.Server, idleFor time.Duration, credential func(caller string) Credential) error {
	const pageSize, parallel = 200, 8
	for page := (store.Range{Partition: sessionPartition(server.ID), Limit: pageSize}); ; {
		items, err := c.State.Query(ctx, page)
		if err != nil {
			return localFailure("listing the sessions", err)
		}
		var group errgroup.Group
		group.SetLimit(parallel)
		for _, item := range items {
			s, _ := store.Decode[session](item) // One that cannot be read looks idle, and is dropped.
			if idleFor > 0 && !store.InFuture(s.Used, c.now()) && c.now().Sub(s.Used) < idleFor+touchInterval {
				continue
			}
			target := Target{Server: server, Caller: s.Caller, Protocol: Protocol{Revision: s.Revision}}
			if credential != nil {
				target.Credential = credential(s.Caller)
			}
			group.Go(func() error { return c.endStoredSession(ctx, target, item, s) })
		}
		if err := group.Wait(); err != nil {
			return localFailure("deleting a session", err)
		}
		if len(items) < pageSize {
			return nil
		}
		page.From = items[len(items)-1].Sort + "0"
	}
}

// endStoredSession deletes the item first, so that a session which was used meanwhile is spared.
func (c *Client) endStoredSession(ctx context.Context, target Target, item store.Item, s session) error {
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
		conn := c.newConnection(target)
		defer conn.close()
		conn.sessionID = s.ID
		conn.endSession(ctx)
	}
	return nil
}
