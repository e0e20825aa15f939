package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
)

const (
	// batchSize is how many servers one job checks, all in parallel: so a job takes one timeout, however
	// many of its servers hang.
	batchSize       = 50
	maxCheckTimeout = 20 * time.Second
)

// checkTimeout leaves a third of the interval for the store.
func checkTimeout(view *config.View, server *config.Server) time.Duration {
	share := max(view.Settings.HealthInterval.Std()*2/3, minTimeout)
	return min(server.Timeout.Std(), share, maxCheckTimeout)
}

// checkRound checks servers in parallel, and queues the discoveries that they need. A server that is
// disabled or gone is stopped. Within one scheduled round each server can fail only once. The error is the
// gateway's own, never a server's.
func (f *Fleet) checkRound(ctx context.Context, ids []string, round time.Time) error {
	if len(ids) == 0 {
		return nil
	}
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	view, err := f.view(ctx)
	if err != nil {
		return err
	}
	// A backlog of rounds, run back to back, would make one bad moment look sustained.
	if !round.IsZero() && f.Now().Sub(round) > view.Settings.HealthInterval.Std()+tickPeriod {
		return nil
	}
	heads, err := f.Catalogs.Heads(ctx, ids[0], ids[len(ids)-1])
	if err != nil {
		return err
	}
	records, err := f.records(ctx, ids[0], ids[len(ids)-1])
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(batchSize)
	errs := make([]error, len(ids))
	for i, id := range ids {
		c := &check{inspection: inspection{fleet: f, view: view, server: view.Server(id)}, head: heads[id], before: records[id], round: round}
		group.Go(func() error {
			if c.server != nil && c.server.Enabled {
				errs[i] = c.perform(ctx)
			} else if c.before.running() {
				errs[i] = f.stopLeftover(ctx, view, id)
			}
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(errs...))
}

// A check is one health check of one enabled server.
type check struct {
	inspection
	head   catalog.Head
	before lifecycleRecord
	round  time.Time // zero outside the schedule
}

func (c *check) perform(ctx context.Context) (err error) {
	f, server := c.fleet, c.server
	if !c.before.running() || c.before.Endpoint != server.Endpoint() {
		if c.before, err = f.start(ctx, server); err != nil {
			return err
		}
	}
	if c.alreadyCounted(&c.before) {
		return nil
	}
	if c.head.Endpoint != server.Endpoint() && c.head.Fingerprint != server.Fingerprint() {
		return c.enqueueDiscovery(ctx) // Nothing has been tried at this address yet.
	}
	if c.listing.Protocol, err = f.storedProtocol(ctx, server, c.head); err != nil {
		return err
	}
	timeout, err := fitTimeout(ctx, checkTimeout(c.view, server))
	if err != nil {
		return err
	}
	pass, err := f.Breakers.AdmitCheck(ctx, c.view, server, f.Now().Add(timeout))
	if _, open := errors.AsType[*refusal.Error](err); open {
		return nil
	} else if err != nil {
		return err
	}
	problem, err := c.run(ctx, timeout, false)
	switch {
	case err != nil:
		f.Breakers.Return(ctx, server, pass)
		return err
	case problem != nil:
		sustained, err := c.recordFailure(ctx, problem)
		f.Breakers.Report(ctx, server, pass, breakerResult(pass, problem, sustained))
		return err
	}
	f.Breakers.Report(ctx, server, pass, breaker.Success)
	return c.recordSuccess(ctx)
}

// alreadyCounted reports whether this round, or a later one, has already counted a failure.
func (c *check) alreadyCounted(r *lifecycleRecord) bool {
	return !c.round.IsZero() && !c.round.After(r.Round)
}

// recordFailure reports whether the failure is a new and sustained one.
func (c *check) recordFailure(ctx context.Context, problem *Problem) (sustained bool, err error) {
	_, err = c.fleet.update(ctx, c.server.ID, func(r *lifecycleRecord, now time.Time) bool {
		if sustained = false; c.alreadyCounted(r) || r.Endpoint != c.before.Endpoint {
			return false
		}
		// A failure that does not count toward the breaker can go on for weeks, so it is written only once a heartbeat.
		if r.State == Failed && !problem.countsForBreaker && r.LastError.Kind == problem.Kind && now.Sub(r.Checked) < heartbeatInterval {
			return false
		}
		r.apply(now, CheckFailed)
		r.Checked, r.Round, r.LastError = now, c.round, *problem
		sustained = r.State == Failed
		return true
	})
	return sustained && err == nil, err
}

func (c *check) recordSuccess(ctx context.Context) (err error) {
	f, after := c.fleet, c.before
	write := f.Now().Sub(after.Checked) >= heartbeatInterval || after.Next(CheckPassed) != after.Health
	if write {
		after, err = f.update(ctx, c.server.ID, func(r *lifecycleRecord, now time.Time) bool {
			if r.Endpoint != c.before.Endpoint {
				return false
			}
			r.apply(now, CheckPassed)
			r.setChecked(now, c.latency)
			return true
		})
	}
	if err == nil && c.needsDiscovery(after.Health) {
		err = c.enqueueDiscovery(ctx)
	}
	// Looking for idle sessions takes a query, so it is done only when the record is written, unless they expire sooner.
	if idle := c.view.Settings.SessionIdle.Std(); write || idle < heartbeatInterval {
		f.endSessionsOrLog(ctx, c.view, c.server, idle)
	}
	return err
}

func (c *check) needsDiscovery(health Health) bool {
	settings := &c.view.Settings
	if c.head.Fingerprint != c.server.Fingerprint() {
		return true
	}
	if c.head.Failure != "" {
		// A server that has just come back need not wait. One whose checks pass while its discoveries fail must.
		wait := breaker.Backoff(settings.HealthInterval.Std(), settings.DiscoveryInterval.Std(), c.head.Failures)
		return c.before.Failures > 0 || c.fleet.Now().Sub(c.head.Began) >= wait
	}
	return !health.Discovered || c.detected || catalog.ListDigest(c.listing.Tools, settings.Limits) != c.head.Listed
}

func (c *check) enqueueDiscovery(ctx context.Context) error {
	return c.fleet.Enqueue(ctx, Job{Kind: JobDiscover, Servers: []string{c.server.ID}, Due: c.fleet.Now().UTC()})
}
