package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
)

// EndSessions ends a server's sessions that have been idle for at least idleFor, or all of them if that is
// zero. credential returns what to sign a caller's DELETE with. Only a store failure is an error: a session
// is forgotten even if its server is down.
func (c *Client) EndSessions(ctx context.Context, server *config.Server, idleFor time.Duration, credential func(caller string) Credential) error {
	return c.endSessions(ctx, server, credential, func(s session) bool {
		return idleFor <= 0 || store.InFuture(s.Used, c.now()) || c.now().Sub(s.Used) >= idleFor+touchInterval && !s.Held.After(c.now())
	})
}

// EndSessionsOf is EndSessions for all the sessions of some callers. It returns how many it found.
func (c *Client) EndSessionsOf(ctx context.Context, server *config.Server, theirs func(caller string) bool, credential func(caller string) Credential) (found int, err error) {
	err = c.endSessions(ctx, server, credential, func(s session) bool {
		if !theirs(s.Caller) {
			return false
		}
		found++
		return true
	})
	return found, err
}

func (c *Client) endSessions(ctx context.Context, server *config.Server, credential func(caller string) Credential, ends func(session) bool) error {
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
			if !ends(s) {
				continue
			}
			target := Target{Server: server, Caller: s.Caller}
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
		page.From = items[len(items)-1].Sort + "!" // It sorts before sessionSeparator.
	}
}

// HoldSession has the session of a request with those capabilities count as in use until then.
func (c *Client) HoldSession(ctx context.Context, target Target, capabilities wire.Object, until time.Time) error {
	if !target.Protocol.Stateful {
		return nil
	}
	_, err := store.Update(ctx, c.State, target.sessionKey(capabilities), func(s *session, exists bool) (time.Time, error) {
		if !exists || !s.Held.Before(until) {
			return time.Time{}, store.ErrUnchanged
		}
		s.Held = until
		return s.Used.Add(sessionLifetime), nil
	})
	return err
}

// evictSessions ends the caller's least recently used sessions beyond its bound, but never the one at key, which is new.
// Clients do not say when they leave, so refusing the new one would lock a caller out behind its abandoned ones.
// Evicting after the write lets instances that race see each other's sessions. A failure leaves it to the next.
func (c *Client) evictSessions(ctx context.Context, target Target, key store.Key) {
	if target.MaxSessions == 0 {
		return
	}
	items, _ := c.State.Query(ctx, store.Prefix(key.Partition, hashed(target.Caller)+sessionSeparator))
	type stored struct {
		store.Item
		session
	}
	var others []stored
	for _, item := range items {
		if s, _ := store.Decode[session](item); item.Key != key {
			s.Used = slices.MaxFunc([]time.Time{s.Used, s.Held, c.sessions.lastUsed(item.Key)}, time.Time.Compare)
			others = append(others, stored{item, s})
		}
	}
	slices.SortFunc(others, func(a, b stored) int { return b.Used.Compare(a.Used) })
	var group sync.WaitGroup
	for _, old := range others[min(len(others), target.MaxSessions-1):] {
		group.Go(func() { _ = c.endStoredSession(ctx, target, old.Item, old.session) })
	}
	group.Wait()
}

// endStoredSession deletes the item first, so that a session which was used meanwhile is spared.
func (c *Client) endStoredSession(ctx context.Context, target Target, item store.Item, s session) error {
	if err := c.State.Delete(ctx, item.Key, store.IfVersion(item.Version)); errors.Is(err, store.ErrConflict) {
		return nil
	} else if err != nil {
		return err
	}
	c.sessions.forget(item.Key)
	if s.Endpoint == target.Server.Endpoint() {
		const timeout = 2 * time.Second
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		conn := c.newConnection(target)
		defer conn.close()
		_ = c.decryptCookies(ctx, &s) // Without them the DELETE may miss its node, which then ends the session by itself.
		conn.enter(&s)
		conn.endSession(ctx)
	}
	return nil
}
