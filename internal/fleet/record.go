package fleet

import (
	"context"
	"fmt"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
)

const (
	recordPartition = "lifecycle#servers"
	// heartbeatInterval is how often a record is written while nothing changes. Each write is billed.
	heartbeatInterval = 5 * time.Minute
)

// A lifecycleRecord is a server's item in the state table.
type lifecycleRecord struct {
	Health
	Since     time.Time `json:"since,omitzero"`    // of the state
	Endpoint  string    `json:"endpoint,omitzero"` // that the health is about
	Checked   time.Time `json:"checked,omitzero"`
	LatencyMS float64   `json:"latency_ms,omitzero"`
	Round     time.Time `json:"round,omitzero"` // of the last failed check that was counted
	LastError Problem   `json:"last_error,omitzero"`
	Retry     retry     `json:"retry,omitzero"`
	// Unwatched says why the operator's login cannot list a server whose users have their own.
	Unwatched string `json:"unwatched,omitzero"`
	// SessionsLeft marks a stopped server whose sessions have not all been ended.
	SessionsLeft bool `json:"sessions_left,omitzero"`

	future      time.Time    // the latest of the times that dropFuture dropped; not stored
	transitions []transition // made since the record was read; not stored
}

type transition struct {
	From State `json:"from"`
	To   State `json:"to"`
}

func recordKey(id string) store.Key { return store.Key{Partition: recordPartition, Sort: id} }

func (r *lifecycleRecord) apply(now time.Time, inputs ...Input) {
	for _, input := range inputs {
		next := r.Next(input)
		if next.State != r.State {
			r.transitions, r.Since = append(r.transitions, transition{r.State, next.State}), now
		}
		if r.Health = next; input == Stop {
			r.Retry, r.Unwatched = retry{}, ""
		}
	}
}

// dropFuture forgets the times that a wrong clock wrote. Every record passes through it as it is read.
func (r *lifecycleRecord) dropFuture(now time.Time) {
	if store.InFuture(r.LastError.Time, now) {
		r.Retry.Due, r.Retry.Quiet = now.UTC(), time.Time{} // They were written with it.
	}
	for _, stored := range []*time.Time{&r.Since, &r.Checked, &r.Round, &r.LastError.Time} {
		if store.InFuture(*stored, now) {
			r.future, *stored = later(r.future, *stored), time.Time{}
		}
	}
	if !r.future.IsZero() && r.LastError.Kind != "" && r.LastError.Time.IsZero() {
		r.LastError.Time = now.UTC() // It was no later than this.
	}
	if r.Retry.Failures == 0 {
		r.Retry = retry{}
	}
}

func (r *lifecycleRecord) setChecked(now time.Time, latency time.Duration) {
	r.Checked, r.LatencyMS = now, float64(latency.Microseconds())/1000
}

func (r *lifecycleRecord) running() bool { return r.State != "" && r.State != Stopped }

func (r *lifecycleRecord) needsStop() bool { return r.running() || r.SessionsLeft }

func (r *lifecycleRecord) slow() bool { return r.LatencyMS >= float64(slowLatency.Milliseconds()) }

// records reads, in one query, the records of the servers with ids from first to last. "" is no bound.
func (f *Fleet) records(ctx context.Context, first, last string) (map[string]lifecycleRecord, error) {
	items, err := f.State.Query(ctx, store.Range{Partition: recordPartition, From: first, To: last})
	if err != nil {
		return nil, fmt.Errorf("read the servers' states: %w", err)
	}
	records := make(map[string]lifecycleRecord, len(items))
	for _, item := range items {
		r, err := store.Decode[lifecycleRecord](item)
		if err != nil {
			return nil, err
		}
		r.dropFuture(f.Now())
		records[item.Sort] = r
	}
	return records, nil
}

// update edits a record, and publishes each change of state. edit reports whether there is anything to write.
func (f *Fleet) update(ctx context.Context, id string, edit func(r *lifecycleRecord, now time.Time) bool) (lifecycleRecord, error) {
	r, err := store.Update(ctx, f.State, recordKey(id), func(r *lifecycleRecord, exists bool) (time.Time, error) {
		if !exists {
			r.State = Stopped
		}
		now := f.Now().UTC()
		if r.dropFuture(now); !edit(r, now) && r.future.IsZero() {
			return time.Time{}, store.ErrUnchanged
		}
		return time.Time{}, nil
	})
	if err != nil {
		return lifecycleRecord{}, fmt.Errorf("update the state of %s: %w", id, err)
	}
	f.noteFuture(ctx, r.future)
	for _, m := range r.transitions {
		summary := fmt.Sprintf("%s is %s", id, m.To)
		if m.To == Degraded || m.To == Failed {
			summary += ": " + r.LastError.Message
		}
		f.Events.Publish(ctx, event.Event{Type: event.ServerState, Server: id, Summary: summary, Detail: wire.MustMarshal(m)})
	}
	return r, nil
}

// start readies a server's record for a check or a discovery. An enabled server leaves
// stopped. One that has moved starts afresh: its old address's failures say nothing of the new.
func (f *Fleet) start(ctx context.Context, server *config.Server) (lifecycleRecord, error) {
	endpoint, moved := server.Endpoint(), false
	r, err := f.update(ctx, server.ID, func(r *lifecycleRecord, now time.Time) bool {
		if moved = r.Endpoint != "" && r.Endpoint != endpoint; moved {
			r.apply(now, Stop)
			r.LastError, r.LatencyMS = Problem{}, 0
		}
		if server.Enabled {
			r.apply(now, Start)
			r.SessionsLeft = false // They end as they become idle.
		}
		changed := r.Endpoint != endpoint || len(r.transitions) > 0
		r.Endpoint = endpoint
		return changed
	})
	if err == nil && moved {
		err = f.Breakers.Reset(ctx, server.ID)
	}
	return r, err
}
