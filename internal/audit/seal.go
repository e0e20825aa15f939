package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	// windDown is the time before a deadline at which long work stops, to save and report what it has.
	windDown = 5 * time.Second
)

var (
	errOvertaken = errors.New("another run sealed the window first")
	errForeign   = errors.New("not signed with this key; if the seal key was replaced, restore it, and otherwise run `mcpgate audit verify`")
)

// A Sealer chains the log's windows, checks the chain, and keeps the rollups.
type Sealer struct {
	Log *Log
	// Key returns the chain's secret. Only Seal and Verify ask for it.
	Key func(ctx context.Context) ([]byte, error)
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
}

// Status reads one item.
func (s *Sealer) Status(ctx context.Context) (Status, error) {
	item, err := s.Log.head(ctx)
	head, _ := parseSeal(item)
	return s.status(head), err
}

func (s *Sealer) status(newest *seal) Status {
	if newest == nil {
		return Status{}
	}
	overdue := s.Log.Now().Sub(newest.Through) > overdueAfter
	return Status{Began: newest.Began, Through: newest.Through, Sealed: newest.Made, Head: newest.mac, Overdue: overdue}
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

// Seal seals the windows that are due, and writes their rollups. It does a bounded amount of
// work, and may be repeated, interrupted or run beside itself.
func (s *Sealer) Seal(ctx context.Context, retention time.Duration) (SealReport, error) {
	key, err := s.signer(ctx)
	if err != nil {
		return SealReport{}, err
	}
	run := sealing{log: s.Log, key: key, retention: cmp.Or(retention, DefaultRetention)}
	if err := run.resume(ctx); err != nil {
		return SealReport{}, fmt.Errorf("find the newest seal: %w", err)
	}
	if err = run.advance(ctx, s.Log.Now().Add(-SealDelay).Truncate(Window).UTC()); errors.Is(err, errOvertaken) {
		err = nil
	}
	run.report.Through, run.report.Head = run.tip.Through, run.tip.mac
	return run.report, errors.Join(err, run.saveHead(ctx))
}

// A sealing is one run of Seal.
type sealing struct {
	log       *Log
	key       signer
	retention time.Duration

	tip      *seal
	head     store.Item
	headLost bool // and no seal says so yet
	report   SealReport
}

// resume finds the end of the chain: the head, or a newer seal if the last run was cut short.
// Where seals are gone it goes on from the head, so that their windows are not sealed anew.
func (r *sealing) resume(ctx context.Context) error {
	newest, err := r.log.Table.Query(ctx, store.Range{Partition: chainPartition, Descending: true, Limit: 1})
	if err != nil {
		return err
	}
	if r.head, err = r.log.head(ctx); err != nil {
		return err
	}
	if len(newest) == 0 && r.head.Version == "" {
		return r.begin(ctx)
	}
	r.tip = r.key.open(r.head)
	r.headLost = r.tip == nil
	for _, item := range newest {
		if s := r.key.open(item); s != nil && (r.tip == nil || s.Through.After(r.tip.Through)) {
			r.tip = s
		}
	}
	if r.tip == nil {
		return fmt.Errorf("it is %w", errForeign)
	}
	return nil
}

// begin starts a chain early enough to cover every record that can still exist.
func (r *sealing) begin(ctx context.Context) error {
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
func (r *sealing) advance(ctx context.Context, due time.Time) error {
	if !due.After(r.tip.Through) {
		return nil
	}
	records := r.log.stream(ctx, between(r.tip.Through, due))
	defer records.stop()
	for records.err == nil && due.After(r.tip.Through) {
		if r.report.Seals >= maxSealsPerRun || r.report.Records >= maxRecordsPerRun || r.report.Seals > 0 && closing(ctx) {
			r.report.More = true
			return nil
		}
		end := due
		if start, ok := records.window(due); ok {
			end = start.Add(Window)
		}
		var digests tally
		usage := newUsage(Window)
		for item := range records.before(end) {
			digests.add(item)
			usage.add(item)
		}
		if records.err != nil {
			break
		}
		// Rollups come first: writing them again is harmless, and a sealed window is never read again.
		if err := usage.save(ctx, r.log.Table, end, end.Add(r.retention)); err != nil {
			return fmt.Errorf("write rollups: %w", err)
		}
		if err := r.extend(ctx, end, &digests); err != nil {
			return err
		}
	}
	return records.err
}

func closing(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) < windDown
}

func (r *sealing) extend(ctx context.Context, end time.Time, digests *tally) error {
	now := r.log.Now().UTC()
	next := &seal{
		From: r.tip.Through, Through: end, Groups: digests.sum(),
		Made: now, Began: r.tip.Began,
		Expires:  later(later(r.tip.Expires, digests.expires), now.Add(r.retention)),
		Previous: r.tip.mac, PreviousExpires: r.tip.Expires, HeadLost: r.headLost,
	}
	r.key.sign(next)
	_, err := r.log.Table.Put(ctx, store.Item{Key: next.key(), Value: next.stored, Expires: next.Expires}, store.IfAbsent)
	if errors.Is(err, store.ErrConflict) {
		var rival store.Item
		if rival, err = r.log.Table.Get(ctx, next.key()); err == nil && r.key.open(rival) != nil {
			return errOvertaken
		}
		err = cmp.Or(err, fmt.Errorf("the seal in its place is %w", errForeign))
	}
	if err != nil {
		return fmt.Errorf("seal the window that ends at %s: %w", timestamp(end), err)
	}
	r.tip, r.headLost = next, false
	r.report.Seals++
	r.report.Records += digests.count
	return nil
}

// saveHead moves the head forward, never back. A lost head stays lost until a seal has recorded that.
func (r *sealing) saveHead(ctx context.Context) error {
	if r.headLost {
		return nil
	}
	return store.Retry(ctx, func() error {
		if head := r.key.open(r.head); head != nil && !r.tip.Through.After(head.Through) {
			return nil
		}
		_, err := r.log.Table.Put(ctx, store.Item{Key: headKey, Value: r.tip.stored}, store.IfVersion(r.head.Version))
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
