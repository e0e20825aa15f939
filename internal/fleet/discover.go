package fleet

import (
	"context"
	"errors"
	"time"

	"mcpgate/internal/config"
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
func (f *Fleet) Discover(ctx context.Context, id string) (*Report, error) {
	return f.discoverLatest(ctx, id, false)
}

// Test is Discover for a configured server that may be disabled, so that its tools can be
// reviewed and allowed first. It calls no tool, and it detects the protocol anew.
func (f *Fleet) Test(ctx context.Context, server *config.Server) (*Report, error) {
	return f.discoverLatest(ctx, server.ID, true)
}

func (f *Fleet) discoverLatest(ctx context.Context, id string, test bool) (*Report, error) {
	for attempt := 1; ; attempt++ {
		view, server, err := f.server(ctx, id)
		if err != nil {
			return nil, err
		}
		if !server.Enabled && !test {
			return nil, ErrDisabled
		}
		report, err := f.discover(ctx, &inspection{fleet: f, view: view, server: server}, test)
		if !server.Enabled {
			f.endSessionsOrLog(ctx, view, server, 0) // No check will come to end the one that the test opened.
		} else if err == nil {
			f.endSessionsOrLog(ctx, view, server, view.Settings.SessionIdle.Std()) // The discovery has delayed the heartbeat at which checks do this.
		}
		if !errors.Is(err, catalog.ErrEntryChanged) || attempt == maxDiscoveryAttempts {
			return report, err
		}
	}
}

func (f *Fleet) discover(ctx context.Context, in *inspection, detect bool) (*Report, error) {
	server := in.server
	if _, err := f.start(ctx, server); err != nil {
		return nil, err
	}
	discovery, err := f.Catalogs.Begin(ctx, server, func(ctx context.Context) (*config.Server, error) {
		view, err := f.view(ctx)
		if err != nil {
			return nil, err
		}
		return view.Server(server.ID), nil
	})
	if err == nil && !detect {
		in.listing.Protocol, err = f.storedProtocol(ctx, server, discovery.Head)
	}
	if err != nil {
		return nil, err
	}
	if lacksAllowed(in.listing.Protocol, server) {
		in.listing.Protocol = upstream.Protocol{} // Detect again: it may have gained the capability.
	}
	timeout, err := fitTimeout(ctx, server.Timeout.Std())
	if err != nil {
		return nil, err
	}
	pass, err := f.Breakers.AdmitCheck(ctx, in.view, server, f.Now().Add(timeout))
	if err != nil {
		return nil, err
	}
	problem, err := in.run(ctx, timeout, true)
	if err != nil {
		f.Breakers.Return(ctx, server, pass)
		return nil, err
	}
	f.Breakers.Report(ctx, server, pass, breakerResult(pass, problem, false))
	if problem != nil {
		return nil, f.withdraw(ctx, server, discovery, problem)
	}
	return f.commit(ctx, in, discovery)
}

// lacksAllowed reports whether the entry allows a kind of thing that the protocol does not advertise.
func lacksAllowed(p upstream.Protocol, server *config.Server) bool {
	return len(server.AllowTools) > 0 && !p.Advertises("tools") ||
		len(server.AllowPrompts) > 0 && !p.Advertises("prompts") ||
		len(server.AllowResources) > 0 && !p.Advertises("resources")
}

// breakerResult is what an inspection reports to the breaker. Unless it is the probe, only a sustained failure counts.
func breakerResult(pass breaker.Permit, problem *Problem, sustained bool) breaker.Result {
	switch {
	case problem == nil:
		return breaker.Success
	case problem.countsForBreaker && (pass.Probe || sustained):
		return breaker.Failure
	}
	return breaker.Neutral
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
		r.LastError = *problem
		return true
	})
	if err != nil {
		return err
	}
	return problem
}

// Accept moves tools' pins to the versions that an operator was shown: see catalog.Store.Accept.
func (f *Fleet) Accept(ctx context.Context, id string, versions map[string]string) ([]catalog.Change, error) {
	if _, _, err := f.server(ctx, id); err != nil {
		return nil, err
	}
	changes, err := f.Catalogs.Accept(ctx, id, versions)
	if err != nil {
		return nil, err
	}
	f.changed()
	f.publishToolChanges(ctx, id, changes)
	return changes, nil
}
