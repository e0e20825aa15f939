package audit

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

func (sl *sealedLog) rollups(since time.Time) (rollups Rollups) {
	sl.Helper()
	chart := sl.sealer.Chart(since, time.Time{})
	chart.Servers, chart.Tenants = true, true
	rollups.Partial = assert.OK(sl.sealer.Buckets(sl.Context(), chart, func(b Bucket) bool {
		rollups.Buckets = append(rollups.Buckets, b)
		return true
	}))(sl)
	return rollups
}

func TestRollupsReadTheSameSealedOrNot(t *testing.T) {
	onEachStore(t, func(sl *sealedLog) {
		var written []*Record
		for _, outcome := range []string{OutcomeOK, "timeout", "rate_limited", OutcomeOK} {
			r := call(outcome)
			r.DurationMS, r.Error = 70, "because of "+outcome
			written = append(written, sl.write(r))
			sl.Clock.Advance(Window)
		}
		sl.write(Record{Action: "admin:server:add", Server: "github"})
		sl.write(Record{Action: "mcp:call:github:put", Server: "github", Name: "put", Phase: PhaseIntent})
		sl.write(Record{Action: "mcp:call:github:made-up", Server: "github", Name: "made-up", Tenant: "other", Outcome: OutcomeNotFound})

		unsealed := sl.rollups(start)
		sl.seal() // All but the last two windows.
		if diff := cmp.Diff(unsealed, sl.rollups(start)); diff != "" || len(unsealed.Buckets) != 5 || unsealed.Buckets[1].Total.Errors != 1 {
			sl.Errorf("by window: %+v\n%s", unsealed, diff)
		}
		daily := sl.rollups(time.Time{})
		acme := Stats{Calls: 4, Errors: 1, Refusals: 1, Latency: [16]int{6: 3}}
		other := Stats{Calls: 1, Refusals: 1}
		want := Bucket{
			Start: daily.Buckets[0].Start, Total: acme.Plus(other),
			Servers: map[string]Stats{"github": acme.Plus(other)}, Tenants: map[string]Stats{"acme": acme, "other": other},
		}
		if diff := cmp.Diff(want, daily.Sum()); diff != "" || len(daily.Buckets) != 25 {
			sl.Errorf("%d hours: %s", len(daily.Buckets), diff)
		}
		tools, err := sl.sealer.Tools(sl.Context(), "github")
		assert.NoError(sl, err)
		if use := tools["get"]; len(tools) != 1 || use.LastCall.Call != written[3].Call || use.LastError.Error != "because of timeout" {
			sl.Errorf("tools %+v", tools)
		}
	})
}

func TestDayChartReadsNoSealedRecord(t *testing.T) {
	sl := logOn(storetest.New(t))
	for range 24 {
		sl.Clock.Advance(time.Hour)
		sl.write(call(OutcomeOK))
	}
	sl.seal()
	sl.AuditTable.Reset()
	// The head, the hours, and each shard's tail.
	if calls := sl.rollups(time.Time{}).Sum().Total.Calls; calls != 24 || sl.AuditTable.Reads() != 2+shards {
		t.Errorf("%d calls in %d reads", calls, sl.AuditTable.Reads())
	}
}

func TestALongChartIsReadAFewBucketsAtATime(t *testing.T) {
	sl := logOn(storetest.New(t))
	for range 2*bucketBatch + 1 {
		sl.write(call(OutcomeOK))
		sl.Clock.Advance(2 * time.Hour)
	}
	sl.seal()
	sl.write(call(OutcomeOK))
	sl.AuditTable.Reset()
	chart, calls := sl.sealer.Chart(start, time.Time{}), 0
	next := chart.First
	assert.OK(sl.sealer.Buckets(sl.Context(), chart, func(b Bucket) bool {
		if reads := sl.AuditTable.Reads(); !b.Start.Equal(next) || calls < 2*bucketBatch && (b.Servers != nil || reads != 2+calls/bucketBatch) {
			t.Errorf("after %d calls and %d reads came %+v", calls, reads, b)
		}
		next, calls = next.Add(time.Hour), calls+b.Total.Calls
		return true
	}))(t)
	assert.Equal(t, calls, 2*bucketBatch+2, "calls")
}

func FuzzChartCursor(f *testing.F) {
	f.Add(Chart{Last: start, Step: Window}.Cursor(start.Add(-time.Hour)))
	f.Fuzz(func(t *testing.T, cursor string) {
		c, err := ParseChart(cursor)
		if err == nil && (c.Len() < 1 || c.Len() > maxBuckets+1 || !c.First.Equal(c.First.Truncate(c.Step)) || !c.Last.Equal(c.Last.Truncate(c.Step))) {
			t.Errorf("%q gave %+v", cursor, c)
		}
	})
}

func TestFullestBucketFitsAnItem(t *testing.T) {
	var b Bucket
	busy := Stats{Calls: 1e7, Errors: 1e6, Refusals: 1e6, Faults: 1e6}
	for bin := range busy.Latency {
		busy.Latency[bin] = 1e6
	}
	for i := range 2 * maxNames {
		name := fmt.Sprintf("%s%04d", strings.Repeat("n", 60), i)
		addStats(&b.Servers, name, busy)
		addStats(&b.Tenants, name, busy)
	}
	if size := len(wire.MustMarshal(storedBucket{Bucket: b})); size > store.MaxValue || b.Servers[Others].Calls != maxNames*busy.Calls {
		t.Errorf("%d bytes, and %d other calls", size, b.Servers[Others].Calls)
	}
}

func TestPercentile(t *testing.T) {
	var s Stats
	if got := s.Percentile(50); got != 0 {
		t.Errorf("of no calls: %v", got)
	}
	for _, ms := range []float64{150, 200, 700, math.MaxFloat64} {
		s = s.Plus(StatsOf(&Record{Outcome: OutcomeOK, DurationMS: ms}))
	}
	for p, want := range map[float64]time.Duration{25: 150 * time.Millisecond, 75: time.Second, 99: time.Minute} {
		if got := s.Percentile(p); got != want {
			t.Errorf("p%v is %v, want %v", p, got, want)
		}
	}
}
