// Package app wires the parts together, for Lambda and for `serve` alike.
package app

import (
	"context"
	"log/slog"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/servicediscovery"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/fleet"
	"mcpgate/internal/gateway"
	"mcpgate/internal/gateway/workflow"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/rate"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/release"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/credential"
)

// A Platform is all that differs between AWS and one machine.
// What is a function is fetched at first use, so that a cold start does not pay for it.
type Platform struct {
	Tables store.Tables
	Guard  *egress.Guard

	// Secrets resolves references. Without a Vault, secrets are kept encrypted in the config table.
	Secrets       *secret.Resolver
	EncryptionKey func(context.Context) ([]byte, error)
	SealKey       func(context.Context) ([]byte, error)
	AdminToken    func(context.Context) (string, error)
	AWS           func(context.Context) (aws.Config, error)
	CloudMap      func(context.Context) (*servicediscovery.Client, error)
	// OnAWS is set where the gateway has no environment of the operator's for ${VAR} to name.
	OnAWS bool

	Publish func(context.Context, event.Event) error
	// Enqueue carries the fleet's jobs. A fleet.Runner, where one is used, sets its own.
	Enqueue fleet.Enqueue

	Addresses config.Addresses
	Door      Door

	// Observe is given each call's outcome, and Rejected counts each request that had no caller. Both may be nil.
	Observe  func(*audit.Record)
	Rejected func()
	Logger   *slog.Logger
	Now      func() time.Time
}

// A Door is what the way in to the gateway allows. A zero limit is none.
type Door struct {
	Streams          bool
	MaxTimeout       time.Duration
	MaxResponseBytes int
	// Trusted is set when a front door checks the Host header, so that it can stand as the gateway's address.
	Trusted bool
}

// An App is one instance's parts. Building them touches neither the store nor the network.
type App struct {
	Platform

	Config      *config.Store
	Identity    *identity.Authenticator
	Credentials *credential.Source
	Events      *event.Bus
	Audit       *audit.Log
	Sealer      *audit.Sealer
	Fleet       *fleet.Fleet
	Gateway     *gateway.Gateway
	Admin       *admin.Admin
	Box         *secret.Box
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
	a.Events = &event.Bus{State: state, Now: p.Now, Logger: p.Logger, Send: p.Publish}
	a.Audit = &audit.Log{Table: p.Tables.Audit, Now: p.Now, Logger: p.Logger}
	a.Sealer = &audit.Sealer{Log: a.Audit, Key: p.SealKey}
	a.Identity = &identity.Authenticator{
		Keys: &identity.Keys{Table: p.Tables.Config, AdminToken: p.AdminToken, Now: p.Now}, Guard: p.Guard, AdminToken: p.AdminToken, Now: p.Now,
	}
	a.Credentials = &credential.Source{Secrets: a.Secrets, Box: a.Box, State: state, Guard: p.Guard, AWS: p.AWS, Addresses: p.Addresses, Now: p.Now}

	enqueue := func(ctx context.Context, jobs ...fleet.Job) error { return a.Fleet.Enqueue(ctx, jobs...) }
	rediscover := fleet.Requester{State: state, Now: p.Now, Enqueue: enqueue}.Discovery
	client := &upstream.Client{Guard: p.Guard, State: state, Now: p.Now, Version: release.Version, ListChanged: rediscover}
	catalogs := &catalog.Store{Table: p.Tables.Config, Now: p.Now}
	breakers := breaker.New(state, a.Events, p.Now)

	a.Gateway = &gateway.Gateway{
		Config: a.Config, Catalogs: catalog.NewCache(catalogs, p.Now), Credentials: a.Credentials,
		Upstream: client, Breakers: breakers, Audit: a.Audit, State: state, Box: a.Box,
		Approvals: &approval.Book{State: state, Now: p.Now, Announce: a.announceApproval},
		Rates:     &rate.Limiter{State: state, Now: p.Now},
		Runs:      &run.Ledger{State: state, Now: p.Now},
		Workflows: &workflow.Engine{State: state, Box: a.Box, Now: p.Now},

		ApprovalLink: a.approvalLink, Rediscover: rediscover, Observe: a.observe,
		Streams: p.Door.Streams, Logger: p.Logger, Now: p.Now,
	}
	a.Fleet = &fleet.Fleet{
		Config: a.Config, Catalogs: catalogs, State: state, Breakers: breakers, Upstream: client, Credentials: a.Credentials,
		Events: a.Events, Enqueue: p.Enqueue, Changed: a.Gateway.Catalogs.Forget, Now: p.Now, Logger: p.Logger,
	}
	a.Admin = a.newAdmin()
	return a
}

// Forget drops every cache, so that a change made in this process holds at once rather than within 5 s.
func (a *App) Forget() {
	a.Gateway.Forget()
	a.Identity.Forget()
	a.Secrets.Forget()
}

func (a *App) observe(record *audit.Record) {
	if a.Observe != nil {
		a.Observe(record)
	}
}

func (a *App) view(ctx context.Context) (*config.View, error) {
	live, _, err := a.Gateway.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return live.View, nil
}
