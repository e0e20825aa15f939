package audit

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"mcpgate/internal/store"
)

// A clock that runs fast seals windows before their time, and once it is corrected, honest records are
// filed in them. The sealer then signs a rewind: a seal that ends before it starts. The chain goes on from
// there in its next generation, and seals those windows again. What the early seals covered is held (held.go).
//
// The evidence is a signed seal that is dated in the future, or this process's memory of its own writes.
// Someone who can only write to the table can make neither.

const (
	// These keep a seal within one item.
	maxRewinds  = 100
	maxHeld     = 2000
	maxFindings = 100
)

// A rewind is listed by every later seal, until the seal that made it expires.
type rewind struct {
	Generation int       `json:"generation"` // the one that it ended
	From       time.Time `json:"from"`       // the windows that it reopened
	To         time.Time `json:"to"`
	Clock      time.Time `json:"clock"`   // the date of the last early seal
	Noticed    time.Time `json:"noticed"` // the date of the rewind
	Expires    time.Time `json:"expires"`
}

// A ClockFault is a stretch of the log that was sealed by a clock that was then set back.
type ClockFault struct {
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	Message string    `json:"message"`
}

func (r rewind) fault() ClockFault {
	format := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	return ClockFault{r.From, r.To, fmt.Sprintf("%s to %s: sealed by a clock that read %s and was then set back, as seen at %s; these windows take records until they are sealed again",
		format(r.From), format(r.To), format(r.Clock), format(r.Noticed))}
}

// dueRewind returns the rewind that the chain needs, if it does. That reopens no more than
// could be unsealed anyway, between two runs of the job.
func (l *Log) dueRewind(newest *seal) (_ rewind, due bool) {
	if newest == nil {
		return rewind{}, false
	}
	now, from := l.Now().UTC(), newest.Through
	if store.InFuture(newest.Made, now) {
		from = earlier(from, now.Add(-SealDelay-Window).Truncate(Window))
	}
	if late := l.lateWrite.Load(); late != 0 {
		from = earlier(from, time.Unix(0, late).UTC().Truncate(Window))
	}
	return rewind{Generation: newest.nextGeneration(), From: from, To: newest.Through, Clock: newest.Made, Noticed: now}, from.Before(newest.Through)
}

// noteWrite remembers the first record that this process files in a window that it knows to be sealed.
func (l *Log) noteWrite(t time.Time) {
	if t.UnixNano() < l.sealedThrough.Load() {
		l.lateWrite.CompareAndSwap(0, t.UnixNano())
	}
}

// rewindIfDue reopens the windows that were sealed early. Nothing reads their first seals afterwards, so
// the rewind keeps whatever is wrong with them.
func (r *sealRun) rewindIfDue(ctx context.Context) error {
	back, due := r.log.dueRewind(r.newest)
	if !due {
		return nil
	}
	next := r.successor(back.From)
	if len(next.Rewinds) >= maxRewinds {
		return fmt.Errorf("the clock was set back %d times; see that all instances agree on the time", maxRewinds)
	}
	v := verifier{log: r.log, key: r.key, newest: r.newest, checkedThrough: back.From, pending: &back}
	v.hold = func(start time.Time, sealed []entry) error {
		if len(next.Held) >= maxHeld {
			return fmt.Errorf("over %d windows with records are dated in the future; see that this clock is right", maxHeld)
		}
		next.Held = append(next.Held, holdWindow(start, sealed))
		return r.log.saveMembers(ctx, start, sealed, next.Expires)
	}
	if err := v.run(ctx, r.head); err != nil {
		return err
	}
	slices.SortFunc(next.Held, func(a, b heldWindow) int { return a.Start.Compare(b.Start) })
	back.Expires = next.Expires
	next.Rewinds, next.Findings = append(next.Rewinds, back), v.result.Problems[:min(len(v.result.Problems), maxFindings)]
	if err := r.extend(ctx, next); err != nil {
		return err
	}
	cmp.Or(r.log.Logger, slog.Default()).WarnContext(ctx, "the clock was set back", "detail", back.fault().Message)
	return nil
}

// fastestClock returns the latest date that a seal is known to have had, from one generation on.
func (s *seal) fastestClock(generation int) (latest time.Time) {
	if s == nil {
		return latest
	}
	for _, r := range s.Rewinds {
		if r.Generation >= generation {
			latest = later(latest, r.Clock)
		}
	}
	return later(latest, s.Made)
}

// horizon is later than any record. A clock can be a day fast and leave no seal to tell of it, and
// the rest of a quarter costs no further query.
func (l *Log) horizon(newest *seal) time.Time {
	now := l.Now()
	latest := earlier(later(now, newest.fastestClock(0)), now.AddDate(maxYears, 0, 0))
	return quarter(latest.Add(24*time.Hour), 1).Add(-1)
}

// ClockWarning says in a sentence that the log holds times in the future, or is "".
func (s Status) ClockWarning() string {
	if s.ClockAhead.IsZero() {
		return ""
	}
	return "The audit log was sealed by a clock that read " + s.ClockAhead.UTC().Format(time.RFC3339) +
		", which is in the future. Either that clock was fast or this one is slow. Records keep the dates that they were given."
}
