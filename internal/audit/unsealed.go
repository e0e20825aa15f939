package audit

import (
	"context"
	"errors"
	"time"

	"mcpgate/internal/store"
)

// checkUnsealed counts the records after the last seal, and checks those among them that are held.
func (v *verifier) checkUnsealed(ctx context.Context, horizon time.Time) {
	now := v.log.Now()
	if oldest, ok := v.records.window(now.Add(-overdueAfter)); ok {
		v.report(SealOverdue, oldest, now, 0, "records are long unsealed: the seal job has not run, or its seals were removed")
	}
	var held []heldWindow
	if v.last != nil {
		held = v.last.Held[len(v.last.heldBefore(v.since)):]
	}
	for _, h := range held {
		sealedEarly, err := v.log.loadMembers(ctx, h)
		if v.err = errors.Join(v.err, err); v.stopped() {
			return
		}
		found := v.countUnsealed(h.Start.Add(Window), sealedEarly)
		if v.result.UnsealedCapped {
			return // The sealer checks the rest as it comes to them.
		}
		v.add(h.problems(found, now)...)
		v.result.Records += h.Count
	}
	v.countUnsealed(horizon, nil)
}

// countUnsealed reads the records before end, and returns those that were sealed early.
func (v *verifier) countUnsealed(end time.Time, sealedEarly members) (found []entry) {
	for item := range v.records.before(end) {
		v.countFuture(item)
		if e := entryOf(item); sealedEarly.has(e) {
			found = append(found, e)
			continue
		}
		if written := keyTime(item.Sort); written.Before(v.reopenedTo()) && store.InFuture(written, v.log.Now()) {
			// The fast clock had passed this window when it sealed it, and the right one has not reached it.
			if p := changeProblem(Inserted, written.Truncate(Window), 1); !v.knows(p) {
				v.add(p)
			}
		}
		if v.result.UnsealedCapped = v.result.Unsealed >= maxUnsealed; v.result.UnsealedCapped {
			break
		}
		v.result.Unsealed++
	}
	return found
}

// reopenedTo returns the end of the windows that were last sealed early, or zero.
func (v *verifier) reopenedTo() time.Time {
	if v.pending != nil || v.newest == nil || len(v.newest.Rewinds) == 0 {
		return time.Time{}
	}
	return v.newest.Rewinds[len(v.newest.Rewinds)-1].To
}

func (v *verifier) countFuture(item store.Item) {
	if store.InFuture(keyTime(item.Sort), v.started) {
		v.result.Future++
	}
}
