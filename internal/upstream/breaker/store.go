package breaker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/store"
	"mcpgate/internal/store/cache"
)

// Fresh is how long an instance trusts its copy of a server's breakers.
const Fresh = time.Second

const (
	// One partition holds every breaker, so that one query shows them all.
	partition = "breaker#servers"
	// leaseMargin gives a probe that runs to its deadline the time to report.
	leaseMargin = 2 * store.Timeout
)

// A Store is one instance's access to the breakers in the state table.
// Any error from it that is not a *refusal.Error means that the store is unavailable.
type Store struct {
	table  store.Table
	events *event.Bus
	now    func() time.Time
	copies cache.Cache[string, record]

	mu sync.Mutex
	// latestRevision is the latest revision that an update has cached, by server.
	latestRevision map[string]int64
	// unsaved is each breaker's last successful call that needed no write because there was no count to clear.
	unsaved map[breakerKey]success
}

// New returns a Store. events may be nil.
func New(state store.Table, events *event.Bus, now func() time.Time) *Store {
	b := &Store{table: state, events: events, now: now, latestRevision: map[string]int64{}, unsaved: map[breakerKey]success{}}
	b.copies = cache.Cache[string, record]{
		Load:  func(ctx context.Context, id string, _ record) (record, error) { return b.load(ctx, id) },
		Fresh: Fresh,
		Grace: cache.Grace,
		Now:   now,
	}
	return b
}

// A Pass lets one call through its server's breaker and its tenant's. Hand it back with the call's Verdict.
type Pass struct {
	scope          Scope
	server, tenant Permit
}

// ProbesServer reports whether other tenants wait for the call's result.
func (p Pass) ProbesServer() bool { return p.server.Probe }

// Peek refuses while the server's breaker lets nothing through, and writes nothing.
// stale reports that the answer comes from a copy that could not be refreshed.
func (b *Store) Peek(ctx context.Context, view *config.View, server *config.Server) (stale bool, err error) {
	return b.PeekCall(ctx, view, server, wholeServer)
}

// PeekCall is Peek for the server's breaker and a tenant's.
func (b *Store) PeekCall(ctx context.Context, view *config.View, server *config.Server, scope Scope) (stale bool, err error) {
	q := newRequest(view, server, scope)
	r, stale, err := b.cached(ctx, server.ID, q.since)
	if err == nil {
		_, _, err = r.admit(q, b.now())
	}
	return stale, err
}

// Prefetch starts the read that PeekCall would have to make, and reports whether it would.
// open reports that the call would have been refused by the last copy, however old.
func (b *Store) Prefetch(ctx context.Context, view *config.View, server *config.Server, scope Scope) (open, due bool) {
	q := newRequest(view, server, scope)
	last, due := b.copies.Prefetch(ctx, server.ID)
	if last.Revision == 0 { // Nothing has ever failed.
		return false, due
	}
	_, _, refused := last.of(q.since).admit(q, b.now())
	return refused != nil, due
}

// AdmitCall lets a call through or refuses it. It claims any probe that is due, until deadline.
func (b *Store) AdmitCall(ctx context.Context, view *config.View, server *config.Server, scope Scope, deadline time.Time) (Pass, error) {
	return b.admit(ctx, newRequest(view, server, scope), deadline)
}

// Admit is AdmitCall for the server's breaker alone.
func (b *Store) Admit(ctx context.Context, view *config.View, server *config.Server, deadline time.Time) (Permit, error) {
	pass, err := b.AdmitCall(ctx, view, server, wholeServer, deadline)
	return pass.server, err
}

// AdmitCheck is Admit for a health check or a discovery, which may take the probe from calls after ProbePatience.
// Its success can close the breaker, but leaves the counts of failed calls and of trips standing.
func (b *Store) AdmitCheck(ctx context.Context, view *config.View, server *config.Server, deadline time.Time) (Permit, error) {
	q := newRequest(view, server, wholeServer)
	q.check = true
	pass, err := b.admit(ctx, q, deadline)
	return pass.server, err
}

// AdmitTest is AdmitCheck for an operator's test, and never refuses. While the breaker is not closed the test
// takes no probe: its success closes the breaker, and its failure changes only the cause.
func (b *Store) AdmitTest(ctx context.Context, view *config.View, server *config.Server) (Permit, error) {
	r, err := b.load(ctx, server.ID)
	since := view.Since(config.KindServer, server.ID)
	return Permit{Generation: r.of(since).Generation, Check: true, Test: true, Since: since}, err
}

func (b *Store) admit(ctx context.Context, q request, deadline time.Time) (Pass, error) {
	r, _, err := b.cached(ctx, q.server.ID, q.since)
	if err != nil {
		return Pass{}, err
	}
	q.lease = deadline.Add(leaseMargin).UTC()
	_, pass, refused := r.admit(q, b.now())
	if !pass.server.Probe && !pass.tenant.Probe {
		return pass, refused
	}
	err = b.update(ctx, q.server.ID, &q.since, func(stored record, now time.Time) (next record) {
		next, pass, refused = stored.admit(q, now)
		return next
	})
	if err != nil {
		return Pass{}, err
	}
	return pass, refused
}

// Reset closes a server's breaker and all its tenants', and clears their counts.
func (b *Store) Reset(ctx context.Context, id string) error { return b.ResetFor(ctx, id, "") }

// ResetFor is Reset for an operator who is limited to a tenant, or to none for "". It spares other tenants' breakers.
func (b *Store) ResetFor(ctx context.Context, id, tenant string) error {
	return b.update(ctx, id, nil, func(r record, now time.Time) record { return r.reset(tenant, now) })
}

func (b *Store) cached(ctx context.Context, id string, since int) (r record, stale bool, err error) {
	r, stale, err = b.copies.Get(ctx, id)
	return r.of(since), stale, err
}

func (b *Store) load(ctx context.Context, id string) (record, error) {
	r, _, err := store.Load[record](ctx, b.table, store.Key{Partition: partition, Sort: id})
	if errors.Is(err, store.ErrNotFound) {
		return record{State: Initial()}, nil
	}
	if err != nil {
		return record{}, fmt.Errorf("read the breaker of %s: %w", id, err)
	}
	return r, nil
}

// update stores a change to the record of the server that was added at since or, for nil, to whichever is stored.
// Only the instance whose write wins publishes its events.
func (b *Store) update(ctx context.Context, id string, since *int, change func(record, time.Time) record) error {
	ctx = context.WithoutCancel(ctx)
	var before record
	var now time.Time
	after, err := store.Update(ctx, b.table, store.Key{Partition: partition, Sort: id}, func(r *record, exists bool) (time.Time, error) {
		if !exists {
			r.State = Initial()
		}
		if since != nil {
			*r = r.of(*since)
		}
		before, now = *r, b.now().UTC()
		if *r = change(before, now); r.equal(before) {
			return time.Time{}, store.ErrUnchanged
		}
		r.Revision++
		return time.Time{}, nil
	})
	if err != nil {
		return fmt.Errorf("update the breaker of %s: %w", id, err)
	}
	b.cache(id, after)
	b.publishTransitions(ctx, id, before, after, now)
	return nil
}

// cache keeps r, unless an update that finished sooner saw a later write.
func (b *Store) cache(id string, r record) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.Revision >= b.latestRevision[id] {
		b.latestRevision[id] = r.Revision
		b.copies.Set(id, r)
	}
}
