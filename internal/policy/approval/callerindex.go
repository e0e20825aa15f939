package approval

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/store"
)

// A callerIndex lists one caller's recent requests. Opening a request is one conditional write of it, which
// rules out duplicates and keeps the limit on pending requests exact. The request's own item is written
// second, by whichever repeat of the call gets there first.
type callerIndex struct {
	Entries []indexEntry `json:"slots"` // oldest first
	// Extensions are found here, so that looking for one costs a caller who has none nothing.
	Extensions []extensionEntry `json:"extensions,omitempty"`
}

type indexEntry struct {
	ID      string    `json:"id"`
	Binding string    `json:"binding"`
	Tool    string    `json:"tool"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"` // of the wait for a decision
	Decided bool      `json:"decided,omitzero"`
}

// maxCallDuration is ample for the call that spends an approval in its last second.
const maxCallDuration = 24 * time.Hour

// latestEnd is when the entry's request is sure to have ended: a decision lasts as long as the wait could.
func (e indexEntry) latestEnd() time.Time {
	return e.Expires.Add(e.Expires.Sub(e.Created) + maxCallDuration)
}

func (e indexEntry) waiting(now time.Time) bool { return !e.Decided && now.Before(e.Expires) }

func callerIndexKey(caller string) store.Key {
	return store.Key{Partition: "approval#caller#" + digest(caller), Sort: "desk"}
}

func (s *Store) loadIndex(ctx context.Context, caller string) (callerIndex, store.Version, error) {
	index, version, err := store.Load[callerIndex](ctx, s.State, callerIndexKey(caller))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return index, version, fmt.Errorf("read a caller's approval requests: %w", err)
	}
	return index, version, nil
}

func (index *callerIndex) find(binding string) (indexEntry, bool) {
	at := slices.IndexFunc(index.Entries, func(e indexEntry) bool { return e.Binding == binding })
	if at < 0 {
		return indexEntry{}, false
	}
	return index.Entries[at], true
}

func (index *callerIndex) remove(id string) {
	index.Entries = slices.DeleteFunc(index.Entries, func(e indexEntry) bool { return e.ID == id })
}

func (index *callerIndex) rebind(id, binding string) {
	index.Entries[slices.IndexFunc(index.Entries, func(e indexEntry) bool { return e.ID == id })].Binding = binding
}

func (index *callerIndex) keepUntil() (latest time.Time) {
	for _, e := range index.Entries {
		if e.latestEnd().After(latest) {
			latest = e.latestEnd()
		}
	}
	for _, e := range index.Extensions {
		latest = later(latest, e.Until)
	}
	return latest
}

// checkPendingLimit refuses if the caller already has limit requests waiting.
func (index *callerIndex) checkPendingLimit(limit int, now time.Time) error {
	waiting := slices.DeleteFunc(slices.Clone(index.Entries), func(e indexEntry) bool { return !e.waiting(now) })
	if len(waiting) < limit {
		return nil
	}
	refused := refusal.New(refusal.RateLimited, "approvals.max_pending",
		"This call needs approval, and you already have %d requests waiting, which is the most allowed. Repeat it once an operator has decided some.", len(waiting))
	refused.RetryAfter = time.Minute
	return refused
}

// maxRelatedReads bounds the requests that are read when a new one is opened.
const maxRelatedReads = 8

// pruneIndex drops some of the entries whose requests have ended, which keeps the index small.
func (s *Store) pruneIndex(ctx context.Context, index *callerIndex, now time.Time) error {
	index.Entries = slices.DeleteFunc(index.Entries, func(e indexEntry) bool { return !now.Before(e.latestEnd()) })
	ended := slices.DeleteFunc(slices.Clone(index.Entries), func(e indexEntry) bool { return e.waiting(now) })
	for _, e := range ended[:min(len(ended), maxRelatedReads)] {
		r, err := s.load(ctx, e.ID)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if r == nil || r.Request.ended(now) {
			index.remove(e.ID)
		}
	}
	return nil
}

// markDecided stops a request from counting toward its caller's limit on pending requests.
func (s *Store) markDecided(ctx context.Context, r *record) error {
	_, err := store.Update(ctx, s.State, callerIndexKey(r.Caller), func(index *callerIndex, _ bool) (time.Time, error) {
		at := slices.IndexFunc(index.Entries, func(e indexEntry) bool { return e.ID == r.Request.ID })
		if at < 0 {
			return time.Time{}, store.ErrUnchanged
		}
		index.Entries[at].Decided = true
		return index.keepUntil(), nil
	})
	return err
}
