package store

import (
	"context"
	"errors"
	"time"
)

// ErrSpent means that a value that works once has been used.
var ErrSpent = errors.New("already used")

// Spend uses up a value that works once. Of all who hold the same version of
// the item at key, one succeeds, and the rest get ErrSpent. The version is ""
// for a value that its holder carries, and the store has not seen.
//
// Until expires, the item then holds only spender, as a JSON string. A delete
// would not do: it cannot tell the winner of a race from a repeated request.
func Spend(ctx context.Context, table Table, key Key, version Version, spender string, expires time.Time) error {
	_, err := Save(ctx, table, key, spender, expires, IfVersion(version))
	if errors.Is(err, ErrConflict) {
		return ErrSpent
	}
	return err
}

// Unspend makes a carried value usable again, if it was spender who spent it.
// It may follow a Spend that failed, which may or may not have been stored.
func Unspend(ctx context.Context, table Table, key Key, spender string) error {
	stored, version, err := Load[string](ctx, table, key)
	if errors.Is(err, ErrNotFound) || err == nil && stored != spender {
		return nil
	}
	if err != nil {
		return err
	}
	return table.Delete(ctx, key, IfVersion(version))
}
