package approval

import (
	"context"
	"fmt"
	"slices"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
)

const queuePartition = "approval#queue"

// A queued stands for a pending request, so that the queue is counted without reading any arguments.
// It is written before its request, and is gone once that is decided or has expired.
type queued struct {
	ID      string    `json:"id"`
	Tenant  string    `json:"tenant"`
	Caller  string    `json:"caller"`
	Expires time.Time `json:"expires"`
}

func queueKey(id string) store.Key { return store.Key{Partition: queuePartition, Sort: id} }

func (r *record) queued() queued {
	return queued{r.Request.ID, r.Request.Tenant, r.Caller, r.Request.Expires}
}

// dequeue may fail without harm: the next List of pending requests tries again.
func (s *Store) dequeue(ctx context.Context, id string) {
	_ = s.State.Delete(ctx, queueKey(id), store.Always)
}

// waiting returns, in order, the ids of the pending requests of the tenants that the operator covers.
func (s *Store) waiting(ctx context.Context, operator identity.Operator, view *config.View) (ids []string, err error) {
	now := s.Now()
	entries, err := store.LoadAll[queued](ctx, s.State, store.Range{Partition: queuePartition})
	if err != nil {
		return nil, fmt.Errorf("read the queue of approval requests: %w", err)
	}
	// A request whose id holds its expiry was never queued.
	unqueued := store.Range{Partition: requestPartition, From: fmt.Sprintf("%s%08x", idPrefix, now.Unix()), To: arrivalPrefix}
	for r, err := range s.scan(ctx, unqueued) {
		if err != nil {
			return nil, err
		}
		if r.Request.Status == Pending {
			entries = append(entries, r.queued())
		}
	}
	for _, e := range entries {
		if now.Before(e.Expires) && operator.Covers(e.Tenant) && identity.Current(view, e.Caller) {
			ids = append(ids, e.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// CountPending counts the pending requests of the tenants that the operator covers.
func (s *Store) CountPending(ctx context.Context, operator identity.Operator, view *config.View) (int, error) {
	ids, err := s.waiting(ctx, operator, view)
	return len(ids), err
}
