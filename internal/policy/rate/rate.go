// Package rate counts calls in fixed windows that all instances share.
package rate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/store"
)

// A Limit allows Calls in each window of length Per.
type Limit struct {
	Key   string // limits with one key and period share a counter
	Rule  string // what a refusal's record names, such as "agent.rate_limit"
	Of    string // what a refusal's message names, such as "this agent"
	Calls int
	Per   time.Duration
}

func (l Limit) String() string {
	return fmt.Sprintf("%d per %s for %s", l.Calls, config.Duration(l.Per), l.Of)
}

// A window is one period of a limit.
type window struct {
	Limit
	end time.Time
}

func (l Limit) windowAt(now time.Time) window {
	return window{l, now.Truncate(l.Per).Add(l.Per)}
}

func (w window) key() store.Key {
	return store.Key{Partition: "rate#" + w.Key, Sort: w.Per.String() + "#" + strconv.FormatInt(w.end.UnixMilli(), 10)}
}

func (w window) add(ctx context.Context, table store.Table, delta int64) (int64, error) {
	// The extra minute keeps the count for an instance whose clock is behind.
	return table.Add(ctx, w.key(), delta, w.end.Add(time.Minute))
}

func (w window) refusal(now time.Time) error {
	wait := (w.end.Sub(now) + time.Second - 1).Truncate(time.Second)
	refused := refusal.New(refusal.RateLimited, w.Rule,
		"The rate limit of %s is used up, and the call was not sent. Wait %s, then repeat it.", w.Limit, wait)
	refused.RetryAfter = wait
	return refused
}

// A Limiter counts calls against limits. It must not be copied once used.
type Limiter struct {
	State store.Table
	Now   func() time.Time

	mu sync.Mutex
	// full holds when each limit was last found used up, so that a flood costs few writes.
	full map[Limit]time.Time
}

// trustFull is how long an instance takes a window to be full. Another may have given a place back by then.
const trustFull = 5 * time.Second

// A Quota is the places that one call holds in its limits' windows.
type Quota struct{ windows []window }

// Take counts a call against all the limits, or against none. It returns a
// *refusal.Error if one is used up, and any other error if the store fails.
// List the narrowest first: a call that it refuses then never touches the wider ones.
func (l *Limiter) Take(ctx context.Context, limits []Limit) (Quota, error) {
	if len(limits) == 0 {
		return Quota{}, nil
	}
	now := l.Now()
	if full, ok := l.knownFull(limits, now); ok {
		return Quota{}, full.refusal(now)
	}
	var taken Quota
	for _, limit := range limits {
		w := limit.windowAt(now)
		count, err := w.add(ctx, l.State, 1)
		if err != nil {
			// This count may not have been made, and taking it back could let one call too many through.
			_ = l.Return(ctx, taken) // The store has failed either way.
			return Quota{}, fmt.Errorf("count a call: %w", err)
		}
		// A refused call is taken off the full counter too, or it would fill the next place that is given back.
		if taken.windows = append(taken.windows, w); count > int64(w.Calls) {
			_ = l.Return(ctx, taken) // The call is refused either way.
			l.noteFull(limit, now)
			return Quota{}, w.refusal(now)
		}
	}
	return taken, nil
}

// Peek returns the refusal that one of that many calls would get from Take, and counts nothing.
func (l *Limiter) Peek(ctx context.Context, limit Limit, calls int) error {
	now := l.Now()
	w := limit.windowAt(now)
	item, err := l.State.Get(ctx, w.key())
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("read a rate limit: %w", err)
	}
	if count, _ := strconv.Atoi(string(item.Value)); count+calls > w.Calls {
		return w.refusal(now)
	}
	return nil
}

// Return gives back the quota of a call that was not sent, even if ctx has ended. Call it once at most.
// If it fails, a limit is a little stricter for one window.
func (l *Limiter) Return(ctx context.Context, quota Quota) (err error) {
	for _, w := range quota.windows {
		if !l.Now().Before(w.end) {
			continue // The place is of no more use, and the counter may have expired.
		}
		if _, failure := w.add(context.WithoutCancel(ctx), l.State, -1); failure != nil {
			err = fmt.Errorf("give back a place in a rate limit: %w", failure)
		}
		l.mu.Lock()
		delete(l.full, w.Limit)
		l.mu.Unlock()
	}
	return err
}

func (l *Limiter) noteFull(limit Limit, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.full == nil {
		l.full = make(map[Limit]time.Time)
	}
	maps.DeleteFunc(l.full, func(_ Limit, found time.Time) bool { return now.Sub(found).Abs() >= trustFull })
	l.full[limit] = now
}

// knownFull returns, of the windows known to be full, the one that ends last.
func (l *Limiter) knownFull(limits []Limit, now time.Time) (full window, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, limit := range limits {
		found, known := l.full[limit]
		if w := limit.windowAt(now); known && now.Sub(found).Abs() < trustFull && limit.windowAt(found).end.Equal(w.end) && w.end.After(full.end) {
			full, ok = w, true
		}
	}
	return full, ok
}
