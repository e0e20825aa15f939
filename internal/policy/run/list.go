package run

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
)

const pageSize = 500

// List returns up to limit of a tenant's runs (100 if it is 0): the fenced ones,
// then the latest. They come without their Changes.
func (s *Store) List(ctx context.Context, tenant string, limit int) ([]Run, error) {
	if limit <= 0 {
		limit = 100
	}
	var best []Run
	for after, more := "", true; more; {
		page, err := s.After(ctx, tenant, after, pageSize)
		if err != nil {
			return nil, err
		}
		if more = len(page) == pageSize; more {
			after = page[pageSize-1].ID
		}
		if best = append(best, page...); !more || len(best) > 2*limit {
			slices.SortFunc(best, Compare)
			best = best[:min(len(best), limit)]
		}
	}
	return best, nil
}

// After returns a tenant's next runs in the order of their ids, without their Changes. The empty id is before all.
func (s *Store) After(ctx context.Context, tenant, id string, limit int) ([]Run, error) {
	type brief struct {
		Run
		Changes jsontext.Value `json:"changes"` // most of a run, and so not decoded
	}
	stored, err := store.LoadAll[brief](ctx, s.State, store.Range{Partition: partition(tenant), From: id + "!", Limit: limit})
	runs, now := make([]Run, len(stored)), s.Now()
	for i := range stored {
		runs[i] = stored[i].Run
		runs[i].asOf(now)
	}
	return runs, err
}

func (s *Store) eachPage(ctx context.Context, tenant string, visit func([]Run)) error {
	for r := (store.Range{Partition: partition(tenant), Limit: pageSize}); ; {
		page, err := s.load(ctx, r)
		if err != nil || len(page) == 0 {
			return err
		}
		r.From = page[len(page)-1].ID + "!"
		if visit(page); len(page) < pageSize {
			return nil
		}
	}
}

// Find returns a tenant's run with that id, or none.
func (s *Store) Find(ctx context.Context, tenant, id string) ([]Run, error) {
	if !IsID(id) {
		return nil, nil
	}
	return s.load(ctx, store.Range{Partition: partition(tenant), From: id, To: id})
}

// Compare orders runs as List does.
func Compare(a, b Run) int {
	switch {
	case a.Fenced == b.Fenced:
		return cmp.Or(b.Updated.Compare(a.Updated), strings.Compare(a.ID, b.ID))
	case a.Fenced:
		return -1
	}
	return 1
}

// Show returns a tenant's run with that id, or else those of that name, one for each caller that used it.
// A name may be as it was written or as it is shown. It never stands for an id, which a caller could choose as one.
func (s *Store) Show(ctx context.Context, tenant, nameOrID string) ([]Run, error) {
	if IsID(nameOrID) {
		return s.Find(ctx, tenant, nameOrID)
	}
	runs, err := s.load(ctx, store.Prefix(partition(tenant), digest(nameOrID)+"-"))
	if err != nil || len(runs) > 0 || !strings.Contains(nameOrID, redact.Marker) {
		return runs, err
	}
	return s.ShownAs(ctx, tenant, nameOrID)
}

// Within returns the run as it stands under a configuration. Once its holder is gone nobody can write in it, so
// it has no fence. ownTenant is false if it is of an earlier tenant of that name.
func (r Run) Within(view *config.View) (_ Run, ownTenant bool) {
	holder := cmp.Or(r.Holder, r.Tenant+"/"+r.Agent)
	if r.Ended = !identity.Current(view, holder); r.Ended {
		r.Fenced = false
	}
	return r, identity.CurrentTenant(view, holder)
}

// Clear lifts the fence of a run that List or Show returned, unless review refuses the run as it stands
// in that same write. It returns the run, and how many uncertain writes it cleared. Writes still in
// flight can fence it again. A run that has expired gives store.ErrNotFound.
func (s *Store) Clear(ctx context.Context, tenant, id, operator string, review func(Run) error) (_ Run, cleared int, _ error) {
	key := store.Key{Partition: partition(tenant), Sort: id}
	run, err := store.Update(ctx, s.State, key, func(run *Run, exists bool) (time.Time, error) {
		if cleared = 0; !exists {
			return time.Time{}, store.ErrNotFound
		}
		now := s.now()
		if run.asOf(now); !run.Fenced {
			return time.Time{}, store.ErrUnchanged
		}
		if err := review(*run); err != nil {
			return time.Time{}, err
		}
		for _, write := range run.Uncertain {
			write.Cleared = true
			run.addChange(write)
		}
		cleared, run.Uncertain, run.Fenced, run.Version = len(run.Uncertain), nil, false, ""
		run.ClearedBy, run.Cleared, run.Updated = operator, now, now
		return now.Add(Retention), nil
	})
	return run, cleared, err
}

func (s *Store) load(ctx context.Context, r store.Range) ([]Run, error) {
	runs, err := store.LoadAll[Run](ctx, s.State, r)
	now := s.Now()
	for i := range runs {
		runs[i].asOf(now)
	}
	return runs, err
}
