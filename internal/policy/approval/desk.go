package approval

import (
	"context"
	"errors"
	"slices"
	"time"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/store"
)

// A desk is one caller's index of its recent requests. Opening a request is one
// conditional write of it, which rules out duplicates and keeps the cap exact.
// The request's own item is written second, by whichever repeat gets there first.
type desk struct {
	Slots []slot `json:"slots"` // oldest first
}

type slot struct {
	ID      string    `json:"id"`
	Binding string    `json:"binding"`
	Tool    string    `json:"tool"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"` // of the wait for a decision
	Decided bool      `json:"decided,omitzero"`
}

// longestCall is ample for the call that spends an approval in its last second.
const longestCall = 24 * time.Hour

// horizon is when the slot's request is sure to be over: a decision lasts as long as the wait could.
func (s slot) horizon() time.Time { return s.Expires.Add(s.Expires.Sub(s.Created) + longestCall) }

func (s slot) waiting(now time.Time) bool { return !s.Decided && now.Before(s.Expires) }

func deskKey(caller string) store.Key {
	return store.Key{Partition: "approval#caller#" + digest(caller), Sort: "desk"}
}

func (d *desk) find(binding string) (slot, bool) {
	at := slices.IndexFunc(d.Slots, func(s slot) bool { return s.Binding == binding })
	if at < 0 {
		return slot{}, false
	}
	return d.Slots[at], true
}

func (d *desk) remove(id string) {
	d.Slots = slices.DeleteFunc(d.Slots, func(s slot) bool { return s.ID == id })
}

func (d *desk) keepUntil() (latest time.Time) {
	for _, s := range d.Slots {
		if s.horizon().After(latest) {
			latest = s.horizon()
		}
	}
	return latest
}

// admit refuses one more pending request than the cap allows.
func (d *desk) admit(most int, now time.Time) error {
	waiting := slices.DeleteFunc(slices.Clone(d.Slots), func(s slot) bool { return !s.waiting(now) })
	if len(waiting) < most {
		return nil
	}
	refused := refusal.New(refusal.RateLimited, "approvals.max_pending",
		"This call needs approval, and you already have %d requests waiting, which is the most allowed. Repeat it once an operator has decided some.", len(waiting))
	refused.RetryAfter = time.Minute
	return refused
}

// maxNeighbours bounds the requests that are read when a new one is opened.
const maxNeighbours = 8

// sweep drops from the desk some slots whose requests are over, which keeps it small.
func (b *Book) sweep(ctx context.Context, d *desk, now time.Time) error {
	d.Slots = slices.DeleteFunc(d.Slots, func(s slot) bool { return !now.Before(s.horizon()) })
	ended := slices.DeleteFunc(slices.Clone(d.Slots), func(s slot) bool { return s.waiting(now) })
	for _, s := range ended[:min(len(ended), maxNeighbours)] {
		r, err := b.load(ctx, s.ID)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if r == nil || r.Request.over(now) {
			d.remove(s.ID)
		}
	}
	return nil
}

// release frees a decided request's place under the cap.
func (b *Book) release(ctx context.Context, r *record) error {
	_, err := store.Update(ctx, b.State, deskKey(r.Caller), func(d *desk, _ bool) (time.Time, error) {
		at := slices.IndexFunc(d.Slots, func(s slot) bool { return s.ID == r.Request.ID })
		if at < 0 {
			return time.Time{}, store.ErrUnchanged
		}
		d.Slots[at].Decided = true
		return d.keepUntil(), nil
	})
	return err
}
