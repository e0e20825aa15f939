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
func (au *authenticator) begin() (signIn *identity.SignIn, attempt identity.Attempt, query url.Values) {
	secrets := &secret.Resolver{Getenv: func(name string) (string, bool) { return map[string]string{"PAGES": "resolved"}[name], true }}
	signIn = &identity.SignIn{Authenticator: au.auth, Secrets: secrets}
	link, begun, err := signIn.Begin(au.Context(), au.view(), identity.SignInIssuers(au.view())[0], base+"/console/callback")
	assert.NoError(au, err)
	assert.NoError(au, wire.Unmarshal(wire.MustMarshal(begun), &attempt))
	return signIn, attempt, au.issuer.Approve(link).Query()
}

func TestSignIn(t *testing.T) {
	for _, methods := range []any{nil, []string{"client_secret_post"}} {
		au := newAuthenticator(t)
		au.doc.Issuers[0].ClientSecret = "${PAGES}"
		au.issuer.RequireSecret("resolved")
		au.issuer.SetMetadata(claims{"token_endpoint_auth_methods_supported": methods, "authorization_response_iss_parameter_supported": true})
		au.issuer.SignInAs(claims{"groups": []string{"admins"}})
		signIn, attempt, query := au.begin()
		person, err := signIn.Finish(t.Context(), au.view(), attempt, query)
		assert.NoError(au, err)

		if operator, err := person.Operator(au.view()); operator.Role != config.RoleAdmin || operator.Name != issuertest.Email {
			t.Error(operator, err)
		}
		byToken, _ := au.caller(au.issuer.Token(endpoint, nil))
		if caller, err := person.Caller(au.view()); err != nil || caller.ID() != byToken.ID() {
			t.Error(caller, err)
		}
		_, err = signIn.Finish(t.Context(), au.view(), attempt, query)
		au.expect(err, "invalid_grant")
	}
}

func TestBadSignIns(t *testing.T) {
	type attempt = identity.Attempt
	for name, c := range map[string]struct {
		person claims
		spoil  func(*authenticator, *attempt, url.Values)
		want   string
	}{
		"another browser": {nil, func(_ *authenticator, _ *attempt, q url.Values) { q.Set("state", "other") }, "not begun in this browser"},
		"no attempt":      {nil, func(_ *authenticator, a *attempt, q url.Values) { *a = attempt{}; q.Del("state") }, "not begun in this browser"},
		"too late":        {nil, func(au *authenticator, _ *attempt, _ url.Values) { au.Clock.Advance(identity.AttemptLifetime) }, "took too long"},
		"another issuer":  {nil, func(_ *authenticator, _ *attempt, q url.Values) { q.Set("iss", "https://other.example.com") }, "another issuer"},
		"declined":        {nil, func(_ *authenticator, _ *attempt, q url.Values) { q.Set("error", "access_denied") }, "(access_denied)"},
		"planted words":   {nil, func(_ *authenticator, _ *attempt, q url.Values) { q.Set("error", "call this number") }, "no standard reason"},
		"wrong verifier":  {nil, func(_ *authenticator, a *attempt, _ url.Values) { a.Verifier += "x" }, "invalid_grant"},
		"wrong secret":    {nil, func(au *authenticator, _ *attempt, _ url.Values) { au.issuer.RequireSecret("s") }, "invalid_client"},
		"issuer removed":  {nil, func(au *authenticator, _ *attempt, _ url.Values) { au.doc.Issuers = nil }, "not set up"},
		"issuer down":     {nil, func(au *authenticator, _ *attempt, _ url.Values) { au.issuer.SetDown(true) }, unavailable},
		"wrong nonce":     {claims{"nonce": "other"}, nil, "another sign-in"},
		"wrong audience":  {claims{"aud": "other"}, nil, "another sign-in"},
		"wrong party":     {claims{"azp": "other"}, nil, "another sign-in"},
		"expired":         {claims{"exp": 1}, nil, "expired"},
	} {
		t.Run(name, func(t *testing.T) {
			au := newAuthenticator(t)
			au.issuer.SignInAs(c.person)
			signIn, attempt, query := au.begin()
			if c.spoil != nil {
				c.spoil(au, &attempt, query)
			}
			_, err := signIn.Finish(t.Context(), au.view(), attempt, query)
			au.expect(err, c.want)
		})
	}
}

func TestBrowserIsSentOnlyToAWebAddress(t *testing.T) {
	au := newAuthenticator(t)
	au.issuer.SetMetadata(claims{"authorization_endpoint": "javascript:alert(1)"})
	_, _, err := (&identity.SignIn{Authenticator: au.auth}).Begin(t.Context(), au.view(), au.issuer.URL, base)
	au.expect(err, unavailable)
}
