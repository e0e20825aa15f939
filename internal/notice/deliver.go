package notice

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/store"
)

const (
	// A failed notice waits firstWait, and twice as long after each failure, until it is retryFor old.
	firstWait = 10 * time.Second
	maxWait   = 10 * time.Minute
	retryFor  = time.Hour
	// lease keeps others from a notice during an attempt. If that crashes, the next comes after it.
	lease = time.Minute
)

var (
	// ErrObsolete means that a notice's destination or tenant is gone, or that what it says no longer matters there.
	ErrObsolete = errors.New("the notice is no longer wanted")
	errExpired  = errors.New("the request expired before this destination took it")
)

// Tick makes notices of what has happened in the fleet, and queues every notice that is due.
// It runs each minute, and so makes up for jobs that were lost.
func (o *Outbox) Tick(ctx context.Context) error {
	gathering := o.gather(ctx)
	pending, err := store.LoadAll[record](ctx, o.State, store.Range{Partition: partition(Pending)})
	for _, r := range pending {
		if !o.isAhead(r.Notice.Due) {
			o.enqueue(ctx, Notice{ID: r.Notice.ID})
		}
	}
	return errors.Join(gathering, err)
}

// isAhead reports whether a stored time is still to come. One beyond any wait was written by a wrong clock.
func (o *Outbox) isAhead(t time.Time) bool {
	return t.After(o.Now()) && !store.InFuture(t.Add(-retryFor), o.Now())
}

// Deliver makes one attempt at a notice, if that is due and nobody else is making one.
// The error is the store's: a destination's failure is kept with the notice.
func (o *Outbox) Deliver(ctx context.Context, id string) error {
	r, version, err := store.Load[record](ctx, o.State, store.Key{Partition: partition(Pending), Sort: id})
	if errors.Is(err, store.ErrNotFound) || err == nil && o.isAhead(r.Notice.Due) {
		return nil
	} else if err != nil {
		return err
	}
	view, err := o.View(ctx)
	if err != nil {
		return err
	}
	resume, _, err := store.Load[time.Time](ctx, o.State, r.pauseKey())
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	r.Notice.Due = o.Now().UTC().Add(lease)
	if _, err := o.save(ctx, &r, store.IfVersion(version)); errors.Is(err, store.ErrConflict) {
		return nil
	} else if err != nil {
		return err
	}
	body, err := o.compose(ctx, view, &r)
	switch {
	case err != nil:
	case o.isAhead(resume):
		err = &Failure{Reason: "the destination asked for a pause", wait: resume.Sub(o.Now())}
	default:
		r.Notice.Attempts++
		err = o.post(ctx, view.Notice(r.Notice.Tenant, r.Notice.Destination), body)
	}
	return o.settle(context.WithoutCancel(ctx), &r, err)
}

// pauseKey holds the time before which the destination wants no post.
func (r *record) pauseKey() store.Key {
	return store.Key{Partition: "notice#pause", Sort: r.Notice.Tenant + "/" + r.Notice.Destination}
}

// compose returns what to post under view, which may allow less than the one that the notice was made under.
func (o *Outbox) compose(ctx context.Context, view *config.View, r *record) ([]byte, error) {
	n := r.Notice
	destination := view.Notice(n.Tenant, n.Destination)
	if destination == nil || !view.Same(config.KindTenant, n.Tenant, r.TenantSince) || !destination.Takes(n.Kind) {
		return nil, ErrObsolete
	}
	var stored *approval.Request
	if r.Request == nil {
		has := holdingsOf(view, view.Tenant(n.Tenant))
		if r.Items = slices.DeleteFunc(r.Items, func(item Item) bool { return !has.covers(item) }); len(r.Items) == 0 {
			return nil, ErrObsolete
		}
	} else {
		var err error
		switch stored, err = o.Approvals.Get(ctx, r.Request.ID, identity.Operator{}, view); {
		case errors.Is(err, approval.ErrNotFound):
			return nil, ErrObsolete
		case err != nil:
			return nil, err
		case stored.Status == approval.Expired && stored.Ended == "" && stored.Decided.IsZero():
			return nil, errExpired
		case stored.Status != approval.Pending:
			return nil, ErrObsolete
		}
		r.Request.HeldBy = stored.HeldBy // A repeat of the call may have added to it.
		if view.OmitsPayloads(n.Tenant) && !r.Request.PayloadsOmitted {
			r.Request = r.Request.WithoutPayloads()
		}
	}
	return r.body(view, destination, stored), nil
}

// settle stores how an attempt ended.
func (o *Outbox) settle(ctx context.Context, r *record, outcome error) error {
	n, now := &r.Notice, o.Now().UTC()
	failure, failed := errors.AsType[*Failure](outcome)
	switch {
	case outcome == nil || errors.Is(outcome, ErrObsolete):
		return o.State.Delete(ctx, r.key(), store.Always)
	case errors.Is(outcome, errExpired):
		if n.Error != "" {
			n.Error += ", and "
		}
		n.Error += outcome.Error()
		return o.lose(ctx, r)
	case !failed:
		return outcome
	}
	n.Error = failure.Reason
	if resume := now.Add(failure.wait); failure.wait > 0 {
		if _, err := store.Save(ctx, o.State, r.pauseKey(), resume, resume, store.Always); err != nil {
			return err
		}
	}
	if failure.final || now.Sub(n.Created) >= retryFor {
		return o.lose(ctx, r)
	}
	// The random part spreads a burst that one 429 turned away.
	backoff := min(firstWait<<min(max(n.Attempts-1, 0), 10), maxWait)
	n.Due = now.Add(min(failure.wait+backoff/2+rand.N(backoff/2), retryFor))
	if _, err := o.save(ctx, r, store.Always); err != nil {
		return err
	}
	o.Logger.WarnContext(ctx, "notice will be retried", "notice", n.ID, "tenant", n.Tenant, "destination", n.Destination, "error", n.Error)
	o.enqueue(ctx, *n)
	return nil
}

func (o *Outbox) lose(ctx context.Context, r *record) error {
	pending := r.key()
	r.Notice.Status, r.Notice.Due = Lost, time.Time{}
	if _, err := o.save(ctx, r, store.Always); err != nil {
		return err
	}
	o.reportLoss(ctx, r.Notice)
	return o.State.Delete(ctx, pending, store.Always)
}

func (o *Outbox) reportLoss(ctx context.Context, n Notice, attrs ...any) {
	n.Status = Lost
	o.Logger.With(attrs...).ErrorContext(ctx, "notice lost", "notice", n.ID, "tenant", n.Tenant, "destination", n.Destination, "kind", n.Kind, "error", n.Error)
	o.Events.Publish(ctx, event.Event{
		Type: event.NoticeLost, Tenant: n.Tenant, Detail: wire.MustMarshal(n),
		Summary: fmt.Sprintf("Notice %s to %s of tenant %s was lost: %s", n.ID, n.Destination, n.Tenant, n.Error),
	})
}
