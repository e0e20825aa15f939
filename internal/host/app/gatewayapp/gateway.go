// Package gatewayapp wires the call path and the MCP endpoints.
package gatewayapp

import (
	"context"
	"net/http"

	"mcpgate/internal/config"
	"mcpgate/internal/filter"
	"mcpgate/internal/gateway"
	"mcpgate/internal/gateway/broker"
	"mcpgate/internal/gateway/endpoint"
	"mcpgate/internal/gateway/question"
	"mcpgate/internal/gateway/task"
	"mcpgate/internal/gateway/workflow"
	"mcpgate/internal/host/app"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/policy/mark"
	"mcpgate/internal/policy/rate"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/release"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream/catalog"
)

// New builds an instance's call path.
func New(a *app.App) *gateway.Gateway {
	state := a.Tables.State
	remembering := store.Remember(state, a.Now) // for what a call reads, and then changes
	g := &gateway.Gateway{
		Config: a.Config, Catalogs: catalog.NewCache(a.Catalogs, a.Now), Credentials: a.Credentials,
		Upstream: a.Upstream, Breakers: a.Breakers, Audit: a.Audit, State: state, Box: a.Box,
		Rates:     &rate.Limiter{State: state, Now: a.Now},
		Runs:      &run.Store{State: remembering, Now: a.Now},
		Marks:     &mark.Store{State: remembering, Now: a.Now},
		Questions: &question.Store{State: state, Box: a.Box, Now: a.Now},
		Tasks:     &task.Store{State: state, Box: a.Box},

		Rediscover: a.Rediscover, Recheck: a.Recheck, Observe: a.Observe, FilterFailed: a.Fleet.NoteFilterFault,
		Streams: a.Door.Streams, Reserve: app.Reserve, MaxTimeout: a.Door.MaxTimeout, Logger: a.Logger, Now: a.Now,
	}
	g.FilterNetwork = filter.Network{Client: a.Guard.Client, Now: a.Now, Expand: func(ctx context.Context, text string) (string, error) {
		expanded, _, err := a.Secrets.Expand(ctx, text)
		return expanded, err
	}}
	approvals := notifier{a, g}
	g.Approvals, g.ApprovalLink = &approval.Store{State: remembering, Now: a.Now, Box: a.Box, Announce: approvals.announce}, approvals.link
	g.ConfirmLink = func(ctx context.Context, view *config.View, id string) string {
		base, _ := a.Addresses.AdminURL(ctx, view) // A path alone still names the request.
		return base + approval.ConfirmPath + id
	}
	g.Workflows = &workflow.Engine{Executions: &execution.Store{State: state, Box: a.Box, Now: a.Now}, Approvals: g.Approvals}
	return g
}

// Handler serves the MCP endpoints, their OAuth metadata, the assertion keys and /healthz.
func Handler(a *app.App, g *gateway.Gateway) http.Handler {
	endpoints := &endpoint.Handler{
		Gateway: g, Broker: &broker.Broker{Gateway: g}, Identity: a.Identity,
		BaseURL:  func(view *config.View, r *http.Request) string { return clientBase(a, view, r) },
		Rejected: a.Rejected, Version: release.Version, Logger: a.Logger,
	}
	return a.WithHealth(withOwnPage(a, withAssertionKeys(a, g, withProbes(a, endpoints))))
}

// clientBase returns the gateway's address as the request's client sees it. Tokens must
// name it as their audience, so it comes from Host only where Host cannot be forged.
func clientBase(a *app.App, view *config.View, r *http.Request) string {
	configured := view.Settings.PublicURL != ""
	if a.Door.Trusted && !configured {
		return "https://" + r.Host
	}
	base, _ := a.Addresses.GatewayURL(r.Context(), view)
	if !configured && config.SameLoopback("http://"+r.Host, base) {
		return "http://" + r.Host
	}
	return base
}
