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
	"mcpgate/internal/store"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/breaker"
)

// A rig is four instances that share one server's breaker.
type rig struct {
	*testing.T
	clock     *storetest.Clock
	table     *storetest.Watched
	events    *event.Bus
	instances []*breaker.Store
	server    *config.Server
}

func newRig(t *testing.T, table store.Table, clock *storetest.Clock) *rig {
	r := &rig{T: t, clock: clock, table: storetest.Watch(table), events: &event.Bus{State: table, Now: clock.Now}}
	r.server = config.NewView(&config.Document{Servers: []config.Server{{ID: "a"}}}).Server("a")
	for range 4 {
		r.instances = append(r.instances, breaker.New(r.table, r.events, clock.Now))
	}
	return r
}

func sqliteRig(t *testing.T) *rig {
	clock := storetest.NewClock()
	return newRig(t, storetest.SQLite(t, clock.Now).State, clock)
}

func (r *rig) try(instance int) (breaker.Permit, error) {
	return r.instances[instance].Admit(r.Context(), r.server, r.clock.Now().Add(10*time.Second))
}

func (r *rig) admit(instance int) breaker.Permit {
	r.Helper()
	permit, err := r.try(instance)
	assert.NoError(r, err)
	return permit
}

func (r *rig) call(instance int, result breaker.Result, times int) {
	r.Helper()
	for range times {
		r.instances[instance].Report(r.Context(), r.server, r.admit(instance), result)
	}
}

func (r *rig) expect(phase breaker.Phase, failures, trips int) {
	r.Helper()
	if s, err := r.instances[0].State(r.Context(), "a"); err != nil || s.Phase != phase || s.Failures != failures || s.Trips != trips {
		r.Fatalf("the breaker is %+v, %v; want %s with %d failures and %d trips", s, err, phase, failures, trips)
	}
}

func (r *rig) refused(err error, wait time.Duration) {
	r.Helper()
	if e, ok := errors.AsType[*refusal.Error](err); !ok || e.Code != refusal.CircuitOpen || e.RetryAfter != wait {
		r.Fatalf("got %#v, want circuit_open for %v", err, wait)
	}
}

// stampede has 32 callers ask at once, and returns the permits that they got.
func (r *rig) stampede() (permits []breaker.Permit) {
	var group sync.WaitGroup
	var mu sync.Mutex
	for i := range 32 {
		group.Go(func() {
			permit, err := r.try(i % 4)
			mu.Lock()
			defer mu.Unlock()
			if _, refused := errors.AsType[*refusal.Error](err); err == nil {
				permits = append(permits, permit)
			} else if !refused {
				r.Error(err)
			}
		})
	}
	group.Wait()
	return permits
}

func TestOneProbeAcrossInstances(t *testing.T) {
	storetest.Each(t, func(t *testing.T, tables store.Tables, clock *storetest.Clock) {
		r := newRig(t, tables.State, clock)
		var group sync.WaitGroup
		for i, permit := range r.stampede() {
			group.Go(func() { r.instances[i%4].Report(t.Context(), r.server, permit, breaker.Failure) })
		}
		group.Wait()
		r.expect(breaker.Open, 5, 1)

		for trip, wait := range []time.Duration{30, 60, 120, 240, 480, 600} {
			for _, step := range []time.Duration{breaker.Fresh, (wait - 2) * time.Second} {
				clock.Advance(step)
				if permits := r.stampede(); len(permits) != 0 {
					t.Fatalf("%d calls passed an open breaker", len(permits))
				}
			}
			clock.Advance(time.Second)
			permits := r.stampede()
			if len(permits) != 1 || !permits[0].Probe {
				t.Fatalf("after trip %d the permits are %+v, want one probe", trip+1, permits)
			}
			r.instances[trip%4].Report(t.Context(), r.server, permits[0], breaker.Failure)
		}
		clock.Advance(600 * time.Second)
		r.call(0, breaker.Success, 1)
		clock.Advance(breaker.Fresh)
		if permits := r.stampede(); len(permits) != 32 {
			t.Errorf("%d of 32 calls passed a closed breaker", len(permits))
		}
		if events, err := r.events.History(t.Context(), event.Filter{}); len(events) != 1+2*7 {
			t.Errorf("%d events, %v; want one for each change of phase", len(events), err)
		}
	})
}

func TestCleanSuccessTouchesNoStore(t *testing.T) {
	r := sqliteRig(t)
	r.call(0, breaker.Success, 1)
	r.table.Reset()
	allocations := testing.AllocsPerRun(100, func() {
		if _, err := r.instances[0].Peek(t.Context(), r.server); err != nil {
			t.Fatal(err)
		}
		permit, _ := r.try(0)
		r.instances[0].Report(t.Context(), r.server, permit, breaker.Success)
	})
	if r.table.Reads()+r.table.Writes() != 0 || allocations != 0 {
		t.Errorf("%d reads, %d writes, %v allocations", r.table.Reads(), r.table.Writes(), allocations)
	}
}

func TestSuccessClearsAnotherInstancesCount(t *testing.T) {
	t.Run("written while the call was out", func(t *testing.T) {
		r := sqliteRig(t)
		permit := r.admit(0)
		r.call(1, breaker.Failure, 4)
		r.clock.Advance(breaker.Fresh)
		r.instances[0].Report(t.Context(), r.server, permit, breaker.Success)
		r.expect(breaker.Closed, 0, 0)
	})
	t.Run("hidden by the cache", func(t *testing.T) {
		r := sqliteRig(t)
		r.admit(0)
		r.call(1, breaker.Failure, 4)
		r.clock.Advance(time.Millisecond)
		r.call(0, breaker.Success, 1)
		r.call(0, breaker.Failure, 1)
		r.expect(breaker.Closed, 1, 0)
	})
	t.Run("but not one that came after it", func(t *testing.T) {
		r := sqliteRig(t)
		r.call(0, breaker.Success, 1)
		r.call(1, breaker.Failure, 4)
		r.call(0, breaker.Failure, 1)
		r.expect(breaker.Open, 5, 1)
	})
}

func TestProbeIsFreed(t *testing.T) {
	r := sqliteRig(t)
	r.call(0, breaker.Failure, 5)
	_, err := r.instances[0].Peek(t.Context(), r.server)
	r.refused(err, 30*time.Second)
	r.clock.Advance(30 * time.Second)
	r.table.Reset()
	if _, err := r.instances[0].Peek(t.Context(), r.server); err != nil || r.table.Writes() != 0 {
		t.Fatalf("Peek with a probe due: %v, %d writes", err, r.table.Writes())
	}

	gone, cancel := context.WithCancel(t.Context())
	cancel()
	r.instances[0].Return(gone, r.server, r.admit(0))
	r.call(1, breaker.Neutral, 1)
	lost := r.admit(2)
	_, err = r.try(3)
	r.refused(err, 5*time.Second)

	r.clock.Advance(12 * time.Second)
	second := r.admit(3)
	r.instances[2].Report(t.Context(), r.server, lost, breaker.Success)
	r.expect(breaker.HalfOpen, 5, 1)
	r.instances[3].Report(t.Context(), r.server, second, breaker.Success)
	r.expect(breaker.Closed, 0, 0)
}

func TestCheckClosesButCountsStand(t *testing.T) {
	r := sqliteRig(t)
	r.call(0, breaker.Failure, 5)
	r.clock.Advance(30 * time.Second)
	for range 2 {
		permit, err := r.instances[1].AdmitCheck(t.Context(), r.server, r.clock.Now())
		assert.NoError(t, err)
		r.table.Reset()
		r.instances[1].Report(t.Context(), r.server, permit, breaker.Success)
		r.expect(breaker.Closed, 5, 1)
	}
	if r.table.Writes() != 0 {
		t.Error("a check with nothing to clear wrote")
	}
	r.call(0, breaker.Failure, 1)
	_, err := r.try(0)
	r.refused(err, time.Minute)
}

func TestReset(t *testing.T) {
	r := sqliteRig(t)
	late := r.admit(0)
	r.call(0, breaker.Failure, 5)
	assert.NoError(t, r.instances[0].Reset(t.Context(), "a"))
	r.instances[0].Report(t.Context(), r.server, late, breaker.Failure)
	r.expect(breaker.Closed, 0, 0)
	events, _ := r.events.History(t.Context(), event.Filter{Server: "a"})
	if !slices.EqualFunc(events, []string{"The breaker of a is closed", "The breaker of a is open for 30s"}, func(e event.Event, s string) bool { return e.Summary == s }) {
		t.Errorf("events: %+v", events)
	}
}

func TestStoreDown(t *testing.T) {
	r := sqliteRig(t)
	r.admit(0)
	r.call(1, breaker.Failure, 5)
	r.table.Fail(storetest.Down)
	r.clock.Advance(30 * time.Second)
	if stale, err := r.instances[0].Peek(t.Context(), r.server); !stale || err != nil {
		t.Errorf("within the grace: stale %v, %v", stale, err)
	}
	if _, err := r.try(1); !errors.Is(err, storetest.ErrDown) {
		t.Errorf("a probe that cannot be claimed: %v", err)
	}
	r.clock.Advance(cache.Grace)
	if _, err := r.instances[0].Peek(t.Context(), r.server); !errors.Is(err, storetest.ErrDown) {
		t.Errorf("after the grace: %v", err)
	}
}
