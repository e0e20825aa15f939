package audit

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

// history writes two records in each of the windows 0, 1, 2 and 5, which are then due, and returns
// one of each window's.
func (f *fixture) history() (records []*Record) {
	for _, window := range []time.Duration{0, 1, 2, 5} {
		f.writeAt(start.Add(window*Window), call(OutcomeOK))
		records = append(records, f.writeAt(start.Add((window+1)*Window-1), call(OutcomeOK)))
	}
	f.clock.Advance(6*Window + SealDelay)
	return records
}

func (f *fixture) seals() (keys []store.Key) {
	items, err := f.table.Query(f.ctx, store.Range{Partition: chainPartition})
	assert.NoError(f, err)
	for _, item := range items {
		keys = append(keys, item.Key)
	}
	return keys
}

func replace(old, with string) func(*store.Item) {
	return func(item *store.Item) { item.Value = bytes.Replace(item.Value, []byte(old), []byte(with), 1) }
}

func TestWindowIsSealedTwoMinutesAfterItCloses(t *testing.T) {
	onEachStore(t, func(f *fixture) {
		r := f.write(call(OutcomeOK))
		f.clock.Advance(Window + SealDelay - 1)
		if report := f.seal(); report.Records != 0 || !report.Through.Equal(start) {
			f.Fatalf("too early: %+v", report)
		}
		f.clock.Advance(1)
		f.write(call(OutcomeOK))
		report := f.seal()
		if again := f.seal(); report.Records != 1 || again.Seals != 0 || again.Head != report.Head {
			f.Fatalf("on time: %+v, and again: %+v", report, again)
		}
		status, err := f.sealer.Status(f.ctx)
		assert.NoError(f, err)
		if v := f.verify(); v.Records != 1 || v.Unsealed != 1 || v.Status != status || !status.Through.Equal(start.Add(Window)) {
			f.Fatalf("verification %+v, status %+v", v, status)
		}
		f.edit(recordKey(r), replace("acme", "evil"))
		f.verify(Altered)
	})
}

func TestSealerWhoseClockIsAheadRaisesNoAlarm(t *testing.T) {
	f := newFixture(t)
	f.history()
	f.seal()
	f.clock.Advance(-time.Second)
	if v := f.verify(); v.Records != 8 {
		t.Errorf("verification %+v", v)
	}
}

func TestVerifyNamesTheWindowAndTheChange(t *testing.T) {
	for _, test := range []struct {
		name   string
		tamper func(f *fixture, records []*Record, seals []store.Key)
		window time.Duration // that the first problem covers
		want   []ProblemKind
	}{
		{"altered", func(f *fixture, r []*Record, _ []store.Key) { f.edit(recordKey(r[1]), replace(`"ok"`, `"no"`)) }, 1, []ProblemKind{Altered}},
		{"made to expire early", func(f *fixture, r []*Record, _ []store.Key) {
			f.edit(recordKey(r[1]), func(item *store.Item) { item.Expires = start.Add(day) })
		}, 1, []ProblemKind{Altered}},
		{"removed", func(f *fixture, r []*Record, _ []store.Key) { f.remove(recordKey(r[3])) }, 5, []ProblemKind{Removed}},
		{"late", func(f *fixture, r []*Record, _ []store.Key) { f.writeAt(r[2].Time, Record{}) }, 2, []ProblemKind{Inserted}},
		{"in an empty window", func(f *fixture, _ []*Record, _ []store.Key) { f.writeAt(start.Add(3*Window), Record{}) }, 3, []ProblemKind{Inserted}},
		{"exchanged", func(f *fixture, r []*Record, _ []store.Key) {
			f.remove(recordKey(r[0]))
			f.writeAt(r[0].Time.Add(-1), *r[0])
		}, 0, []ProblemKind{Removed, Inserted}},
		{"oldest seal", func(f *fixture, r []*Record, s []store.Key) { f.remove(s[0], recordKey(r[0])) }, 0, []ProblemKind{SealMissing}},
		{"middle seal", func(f *fixture, _ []*Record, s []store.Key) { f.remove(s[1]) }, 1, []ProblemKind{SealMissing}},
		{"newest seals", func(f *fixture, _ []*Record, s []store.Key) { f.remove(s[2:]...) }, 2, []ProblemKind{SealMissing}},
		{"all seals", func(f *fixture, _ []*Record, s []store.Key) { f.remove(s...) }, 0, []ProblemKind{SealMissing}},
		{"newest seal and head", func(f *fixture, _ []*Record, s []store.Key) { f.remove(s[3], headKey) }, 5, []ProblemKind{SealMissing}},
		{"seal edited", func(f *fixture, _ []*Record, s []store.Key) { f.edit(s[1], replace(`"count":`, `"count":1`)) }, 1, []ProblemKind{SealAltered}},
		{"seal copied", func(f *fixture, _ []*Record, s []store.Key) {
			f.edit(s[2], func(item *store.Item) { item.Key = s[1] })
		}, 1, []ProblemKind{SealAltered}},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFixture(t)
			records := f.history()
			f.seal()
			test.tamper(f, records, f.seals())
			p, at := f.verify(test.want...).Problems[0], start.Add(test.window*Window)
			exact := p.Kind == SealMissing || p.From.Equal(at) && p.To.Equal(at.Add(Window))
			if !exact || p.From.After(at) || !p.To.After(at) || !strings.Contains(p.Message, p.From.Format(time.RFC3339)) {
				t.Errorf("%+v does not name the window at %v", p, at)
			}
			// Sealing on must not cover anything up.
			f.seal()
			f.clock.Advance(Window)
			f.seal()
			f.verify(test.want...)
		})
	}
}

func TestOldestSealIsMissedLongAfter(t *testing.T) {
	f := newFixture(t)
	f.retention = 400 * day
	f.history()
	f.seal()
	f.clock.Advance(300 * day)
	f.seal()
	f.remove(f.seals()[0])
	f.verify(SealMissing)
}

func TestLogWithoutAnySealsIsOverdue(t *testing.T) {
	f := newFixture(t)
	f.history()
	if v := f.verify(); v.Unsealed != 8 {
		t.Errorf("%d unsealed", v.Unsealed)
	}
	f.clock.Advance(overdueAfter)
	f.verify(SealOverdue)
}

func TestVerifySinceAndResume(t *testing.T) {
	f := newFixture(t)
	records := f.history()
	f.seal()
	f.remove(recordKey(records[0]), f.seals()[1])
	v, err := f.sealer.Verify(f.ctx, start.Add(2*Window+time.Second))
	if assert.NoError(f, err); !v.Intact || v.Records != 4 {
		t.Errorf("since the third window: %+v", v)
	}
	ctx, cancel := context.WithTimeout(f.ctx, deadlineMargin)
	defer cancel()
	v, err = f.sealer.Verify(ctx, start.Add(2*Window))
	if assert.NoError(f, err); v.Intact || !v.Resume.Equal(start.Add(3*Window)) {
		t.Errorf("close to a deadline: %+v", v)
	}
}

func TestExpiryIsNoAlarmWhateverTheRetention(t *testing.T) {
	f := newFixture(t)
	var kept *Record
	for _, retention := range []time.Duration{time.Hour, 10 * day, 2 * time.Hour, day} {
		f.retention = retention
		for range 3 { // Windows get records of two retentions.
			if r := f.write(call(OutcomeOK)); retention == 10*day {
				kept = r
			}
			f.clock.Advance(130 * time.Second)
		}
		f.seal()
	}
	f.clock.Advance(Window)
	f.seal()
	for _, age := range []time.Duration{time.Hour, time.Hour + 3*time.Minute, 135 * time.Minute, 2 * day} {
		f.clock.Advance(start.Add(age).Sub(f.clock.Now()))
		f.verify()
	}
	f.remove(recordKey(kept))
	if v := f.verify(Removed); v.Expired != 9 || v.Records != 3 {
		t.Errorf("among expired records: %+v", v)
	}
	// A pause that outlasts every seal.
	f.clock.Advance(200 * day)
	f.verify()
	f.write(call(OutcomeOK))
	f.clock.Advance(2 * Window)
	f.seal()
	if v := f.verify(); v.Records != 1 || !v.Status.Began.Before(start.Add(time.Hour)) {
		t.Errorf("after the pause: %+v", v)
	}
}

func TestIdleRunIsCheapAndCatchingUpIsBounded(t *testing.T) {
	f := newFixture(t)
	f.clock.Advance(day)
	f.seal()
	for _, pause := range []time.Duration{Window, 42 * day} {
		f.clock.Advance(pause)
		f.table.Reset()
		if report := f.seal(); report.Seals != 1 || f.table.Reads() != shards+2 || f.table.Writes() != 2 {
			t.Errorf("after %v: %+v with %d reads and %d writes", pause, report, f.table.Reads(), f.table.Writes())
		}
	}
	for range maxSealsPerRun + 5 {
		f.write(Record{})
		f.clock.Advance(time.Hour)
	}
	if first, second := f.seal(), f.seal(); !first.More || first.Seals != maxSealsPerRun || second.More || second.Records != 5 {
		t.Errorf("caught up with %+v and %+v", first, second)
	}
	f.verify()
}

func (f *fixture) sealedOnce() {
	f.Helper()
	f.seal()
	if v := f.verify(); v.Records != 8 || v.Seals != 4 {
		f.Errorf("verification %+v", v)
	}
	for _, since := range []time.Time{start, start.Add(-day)} {
		if calls := f.rollups(since).Sum().Total.Calls; calls != 8 {
			f.Errorf("rollups count %d calls of 8", calls)
		}
	}
}

func TestConcurrentRunsMakeOneChain(t *testing.T) {
	f := newFixture(t)
	f.history()
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			if _, err := f.sealer.Seal(f.ctx, f.retention); err != nil {
				t.Error(err)
			}
		})
	}
	group.Go(func() {
		if v, err := f.sealer.Verify(f.ctx, start); err != nil || !v.Intact {
			t.Errorf("meanwhile: %+v, %v", v, err)
		}
	})
	group.Wait()
	f.sealedOnce()
}

func TestInterruptedRunIsMadeGood(t *testing.T) {
	for _, lost := range []string{headKey.Partition, rollupPartitions[time.Hour], toolPartition("github"), chainPartition} {
		f := newFixture(t)
		f.history()
		f.table.Lose(failOn(storetest.OpPut, lost))
		if _, err := f.sealer.Seal(f.ctx, f.retention); !errors.Is(err, storetest.ErrDown) {
			t.Errorf("losing a reply from %s gave %v", lost, err)
		}
		f.table.Lose(nil)
		if calls := f.rollups(start.Add(-day)).Sum().Total.Calls; calls != 8 {
			t.Errorf("after losing a reply from %s, rollups count %d calls of 8", lost, calls)
		}
		f.sealedOnce()
	}
}

func TestUnreadShardIsNeverSealedAsEmpty(t *testing.T) {
	f := newFixture(t)
	last := f.history()[3]
	f.table.Fail(failOn(storetest.OpQuery, recordKey(last).Partition))
	if _, err := f.sealer.Seal(f.ctx, f.retention); !errors.Is(err, storetest.ErrDown) {
		t.Errorf("sealing gave %v", err)
	}
	if _, err := f.sealer.Verify(f.ctx, start); !errors.Is(err, storetest.ErrDown) {
		t.Errorf("verifying gave %v", err)
	}
	f.table.Fail(nil)
	f.sealedOnce()
}

func TestAnotherKeyNeitherExtendsNorVerifies(t *testing.T) {
	f := newFixture(t)
	f.write(Record{})
	f.clock.Advance(Window + SealDelay)
	f.seal()
	f.sealer.Key = func(context.Context) ([]byte, error) { return []byte("another"), nil }
	if _, err := f.sealer.Seal(f.ctx, day); !errors.Is(err, errWrongKey) {
		t.Errorf("sealing gave %v", err)
	}
	f.verify(SealAltered, SealAltered)
}

func BenchmarkSeal(b *testing.B) {
	const records = 10_000
	clock := storetest.NewClock()
	log := &Log{Table: storetest.SQLite(b, clock.Now).Audit, Now: clock.Now}
	sealer := &Sealer{Log: log, Key: func(context.Context) ([]byte, error) { return []byte("the key"), nil }}
	for b.Loop() {
		b.StopTimer()
		for range records {
			r := call(OutcomeOK)
			r.Summary = strings.Repeat("a", 800)
			if err := log.Write(b.Context(), &r, day); err != nil {
				b.Fatal(err)
			}
		}
		clock.Advance(Window + SealDelay)
		b.StartTimer()
		if report, err := sealer.Seal(b.Context(), day); err != nil || report.Records != records {
			b.Fatal(report, err)
		}
	}
	b.ReportMetric(float64(records*b.N)/b.Elapsed().Seconds(), "records/s")
}
