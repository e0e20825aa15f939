package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
	"mcpgate/internal/store/batch"
	"mcpgate/internal/text/visible"
)

// A Store keeps each run in one item, so that one conditional write both
// stores a marker and proves that no fence came first.
type Store struct {
	State store.Table
	Now   func() time.Time

	changes batch.Queue[store.Key, *change]
}

// A Marker stands for a write in flight. It belongs to one call, which ends it
// with Settle or Withdraw. The nil Marker is that of a call outside any run.
type Marker struct {
	write   Write
	key     store.Key
	initial Run // the run to store if there is none yet
}

// MarkerOf returns the marker of a write that began at that time, by which a later request can settle it.
func MarkerOf(caller identity.Caller, name, call, tool string, began time.Time) *Marker {
	began, key := began.UTC().Truncate(time.Millisecond), keyOf(caller.Tenant, caller.ID(), name)
	return &Marker{write: Write{Call: call, Tool: tool, Time: began}, key: key, initial: Run{
		ID: key.Sort, Name: visible.Clip(strings.ToValidUTF8(redact.MaskText(name), "\uFFFD"), maxName), Started: began,
		Tenant: caller.Tenant, Agent: caller.Agent, Person: caller.Person, Holder: caller.TenantID() + "/" + caller.AgentID(),
	}}
}

// Check returns a *refusal.Error if the caller's run may not write. An empty name is no run.
func (s *Store) Check(ctx context.Context, caller identity.Caller, name string) error {
	if name == "" {
		return nil
	}
	run, _, err := store.Load[Run](ctx, s.State, keyOf(caller.Tenant, caller.ID(), name))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("check a run: %w", err)
	}
	run.fenceOverdue(s.Now())
	return run.checkWritable()
}

// Mark records that a write is about to be sent. Unless it is settled or
// withdrawn by deadline, it fences the run. Mark refuses what Check would.
func (s *Store) Mark(ctx context.Context, caller identity.Caller, name, call, tool string, deadline time.Time) (*Marker, error) {
	if name == "" {
		return nil, nil
	}
	m := MarkerOf(caller, name, call, tool, s.Now())
	m.write.Deadline = deadline.UTC()
	err := s.update(ctx, m, func(run *Run) error {
		err := run.checkWritable()
		if err == nil {
			run.InFlight = append(run.InFlight, m.write)
		}
		return err
	})
	if err == nil {
		return m, nil
	}
	if _, refused := errors.AsType[*refusal.Error](err); !refused {
		// The marker may be stored all the same, and would fence the run over a call that was never sent.
		_ = s.Withdraw(context.WithoutCancel(ctx), m)
	}
	return nil, err
}

// Settle records how a write ended. An uncertain one fences its run.
func (s *Store) Settle(ctx context.Context, m *Marker, outcome string, uncertain bool) error {
	if m == nil {
		return nil
	}
	write := m.write
	write.Outcome, write.Deadline = outcome, time.Time{}
	return s.end(ctx, m, uncertain, func(run *Run) {
		run.Writes++
		if uncertain {
			run.Uncertain = append(run.Uncertain, write)
		} else {
			run.addChange(write)
		}
	})
}

// Knows reports whether a record's run has its write, or was cleared after it. Only a restore loses one.
func (s *Store) Knows(ctx context.Context, r *audit.Record) (bool, error) {
	runs, err := s.Find(ctx, r.Tenant, r.RunID)
	return len(runs) > 0 && (runs[0].lists(r.Call) || runs[0].Cleared.After(r.Time)), err
}

// Fence is Settle for an uncertain write that only its record tells of.
func (s *Store) Fence(ctx context.Context, caller identity.Caller, r *audit.Record) error {
	m := MarkerOf(caller, r.Run, r.Call, r.Tool, r.Time)
	m.key.Sort, m.initial.ID = r.RunID, r.RunID // The record's name may be masked.
	return s.Settle(ctx, m, r.Outcome, true)
}

// Extend moves the deadline of a write that is known to be still under way, which lifts its fence if it was overdue.
// One whose end is known stays so.
func (s *Store) Extend(ctx context.Context, m *Marker, deadline time.Time) error {
	if m == nil {
		return nil
	}
	write := m.write
	write.Deadline = deadline.UTC()
	return s.update(ctx, m, func(run *Run) error {
		settled := func(w Write) bool { return w.Call == write.Call && w.Outcome != string(refusal.OutcomeUnknown) }
		if !slices.ContainsFunc(run.Changes, settled) && !slices.ContainsFunc(run.Uncertain, settled) {
			run.forget(write.Call)
			run.InFlight = append(run.InFlight, write)
		}
		return nil
	})
}

// Withdraw removes the marker of a call that was never sent.
func (s *Store) Withdraw(ctx context.Context, m *Marker) error {
	if m == nil {
		return nil
	}
	return s.end(ctx, m, false, func(*Run) {})
}

func (s *Store) now() time.Time { return s.Now().UTC().Truncate(time.Millisecond) }
