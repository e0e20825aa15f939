package event

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"
	"time"

	"mcpgate/internal/store"
)

// Retention is how long history is kept.
const Retention = 30 * 24 * time.Hour

const (
	defaultLimit = 50
	maxLimit     = 1000
	idTime       = "20060102T150405.000000Z"
)

// A sequence makes ids that order one instance's events even within a tick of its clock.
type sequence struct{ count atomic.Uint32 }

func (s *sequence) next(t time.Time) string {
	return fmt.Sprintf("%s-%08x%s", t.Format(idTime), s.count.Add(1), rand.Text()[:6])
}

func partition(server string) string {
	if server == "" {
		return "event#all"
	}
	return "event#server#" + server
}

// save stores e twice, so that reading one server's history does not search everyone's.
func (b *Bus) save(ctx context.Context, e Event) error {
	save := func(server string) error {
		key := store.Key{Partition: partition(server), Sort: e.ID}
		_, err := store.Save(ctx, b.State, key, e, e.Time.Add(Retention), store.Always)
		return err
	}
	if err := save(""); err != nil || e.Server == "" {
		return err
	}
	return save(e.Server)
}

// A Filter selects history. The zero value is the latest 50 events.
type Filter struct {
	Server string
	Type   string
	Since  time.Time
	Before string // the ID of the last event of the page before
	Limit  int    // at most 1,000
}

// History returns the events that match, newest first.
func (b *Bus) History(ctx context.Context, f Filter) ([]Event, error) {
	limit := min(f.Limit, maxLimit)
	if limit <= 0 {
		limit = defaultLimit
	}
	// A range includes its end, so each page may repeat one event.
	r := store.Range{Partition: partition(f.Server), To: f.Before, Descending: true, Limit: limit + 1}
	// Anything earlier has expired, though the store may still hold it.
	r.From = max(f.Since.UTC().Format(idTime), b.Now().Add(-Retention-time.Second).UTC().Format(idTime))
	if f.Type != "" {
		r.Limit = maxLimit
	}
	events := []Event{}
	for r.To == "" || r.From <= r.To {
		page, err := store.LoadAll[Event](ctx, b.State, r)
		if err != nil {
			return nil, fmt.Errorf("read history: %w", err)
		}
		for _, e := range page {
			if e.ID != r.To && (f.Type == "" || e.Type == f.Type) && len(events) < limit {
				events = append(events, e)
			}
		}
		if len(events) == limit || len(page) < r.Limit {
			break
		}
		r.To = page[len(page)-1].ID
	}
	return events, nil
}
