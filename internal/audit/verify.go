package audit

import (
	"bytes"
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
	Intact   bool      `json:"intact"`
	Problems []Problem `json:"problems"`
	// Resume is set if the check stopped early, at a deadline or after many problems. Verify again since then.
	Resume time.Time `json:"resume,omitzero"`

	Status  Status `json:"status"`
	Seals   int    `json:"seals"`
	Records int    `json:"records"` // compared with a seal
	Expired int    `json:"expired"` // sealed, and since expired or about to

	Unsealed       int  `json:"unsealed"`                 // records written after Status.Through
	UnsealedCapped bool `json:"unsealed_capped,omitzero"` // there are more than were counted
}

// Verify compares the records written since a time, or all if it is zero, with their seals.
func (s *Sealer) Verify(ctx context.Context, since time.Time) (Verification, error) {
	key, err := s.signer(ctx)
	if err != nil {
		return Verification{}, err
	}
	if since.IsZero() {
		if since, err = s.Log.earliestRecordTime(ctx); err != nil {
			return Verification{}, err
		}
		since = quarter(since.Add(-1), 0) // Before the oldest seal, which may not be the first.
	}
	v := verifier{log: s.Log, key: key, checkedThrough: s.Log.clamp(since).Truncate(Window).UTC()}
	// The head is read first and the records last, so that a sealer at work raises no alarm.
	head, err := s.Log.head(ctx)
	if err != nil {
		return Verification{}, err
	}
	if err := v.run(ctx, head); err != nil {
		return Verification{}, fmt.Errorf("verify the audit log: %w", err)
	}
	v.result.Status = s.status(v.last)
	v.result.Intact = len(v.result.Problems) == 0 && v.result.Resume.IsZero()
	return v.result, nil
}

type verifier struct {
	log     *Log
	key     signer
	records *stream
	result  Verification

	checkedThrough time.Time // all before it is checked, or was not asked for
	last           *seal     // the newest good seal so far
	damaged        bool      // a bad seal has followed it, which explains the gap
}

func (v *verifier) run(ctx context.Context, head store.Item) error {
	seals := v.seals(ctx)
	v.records = v.log.stream(ctx, between(v.checkedThrough, v.log.latestRecordTime()))
	defer v.records.stop()
	// Seals made from here on may cover records that the stream has passed.
	// Those up to the head were made before, even if the sealer's clock says otherwise.
	started, known := v.log.Now(), v.key.verified(head)
	for item, err := range seals {
		if err != nil || v.records.err != nil {
			return errors.Join(err, v.records.err)
		}
		s := v.key.verified(item)
		if s != nil && (known == nil || s.Through.After(known.Through)) && s.Made.After(started) && s.Through.After(started.Add(-SealDelay)) {
			break
		}
		if len(v.result.Problems) >= maxProblems || v.result.Seals > 0 && nearDeadline(ctx) {
			v.result.Resume = v.checkedThrough
			return nil
		}
		v.check(item, s)
	}
	if err := v.checkHead(ctx, head); err != nil {
		return err
	}
	v.countUnsealed()
	return v.records.err
}

// seals yields the chain from the seal that covers the start of the check.
func (v *verifier) seals(ctx context.Context) iter.Seq2[store.Item, error] {
	start := timeKey(v.checkedThrough)
	return func(yield func(store.Item, error) bool) {
		first, err := v.log.Table.Query(ctx, store.Range{Partition: chainPartition, To: start, Descending: true, Limit: 1})
		if err != nil {
			yield(store.Item{}, err)
			return
		}
		rest := partitionReader{buffer: first, unread: store.Range{Partition: chainPartition, From: start, Limit: maxBatch}}
		m := mergedReader{table: v.log.Table, readers: []partitionReader{rest}}
		m.each(ctx, yield)
	}
}

// check takes the chain's next item, and the seal in it if that is genuine.
func (v *verifier) check(item store.Item, s *seal) {
	if s == nil {
		from := keyTime(item.Sort)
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
	if s.HeadLost {
		v.report(SealMissing, s.From, s.Through, 0, "the head of the chain was gone when this was sealed, so seals may have been removed and their windows sealed anew")
	}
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
	if !expires.After(v.log.Now()) {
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
	case head != nil && (v.last == nil || head.Through.After(v.last.Through)):
		v.checkGap(head.Through, head.Expires)
		v.last = head
	case head == nil && item.Version != "":
		v.report(SealAltered, v.checkedThrough, v.log.Now(), 0, "the head of the chain was altered, or signed with another key")
	case head == nil && v.last != nil:
		v.report(SealMissing, v.checkedThrough, v.log.Now(), 0, "the head of the chain is gone, and the newest seals may be too")
	}
	return nil
}

func (v *verifier) countUnsealed() {
	if oldest, ok := v.records.window(v.log.Now().Add(-overdueAfter)); ok {
		v.report(SealOverdue, oldest, v.log.Now(), 0, "records are long unsealed: the seal job has not run, or its seals were removed")
	}
	for range v.records.before(v.log.latestRecordTime()) {
		if v.result.UnsealedCapped = v.result.Unsealed == maxUnsealed; v.result.UnsealedCapped {
			return
		}
		v.result.Unsealed++
	}
}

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
	end := start.Add(Window)
	var found windowDigest
	for item := range v.records.before(end) {
		found.add(item)
	}
	var altered, removed, inserted int
	for _, d := range v.differences(sealed, found.sum()) {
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
		v.report(Altered, start, end, altered, "at least "+recordCount(altered)+" altered")
	}
	if removed > 0 {
		v.report(Removed, start, end, removed, "at least "+recordCount(removed)+" removed")
	}
	if inserted > 0 {
		v.report(Inserted, start, end, inserted, "at least "+recordCount(inserted)+" inserted, or written too late to be sealed")
	}
}

// differences leaves out each class that has begun to expire.
func (v *verifier) differences(sealed, found []classDigest) map[string]difference {
	now := v.log.Now().Unix()
	expired, digests := map[recordClass]bool{}, map[recordClass][]byte{}
	byShard := map[string]difference{}
	for _, g := range sealed {
		if g.Expires != 0 && g.Expires <= now {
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

func (v *verifier) report(kind ProblemKind, from, to time.Time, records int, what string) {
	from, to = from.UTC(), to.UTC()
	message := fmt.Sprintf("%s to %s: %s", from.Format(time.RFC3339), to.Format(time.RFC3339), what)
	v.result.Problems = append(v.result.Problems, Problem{Kind: kind, From: from, To: to, Records: records, Message: message})
}

func recordCount(records int) string {
	if records == 1 {
		return "1 record"
	}
	return fmt.Sprintf("%d records", records)
}
