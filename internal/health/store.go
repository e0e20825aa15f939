package health

import (
	"context"
	"errors"
	"sync"
	"time"

	"mcpgate/internal/store"
)

var probeKey = store.Key{Partition: "health", Sort: "probe"}

// Writable checks the store with a write of its own, since a full disk or a changed role leaves reads working.
func Writable(state store.Table, log *WatchedTable) Check {
	return func(ctx context.Context) []Problem {
		probe := store.Item{Key: probeKey, Value: []byte("{}"), Expires: log.Now().Add(time.Minute)}
		_, err := state.Put(ctx, probe, store.Always)
		if errors.Is(err, context.DeadlineExceeded) { // A busy moment is not an outage.
			_, err = state.Put(ctx, probe, store.Always)
		}
		if err == nil {
			err = log.failure()
		}
		return Found(err, Store, "The store cannot be written, so calls that may write are refused.",
			"Free space on its disk. With DynamoDB, look for throttling or a changed role.")
	}
}

// A WatchedTable remembers how its last writes went. It is for the audit table, in which a probe has no place.
type WatchedTable struct {
	store.Table
	Now func() time.Time

	mu       sync.Mutex
	failures int // in a row
	last     error
	lastTime time.Time
}

// Put implements store.Table.
func (w *WatchedTable) Put(ctx context.Context, item store.Item, cond store.Condition) (store.Version, error) {
	version, err := w.Table.Put(ctx, item, cond)
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case err == nil:
		w.failures = 0
	case ctx.Err() == nil && !errors.Is(err, store.ErrConflict) && !errors.Is(err, store.ErrTooLarge):
		w.failures, w.last, w.lastTime = w.failures+1, err, w.Now()
	}
	return version, err
}

// failure forgets after a minute, since an instance that is taken out of service gets no write to show that it has recovered.
func (w *WatchedTable) failure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failures < 2 || w.Now().Sub(w.lastTime).Abs() > time.Minute {
		return nil
	}
	return w.last
}
