package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mcpgate/internal/mcp/wire"
)

// Load reads a JSON item. An absent one gives the zero value and ErrNotFound.
func Load[T any](ctx context.Context, table Table, key Key) (T, Version, error) {
	item, err := table.Get(ctx, key)
	if err != nil {
		var zero T
		return zero, "", err
	}
	value, err := Decode[T](item)
	return value, item.Version, err
}

// Decode reads the JSON in an item.
func Decode[T any](item Item) (value T, err error) {
	if err := wire.Unmarshal(item.Value, &value); err != nil {
		return value, fmt.Errorf("item %s/%s: %w", item.Partition, item.Sort, err)
	}
	return value, nil
}

// LoadAll reads a range of JSON items.
func LoadAll[T any](ctx context.Context, table Table, r Range) ([]T, error) {
	items, err := table.Query(ctx, r)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(items))
	for i, item := range items {
		if values[i], err = Decode[T](item); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Save writes value as a JSON item.
func Save(ctx context.Context, table Table, key Key, value any, expires time.Time, cond Condition) (Version, error) {
	encoded, err := wire.Marshal(value)
	if err != nil {
		return "", err
	}
	return table.Put(ctx, Item{Key: key, Value: encoded, Expires: expires}, cond)
}

// ErrUnchanged is returned by an Update's change function to end it, successfully, without a write.
var ErrUnchanged = errors.New("unchanged")

// Update applies change to a JSON item, starting over whenever another writer
// gets there first, and returns the value as it then stands. change sees the
// zero value if the item is absent, and returns the item's expiry. An error
// from change ends the update at once, even if it is ErrConflict. On a Remembering
// table, change may first see an outdated value, of which nothing comes.
func Update[T any](ctx context.Context, table Table, key Key, change func(value *T, exists bool) (expires time.Time, err error)) (value T, err error) {
	var declined error
	try := func(item Item) (err error) {
		if value, declined = *new(T), nil; item.Version != "" {
			if value, err = Decode[T](item); err != nil {
				return err
			}
		}
		var expires time.Time
		if expires, declined = change(&value, item.Version != ""); declined == nil {
			_, err = Save(ctx, table, key, &value, expires, IfVersion(item.Version))
		}
		return err
	}
	guess, guessing := LastSeen(table, key)
	err = Retry(ctx, func() error {
		if guessing {
			guessing = false
			if err := try(guess); declined == nil {
				return err
			}
		}
		item, err := table.Get(ctx, key)
		if declined = nil; err != nil && !errors.Is(err, ErrNotFound) {
			value = *new(T)
			return err
		}
		return try(item)
	})
	if declined != nil && !errors.Is(declined, ErrUnchanged) {
		return value, declined
	}
	return value, err
}
