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

// start is twenty minutes before a quarter ends, so that most tests cross into another's partitions.
var start = time.Date(2027, 3, 31, 23, 40, 0, 0, time.UTC)

// A sealedLog is a Log and its Sealer, on a clock that begins at start.
type sealedLog struct {
	*storetest.Base
	log       *Log
	sealer    *Sealer
	retention time.Duration
}

func logOn(base *storetest.Base) *sealedLog {
	base.Clock.Set(start)
	sl := &sealedLog{Base: base, retention: 30 * day}
	sl.log = &Log{Table: sl.AuditTable, Now: sl.Clock.Now, Logger: slog.New(slog.DiscardHandler)}
	sl.sealer = &Sealer{Log: sl.log, Key: func(context.Context) ([]byte, error) { return []byte("the key"), nil }}
	sl.log.SealKey = sl.sealer.Key
	return sl
}

func onEachStore(t *testing.T, test func(*sealedLog)) {
	storetest.Each(t, func(_ *testing.T, base *storetest.Base) { test(logOn(base)) })
}

func (sl *sealedLog) write(r Record) *Record {
	sl.Helper()
	assert.NoError(sl, sl.log.Write(sl.Context(), &r, sl.retention))
	return &r
}

// writeAt writes as an instance does whose clock says t.
func (sl *sealedLog) writeAt(t time.Time, r Record) *Record {
	sl.Helper()
	other := Log{Table: sl.AuditTable, Now: func() time.Time { return t }}
	assert.NoError(sl, other.Write(sl.Context(), &r, sl.retention))
	return &r
}

func call(outcome string) Record {
	return Record{Action: "mcp:call:github:get", Tenant: "acme", Server: "github", Tool: "github__get", Name: "get", Outcome: outcome}
}

func (sl *sealedLog) list(filter Filter) (records []Record) {
	sl.Helper()
	for r, err := range sl.log.All(sl.Context(), filter) {
		assert.NoError(sl, err)
		records = append(records, r)
	}
	return records
}

func (sl *sealedLog) seal() SealReport {
	sl.Helper()
	report, err := sl.sealer.Seal(sl.Context(), sl.retention)
	assert.NoError(sl, err)
	return report
}

func (sl *sealedLog) verify(want ...ProblemKind) Verification {
	sl.Helper()
	v, err := sl.sealer.Verify(sl.Context(), time.Time{})
	assert.NoError(sl, err)
	var got []ProblemKind
	for _, p := range v.Problems {
		got = append(got, p.Kind)
	}
	if !slices.Equal(got, want) || v.Intact != (len(want) == 0) {
		sl.Fatalf("verification %+v, want problems %v", v, want)
	}
	return v
}

func (sl *sealedLog) remove(keys ...store.Key) {
	sl.Helper()
	for _, key := range keys {
		assert.NoError(sl, sl.AuditTable.Delete(sl.Context(), key, store.Always))
	}
}

func (sl *sealedLog) edit(key store.Key, change func(*store.Item)) {
	sl.Helper()
	item, err := sl.AuditTable.Get(sl.Context(), key)
	assert.NoError(sl, err)
	change(&item)
	_, err = sl.AuditTable.Put(sl.Context(), item, store.Always)
	assert.NoError(sl, err)
}

func ids(records []Record) (calls []string) {
	for _, r := range records {
		calls = append(calls, r.Call)
	}
	return calls
}
