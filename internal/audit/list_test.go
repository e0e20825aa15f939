package audit

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

func TestFilters(t *testing.T) {
	f := newFixture(t)
	a := f.write(Record{Action: "mcp:call:s:a.b", Tenant: "t", Agent: "g", Server: "s", Tool: "s__a_b", Name: "a.b", Outcome: "ok", Run: "r", Flow: "f"})
	f.clock.Advance(time.Second)
	b := f.write(Record{Action: "admin:server:add"})
	for _, test := range []struct {
		filter Filter
		want   *Record
	}{
		{Filter{Tenant: "t"}, a}, {Filter{Agent: "g"}, a}, {Filter{Server: "s"}, a}, {Filter{Outcome: "ok"}, a},
		{Filter{Tool: "s__a_b"}, a}, {Filter{Tool: "a.b"}, a}, {Filter{Run: "r"}, a}, {Filter{Flow: "f"}, a},
		{Filter{Action: "admin:"}, b}, {Filter{Since: b.Time}, b}, {Filter{Until: a.Time}, a},
		{Filter{Since: b.Time, Until: start.AddDate(900, 0, 0)}, b},
		{Filter{Tenant: "t", Action: "admin:"}, nil}, {Filter{Since: b.Time, Until: a.Time}, nil},
	} {
		got := ids(f.list(test.filter))
		if test.want == nil && got != nil || test.want != nil && !slices.Equal(got, []string{test.want.Call}) {
			t.Errorf("%+v lists %v", test.filter, got)
		}
	}
}

func TestLoneIntentIsInFlightAndThenUnknown(t *testing.T) {
	onEachStore(t, func(f *fixture) {
		intent := f.write(Record{Phase: PhaseIntent, Deadline: start.Add(time.Minute)})
		reads := func(outcome string, records int) {
			f.Helper()
			whole, err := f.log.Call(f.ctx, intent.Call)
			assert.NoError(f, err)
			rows := f.list(Filter{Since: start})
			if len(rows) != 1 || rows[0].Outcome != outcome || len(whole) != records || whole[records-1].Outcome != outcome {
				f.Fatalf("listed %+v and found %+v, want %s", rows, whole, outcome)
			}
		}
		reads(OutcomeInFlight, 1)
		f.clock.Advance(time.Minute)
		reads("outcome_unknown", 1)
		f.write(Record{Call: intent.Call, Outcome: OutcomeOK})
		reads(OutcomeOK, 2)
		if rows := f.list(Filter{Since: start, Until: start, Outcome: "outcome_unknown"}); rows != nil {
			f.Errorf("an outcome beyond the filter's end was overlooked: %+v", rows)
		}
	})
}

func TestPagesHoldEachCallOnceInOrder(t *testing.T) {
	f := newFixture(t)
	random := rand.New(rand.NewPCG(1, 2))
	var rows []Record
	for range 150 {
		began := start.Add(time.Duration(random.Int64N(int64(30 * time.Minute))))
		last := f.writeAt(began, Record{Phase: []Phase{PhaseIntent, PhaseOutcome}[random.IntN(2)], Deadline: began.Add(10 * time.Minute)})
		if last.Phase == PhaseIntent && random.IntN(4) > 0 {
			last = f.writeAt(began.Add(time.Duration(random.Int64N(int64(10*time.Minute)))), Record{Call: last.Call})
		}
		rows = append(rows, *last)
	}
	f.clock.Advance(time.Hour)
	slices.SortFunc(rows, func(a, b Record) int { return a.Time.Compare(b.Time) })
	for _, oldestFirst := range []bool{true, false} {
		for _, limit := range []int{23, 1000} {
			if got := ids(f.list(Filter{Limit: limit, OldestFirst: oldestFirst})); !slices.Equal(got, ids(rows)) {
				t.Errorf("limit %d, oldest first %t: %d rows differ from the %d written", limit, oldestFirst, len(got), len(rows))
			}
		}
		slices.Reverse(rows)
	}
}

func TestWorkForAPageIsBounded(t *testing.T) {
	f := newFixture(t)
	f.clock.Advance(8 * day)
	f.table.Reset()
	if f.list(Filter{Since: f.clock.Now().Add(-7 * day)}); f.table.Reads() != shards {
		t.Errorf("a quiet week took %d queries", f.table.Reads())
	}

	f.retention = 1000 * day
	old := f.write(Record{Tenant: "rare"})
	f.clock.Advance(500 * day)
	f.table.Reset()
	page, err := f.log.List(f.ctx, Filter{Since: time.Unix(1, 0)})
	if assert.NoError(f, err); !page.More || f.table.Reads() > maxQuarters*shards {
		t.Errorf("all time took %d queries and gave %+v", f.table.Reads(), page)
	}
	for _, oldestFirst := range []bool{true, false} {
		if got := ids(f.list(Filter{Since: start, OldestFirst: oldestFirst})); !slices.Equal(got, []string{old.Call}) {
			t.Errorf("across empty quarters: %v", got)
		}
	}
	if f.seal(); len(f.list(Filter{})) != 1 {
		t.Error("a listing with no start does not reach back to the oldest seal")
	}

	p := pager{log: f.log, filter: &Filter{Tenant: "rare", Limit: 10}, seen: map[string]bool{}, work: maxExamined - 1}
	first := f.write(call(OutcomeOK))
	f.clock.Advance(time.Second)
	f.write(Record{Tenant: "rare"})
	if stop, err := p.fill(f.ctx, between(first.Time, f.log.latestRecordTime())); err != nil || stop != recordKey(first).Sort || p.rows != nil {
		t.Errorf("with its work used up, a page stopped at %q with %v, %v", stop, p.rows, err)
	}
}

func TestFollowMissesNothingWrittenOutOfOrder(t *testing.T) {
	f := newFixture(t)
	f.writeAt(start.Add(-time.Minute), Record{})
	random := rand.New(rand.NewPCG(3, 4))
	var filter Filter
	var written, seen []string
	for round := range 12 {
		for more := true; more; {
			page, err := f.log.Follow(f.ctx, filter)
			assert.NoError(f, err)
			seen, more = append(seen, ids(page.Records)...), page.More
			filter = Filter{Cursor: page.Next, Limit: 3}
		}
		for i := 0; i < 4 && round < 8; i++ {
			behind := time.Duration(random.Int64N(int64(2 * store.Timeout)))
			written = append(written, f.writeAt(f.clock.Now().Add(-behind), Record{}).Call)
		}
		f.clock.Advance(time.Second)
	}
	if slices.Sort(written); !slices.Equal(slices.Sorted(slices.Values(seen)), written) {
		t.Errorf("saw %d records of %d", len(seen), len(written))
	}
}

func TestListingFailsClearly(t *testing.T) {
	f := newFixture(t)
	damaged := f.write(Record{})
	f.write(Record{})
	page, err := f.log.List(f.ctx, Filter{Limit: 1})
	assert.NoError(f, err)
	for _, cursor := range []string{"!", "PmFi", page.Next} {
		if _, err := f.log.List(f.ctx, Filter{Cursor: cursor, OldestFirst: true}); !errors.Is(err, ErrCursor) {
			t.Errorf("cursor %q gave %v", cursor, err)
		}
	}
	f.edit(recordKey(damaged), func(item *store.Item) { item.Value = []byte("{") })
	if got := f.list(Filter{Outcome: OutcomeUnreadable}); !slices.Equal(ids(got), []string{damaged.Call}) {
		t.Errorf("a damaged record lists as %+v", got)
	}
	f.table.Fail(failOn(storetest.OpQuery, partition(start, 17)))
	if _, err := f.log.List(f.ctx, Filter{}); !errors.Is(err, storetest.ErrDown) {
		t.Errorf("with one shard down: %v", err)
	}
}

func failOn(op storetest.Op, partition string) storetest.Fault {
	return func(o storetest.Op, key store.Key) error {
		if o == op && key.Partition == partition {
			return storetest.ErrDown
		}
		return nil
	}
}
