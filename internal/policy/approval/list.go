package approval

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
)

// Get returns a request of a tenant that the operator covers.
func (s *Store) Get(ctx context.Context, id string, operator identity.Operator, view *config.View) (*Request, error) {
	r, err := s.load(ctx, id)
	if err != nil {
		return nil, err
	}
	if !r.shownTo(operator, view) {
		return nil, ErrNotFound
	}
	return r.snapshotIn(view, s.Now()), nil
}

// shownTo keeps a removed tenant's requests from the operators of a later tenant of its name.
func (r *record) shownTo(operator identity.Operator, view *config.View) bool {
	return operator.Covers(r.Request.Tenant) && (operator.Tenant == "" || identity.CurrentTenant(view, r.Caller))
}

// A Filter selects requests. The zero Filter selects the latest 50.
type Filter struct {
	Status      Status
	Tenant      string
	OldestFirst bool
	Limit       int
	Cursor      string // a Page's Next
}

// A Page is some requests, by their order of arrival.
type Page struct {
	Requests []*Request `json:"requests"`
	Next     string     `json:"next,omitzero"`
}

const (
	defaultLimit = 50
	queryLimit   = 100
	// maxPageBytes keeps a page of large requests within what a function may return.
	maxPageBytes = 2 << 20
)

// List returns the requests that match, of the tenants that the operator covers.
func (s *Store) List(ctx context.Context, operator identity.Operator, filter Filter, view *config.View) (Page, error) {
	if filter.Cursor != "" && !IsID(filter.Cursor) {
		return Page{}, fmt.Errorf("the cursor is not from this listing: %w", ErrNotFound)
	}
	if filter.Limit <= 0 {
		filter.Limit = defaultLimit
	}
	now, page, size := s.Now(), Page{Requests: []*Request{}}, 0
	keys := store.Range{Partition: requestPartition, Descending: !filter.OldestFirst}
	var waiting []string
	if filter.Status == Pending {
		var err error
		if waiting, err = s.waiting(ctx, operator, view); err != nil || len(waiting) == 0 {
			return page, err
		}
		keys.From, keys.To = waiting[0], waiting[len(waiting)-1]
	}
	for r, err := range s.scan(ctx, resumed(keys, filter.Cursor)) {
		if err != nil {
			return Page{}, err
		}
		request := r.snapshotIn(view, now)
		if _, listed := slices.BinarySearch(waiting, request.ID); listed && r.Request.Status != Pending {
			s.dequeue(ctx, request.ID)
		}
		if request.ID == filter.Cursor || !r.shownTo(operator, view) || !filter.matches(request) {
			continue
		}
		if len(page.Requests) == filter.Limit || size > maxPageBytes {
			page.Next = page.Requests[len(page.Requests)-1].ID
			break
		}
		page.Requests, size = append(page.Requests, request), size+r.size
	}
	return page, nil
}

func (f Filter) matches(r *Request) bool {
	return (f.Status == "" || f.Status == r.Status) && (f.Tenant == "" || f.Tenant == r.Tenant)
}

// resumed returns what is left of a range at id, which it includes.
func resumed(keys store.Range, id string) store.Range {
	switch {
	case id == "":
	case keys.Descending:
		keys.To = id
	default:
		keys.From = id
	}
	return keys
}

// scan reads a range of requests, some at a time.
func (s *Store) scan(ctx context.Context, keys store.Range) iter.Seq2[*record, error] {
	return func(yield func(*record, error) bool) {
		keys.Limit = queryLimit
		for last := ""; keys.To == "" || keys.From <= keys.To; keys = resumed(keys, last) {
			items, err := s.State.Query(ctx, keys)
			if err != nil {
				yield(nil, fmt.Errorf("list approval requests: %w", err))
				return
			}
			for _, item := range items {
				if item.Sort == last {
					continue
				}
				r, err := store.Decode[record](item)
				if r.size, last = len(item.Value), item.Sort; !yield(&r, err) {
					return
				}
			}
			if len(items) < queryLimit {
				return
			}
		}
	}
}
