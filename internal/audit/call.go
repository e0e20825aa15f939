package audit

import (
	"context"
	"fmt"
	"strings"
	"time"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/store"
	"mcpgate/internal/text/visible"
)

const (
	// maxCallDuration is how far after its start the records of a call with no deadline are sought.
	maxCallDuration = time.Hour
	// clockSkew allows for a clock that was set back as a call began.
	clockSkew = 2 * time.Second
	// searchBatch is small because an outcome mostly follows its intent closely.
	searchBatch = 16
)

// Call returns a call's records, the intent first, or store.ErrNotFound. An intent has an
// Outcome only if it is alone.
func (l *Log) Call(ctx context.Context, id string) ([]Record, error) {
	records, err := l.find(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("call %q: %w", visible.Clip(id, 64), err)
	}
	return records, nil
}

func (l *Log) find(ctx context.Context, id string) ([]Record, error) {
	began, ok := idTime(id)
	if !ok || began.After(l.Now().AddDate(maxYears, 0, 0)) {
		return nil, store.ErrNotFound
	}
	s := between(began.Add(-clockSkew), began.Add(maxCallDuration))
	s.batch = searchBatch
	for item, err := range l.scanCall(ctx, s, id) {
		if err != nil {
			return nil, err
		}
		if !strings.HasPrefix(item.Sort[timeKeyLength:], "#"+id+"#") {
			continue
		}
		first := decode(item)
		if first.Phase != PhaseIntent {
			return []Record{first}, nil
		}
		return l.followIntent(ctx, first, item.Sort)
	}
	return nil, store.ErrNotFound
}

// followIntent returns an intent, stored under the sort key at, with its outcome, or else the last intent that renewed it.
func (l *Log) followIntent(ctx context.Context, intent Record, at string) ([]Record, error) {
	for latest := intent; ; {
		from := at
		for item, err := range l.scanCall(ctx, l.outcomeRange(&latest), intent.Call) {
			if err != nil {
				return nil, err
			}
			if suffix := item.Sort[timeKeyLength:]; suffix == keySuffix(intent.Call, PhaseOutcome) {
				return []Record{intent, decode(item)}, nil
			} else if suffix == keySuffix(intent.Call, renewal) && item.Sort > at {
				latest, at = decode(item), item.Sort
				break
			}
		}
		if at == from {
			latest.Outcome = l.pendingOutcome(&latest)
			return []Record{latest}, nil
		}
	}
}

// outcomeRange is where an intent's outcome or renewal is stored, if it has one.
func (l *Log) outcomeRange(intent *Record) keyRange {
	end := later(intent.Deadline, intent.Latest).Add(SealDelay)
	if intent.Deadline.Before(intent.Time) {
		end = intent.Time.Add(maxCallDuration)
	}
	start := intent.Time
	if !intent.Latest.IsZero() { // Another instance may have recorded the outcome just ahead of it.
		start = start.Add(-FollowLag - clockSkew)
	}
	s := between(start, earlier(end, later(l.Now(), intent.Time).Add(maxCallDuration)))
	s.batch = searchBatch
	return s
}

// pendingOutcome is the outcome shown for an intent that has no outcome record.
func (l *Log) pendingOutcome(intent *Record) string {
	if intent.Damaged() {
		return OutcomeUnreadable
	}
	if l.Now().Before(intent.Deadline) {
		return OutcomeInFlight
	}
	return string(refusal.OutcomeUnknown)
}

// latestRecordTime is later than any record that is not dated in the future.
func (l *Log) latestRecordTime() time.Time { return l.Now().Add(SealDelay) }

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
