package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"mcpgate/internal/store"
)

// maxSortKey sorts after every key, since no UTF-8 holds this byte.
const maxSortKey = "\xff"

// sampled lets one expired row in 256 through, at which a statement ends. So none runs long, however many await the sweep.
const sampled = `random() & 255 = 0`

func (t *table) Get(ctx context.Context, key store.Key) (store.Item, error) {
	items, err := t.read(ctx, t.get, key.Partition, key.Sort)
	if err != nil {
		return store.Item{}, err
	}
	if len(items) == 0 {
		return store.Item{}, store.ErrNotFound
	}
	return items[0], nil
}

func (t *table) Query(ctx context.Context, r store.Range) ([]store.Item, error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	statement := t.ascending
	if r.Descending {
		statement = t.descending
	}
	if r.To == "" {
		r.To = maxSortKey
	}
	if r.Limit <= 0 {
		r.Limit = -1
	}
	var items []store.Item
	for {
		step, err := t.read(ctx, statement, r.Partition, r.From, r.To, r.Limit-len(items)) // Any negative limit is none.
		if err != nil {
			return nil, err
		}
		last := len(step) - 1
		if last < 0 || !step[last].Placeholder || r.Resumable {
			return append(items, step...), nil
		}
		if items = append(items, step[:last]...); r.Descending {
			r.To = step[last].Sort
		} else {
			r.From = step[last].Sort
		}
	}
}

func (t *table) read(ctx context.Context, statement *sql.Stmt, partition string, more ...any) (items []store.Item, err error) {
	deadline := time.Now().Add(store.Timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err = retryWhileBusy(ctx, deadline, func() error {
		now := t.db.now().Unix()
		rows, err := statement.QueryContext(ctx, append([]any{now, partition}, more...)...)
		if err == nil {
			items, err = scan(rows, partition, now)
		}
		return err
	})
	return items, t.wrap(err)
}

// scan ends with a placeholder at the first expired row.
func scan(rows *sql.Rows, partition string, now int64) (items []store.Item, err error) {
	defer rows.Close()
	for rows.Next() {
		item := store.Item{Key: store.Key{Partition: partition}}
		var ttl, format int64
		if err := rows.Scan(&item.Sort, &ttl, &format, (*string)(&item.Version), &item.Value); err != nil {
			return nil, err
		}
		if ttl != 0 && ttl <= now {
			return append(items, store.Item{Key: item.Key, Placeholder: true}), nil
		}
		if format > store.Format {
			return nil, fmt.Errorf("item %s/%s was %w", partition, item.Sort, store.ErrFormat)
		}
		item.Expires = store.ExpiryTime(ttl)
		items = append(items, item)
	}
	return items, rows.Err()
}
