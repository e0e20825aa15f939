package run

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

var ci = identity.Caller{Tenant: "acme", Agent: "ci"}

type fixture struct {
	*testing.T
	*Store
	clock *storetest.Clock
	state *storetest.Watched
}

func each(t *testing.T, test func(f fixture)) {
	storetest.Each(t, func(t *testing.T, tables store.Tables, clock *storetest.Clock) {
		state := storetest.Watch(storetest.Queue(tables.State))
		test(fixture{t, &Store{State: state, Now: clock.Now}, clock, state})
	})
}

func (f fixture) mark(name, call string) *Marker {
	f.Helper()
	m, err := f.Mark(f.Context(), ci, name, call, "shop__refund", f.clock.Now().Add(time.Minute))
	if err != nil {
		f.Error(err) // Not Fatal: racers wait for each other.
	}
	return m
}

func (f fixture) wantFenced(name string, want bool) {
	f.Helper()
	if err := f.Check(f.Context(), ci, name); isFence(err) != want || !want && err != nil {
		f.Errorf("run %q: got %v, want fenced %v", name, err, want)
	}
}

func isFence(err error) bool {
	refused, ok := errors.AsType[*refusal.Error](err)
	return ok && refused.Code == refusal.RunFenced
}

func (f fixture) show(name string) Run {
	f.Helper()
	runs, err := f.Show(f.Context(), "acme", name)
	if err != nil || len(runs) != 1 {
		f.Fatalf("show %q: %v, %v", name, runs, err)
	}
	return runs[0]
}

func TestAnUncertainWriteFencesItsRunUntilCleared(t *testing.T) {
	each(t, func(f fixture) {
		ctx := f.Context()
		assert.NoError(f, f.Settle(ctx, f.mark("r", "c1"), "ok", false))
		f.wantFenced("r", false)
		assert.NoError(f, f.Settle(ctx, f.mark("r", "c2"), "tool_error", true))
		f.wantFenced("r", true)
		f.wantFenced("another", false)
		for _, other := range []identity.Caller{{Tenant: "acme", Agent: "bot"}, {Tenant: "other", Agent: "ci"}, {Tenant: "acme", Agent: "ci", Subject: "ada"}} {
			assert.NoError(f, f.Check(ctx, other, "r"))
		}
		run := f.show("r")
		if !run.Fenced || run.Writes != 2 || run.Changes[0].Call != "c1" || run.Uncertain[0].Outcome != "tool_error" || f.show(run.ID).Name != "r" {
			f.Errorf("got %+v", run)
		}
		if _, err := f.Clear(ctx, "other", run.ID, "eve"); !errors.Is(err, store.ErrNotFound) {
			f.Errorf("cleared from another tenant: %v", err)
		}
		if run, err := f.Clear(ctx, "acme", run.ID, "ada"); err != nil || run.Fenced || run.ClearedBy != "ada" || !run.Changes[1].Cleared {
			f.Errorf("got %+v, %v", run, err)
		}
		f.wantFenced("r", false)
	})
}

func TestAnOverdueMarkerFences(t *testing.T) {
	each(t, func(f fixture) {
		f.mark("crashed", "c1")
		late := f.mark("late", "c2")
		f.wantFenced("crashed", false)
		f.clock.Advance(61 * time.Second)
		f.wantFenced("crashed", true)
		if run := f.show("crashed"); len(run.InFlight) != 0 || run.Uncertain[0].Outcome != "outcome_unknown" {
			f.Errorf("got %+v", run)
		}
		assert.NoError(f, f.Settle(f.Context(), late, "ok", false))
		f.wantFenced("late", false)
		if run := f.show("late"); run.Writes != 1 {
			f.Errorf("a late write counts %d times", run.Writes)
		}
		f.clock.Advance(Retention)
		f.wantFenced("crashed", false)
	})
}

func TestAFenceBetweenCheckAndMarkStopsTheWrite(t *testing.T) {
	each(t, func(f fixture) {
		first, second := f.mark("r", "c1"), f.mark("r", "c2")
		f.wantFenced("r", false)
		assert.NoError(f, f.Settle(f.Context(), first, "timeout", true))
		if m, err := f.Mark(f.Context(), ci, "r", "c3", "t", f.clock.Now()); m != nil || !isFence(err) {
			f.Errorf("got %v, %v", m, err)
		}
		assert.NoError(f, f.Settle(f.Context(), second, "ok", false))
		f.wantFenced("r", true)
	})
}

func TestClearLeavesWritesInFlight(t *testing.T) {
	each(t, func(f fixture) {
		f.mark("r", "slow")
		assert.NoError(f, f.Settle(f.Context(), f.mark("r", "failed"), "tool_error", true))
		_, err := f.Clear(f.Context(), "acme", f.show("r").ID, "ada")
		assert.NoError(f, err)
		f.clock.Advance(time.Hour)
		f.wantFenced("r", true)
	})
}

func TestAWriteThatWasNeverSentFencesNothing(t *testing.T) {
	each(t, func(f fixture) {
		assert.NoError(f, f.Withdraw(f.Context(), f.mark("r", "c1")))
		f.state.Lose(func(op storetest.Op, _ store.Key) error {
			if op != storetest.OpPut {
				return nil
			}
			return storetest.ErrDown
		})
		if _, err := f.Mark(f.Context(), ci, "r", "c2", "t", f.clock.Now().Add(time.Minute)); !errors.Is(err, storetest.ErrDown) {
			f.Errorf("got %v", err)
		}
		f.clock.Advance(time.Hour)
		f.wantFenced("r", false)
		f.state.Fail(storetest.Down)
		if err := f.Check(f.Context(), ci, "r"); !errors.Is(err, storetest.ErrDown) {
			f.Errorf("with the store down: %v", err)
		}
	})
}

func TestCost(t *testing.T) {
	each(t, func(f fixture) {
		for _, c := range []struct {
			name       string
			operations int
		}{{"", 0}, {"r", 2}} {
			f.wantFenced(c.name, false)
			assert.NoError(f, f.Settle(f.Context(), f.mark(c.name, "c"), "ok", false))
			if f.state.Reads() != c.operations || f.state.Writes() != c.operations {
				f.Errorf("run %q: %d reads and %d writes, want %d of each", c.name, f.state.Reads(), f.state.Writes(), c.operations)
			}
		}
	})
}

func TestRacingWritesAreAllKept(t *testing.T) {
	each(t, func(f fixture) {
		var instances [4]fixture
		for i := range instances {
			instances[i] = fixture{f.T, &Store{State: f.state, Now: f.clock.Now}, f.clock, f.state}
		}
		var marked, racers sync.WaitGroup
		marked.Add(32)
		for i := range 32 {
			racers.Go(func() {
				m := instances[i%4].mark("r", fmt.Sprint("c", i))
				marked.Done()
				marked.Wait()
				assert.Equal(f, instances[i%4].Settle(f.Context(), m, "ended", i == 7), nil)
			})
		}
		racers.Wait()
		if run := f.show("r"); run.Writes != 32 || len(run.Changes) != maxChanges || len(run.InFlight) != 0 || len(run.Uncertain) != 1 {
			f.Errorf("got %+v", run)
		}
	})
}

func TestListAndHostileNames(t *testing.T) {
	each(t, func(f fixture) {
		names := []string{"r", "r-", "r#\x00\xff", strings.Repeat("é", 100_000), "password=hunter2", "last"}
		for i, name := range names {
			f.clock.Advance(time.Second)
			assert.NoError(f, f.Settle(f.Context(), f.mark(name, "c"), "ended", i == 1))
			if run := f.show(name); run.Writes != 1 || len(run.Name) > 2*maxName || strings.Contains(run.Name, "hunter2") {
				f.Errorf("run %d: got %+v", i, run)
			}
		}
		if runs, err := f.List(f.Context(), "acme", 2); err != nil || len(runs) != 2 || runs[0].Name != "r-" || runs[1].Name != "last" {
			f.Errorf("want the fenced run, then the latest; got %+v, %v", runs, err)
		}
		if runs, err := f.List(f.Context(), "acm", 0); err != nil || len(runs) != 0 {
			f.Errorf("another tenant lists %v, %v", runs, err)
		}
	})
}

func TestListReadsEveryPage(t *testing.T) {
	clock := storetest.NewClock()
	f := fixture{T: t, Store: &Store{State: storetest.SQLite(t, clock.Now).State, Now: clock.Now}, clock: clock}
	for i := range pageSize + 1 {
		f.mark(fmt.Sprint(i), "c")
	}
	if runs, err := f.List(t.Context(), "acme", 2*pageSize); err != nil || len(runs) != pageSize+1 {
		t.Errorf("got %d runs, %v", len(runs), err)
	}
}

func TestWritesInFlightAreCapped(t *testing.T) {
	run := Run{InFlight: make([]Write, maxInFlight)}
	if refused, ok := errors.AsType[*refusal.Error](run.checkWritable()); !ok || refused.Code != refusal.RateLimited {
		t.Errorf("got %v", refused)
	}
}
