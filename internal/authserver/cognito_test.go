package authserver_test

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"

	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// A userPool follows Cognito's documentation where that differs from other issuers'. Its URL has a path, and its metadata
// states neither PKCE nor offline_access. Every code gets a refresh token, which a refresh does not replace.
// Access tokens have no aud, and UserInfo has no groups.
type userPool struct {
	g   *gatetest.Gate
	url string
	key jose.JSONWebKey

	mu       sync.Mutex
	asked    url.Values
	groups   []string
	disabled bool
}

const poolClient, poolRefresh = "1example23456789", "the-pools-refresh-token"

func (p *userPool) set(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *userPool) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	reply := func(status int, body any) { identity.WriteJSON(w, status, wire.MustMarshal(body)) }
	switch domain := "http://" + r.Host; r.URL.Path {
	case "/pool/.well-known/openid-configuration":
		reply(http.StatusOK, issuertest.Claims{
			"issuer": p.url, "jwks_uri": p.url + "/.well-known/jwks.json", "authorization_endpoint": domain + "/oauth2/authorize",
			"token_endpoint": domain + "/oauth2/token", "userinfo_endpoint": domain + "/oauth2/userInfo", "response_types_supported": []string{"code", "token"},
			"scopes_supported": []string{"openid", "email", "phone", "profile"}, "token_endpoint_auth_methods_supported": []string{"client_secret_basic", "client_secret_post"},
		})
	case "/pool/.well-known/jwks.json":
		reply(http.StatusOK, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{p.key.Public()}})
	case "/oauth2/authorize":
		p.asked = r.URL.Query()
		http.Redirect(w, r, p.asked.Get("redirect_uri")+"?"+url.Values{"code": {rand.Text()}, "state": {p.asked.Get("state")}}.Encode(), http.StatusFound)
	case "/oauth2/token":
		refreshes := r.FormValue("refresh_token") == poolRefresh
		if p.disabled || r.FormValue("client_id") != poolClient || !refreshes && oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) != p.asked.Get("code_challenge") {
			reply(http.StatusBadRequest, issuertest.Claims{"error": "invalid_grant"})
		} else {
			reply(http.StatusOK, p.tokens(refreshes))
		}
	case "/oauth2/userInfo":
		reply(http.StatusOK, issuertest.Claims{"sub": "0f1e", "username": "pat", "email": "pat@example.com", "email_verified": "true"})
	default:
		http.NotFound(w, r)
	}
}

func (p *userPool) tokens(refreshes bool) issuertest.Claims {
	now := p.g.Clock.Now()
	both := issuertest.Claims{"iss": p.url, "sub": "0f1e", "iat": now.Unix(), "auth_time": now.Unix(), "exp": now.Add(time.Hour).Unix()}
	if p.groups != nil {
		both["cognito:groups"] = p.groups
	}
	id := both.With(issuertest.Claims{"aud": poolClient, "token_use": "id", "cognito:username": "pat", "email": "pat@example.com", "email_verified": true})
	access := both.With(issuertest.Claims{"client_id": poolClient, "token_use": "access", "username": "pat", "scope": p.asked.Get("scope")})
	tokens := issuertest.Claims{"token_type": "Bearer", "expires_in": 3600}
	if !refreshes {
		id["nonce"], tokens["refresh_token"] = p.asked.Get("nonce"), poolRefresh
	}
	tokens["id_token"], tokens["access_token"] = issuertest.Sign(p.g, p.key, "", wire.MustMarshal(id)), issuertest.Sign(p.g, p.key, "", wire.MustMarshal(access))
	return tokens
}

func TestSigningInAtCognitoAsTheManualSays(t *testing.T) {
	g := gatetest.New(t)
	pool := &userPool{g: g, key: issuertest.NewKey(t), groups: []string{"support"}}
	server := httptest.NewServer(pool)
	t.Cleanup(server.Close)
	pool.set(func() { pool.url = server.URL + "/pool" })

	manual := regexp.MustCompile("(?s)### Cognito.*?```yaml\n(.*?)operators:").FindSubmatch(assert.OK(os.ReadFile("../../docs/deploy.md"))(t))
	entry := strings.NewReplacer("https://cognito-idp.REGION.amazonaws.com/POOL", pool.url, "CLIENT_ID", poolClient, "tenant: team", "tenant: acme").Replace(string(manual[1]))
	gatetest.Setup{
		Server: "tools: {get: {scopes: [read]}}",
		Rest:   entry + `    network: private` + "\n" + `    mappings: [{claim: "cognito:groups", value: support, scopes: [read]}]`,
	}.Apply(g, gatetest.Notes(g, upstreamtest.Stateless))

	client := g.Register("Editor")
	tokens := client.SignIn()
	call := func() gatetest.Reply { return gatetest.NewClient(t, g.URL, tokens.AccessToken).Call("notes__get", "") }
	refresh := func() {
		g.Clock.Advance(2 * time.Hour) // The pool's access token has expired.
		tokens = client.Refresh(tokens.RefreshToken)
	}
	assert.Equal(t, g.Recorded(func() { call().Want(t, "ok") }).Person, "pat", "the person")
	pool.set(func() { // The template's client is allowed these, and Cognito takes a resource to be an audience.
		assert.Strings(t, slices.Sorted(strings.FieldsSeq(pool.asked.Get("scope"))), "email", "openid", "profile")
		assert.Equal(t, pool.asked.Get("prompt")+pool.asked.Get("resource"), "", "the other parameters")
	})
	refresh()
	call().Want(t, "ok")

	pool.set(func() { pool.groups = nil }) // The claim is then left out.
	if refresh(); tokens.Status != http.StatusOK || call().Outcome() == "ok" {
		t.Errorf("out of their group, the person got %+v, and kept its scope", tokens)
	}
	pool.set(func() { pool.disabled = true })
	refresh()
	assert.Equal(t, tokens.Error, "invalid_grant", "the refresh of a disabled person")
}
