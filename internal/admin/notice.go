package admin

import (
	"context"
	"errors"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/health"
	"mcpgate/internal/identity"
	"mcpgate/internal/notice"
)

// A NoticeQuery selects notices.
type NoticeQuery struct {
	Status notice.Status `json:"status,omitzero"`
	Tenant string        `json:"tenant,omitzero"`
	Paging
}

// ListNotices lists the notices that have not been delivered: the lost ones, and then those that will be tried again.
func (a *Admin) ListNotices(ctx context.Context, operator identity.Operator, q NoticeQuery) (Page[notice.Notice], error) {
	return perform(ctx, a, operator, reading("notice:list", q.Tenant), func(r *request) (page Page[notice.Notice], _ error) {
		statuses := []notice.Status{notice.Lost, notice.Pending}
		if slices.Contains(statuses, q.Status) {
			statuses = []notice.Status{q.Status}
		} else if q.Status != "" {
			return page, Errorf(ErrInvalid, "a status is lost or pending")
		}
		tenant, err := r.tenantFilter(q.Tenant)
		if err != nil {
			return page, err
		}
		read := func() (all []notice.Notice, _ error) {
			for _, status := range statuses {
				found, err := a.Notices.List(ctx, status, r.operator, r.View)
				if err != nil {
					return nil, err
				}
				all = append(all, slices.DeleteFunc(found, func(n notice.Notice) bool { return tenant != "" && n.Tenant != tenant })...)
			}
			return all, nil
		}
		return paginateOnce(a, r, q.Paging, string(q.Status)+" "+tenant, read, func(n notice.Notice) string { return string(n.Status) + n.ID })
	})
}

// RetryNotice posts a lost notice once more, and waits for the answer.
func (a *Admin) RetryNotice(ctx context.Context, operator identity.Operator, ref Ref) (notice.Notice, error) {
	return a.onLostNotice(ctx, operator, "retry", "delivered", ref, a.Notices.Retry)
}

// DismissNotice forgets a lost notice.
func (a *Admin) DismissNotice(ctx context.Context, operator identity.Operator, ref Ref) (notice.Notice, error) {
	return a.onLostNotice(ctx, operator, "dismiss", "dismissed", ref, a.Notices.Dismiss)
}

func (a *Admin) onLostNotice(ctx context.Context, operator identity.Operator, verb, did string, ref Ref,
	act func(context.Context, string, identity.Operator, *config.View) (notice.Notice, error),
) (notice.Notice, error) {
	return perform(ctx, a, operator, operating("notice:"+verb, ref.ID), func(r *request) (notice.Notice, error) {
		n, err := act(ctx, ref.ID, r.operator, r.View)
		if n.Tenant != "" {
			r.record.Tenant = n.Tenant
		}
		r.summarize("%s the lost notice %s to %s", did, n.ID, n.Destination)
		switch _, failed := errors.AsType[*notice.Failure](err); {
		case failed:
			err = Errorf(ErrUpstream, "%v", err)
		case errors.Is(err, notice.ErrObsolete):
			err = Errorf(ErrConflict, "%v", err)
		case errors.Is(err, notice.ErrNotFound):
			err = Errorf(ErrNotFound, "%v", err)
		}
		return n, err
	})
}

// TestNoticesInput is the input of TestNotices.
type TestNoticesInput struct {
	Tenant      string `json:"-" path:"id"`
	Destination string `json:"destination,omitzero"` // "" for each of the tenant's
}

// A NoticeTest says how each destination took a test.
type NoticeTest struct {
	Destinations []TestedDestination `json:"destinations"`
}

// A TestedDestination has an Error unless it took the test.
type TestedDestination struct {
	ID    string `json:"id"`
	Error string `json:"error,omitzero"`
}

// TestNotices posts a test to a tenant's destinations, and waits for their answers.
func (a *Admin) TestNotices(ctx context.Context, operator identity.Operator, in TestNoticesInput) (NoticeTest, error) {
	return perform(ctx, a, operator, operating("notice:test", in.Tenant), func(r *request) (test NoticeTest, _ error) {
		tenant, err := r.tenant(in.Tenant)
		if err != nil {
			return test, err
		}
		r.record.Tenant = tenant.ID
		chosen := slices.DeleteFunc(slices.Clone(tenant.Notices), func(d config.Notice) bool { return in.Destination != "" && d.ID != in.Destination })
		if len(chosen) == 0 {
			return test, Errorf(ErrNotFound, "tenant %s has no such destination; they are listed under its notices in the configuration file", tenant.ID)
		}
		r.summarize("sent a test to %d of the destinations of tenant %s", len(chosen), tenant.ID)
		test.Destinations = make([]TestedDestination, len(chosen))
		err = parallel(chosen, func(i int, destination config.Notice) error {
			test.Destinations[i].ID = destination.ID
			if err := a.Notices.Test(ctx, r.View, tenant.ID, &destination); err != nil {
				test.Destinations[i].Error = err.Error()
			}
			return nil
		})
		return test, err
	})
}

// withoutOthersNotices keeps a limited role from hearing of a loss that is not its tenant's.
func (a *Admin) withoutOthersNotices(ctx context.Context, r *request, problems []health.Problem) []health.Problem {
	return slices.DeleteFunc(problems, func(p health.Problem) bool {
		if p.Kind != health.Notices {
			return false
		}
		lost, _ := a.Notices.List(ctx, notice.Lost, r.operator, r.View) // Another check reports a store that fails.
		return len(lost) == 0
	})
}
