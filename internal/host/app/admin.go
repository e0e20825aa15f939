package app

import (
	"context"
	"net/http"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/connect"
	"mcpgate/internal/admin/console"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/identity"
	"mcpgate/internal/release"
	"mcpgate/internal/secret"
	"mcpgate/internal/upstream/credential"
)

func (a *App) newAdmin() *admin.Admin {
	return &admin.Admin{
		Config: a.Config, Authenticator: a.Identity, Secrets: a.Secrets, Fleet: a.Fleet,
		Approvals: a.Gateway.Approvals, Runs: a.Gateway.Runs, Audit: a.Audit, Sealer: a.Sealer,
		Environment: config.Environment{AWS: a.OnAWS, MaxTimeout: a.Door.MaxTimeout, MaxResponseBytes: a.Door.MaxResponseBytes, Guard: a.Guard},
		Addresses:   a.Addresses,
		Changed:     a.Forget, Version: release.Version, Logger: a.Logger, Now: a.Now,
	}
}

// AdminHandler serves the admin API, the console, the pages that connect an upstream account, and /healthz.
func (a *App) AdminHandler() http.Handler {
	pages := &connect.Pages{
		Source: a.Credentials, View: a.view, Authenticator: a.Identity,
		Connected: a.connected, Logger: a.Logger,
	}
	mux := http.NewServeMux()
	mux.Handle("/v1/", &api.Handler{Admin: a.Admin, Logger: a.Logger})
	mux.Handle("/connect/", pages.Handler())
	// The gateway function can read the encryption key. With the seal key, it cannot forge a session.
	operators := console.Handler(a.Admin, secret.NewBox(a.SealKey), a.Tables.State)
	mux.Handle("/console", operators)
	mux.Handle(console.Path, operators)
	return withHealth(mux)
}

// Handler serves clients and operators at one address.
func (a *App) Handler() http.Handler {
	clients, operators := a.GatewayHandler(), a.AdminHandler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path := r.URL.Path; strings.HasPrefix(path, "/mcp") || identity.IsMetadataPath(strings.TrimSuffix(path, "/")) {
			clients.ServeHTTP(w, r)
		} else {
			operators.ServeHTTP(w, r)
		}
	})
}

// connected records a login to an upstream. An operator's is what discovery was waiting for.
func (a *App) connected(ctx context.Context, link credential.Link) {
	view, err := a.view(ctx)
	if err != nil {
		a.Logger.Error("a login was not recorded", "server", link.Login.Server, "error", err)
		return
	}
	record := audit.Record{
		Call: audit.NewID(a.Now()), Phase: audit.PhaseOutcome, Outcome: audit.OutcomeOK,
		Action: "admin:server:connect", Server: link.Login.Server, Target: link.Login.Server,
		Operator: link.Login.Operator, Summary: "connected an account to " + link.Login.Server,
	}
	if caller := link.Caller; caller != nil {
		record.Tenant, record.Agent, record.Person = caller.Tenant, caller.Agent, caller.Person
		record.Issuer, record.Subject, record.Key = caller.Issuer, caller.Subject, caller.Key
	}
	_ = a.Audit.Write(ctx, &record, view.Settings.AuditRetention.Std()) // If this fails, Write logs the record.
	if link.Caller == nil {
		if err := a.Fleet.Enqueue(ctx, fleet.Job{Kind: fleet.JobDiscover, Servers: []string{link.Login.Server}}); err != nil {
			a.Logger.Warn("discovery after a login was not queued", "server", link.Login.Server, "error", err)
		}
	}
}
