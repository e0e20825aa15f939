package fleet

import (
	"context"
	"errors"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
)

// maxDiscoveryAttempts bounds the retries of a discovery during which the server's entry was edited.
const maxDiscoveryAttempts = 3

// A Report is what a good discovery found.
type Report struct {
	Catalog *catalog.Catalog
	Changes catalog.Changes
	Latency time.Duration // of tools/list
}

// Discover lists an enabled server and stores its catalog, at once and without debouncing.
// The error is a *Problem if the server failed, and a *refusal.Error if its breaker is open.
// A passing fault withdraws nothing: it is returned too, and the retries are queued.
func (f *Fleet) Discover(ctx context.Context, id string) (*Report, error) {
	return f.discoverLatest(ctx, id, attempt{})
}

// Test is Discover for a configured server that may be disabled, so that its tools can be
// reviewed and allowed first. It calls no tool, detects the protocol anew, and passes an open breaker.
func (f *Fleet) Test(ctx context.Context, server *config.Server) (*Report, error) {
	return f.discoverLatest(ctx, server.ID, attempt{test: true})
}

// An attempt is one try of a discovery.
type attempt struct {
	inspection
	test      bool
	job       *Job // nil if an operator asked
	began     time.Time
	discovery *catalog.Discovery
}

// discoverLatest makes an attempt of the given kind, and another if the server's entry is edited meanwhile.
func (f *Fleet) discoverLatest(ctx context.Context, id string, kind attempt) (*Report, error) {
	for n := 1; ; n++ {
		view, server, err := f.server(ctx, id)
		if err != nil {
			return nil, err
		}
		if !server.Enabled && !kind.test {
			return nil, ErrDisabled
		}
		a := kind
		a.inspection = inspection{fleet: f, view: view, server: server}
		report, err := f.discover(ctx, &a)
		switch {
		case !server.Enabled:
			f.endSessionsOrLog(ctx, view, server, 0, briefCleanup) // No check will come to end the one that the test opened.
		case isFinal(err):
			f.settle(ctx, discoveryWork(id), nil, nil)
		case !errors.Is(err, catalog.ErrEntryChanged):
			f.settle(ctx, discoveryWork(id), err, nil)
		}
		if !errors.Is(err, catalog.ErrEntryChanged) || n == maxDiscoveryAttempts {
			return report, err
		}
	}
}

func (f *Fleet) discover(ctx context.Context, a *attempt) (*Report, error) {
	server := a.server
	before, err := f.start(ctx, server)
	if err != nil {
		return nil, err
	}
	retry := before.Retry.of(server)
	if a.began = f.Now().UTC(); a.job != nil && (a.job.Scheduled || !a.job.Due.IsZero()) {
		// The retry's own job may arrive a little early by this instance's clock.
		if a.began = later(a.began, a.job.Due); a.began.Before(retry.Due) {
			return nil, nil
		}
	}
	if err := a.prepare(ctx); err != nil {
		return nil, err
	}
	timeout, err := fitTimeout(ctx, server.Timeout.Std())
	if err != nil {
		return nil, err
	}
	pass, err := a.admit(ctx, timeout)
	if _, open := errors.AsType[*refusal.Error](err); open && a.job != nil && retry.pending() {
		return nil, f.failForBreaker(ctx, a, &before)
	} else if err != nil {
		return nil, err
	}
	problem, err := a.run(ctx, timeout, true)
	if err != nil {
		f.Breakers.Return(ctx, server, pass)
		return nil, err
	}
	f.report(ctx, server, pass, problem, false)
	switch {
	case problem != nil:
		return nil, f.fail(ctx, a, problem)
	case a.unwatched != "":
		return nil, f.keep(ctx, a)
	}
	return f.commit(ctx, &a.inspection, a.discovery)
}

// prepare begins the discovery, and chooses the protocol to try first.
func (a *attempt) prepare(ctx context.Context) (err error) {
	f := a.fleet
	a.discovery, err = f.Catalogs.Begin(ctx, a.server, func(ctx context.Context) (*config.Server, error) {
		view, err := f.view(ctx)
		if err != nil {
			return nil, err
		}
		return view.Server(a.server.ID), nil
	})
	if err != nil {
		return err
	}
	a.head = a.discovery.Head
	if f.noteFuture(ctx, a.head.Began); !a.test {
		a.listing.Protocol, err = f.storedProtocol(ctx, a.server, a.head)
	}
	if lacksAllowed(a.listing.Protocol, a.server) || a.listing.Protocol.Outdated(a.server) {
		a.listing.Protocol = upstream.Protocol{} // Detect again: it may have gained the capability.
	}
	return err
}

func (a *attempt) admit(ctx context.Context, timeout time.Duration) (breaker.Permit, error) {
	if a.test {
		return a.fleet.Breakers.AdmitTest(ctx, a.view, a.server)
	}
	return a.fleet.Breakers.AdmitCheck(ctx, a.view, a.server, a.fleet.Now().Add(timeout))
}

// lacksAllowed reports whether the entry allows a kind of thing that the protocol does not advertise.
func lacksAllowed(p upstream.Protocol, server *config.Server) bool {
	return len(server.AllowTools) > 0 && !p.Advertises("tools") ||
		len(server.AllowPrompts) > 0 && !p.Advertises("prompts") ||
		len(server.AllowResources) > 0 && !p.Advertises("resources")
}

// report tells the breaker what an inspection found. Unless it is the probe, only a sustained failure counts.
func (f *Fleet) report(ctx context.Context, server *config.Server, pass breaker.Permit, problem *Problem, sustained bool) {
	switch {
	case problem == nil:
		f.Breakers.Report(ctx, server, pass, breaker.Success)
	case problem.countsForBreaker && (pass.Probe || sustained):
		f.Breakers.ReportCause(ctx, server, pass, breaker.Failure, problem.Message)
	default:
		f.Breakers.Return(ctx, server, pass)
	}
}

func (f *Fleet) commit(ctx context.Context, in *inspection, discovery *catalog.Discovery) (*Report, error) {
	id := in.server.ID
	changes, err := discovery.Commit(ctx, in.listing, in.view.Settings.Limits)
	if err == nil {
		f.changed()
		f.publishCatalogChanges(ctx, id, changes)
		_, err = f.update(ctx, id, func(r *lifecycleRecord, now time.Time) bool {
			r.apply(now, CheckPassed, Discovered) // A failed server takes both steps, by way of starting.
			r.setChecked(now, in.latency)
			r.Retry, r.Unwatched = retry{}, ""
			return true
		})
	}
	if err != nil && !errors.Is(err, catalog.ErrSuperseded) {
		return nil, err
	}
	stored, err := f.Catalogs.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return &Report{Catalog: stored, Changes: changes, Latency: in.latency}, nil
}

// keep records that the catalog could not be read for want of the operator's login, and returns that as a problem.
func (f *Fleet) keep(ctx context.Context, a *attempt) error {
	if err := a.discovery.Keep(ctx); err != nil && !errors.Is(err, catalog.ErrSuperseded) {
		return err
	} else if err == nil {
		f.changed()
		_, err = f.update(ctx, a.server.ID, func(r *lifecycleRecord, now time.Time) bool {
			if r.apply(now, CheckPassed); a.head.Failure != catalog.FaultSchema {
				r.apply(now, Discovered)
			}
			r.setChecked(now, 0)
			r.Retry, r.Unwatched = retry{}, a.unwatched
			return true
		})
		if err != nil {
			return err
		}
	}
	return &Problem{Kind: catalog.FaultAuthentication, Message: a.unwatched, Time: f.Now().UTC()}
}

// fail withdraws the server's tools, unless the problem may pass and retries are left.
func (f *Fleet) fail(ctx context.Context, a *attempt, problem *Problem) error {
	if problem.passing {
		if postponed, err := f.postpone(ctx, a, problem); err != nil {
			return err
		} else if postponed {
			return problem
		}
	}
	return f.withdraw(ctx, a.server, a.discovery, problem)
}

// failForBreaker uses up a retry that the breaker kept back, since the fault has lasted.
func (f *Fleet) failForBreaker(ctx context.Context, a *attempt, r *lifecycleRecord) error {
	state, err := f.Breakers.State(ctx, a.server.ID)
	if err != nil {
		return err
	}
	return f.fail(ctx, a, breakerProblem(state, r, f.Now()))
}

// withdraw records a failed discovery, and returns its problem unless that could not be done.
func (f *Fleet) withdraw(ctx context.Context, server *config.Server, discovery *catalog.Discovery, problem *Problem) error {
	if err := discovery.Fail(ctx, problem.Kind); errors.Is(err, catalog.ErrSuperseded) {
		return problem
	} else if err != nil {
		return err
	}
	f.changed()
	if discovery.Head.Failure != problem.Kind {
		f.publishFailure(ctx, server.ID, problem)
	}
	_, err := f.update(ctx, server.ID, func(r *lifecycleRecord, now time.Time) bool {
		r.apply(now, DiscoveryFailed)
		if r.LastError, r.LatencyMS = *problem, 0; !problem.passing {
			r.Retry = retry{}
		}
		return true
	})
	if err != nil {
		return err
	}
	return problem
}

// Accept moves pins to the versions that an operator was shown: see catalog.Store.Accept.
func (f *Fleet) Accept(ctx context.Context, id string, versions map[catalog.Ref]string) ([]catalog.Change, error) {
	if _, _, err := f.server(ctx, id); err != nil {
		return nil, err
	}
	changes, err := f.Catalogs.Accept(ctx, id, versions)
	if err != nil {
		return nil, err
	}
	f.changed()
	f.publishPinChanges(ctx, id, changes)
	return changes, nil
}
