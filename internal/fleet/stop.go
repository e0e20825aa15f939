package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream"
)

// The time given to ending a server's sessions, while an operator waits and in a job.
const (
	briefCleanup = 2 * time.Second
	jobCleanup   = 20 * time.Second
)

// Stop is for a server that has just been disabled. It ends the server's sessions and closes
// its breaker, so that it starts afresh when it is enabled. Its catalog and pins stay.
// It does not wait long for the server: rounds of checks end the sessions that are left.
func (f *Fleet) Stop(ctx context.Context, server *config.Server) error {
	view, err := f.view(ctx)
	if err != nil {
		return err
	}
	return f.stop(ctx, view, server, briefCleanup)
}

// Remove is Stop for a server that has left the configuration, given its last entry.
// It also drops the catalog and the pins: a later server with the same id is another server.
func (f *Fleet) Remove(ctx context.Context, server *config.Server) error {
	if err := f.Stop(ctx, server); err != nil {
		return err
	}
	defer f.changed()
	return errors.Join(f.Catalogs.Delete(ctx, server.ID), f.forget(ctx, server.ID))
}

// stop stores the state before it turns to the sessions, marked so that the next round finishes what is cut short.
func (f *Fleet) stop(ctx context.Context, view *config.View, server *config.Server, limit time.Duration) error {
	if err := f.Breakers.Reset(ctx, server.ID); err != nil {
		return err
	}
	_, err := f.update(ctx, server.ID, func(r *lifecycleRecord, now time.Time) bool {
		changed := r.running() || !r.SessionsLeft
		r.apply(now, Stop)
		r.SessionsLeft = true
		return changed
	})
	if err != nil {
		return err
	}
	f.settle(ctx, checkWork(server.ID), nil, nil)
	f.settle(ctx, discoveryWork(server.ID), nil, nil)
	if done, err := f.endSessions(ctx, view, server, 0, limit); !done {
		return err
	}
	_, err = f.update(ctx, server.ID, func(r *lifecycleRecord, _ time.Time) bool {
		changed := r.SessionsLeft
		r.SessionsLeft = false
		return changed
	})
	return err
}

// forget drops the sessions of a server whose address is gone, without a DELETE, and then its record.
func (f *Fleet) forget(ctx context.Context, id string) error {
	if err := f.Upstream.EndSessions(ctx, &config.Server{ID: id}, 0, nil); err != nil {
		return err
	}
	return f.State.Delete(ctx, recordKey(id), store.Always)
}

// stopLeftover finishes stopping a server that is disabled or gone.
func (f *Fleet) stopLeftover(ctx context.Context, view *config.View, id string) error {
	if _, busy := f.stopping.LoadOrStore(id, true); busy {
		return nil
	}
	defer f.stopping.Delete(id)
	if server := view.Server(id); server != nil {
		return f.stop(ctx, view, server, jobCleanup)
	}
	if err := f.stop(ctx, view, &config.Server{ID: id}, jobCleanup); err != nil {
		return err
	}
	return f.forget(ctx, id)
}

// sweeps remembers when this instance last looked for each server's idle sessions, which takes a query.
type sweeps struct{ last sync.Map }

// claim reports whether it is time to look again.
func (s *sweeps) claim(id string, now time.Time, every time.Duration) bool {
	last, known := s.last.LoadOrStore(id, now)
	return !known || !within(last.(time.Time), now, every) && s.last.CompareAndSwap(id, last, now)
}

func (f *Fleet) endIdleSessions(ctx context.Context, view *config.View, server *config.Server) {
	if idle := view.Settings.SessionIdle.Std(); f.sweeps.claim(server.ID, f.Now(), min(idle, heartbeatInterval)) {
		f.endSessionsOrLog(ctx, view, server, idle, jobCleanup)
	}
}

// endSessions reports whether it got through them within limit. To run out of time is no error.
func (f *Fleet) endSessions(ctx context.Context, view *config.View, server *config.Server, idleFor, limit time.Duration) (done bool, err error) {
	if limit, err = fitTimeout(ctx, limit); err != nil {
		return false, ctx.Err()
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err = f.Upstream.EndSessions(limited, server, idleFor, f.signers(limited, view, server))
	if err != nil && limited.Err() != nil {
		return false, ctx.Err()
	}
	return err == nil, err
}

// EndSessionsOf ends the sessions that some callers have with a server, and returns how many.
func (f *Fleet) EndSessionsOf(ctx context.Context, view *config.View, server *config.Server, theirs func(caller string) bool) (int, error) {
	return f.Upstream.EndSessionsOf(ctx, server, theirs, f.signers(ctx, view, server))
}

// signers gives the credential with which to end each owner's session.
func (f *Fleet) signers(ctx context.Context, view *config.View, server *config.Server) func(owner string) upstream.Credential {
	return func(owner string) upstream.Credential {
		var caller *identity.Caller
		if (server.Auth.PerUser || server.CallerAssertion) && owner != "" {
			caller = new(identity.CallerWithID(owner))
		}
		// Without its credential a session is still forgotten here, and the server expires it.
		signer, _ := f.Credentials.For(ctx, view, server, caller)
		return signer
	}
}

func (f *Fleet) endSessionsOrLog(ctx context.Context, view *config.View, server *config.Server, idleFor, limit time.Duration) {
	if _, err := f.endSessions(ctx, view, server, idleFor, limit); err != nil && ctx.Err() == nil {
		f.logger().WarnContext(ctx, "sessions not ended", "server", server.ID, "error", err)
	}
}
