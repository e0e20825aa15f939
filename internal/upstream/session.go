package upstream

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"strings"
	"time"

	"mcpgate/internal/background"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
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
	// Held is until when a task or a question needs it.
	Held time.Time `json:"held,omitzero"`
	// Asks is set if it declared a capability, and so may be asked questions.
	Asks    bool   `json:"asks,omitzero"`
	Cookies string `json:"cookies,omitzero"` // encrypted

	cookies cookies
}

func sessionPartition(server string) string { return "session#" + server }

// sessionKey names the caller's session for a request. Its parts are hashed, since they may be empty or longer than a key.
// A session's capabilities are fixed at its start, so clients that differ in them share none, unless they name one run.
func (t Target) sessionKey(capabilities wire.Object) store.Key {
	key := store.Key{Partition: sessionPartition(t.Server.ID), Sort: hashed(t.Caller)}
	if capabilities = t.Protocol.declarable(capabilities); t.Run != "" {
		key.Sort += sessionSeparator + hashed("run "+t.Run)
	} else if t.ClientSession != "" || len(capabilities) > 0 {
		key.Sort += sessionSeparator + hashed("client "+t.ClientSession+" "+string(capabilities.JSON()))
	}
	return key
}

const sessionSeparator = "#"

func hashed(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// sessionRequirements are what a call requires of a session.
type sessionRequirements struct {
	key          store.Key
	capabilities wire.Object // for a new session
	endpoint     string
	logLevel     string // "" for any
	rejectedID   string // an id that the upstream has just refused, or ""
}

// allows reports whether s can be used, perhaps after its log level and time of use are updated.
func (r sessionRequirements) allows(s *session) bool {
	return s != nil && s.Endpoint == r.endpoint && (r.rejectedID == "" || s.ID != r.rejectedID)
}

// metBy reports whether s can be used as it is.
func (r sessionRequirements) metBy(s *session, now time.Time) bool {
	return r.allows(s) && r.logLevelMetBy(s) && s.touched(now)
}

func (r sessionRequirements) logLevelMetBy(s *session) bool {
	return r.logLevel == "" || r.logLevel == s.LogLevel
}

// touched reports whether the session's time of use is recent enough to stand for now.
func (s *session) touched(now time.Time) bool { return now.Sub(s.Used).Abs() < touchInterval }

// callInSession sends a request in the caller's session. If the server rejects that session, it retries once
// in a new one (MCP 2025-11-25, Transports, "Session Management").
func (c *connection) callInSession(ctx context.Context, request *Request, limit int) (reply *Reply, failure *Failure) {
	want := sessionRequirements{key: c.sessionKey(request.Capabilities), capabilities: c.Protocol.declarable(request.Capabilities), endpoint: c.Server.Endpoint()}
	if request.LogLevel != "" && c.Protocol.Advertises("logging") {
		want.logLevel = request.LogLevel
	}
	for entry := c.client.sessions.entry(want.key); ; want.rejectedID = c.sessionID {
		c.standalone.close()
		c.standalone = nil
		var s *session
		if s, failure = c.joinSession(ctx, entry, want); failure == nil {
			replied := func() {}
			if c.touchDue {
				c.touchDue, replied = false, c.client.touchLater(ctx, entry, want.key)
			}
			if s.Asks && mayAsk(request.Method) {
				c.listen(ctx, request, limit)
			}
			reply, failure = c.send(ctx, request, limit)
			c.keepCookies(ctx, entry, want.key, s)
			replied()
		}
		if failure == nil || !failure.sessionLost || want.rejectedID != "" || c.sessionID == "" {
			return reply, failure
		}
	}
}

// joinSession puts the connection in a session that meets want. A cached one takes no I/O.
func (c *connection) joinSession(ctx context.Context, entry *sessionEntry, want sessionRequirements) (*session, *Failure) {
	s := entry.session.Load()
	if !want.metBy(s, c.client.now()) {
		select {
		case entry.refreshLock <- struct{}{}:
			defer func() { <-entry.refreshLock }()
		case <-ctx.Done():
			return nil, networkFailure(ctx, nil, false)
		}
		if s = entry.session.Load(); !want.metBy(s, c.client.now()) {
			var failure *Failure
			if s, failure = c.refreshSession(ctx, entry, want, s); failure != nil {
				return nil, failure
			}
			entry.session.Store(s)
		}
	}
	c.enter(s)
	entry.used.Store(c.client.now().UnixNano())
	return s, nil
}

func (c *connection) enter(s *session) {
	c.sessionID, c.Protocol.Revision = s.ID, s.Revision
	c.jar.set(s.cookies)
}

// keepCookies gives the session those that a response has set. A balancer may renew its own with each response,
// and goes on taking the older, so a new value waits for the session's next write. A new cookie is stored at once.
func (c *connection) keepCookies(ctx context.Context, entry *sessionEntry, key store.Key, s *session) {
	latest := c.jar.get()
	if maps.Equal(latest, s.cookies) {
		return
	}
	next := *s
	next.cookies = latest
	if !entry.session.CompareAndSwap(s, &next) || latest.sameNames(s.cookies) {
		return
	}
	if stored, version, _ := c.client.loadSession(ctx, key); stored != nil && stored.ID == s.ID {
		stored.cookies = latest
		_, _ = c.saveSession(ctx, key, stored, version) // If this fails or conflicts, the next refresh writes again.
	}
}

// refreshSession returns the stored session, or a new one, brought up to date. cached may be nil.
func (c *connection) refreshSession(ctx context.Context, entry *sessionEntry, want sessionRequirements, cached *session) (*session, *Failure) {
	s, version, err := c.client.readSession(ctx, entry, want)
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
	case cached != nil && cached.ID == s.ID && !s.Used.After(cached.Used): // No other instance has stored newer ones.
		s.cookies = cached.cookies
	}
	if want.metBy(s, c.client.now()) {
		return s, nil
	}
	next := *s
	if !want.logLevelMetBy(s) {
		c.enter(s)
		next.LogLevel = want.logLevel
		if failure := c.setLogLevel(ctx, want.logLevel); failure != nil {
			return nil, failure
		}
	}
	next.Used = c.client.now()
	switch {
	case err != nil:
	case want.logLevelMetBy(s) && next.Used.Sub(s.Used).Abs() < c.IdleFor: // No sweep can end it during the call.
		c.touchDue = true
	default:
		_, _ = c.saveSession(ctx, want.key, &next, version) // If this fails or conflicts, the next refresh writes again.
	}
	return &next, nil
}

// startSession initializes a session to replace the stored version. If instances race, the first to write
// wins, and the others end their own sessions and use the winner's.
func (c *connection) startSession(ctx context.Context, want sessionRequirements, version store.Version) (*session, store.Version, *Failure) {
	if failure := c.initialize(ctx, want.capabilities); failure != nil {
		return nil, "", failure
	}
	own := &session{ID: c.sessionID, Caller: c.Caller, Endpoint: want.endpoint, Revision: c.Protocol.Revision, Used: c.client.now()}
	own.Asks, own.cookies = len(want.capabilities) > 0, c.jar.get()
	winner := own
	err := store.Retry(ctx, func() (err error) {
		if version, err = c.saveSession(ctx, want.key, own, version); err == nil {
			return nil
		}
		// This also finds a write that succeeded although its answer was lost.
		stored, current, loadErr := c.client.loadSession(ctx, want.key)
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
	if winner == own && strings.Contains(want.key.Sort, sessionSeparator) {
		target := c.Target
		background.Go(ctx, func(ctx context.Context) { c.client.evictSessions(ctx, target, want.key) })
	}
	return winner, version, nil
}

// loadSession returns nil if there is none. One whose cookies were encrypted under a lost key goes on without them.
func (c *Client) loadSession(ctx context.Context, key store.Key) (*session, store.Version, error) {
	s, version, err := store.Load[*session](ctx, c.State, key)
	if err == nil && s != nil {
		err = c.decryptCookies(ctx, s)
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, secret.ErrDecrypt) {
		return nil, version, err
	}
	return s, version, nil
}

func (c *connection) saveSession(ctx context.Context, key store.Key, s *session, version store.Version) (store.Version, error) {
	if err := c.client.encryptCookies(ctx, s); err != nil {
		return "", err
	}
	return store.Save(ctx, c.client.State, key, s, s.Used.Add(sessionLifetime), store.IfVersion(version))
}
