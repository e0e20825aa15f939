package identity_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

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

// An authenticator is an Authenticator and its keys on a real store, with one issuer. A test may edit doc at any time.
type authenticator struct {
	*storetest.Base
	keys     *identity.Keys
	auth     *identity.Authenticator
	issuer   *issuertest.Issuer
	doc      config.Document
	fileKeys config.FileKeys
}

func newAuthenticator(t testing.TB) *authenticator { return authenticatorOn(storetest.New(t)) }

func authenticatorOn(b *storetest.Base) *authenticator {
	au := &authenticator{Base: b}
	generated := func(context.Context) (string, error) { return adminToken, nil }
	au.keys = &identity.Keys{Table: au.ConfigTable, Now: au.Clock.Now, AdminToken: generated}
	au.auth = &identity.Authenticator{Keys: au.keys, Guard: new(egress.Guard), AdminToken: generated, Now: au.Clock.Now}
	au.issuer = issuertest.New(b, au.Clock.Now)
	au.doc = config.Document{
		Tenants: []config.Tenant{{ID: "acme"}, {ID: "globex"}},
		Agents: []config.Agent{
			{ID: "ci", Tenant: "acme", Owner: "ops", Scopes: []string{"read", "write"}, Skills: []string{"triage"}, ReadOnly: true},
			{ID: "bot", Tenant: "globex"},
		},
		Issuers: []config.Issuer{au.issuer.Config("acme")},
		Operators: []config.Operator{
			{ID: "ops", Role: config.RoleOperator, Tenant: "acme"},
			{ID: "admins", Role: config.RoleAdmin, Issuer: au.issuer.URL, Claim: "groups", Value: "admins"},
		},
	}
	return au
}

func (au *authenticator) view() *config.View {
	return config.NewView(&au.doc).WithFileKeys(au.fileKeys)
}

func sameOperator(a, b identity.Operator) bool {
	return cmp.Equal(a, b, cmpopts.IgnoreUnexported(identity.Operator{}))
}

func (au *authenticator) caller(bearer string) (identity.Caller, error) {
	caller, _, err := au.auth.Caller(au.Context(), au.view(), bearer, endpoint)
	return caller, err
}

func (au *authenticator) operator(bearer string) (identity.Operator, error) {
	return au.auth.Operator(au.Context(), au.view(), bearer, base)
}

func (au *authenticator) create(holder identity.Holder) (identity.Key, string) {
	au.Helper()
	key, secret, err := au.keys.Create(au.Context(), holder, identity.KeyOptions{Author: "admin"})
	assert.NoError(au, err)
	return key, secret
}

// The outcomes, other than a rejection's words, that expect can ask for.
const (
	accepted    = ""
	unavailable = "unavailable"
)

func (au *authenticator) expect(err error, want string) {
	au.Helper()
	rejection, rejected := errors.AsType[*identity.Rejection](err)
	switch {
	case want == accepted && err == nil:
	case want == unavailable && err != nil && !rejected:
	case want != accepted && rejected && strings.Contains(rejection.Reason, want):
	default:
		au.Errorf("got %v, want %q", err, want)
	}
}

func (au *authenticator) expectCaller(bearer, want string) {
	au.Helper()
	_, err := au.caller(bearer)
	au.expect(err, want)
}

func (au *authenticator) expectOperator(bearer, want string) {
	au.Helper()
	_, err := au.operator(bearer)
	au.expect(err, want)
}
