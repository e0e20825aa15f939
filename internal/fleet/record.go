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
	// heartbeat is how often a record is written while nothing changes. Each write is billed.
	heartbeat = 5 * time.Minute
)

// A record is a server's item in the state table.
type record struct {
	Health
	Since     time.Time `json:"since,omitzero"`    // of the state
	Endpoint  string    `json:"endpoint,omitzero"` // that the health is about
	Checked   time.Time `json:"checked,omitzero"`
	LatencyMS float64   `json:"latency_ms,omitzero"`
	Round     time.Time `json:"round,omitzero"` // of the last failed check that was counted
	LastError Problem   `json:"last_error,omitzero"`

	moves []move // not stored: those made since it was read
}

type move struct {
	From State `json:"from"`
	To   State `json:"to"`
}

func recordKey(id string) store.Key { return store.Key{Partition: recordPartition, Sort: id} }

func (r *record) apply(now time.Time, inputs ...Input) {
	for _, input := range inputs {
		next := r.Next(input)
		if next.State != r.State {
			r.moves, r.Since = append(r.moves, move{r.State, next.State}), now
		}
		r.Health = next
	}
}

func (r *record) measure(now time.Time, latency time.Duration) {
	r.Checked, r.LatencyMS = now, float64(latency.Microseconds())/1000
}

func (r *record) running() bool { return r.State != "" && r.State != Stopped }

// records reads, in one query, the records of the servers with ids from first to last. "" is no bound.
func (f *Fleet) records(ctx context.Context, first, last string) (map[string]record, error) {
	items, err := f.State.Query(ctx, store.Range{Partition: recordPartition, From: first, To: last})
	if err != nil {
		return nil, fmt.Errorf("read the servers' states: %w", err)
	}
	records := make(map[string]record, len(items))
	for _, item := range items {
		if records[item.Sort], err = store.Decode[record](item); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// update edits a record, and publishes each change of state. edit reports whether there is anything to write.
func (f *Fleet) update(ctx context.Context, id string, edit func(r *record, now time.Time) bool) (record, error) {
	r, err := store.Update(ctx, f.State, recordKey(id), func(r *record, exists bool) (time.Time, error) {
		if !exists {
			r.State = Stopped
		}
		if !edit(r, f.Now().UTC()) {
			return time.Time{}, store.ErrUnchanged
		}
		return time.Time{}, nil
	})
	if err != nil {
		return record{}, fmt.Errorf("update the state of %s: %w", id, err)
	}
	for _, m := range r.moves {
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
func (f *Fleet) start(ctx context.Context, server *config.Server) (record, error) {
	endpoint, moved := server.Endpoint(), false
	r, err := f.update(ctx, server.ID, func(r *record, now time.Time) bool {
		if moved = r.Endpoint != "" && r.Endpoint != endpoint; moved {
			r.apply(now, Stop)
			r.LastError, r.LatencyMS = Problem{}, 0
		}
		if server.Enabled {
			r.apply(now, Start)
		}
		changed := r.Endpoint != endpoint || len(r.moves) > 0
		r.Endpoint = endpoint
		return changed
	})
	if err == nil && moved {
		err = f.Breakers.Reset(ctx, server.ID)
	}
	return r, err
}
