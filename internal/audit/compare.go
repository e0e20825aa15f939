package audit

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"mcpgate/internal/store"
)

// expectNone reports each window before end that has records.
func (v *verifier) expectNone(end time.Time) {
	for start, ok := v.records.window(end); ok; start, ok = v.records.window(end) {
		v.compare(start, nil)
	}
}

// A difference is how one shard of a window departs from its seal.
type difference struct {
	count   int
	keys    uint32
	changed bool
}

// compare reads a window's records, and reports how they differ from the sealed groups.
func (v *verifier) compare(start time.Time, sealed []classDigest) {
	found, mixed := v.readWindow(start, sealed)
	var altered, removed, inserted int
	for _, d := range v.differences(sealed, found) {
		switch {
		case d.count < 0:
			removed -= d.count
		case d.count > 0:
			inserted += d.count
		case d.keys != 0:
			removed, inserted = removed+1, inserted+1
		case d.changed:
			altered++
		}
	}
	if altered > 0 {
		v.add(changeProblem(Altered, start, altered))
	}
	if removed > 0 {
		v.add(changeProblem(Removed, start, removed))
	}
	switch {
	case inserted == 0:
	case mixed:
		v.report(SealEarly, start, start.Add(Window), inserted, "sealed by a clock that was then set back, and so many records have joined those that the seal covers that it cannot be checked")
	case v.mayBeJoined(start): // Records may join it, but no choice of them leaves what was sealed.
		v.add(changeProblem(Altered, start, 1))
	default:
		v.add(changeProblem(Inserted, start, inserted))
	}
}

// reopened reports whether a window was sealed early, and awaits the rewind.
func (v *verifier) reopened(start time.Time) bool {
	return v.pending != nil && !start.Before(v.pending.From)
}

// mayBeJoined reports whether a reopened window's time has come.
func (v *verifier) mayBeJoined(start time.Time) bool {
	return v.reopened(start) && !store.InFuture(start, v.log.Now())
}

// readWindow digests the records that a window's seal must cover. mixed means that others could not be told from them.
func (v *verifier) readWindow(start time.Time, sealed []classDigest) (_ []classDigest, mixed bool) {
	var digest windowDigest
	var all []entry
	for item := range v.records.before(start.Add(Window)) {
		v.countFuture(item)
		if v.reopened(start) {
			all = append(all, entryOf(item))
		} else {
			digest.add(entryOf(item))
		}
	}
	if len(all) == 0 {
		return digest.sum(), false
	}
	covered, mixed := withoutJoined(all, sealed)
	if v.mayBeJoined(start) {
		v.result.Unsealed += len(all) - len(covered)
		all = covered
	} else {
		mixed = false
	}
	for _, e := range all {
		digest.add(e)
	}
	if v.hold != nil && len(covered) > 0 && v.failure() == nil {
		v.err = v.hold(start, covered)
	}
	return digest.sum(), mixed
}

// differences leaves out each class that has begun to expire.
func (v *verifier) differences(sealed, found []classDigest) map[string]difference {
	now, sweptThrough := v.log.Now().Unix(), v.sweptThrough().Unix()
	expired, digests := map[recordClass]bool{}, map[recordClass][]byte{}
	byShard := map[string]difference{}
	for _, g := range sealed {
		whole := func(f classDigest) bool { return f.Class == g.Class && f.Count >= g.Count }
		if g.Expires != 0 && (g.Expires <= now || g.Expires <= sweptThrough && !slices.ContainsFunc(found, whole)) {
			expired[g.Class] = true
			v.result.Expired += g.Count
			continue
		}
		d := byShard[g.Class.Shard]
		byShard[g.Class.Shard], digests[g.Class] = difference{count: d.count - g.Count, keys: d.keys ^ g.Keys}, g.Digest
		v.result.Records += g.Count
	}
	for _, g := range slices.DeleteFunc(found, func(g classDigest) bool { return expired[g.Class] }) {
		d := byShard[g.Class.Shard]
		byShard[g.Class.Shard] = difference{d.count + g.Count, d.keys ^ g.Keys, d.changed || !bytes.Equal(g.Digest, digests[g.Class])}
	}
	return byShard
}

// sweptThrough is the time up to which items of the generation at hand may have expired: a fast clock expires them early.
func (v *verifier) sweptThrough() time.Time {
	now := v.log.Now()
	if fastest := v.newest.fastestClock(v.generation); store.InFuture(fastest, now) {
		return fastest.Add(Window) // The clock ran on after its last seal.
	}
	return now
}

func changeProblem(kind ProblemKind, window time.Time, records int) Problem {
	what := fmt.Sprintf("at least %s %s", recordCount(records), kind)
	if kind == Inserted {
		what += ", or written too late to be sealed"
	}
	return newProblem(kind, window, window.Add(Window), records, what)
}

func newProblem(kind ProblemKind, from, to time.Time, records int, what string) Problem {
	from, to = from.UTC(), to.UTC()
	message := fmt.Sprintf("%s to %s: %s", from.Format(time.RFC3339), to.Format(time.RFC3339), what)
	return Problem{Kind: kind, From: from, To: to, Records: records, Message: message}
}

func recordCount(records int) string {
	if records == 1 {
		return "1 record"
	}
	return fmt.Sprintf("%d records", records)
}
