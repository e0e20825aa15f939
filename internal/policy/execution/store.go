package execution

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// Errors whose text may be shown. Match them with errors.Is.
var (
	// ErrNotFound also stands for an execution that is someone else's.
	ErrNotFound  = errors.New("there is no such execution")
	ErrClaimLost = errors.New("the claim on the execution's step has ended")
)

// A Store keeps executions in the state table.
type Store struct {
	State store.Table
	Box   *secret.Box
	Now   func() time.Time
}

func keyOf(id string) store.Key { return store.Key{Partition: "execution#" + id, Sort: "execution"} }

// Get returns an execution as it stands now.
func (s *Store) Get(ctx context.Context, id string) (*Execution, error) {
	e, err := s.load(ctx, id)
	if err == nil {
		e.AsOf(s.Now())
	}
	return e, err
}

// GetOwn is Get for a caller.
func (s *Store) GetOwn(ctx context.Context, caller, id string) (*Execution, error) {
	e, err := s.Get(ctx, id)
	if err == nil && e.Caller != caller {
		return nil, ErrNotFound
	}
	return e, err
}

func (s *Store) load(ctx context.Context, id string) (*Execution, error) {
	if !IsID(id) {
		return nil, ErrNotFound
	}
	e, version, err := store.Load[Execution](ctx, s.State, keyOf(id))
	if errors.Is(err, store.ErrNotFound) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("read an execution: %w", err)
	}
	e.version = version
	return &e, nil
}

// Save stores an execution that is new, or that nobody has written since it was read. Otherwise it gives store.ErrConflict.
func (s *Store) Save(ctx context.Context, e *Execution) error {
	e.Updated = s.Now().UTC()
	version, err := store.Save(ctx, s.State, keyOf(e.ID), e, e.keepUntil(), store.IfVersion(e.version))
	if err != nil {
		return fmt.Errorf("write an execution: %w", err)
	}
	e.version = version
	return nil
}

// Settle is Save for the holder of a claim, whose copy outweighs the stored one for as long as the claim is its own.
// It tries twice, since a step that is not settled is lost, and so may follow a write whose fate is not known.
func (s *Store) Settle(ctx context.Context, e *Execution) error {
	try := func() error {
		err := s.Save(ctx, e)
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
		stored, failed := s.load(ctx, e.ID)
		switch {
		case errors.Is(failed, ErrNotFound), failed == nil && stored.Holder != e.Holder:
			return ErrClaimLost
		case failed != nil:
			return failed
		}
		e.version, e.Repeated = stored.version, e.Repeated || stored.Repeated
		return err
	}
	err := store.Retry(ctx, try)
	if err != nil && !errors.Is(err, ErrClaimLost) && !errors.Is(err, store.ErrTooLarge) {
		err = store.Retry(ctx, try)
	}
	return err
}

// Discard removes a new execution that could not be listed, unless a repeat has met it.
func (s *Store) Discard(ctx context.Context, e *Execution) error {
	return s.State.Delete(ctx, keyOf(e.ID), store.IfVersion(e.version))
}

// Change applies an operator's change with one conditional write, so that of it and a resume that race, one comes first.
func (s *Store) Change(ctx context.Context, id string, change func(*Execution) error) (e *Execution, err error) {
	err = store.Retry(ctx, func() error {
		if e, err = s.Get(ctx, id); err != nil {
			return err
		}
		if err := change(e); err != nil {
			return err
		}
		return s.Save(ctx, e)
	})
	if err != nil {
		return nil, err
	}
	s.Track(ctx, e)
	return e, nil
}
