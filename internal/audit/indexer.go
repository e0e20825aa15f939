package audit

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"mcpgate/internal/store"
)

const (
	// maxPostings bounds the memory that a segment takes while it is made. A busier day gets several.
	maxPostings = 2_000_000
	// maxBackfill is how many records a run reads for the index, beyond as many as it has sealed.
	maxBackfill = 200_000
	// sweepDelay is how long a day's segment outlives its parts, to say that what the store still holds there has expired.
	sweepDelay = 7 * day
)

var errIndexBehind = errors.New("the run has indexed all that it may")

// never stands for the expiry of a record that has none.
var never = time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)

// A draft is a segment that is being made.
type draft struct {
	segment
	postings []posting
}

func (d *draft) count(records int, first cell, expires time.Time) {
	if d.Records == 0 || first < d.First {
		d.First = first
	}
	d.Records, d.Expires = d.Records+records, later(d.Expires, expires)
}

func (d *draft) add(item store.Item, r *Record) {
	written := keyTime(item.Sort)
	d.count(1, cellOf(written, 0), cmp.Or(item.Expires, never))
	for _, key := range r.indexKeys() {
		d.postings = append(d.postings, posting{key, cellOf(written, shardIn(item.Partition))})
	}
}

func (d *draft) full() bool { return len(d.postings) >= maxPostings }

// draft begins a segment that ends at through.
func (r *sealRun) draft(span time.Duration, through time.Time) *draft {
	return &draft{segment: segment{Span: int(span.Seconds()), Through: through, Began: r.newest.Began, Generation: r.newest.nextGeneration()}}
}

// saveDraft keeps a window or an hour only until it must have been merged.
func (r *sealRun) saveDraft(ctx context.Context, d *draft, from time.Time) error {
	var expires time.Time
	switch d.From, d.Made = from, r.log.Now().UTC(); d.span() {
	case Window:
		expires = d.Through.Add(2 * time.Hour)
	case time.Hour:
		expires = d.Through.Add(day + 2*time.Hour)
	default:
		expires = later(d.Expires, d.Through.Add(r.retention)).Add(sweepDelay)
	}
	if !expires.After(r.log.Now()) {
		return nil
	}
	return (&index{log: r.log, key: r.key}).save(ctx, d.segment, d.postings, expires)
}

// warnOfIndex does not fail the run: listings are only slower for it, and sealing must go on.
func (r *sealRun) warnOfIndex(ctx context.Context, err error) {
	if err != nil && !errors.Is(err, errIndexBehind) && ctx.Err() == nil {
		cmp.Or(r.log.Logger, slog.Default()).WarnContext(ctx, "the audit log's index was not written", "error", err.Error())
	}
}

// indexEnd returns how far the segments of a span should reach: over the last one that is sealed whole and has records.
func (s *seal) indexEnd(span time.Duration) time.Time {
	return earlier(s.Through.Truncate(span), s.emptySince().Add(span-1).Truncate(span))
}

// updateIndex makes the hours' and days' segments that are lacking, unless this process has seen that none is.
func (s *Sealer) updateIndex(ctx context.Context, r *sealRun) {
	done, newest := s.indexed.Load(), r.newest
	if done != nil && done.Began.Equal(newest.Began) && done.nextGeneration() == newest.nextGeneration() &&
		done.indexEnd(time.Hour).Equal(newest.indexEnd(time.Hour)) && done.indexEnd(day).Equal(newest.indexEnd(day)) {
		return
	}
	err := r.fillIndex(ctx)
	if r.warnOfIndex(ctx, err); err == nil {
		s.indexed.Store(newest)
	}
}

// fillIndex covers today with hours, and the retention before it with days, the latest first. A stretch may
// lack its segment because it is new, was sealed by an earlier version or was reopened, or because a run was cut short.
func (r *sealRun) fillIndex(ctx context.Context) error {
	oldest := r.log.clamp(r.log.Now().Add(-r.retention)).UTC().Truncate(day)
	if !r.newest.emptySince().After(oldest) {
		return nil
	}
	x, err := r.log.loadIndex(ctx, r.key, r.newest, oldest)
	if err != nil {
		return err
	}
	m := merger{sealRun: r, index: x, allowance: maxBackfill + r.report.Records}
	for _, level := range []struct {
		span time.Duration
		from time.Time
	}{{time.Hour, later(oldest, r.newest.Through.Truncate(day))}, {day, oldest}} {
		for _, gap := range slices.Backward(x.cover(level.from, r.newest.indexEnd(level.span), level.span)) {
			if gap.segment == nil {
				if err := m.fill(ctx, gap, level.span); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// A merger makes segments from shorter ones, and from the records where there is none.
type merger struct {
	*sealRun
	index     *index
	allowance int // records that it may still read
	current   *draft
}

// fill works backwards through a gap.
func (m *merger) fill(ctx context.Context, gap stretch, span time.Duration) error {
	m.current = m.draft(span, gap.to)
	for _, st := range slices.Backward(m.index.cover(gap.from, gap.to, Window)) {
		if err := m.take(ctx, st); err != nil {
			return err
		}
	}
	return m.saveDraft(ctx, m.current, gap.from)
}

func (m *merger) take(ctx context.Context, st stretch) error {
	if s := st.segment; s != nil {
		if postings, err := m.index.postings(ctx, st, nil); err == nil {
			if len(postings) == 0 {
				return nil
			}
			if err := m.cutAt(ctx, st.to); err != nil {
				return err
			}
			m.current.count(s.Records, max(s.First, cellOf(st.from, 0)), s.Expires)
			m.current.postings = append(m.current.postings, postings...)
			return nil
		}
	}
	records := between(st.from, st.to)
	records.descending = true
	for item, err := range m.log.scan(ctx, records) {
		if err == nil {
			err = m.cutAt(ctx, cellOf(keyTime(item.Sort), 0).end())
		}
		if err != nil {
			return err
		}
		m.current.add(item, new(decode(item)))
		m.allowance--
	}
	return nil
}

// cutAt is told that all which is left lies before t. It ends the segment there if that is complete, or the run must stop.
func (m *merger) cutAt(ctx context.Context, t time.Time) error {
	d := m.current
	if d.Records == 0 || t.After(d.First.start()) {
		return nil
	}
	spent := m.allowance <= 0 || nearDeadline(ctx)
	if !spent && !d.full() && t.After(d.First.start().Truncate(d.span())) {
		return nil
	}
	m.current = m.draft(d.span(), t)
	err := m.saveDraft(ctx, d, t)
	if err == nil && spent {
		return errIndexBehind
	}
	return err
}
