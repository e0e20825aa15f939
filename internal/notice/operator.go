package notice

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
)

// ErrNotFound also stands for a notice that is another tenant's.
var ErrNotFound = errors.New("there is no such lost notice; see `mcpgate notices list`")

// kindTest is the kind of the notice that Test sends.
const kindTest config.NoticeKind = "test"

// shownTo keeps a removed tenant's notices from the operators of a later tenant of its name.
func (r *record) shownTo(operator identity.Operator, view *config.View) bool {
	return operator.Tenant == "" || operator.Tenant == r.Notice.Tenant && view.Same(config.KindTenant, operator.Tenant, r.TenantSince)
}

// List returns the notices with that status of the tenants that the operator covers, the latest first.
func (o *Outbox) List(ctx context.Context, status Status, operator identity.Operator, view *config.View) (notices []Notice, _ error) {
	records, err := store.LoadAll[record](ctx, o.State, store.Range{Partition: partition(status), Descending: true})
	for _, r := range records {
		if r.shownTo(operator, view) {
			notices = append(notices, r.Notice)
		}
	}
	return notices, err
}

// LastLost returns the latest lost notice of any tenant, or nil.
func (o *Outbox) LastLost(ctx context.Context) (*Notice, error) {
	records, err := store.LoadAll[record](ctx, o.State, store.Range{Partition: partition(Lost), Descending: true, Limit: 1})
	if len(records) == 0 {
		return nil, err
	}
	return &records[0].Notice, nil
}

func (o *Outbox) lost(ctx context.Context, id string, operator identity.Operator, view *config.View) (*record, error) {
	if !isID(id) {
		return nil, ErrNotFound
	}
	r, _, err := store.Load[record](ctx, o.State, store.Key{Partition: partition(Lost), Sort: id})
	if errors.Is(err, store.ErrNotFound) || err == nil && !r.shownTo(operator, view) {
		return nil, ErrNotFound
	}
	return &r, err
}

// Dismiss forgets a lost notice.
func (o *Outbox) Dismiss(ctx context.Context, id string, operator identity.Operator, view *config.View) (Notice, error) {
	r, err := o.lost(ctx, id, operator, view)
	if err != nil {
		return Notice{}, err
	}
	return r.Notice, o.State.Delete(ctx, r.key(), store.Always)
}

// Retry posts a lost notice once, now, and forgets it if it is taken. It fails with a *Failure, or with ErrObsolete.
func (o *Outbox) Retry(ctx context.Context, id string, operator identity.Operator, view *config.View) (Notice, error) {
	r, err := o.lost(ctx, id, operator, view)
	if err != nil {
		return Notice{}, err
	}
	body, err := o.compose(ctx, view, r)
	if errors.Is(err, ErrObsolete) || errors.Is(err, errExpired) {
		return r.Notice, fmt.Errorf("%w, since its request is over or its destination no longer takes it; dismiss it", ErrObsolete)
	} else if err != nil {
		return r.Notice, err
	}
	if err := o.post(ctx, view.Notice(r.Notice.Tenant, r.Notice.Destination), body); err != nil {
		return r.Notice, fmt.Errorf("the notice is still lost: %w", err)
	}
	return r.Notice, o.State.Delete(ctx, r.key(), store.Always)
}

// Test posts a notice that says it is a test, once, and keeps nothing. The error is a *Failure.
func (o *Outbox) Test(ctx context.Context, view *config.View, tenant string, destination *config.Notice) error {
	r := newRecord(view, tenant, destination.ID, kindTest, rand.Text(), o.Now())
	r.Notice.Summary = "This is a test of mcpgate's notices"
	return o.post(ctx, destination, r.body(view, destination, nil))
}
