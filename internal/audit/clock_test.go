package audit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

// restart forgets what the process knew.
func (sl *sealedLog) restart() {
	sl.log = &Log{Table: sl.AuditTable, Now: sl.Clock.Now, Logger: sl.log.Logger, SealKey: sl.log.SealKey}
	sl.sealer.Log = sl.log
	sl.sealer.indexed.Store(nil)
}

// serve writes a record and runs the job in each of some minutes.
func (sl *sealedLog) serve(minutes int) (written []*Record) {
	for range minutes {
		written = append(written, sl.write(call(OutcomeOK)))
		sl.seal()
		sl.Clock.Advance(time.Minute)
	}
	return written
}

// fastStart serves for 20 minutes, then for 12 with the clock an hour fast, and corrects it.
func (sl *sealedLog) fastStart() (before, fast []*Record) {
	before = sl.serve(20)
	sl.Clock.Advance(time.Hour)
	sl.restart()
	fast = sl.serve(12)
	sl.Clock.Advance(-time.Hour)
	sl.restart()
	return before, fast
}

func TestRecordsAfterAFastClockAreSealedAndRaiseNoAlarm(t *testing.T) {
	onEachStore(t, func(sl *sealedLog) {
		_, fast := sl.fastStart()
		sl.write(call(OutcomeOK))
		for _, when := range []string{"before the job has run", "after it"} {
			v := sl.verify()
			status := assert.Must(sl.sealer.Status(sl.Context()))
			if len(v.ClockFaults) != 1 || v.Future != 12 || v.Records+v.Unsealed != 33 || v.Status != status {
				sl.Errorf("%s: %+v", when, v)
			}
			if status.ClockWarning() == "" || status.Through.After(sl.Clock.Now()) {
				sl.Errorf("%s: status %+v", when, status)
			}
			if listed := len(sl.list(Filter{})); listed != 33 {
				sl.Errorf("%s: %d records are listed", when, listed)
			}
			assert.OK(sl.log.Call(sl.Context(), fast[0].Call))(sl)
			sl.seal()
		}
		sl.Clock.Advance(time.Minute)
		last := sl.serve(8)[7]
		if tools := assert.Must(sl.sealer.Tools(sl.Context(), "github")); tools["get"].LastCall.Call != last.Call {
			sl.Errorf("the last call is %+v", tools["get"].LastCall)
		}
		sl.Clock.Set(fast[0].Time.Add(time.Second))
		sl.write(call(OutcomeOK))
		sl.Clock.Advance(30 * time.Minute)
		sl.seal()
		if v := sl.verify(); v.Records != 42 || v.Unsealed != 0 || v.Future != 0 || len(v.ClockFaults) != 1 || v.Status.ClockWarning() != "" {
			sl.Errorf("once the time has come: %+v", v)
		}
	})
}

func TestAClockFaultHidesNoTampering(t *testing.T) {
	type records struct{ before, fast []*Record }
	for _, test := range []struct {
		name   string
		tamper func(*sealedLog, records)
		want   ProblemKind
	}{
		{"inserted before the fault", func(sl *sealedLog, r records) { sl.writeAt(r.before[3].Time, Record{}) }, Inserted},
		{"inserted where an early seal is due", func(sl *sealedLog, r records) { sl.writeAt(r.before[19].Time, Record{}) }, Inserted},
		{"altered", func(sl *sealedLog, r records) { sl.edit(recordKey(r.fast[1]), replace("acme", "evil")) }, Altered},
		{"made to expire", func(sl *sealedLog, r records) {
			sl.edit(recordKey(r.fast[1]), func(item *store.Item) { item.Expires = start.Add(day) })
		}, ""},
		{"removed", func(sl *sealedLog, r records) { sl.remove(recordKey(r.fast[1])) }, Removed},
		{"a window emptied", func(sl *sealedLog, r records) {
			for _, one := range r.fast[:5] {
				sl.remove(recordKey(one))
			}
		}, Removed},
	} {
		for _, minutes := range []int{0, 1, 100} {
			t.Run(fmt.Sprint(test.name, " after ", minutes), func(t *testing.T) {
				sl := logOn(storetest.New(t))
				before, fast := sl.fastStart()
				sl.serve(minutes)
				test.tamper(sl, records{before, fast})
				for _, more := range []int{1, 80, 0} { // Sealing on must not cover it up.
					v := assert.Must(sl.sealer.Verify(sl.Context(), time.Time{}))
					if v.Intact || test.want != "" && (len(v.Problems) != 1 || v.Problems[0].Kind != test.want) {
						t.Fatalf("at %v: %+v", sl.Clock.Now(), v.Problems)
					}
					sl.serve(more)
				}
			})
		}
	}
}

func TestAnInsertionAmongFutureRecordsIsFound(t *testing.T) {
	for _, minutes := range []int{0, 1} {
		sl := logOn(storetest.New(t))
		_, fast := sl.fastStart()
		sl.serve(minutes)
		sl.writeAt(fast[1].Time, Record{})
		sl.verify(Inserted)
	}
}

func TestAClockFaultCannotBeForgedOrErased(t *testing.T) {
	sl := logOn(storetest.New(t))
	written := sl.serve(20)
	sl.writeAt(written[11].Time, Record{})
	sl.writeAt(sl.Clock.Now().Add(time.Hour), Record{})
	if v := sl.verify(Inserted); len(v.ClockFaults) != 0 || v.Future != 1 {
		t.Errorf("with a record dated in the future: %+v", v)
	}
	sl.edit(headKey, replace(`"made":"2027`, `"made":"2028`))
	sl.seal()
	if v := sl.verify(Inserted, SealAltered); len(v.ClockFaults) != 0 {
		t.Errorf("with a head dated in the future: %+v", v)
	}

	sl = logOn(storetest.New(t))
	sl.fastStart()
	sl.serve(10)
	back := assert.Must(sl.log.unverifiedHead(sl.Context())).Rewinds[0]
	sl.remove(sealKey(0, back.To))
	sl.verify(SealMissing)
}

func TestAProcessKnowsOfItsOwnClockBeingSetBack(t *testing.T) {
	sl := logOn(storetest.New(t))
	sl.Clock.Advance(time.Hour)
	sl.serve(1)
	sl.Clock.Advance(-time.Hour)
	r := sl.write(call(OutcomeOK))
	sl.Clock.Advance(3 * time.Hour) // It sleeps, and no seal is in the future when it wakes.
	sl.seal()
	if v := sl.verify(); v.Records != 2 || len(v.ClockFaults) != 1 {
		t.Errorf("verification %+v", v)
	}
	sl.remove(recordKey(r))
	sl.verify(Removed)
}

func TestRecordsThatAFastClockExpiredAreNotCalledRemoved(t *testing.T) {
	sl := logOn(storetest.New(t))
	sl.retention = time.Hour
	old := sl.serve(20)
	sl.Clock.Advance(45 * time.Minute)
	sl.seal()
	sl.remove(recordKey(old[0])) // as the store's sweep does
	sl.Clock.Advance(-45 * time.Minute)
	sl.serve(1)
	sl.verify()
	// The records of a shard that expire together have one digest, which cannot be checked once one is swept.
	other := slices.IndexFunc(old, func(r *Record) bool { return shardOf(r.Call) != shardOf(old[0].Call) })
	sl.edit(recordKey(old[other]), replace("acme", "evil"))
	sl.verify(Altered)
}

func TestTooManyJoinedRecordsAreNotPassedAsIntact(t *testing.T) {
	sl := logOn(storetest.New(t))
	fill := func() {
		for i, n := 0, 0; n < 20; i++ {
			if id := NewID(start); shardOf(id) == 0 {
				sl.writeAt(start.Add(time.Duration(n)*time.Second), Record{Call: id})
				n++
			}
		}
	}
	fill()
	sl.Clock.Advance(time.Hour)
	sl.seal()
	sl.Clock.Set(start.Add(time.Minute))
	fill()
	sl.verify(SealEarly)
}

func TestFollowGoesOnAfterTheClockIsSetBack(t *testing.T) {
	sl := logOn(storetest.New(t))
	sl.Clock.Advance(time.Hour)
	page := assert.Must(sl.log.Follow(sl.Context(), Filter{}))
	sl.Clock.Advance(-time.Hour)
	r := sl.write(Record{})
	sl.Clock.Advance(2 * FollowLag)
	page = assert.Must(sl.log.Follow(sl.Context(), Filter{Cursor: page.Next}))
	if !slices.Equal(ids(page.Records), []string{r.Call}) {
		t.Errorf("followed %+v", page)
	}
}

// Whatever the clock does, each record is listed, counted and in the end sealed, once.
func TestAWanderingClockLosesNothing(t *testing.T) {
	for seed := range uint64(8) {
		sl, random := logOn(storetest.New(t)), rand.New(rand.NewPCG(seed, 13))
		offsets := []time.Duration{0, 0, 4 * time.Minute, 11 * time.Minute, time.Hour, -20 * time.Minute}
		var offset time.Duration
		var written []*Record
		for range 8 {
			next := offsets[random.IntN(len(offsets))]
			sl.Clock.Advance(next - offset + time.Second)
			if offset = next; random.IntN(2) == 0 {
				sl.restart()
			}
			written = append(written, sl.serve(1+random.IntN(15))...)
			if v := sl.verify(); v.Records+v.Unsealed != len(written) || len(sl.list(Filter{})) != len(written) {
				t.Fatalf("seed %d: %d records, and %+v", seed, len(written), v)
			}
			rollups := sl.rollups(start.Add(-time.Hour))
			end := sl.Clock.Now().Truncate(Window).Add(Window)
			if got, want := rollups.Sum().Total.Calls, len(sl.list(Filter{Until: end.Add(-1)})); got != want {
				t.Fatalf("seed %d: rollups count %d calls of %d", seed, got, want)
			}
		}
		sl.Clock.Advance(2 * time.Hour)
		sl.seal()
		for _, since := range []time.Time{start.Add(-time.Hour), start.Add(-day)} {
			if v, calls := sl.verify(), sl.rollups(since).Sum().Total.Calls; v.Records != len(written) || calls != len(written) {
				t.Fatalf("seed %d: %d records, %d counted, and %+v", seed, len(written), calls, v)
			}
		}
		for since := start; since.Before(sl.Clock.Now()); since = since.Add(17 * time.Minute) {
			if v := assert.Must(sl.sealer.Verify(sl.Context(), since)); !v.Intact {
				t.Fatalf("seed %d, since %v: %+v", seed, since, v)
			}
		}
		sl.remove(recordKey(written[random.IntN(len(written))]))
		sl.verify(Removed)
	}
}

func TestAFirstStartAYearFast(t *testing.T) {
	sl := logOn(storetest.New(t))
	sl.Clock.Advance(365 * day)
	sl.serve(9)
	sl.Clock.Set(start)
	sl.restart()
	sl.serve(20)
	if v := sl.verify(); v.Records+v.Unsealed != 29 || v.Future != 9 || len(sl.list(Filter{})) != 29 {
		t.Errorf("verification %+v", v)
	}
}
