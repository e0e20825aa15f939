package audit

import (
	"context"
	"testing"
	"time"

	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

// writeBriefly writes records of one shard over as many seconds, to be kept for an hour.
func (sl *sealedLog) writeBriefly(count int) {
	for range count {
		sl.Clock.Advance(time.Second)
		r := Record{Call: "the same shard"}
		assert.NoError(sl, sl.log.Write(sl.Context(), &r, time.Hour))
	}
}

// The retention was shortened for a while, so the expired records lie between live ones.
func TestEveryReaderCrossesExpiredRecords(t *testing.T) {
	onEachStore(t, func(sl *sealedLog) {
		sl.Clock.Advance(time.Hour)
		first := sl.write(call(OutcomeOK))
		sl.writeBriefly(40)
		sl.Clock.Advance(time.Second)
		last := sl.write(Record{Call: "the same shard"})
		sl.Clock.Advance(2 * time.Hour)
		assert.Equal(sl, sl.seal().Records, 2, "sealed")
		assert.Equal(sl, sl.verify().Records, 2, "verified")
		assert.Strings(sl, ids(sl.list(Filter{Since: first.Time})), last.Call, first.Call)
		page := assert.OK(sl.log.Follow(sl.Context(), Filter{Since: first.Time}))(sl)
		assert.Strings(sl, ids(page.Records), first.Call, last.Call)
	})
}

func TestLongWorkStopsAmongExpiredRecords(t *testing.T) {
	sl := logOn(storetest.New(t))
	sl.retention = time.Hour
	sl.writeBriefly(4000) // SQLite passes so many without a stop once in six million times.
	sl.Clock.Advance(Window + SealDelay)
	sl.seal()
	sl.Clock.Advance(2 * time.Hour)
	live := sl.write(call(OutcomeOK))
	sl.Clock.Advance(Window + SealDelay)
	sl.seal()

	filter := Filter{Since: start, OldestFirst: true}
	p := sl.log.newPager(sl.Context(), &filter, keyRange{})
	p.work = maxExamined - 1
	stop := assert.OK(p.fill(sl.Context(), assert.OK(sl.log.rangeOf(sl.Context(), &filter))(t)))(t)
	if filter.Cursor = filter.cursor(stop); stop == "" || stop > timeKey(start.Add(4001*time.Second)) {
		t.Errorf("with its work used up, a page stopped at %q", stop)
	}
	assert.Strings(t, ids(sl.list(filter)), live.Call)

	ctx, cancel := context.WithTimeout(sl.Context(), deadlineMargin)
	defer cancel()
	v := assert.OK(sl.sealer.Verify(ctx, time.Time{}))(t)
	if v.Intact || v.Seals != 0 || v.Resume.Before(start) {
		t.Errorf("close to a deadline: %+v", v)
	}
	if v = assert.OK(sl.sealer.Verify(sl.Context(), v.Resume))(t); !v.Intact || v.Records != 1 {
		t.Errorf("resumed: %+v", v)
	}
}
