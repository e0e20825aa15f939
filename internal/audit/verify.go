package audit

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"mcpgate/internal/store"
)

// A ProblemKind says what is wrong with a stretch of the log.
type ProblemKind string

// The kinds of problem.
const (
	Altered     ProblemKind = "altered"
	Removed     ProblemKind = "removed"
	Inserted    ProblemKind = "inserted" // or late: the two cannot be told apart
	SealMissing ProblemKind = "seal_missing"
	SealAltered ProblemKind = "seal_altered"
	SealOverdue ProblemKind = "seal_overdue"
	SealEarly   ProblemKind = "seal_early"
)

const (
	maxProblems = 1000
	maxUnsealed = 50_000
)

// A Problem is one finding of Verify.
type Problem struct {
	Kind    ProblemKind `json:"kind"`
	From    time.Time   `json:"from"`
	To      time.Time   `json:"to"`
	Records int         `json:"records,omitzero"` // at least this many are affected
	Message string      `json:"message"`          // a sentence that names the window
}

// A Verification is what Verify found.
type Verification struct {
	// Intact means that the check reached the end of the log and found no problem.
	Intact bool `json:"intact"`
	// NothingChecked means that no record was compared with a seal, so Intact vouches for none.
	NothingChecked bool      `json:"nothing_checked,omitzero"`
	Problems       []Problem `json:"problems"`
	// ClockFaults are no problems: the records in them are checked like any others.
	ClockFaults []ClockFault `json:"clock_faults,omitempty"`
	// Resume is set if the check stopped early, at a deadline or after many problems. Verify again since then.
	Resume time.Time `json:"resume,omitzero"`

	Status  Status `json:"status"`
	Seals   int    `json:"seals"`
	Records int    `json:"records"` // compared with a seal
	Expired int    `json:"expired"` // sealed, and since expired or about to

	Unsealed       int  `json:"unsealed"`                 // records written after Status.Through
	UnsealedCapped bool `json:"unsealed_capped,omitzero"` // there are more than were counted
	Future         int  `json:"future,omitzero"`          // records dated in the future, sealed or not
}

// Verify compares the records written since a time, or all if it is zero, with their seals.
func (s *Sealer) Verify(ctx context.Context, since time.Time) (Verification, error) {
	key, err := s.signer(ctx)
	if err != nil {
		return Verification{}, err
	}
	// The chain's end is read first and the records last, so that a sealer at work raises no alarm.
	end, err := s.Log.chainEnd(ctx, key)
	if err != nil {
		return Verification{}, err
	}
	if since.IsZero() {
		if since, err = s.Log.earliestRecordTime(ctx, end.newest); err != nil {
			return Verification{}, err
		}
		since = quarter(since.Add(-1), 0) // Before the oldest seal, which may not be the first.
	}
	v := verifier{log: s.Log, key: key, newest: end.newest, checkedThrough: s.Log.clamp(since).Truncate(Window).UTC()}
	if back, due := s.Log.dueRewind(end.newest); due {
		v.pending = &back
		v.result.ClockFaults = append(v.result.ClockFaults, back.fault())
	}
	if err := v.run(ctx, end.head); err != nil {
		return Verification{}, fmt.Errorf("verify the audit log: %w", err)
	}
	v.result.Status = s.status(v.last)
	v.result.Intact = len(v.result.Problems) == 0 && v.result.Resume.IsZero()
	v.result.NothingChecked = v.result.Records == 0
	return v.result, nil
}

type verifier struct {
	log     *Log
	key     signer
	newest  *seal   // when the check began
	pending *rewind // one that is due, and not yet made
	// hold is set by the sealer that makes that rewind. It gets the records that each early seal covers.
	hold func(start time.Time, sealed []entry) error

	since, started time.Time
	records        *stream
	result         Verification
	err            error

	generation     int
	checkedThrough time.Time // all before it is checked, or was not asked for
	last           *seal     // the newest good seal so far
	damaged        bool      // a bad seal has followed it, which explains the gap
}

func (v *verifier) failure() error { return errors.Join(v.err, v.records.err) }

func (v *verifier) stopped() bool { return v.failure() != nil || !v.result.Resume.IsZero() }

// run checks each window against the last generation that sealed it.
func (v *verifier) run(ctx context.Context, head store.Item) error {
	horizon := v.log.horizon(v.newest)
	v.records = v.log.stream(ctx, between(v.checkedThrough, horizon))
	defer v.records.stop()
	v.since, v.started = v.checkedThrough, v.log.Now()
	if v.newest != nil {
		for i, back := range v.newest.Rewinds {
			v.generation = back.Generation
			end := slices.MinFunc(v.newest.Rewinds[i:], func(a, b rewind) int { return a.From.Compare(b.From) }).From
			if v.checkGeneration(ctx, end); v.stopped() {
				return v.failure()
			}
			v.checkGap(end, back.Expires)
			v.checkRewind(ctx, back)
		}
		v.generation = v.newest.nextGeneration()
	}
	if v.checkGeneration(ctx, horizon); v.stopped() {
		return v.failure()
	}
	if v.newest != nil && !v.passExpired(ctx, v.newest.Through) {
		return v.failure()
	}
	if err := v.checkHead(ctx, head); err != nil {
		return err
	}
	if v.hold == nil {
		v.checkUnsealed(ctx, horizon)
	}
	return v.failure()
}

// checkGeneration checks the windows before end against the seals of the generation at hand.
func (v *verifier) checkGeneration(ctx context.Context, end time.Time) {
	if !end.After(v.checkedThrough) {
		return
	}
	for item, err := range v.seals(ctx) {
		if v.err = errors.Join(v.err, err); v.stopped() {
			return
		}
		s := v.key.verified(item)
		if s != nil && v.madeMeanwhile(s) {
			return
		}
		// A rewind must hold every window, so it cannot stop halfway.
		if v.hold == nil && (len(v.result.Problems) >= maxProblems || v.result.Seals > 0 && nearDeadline(ctx)) {
			v.result.Resume = v.checkedThrough
			return
		}
		if s != nil && !v.passExpired(ctx, earlier(s.From, end)) {
			return
		}
		switch {
		case s != nil && (s.isRewind() || !s.From.Before(end)):
			v.checkGap(end, s.PreviousExpires)
			return
		case s != nil && s.Through.After(end): // Its records were sealed again.
			v.checkGap(s.From, s.PreviousExpires)
			v.expectNone(end)
			v.checkedThrough = end
			return
		}
		v.check(item, s)
	}
}

// passExpired reads on through the expired records before end, where no seal is left to check. It is false if time ran out.
func (v *verifier) passExpired(ctx context.Context, end time.Time) bool {
	for ; v.records.amongExpired(end); v.records.advance() {
		if reached := keyTime(v.records.next.Sort).Truncate(Window); v.hold == nil && reached.After(v.checkedThrough) && nearDeadline(ctx) {
			v.result.Resume = reached
			return false
		}
	}
	return true
}

// madeMeanwhile reports whether a seal may cover records that the stream has passed. Those up
// to the newest were made before, even if the sealer's clock says otherwise.
func (v *verifier) madeMeanwhile(s *seal) bool {
	return s.follows(v.newest) && (s.isRewind() || s.Made.After(v.started) && s.Through.After(v.started.Add(-SealDelay)))
}

// seals yields the generation at hand, from the seal that covers the first unchecked window.
func (v *verifier) seals(ctx context.Context) iter.Seq2[store.Item, error] {
	prefix, start := generationPrefix(v.generation), sealKey(v.generation, v.checkedThrough).Sort
	return func(yield func(store.Item, error) bool) {
		// The later seals are read first. Otherwise a sealer at work could add one whose predecessor then seems to be missing.
		rest := partitionReader{unread: store.Range{Partition: chainPartition, From: start, To: generationPrefix(v.generation + 1), Limit: maxBatch}, prefix: prefix}
		if err := rest.read(ctx, v.log.Table); err != nil {
			yield(store.Item{}, err)
			return
		}
		first, err := v.log.Table.Query(ctx, store.Range{Partition: chainPartition, From: prefix, To: start, Descending: true, Limit: 1})
		if err != nil {
			yield(store.Item{}, err)
			return
		}
		rest.buffer = append(first, rest.buffer...)
		m := mergedReader{table: v.log.Table, readers: []partitionReader{rest}}
		m.each(ctx, yield)
	}
}

// checkRewind checks the seal that ended a generation, from which the next one follows.
func (v *verifier) checkRewind(ctx context.Context, back rewind) {
	v.last, v.damaged = nil, false
	if !back.To.After(v.since) {
		return
	}
	v.result.ClockFaults = append(v.result.ClockFaults, back.fault())
	item, err := v.log.Table.Get(ctx, sealKey(back.Generation, back.To))
	switch v.last = v.key.verified(item); {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		v.err = err
	case v.last != nil:
		v.addFindings(v.last)
	case back.Expires.After(v.sweptThrough()):
		v.report(SealMissing, back.From, back.To, 0, "the seal that reopened these windows is gone or altered")
	}
}

// check takes the chain's next item, and the seal in it if that is genuine.
func (v *verifier) check(item store.Item, s *seal) {
	if s == nil {
		from := sealTime(item.Sort)
		v.report(SealAltered, from, from.Add(Window), 0, "the seal that starts here was altered, or signed with another key")
		v.damaged = true
		return
	}
	if v.last != nil && s.From.Before(v.last.Through) || v.last != nil && s.From.Equal(v.last.Through) && s.Previous != v.last.mac {
		v.report(SealAltered, s.From, s.Through, 0, "the seal does not follow from the one before it")
	}
	v.checkGap(s.From, s.PreviousExpires)
	v.last, v.damaged = s, false
	if !s.Through.After(v.checkedThrough) {
		return
	}
	v.addFindings(s)
	v.expectNone(s.Through.Add(-Window))
	v.compare(s.Through.Add(-Window), s.Groups)
	v.checkedThrough = s.Through
	v.result.Seals++
}

// checkGap checks a stretch up to end that has no seals. That is in order only if the last of them has expired.
func (v *verifier) checkGap(end, expires time.Time) {
	if !end.After(v.checkedThrough) {
		return
	}
	if !expires.After(v.sweptThrough()) {
		v.expectNone(end) // A seal outlives its records.
	} else {
		count := 0
		for range v.records.before(end) {
			count++
		}
		if !v.damaged {
			v.report(SealMissing, v.checkedThrough, end, count, fmt.Sprintf("seals are missing, so nothing vouches for the %s here", recordCount(count)))
		}
	}
	v.checkedThrough = end
}

func (v *verifier) checkHead(ctx context.Context, item store.Item) (err error) {
	if item.Version == "" && v.last != nil { // The first run may have begun meanwhile.
		if item, err = v.log.head(ctx); err != nil || v.key.verified(item) != nil {
			return err
		}
	}
	switch head := v.key.verified(item); {
	case head != nil && head.follows(v.last):
		v.checkGap(head.Through, head.Expires)
		v.last = head
	case head == nil && item.Version != "":
		v.report(SealAltered, v.checkedThrough, v.log.Now(), 0, "the head of the chain was altered, or signed with another key")
	case head == nil && v.last != nil:
		v.report(SealMissing, v.checkedThrough, v.log.Now(), 0, "the head of the chain is gone, and the newest seals may be too")
	}
	return nil
}

func (v *verifier) report(kind ProblemKind, from, to time.Time, records int, what string) {
	v.add(newProblem(kind, from, to, records, what))
}

func (v *verifier) add(problems ...Problem) {
	v.result.Problems = append(v.result.Problems, problems...)
}

func (v *verifier) knows(p Problem) bool {
	return slices.ContainsFunc(v.result.Problems, func(known Problem) bool { return known.Message == p.Message })
}

// addFindings reports what the sealer found, unless that was not asked for or another rewind has repeated it.
func (v *verifier) addFindings(s *seal) {
	for _, p := range s.findings() {
		if p.To.After(v.since) && !v.knows(p) {
			v.add(p)
		}
	}
}

// findings are the problems that the sealer found.
func (s *seal) findings() []Problem {
	if !s.HeadLost {
		return s.Findings
	}
	return append(slices.Clone(s.Findings), newProblem(SealMissing, earlier(s.From, s.Through), later(s.From, s.Through), 0,
		"the head of the chain was gone when this was sealed, so seals may have been removed and their windows sealed anew"))
}
