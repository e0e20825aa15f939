// Package rate counts calls in fixed windows that all instances share.
package rate

import (
	"context"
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

func (w window) add(ctx context.Context, table store.Table, delta int64) (int64, error) {
	key := store.Key{Partition: "rate#" + w.Key, Sort: w.Per.String() + "#" + strconv.FormatInt(w.end.UnixMilli(), 10)}
	// The extra minute keeps the count for an instance whose clock is behind.
	return table.Add(ctx, key, delta, w.end.Add(time.Minute))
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
	// exhausted holds the end of each full window, so that a flood costs no writes.
	exhausted map[Limit]time.Time
}

// Take counts a call against all the limits, or against none. It returns a
// *refusal.Error if one is used up, and any other error if the store fails.
// List the narrowest first: a call that it refuses then never touches the wider ones.
func (l *Limiter) Take(ctx context.Context, limits []Limit) error {
	if len(limits) == 0 {
		return nil
	}
	now := l.Now()
	if full, ok := l.knownFull(limits, now); ok {
		return full.refusal(now)
	}
	for i, limit := range limits {
		if err := l.take(ctx, limit.windowAt(now), now); err != nil {
			for _, taken := range limits[:i] {
				// A refund that fails leaves the limit a little stricter for one window.
				_, _ = taken.windowAt(now).add(context.WithoutCancel(ctx), l.State, -1)
			}
			return err
		}
	}
	return nil
}

func (l *Limiter) take(ctx context.Context, w window, now time.Time) error {
	count, err := w.add(ctx, l.State, 1)
	if err != nil {
		return fmt.Errorf("count a call: %w", err)
	}
	if count <= int64(w.Calls) {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.exhausted == nil {
		l.exhausted = make(map[Limit]time.Time)
	}
	maps.DeleteFunc(l.exhausted, func(_ Limit, end time.Time) bool { return !end.After(now) })
	l.exhausted[w.Limit] = w.end
	return w.refusal(now)
}

// knownFull returns, of the windows known to be full, the one that ends last.
func (l *Limiter) knownFull(limits []Limit, now time.Time) (full window, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, limit := range limits {
		if end := l.exhausted[limit]; end.After(now) && end.After(full.end) {
			full, ok = window{limit, end}, true
		}
	}
	return full, ok
}
