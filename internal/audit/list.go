package audit

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"iter"
	"strings"
	"time"

	"mcpgate/internal/store"
)

// The size of a page.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
)

// FollowLag is how far Follow stays behind the present. A record is filed under the time at which
// its write began, and so can appear behind newer ones by store.Timeout and the clocks' difference.
const FollowLag = 3 * time.Second

// A page ends early when it has examined maxExamined records, crossed maxQuarters, or holds maxPageBytes.
const (
	maxExamined  = 5000
	maxQuarters  = 4
	maxPageBytes = 2 << 20
	searchCost   = 25 // what a query for an intent's outcome, or a placeholder, counts as, in records examined
	maxYears     = 30 // how far back Since reaches
	// maxPatient is how many records a filter with Patience examines for more rows, once it has one.
	maxPatient = 50_000
)

// ErrCursor is returned for a cursor that no listing in the same order gave.
var ErrCursor = errors.New("the cursor is not from a listing in this order; start again without it")

// A Page is part of a listing. It can be short, or empty, and yet not be the last.
type Page struct {
	Records []Record `json:"records"`
	Next    string   `json:"next,omitzero"` // "" at the end of a List
	More    bool     `json:"more,omitzero"` // the next page can be read at once
	// Why says why a whole listing is empty.
	Why string `json:"why,omitzero"`
}

// List returns one row per call, newest first unless the filter says otherwise: the call's
// outcome, or else its latest intent, which reads as in_flight until its deadline and outcome_unknown after.
func (l *Log) List(ctx context.Context, f Filter) (Page, error) {
	s, err := l.rangeOf(ctx, &f)
	if err != nil {
		return Page{}, err
	}
	p := l.newPager(ctx, &f, s)
	stop, err := p.fillQuarters(ctx, s)
	if err != nil {
		return Page{}, err
	}
	page := Page{Records: p.rows}
	if stop != "" {
		page.Next, page.More = f.cursor(stop), true
	} else if len(p.rows) == 0 && f.Cursor == "" {
		page.Why, err = p.explain(ctx, s)
	}
	return page, err
}

// Follow is List, oldest first, for a reader that keeps asking: Next is never empty, and leads to
// whatever is written later. It starts at the present unless the filter has Since or a cursor.
// A call that is shown in flight is shown again with its outcome.
func (l *Log) Follow(ctx context.Context, f Filter) (Page, error) {
	cutoff := l.Now().Add(-FollowLag)
	if f.Since.IsZero() && f.Cursor == "" {
		f.Since = cutoff
	}
	f.OldestFirst, f.Until = true, earlier(cutoff, cmp.Or(f.Until, cutoff))
	// A cursor in the future is from before the clock was set back. Better to repeat records than to miss them.
	if reached, _ := f.position(); reached > timeKey(l.Now().Add(clockSkew)) {
		f.Cursor = f.cursor(timeKey(cutoff.Add(-SealDelay)))
	}
	page, err := l.List(ctx, f)
	page.Why = ""
	if err == nil && !page.More {
		reached, _ := f.position() // List has checked it.
		page.Next = f.cursor(max(reached, timeKey(f.Until.Add(1))))
	}
	return page, err
}

// All yields the rows of every page. The filter's Limit is the size of a page.
func (l *Log) All(ctx context.Context, f Filter) iter.Seq2[Record, error] {
	f.Limit = cmp.Or(f.Limit, MaxLimit)
	return func(yield func(Record, error) bool) {
		for f := f; ; {
			page, err := l.List(ctx, f)
			if err != nil {
				yield(Record{}, err)
				return
			}
			for _, r := range page.Records {
				if !yield(r, nil) {
					return
				}
			}
			if f.Cursor = page.Next; !page.More {
				return
			}
		}
	}
}

func (f *Filter) order() string {
	if f.OldestFirst {
		return ">"
	}
	return "<"
}

func (f *Filter) cursor(position string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(f.order() + position))
}

// position returns the sort key in the filter's cursor, or "" if it has none.
func (f *Filter) position() (string, error) {
	if f.Cursor == "" {
		return "", nil
	}
	decoded, err := base64.RawURLEncoding.DecodeString(f.Cursor)
	position, ok := strings.CutPrefix(string(decoded), f.order())
	if err != nil || !ok || keyTime(position).IsZero() || (store.Key{Partition: "-", Sort: position}).Check() != nil {
		return "", ErrCursor
	}
	return position, nil
}

func (l *Log) rangeOf(ctx context.Context, f *Filter) (keyRange, error) {
	position, err := f.position()
	if err != nil {
		return keyRange{}, err
	}
	since, openStart := f.Since, f.Since.IsZero() && (position == "" || !f.OldestFirst)
	var head *seal
	if openStart || f.Until.IsZero() || f.Until.After(l.Now()) {
		if head, err = l.unverifiedHead(ctx); err != nil {
			return keyRange{}, err
		}
	}
	if openStart {
		if since, err = l.earliestRecordTime(ctx, head); err != nil {
			return keyRange{}, err
		}
	}
	if f.Limit <= 0 {
		f.Limit = DefaultLimit
	}
	f.Limit = min(f.Limit, MaxLimit)
	horizon := l.horizon(head)
	clamp := func(t time.Time) time.Time { return later(l.Now().AddDate(-maxYears, 0, 0), earlier(t, horizon)) }
	s := between(clamp(since), clamp(cmp.Or(f.Until, horizon)).Add(1))
	s.descending, s.batch, s.placeholders = !f.OldestFirst, 8+2*f.Limit/shards, true
	if position != "" {
		s = s.past(position)
	}
	return s, nil
}

// clamp brings t into the times at which there can be records, up to the present.
func (l *Log) clamp(t time.Time) time.Time {
	return later(l.Now().AddDate(-maxYears, 0, 0), earlier(t, l.latestRecordTime()))
}

// earliestRecordTime returns a time before every record. Seals outlive their records, so the oldest seal gives it.
func (l *Log) earliestRecordTime(ctx context.Context, newest *seal) (time.Time, error) {
	earliest := quarter(l.Now(), -1)
	oldest, err := l.Table.Query(ctx, store.Range{Partition: chainPartition, Limit: 1})
	for _, item := range oldest {
		earliest = earlier(earliest, sealTime(item.Sort))
	}
	if newest != nil {
		for _, back := range newest.Rewinds {
			earliest = earlier(earliest, back.From)
		}
	}
	return l.clamp(earliest), err
}

// A pager fills one page.
type pager struct {
	log         *Log
	filter      *Filter
	rows        []Record
	work, bytes int
	seen        map[string]string // the latest key with each suffix, of the records read lately
	terms       []term
	inScope     bool // a record has been read that the reader may know of
	began       time.Time

	index    *index
	keys     []IndexKey // that lead to every row; nil to scan
	lookedUp *term      // whose keys they are, if they are not the scope's
}

func (l *Log) newPager(ctx context.Context, f *Filter, s keyRange) *pager {
	p := &pager{log: l, filter: f, seen: map[string]string{}, terms: f.terms(), began: time.Now(), index: &index{log: l}}
	if p.chooseKeys(); p.keys != nil {
		p.index = l.openIndex(ctx, s)
	}
	return p
}

func (p *pager) filled() bool { return len(p.rows) == p.filter.Limit || p.bytes >= maxPageBytes }

// full reports whether the page must end. spent says that it has had the work of a page without Patience.
func (p *pager) full(spent bool) bool {
	return p.filled() || spent && (time.Since(p.began) >= p.filter.Patience || len(p.rows) > 0 && p.work >= maxPatient)
}

// fillQuarters is fill, maxQuarters at a time.
func (p *pager) fillQuarters(ctx context.Context, rest keyRange) (stop string, err error) {
	for {
		s, edge := rest, ""
		if first := timeKey(quarter(keyTime(s.before).Add(-1), 1-maxQuarters)); s.descending && first > s.after {
			s.after, rest.before, edge = first, first, first
		} else if last := timeKey(quarter(keyTime(s.after), maxQuarters)); !s.descending && last < s.before {
			s.before, rest.after, edge = last, last, last
		}
		if stop, err = p.fill(ctx, s); err != nil || stop != "" || edge == "" || p.full(true) {
			return cmp.Or(stop, edge), err
		}
	}
}

// fill returns the key at which it stopped, or "" if it reached the end of the range.
func (p *pager) fill(ctx context.Context, s keyRange) (stop string, _ error) {
	for item, err := range p.index.search(ctx, s, p.keys) {
		if err != nil {
			return "", err
		}
		if item.Placeholder && p.filled() {
			return p.unlessLast(ctx, s, stop)
		}
		if stop != "" && p.full(p.work >= maxExamined) {
			return stop, nil
		}
		if len(p.seen) >= maxPatient {
			clear(p.seen) // It only saves queries.
		}
		p.markSeen(item)
		if stop = item.Sort; item.Placeholder {
			continue
		}
		r := p.read(item)
		if !p.matches(&r) {
			continue
		}
		if r.Phase == PhaseIntent && !r.Damaged() {
			if pending, err := p.isLatest(ctx, &r, item.Sort); err != nil {
				return "", err
			} else if !pending && (!p.filter.Renewals || r.Latest.IsZero()) {
				continue
			} else if !pending {
				r.Outcome = ""
			}
		}
		p.rows, p.bytes = append(p.rows, r), p.bytes+len(item.Value)
	}
	return "", nil
}

// unlessLast returns stop, or "" if no record of any kind follows it. One shard mostly tells.
func (p *pager) unlessLast(ctx context.Context, s keyRange, stop string) (string, error) {
	s.batch = 2 // The first may be stop itself.
	for _, count := range []int{1, shards} {
		for _, err := range p.log.scanShards(ctx, s.past(stop), 0, count) {
			return stop, err
		}
	}
	return "", nil
}

// read returns a record as the filter's reader sees it.
func (p *pager) read(item store.Item) Record {
	r := decode(item)
	if r.Phase == PhaseIntent {
		r.Outcome = p.log.pendingOutcome(&r)
	}
	if p.filter.Conceal != nil {
		p.filter.Conceal(&r)
	}
	return r
}

func (p *pager) markSeen(item store.Item) {
	if item.Placeholder {
		p.work += searchCost
		return
	}
	p.work++
	suffix := item.Sort[timeKeyLength:]
	p.seen[suffix] = max(p.seen[suffix], item.Sort)
}

// isLatest reports whether the intent with the sort key at has no outcome, and was not renewed.
func (p *pager) isLatest(ctx context.Context, intent *Record, at string) (bool, error) {
	outcome, renewed := keySuffix(intent.Call, PhaseOutcome), keySuffix(intent.Call, renewal)
	followed := func() bool { return p.seen[outcome] != "" || p.seen[renewed] > at }
	if followed() {
		return false, nil
	}
	p.work += searchCost
	// Reading on past the outcome finds those of the shard's next intents too, at no further query.
	read := 0
	for item, err := range p.log.scanCall(ctx, p.log.outcomeRange(intent), intent.Call) {
		if err != nil {
			return false, err
		}
		p.markSeen(item)
		if read++; read >= searchBatch && followed() {
			break
		}
	}
	return !followed(), nil
}
