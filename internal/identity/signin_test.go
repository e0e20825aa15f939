package identity_test

import (
	"net/url"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/test/assert"
)

// begin takes a browser to the issuer and back. The attempt goes through JSON, as it would in a cookie.
func (f *fixture) begin() (signIn *identity.SignIn, attempt identity.Attempt, query url.Values) {
	secrets := &secret.Resolver{Getenv: func(name string) (string, bool) { return map[string]string{"PAGES": "resolved"}[name], true }}
	signIn = &identity.SignIn{Authenticator: f.auth, Secrets: secrets}
	link, begun, err := signIn.Begin(f.Context(), f.view(), identity.SignInIssuers(f.view())[0], base+"/console/callback")
	assert.NoError(f, err)
	assert.NoError(f, wire.Unmarshal(wire.MustMarshal(begun), &attempt))
	return signIn, attempt, f.issuer.Approve(link).Query()
}

func TestSignIn(t *testing.T) {
	for _, methods := range []any{nil, []string{"client_secret_post"}} {
		f := newFixture(t)
		f.doc.Issuers[0].ClientSecret = "${PAGES}"
		f.issuer.RequireSecret("resolved")
		f.issuer.SetMetadata(claims{"token_endpoint_auth_methods_supported": methods, "authorization_response_iss_parameter_supported": true})
		f.issuer.SignInAs(claims{"groups": []string{"admins"}})
		signIn, attempt, query := f.begin()
		person, err := signIn.Finish(t.Context(), f.view(), attempt, query)
		assert.NoError(f, err)

		if operator, err := person.Operator(f.view()); operator.Role != config.RoleAdmin || operator.Name != issuertest.Email {
			t.Error(operator, err)
		}
		byToken, _ := f.caller(f.issuer.Token(endpoint, nil))
		if caller, err := person.Caller(f.view()); err != nil || caller.ID() != byToken.ID() {
			t.Error(caller, err)
		}
		_, err = signIn.Finish(t.Context(), f.view(), attempt, query)
		f.expect(err, "invalid_grant")
	}
}

func TestBadSignIns(t *testing.T) {
	type attempt = identity.Attempt
	for name, c := range map[string]struct {
		person claims
		spoil  func(*fixture, *attempt, url.Values)
		want   string
	}{
		"another browser": {nil, func(_ *fixture, _ *attempt, q url.Values) { q.Set("state", "other") }, "not begun in this browser"},
		"no attempt":      {nil, func(_ *fixture, a *attempt, q url.Values) { *a = attempt{}; q.Del("state") }, "not begun in this browser"},
		"too late":        {nil, func(f *fixture, _ *attempt, _ url.Values) { f.clock.Advance(identity.AttemptLifetime) }, "took too long"},
		"another issuer":  {nil, func(_ *fixture, _ *attempt, q url.Values) { q.Set("iss", "https://other.example.com") }, "another issuer"},
		"declined":        {nil, func(_ *fixture, _ *attempt, q url.Values) { q.Set("error", "access_denied") }, "(access_denied)"},
		"planted words":   {nil, func(_ *fixture, _ *attempt, q url.Values) { q.Set("error", "call this number") }, "no standard reason"},
		"wrong verifier":  {nil, func(_ *fixture, a *attempt, _ url.Values) { a.Verifier += "x" }, "invalid_grant"},
		"wrong secret":    {nil, func(f *fixture, _ *attempt, _ url.Values) { f.issuer.RequireSecret("s") }, "invalid_client"},
		"issuer removed":  {nil, func(f *fixture, _ *attempt, _ url.Values) { f.doc.Issuers = nil }, "not set up"},
		"issuer down":     {nil, func(f *fixture, _ *attempt, _ url.Values) { f.issuer.SetDown(true) }, unavailable},
		"wrong nonce":     {claims{"nonce": "other"}, nil, "another sign-in"},
		"wrong audience":  {claims{"aud": "other"}, nil, "another sign-in"},
		"wrong party":     {claims{"azp": "other"}, nil, "another sign-in"},
		"expired":         {claims{"exp": 1}, nil, "expired"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.issuer.SignInAs(c.person)
			signIn, attempt, query := f.begin()
			if c.spoil != nil {
				c.spoil(f, &attempt, query)
			}
			_, err := signIn.Finish(t.Context(), f.view(), attempt, query)
			f.expect(err, c.want)
		})
	}
}

func TestBrowserIsSentOnlyToAWebAddress(t *testing.T) {
	f := newFixture(t)
	f.issuer.SetMetadata(claims{"authorization_endpoint": "javascript:alert(1)"})
	_, _, err := (&identity.SignIn{Authenticator: f.auth}).Begin(t.Context(), f.view(), f.issuer.URL, base)
	f.expect(err, unavailable)
}
