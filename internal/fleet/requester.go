package fleet

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"mcpgate/internal/store"
)

// minRequestInterval is the least time between two jobs of a kind that the gateway asks for.
const minRequestInterval = 10 * time.Second

const (
	discoveryRequestPartition = "discovery#requests"
	checkRequestPartition     = "check#requests"
)

// A Requester is how the gateway, which cannot write a catalog, asks for a discovery or a check.
type Requester struct {
	State   store.Table
	Now     func() time.Time
	Enqueue Enqueue
}

// A request records when the last queued job of a kind for a server is due.
type request struct {
	Due time.Time `json:"due"`
}

// Discovery queues a discovery of a server, unless one is still to come. One that follows
// closely on another is delayed, not dropped, so the last of a burst of changes is always seen.
// A failure is only logged: the next health check notices a changed list too.
func (r Requester) Discovery(ctx context.Context, server string) {
	if err := r.request(ctx, JobDiscover, discoveryRequestPartition, server, 0); err != nil {
		slog.WarnContext(ctx, "discovery not requested", "server", server, "error", err)
	}
}

// Check is Discovery for a health check, which is due no sooner than after.
func (r Requester) Check(ctx context.Context, server string, after time.Duration) {
	if err := r.request(ctx, JobCheck, checkRequestPartition, server, after); err != nil {
		slog.WarnContext(ctx, "check not requested", "server", server, "error", err)
	}
}

func (r Requester) request(ctx context.Context, kind JobKind, partition, server string, after time.Duration) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*store.Timeout)
	defer cancel()
	key := store.Key{Partition: partition, Sort: server}
	last, version, err := store.Load[request](ctx, r.State, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	due := r.Now().UTC().Add(after)
	if store.InFuture(last.Due, due) {
		last = request{}
	}
	if last.Due.After(due) {
		return nil
	}
	if earliest := last.Due.Add(minRequestInterval); earliest.After(due) {
		due = earliest
	}
	version, err = store.Save(ctx, r.State, key, request{due}, due.Add(minRequestInterval), store.IfVersion(version))
	if errors.Is(err, store.ErrConflict) {
		return nil // Another instance is queueing one.
	} else if err != nil {
		return err
	}
	if err := r.Enqueue(ctx, Job{Kind: kind, Servers: []string{server}, Due: due}); err != nil {
		return errors.Join(err, r.State.Delete(ctx, key, store.IfVersion(version)))
	}
	return nil
}
