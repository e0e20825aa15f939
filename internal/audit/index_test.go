package audit

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

var seeds = flag.Int("seeds", 1, "how many logs to hold the index to the scan on")

// pages lists a filter to its end. Patience keeps a page from ending for its work, in which the two ways differ.
func pages(t testing.TB, log *Log, f Filter) (all []Page) {
	t.Helper()
	for f.Patience = time.Hour; ; {
		page := assert.OK(log.List(t.Context(), f))(t)
		if all, f.Cursor = append(all, page), page.Next; !page.More {
			return all
		}
	}
}

// listsAsScanned returns how many rows there were.
func (sl *sealedLog) listsAsScanned(f Filter) (rows int) {
	sl.Helper()
	scanned := pages(sl, &Log{Table: sl.Unwatched.Audit, Now: sl.Clock.Now}, f)
	if diff := cmp.Diff(scanned, pages(sl, sl.log, f)); diff != "" {
		sl.Fatalf("at %s, %+v:\n%s", sl.Clock.Now(), f, diff)
	}
	for _, page := range scanned {
		rows += len(page.Records)
	}
	return rows
}

// segments returns those that are stored, whether or not they hold.
func (sl *sealedLog) segments() (all []*segment) {
	for _, signed := range assert.Must(store.LoadAll[struct {
		Segment *segment `json:"segment"`
	}](sl.Context(), sl.Unwatched.Audit, store.Range{Partition: segmentPartition})) {
		all = append(all, signed.Segment)
	}
	return all
}

// A wanderer uses a log at random, and has its job meet every fault.
type wanderer struct {
	*sealedLog
	*rand.Rand
}

func oneOf[T any](w wanderer, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w wanderer) record() Record {
	r := call(oneOf(w, OutcomeOK, OutcomeOK, "timeout"))
	r.Tenant, r.TenantSince, r.Agent = oneOf(w, "acme", "globex"), w.IntN(2), oneOf(w, "", "bot", "ci", "Kelvin", "rare"+fmt.Sprint(w.IntN(9)))
	r.Run, r.Flow = oneOf(w, "", "", "nightly", "Nightly", " nightly", "once"+fmt.Sprint(w.IntN(9))), oneOf(w, "", "a", "A", " a")
	*oneOf(w, &r.Person, &r.Operator) = oneOf(w, "", "", "ann", "Ann ", "élan")
	if w.IntN(3) == 0 {
		r.Issuer, r.Subject = oneOf(w, "https://idp", "https://idp/"), oneOf(w, "1", "2")
	}
	return r
}

func (w wanderer) filter() Filter {
	f := Filter{Limit: oneOf(w, 3, 7, 100), OldestFirst: w.IntN(2) == 0, Renewals: w.IntN(4) == 0}
	for range 1 + w.IntN(3) {
		switch w.IntN(8) {
		case 0, 1:
			f.Agent = oneOf(w, "bot", " CI ", "\u212Aelvin", "rare"+fmt.Sprint(w.IntN(9)), "nobody")
		case 2:
			f.Person = oneOf(w, "ANN", "Ann ", "ÉLAN", "nobody")
		case 3:
			f.Run = oneOf(w, "nightly", "NIGHTLY", " nightly", "once"+fmt.Sprint(w.IntN(9)))
		case 4:
			f.Tenant = oneOf(w, "ACME", "globex", "nobody")
			f.Readable, f.ReadableKeys = func(r *Record) bool { return r.TenantSince == 1 }, nil
		case 5:
			f.Readable, f.ReadableKeys = func(r *Record) bool { return r.Subject == "1" }, PersonKeys("https://idp#1")
		case 6:
			f.Agent, f.Flow = "rare"+fmt.Sprint(w.IntN(9)), oneOf(w, "a", "A ", "b")
		case 7:
			f.Run, f.Outcome = "once"+fmt.Sprint(w.IntN(9)), oneOf(w, "timeout", "outcome_unknown", "cancelled")
		}
	}
	for _, end := range []*time.Time{&f.Since, &f.Until} {
		if w.IntN(3) == 0 {
			*end = start.Add(time.Duration(w.Int64N(int64(w.Clock.Now().Sub(start)) + 1)))
		}
	}
	return f
}

func (w wanderer) calls(count int) {
	for range count {
		r, retention := w.record(), oneOf(w, w.retention, w.retention, 20*time.Hour)
		r.Call = NewID(w.Clock.Now())
		if w.IntN(4) == 0 {
			intent := r
			intent.Phase, intent.Outcome, intent.Deadline = PhaseIntent, "", w.Clock.Now().Add(10*time.Minute)
			assert.NoError(w, w.log.Write(w.Context(), &intent, retention))
			if w.Clock.Advance(oneOf(w, time.Millisecond, 4*time.Minute)); w.IntN(3) == 0 {
				continue
			}
		}
		assert.NoError(w, w.log.Write(w.Context(), &r, retention))
		w.Clock.Advance(oneOf(w, time.Nanosecond, 300*time.Millisecond, time.Second, time.Minute))
	}
}

func (w wanderer) runJob() {
	switch segments := w.segments(); w.IntN(12) {
	case 0: // It is cut short.
		var mu sync.Mutex
		left := w.IntN(12)
		w.AuditTable.Fail(func(op storetest.Op, _ store.Key) error {
			mu.Lock()
			defer mu.Unlock()
			if op.Writes() {
				left--
			}
			return map[bool]error{true: storetest.ErrDown}[left < 0]
		})
		_, _ = w.sealer.Seal(w.Context(), w.retention)
		w.AuditTable.Fail(nil)
		return
	case 1: // It runs twice at once.
		var other sync.WaitGroup
		defer other.Wait()
		other.Go(func() { _, _ = (&Sealer{Log: w.log, Key: w.sealer.Key}).Seal(w.Context(), w.retention) })
	case 2: // A fast clock seals ahead, and is set back.
		ahead := oneOf(w, time.Hour, 30*time.Hour)
		w.Clock.Advance(ahead)
		w.calls(2)
		w.Clock.Advance(Window + SealDelay)
		w.seal()
		w.Clock.Advance(-ahead)
		w.calls(2)
		w.listsAsScanned(Filter{Tenant: "acme"})
	case 3: // The chain is replaced, after a record came too late for the old one.
		w.writeAt(w.Clock.Now().Add(-time.Hour), w.record())
		w.remove(append(w.seals(), headKey)...)
	case 4: // An earlier version sealed all this.
		for _, s := range segments {
			w.remove(s.key())
		}
		w.restart()
	case 5, 6:
		if len(segments) > 0 {
			w.damage(oneOf(w, segments...))
		}
	}
	w.seal()
}

func (w wanderer) damage(s *segment) {
	key := oneOf(w, s.key(), s.partKey(0))
	item, err := w.AuditTable.Get(w.Context(), key)
	switch {
	case err != nil: // It has no records left.
	case w.IntN(2) == 0:
		w.remove(key)
	case key == s.key():
		w.edit(key, replace(`"parts"`, `"other"`))
	default:
		w.edit(key, func(edited *store.Item) { edited.Value = item.Value[:64] })
	}
}

func TestTheIndexListsWhatTheScanDoes(t *testing.T) {
	wander := func(base *storetest.Base, seed, steps, calls, filters int) {
		w := wanderer{logOn(base), rand.New(rand.NewPCG(uint64(seed), 20))}
		rows, parts := 0, 0
		for range steps {
			w.calls(w.IntN(calls))
			w.Clock.Advance(oneOf(w, time.Minute, Window+SealDelay, 20*time.Minute, time.Hour, 9*time.Hour, 2*day))
			w.runJob()
			var mu sync.Mutex
			w.AuditTable.Fail(func(_ storetest.Op, key store.Key) error {
				mu.Lock()
				defer mu.Unlock()
				if strings.HasPrefix(key.Partition, partPartition) {
					parts++
				}
				return nil
			})
			rows += w.listsAsScanned(Filter{Agent: oneOf(w, "bot", "ci", "kelvin"), Limit: 4})
			for range filters {
				rows += w.listsAsScanned(w.filter())
			}
			w.AuditTable.Fail(nil)
		}
		if rows == 0 || parts == 0 {
			w.Errorf("%d rows were compared, and %d parts of the index read", rows, parts)
		}
	}
	for seed := range *seeds {
		t.Run(fmt.Sprint("sqlite ", seed), func(t *testing.T) { t.Parallel(); wander(storetest.New(t), seed, 10, 16, 2) })
	}
	t.Run("dynamo", func(t *testing.T) {
		t.Parallel()
		clock := storetest.NewClock()
		wander(storetest.On(t, storetest.Dynamo(t, clock.Now), clock), *seeds, 3, 10, 1)
	})
}

// A meter counts what passes to and from a table.
type meter struct {
	store.Table
	mu                               sync.Mutex
	records, indexWrites, indexUnits int
}

func (m *meter) Query(ctx context.Context, r store.Range) ([]store.Item, error) {
	items, err := m.Table.Query(ctx, r)
	m.mu.Lock()
	defer m.mu.Unlock()
	if strings.HasPrefix(r.Partition, "audit#") {
		m.records += len(items)
	}
	return items, err
}

// billedSize adds the attributes' names and numbers to an item, as DynamoDB does.
func billedSize(item store.Item) int {
	return len(item.Partition) + len(item.Sort) + len(item.Value) + 34
}

func (m *meter) Put(ctx context.Context, item store.Item, cond store.Condition) (store.Version, error) {
	m.mu.Lock()
	if item.Partition == segmentPartition || strings.HasPrefix(item.Partition, partPartition) {
		m.indexWrites, m.indexUnits = m.indexWrites+1, m.indexUnits+(billedSize(item)+1023)/1024
	}
	m.mu.Unlock()
	return m.Table.Put(ctx, item, cond)
}

func (sl *sealedLog) metered() *meter {
	m := &meter{Table: sl.AuditTable}
	sl.log.Table = m
	return m
}

// days writes bursts of calls, one by each agent, and runs the job after each.
func (sl *sealedLog) days(days, bursts, agents int) {
	for range days * bursts {
		for agent := range agents {
			sl.write(Record{Tenant: "acme", Agent: fmt.Sprint("agent", agent)})
			sl.Clock.Advance(time.Second)
		}
		sl.Clock.Advance(day/time.Duration(bursts) - time.Duration(agents)*time.Second)
		sl.seal()
	}
}

func TestALookupReadsItsAnswerAndLittleElse(t *testing.T) {
	sl := logOn(storetest.New(t))
	m := sl.metered()
	sl.days(5, 2, 100)
	// Each burst has a segment and a part for its day, and at most for its hour.
	if m.indexWrites > 10*4 {
		t.Errorf("1,000 records of 100 agents took %d writes to index", m.indexWrites)
	}
	cost := func(f Filter, rows, records, reads int) {
		t.Helper()
		f.Since, m.records = start, 0
		sl.AuditTable.Reset()
		if got := len(sl.list(f)); got != rows || m.records > records || sl.AuditTable.Reads() > reads {
			t.Errorf("%+v: %d rows from %d records in %d reads", f, got, m.records, sl.AuditTable.Reads())
		}
	}
	// The chain's end and the segments, a part for each day, and each shard's tail.
	const fixed = 4 + 6 + shards
	cost(Filter{Agent: "agent7"}, 10, 10, fixed+10)
	cost(Filter{Agent: "nobody"}, 0, 100, fixed+shards) // It reads on, to say why.
	cost(Filter{Tenant: "acme"}, 1000, 1001, fixed+8*shards)

	sl.Clock.Advance(day)
	sl.seal()
	sl.Clock.Advance(sl.retention) // The records expire, and are not swept.
	cost(Filter{Tenant: "acme"}, 0, 0, 4+shards)
	for _, s := range sl.segments() {
		if _, err := sl.AuditTable.Get(sl.Context(), s.partKey(0)); err == nil {
			t.Errorf("a part outlives its records: %+v", s)
		}
	}
}

func TestAnEarlierVersionsLogIsIndexedALittleAtATime(t *testing.T) {
	sl := logOn(storetest.New(t))
	sl.days(4, 1, 3)
	for _, s := range sl.segments() {
		sl.remove(s.key())
	}
	sl.restart()
	ctx, cancel := context.WithTimeout(sl.Context(), deadlineMargin)
	defer cancel()
	for runs := 1; runs <= 3; runs++ {
		assert.OK(sl.sealer.Seal(ctx, sl.retention))(t)
		assert.Equal(t, len(sl.segments()), runs, "segments, close to a deadline")
		assert.Equal(t, sl.listsAsScanned(Filter{Agent: "agent1"}), 4, "rows")
	}
	sl.seal()
	m := sl.metered()
	assert.Equal(t, len(sl.list(Filter{Agent: "agent1"})), 4, "rows")
	assert.Equal(t, m.records, 4, "records read")
	for range 3 { // Once the last day is merged, an idle log's index costs nothing.
		sl.Clock.Advance(day)
		sl.AuditTable.Reset()
		sl.seal()
	}
	assert.Equal(t, []int{sl.AuditTable.Reads(), sl.AuditTable.Writes()}, []int{shards + 2, 2}, "reads and writes")
}

func TestALateRecordIsListedInTheWindowThatVerifyNames(t *testing.T) {
	sl := logOn(storetest.New(t))
	sl.days(1, 1, 1)
	late := sl.writeAt(start.Add(time.Minute), Record{Agent: "late"})
	problem := sl.verify(Inserted).Problems[0]
	assert.Strings(t, ids(sl.list(Filter{Agent: "late"})))
	assert.Strings(t, ids(sl.list(Filter{Agent: "late", Since: problem.From, Until: problem.To})), late.Call)
	assert.Equal(t, len(sl.list(Filter{})), 2, "rows without a filter")
	sl.remove(append(sl.seals(), headKey)...)
	sl.Clock.Advance(time.Minute)
	sl.seal() // A new chain covers it, and has an index of its own.
	assert.Strings(t, ids(sl.list(Filter{Agent: "late"})), late.Call)
}

func TestReopenedWindowsAndAReplacedChainAreIndexedAgain(t *testing.T) {
	sl := logOn(storetest.New(t))
	sl.Clock.Advance(time.Hour)
	sl.days(1, 1, 1)
	sl.Clock.Set(start)
	for want, step := range []func(){
		func() {}, // The rewind is due.
		func() { sl.seal() },
		func() { sl.Clock.Advance(2 * day); sl.seal() },
		func() {
			sl.remove(append(sl.seals(), headKey)...)
			sl.writeAt(start.Add(time.Minute), Record{Agent: "sought"})
			sl.seal()
		},
	} {
		if want < 3 {
			sl.write(Record{Agent: "sought"})
		}
		step()
		assert.Equal(t, sl.listsAsScanned(Filter{Agent: "sought"}), want+1, "rows")
	}
}

func TestAnEditedIndexHidesNothing(t *testing.T) {
	for name, tamper := range map[string]func(sl *sealedLog, s, other *segment){
		"an emptied part": func(sl *sealedLog, s, _ *segment) {
			sl.edit(s.partKey(0), func(item *store.Item) { item.Value = item.Value[:64] })
		},
		"another segment's part": func(sl *sealedLog, s, other *segment) {
			sl.edit(s.partKey(0), func(item *store.Item) {
				item.Value = assert.Must(sl.AuditTable.Get(sl.Context(), other.partKey(0))).Value
			})
		},
		"a removed part":          func(sl *sealedLog, s, _ *segment) { sl.remove(s.partKey(0)) },
		"a segment without parts": func(sl *sealedLog, s, _ *segment) { sl.edit(s.key(), replace(`"parts"`, `"other"`)) },
	} {
		sl := logOn(storetest.New(t))
		sl.write(Record{Agent: "sought"})
		sl.Clock.Advance(day)
		sl.days(2, 1, 1)
		segments := sl.segments()
		tamper(sl, segments[0], segments[1])
		assert.Equal(t, len(sl.list(Filter{Agent: "sought"})), 1, name)
	}
}

func TestAFailingIndexStopsNeitherSealingNorListing(t *testing.T) {
	sl := logOn(storetest.New(t))
	sl.AuditTable.Fail(func(_ storetest.Op, key store.Key) error {
		return map[bool]error{true: storetest.ErrDown}[key.Partition == segmentPartition]
	})
	sl.days(2, 1, 2)
	assert.Equal(t, sl.verify().Records, 4, "sealed")
	assert.Equal(t, sl.listsAsScanned(Filter{Agent: "agent1"}), 2, "rows")
}

func TestEverySpellingOfANameHasOneKey(t *testing.T) {
	for _, letters := range unicode.CaseRanges {
		for c := rune(letters.Lo); c <= rune(letters.Hi); c++ {
			if fold(c) != fold(unicode.SimpleFold(c)) || fold(c) != fold(unicode.ToLower(c)) {
				t.Errorf("%U folds apart from its other cases", c)
			}
		}
	}
}

func TestPostingsSurviveTheirEncoding(t *testing.T) {
	var postings []posting
	for i := range maxCells + 1 {
		postings = append(postings, posting{1, cell(100 + i)}, posting{IndexKey(2 + i%5000), cell(100 + i*i)})
	}
	want := append(slices.DeleteFunc(slices.Clone(postings), func(p posting) bool { return p.key == 1 }), posting{1, everyCell})
	parts, found := encodePostings(postings, 96), map[posting]bool{}
	for n, part := range parts {
		decoded, ok := decodePostings(part, 96, func(key IndexKey) bool { return partOf(key, len(parts)) == n })
		assert.Equal(t, ok && len(part) < 2*partBytes, true, "sound and small")
		for _, p := range decoded {
			found[p] = true
		}
	}
	if len(found) != len(want) || slices.ContainsFunc(want, func(p posting) bool { return !found[p] }) {
		t.Errorf("%d postings of %d", len(found), len(want))
	}
}

func FuzzPostings(f *testing.F) {
	f.Add(encodePostings([]posting{{1, 2}, {1, 700}, {3, everyCell}}, 0)[0])
	f.Fuzz(func(t *testing.T, part []byte) {
		if postings, ok := decodePostings(part, 0, func(IndexKey) bool { return true }); len(postings) > len(part) || ok && len(part) > 0 && len(postings) == 0 {
			t.Errorf("%d bytes gave %d postings, sound: %t", len(part), len(postings), ok)
		}
	})
}

// BenchmarkIndex gives the cost that docs/audit.md states, from a day of 5,000 agents with the job run every five minutes.
func BenchmarkIndex(b *testing.B) {
	for _, load := range []struct {
		perWindow int
		callers   string
	}{{58, "agents"}, {58, "people"}, {580, "agents"}, {580, "people"}} {
		perWindow := load.perWindow
		b.Run(fmt.Sprint(perWindow*288, " a day by ", load.callers), func(b *testing.B) {
			for b.Loop() {
				sl, random := logOn(storetest.New(b)), rand.New(rand.NewPCG(1, 2))
				sl.Clock.Set(start.Truncate(day))
				m := sl.metered()
				for range 288 {
					for range perWindow {
						agent := random.IntN(5000)
						r := Record{Tenant: fmt.Sprint(agent / 10), Agent: fmt.Sprint(agent)}
						if load.callers == "people" {
							r.Person, r.Issuer, r.Subject = r.Agent, "https://idp", r.Agent
						}
						sl.write(r)
						sl.Clock.Advance(Window / time.Duration(perWindow))
					}
					sl.seal()
				}
				sl.Clock.Advance(Window)
				sl.seal()
				sl.Clock.Advance(2 * day)
				kept := 0
				for _, s := range sl.segments() {
					for n := range s.Parts {
						kept += billedSize(assert.OK(sl.AuditTable.Get(sl.Context(), s.partKey(n)))(b)) + 100
					}
				}
				records := float64(288 * perWindow)
				b.ReportMetric(1e6*float64(m.indexWrites)/records, "puts/million")
				b.ReportMetric(1e6*float64(m.indexUnits)/records, "units/million")
				b.ReportMetric(float64(kept)/records, "B-kept/record")
			}
		})
	}
}
