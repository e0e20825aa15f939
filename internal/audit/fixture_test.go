package audit

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

const day = 24 * time.Hour

// start is twenty minutes before a quarter ends, so that most tests cross into another's partitions.
var start = time.Date(2027, 3, 31, 23, 40, 0, 0, time.UTC)

type fixture struct {
	*testing.T
	ctx       context.Context
	clock     *storetest.Clock
	table     *storetest.Watched
	log       *Log
	sealer    *Sealer
	retention time.Duration
}

func fixtureOn(t *testing.T, tables store.Tables, clock *storetest.Clock) *fixture {
	clock.Advance(start.Sub(clock.Now()))
	f := &fixture{T: t, ctx: t.Context(), clock: clock, table: storetest.Watch(tables.Audit), retention: 30 * day}
	f.log = &Log{Table: f.table, Now: clock.Now, Logger: slog.New(slog.DiscardHandler)}
	f.sealer = &Sealer{Log: f.log, Key: func(context.Context) ([]byte, error) { return []byte("the key"), nil }}
	return f
}

func newFixture(t *testing.T) *fixture {
	clock := storetest.NewClock()
	return fixtureOn(t, storetest.SQLite(t, clock.Now), clock)
}

func onEachStore(t *testing.T, test func(*fixture)) {
	storetest.Each(t, func(t *testing.T, tables store.Tables, clock *storetest.Clock) { test(fixtureOn(t, tables, clock)) })
}

func (f *fixture) write(r Record) *Record {
	f.Helper()
	assert.NoError(f, f.log.Write(f.ctx, &r, f.retention))
	return &r
}

// writeAt writes as an instance does whose clock says t.
func (f *fixture) writeAt(t time.Time, r Record) *Record {
	f.Helper()
	other := Log{Table: f.table, Now: func() time.Time { return t }}
	assert.NoError(f, other.Write(f.ctx, &r, f.retention))
	return &r
}

func call(outcome string) Record {
	return Record{Action: "mcp:call:github:get", Tenant: "acme", Server: "github", Tool: "github__get", Name: "get", Outcome: outcome}
}

func (f *fixture) list(filter Filter) (records []Record) {
	f.Helper()
	for r, err := range f.log.All(f.ctx, filter) {
		assert.NoError(f, err)
		records = append(records, r)
	}
	return records
}

func (f *fixture) seal() SealReport {
	f.Helper()
	report, err := f.sealer.Seal(f.ctx, f.retention)
	assert.NoError(f, err)
	return report
}

func (f *fixture) verify(want ...ProblemKind) Verification {
	f.Helper()
	v, err := f.sealer.Verify(f.ctx, time.Time{})
	assert.NoError(f, err)
	var got []ProblemKind
	for _, p := range v.Problems {
		got = append(got, p.Kind)
	}
	if !slices.Equal(got, want) || v.Intact != (len(want) == 0) {
		f.Fatalf("verification %+v, want problems %v", v, want)
	}
	return v
}

func (f *fixture) remove(keys ...store.Key) {
	f.Helper()
	for _, key := range keys {
		assert.NoError(f, f.table.Delete(f.ctx, key, store.Always))
	}
}

func (f *fixture) edit(key store.Key, change func(*store.Item)) {
	f.Helper()
	item, err := f.table.Get(f.ctx, key)
	assert.NoError(f, err)
	change(&item)
	_, err = f.table.Put(f.ctx, item, store.Always)
	assert.NoError(f, err)
}

func ids(records []Record) (calls []string) {
	for _, r := range records {
		calls = append(calls, r.Call)
	}
	return calls
}
