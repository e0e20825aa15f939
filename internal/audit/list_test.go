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
	sl := logOn(storetest.New(t))
	a := sl.write(Record{Action: "mcp:call:s:a.b", Tenant: "t", Agent: "g", Server: "s", Tool: "s__a_b", Name: "a.b", Outcome: "ok", Run: "r", Flow: "f"})
	sl.Clock.Advance(time.Second)
	b := sl.write(Record{Action: "admin:server:add"})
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
		got := ids(sl.list(test.filter))
		if test.want == nil && got != nil || test.want != nil && !slices.Equal(got, []string{test.want.Call}) {
			t.Errorf("%+v lists %v", test.filter, got)
		}
	}
}

func TestLoneIntentIsInFlightAndThenUnknown(t *testing.T) {
	onEachStore(t, func(sl *sealedLog) {
		intent := sl.write(Record{Phase: PhaseIntent, Deadline: start.Add(time.Minute)})
		reads := func(outcome string, records int) {
			sl.Helper()
			whole, err := sl.log.Call(sl.Context(), intent.Call)
			assert.NoError(sl, err)
			rows := sl.list(Filter{Since: start})
			if len(rows) != 1 || rows[0].Outcome != outcome || len(whole) != records || whole[records-1].Outcome != outcome {
				sl.Fatalf("listed %+v and found %+v, want %s", rows, whole, outcome)
			}
		}
		reads(OutcomeInFlight, 1)
		sl.Clock.Advance(time.Minute)
		reads("outcome_unknown", 1)
		sl.write(Record{Call: intent.Call, Outcome: OutcomeOK})
		reads(OutcomeOK, 2)
		if rows := sl.list(Filter{Since: start, Until: start, Outcome: "outcome_unknown"}); rows != nil {
			sl.Errorf("an outcome beyond the filter's end was overlooked: %+v", rows)
		}
	})
}

func TestPagesHoldEachCallOnceInOrder(t *testing.T) {
	sl := logOn(storetest.New(t))
	random := rand.New(rand.NewPCG(1, 2))
	var rows []Record
	for range 150 {
		began := start.Add(time.Duration(random.Int64N(int64(30 * time.Minute))))
		last := sl.writeAt(began, Record{Phase: []Phase{PhaseIntent, PhaseOutcome}[random.IntN(2)], Deadline: began.Add(10 * time.Minute)})
		if last.Phase == PhaseIntent && random.IntN(4) > 0 {
			last = sl.writeAt(began.Add(time.Duration(random.Int64N(int64(10*time.Minute)))), Record{Call: last.Call})
		}
		rows = append(rows, *last)
	}
	sl.Clock.Advance(time.Hour)
	slices.SortFunc(rows, func(a, b Record) int { return a.Time.Compare(b.Time) })
	for _, oldestFirst := range []bool{true, false} {
		for _, limit := range []int{23, 1000} {
			if got := ids(sl.list(Filter{Limit: limit, OldestFirst: oldestFirst})); !slices.Equal(got, ids(rows)) {
				t.Errorf("limit %d, oldest first %t: %d rows differ from the %d written", limit, oldestFirst, len(got), len(rows))
			}
		}
		slices.Reverse(rows)
	}
}

func TestWorkForAPageIsBounded(t *testing.T) {
	sl := logOn(storetest.New(t))
	sl.Clock.Advance(8 * day)
	sl.AuditTable.Reset()
	if sl.list(Filter{Since: sl.Clock.Now().Add(-7 * day)}); sl.AuditTable.Reads() != shards+1 {
		t.Errorf("a quiet week took %d queries", sl.AuditTable.Reads())
	}

	sl.retention = 1000 * day
	old := sl.write(Record{Tenant: "rare"})
	sl.Clock.Advance(500 * day)
	sl.AuditTable.Reset()
	page, err := sl.log.List(sl.Context(), Filter{Since: time.Unix(1, 0)})
	if assert.NoError(sl, err); !page.More || sl.AuditTable.Reads() > maxQuarters*shards+1 {
		t.Errorf("all time took %d queries and gave %+v", sl.AuditTable.Reads(), page)
	}
	for _, oldestFirst := range []bool{true, false} {
		if got := ids(sl.list(Filter{Since: start, OldestFirst: oldestFirst})); !slices.Equal(got, []string{old.Call}) {
			t.Errorf("across empty quarters: %v", got)
		}
	}
	if sl.seal(); len(sl.list(Filter{})) != 1 {
		t.Error("a listing with no start does not reach back to the oldest seal")
	}

	p := sl.log.newPager(sl.Context(), &Filter{Action: "rare", Limit: 10}, keyRange{})
	p.work = maxExamined - 1
	first := sl.write(call(OutcomeOK))
	sl.Clock.Advance(time.Second)
	sl.write(Record{Action: "rare"})
	if stop, err := p.fill(sl.Context(), between(first.Time, sl.log.latestRecordTime())); err != nil || stop != recordKey(first).Sort || p.rows != nil {
		t.Errorf("with its work used up, a page stopped at %q with %v, %v", stop, p.rows, err)
	}
}

func TestFollowMissesNothingWrittenOutOfOrder(t *testing.T) {
	sl := logOn(storetest.New(t))
	sl.writeAt(start.Add(-time.Minute), Record{})
	random := rand.New(rand.NewPCG(3, 4))
	var filter Filter
	var written, seen []string
	for round := range 12 {
		for more := true; more; {
			page, err := sl.log.Follow(sl.Context(), filter)
			assert.NoError(sl, err)
			seen, more = append(seen, ids(page.Records)...), page.More
			filter = Filter{Cursor: page.Next, Limit: 3}
		}
		for i := 0; i < 4 && round < 8; i++ {
			behind := time.Duration(random.Int64N(int64(2 * store.Timeout)))
			written = append(written, sl.writeAt(sl.Clock.Now().Add(-behind), Record{}).Call)
		}
		sl.Clock.Advance(time.Second)
	}
	if slices.Sort(written); !slices.Equal(slices.Sorted(slices.Values(seen)), written) {
		t.Errorf("saw %d records of %d", len(seen), len(written))
	}
}

func TestListingFailsClearly(t *testing.T) {
	sl := logOn(storetest.New(t))
	damaged := sl.write(Record{})
	sl.write(Record{})
	page, err := sl.log.List(sl.Context(), Filter{Limit: 1})
	assert.NoError(sl, err)
	for _, cursor := range []string{"!", "PmFi", page.Next} {
		if _, err := sl.log.List(sl.Context(), Filter{Cursor: cursor, OldestFirst: true}); !errors.Is(err, ErrCursor) {
			t.Errorf("cursor %q gave %v", cursor, err)
		}
	}
	sl.edit(recordKey(damaged), func(item *store.Item) { item.Value = []byte("{") })
	if got := sl.list(Filter{Outcome: OutcomeUnreadable}); !slices.Equal(ids(got), []string{damaged.Call}) {
		t.Errorf("a damaged record lists as %+v", got)
	}
	sl.AuditTable.Fail(failOn(storetest.OpQuery, partition(start, 17)))
	if _, err := sl.log.List(sl.Context(), Filter{}); !errors.Is(err, storetest.ErrDown) {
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
