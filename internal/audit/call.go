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
		for item, err := range l.scanCall(ctx, l.outcomeRange(&first), id) {
			if err != nil {
				return nil, err
			}
			if item.Sort[timeKeyLength:] == keySuffix(id, PhaseOutcome) {
				return []Record{first, decode(item)}, nil
			}
		}
		first.Outcome = l.pendingOutcome(&first)
		return []Record{first}, nil
	}
	return nil, store.ErrNotFound
}

// outcomeRange is where an intent's outcome is stored, if it has one.
func (l *Log) outcomeRange(intent *Record) keyRange {
	end := intent.Deadline.Add(SealDelay)
	if intent.Deadline.Before(intent.Time) {
		end = intent.Time.Add(maxCallDuration)
	}
	s := between(intent.Time, earlier(end, later(l.Now(), intent.Time).Add(maxCallDuration)))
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
