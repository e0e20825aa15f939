package identity_test

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/wire"
)

func TestBadTokens(t *testing.T) {
	au := newAuthenticator(t)
	au.doc.Issuers[0].Audiences = []string{"client-7"}
	key, stranger, sibling := issuertest.NewKey(t), issuertest.New(t, au.Clock.Now), issuertest.New(t, au.Clock.Now)
	au.doc.Issuers = append(au.doc.Issuers, sibling.Config("globex"))
	au.issuer.Use(key)
	now := au.Clock.Now()
	good := strings.Split(au.issuer.Token(endpoint, nil), ".")
	payload, _ := base64.RawURLEncoding.DecodeString(good[1])
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	forged := issuertest.NewKey(t)
	forged.KeyID = key.KeyID
	publicAsSecret := jose.JSONWebKey{Key: []byte(wire.MustMarshal(key.Public())), KeyID: key.KeyID, Algorithm: "HS256"}
	with := func(c claims) string { return au.issuer.Token(endpoint, c) }

	au.expectCaller(strings.Join(good, "."), accepted)
	for name, c := range map[string]struct{ token, want string }{
		"wrong audience":              {with(claims{"aud": "https://other.example.com/mcp"}), "another audience"},
		"audience of one server":      {with(claims{"aud": endpoint + "/servers/a"}), "another audience"},
		"audience that starts alike":  {with(claims{"aud": base + ".example.net"}), "another audience"},
		"no audience":                 {with(claims{"aud": nil, "client_id": "client-7"}), "another audience"},
		"client beside an audience":   {with(claims{"aud": "x", "client_id": "client-7", "token_use": "access"}), "another audience"},
		"wrong issuer":                {stranger.Token(endpoint, nil), "not one that this gateway trusts"},
		"another issuer's key":        {sibling.Token(endpoint, claims{"iss": au.issuer.URL}), "signature"},
		"forged key":                  {issuertest.Sign(t, forged, "JWT", payload), "signature"},
		"altered":                     {good[0] + "." + encode(strings.Replace(string(payload), "user-1", "user-2", 2)) + "." + good[2], "signature"},
		"signature removed":           {good[0] + "." + good[1] + ".", "signature"},
		"unsigned":                    {encode(`{"alg":"none"}`) + "." + good[1] + ".", "unsigned"},
		"public key as a secret":      {issuertest.Sign(t, publicAsSecret, "JWT", payload), "algorithm"},
		"expired":                     {with(claims{"exp": now.Unix()}), "expired"},
		"no expiry":                   {with(claims{"exp": nil}), "no expiry"},
		"not yet valid":               {with(claims{"nbf": now.Add(2 * time.Minute).Unix()}), "not valid yet"},
		"no subject":                  {with(claims{"sub": nil}), "no subject"},
		"ID token with a nonce":       {with(claims{"nonce": "n"}), "ID token"},
		"ID token with at_hash":       {with(claims{"at_hash": "h"}), "ID token"},
		"ID token of Cognito":         {with(claims{"token_use": "id"}), "ID token"},
		"ID token of Keycloak":        {with(claims{"typ": "ID"}), "ID token"},
		"ID token of Okta":            {with(claims{"jti": "ID.abc"}), "ID token"},
		"ID token with no mark":       {with(claims{"aud": "client-7", "azp": "client-7", "scope": nil}), "ID token"},
		"logout token":                {issuertest.Sign(t, key, "logout+jwt", payload), "ID token"},
		"bound to a key":              {with(claims{"cnf": claims{"jkt": "t"}}), "bound to a key"},
		"a claim twice":               {issuertest.Sign(t, key, "JWT", append([]byte(`{"sub":"a",`), payload[1:]...)), "well-formed"},
		"claims that are no object":   {issuertest.Sign(t, key, "JWT", []byte(`[]`)), "well-formed"},
		"garbage":                     {"ey.!.!", "well-formed"},
		"too long":                    {with(claims{"pad": strings.Repeat("x", 40<<10)}), "longer than"},
		"meant for the admin API too": {with(claims{"aud": []string{endpoint, base + "/v1"}}), "admin API"},
	} {
		t.Run(name, func(t *testing.T) {
			au := *au
			au.TB = t
			au.expectCaller(c.token, c.want)
			au.expectCaller(c.token, c.want) // Its signature may now be cached.
		})
	}
	if au.ConfigTable.Reads() > 0 || stranger.Requests("/.well-known/openid-configuration") > 0 {
		t.Error("a bad token reached the store, or an issuer that is not configured")
	}
}

func TestAudiences(t *testing.T) {
	au := newAuthenticator(t)
	au.doc.Issuers[0].Audiences = []string{"api://gate"}
	const prefixed = base + "/mcp/team"
	for _, path := range []string{"/mcp", "/mcp/", "/mcp/broker", "/mcp/servers/mcp", "/mcp/skills/triage"} {
		for audience, want := range map[string]string{
			prefixed + path: accepted, prefixed: accepted, prefixed + "/": accepted, prefixed + "/mcp": accepted, "api://gate": accepted,
			base: "another audience", prefixed + "/mcp/servers/other": "another audience",
		} {
			_, _, err := au.auth.Caller(t.Context(), au.view(), au.issuer.Token(audience, nil), prefixed+path)
			au.expect(err, want)
		}
	}
}

func TestCachedTokenFollowsTheClockAndTheConfiguration(t *testing.T) {
	au := newAuthenticator(t)
	token := au.issuer.Token(endpoint, claims{"exp": au.Clock.Now().Add(10 * time.Second).Unix()})
	au.expectCaller(token, accepted)
	issuers := au.doc.Issuers
	au.doc.Issuers = nil
	au.expectCaller(token, "not one that this gateway trusts")
	au.doc.Issuers = issuers
	au.Clock.Advance(10 * time.Second)
	au.expectCaller(token, "expired")
}

func TestKeyRotation(t *testing.T) {
	au := newAuthenticator(t)
	old := au.issuer.Token(endpoint, nil)
	au.expectCaller(old, accepted)
	au.issuer.Rotate()
	au.expectCaller(au.issuer.Token(endpoint, nil), accepted)
	au.issuer.Retire()
	au.Clock.Advance(15 * time.Minute)
	au.expectCaller(old, "signature")
}

func TestRotationThatKeepsTheKeyID(t *testing.T) {
	for _, id := range []string{"", "default"} {
		au := newAuthenticator(t)
		for range 3 {
			key := issuertest.NewKey(t)
			key.KeyID = id
			au.issuer.Use(key)
			au.issuer.Retire()
			au.expectCaller(au.issuer.Token(endpoint, nil), accepted)
			au.Clock.Advance(30 * time.Second)
		}
		forged := issuertest.NewKey(t)
		forged.KeyID = id
		for range 10 {
			au.expectCaller(issuertest.Sign(t, forged, "JWT", wire.MustMarshal(claims{"iss": au.issuer.URL})), "signature")
		}
		if n := au.issuer.Requests("/jwks"); n != 4 {
			t.Errorf("%d fetches, want one for each key and one for all the forgeries", n)
		}
	}
}

func TestUnknownKeyIDsCauseFewFetches(t *testing.T) {
	au := newAuthenticator(t)
	key := issuertest.NewKey(t)
	flood := func() {
		var group sync.WaitGroup
		for range 50 {
			key.KeyID = rand.Text()
			token := issuertest.Sign(t, key, "JWT", wire.MustMarshal(claims{"iss": au.issuer.URL}))
			group.Go(func() { au.expectCaller(token, "signature") })
		}
		group.Wait()
	}
	flood()
	au.auth.Forget()
	flood()
	if n := au.issuer.Requests("/jwks"); n != 2 {
		t.Errorf("%d fetches, want the first and one search", n)
	}
	au.issuer.Rotate()
	au.Clock.Advance(30 * time.Second)
	au.expectCaller(au.issuer.Token(endpoint, nil), accepted)
}

func TestIssuerDown(t *testing.T) {
	au := newAuthenticator(t)
	au.issuer.SetDown(true)
	token := au.issuer.Token(endpoint, nil)
	for range 120 {
		au.expectCaller(token, unavailable)
		au.Clock.Advance(time.Second)
	}
	if n := au.issuer.Requests("/.well-known/openid-configuration"); n != 6 {
		t.Errorf("%d attempts in two minutes", n)
	}
	au.issuer.SetDown(false)
	au.Clock.Advance(time.Minute)
	au.expectCaller(token, accepted)

	au.issuer.SetDown(true)
	au.Clock.Advance(23 * time.Hour)
	au.expectCaller(au.issuer.Token(endpoint, nil), accepted)
	au.Clock.Advance(time.Hour)
	au.expectCaller(au.issuer.Token(endpoint, nil), unavailable)
}

func TestIssuerIsReachedThroughTheGuard(t *testing.T) {
	au := newAuthenticator(t)
	au.doc.Issuers[0].Network = config.NetworkPublic
	if _, err := au.caller(au.issuer.Token(endpoint, nil)); !errors.Is(err, egress.ErrRefused) {
		t.Error(err)
	}
}

func TestMetadataOfAnotherIssuerIsRefused(t *testing.T) {
	au := newAuthenticator(t)
	au.issuer.SetMetadata(claims{"issuer": "https://other.example.com"})
	au.expectCaller(au.issuer.Token(endpoint, nil), unavailable)
}

func TestSigningKeysPassesOverOthers(t *testing.T) {
	private := issuertest.NewKey(t)
	forEncryption := private.Public()
	forEncryption.Use = "enc"
	others := []any{claims{"kty": "AKP"}, 5, private, forEncryption, claims{"kty": "oct", "k": "c2VjcmV0"}}
	if keys, err := identity.SigningKeys(wire.MustMarshal(claims{"keys": others})); err == nil {
		t.Errorf("took %d keys", len(keys))
	}
	if keys, err := identity.SigningKeys(wire.MustMarshal(claims{"keys": append(others, private.Public())})); len(keys) != 1 {
		t.Error(len(keys), err)
	}
}

func TestOperatorsByToken(t *testing.T) {
	au := newAuthenticator(t)
	au.doc.Issuers[0].Audiences = []string{"api://gate"}
	token := func(audiences ...string) string {
		return au.issuer.Token("", claims{"aud": audiences, "groups": []string{"staff", "admins"}})
	}
	operator, err := au.operator(token(base+"/v1", au.issuer.URL+"/userinfo"))
	if !sameOperator(operator, identity.Operator{Name: issuertest.Email, Role: config.RoleAdmin, Issuer: au.issuer.URL, Subject: issuertest.Subject, Entry: "admins"}) {
		t.Error(operator, err)
	}
	au.expectCaller(token(base+"/v1"), "admin API")
	au.expectOperator(au.issuer.Token(base+"/v1", nil), "not an operator")
	// An admin's agent holds tokens like these.
	for _, held := range []string{token(endpoint), token(base), token("api://gate"), token(base+"/v1", endpoint), token()} {
		au.expectOperator(held, "one audience")
	}

	au.doc.Operators[1].Role = config.RoleAuditor
	if current, err := operator.Current(au.view()); current.Role != config.RoleAuditor {
		t.Error(current, err)
	}
	au.doc.Operators = nil
	_, err = operator.Current(au.view())
	au.expect(err, "not an operator")
}
