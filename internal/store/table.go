// Package store defines the one narrow table interface under all of mcpgate's
// state, and the few patterns that are built on it.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"time"
)

// Format is the version that every stored item carries. A table refuses to
// return an item of a later format.
const Format = 1

// Timeout bounds one operation, retries included.
const Timeout = time.Second

// MaxValue is the largest value, leaving room for keys within DynamoDB's 400 KB.
const MaxValue = 380 << 10

// Errors that callers act on. Any other error means that the store is
// unavailable, and that a write may or may not have happened.
var (
	ErrNotFound = errors.New("not found")
	ErrConflict = errors.New("changed by another writer")
	ErrTooLarge = errors.New("too large to store")
	ErrFormat   = errors.New("stored by a later version of mcpgate")
)

// A Table is a sorted key-value store with single-item conditional writes.
// Reads are consistent. An expired item is absent for every purpose.
type Table interface {
	// Get returns the item, or ErrNotFound.
	Get(ctx context.Context, key Key) (Item, error)
	// Put writes the item if cond holds, and returns its new version; otherwise ErrConflict.
	// The item's own Version is ignored.
	Put(ctx context.Context, item Item, cond Condition) (Version, error)
	// Delete removes the item if cond holds; otherwise ErrConflict.
	Delete(ctx context.Context, key Key, cond Condition) error
	// Add adds delta to a counter, which starts at zero, and returns the sum.
	// Each call sets the expiry anew. Get and Query give a counter's value in decimal.
	Add(ctx context.Context, key Key, delta int64, expires time.Time) (int64, error)
	// Query returns the items of a range in order. It returns fewer than the
	// limit only when the range is exhausted, or if it is Resumable. A long run of
	// expired items is crossed in steps, of which each has its own Timeout.
	Query(ctx context.Context, r Range) ([]Item, error)
}

// Tables are the three tables, split by who may write them.
type Tables struct {
	Config Table // read-only to the gateway
	State  Table
	Audit  Table // put-only to the gateway
}

// A Key names an item. Neither part may be empty or longer than its limit, and both are UTF-8.
type Key struct{ Partition, Sort string }

// An Item is a stored value.
type Item struct {
	Key
	Value   []byte
	Version Version
	Expires time.Time // kept to the second, rounded up; zero for never
	// Placeholder means that this is no item, and only the key that a Resumable query has reached.
	Placeholder bool
}

// A Version is a random token, new at each write. It lets a retried write tell its own first attempt from
// another writer's.
type Version string

// NewVersion returns a token that no other write has.
func NewVersion() Version { return Version(rand.Text()[:16]) }

// A Condition guards a write.
type Condition struct {
	Checked bool    // false for an unconditional write
	Version Version // the version that the item must have; "" if it must be absent
}

// The conditions that name no version.
var (
	Always   = Condition{}
	IfAbsent = Condition{Checked: true}
)

// IfVersion holds while the item has version v. The zero version means absent.
func IfVersion(v Version) Condition { return Condition{Checked: true, Version: v} }

// A Range selects items of one partition by sort key, compared as bytes.
type Range struct {
	Partition  string
	From, To   string // both inclusive; "" for no bound
	Descending bool
	Limit      int // 0 for all
	// Resumable lets a query end early with a Placeholder, after hundreds of expired items that the store still holds.
	Resumable bool
}

// Prefix selects the items whose sort key starts with prefix.
func Prefix(partition, prefix string) Range {
	if prefix == "" {
		return Range{Partition: partition}
	}
	return Range{Partition: partition, From: prefix, To: prefix + "\U0010FFFF"}
}
