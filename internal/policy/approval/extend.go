package approval

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
)

// Terms are what an approver asks of an extension.
type Terms struct {
	For     config.Duration
	ThisRun bool
}

// WhyNotExtendable returns the cause as a clause, or "" if the request's approval can be extended.
func (r *Request) WhyNotExtendable(view *config.View) string {
	if tenant := view.Tenant(r.Tenant); tenant == nil || tenant.LongestExtension() == 0 {
		return fmt.Sprintf("tenant %s has max_extension: 0", r.Tenant)
	}
	return r.whyNotLevelOnly()
}

// MapsByRun reports whether the call's paths lead into a directory of its run's own, which keeps an extension to that run.
func (r *Request) MapsByRun(view *config.View) bool {
	server := view.Server(r.Server)
	return r.Basis.Root != "" && server != nil && strings.Contains(server.Sandbox.Root, "{run}")
}

// Extend is Decide for an approval that also covers the caller's other calls of the tool.
func (s *Store) Extend(ctx context.Context, id string, operator identity.Operator, reason string, terms Terms, view *config.View) (*Request, error) {
	until := s.now().Add(terms.For.Std())
	extend := func(r *record, now time.Time) error {
		if err := r.decideAs(operator, true, reason, view, now); err != nil {
			return err
		}
		return r.extend(terms, until, operator, view)
	}
	// It is tried on a copy, and made findable, before it is made: an extension that no list shows could not be revoked.
	trial, err := s.load(ctx, id)
	if err == nil {
		err = extend(trial, s.now())
	}
	if err == nil {
		err = s.makeFindable(ctx, trial)
	}
	if err != nil {
		return nil, err
	}
	return s.decide(ctx, id, view, extend)
}

func (r *record) extend(terms Terms, until time.Time, operator identity.Operator, view *config.View) error {
	request := &r.Request
	if cause := request.WhyNotExtendable(view); cause != "" {
		return fmt.Errorf("this approval cannot be extended, because %s: %w", cause, ErrNotExtended)
	}
	if longest := view.Tenant(request.Tenant).LongestExtension(); terms.For > longest {
		return fmt.Errorf("%s is longer than tenant %s's max_extension, which is %s: %w", terms.For, request.Tenant, longest, ErrNotExtended)
	}
	thisRun := terms.ThisRun || r.snapshot(until).MapsByRun(view)
	if r.Scopes.own(thisRun) == "" {
		return fmt.Errorf("this extension would hold in one run only, and the caller named none: %w", ErrNotExtended)
	}
	request.Extension, r.Extender = &Extension{Until: until, ThisRun: thisRun}, extenderOf(operator, view)
	return nil
}

const extensionPartition = "approval#extension"

// A listedExtension is an extensionEntry for operators.
type listedExtension struct {
	ID     string    `json:"id"`
	Tenant string    `json:"tenant"`
	Until  time.Time `json:"until"`
}

func extensionKey(id string) store.Key { return store.Key{Partition: extensionPartition, Sort: id} }

// makeFindable never shortens what a racing approver has written, since either may win.
func (s *Store) makeFindable(ctx context.Context, r *record) error {
	id, e, now := r.Request.ID, r.Request.Extension, s.now()
	_, err := store.Update(ctx, s.State, extensionKey(id), func(listed *listedExtension, _ bool) (time.Time, error) {
		*listed = listedExtension{id, r.Request.Tenant, later(listed.Until, e.Until)}
		return listed.Until, nil
	})
	if err != nil {
		return fmt.Errorf("list an extension: %w", err)
	}
	_, err = store.Update(ctx, s.State, callerIndexKey(r.Caller), func(index *callerIndex, _ bool) (time.Time, error) {
		index.Extensions = slices.DeleteFunc(index.Extensions, func(other extensionEntry) bool { return !now.Before(other.Until) })
		index.Extensions = append(index.Extensions, extensionEntry{id, r.Scopes.own(e.ThisRun), e.Until})
		return index.keepUntil(), nil
	})
	if err != nil {
		return fmt.Errorf("index an extension: %w", err)
	}
	return nil
}

// Revoke ends a request's extension. Its approval of the one call stays, if that is unused.
func (s *Store) Revoke(ctx context.Context, id string, operator identity.Operator, view *config.View) (*Request, error) {
	if !operator.Has(config.RoleOperator) {
		return nil, ErrRole
	}
	r, err := s.update(ctx, id, func(r *record, now time.Time) error {
		switch e := r.Request.Extension; {
		case !r.shownTo(operator, view):
			return ErrNotFound
		case e == nil:
			return fmt.Errorf("this request was not extended: %w", ErrNoExtension)
		case !e.Revoked.IsZero():
			return fmt.Errorf("%s has already revoked it: %w", e.RevokedBy, ErrNoExtension)
		case !e.Revocable(now):
			return fmt.Errorf("its time is over: %w", ErrNoExtension)
		default:
			e.Revoked, e.RevokedBy = now, operator.Name
			return nil
		}
	})
	if err != nil {
		return nil, err
	}
	// The revocation stands if these fail. They only save reads.
	_ = s.State.Delete(ctx, extensionKey(id), store.Always)
	_, _ = store.Update(ctx, s.State, callerIndexKey(r.Caller), func(index *callerIndex, exists bool) (time.Time, error) {
		if !exists {
			return time.Time{}, store.ErrUnchanged
		}
		keep := index.keepUntil()
		index.Extensions = slices.DeleteFunc(index.Extensions, func(e extensionEntry) bool { return e.ID == id })
		return keep, nil
	})
	return r.snapshotIn(view, s.Now()), nil
}

// Extensions returns the requests whose extensions can be revoked, the latest first. Of the filter it reads Tenant, Limit and Cursor.
func (s *Store) Extensions(ctx context.Context, operator identity.Operator, filter Filter, view *config.View) (Page, error) {
	if filter.Cursor != "" && !IsID(filter.Cursor) {
		return Page{}, fmt.Errorf("the cursor is not from this listing: %w", ErrNotFound)
	}
	all, err := store.LoadAll[listedExtension](ctx, s.State, store.Range{Partition: extensionPartition, To: filter.Cursor, Descending: true})
	if err != nil {
		return Page{}, fmt.Errorf("list extensions: %w", err)
	}
	page := Page{Requests: []*Request{}}
	for _, listed := range all {
		if listed.ID == filter.Cursor || !operator.Covers(listed.Tenant) || filter.Tenant != "" && filter.Tenant != listed.Tenant {
			continue
		}
		request, err := s.Get(ctx, listed.ID, operator, view)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return Page{}, err
		}
		if request == nil || !request.Extension.Revocable(s.Now()) {
			continue
		}
		if filter.Limit > 0 && len(page.Requests) == filter.Limit {
			page.Next = page.Requests[filter.Limit-1].ID
			break
		}
		page.Requests = append(page.Requests, request)
	}
	return page, nil
}
