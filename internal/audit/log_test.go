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
	onEachStore(t, func(sl *sealedLog) {
		ctx, cancel := context.WithCancel(sl.Context())
		cancel()
		r := call(OutcomeOK)
		r.Arguments = []byte(`{"n":9007199254740993,"s":"\ud800"}`)
		assert.NoError(sl, sl.log.Write(ctx, &r, day))
		if sl.AuditTable.Writes() != 1 || sl.AuditTable.Reads() != 0 {
			sl.Errorf("%d writes and %d reads", sl.AuditTable.Writes(), sl.AuditTable.Reads())
		}
		forged := r
		forged.Outcome = OutcomeToolError
		if err := sl.log.Write(sl.Context(), &forged, day); !errors.Is(err, store.ErrConflict) {
			sl.Errorf("overwriting gave %v", err)
		}
		got, err := sl.log.Call(sl.Context(), r.Call)
		assert.NoError(sl, err)
		assert.Equal(sl, got, []Record{r})
		sl.Clock.Advance(day)
		for _, id := range []string{r.Call, "", "nonsense", strings.Repeat("z", 24), strings.Repeat("0", 24)} {
			if _, err := sl.log.Call(sl.Context(), id); !errors.Is(err, store.ErrNotFound) {
				sl.Errorf("call %q gave %v", id, err)
			}
		}
	})
}

func TestLostWriteIsLoggedWhole(t *testing.T) {
	sl := logOn(storetest.New(t))
	var logged bytes.Buffer
	sl.log.Logger = slog.New(slog.NewJSONHandler(&logged, nil))
	sl.AuditTable.Fail(storetest.Down)
	r := call(OutcomeOK)
	if err := sl.log.Write(sl.Context(), &r, day); !errors.Is(err, storetest.ErrDown) {
		t.Fatalf("got %v", err)
	}
	var line struct {
		Message string `json:"msg"`
		Record  string `json:"record"`
	}
	assert.NoError(sl, wire.Unmarshal(logged.Bytes(), &line))
	if line.Message != "audit write lost" || line.Record != string(wire.MustMarshal(r)) {
		t.Errorf("logged %s", &logged)
	}
}

func TestNoRecordIsTooLargeOrTooOddToStore(t *testing.T) {
	sl := logOn(storetest.New(t))
	huge := strings.Repeat("\x00é", 150<<10)
	sl.write(Record{Tool: huge, Run: huge, Targets: slices.Repeat([]string{huge[:999]}, 500), Arguments: wire.Quote(huge)})
	sl.write(Record{Tool: "\xff", Arguments: []byte(`{"cut short`)})
	got := sl.list(Filter{})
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
	sl := logOn(storetest.New(t))
	only := func(prefix string) {
		sl.AuditTable.Fail(func(op storetest.Op, key store.Key) error {
			if op.Writes() && (op != storetest.OpPut || !strings.HasPrefix(key.Partition, prefix)) {
				return errors.New("denied: " + key.Partition)
			}
			return nil
		})
	}
	only("audit#")
	sl.write(call(OutcomeOK))
	only("seal#")
	sl.Clock.Advance(time.Hour)
	if report := sl.seal(); report.Records != 1 {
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
