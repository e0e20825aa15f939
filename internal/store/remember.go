package store

import (
	"context"
	"errors"
	"time"

	"mcpgate/internal/store/cache"
)

// The bounds on what a Remembering table holds.
const (
	maxRemembered      = 256
	maxRememberedValue = 32 << 10
)

// Remembering is a table that keeps the items which it last read or wrote, so that Update need not read them again.
// They are only guesses: every read goes to the table, and a write that rests on one is conditional on its version.
type Remembering struct {
	Table
	items cache.Cache[Key, *Item] // one without a version was absent
}

// Remember wraps table.
func Remember(table Table, now func() time.Time) *Remembering {
	return &Remembering{Table: table, items: cache.Cache[Key, *Item]{Limit: maxRemembered, Now: now}}
}

// LastSeen returns the item as table last saw it, with no version if it was absent. ok is false if table cannot say.
func LastSeen(table Table, key Key) (_ Item, ok bool) {
	if r, remembers := table.(*Remembering); remembers {
		if item, _ := r.items.Last(key); item != nil {
			return *item, true
		}
	}
	return Item{}, false
}

func (r *Remembering) note(item Item, err error) {
	if err != nil && !errors.Is(err, ErrNotFound) || len(item.Value) > maxRememberedValue {
		r.items.Set(item.Key, nil)
	} else {
		r.items.Set(item.Key, &item)
	}
}

// Get implements Table.
func (r *Remembering) Get(ctx context.Context, key Key) (Item, error) {
	item, err := r.Table.Get(ctx, key)
	r.note(Item{Key: key, Value: item.Value, Version: item.Version}, err)
	return item, err
}

// Put implements Table.
func (r *Remembering) Put(ctx context.Context, item Item, cond Condition) (_ Version, err error) {
	item.Version, err = r.Table.Put(ctx, item, cond)
	r.note(item, err)
	return item.Version, err
}

// Query implements Table. It remembers only the item at the start of the range, or that there is none.
func (r *Remembering) Query(ctx context.Context, span Range) ([]Item, error) {
	items, err := r.Table.Query(ctx, span)
	if first := (Item{Key: Key{span.Partition, span.From}}); !span.Descending {
		if len(items) > 0 && items[0].Key == first.Key {
			first = items[0]
		}
		r.note(first, err)
	}
	return items, err
}
