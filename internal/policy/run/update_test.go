package run

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

// parallelWrites makes n writes at once in one run, over that many instances, with a store that is 6 ms away on a fake clock.
// It returns the store's writes.
func parallelWrites(t *testing.T, n, instances int) (writes int) {
	synctest.Test(t, func(t *testing.T) {
		table := storetest.Watch(storetest.SQLite(t, time.Now).State)
		travel := func(storetest.Op, store.Key) error { time.Sleep(3 * time.Millisecond); return nil }
		table.Fail(travel)
		table.Lose(travel)
		stores := make([]Store, instances)
		for i := range stores {
			stores[i].State, stores[i].Now = store.Remember(table, time.Now), time.Now
		}
		var calls sync.WaitGroup
		began := time.Now()
		for i := range n {
			calls.Go(func() {
				s, ctx := &stores[i%instances], context.Background()
				assert.Equal(t, s.Check(ctx, ci, "r"), nil)
				m, err := s.Mark(ctx, ci, "r", fmt.Sprint("c", i), "shop__refund", time.Now().Add(45*time.Second))
				assert.Equal(t, err, nil)
				time.Sleep(200 * time.Millisecond)
				assert.Equal(t, s.Settle(ctx, m, "ok", false), nil)
			})
		}
		calls.Wait()
		writes = table.Writes()
		t.Logf("%d calls on %d instances: %d writes, %d reads, %v", n, instances, writes, table.Reads(), time.Since(began))
		if run := assert.OK(stores[0].Show(t.Context(), "acme", "r"))(t)[0]; run.Writes != n || run.Fenced || len(run.InFlight) > 0 {
			t.Errorf("got %+v", run)
		}
	})
	return writes
}

func TestParallelWritesInARunCostInStepWithTheirNumber(t *testing.T) {
	for _, c := range []struct{ calls, instances, most int }{{100, 1, 10}, {100, 4, 60}, {10, 10, 100}, {100, 100, 1100}} {
		if writes := parallelWrites(t, c.calls, c.instances); writes > c.most {
			t.Errorf("%+v: got %d writes", c, writes)
		}
	}
}

func TestAPassingFaultOfTheStoreFencesNoRun(t *testing.T) {
	for name, set := range map[string]func(*storetest.Watched, storetest.Fault){"failed": (*storetest.Watched).Fail, "reply lost": (*storetest.Watched).Lose} {
		t.Run(name, func(t *testing.T) {
			rs := storeOn(storetest.New(t))
			m := rs.mark("r", "c1")
			var failures atomic.Int32
			set(rs.StateTable, func(op storetest.Op, _ store.Key) error {
				if op.Writes() && failures.Add(1) < endAttempts {
					return storetest.ErrDown
				}
				return nil
			})
			assert.NoError(t, rs.Settle(t.Context(), m, "ok", false))
			rs.Clock.Advance(time.Hour)
			rs.wantFenced("r", false)
			assert.Equal(t, rs.show("r").Writes, 1)
		})
	}
}

func TestWhatAnInstanceRemembersOfARunDecidesNothing(t *testing.T) {
	each(t, func(rs runStore) {
		other := storeOn(rs.Base)
		rs.wantFenced("r", false)
		assert.NoError(rs, other.Settle(rs.Context(), other.mark("r", "c1"), "timeout", true))
		if _, err := rs.Mark(rs.Context(), ci, "r", "c2", "t", rs.Clock.Now().Add(time.Minute)); !isFence(err) {
			rs.Errorf("after a fence elsewhere: got %v", err)
		}
		_, _, err := other.Clear(rs.Context(), "acme", other.show("r").ID, "ada", unreviewed)
		assert.NoError(rs, err)
		rs.mark("r", "c3")
	})
}
