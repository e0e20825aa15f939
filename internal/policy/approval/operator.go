package approval

import (
	"context"
	"fmt"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
	"mcpgate/internal/text/visible"
)

// Get returns a request of a tenant that the operator covers.
func (s *Store) Get(ctx context.Context, id string, operator identity.Operator) (*Request, error) {
	r, err := s.load(ctx, id)
	if err != nil {
		return nil, err
	}
	if !operator.Covers(r.Request.Tenant) {
		return nil, ErrNotFound
	}
	return r.snapshot(s.Now()), nil
}

// A Filter selects requests. The zero Filter selects the latest 50.
type Filter struct {
	Status Status
	Tenant string
	Limit  int
	Cursor string // a Page's Next
}

// A Page is some requests, the latest first.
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
func (s *Store) List(ctx context.Context, operator identity.Operator, filter Filter) (Page, error) {
	if filter.Cursor != "" && !isID(filter.Cursor) {
		return Page{}, fmt.Errorf("the cursor is not from this listing: %w", ErrNotFound)
	}
	if filter.Limit <= 0 {
		filter.Limit = defaultLimit
	}
	now, page, size := s.Now(), Page{Requests: []*Request{}}, 0
	r := store.Range{Partition: requestPartition, To: filter.Cursor, Descending: true, Limit: queryLimit}
	if filter.Status == Pending {
		r.From = firstID(now)
	}
	for r.To == "" || r.From <= r.To {
		records, err := store.LoadAll[record](ctx, s.State, r)
		if err != nil {
			return Page{}, fmt.Errorf("list approval requests: %w", err)
		}
		for i := range records {
			request := records[i].snapshot(now)
			if request.ID == r.To || !operator.Covers(request.Tenant) || !filter.matches(request) {
				continue
			}
			if len(page.Requests) == filter.Limit || size > maxPageBytes {
				page.Next = page.Requests[len(page.Requests)-1].ID
				return page, nil
			}
			page.Requests, size = append(page.Requests, request), size+len(request.Arguments)
		}
		if len(records) < queryLimit {
			break
		}
		r.To = records[len(records)-1].Request.ID
	}
	return page, nil
}

func (f Filter) matches(r *Request) bool {
	return (f.Status == "" || f.Status == r.Status) && (f.Tenant == "" || f.Tenant == r.Tenant)
}

const maxReason = 1000

// Decide approves or denies a pending request, and returns it. The decision lasts
// as long as the request could have waited. The caller is told the reason.
func (s *Store) Decide(ctx context.Context, id string, operator identity.Operator, approve bool, reason string, view *config.View) (*Request, error) {
	if !operator.Has(config.RoleOperator) {
		return nil, ErrRole
	}
	r, err := s.update(ctx, id, func(r *record, now time.Time) error {
		request := &r.Request
		if !operator.Covers(request.Tenant) {
			return ErrNotFound
		}
		if status := request.statusAt(now); status != Pending {
			return fmt.Errorf("this request is already %s: %w", status, ErrNotPending)
		}
		if request.Status = Denied; approve {
			if !request.MayApprove(operator, view) {
				return ErrSelfApproval
			}
			request.Status = Approved
		}
		request.Decided, request.DecidedBy, request.Expires = now, operator.Name, now.Add(r.TTL.Std())
		request.Reason = visible.Clip(redact.MaskText(strings.ToValidUTF8(strings.TrimSpace(reason), "")), maxReason)
		return nil
	})
	if err != nil {
		return nil, err
	}
	// The decision stands if this fails. The request then counts as pending until its wait would have ended.
	_ = s.markDecided(ctx, r)
	return r.snapshot(s.Now()), nil
}

// MayApprove reports whether the call is not the operator's own, or its tenant allows self-approval.
func (r *Request) MayApprove(operator identity.Operator, view *config.View) bool {
	if tenant := view.Tenant(r.Tenant); tenant != nil && tenant.AllowSelfApproval {
		return true
	}
	named := func(name string) bool { return name != "" && strings.EqualFold(name, operator.Name) }
	if agent := view.Agent(r.Agent); agent != nil && named(agent.Owner) {
		return false
	}
	sameToken := r.Subject != "" && r.Issuer == operator.Issuer && r.Subject == operator.Subject
	return !sameToken && !named(r.Person) && !named(r.Agent)
}
