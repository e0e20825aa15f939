package approval

import (
	"context"
	"errors"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
)

// RecentOf returns at most limit of a person's requests, those that wait first and then the latest. It looks among
// those that still bear on their calls as that caller, and among some more ids. It never returns another's.
func (s *Store) RecentOf(ctx context.Context, view *config.View, person identity.Caller, more []string, limit int) (requests []*Request, _ error) {
	index, _, err := store.Load[callerIndex](ctx, s.State, callerIndexKey(person.ID()))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	now := s.Now()
	var waiting, others []string
	for _, e := range slices.Backward(index.Entries) {
		if e.waiting(now) {
			waiting = append(waiting, e.ID)
		} else {
			others = append(others, e.ID)
		}
	}
	others = append(others, more...)
	slices.Sort(others) // Ids follow the order of arrival.
	slices.Reverse(others)
	ids := append(waiting, slices.DeleteFunc(slices.Compact(others), func(id string) bool { return slices.Contains(waiting, id) })...)
	for _, id := range ids[:min(len(ids), limit)] {
		switch r, err := s.load(ctx, id); {
		case errors.Is(err, ErrNotFound):
		case err != nil:
			return nil, err
		case config.PersonID(r.Request.Issuer, r.Request.Subject) == config.PersonID(person.Issuer, person.Subject):
			requests = append(requests, r.snapshotIn(view, now))
		}
	}
	return requests, nil
}
