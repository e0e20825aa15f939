package breaker_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/breaker"
)

// A sharedBreaker is four instances that share one server's breaker.
type sharedBreaker struct {
	*storetest.Base
	events    *event.Bus
	instances []*breaker.Store
	view      *config.View
	server    *config.Server
}

func breakerOn(base *storetest.Base) *sharedBreaker {
	sb := &sharedBreaker{Base: base, events: &event.Bus{State: base.Unwatched.State, Now: base.Clock.Now}}
	sb.view = config.NewView(&config.Document{Servers: []config.Server{{ID: "a"}}, Tenants: []config.Tenant{{ID: "acme"}, {ID: "bolt"}}})
	sb.server = sb.view.Server("a")
	for range 4 {
		sb.instances = append(sb.instances, breaker.New(sb.StateTable, sb.events, sb.Clock.Now))
	}
	return sb
}

func (sb *sharedBreaker) try(instance int) (breaker.Permit, error) {
	return sb.instances[instance].Admit(sb.Context(), sb.view, sb.server, sb.Clock.Now().Add(10*time.Second))
}

func (sb *sharedBreaker) admit(instance int) breaker.Permit {
	sb.Helper()
	permit, err := sb.try(instance)
	assert.NoError(sb, err)
	return permit
}

func (sb *sharedBreaker) call(instance int, result breaker.Result, times int) {
	sb.Helper()
	for range times {
		sb.instances[instance].Report(sb.Context(), sb.server, sb.admit(instance), result)
	}
}

func (sb *sharedBreaker) expect(phase breaker.Phase, failures, trips int) {
	sb.Helper()
	if s, err := sb.instances[0].State(sb.Context(), "a"); err != nil || s.Phase != phase || s.Failures != failures || s.Trips != trips {
		sb.Fatalf("the breaker is %+v, %v; want %s with %d failures and %d trips", s, err, phase, failures, trips)
	}
}

func (sb *sharedBreaker) refused(err error, wait time.Duration) {
	sb.Helper()
	if e, ok := errors.AsType[*refusal.Error](err); !ok || e.Code != refusal.CircuitOpen || e.RetryAfter != wait {
		sb.Fatalf("got %#v, want circuit_open for %v", err, wait)
	}
}

// stampede has 32 callers ask at once, and returns the permits that they got.
func (sb *sharedBreaker) stampede() (permits []breaker.Permit) {
	var group sync.WaitGroup
	var mu sync.Mutex
	for i := range 32 {
		group.Go(func() {
			permit, err := sb.try(i % 4)
			mu.Lock()
			defer mu.Unlock()
			if _, refused := errors.AsType[*refusal.Error](err); err == nil {
				permits = append(permits, permit)
			} else if !refused {
				sb.Error(err)
			}
		})
	}
	group.Wait()
	return permits
}

func TestOneProbeAcrossInstances(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		sb := breakerOn(base)
		var group sync.WaitGroup
		for i, permit := range sb.stampede() {
			group.Go(func() { sb.instances[i%4].Report(t.Context(), sb.server, permit, breaker.Failure) })
		}
		group.Wait()
		sb.expect(breaker.Open, 5, 1)

		for trip, wait := range []time.Duration{30, 60, 120, 240, 480, 600} {
			for _, step := range []time.Duration{breaker.Fresh, (wait - 2) * time.Second} {
				base.Clock.Advance(step)
				if permits := sb.stampede(); len(permits) != 0 {
					t.Fatalf("%d calls passed an open breaker", len(permits))
				}
			}
			base.Clock.Advance(time.Second)
			permits := sb.stampede()
			if len(permits) != 1 || !permits[0].Probe {
				t.Fatalf("after trip %d the permits are %+v, want one probe", trip+1, permits)
			}
			sb.instances[trip%4].Report(t.Context(), sb.server, permits[0], breaker.Failure)
		}
		base.Clock.Advance(600 * time.Second)
		sb.call(0, breaker.Success, 1)
		base.Clock.Advance(breaker.Fresh)
		if permits := sb.stampede(); len(permits) != 32 {
			t.Errorf("%d of 32 calls passed a closed breaker", len(permits))
		}
		if events, err := sb.events.History(t.Context(), event.Filter{}); len(events) != 1+2*7 {
			t.Errorf("%d events, %v; want one for each change of phase", len(events), err)
		}
	})
}

func TestCleanSuccessTouchesNoStore(t *testing.T) {
	sb := breakerOn(storetest.New(t))
	sb.call(0, breaker.Success, 1)
	sb.StateTable.Reset()
	allocations := testing.AllocsPerRun(100, func() {
		if _, err := sb.instances[0].Peek(t.Context(), sb.view, sb.server); err != nil {
			t.Fatal(err)
		}
		permit, _ := sb.try(0)
		sb.instances[0].Report(t.Context(), sb.server, permit, breaker.Success)
	})
	if sb.StateTable.Reads()+sb.StateTable.Writes() != 0 || allocations != 0 {
		t.Errorf("%d reads, %d writes, %v allocations", sb.StateTable.Reads(), sb.StateTable.Writes(), allocations)
	}
}

func TestSuccessClearsAnotherInstancesCount(t *testing.T) {
	t.Run("written while the call was out", func(t *testing.T) {
		sb := breakerOn(storetest.New(t))
		permit := sb.admit(0)
		sb.call(1, breaker.Failure, 4)
		sb.Clock.Advance(breaker.Fresh)
		sb.instances[0].Report(t.Context(), sb.server, permit, breaker.Success)
		sb.expect(breaker.Closed, 0, 0)
	})
	t.Run("hidden by the cache", func(t *testing.T) {
		sb := breakerOn(storetest.New(t))
		sb.admit(0)
		sb.call(1, breaker.Failure, 4)
		sb.Clock.Advance(time.Millisecond)
		sb.call(0, breaker.Success, 1)
		sb.call(0, breaker.Failure, 1)
		sb.expect(breaker.Closed, 1, 0)
	})
	t.Run("but not one that came after it", func(t *testing.T) {
		sb := breakerOn(storetest.New(t))
		sb.call(0, breaker.Success, 1)
		sb.call(1, breaker.Failure, 4)
		sb.call(0, breaker.Failure, 1)
		sb.expect(breaker.Open, 5, 1)
	})
}

func TestProbeIsFreed(t *testing.T) {
	sb := breakerOn(storetest.New(t))
	sb.call(0, breaker.Failure, 5)
	_, err := sb.instances[0].Peek(t.Context(), sb.view, sb.server)
	sb.refused(err, 30*time.Second)
	sb.Clock.Advance(30 * time.Second)
	sb.StateTable.Reset()
	if _, err := sb.instances[0].Peek(t.Context(), sb.view, sb.server); err != nil || sb.StateTable.Writes() != 0 {
		t.Fatalf("Peek with a probe due: %v, %d writes", err, sb.StateTable.Writes())
	}

	gone, cancel := context.WithCancel(t.Context())
	cancel()
	sb.instances[0].Return(gone, sb.server, sb.admit(0))
	sb.call(1, breaker.Neutral, 1)
	lost := sb.admit(2)
	_, err = sb.try(3)
	sb.refused(err, 5*time.Second)

	sb.Clock.Advance(12 * time.Second)
	second := sb.admit(3)
	sb.instances[2].Report(t.Context(), sb.server, lost, breaker.Success)
	sb.expect(breaker.HalfOpen, 5, 1)
	sb.instances[3].Report(t.Context(), sb.server, second, breaker.Success)
	sb.expect(breaker.Closed, 0, 0)
}

func TestCheckClosesButCountsStand(t *testing.T) {
	sb := breakerOn(storetest.New(t))
	sb.call(0, breaker.Failure, 5)
	sb.Clock.Advance(30 * time.Second)
	for range 2 {
		permit, err := sb.instances[1].AdmitCheck(t.Context(), sb.view, sb.server, sb.Clock.Now())
		assert.NoError(t, err)
		sb.StateTable.Reset()
		sb.instances[1].Report(t.Context(), sb.server, permit, breaker.Success)
		sb.expect(breaker.Closed, 5, 1)
	}
	if sb.StateTable.Writes() != 0 {
		t.Error("a check with nothing to clear wrote")
	}
	sb.call(0, breaker.Failure, 1)
	_, err := sb.try(0)
	sb.refused(err, time.Minute)
}

func TestReset(t *testing.T) {
	sb := breakerOn(storetest.New(t))
	late := sb.admit(0)
	sb.call(0, breaker.Failure, 5)
	assert.NoError(t, sb.instances[0].Reset(t.Context(), "a"))
	sb.instances[0].Report(t.Context(), sb.server, late, breaker.Failure)
	sb.expect(breaker.Closed, 0, 0)
	events, _ := sb.events.History(t.Context(), event.Filter{Server: "a"})
	if !slices.EqualFunc(events, []string{"The breaker of a is closed", "The breaker of a is open for 30s"}, func(e event.Event, s string) bool { return e.Summary == s }) {
		t.Errorf("events: %+v", events)
	}
}

func TestStoreDown(t *testing.T) {
	sb := breakerOn(storetest.New(t))
	sb.admit(0)
	sb.call(1, breaker.Failure, 5)
	sb.StateTable.Fail(storetest.Down)
	sb.Clock.Advance(30 * time.Second)
	if stale, err := sb.instances[0].Peek(t.Context(), sb.view, sb.server); !stale || err != nil {
		t.Errorf("within the grace: stale %v, %v", stale, err)
	}
	if _, err := sb.try(1); !errors.Is(err, storetest.ErrDown) {
		t.Errorf("a probe that cannot be claimed: %v", err)
	}
	sb.Clock.Advance(cache.Grace)
	if _, err := sb.instances[0].Peek(t.Context(), sb.view, sb.server); !errors.Is(err, storetest.ErrDown) {
		t.Errorf("after the grace: %v", err)
	}
}
