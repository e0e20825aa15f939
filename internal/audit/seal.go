package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"mcpgate/internal/store"
)

// The log is sealed in windows, each SealDelay after it closes.
const (
	Window    = 5 * time.Minute
	SealDelay = 2 * time.Minute
)

const (
	// One run ends after the window in which it passes either of these.
	maxSealsPerRun   = 288
	maxRecordsPerRun = 500_000
	// overdueAfter is how far sealing may fall behind before that is worth a warning.
	overdueAfter = time.Hour
	// deadlineMargin is the time before a deadline at which long work stops, to save and report what it has.
	deadlineMargin = 5 * time.Second
)

var (
	errAlreadySealed = errors.New("another run sealed the window first")
	errWrongKey      = errors.New("not signed with this key; if the seal key was replaced, restore it, and otherwise run `mcpgate audit verify`")
)

// A Sealer chains the log's windows, checks the chain, and keeps the rollups and the index.
type Sealer struct {
	Log *Log
	// Key returns the chain's secret. Status and the rollups do without it.
	Key func(ctx context.Context) ([]byte, error)
	// Sink is the address of the sink that Send is given, or empty if there is none.
	Sink string

	indexed atomic.Pointer[seal] // the newest under which this process found the index complete
}

// A SealReport says what one run did.
type SealReport struct {
	Seals   int       `json:"seals"`
	Records int       `json:"records"`
	Through time.Time `json:"through"`
	// Head is the newest seal's MAC. Kept elsewhere, it shows a chain that was wound back.
	Head string `json:"head"`
	More bool   `json:"more,omitzero"` // the run stopped before it had caught up
}

// Status is how far sealing has come, as the table tells it. Only Verify checks that.
type Status struct {
	Began   time.Time `json:"began,omitzero"`          // when the chain was started
	Through time.Time `json:"sealed_through,omitzero"` // zero before the first run
	Sealed  time.Time `json:"last_sealed,omitzero"`    // when the newest seal was made
	Head    string    `json:"head,omitzero"`
	Overdue bool      `json:"overdue,omitzero"` // the seal job has stopped or fallen behind
	// ClockAhead is the date of a seal, for as long as that is in the future.
	ClockAhead time.Time `json:"clock_ahead,omitzero"`
	// Sink is for the caller to fill in from SinkStatus, which needs the key.
	Sink *SinkStatus `json:"sink,omitzero"`
}

// Status reports from the head of the chain alone, and does not verify it.
func (s *Sealer) Status(ctx context.Context) (Status, error) {
	head, err := s.Log.unverifiedHead(ctx)
	return s.status(head), err
}

func (s *Sealer) status(newest *seal) Status {
	if newest == nil {
		return Status{}
	}
	now := s.Log.Now()
	status := Status{Began: newest.Began, Through: newest.Through, Sealed: newest.Made, Head: newest.mac}
	if back, due := s.Log.dueRewind(newest); due {
		status.Through = back.From
	}
	if fastest := newest.fastestClock(0); store.InFuture(fastest, now) {
		status.ClockAhead = fastest
	}
	status.Overdue = now.Sub(later(status.Through, status.Began)) > overdueAfter // A new chain starts months back.
	return status
}

func (s *Sealer) signer(ctx context.Context) (signer, error) {
	key, err := s.Key(ctx)
	if err != nil {
		return nil, fmt.Errorf("load the seal key: %w", err)
	}
	if len(key) == 0 {
		return nil, errors.New("the seal key is empty")
	}
	return key, nil
}

// Seal seals the windows that are due, and writes their rollups and index. It does a bounded amount of work, and may
// be repeated, interrupted or run concurrently.
func (s *Sealer) Seal(ctx context.Context, retention time.Duration) (SealReport, error) {
	key, err := s.signer(ctx)
	if err != nil {
		return SealReport{}, err
	}
	run := sealRun{log: s.Log, key: key, retention: cmp.Or(retention, DefaultRetention)}
	if err := run.resume(ctx); err != nil {
		return SealReport{}, fmt.Errorf("find the newest seal: %w", err)
	}
	if err = run.rewindIfDue(ctx); err != nil {
		err = fmt.Errorf("reopen the windows that were sealed early: %w", err)
	} else {
		s.Log.lateWrite.Store(0)
		err = run.advance(ctx, s.Log.Now().Add(-SealDelay).Truncate(Window).UTC())
	}
	if errors.Is(err, errAlreadySealed) {
		err = nil
	}
	s.Log.sealedThrough.Store(run.newest.Through.UnixNano())
	run.report.Through, run.report.Head = run.newest.Through, run.newest.mac
	if err = errors.Join(err, run.saveHead(ctx)); err == nil {
		s.updateIndex(ctx, &run)
	}
	return run.report, err
}

// A sealRun is one run of Seal.
type sealRun struct {
	log       *Log
	key       signer
	retention time.Duration

	newest   *seal
	head     store.Item
	headLost bool // the head is gone or altered, and no seal has recorded that yet
	report   SealReport
}

// resume finds the end of the chain: the head, or a newer seal if the last run was cut short.
// Where seals are gone it goes on from the head, so that their windows are not sealed anew.
func (r *sealRun) resume(ctx context.Context) error {
	end, err := r.log.chainEnd(ctx, r.key)
	if err != nil {
		return err
	}
	if end.empty {
		return r.begin(ctx)
	}
	r.head, r.newest, r.headLost = end.head, end.newest, r.key.verified(end.head) == nil
	if r.newest == nil {
		return fmt.Errorf("it is %w", errWrongKey)
	}
	return nil
}

// begin starts a chain early enough to cover every record that can still exist.
func (r *sealRun) begin(ctx context.Context) error {
	now := r.log.Now().UTC()
	origin := quarter(r.log.clamp(now.Add(-max(r.retention, DefaultRetention))), 0)
	first := &seal{From: origin, Through: origin, Made: now, Began: now}
	r.key.sign(first)
	if _, err := r.log.Table.Put(ctx, store.Item{Key: headKey, Value: first.stored}, store.IfAbsent); err != nil && !errors.Is(err, store.ErrConflict) {
		return err
	}
	return r.resume(ctx)
}

// advance seals up to due: each window that has records, and then any empty ones that are left.
func (r *sealRun) advance(ctx context.Context, due time.Time) error {
	if !due.After(r.newest.Through) {
		return nil
	}
	records := r.log.stream(ctx, between(r.newest.Through, due))
	defer records.stop()
	for records.err == nil && due.After(r.newest.Through) {
		if r.report.Seals >= maxSealsPerRun || r.report.Records >= maxRecordsPerRun || r.report.Seals > 0 && nearDeadline(ctx) {
			r.report.More = true
			return nil
		}
		end := due
		if start, ok := records.window(due); ok {
			end = start.Add(Window)
		}
		if held := r.newest.Held; len(held) > 0 {
			end = earlier(end, held[0].Start.Add(Window))
		}
		if err := r.sealWindow(ctx, records, end); err != nil {
			return err
		}
	}
	return records.err
}

// sealWindow seals the records before end, which are all in one window.
func (r *sealRun) sealWindow(ctx context.Context, records *stream, end time.Time) error {
	next, held := r.successor(end), r.newest.heldBefore(end)
	sealedEarly, err := r.log.loadMembers(ctx, held...)
	if err != nil {
		return err
	}
	var digests windowDigest
	var found []entry
	usage, listed, from := newUsage(Window, r.log.Now()), r.draft(Window, end), r.newest.emptySince()
	for item := range records.before(end) {
		e, record := entryOf(item), decode(item)
		if digests.add(e); sealedEarly.has(e) {
			found = append(found, e) // The rollups have it already.
		} else {
			usage.add(item, &record)
		}
		if !listed.full() {
			listed.add(item, &record)
		}
	}
	if records.err != nil {
		return records.err
	}
	for _, h := range held {
		next.Findings = append(next.Findings, h.problems(found, next.Made)...)
	}
	next.Groups, next.Held, next.Expires = digests.sum(), next.Held[len(held):], later(next.Expires, digests.expires)
	if digests.count == 0 {
		next.EmptySince = from
	}
	// Rollups come first: writing them again is harmless, and no later run would make up for them.
	if err := usage.save(ctx, r.log.Table, next.Generation, end, end.Add(r.retention)); err != nil {
		return fmt.Errorf("write rollups: %w", err)
	}
	if err := r.extend(ctx, next); err != nil {
		return err
	}
	r.report.Records += digests.count
	// The index comes last, so that only the run whose seal stands writes it. Another may have read fewer records.
	if digests.count > 0 && !listed.full() {
		r.warnOfIndex(ctx, r.saveDraft(ctx, listed, from))
	}
	return nil
}

func nearDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) < deadlineMargin
}

// successor returns the next seal, with no records yet.
func (r *sealRun) successor(through time.Time) *seal {
	now, last := r.log.Now().UTC(), r.newest
	return &seal{
		From: last.Through, Through: through, Made: now, Began: last.Began, Expires: later(last.Expires, now.Add(r.retention)),
		Previous: last.mac, PreviousExpires: last.Expires, HeadLost: r.headLost,
		Generation: last.nextGeneration(), Held: slices.Clone(last.Held),
		Rewinds: slices.DeleteFunc(slices.Clone(last.Rewinds), func(back rewind) bool { return !back.Expires.After(now) }),
	}
}

func (r *sealRun) extend(ctx context.Context, next *seal) error {
	r.key.sign(next)
	_, err := r.log.Table.Put(ctx, store.Item{Key: next.key(), Value: next.stored, Expires: next.Expires}, store.IfAbsent)
	if errors.Is(err, store.ErrConflict) {
		var existing store.Item
		if existing, err = r.log.Table.Get(ctx, next.key()); err == nil && r.key.verified(existing) != nil {
			return errAlreadySealed
		}
		err = cmp.Or(err, fmt.Errorf("the seal in its place is %w", errWrongKey))
	}
	if err != nil {
		return fmt.Errorf("seal the window that ends at %s: %w", timestamp(next.Through), err)
	}
	r.newest, r.headLost = next, false
	r.report.Seals++
	return nil
}

// saveHead moves the head along the chain, never back. A lost head stays lost until a seal has recorded that.
func (r *sealRun) saveHead(ctx context.Context) error {
	if r.headLost {
		return nil
	}
	return store.Retry(ctx, func() error {
		if head := r.key.verified(r.head); !r.newest.follows(head) {
			return nil
		}
		_, err := r.log.Table.Put(ctx, store.Item{Key: headKey, Value: r.newest.stored}, store.IfVersion(r.head.Version))
		if errors.Is(err, store.ErrConflict) {
			head, err := r.log.head(ctx)
			if err != nil {
				return err
			}
			r.head = head
		}
		return err
	})
}
