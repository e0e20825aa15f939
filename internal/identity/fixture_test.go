package identity_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

const (
	base       = "https://gate.example.com"
	endpoint   = base + "/mcp"
	adminToken = "the-generated-admin-token"
)

type claims = issuertest.Claims

var (
	ci  = identity.Holder{Kind: identity.KindAgent, ID: "ci", Tenant: "acme"}
	bot = identity.Holder{Kind: identity.KindAgent, ID: "bot", Tenant: "globex"}
	ops = identity.Holder{Kind: identity.KindOperator, ID: "ops", Tenant: "acme"}
)

// A fixture is an Authenticator on a real store, with one issuer. A test may edit doc at any time.
type fixture struct {
	testing.TB
	clock  *storetest.Clock
	table  *storetest.Watched
	keys   *identity.Keys
	auth   *identity.Authenticator
	issuer *issuertest.Issuer
	doc    config.Document
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{TB: t, clock: storetest.NewClock()}
	generated := func(context.Context) (string, error) { return adminToken, nil }
	f.table = storetest.Watch(storetest.SQLite(t, f.clock.Now).Config)
	f.keys = &identity.Keys{Table: f.table, Now: f.clock.Now, AdminToken: generated}
	f.auth = &identity.Authenticator{Keys: f.keys, Guard: new(egress.Guard), AdminToken: generated, Now: f.clock.Now}
	f.issuer = issuertest.New(t, f.clock.Now)
	f.doc = config.Document{
		Tenants: []config.Tenant{{ID: "acme"}, {ID: "globex"}},
		Agents: []config.Agent{
			{ID: "ci", Tenant: "acme", Owner: "ops", Scopes: []string{"read", "write"}, Skills: []string{"triage"}, ReadOnly: true},
			{ID: "bot", Tenant: "globex"},
		},
		Issuers: []config.Issuer{f.issuer.Config("acme")},
		Operators: []config.Operator{
			{ID: "ops", Role: config.RoleOperator, Tenant: "acme"},
			{ID: "admins", Role: config.RoleAdmin, Issuer: f.issuer.URL, Claim: "groups", Value: "admins"},
		},
	}
	return f
}

func (f *fixture) view() *config.View { return config.NewView(&f.doc) }

func (f *fixture) caller(bearer string) (identity.Caller, error) {
	caller, _, err := f.auth.Caller(f.Context(), f.view(), bearer, endpoint)
	return caller, err
}

func (f *fixture) operator(bearer string) (identity.Operator, error) {
	return f.auth.Operator(f.Context(), f.view(), bearer, base)
}

func (f *fixture) create(holder identity.Holder) (identity.Key, string) {
	f.Helper()
	key, secret, err := f.keys.Create(f.Context(), holder, identity.KeyOptions{Author: "admin"})
	assert.NoError(f, err)
	return key, secret
}

// The outcomes, other than a rejection's words, that expect can ask for.
const (
	accepted    = ""
	unavailable = "unavailable"
)

func (f *fixture) expect(err error, want string) {
	f.Helper()
	rejection, rejected := errors.AsType[*identity.Rejection](err)
	switch {
	case want == accepted && err == nil:
	case want == unavailable && err != nil && !rejected:
	case want != accepted && rejected && strings.Contains(rejection.Reason, want):
	default:
		f.Errorf("got %v, want %q", err, want)
	}
}

func (f *fixture) expectCaller(bearer, want string) {
	f.Helper()
	_, err := f.caller(bearer)
	f.expect(err, want)
}

func (f *fixture) expectOperator(bearer, want string) {
	f.Helper()
	_, err := f.operator(bearer)
	f.expect(err, want)
}
