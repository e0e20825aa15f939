// Package app wires the parts that every function and `serve` have in common.
// The packages below it add what only one function needs, so that the others do not import it.
package app

import (
	"context"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/health"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/people"
	"mcpgate/internal/notice"
	"mcpgate/internal/release"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/credential"
)

// An App is one instance's common parts. Building them touches neither the store nor the network.
type App struct {
	Platform

	Box         *secret.Box
	Config      *config.Store
	Identity    *identity.Authenticator
	People      *people.Directory
	Credentials *credential.Source
	Upstream    *upstream.Client
	Catalogs    *catalog.Store
	Breakers    *breaker.Store
	Events      *event.Bus
	Audit       *audit.Log
	Sealer      *audit.Sealer
	Fleet       *fleet.Fleet
	Notices     *notice.Outbox
	// Health starts with the one check that the gateway function's role allows.
	Health *health.Monitor

	live cache.Cache[struct{}, *config.Live]
}

// New builds an instance.
func New(p Platform) *App {
	a := &App{Platform: p, Box: secret.NewBox(p.EncryptionKey)}
	if a.Secrets.Vault == nil {
		vault := secret.NewLocal(p.Tables.Config, a.Box)
		vault.Now, a.Secrets.Vault = p.Now, vault
	}
	state := p.Tables.State

	a.Config = &config.Store{Table: p.Tables.Config, Now: p.Now}
	a.live = cache.Cache[struct{}, *config.Live]{Load: a.load, Fresh: cache.Fresh, Grace: cache.Grace, Now: p.Now}
	a.Events = &event.Bus{State: state, Now: p.Now, Logger: p.Logger, Send: p.Publish}
	log := &health.WatchedTable{Table: p.Tables.Audit, Now: p.Now}
	a.Audit = &audit.Log{Table: log, Now: p.Now, Logger: p.Logger, SealKey: p.SealKey}
	a.Sealer = &audit.Sealer{Log: a.Audit, Key: p.SealKey, Sink: p.AuditSink}
	a.Identity = &identity.Authenticator{
		Keys: &identity.Keys{Table: p.Tables.Config, AdminToken: p.AdminToken, Now: p.Now}, Guard: p.Guard, AdminToken: p.AdminToken, Now: p.Now,
		Grants: &identity.Grants{Table: p.Tables.Config, Box: a.Box, Now: p.Now}, Addresses: p.Addresses,
	}
	a.People = &people.Directory{State: state, Box: a.Box, Now: p.Now, Logger: p.Logger}
	a.Identity.Seen, a.Identity.SeenOperator = a.People.Seen, a.People.SeenOperator
	a.Credentials = &credential.Source{Secrets: a.Secrets, Box: a.Box, State: state, Guard: p.Guard, AWS: p.AWS, Addresses: p.Addresses, View: a.View, Now: p.Now}
	a.Upstream = &upstream.Client{Guard: p.Guard, State: store.Remember(state, p.Now), Box: a.Box, Now: p.Now, Version: release.Version, ListChanged: a.Rediscover}
	a.Catalogs = &catalog.Store{Table: p.Tables.Config, Now: p.Now}
	a.Breakers = breaker.New(state, a.Events, p.Now)
	a.Fleet = &fleet.Fleet{
		Config: a.Config, Catalogs: a.Catalogs, State: state, Breakers: a.Breakers, Upstream: a.Upstream, Credentials: a.Credentials,
		Events: a.Events, Enqueue: p.Enqueue, Now: p.Now, Logger: p.Logger,
	}
	a.Notices = a.newOutbox()
	a.Health = health.New(p.Now, health.Writable(state, log))
	return a
}

// View returns the live configuration.
func (a *App) View(ctx context.Context) (*config.View, error) {
	live, err := a.Live(ctx)
	if err != nil {
		return nil, err
	}
	return live.View, nil
}

// FreshView is View with one read more, which finds a version that the cache has not seen.
func (a *App) FreshView(ctx context.Context) (*config.View, error) {
	live, err := a.Live(ctx)
	if err == nil {
		live, err = a.Config.Load(ctx, live)
	}
	if err != nil {
		return nil, err
	}
	return live.View, nil
}

// Live is View with the configuration's version and time.
func (a *App) Live(ctx context.Context) (*config.Live, error) {
	live, _, err := a.live.Get(ctx, struct{}{})
	return live, err
}

func (a *App) load(ctx context.Context, _ struct{}, previous *config.Live) (*config.Live, error) {
	return a.Config.Load(ctx, previous)
}

// Forget drops the cached configuration, keys and secrets, so that a change made in this process holds at once rather than within 5 s.
func (a *App) Forget() {
	a.live.ForgetAll()
	a.Identity.Forget()
	a.Secrets.Forget()
}

// Rediscover asks for a discovery of a server whose stored protocol or catalog proved wrong.
func (a *App) Rediscover(ctx context.Context, server string) {
	fleet.Requester{State: a.Tables.State, Now: a.Now, Enqueue: a.Fleet.Enqueue}.Discovery(ctx, server)
}

// Recheck asks for a health check of a server, to be made no sooner than after.
func (a *App) Recheck(ctx context.Context, server string, after time.Duration) {
	fleet.Requester{State: a.Tables.State, Now: a.Now, Enqueue: a.Fleet.Enqueue}.Check(ctx, server, after)
}

// Seal runs the seal job once. The report says whether more is left to seal.
func (a *App) Seal(ctx context.Context) (audit.SealReport, error) {
	view, err := a.View(ctx)
	if err != nil {
		return audit.SealReport{}, err
	}
	return a.Sealer.Seal(ctx, view.Settings.AuditRetention.Std())
}
