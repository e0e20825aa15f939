package rate

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/store/storetest"
)

func limit(key string, calls int) Limit {
	return Limit{Key: key, Rule: key + ".rate_limit", Of: "this " + key, Calls: calls, Per: time.Minute}
}

// take returns the rule that refused, or "".
func take(t *testing.T, l *Limiter, limits ...Limit) string {
	t.Helper()
	_, err := l.Take(t.Context(), limits)
	if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.Code == refusal.RateLimited {
		return refused.Rule
	}
	if err != nil {
		t.Error(err)
	}
	return ""
}

func TestInstancesShareALimit(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		var instances [4]Limiter
		state := storetest.Queue(base.StateTable)
		for i := range instances {
			instances[i].State, instances[i].Now = state, base.Clock.Now
		}
		for window := range 2 {
			var passed atomic.Int32
			var racers sync.WaitGroup
			for i := range 32 {
				racers.Go(func() {
					if take(t, &instances[i%4], limit("tenant", 10)) == "" {
						passed.Add(1)
					}
				})
			}
			racers.Wait()
			if passed.Load() != 10 {
				t.Errorf("%d calls passed in window %d", passed.Load(), window)
			}
			base.Clock.Advance(time.Minute)
		}
	})
}

func TestARefusedCallUsesUpNothing(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		agent, tool, tenant := limit("agent", 2), limit("tool", 1), limit("tenant", 2)
		for i, step := range []struct {
			limits []Limit
			want   string
		}{
			{[]Limit{agent, tool, tenant}, ""},
			{[]Limit{agent, tool, tenant}, "tool.rate_limit"},
			{[]Limit{agent, tool, tenant}, "tool.rate_limit"},
			{[]Limit{agent, tenant}, ""},
			{[]Limit{agent, tenant}, "agent.rate_limit"},
			{[]Limit{limit("other", 5), tenant}, "tenant.rate_limit"},
		} {
			// A new instance each time, so that memory hides nothing.
			if got := take(t, &Limiter{State: base.StateTable, Now: base.Clock.Now}, step.limits...); got != step.want {
				t.Errorf("step %d: got %q, want %q", i, got, step.want)
			}
		}
	})
}

func TestCostAndRetryAfter(t *testing.T) {
	base := storetest.New(t)
	clock, state := base.Clock, base.StateTable
	clock.Set(clock.Now().Truncate(time.Minute).Add(time.Minute + 17500*time.Millisecond))
	l, limits := &Limiter{State: state, Now: clock.Now}, []Limit{limit("agent", 1)}
	if take(t, l); state.Writes() != 0 {
		t.Error("a call without limits wrote")
	}
	for range 10 {
		take(t, l, limits...)
	}
	if state.Writes() != 3 || state.Reads() != 0 {
		t.Errorf("%d writes and %d reads, want one write to pass and two to learn that the window is full", state.Writes(), state.Reads())
	}
	_, err := l.Take(t.Context(), limits)
	refused, _ := errors.AsType[*refusal.Error](err)
	if refused == nil || refused.RetryAfter != 43*time.Second {
		t.Fatalf("got %+v", refused)
	}
	if got := take(t, l, limit("agent", 5)); got != "" {
		t.Error("a raised limit is still remembered as full")
	}
	clock.Advance(refused.RetryAfter)
	if got := take(t, l, limits...); got != "" {
		t.Error("refused after the wait that it asked for")
	}
	state.Fail(storetest.Down)
	if _, err := l.Take(t.Context(), limits); !errors.Is(err, storetest.ErrDown) {
		t.Errorf("with the store down: %v", err)
	}
}
