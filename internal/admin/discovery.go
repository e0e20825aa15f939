package admin

import (
	"cmp"
	"context"
	"errors"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
)

// Discovered is what a test or a refresh found.
type Discovered struct {
	Server string `json:"server"`
	// Queued means that the request had too little time. Ask Discoveries about the server, since Time.
	Queued    bool               `json:"queued,omitzero"`
	Time      time.Time          `json:"time"`
	LatencyMS float64            `json:"latency_ms,omitzero"` // of tools/list, or of a REST API's health check
	Protocol  *upstream.Protocol `json:"protocol,omitzero"`
	API       *API               `json:"api,omitzero"` // only for a REST API
	Tools     []Tool             `json:"tools"`
	Prompts   []Offer            `json:"prompts"`
	Resources []Offer            `json:"resources"`
	// Changes are those since the discovery before. They are not shown to a limited role.
	Changes catalog.Changes `json:"changes"`
	// Warnings name the settings that cannot work with the front door or the server.
	Warnings []string `json:"warnings,omitempty"`
}

// TestServer discovers a server, enabled or not, and calls no tool. If the server fails, the error is ErrUpstream.
func (a *Admin) TestServer(ctx context.Context, operator identity.Operator, ref Ref) (Discovered, error) {
	return perform(ctx, a, operator, operating("server:test", ref.ID), func(r *request) (Discovered, error) {
		server, err := r.server(ref.ID)
		if err != nil {
			return Discovered{}, err
		}
		report, err := a.Fleet.Test(ctx, server)
		return a.discovered(ctx, r, server, report, err)
	})
}

// RefreshServer discovers an enabled server: at once, or through the queue if it may take longer than the request has.
func (a *Admin) RefreshServer(ctx context.Context, operator identity.Operator, ref Ref) (Discovered, error) {
	return perform(ctx, a, operator, operating("server:refresh", ref.ID), func(r *request) (Discovered, error) {
		server, err := r.server(ref.ID)
		if err != nil {
			return Discovered{}, err
		}
		if needed := server.Timeout.Std() + replyReserve; server.Enabled && timeLeft(ctx, needed) < needed {
			r.summarize("queued a discovery of %s", server.ID)
			return Discovered{Server: server.ID, Queued: true, Time: a.Now().UTC()}, a.enqueue(ctx, server.ID)
		}
		report, err := a.Fleet.Discover(ctx, server.ID)
		return a.discovered(ctx, r, server, report, err)
	})
}

func (a *Admin) discovered(ctx context.Context, r *request, server *config.Server, report *fleet.Report, err error) (Discovered, error) {
	if problem, ok := errors.AsType[*fleet.Problem](err); ok {
		remedy := ""
		if problem.Kind == catalog.FaultDocument {
			described, _ := a.describeServer(ctx, r, server.ID) // Without it, nothing is claimed.
			remedy = storedToolsNote(described.Status)
		}
		if status := a.Fleet.Credentials.Status(ctx, server); !status.OK && status.Remedy != "" {
			remedy += "; to mend it: " + status.Remedy
		}
		return Discovered{}, Errorf(ErrUpstream, "server %s failed (%s): %s%s%s", server.ID, problem.Kind, problem.Message, a.retryNote(problem), remedy)
	} else if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.Code == refusal.CircuitOpen {
		return Discovered{}, Errorf(ErrConflict, "%s", breakerOpen(server.ID))
	} else if err != nil {
		return Discovered{}, err
	}
	s := r.serverView(server, report.Catalog)
	result := Discovered{Server: server.ID, Time: a.Now().UTC(), LatencyMS: milliseconds(report.Latency), Protocol: s.protocol(), API: apiOf(s.protocol()), Tools: s.tools(s.names())}
	if result.Prompts, result.Resources = s.offers().list(); !r.limited() {
		result.Changes = report.Changes
		result.Warnings = compatibility{server, a.Streams, report.Catalog.Protocol, operationsOf(server, report.Catalog)}.afterDiscovery()
	}
	if server.IsREST() && !r.limited() {
		for _, note := range report.Catalog.Skipped {
			result.Warnings = append(result.Warnings, "server "+server.ID+": left out: "+note)
		}
	}
	r.summarize("discovered %s", server.ID)
	return result, nil
}

func (a *Admin) retryNote(problem *fleet.Problem) string {
	if problem.Retry.IsZero() {
		return ""
	}
	wait := max(problem.Retry.Sub(a.Now()).Round(time.Second), time.Second)
	return "; this may pass, so nothing was withdrawn, and the discovery is tried again in " + config.Duration(wait).String()
}

func breakerOpen(id string) string {
	return "the breaker of server " + id + " is open; wait for its next probe, probe now with `mcpgate servers test " + id + "`, or run `mcpgate servers reset " + id + "`"
}

// ResetServer closes a server's breaker, clears its counts, and asks for a discovery if the server is enabled.
// Tools that were withdrawn stay so until that succeeds.
func (a *Admin) ResetServer(ctx context.Context, operator identity.Operator, ref Ref) (Server, error) {
	return perform(ctx, a, operator, operating("server:reset", ref.ID), func(r *request) (Server, error) {
		server, err := r.server(ref.ID)
		if err != nil {
			return Server{}, err
		}
		if err := a.Fleet.Breakers.ResetFor(ctx, ref.ID, r.operator.Tenant); err != nil {
			return Server{}, err
		}
		r.summarize("closed the breaker of %s", ref.ID)
		a.askForDiscovery(ctx, server)
		return a.describeServer(ctx, r, ref.ID)
	})
}

// askForDiscovery follows an action that stands whether or not the queue takes the job. Health checks ask too.
func (a *Admin) askForDiscovery(ctx context.Context, server *config.Server) {
	if !server.Enabled {
		return
	}
	if err := a.enqueue(ctx, server.ID); err != nil {
		a.logger().WarnContext(ctx, "discovery not requested", "server", server.ID, "error", err.Error())
	}
}

// AfterReset says what holds for a server whose breaker has just been closed.
func (s Server) AfterReset() string {
	switch {
	case !s.Enabled:
		return "The server is disabled, so it gets no calls."
	case s.Breaker.Phase != breaker.Closed:
		return "Calls to it are still refused."
	case s.Withdrawn != "":
		return "No tool is served yet: " + s.Withdrawn + ". They return when the next discovery succeeds."
	}
	return "Calls are sent to it again."
}

// A DiscoveryQuery asks how the discoveries of enabled servers stand.
type DiscoveryQuery struct {
	// Since makes a discovery that began earlier count as pending.
	Since time.Time `json:"since,omitzero"`
	Paging
}

// A DiscoveryState is how far a discovery has come.
type DiscoveryState string

// The states of a discovery.
const (
	DiscoveryPending DiscoveryState = "pending"
	DiscoveryDone    DiscoveryState = "done"
	DiscoveryFailed  DiscoveryState = "failed"
)

// A Discovery is the latest discovery of a server's present entry.
type Discovery struct {
	Server  string         `json:"server"`
	State   DiscoveryState `json:"state"`
	Fault   catalog.Fault  `json:"fault,omitzero"`
	Problem string         `json:"problem,omitzero"`
	// Retry is when a pending discovery that met Problem is tried again.
	Retry time.Time        `json:"retry,omitzero"`
	Tools fleet.ToolStatus `json:"tools"`
	// Warnings are as those of Discovered.
	Warnings []string `json:"warnings,omitempty"`
}

// Discoveries says of each enabled server whether its entry, as it now stands, has been discovered.
func (a *Admin) Discoveries(ctx context.Context, operator identity.Operator, q DiscoveryQuery) (Page[Discovery], error) {
	return perform(ctx, a, operator, reading("discovery:list", ""), func(r *request) (page Page[Discovery], _ error) {
		// Heads are read first, so that the statuses are no older than they are.
		heads, err := a.Fleet.Catalogs.Heads(ctx, "", "")
		if err != nil {
			return page, err
		}
		statuses, err := a.statuses(ctx, r, r.servers(), heads)
		if err != nil {
			return page, err
		}
		for _, server := range r.servers() {
			if !server.Enabled {
				continue
			}
			d := a.discoveryOf(server, heads[server.ID], statuses[server.ID], q.Since)
			if r.limited() {
				d.Tools = grantedOnly(d.Tools, r.grant(server))
			} else if d.State == DiscoveryDone && mayConflict(server) {
				d.Warnings = a.compatibilityOf(ctx, server, heads[server.ID]).afterDiscovery()
			}
			page.Items = append(page.Items, d)
		}
		return paginate(page.Items, q.Paging, func(d Discovery) string { return d.Server })
	})
}

func (a *Admin) discoveryOf(server *config.Server, head catalog.Head, status fleet.Status, since time.Time) Discovery {
	d := Discovery{Server: server.ID, State: DiscoveryPending, Tools: status.Tools}
	switch current := head.Fingerprint == server.Fingerprint() && !head.Began.Before(since) && !store.InFuture(head.Began, a.Now()); {
	case !status.Retry.IsZero() && status.LastError != nil:
		d.Problem, d.Retry = status.LastError.Message, status.Retry
	case current && head.Failure == "" && status.Unwatched != "":
		d.State, d.Fault, d.Problem = DiscoveryFailed, catalog.FaultAuthentication, status.Unwatched
	case current && head.Failure == "":
		d.State = DiscoveryDone
	case current:
		d.State, d.Fault, d.Problem = DiscoveryFailed, head.Failure, status.Withdrawn
		if status.LastError != nil && !status.LastError.Time.Before(head.Began) {
			d.Problem = status.LastError.Message
		}
		d.Problem = cmp.Or(documentProblem(head, status), d.Problem)
	case status.Breaker.Phase == breaker.Open && status.Breaker.Blocks(a.Now()):
		d.State, d.Problem = DiscoveryFailed, breakerOpen(server.ID)
	}
	return d
}

// queue asks for the discovery of servers, and notes them in result.
func (a *Admin) queue(ctx context.Context, result *Edit, ids []string) {
	if len(ids) == 0 {
		return
	}
	err := a.enqueue(ctx, ids...)
	if err == nil {
		result.Discoveries = append(result.Discoveries, ids...)
	}
	a.warnIfFailed(ctx, result, "discovery was not queued; run `mcpgate servers refresh ID`, or wait for the next health check", err)
}

// enqueue makes one job for each server, so that one that hangs delays no other.
func (a *Admin) enqueue(ctx context.Context, ids ...string) error {
	jobs := make([]fleet.Job, len(ids))
	for i, id := range ids {
		jobs[i] = fleet.Job{Kind: fleet.JobDiscover, Servers: []string{id}}
	}
	return a.Fleet.Enqueue(ctx, jobs...)
}
