package audit

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/text/visible"
)

func TestWriteIsOnePutThatOutlivesItsCaller(t *testing.T) {
	onEachStore(t, func(f *fixture) {
		ctx, cancel := context.WithCancel(f.ctx)
		cancel()
		r := call(OutcomeOK)
		r.Arguments = []byte(`{"n":9007199254740993,"s":"\ud800"}`)
		assert.NoError(f, f.log.Write(ctx, &r, day))
		if f.table.Writes() != 1 || f.table.Reads() != 0 {
			f.Errorf("%d writes and %d reads", f.table.Writes(), f.table.Reads())
		}
		forged := r
		forged.Outcome = OutcomeToolError
		if err := f.log.Write(f.ctx, &forged, day); !errors.Is(err, store.ErrConflict) {
			f.Errorf("overwriting gave %v", err)
		}
		got, err := f.log.Call(f.ctx, r.Call)
		assert.NoError(f, err)
		assert.Equal(f, got, []Record{r})
		f.clock.Advance(day)
		for _, id := range []string{r.Call, "", "nonsense", strings.Repeat("z", 24), strings.Repeat("0", 24)} {
			if _, err := f.log.Call(f.ctx, id); !errors.Is(err, store.ErrNotFound) {
				f.Errorf("call %q gave %v", id, err)
			}
		}
	})
}

func TestLostWriteIsLoggedWhole(t *testing.T) {
	f := newFixture(t)
	var logged bytes.Buffer
	f.log.Logger = slog.New(slog.NewJSONHandler(&logged, nil))
	f.table.Fail(storetest.Down)
	r := call(OutcomeOK)
	if err := f.log.Write(f.ctx, &r, day); !errors.Is(err, storetest.ErrDown) {
		t.Fatalf("got %v", err)
	}
	var line struct {
		Message string `json:"msg"`
		Record  string `json:"record"`
	}
	assert.NoError(f, wire.Unmarshal(logged.Bytes(), &line))
	if line.Message != "audit write lost" || line.Record != string(wire.MustMarshal(r)) {
		t.Errorf("logged %s", &logged)
	}
}

func TestNoRecordIsTooLargeOrTooOddToStore(t *testing.T) {
	f := newFixture(t)
	huge := strings.Repeat("\x00é", 150<<10)
	f.write(Record{Tool: huge, Run: huge, Targets: slices.Repeat([]string{huge[:999]}, 500), Arguments: wire.Quote(huge)})
	f.write(Record{Tool: "\xff", Arguments: []byte(`{"cut short`)})
	got := f.list(Filter{})
	if len(got) != 2 || !got[0].ArgumentsCut || !got[1].ArgumentsCut || !strings.HasSuffix(got[1].Tool, visible.Ellipsis) {
		t.Errorf("listed %.200v", got)
	}
}

func TestIDsSortByTimeAndSpreadOverTheShards(t *testing.T) {
	const perSecond, unitsEach, partitionLimit = 10_000, 2, 1000
	var load [shards]int
	previous := ""
	for i := range perSecond {
		id := NewID(start.Add(time.Duration(i) * time.Millisecond))
		if id <= previous {
			t.Fatalf("%s follows %s", id, previous)
		}
		previous = id
		load[shardOf(id)] += unitsEach
	}
	if hottest := slices.Max(load[:]); hottest > partitionLimit {
		t.Errorf("one partition takes %d write units a second", hottest)
	}
}

func TestOnlyTheSealerWritesUnderItsPrefix(t *testing.T) {
	f := newFixture(t)
	only := func(prefix string) {
		f.table.Fail(func(op storetest.Op, key store.Key) error {
			if op.Writes() && (op != storetest.OpPut || !strings.HasPrefix(key.Partition, prefix)) {
				return errors.New("denied: " + key.Partition)
			}
			return nil
		})
	}
	only("audit#")
	f.write(call(OutcomeOK))
	only("seal#")
	f.clock.Advance(time.Hour)
	if report := f.seal(); report.Records != 1 {
		t.Errorf("sealed %+v", report)
	}
}

func BenchmarkWrite(b *testing.B) {
	log := &Log{Table: storetest.SQLite(b, time.Now).Audit, Now: time.Now}
	r := call(OutcomeOK)
	r.Arguments = wire.Quote(strings.Repeat("a", 500))
	b.ReportAllocs()
	for b.Loop() {
		r.Call = NewID(time.Now())
		if err := log.Write(b.Context(), &r, day); err != nil {
			b.Fatal(err)
		}
	}
}
