package run

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mcpgate/internal/store"
)

// A change is what one call does to its run.
type change struct {
	apply func(*Run) error // leaves the run alone if it refuses
	err   error
}

var errUnfinished = errors.New("write a run: the batch was not finished")

// patience outlasts a batch that has to race other instances for the item.
const patience = 30 * time.Second

// update stores a change to a marker's run. Parallel calls on this instance share a write, in place of racing for the item.
func (s *Store) update(ctx context.Context, m *Marker, apply func(*Run) error) error {
	c := &change{apply: apply, err: errUnfinished}
	if err := s.changes.Do(ctx, m.key, c, patience, func(changes []*change) { s.write(context.WithoutCancel(ctx), m, changes) }); err != nil {
		return fmt.Errorf("wait for a run's other writes: %w", err)
	}
	return c.err
}

func (s *Store) write(ctx context.Context, m *Marker, changes []*change) {
	refusals := make([]error, len(changes))
	_, err := store.Update(ctx, s.State, m.key, func(run *Run, exists bool) (time.Time, error) {
		if !exists {
			*run = m.initial
		}
		now, result := s.now(), store.ErrUnchanged
		run.fenceOverdue(now)
		for i, c := range changes {
			if refusals[i] = c.apply(run); refusals[i] == nil {
				run.Updated, run.Fenced, result = now, len(run.Uncertain) > 0, nil
			}
		}
		return now.Add(Retention), result
	})
	for i, c := range changes {
		if c.err = refusals[i]; err != nil {
			c.err = fmt.Errorf("write a run: %w", err)
		}
	}
}

// endAttempts is how often the end of a write is tried. If all fail, the marker falls overdue, and fences the run for nothing.
// More would not fit in the time that a request keeps back for settling.
const endAttempts = 2

// end takes a marker out of its run, and has note add what became of it.
func (s *Store) end(ctx context.Context, m *Marker, uncertain bool, note func(*Run)) (err error) {
	for attempt := range endAttempts {
		err = s.update(ctx, m, func(run *Run) error {
			// An attempt whose reply was lost may have been stored, and since have left the latest changes.
			if attempt == 0 || uncertain || run.lists(m.write.Call) {
				run.forget(m.write.Call)
				note(run)
			}
			return nil
		})
		if err == nil {
			break
		}
	}
	return err
}
