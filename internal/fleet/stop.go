package fleet

import (
	"context"
	"errors"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream"
)

// Stop is for a server that has just been disabled. It ends the server's sessions and closes
// its breaker, so that it starts afresh when it is enabled. Its catalog and pins stay.
func (f *Fleet) Stop(ctx context.Context, server *config.Server) error {
	view, err := f.view(ctx)
	if err != nil {
		return err
	}
	return f.stop(ctx, view, server)
}

// Remove is Stop for a server that has left the configuration, given its last entry.
// It also drops the catalog and the pins: a later server with the same id is another server.
func (f *Fleet) Remove(ctx context.Context, server *config.Server) error {
	if err := f.Stop(ctx, server); err != nil {
		return err
	}
	defer f.changed()
	return errors.Join(f.Catalogs.Delete(ctx, server.ID), f.State.Delete(ctx, recordKey(server.ID), store.Always))
}

// stop writes the state last, so that the next round finishes a stop that was cut short.
func (f *Fleet) stop(ctx context.Context, view *config.View, server *config.Server) error {
	if err := errors.Join(f.endSessions(ctx, view, server, 0), f.Breakers.Reset(ctx, server.ID)); err != nil {
		return err
	}
	_, err := f.update(ctx, server.ID, func(r *lifecycleRecord, now time.Time) bool {
		r.apply(now, Stop)
		return len(r.transitions) > 0
	})
	return err
}

// stopLeftover stops a server that is still running, though it is disabled or gone.
func (f *Fleet) stopLeftover(ctx context.Context, view *config.View, id string) error {
	if server := view.Server(id); server != nil {
		return f.stop(ctx, view, server)
	}
	// Its address is gone, so its sessions are forgotten without a DELETE.
	if err := f.stop(ctx, view, &config.Server{ID: id}); err != nil {
		return err
	}
	return f.State.Delete(ctx, recordKey(id), store.Always)
}

func (f *Fleet) endSessions(ctx context.Context, view *config.View, server *config.Server, idleFor time.Duration) error {
	return f.Upstream.EndSessions(ctx, server, idleFor, func(owner string) upstream.Credential {
		var caller *identity.Caller
		if server.Auth.PerUser && owner != "" {
			caller = new(identity.CallerWithID(owner))
		}
		// Without its credential a session is still forgotten here, and the server expires it.
		signer, _ := f.Credentials.For(ctx, view, server, caller)
		return signer
	})
}

func (f *Fleet) endSessionsOrLog(ctx context.Context, view *config.View, server *config.Server, idleFor time.Duration) {
	if err := f.endSessions(ctx, view, server, idleFor); err != nil && ctx.Err() == nil {
		f.logger().WarnContext(ctx, "sessions not ended", "server", server.ID, "error", err)
	}
}
