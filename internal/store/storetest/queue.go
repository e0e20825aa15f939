package storetest

import (
	"context"
	"time"

	"mcpgate/internal/store"
)

// Queue returns a table that runs two operations at a time. Racers still interleave, but they wait before
// store.Timeout starts to count, so a race on a busy machine does not end in timeouts.
func Queue(table store.Table) store.Table { return queue{table, make(chan struct{}, 2)} }

type queue struct {
	table     store.Table
	semaphore chan struct{}
}

func (q queue) acquire() (done func()) {
	q.semaphore <- struct{}{}
	return func() { <-q.semaphore }
}

func (q queue) Get(ctx context.Context, key store.Key) (store.Item, error) {
	defer q.acquire()()
	return q.table.Get(ctx, key)
}

func (q queue) Put(ctx context.Context, item store.Item, cond store.Condition) (store.Version, error) {
	defer q.acquire()()
	return q.table.Put(ctx, item, cond)
}

func (q queue) Delete(ctx context.Context, key store.Key, cond store.Condition) error {
	defer q.acquire()()
	return q.table.Delete(ctx, key, cond)
}

func (q queue) Add(ctx context.Context, key store.Key, delta int64, expires time.Time) (int64, error) {
	defer q.acquire()()
	return q.table.Add(ctx, key, delta, expires)
}

func (q queue) Query(ctx context.Context, r store.Range) ([]store.Item, error) {
	defer q.acquire()()
	return q.table.Query(ctx, r)
}
