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

// maxDiscoveries bounds how often a discovery starts over because the server's entry was edited.
const maxDiscoveries = 3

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
		report, err := f.discover(ctx, &visit{fleet: f, view: view, server: server}, test)
		if !server.Enabled {
			f.endSessionsOrLog(ctx, view, server, 0) // No check will come to end the one that the test opened.
		} else if err == nil {
			f.endSessionsOrLog(ctx, view, server, view.Settings.SessionIdle.Std()) // It has put off the checks' heartbeat.
		}
		if !errors.Is(err, catalog.ErrEntryChanged) || attempt == maxDiscoveries {
			return report, err
		}
	}
}

func (f *Fleet) discover(ctx context.Context, v *visit, detect bool) (*Report, error) {
	server := v.server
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
		v.listing.Protocol, err = f.storedProtocol(ctx, server, discovery.Head)
	}
	if err != nil {
		return nil, err
	}
	if lacksAllowed(v.listing.Protocol, server) {
		v.listing.Protocol = upstream.Protocol{} // It may have gained them since.
	}
	timeout, err := allow(ctx, server.Timeout.Std())
	if err != nil {
		return nil, err
	}
	pass, err := f.Breakers.AdmitCheck(ctx, server, f.Now().Add(timeout))
	if err != nil {
		return nil, err
	}
	problem, err := v.run(ctx, timeout, true)
	if err != nil {
		f.Breakers.Return(ctx, server, pass)
		return nil, err
	}
	f.Breakers.Report(ctx, server, pass, verdict(pass, problem, false))
	if problem != nil {
		return nil, f.withdraw(ctx, server, discovery, problem)
	}
	return f.commit(ctx, v, discovery)
}

// lacksAllowed reports whether the entry allows a kind of thing that the protocol does not advertise.
func lacksAllowed(p upstream.Protocol, server *config.Server) bool {
	return len(server.AllowTools) > 0 && !p.Advertises("tools") ||
		len(server.AllowPrompts) > 0 && !p.Advertises("prompts") ||
		len(server.AllowResources) > 0 && !p.Advertises("resources")
}

// verdict is what a visit tells the breaker. Short of a probe, only sustained failure counts.
func verdict(pass breaker.Pass, problem *Problem, sustained bool) breaker.Result {
	switch {
	case problem == nil:
		return breaker.Success
	case problem.counts && (pass.Probe || sustained):
		return breaker.Failure
	}
	return breaker.Neutral
}

func (f *Fleet) commit(ctx context.Context, v *visit, discovery *catalog.Discovery) (*Report, error) {
	id := v.server.ID
	changes, err := discovery.Commit(ctx, v.listing, v.view.Settings.Limits)
	if err == nil {
		f.changed()
		f.announceCatalog(ctx, id, changes)
		_, err = f.update(ctx, id, func(r *record, now time.Time) bool {
			r.apply(now, CheckPassed, Discovered) // A failed server takes both steps, by way of starting.
			r.measure(now, v.latency)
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
	return &Report{Catalog: stored, Changes: changes, Latency: v.latency}, nil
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
		f.announceFailure(ctx, server.ID, problem)
	}
	_, err := f.update(ctx, server.ID, func(r *record, now time.Time) bool {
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
	f.announceTools(ctx, id, changes)
	return changes, nil
}
