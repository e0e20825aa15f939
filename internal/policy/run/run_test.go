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

// A runStore is one instance's Store, used by the agent ci.
type runStore struct {
	*storetest.Base
	*Store
}

func storeOn(base *storetest.Base) runStore {
	return runStore{base, &Store{State: store.Remember(storetest.Queue(base.StateTable), base.Clock.Now), Now: base.Clock.Now}}
}

func each(t *testing.T, test func(rs runStore)) {
	storetest.Each(t, func(_ *testing.T, base *storetest.Base) { test(storeOn(base)) })
}

func (rs runStore) mark(name, call string) *Marker {
	rs.Helper()
	m, err := rs.Mark(rs.Context(), ci, name, call, "shop__refund", rs.Clock.Now().Add(time.Minute))
	if err != nil {
		rs.Error(err) // Not Fatal: racers wait for each other.
	}
	return m
}

func (rs runStore) wantFenced(name string, want bool) {
	rs.Helper()
	if err := rs.Check(rs.Context(), ci, name); isFence(err) != want || !want && err != nil {
		rs.Errorf("run %q: got %v, want fenced %v", name, err, want)
	}
}

func isFence(err error) bool {
	refused, ok := errors.AsType[*refusal.Error](err)
	return ok && refused.Code == refusal.RunFenced
}

func (rs runStore) show(name string) Run {
	rs.Helper()
	runs, err := rs.Show(rs.Context(), "acme", name)
	if err != nil || len(runs) != 1 {
		rs.Fatalf("show %q: %v, %v", name, runs, err)
	}
	return runs[0]
}

func TestAnUncertainWriteFencesItsRunUntilCleared(t *testing.T) {
	each(t, func(rs runStore) {
		ctx := rs.Context()
		assert.NoError(rs, rs.Settle(ctx, rs.mark("r", "c1"), "ok", false))
		rs.wantFenced("r", false)
		assert.NoError(rs, rs.Settle(ctx, rs.mark("r", "c2"), "tool_error", true))
		rs.wantFenced("r", true)
		rs.wantFenced("another", false)
		for _, other := range []identity.Caller{{Tenant: "acme", Agent: "bot"}, {Tenant: "other", Agent: "ci"}, {Tenant: "acme", Agent: "ci", Subject: "ada"}} {
			assert.NoError(rs, rs.Check(ctx, other, "r"))
		}
		run := rs.show("r")
		if !run.Fenced || run.Writes != 2 || run.Changes[0].Call != "c1" || run.Uncertain[0].Outcome != "tool_error" || rs.show(run.ID).Name != "r" {
			rs.Errorf("got %+v", run)
		}
		if _, _, err := rs.Clear(ctx, "other", run.ID, "eve", unreviewed); !errors.Is(err, store.ErrNotFound) {
			rs.Errorf("cleared from another tenant: %v", err)
		}
		if run, _, err := rs.Clear(ctx, "acme", run.ID, "ada", unreviewed); err != nil || run.Fenced || run.ClearedBy != "ada" || !run.Changes[1].Cleared {
			rs.Errorf("got %+v, %v", run, err)
		}
		rs.wantFenced("r", false)
	})
}

func TestAnOverdueMarkerFences(t *testing.T) {
	each(t, func(rs runStore) {
		rs.mark("crashed", "c1")
		late := rs.mark("late", "c2")
		rs.wantFenced("crashed", false)
		rs.Clock.Advance(61 * time.Second)
		rs.wantFenced("crashed", true)
		if run := rs.show("crashed"); len(run.InFlight) != 0 || run.Uncertain[0].Outcome != "outcome_unknown" {
			rs.Errorf("got %+v", run)
		}
		assert.NoError(rs, rs.Settle(rs.Context(), late, "ok", false))
		rs.wantFenced("late", false)
		if run := rs.show("late"); run.Writes != 1 {
			rs.Errorf("a late write counts %d times", run.Writes)
		}
		rs.Clock.Advance(Retention)
		rs.wantFenced("crashed", false)
	})
}

func TestAFenceBetweenCheckAndMarkStopsTheWrite(t *testing.T) {
	each(t, func(rs runStore) {
		first, second := rs.mark("r", "c1"), rs.mark("r", "c2")
		rs.wantFenced("r", false)
		assert.NoError(rs, rs.Settle(rs.Context(), first, "timeout", true))
		if m, err := rs.Mark(rs.Context(), ci, "r", "c3", "t", rs.Clock.Now()); m != nil || !isFence(err) {
			rs.Errorf("got %v, %v", m, err)
		}
		assert.NoError(rs, rs.Settle(rs.Context(), second, "ok", false))
		rs.wantFenced("r", true)
	})
}

func TestClearLeavesWritesInFlight(t *testing.T) {
	each(t, func(rs runStore) {
		rs.mark("r", "slow")
		assert.NoError(rs, rs.Settle(rs.Context(), rs.mark("r", "failed"), "tool_error", true))
		_, _, err := rs.Clear(rs.Context(), "acme", rs.show("r").ID, "ada", unreviewed)
		assert.NoError(rs, err)
		rs.Clock.Advance(time.Hour)
		rs.wantFenced("r", true)
	})
}

func TestAWriteThatWasNeverSentFencesNothing(t *testing.T) {
	each(t, func(rs runStore) {
		assert.NoError(rs, rs.Withdraw(rs.Context(), rs.mark("r", "c1")))
		rs.StateTable.Lose(func(op storetest.Op, _ store.Key) error {
			if op != storetest.OpPut {
				return nil
			}
			return storetest.ErrDown
		})
		if _, err := rs.Mark(rs.Context(), ci, "r", "c2", "t", rs.Clock.Now().Add(time.Minute)); !errors.Is(err, storetest.ErrDown) {
			rs.Errorf("got %v", err)
		}
		rs.Clock.Advance(time.Hour)
		rs.wantFenced("r", false)
		rs.StateTable.Fail(storetest.Down)
		if err := rs.Check(rs.Context(), ci, "r"); !errors.Is(err, storetest.ErrDown) {
			rs.Errorf("with the store down: %v", err)
		}
	})
}

func TestCost(t *testing.T) {
	each(t, func(rs runStore) {
		for _, c := range []struct {
			name          string
			reads, writes int
		}{{"", 0, 0}, {"r", 1, 2}} {
			rs.wantFenced(c.name, false)
			assert.NoError(rs, rs.Settle(rs.Context(), rs.mark(c.name, "c"), "ok", false))
			if rs.StateTable.Reads() != c.reads || rs.StateTable.Writes() != c.writes {
				rs.Errorf("run %q: %d reads and %d writes, want %+v", c.name, rs.StateTable.Reads(), rs.StateTable.Writes(), c)
			}
		}
	})
}

func TestRacingWritesAreAllKept(t *testing.T) {
	each(t, func(rs runStore) {
		var instances [4]runStore
		shared := storetest.Queue(rs.StateTable)
		for i := range instances {
			instances[i] = runStore{rs.Base, &Store{State: store.Remember(shared, rs.Now), Now: rs.Now}}
		}
		var marked, racers sync.WaitGroup
		marked.Add(32)
		for i := range 32 {
			racers.Go(func() {
				m := instances[i%4].mark("r", fmt.Sprint("c", i))
				marked.Done()
				marked.Wait()
				assert.Equal(rs, instances[i%4].Settle(rs.Context(), m, "ended", i == 7), nil)
			})
		}
		racers.Wait()
		if run := rs.show("r"); run.Writes != 32 || len(run.Changes) != maxChanges || len(run.InFlight) != 0 || len(run.Uncertain) != 1 {
			rs.Errorf("got %+v", run)
		}
	})
}

func TestListAndHostileNames(t *testing.T) {
	each(t, func(rs runStore) {
		names := []string{"r", "r-", "r#\x00\xff", strings.Repeat("é", 100_000), "password=hunter2", "last"}
		for i, name := range names {
			rs.Clock.Advance(time.Second)
			assert.NoError(rs, rs.Settle(rs.Context(), rs.mark(name, "c"), "ended", i == 1))
			if run := rs.show(name); run.Writes != 1 || len(run.Name) > 2*maxName || strings.Contains(run.Name, "hunter2") {
				rs.Errorf("run %d: got %+v", i, run)
			}
		}
		if runs, err := rs.List(rs.Context(), "acme", 2); err != nil || len(runs) != 2 || runs[0].Name != "r-" || runs[1].Name != "last" {
			rs.Errorf("want the fenced run, then the latest; got %+v, %v", runs, err)
		}
		if runs, err := rs.List(rs.Context(), "acm", 0); err != nil || len(runs) != 0 {
			rs.Errorf("another tenant lists %v, %v", runs, err)
		}
	})
}

func TestListReadsEveryPage(t *testing.T) {
	rs := storeOn(storetest.New(t))
	for i := range pageSize + 1 {
		rs.mark(fmt.Sprint(i), "c")
	}
	if runs, err := rs.List(t.Context(), "acme", 2*pageSize); err != nil || len(runs) != pageSize+1 {
		t.Errorf("got %d runs, %v", len(runs), err)
	}
}

func TestWritesInFlightAreCapped(t *testing.T) {
	run := Run{InFlight: make([]Write, maxInFlight)}
	if refused, ok := errors.AsType[*refusal.Error](run.checkWritable()); !ok || refused.Code != refusal.RateLimited {
		t.Errorf("got %v", refused)
	}
}

func unreviewed(Run) error { return nil }
