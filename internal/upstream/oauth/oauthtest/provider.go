// Package oauthtest is a strict authorization server on loopback, and a guard
// that puts any handler behind it. Its codes and refresh tokens work once.
package oauthtest

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcpgate/internal/mcp/wire"
)

// Life is how long an access token lasts.
const Life = time.Hour

// Settings say how a Provider behaves.
type Settings struct {
	// Account is who approves the next authorization requests. With "", they are denied.
	Account  string
	Metadata oauthex.AuthServerMeta
	// Secrets and Keys are those of the known clients, by id. A public client's secret is "".
	Secrets map[string]string
	Keys    map[string]crypto.PublicKey
	// NoRefresh leaves refresh tokens out.
	NoRefresh bool
	// OptionalResource lets a login leave the resource parameter out.
	OptionalResource bool
	// Required are the scopes that Protect demands.
	Required []string
	// Intercept sees each request first, with no lock held, and reports whether it has answered it.
	Intercept func(http.ResponseWriter, *http.Request) bool
	// Wrap, if set, answers each request, with the help of the provider's own handler.
	Wrap func(w http.ResponseWriter, r *http.Request, strict http.Handler)
}

// A Provider is an authorization server.
type Provider struct {
	URL string

	now func() time.Time

	mu       sync.Mutex
	settings Settings
	requests map[string][]url.Values
	codes    map[string]grant
	refresh  map[string]grant
	access   map[string]grant
}

type grant struct {
	account, client, resource string
	redirect, challenge       string
	scopes                    []string
	expires                   time.Time
}

// Start starts a provider that lasts as long as the test, and approves everything as "alice".
func Start(t testing.TB, now func() time.Time) *Provider {
	p := &Provider{now: now, requests: map[string][]url.Values{}, codes: map[string]grant{}, refresh: map[string]grant{}, access: map[string]grant{}}
	server := httptest.NewServer(http.HandlerFunc(p.serve))
	t.Cleanup(server.Close)
	p.URL = server.URL
	p.settings = Settings{Account: "alice", Secrets: map[string]string{}, Keys: map[string]crypto.PublicKey{}, Metadata: oauthex.AuthServerMeta{
		Issuer:                            p.URL,
		AuthorizationEndpoint:             p.URL + "/authorize",
		TokenEndpoint:                     p.URL + "/token",
		RegistrationEndpoint:              p.URL + "/register",
		RevocationEndpoint:                p.URL + "/revoke",
		CodeChallengeMethodsSupported:     []string{"S256"},
		TokenEndpointAuthMethodsSupported: []string{"none", "client_secret_basic", "client_secret_post", "private_key_jwt"},

		AuthorizationResponseIssParameterSupported: true,
	}}
	return p
}

// Set changes the provider's settings.
func (p *Provider) Set(change func(*Settings)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.settings)
}

// Requests returns the parameters of each request to a path, or to the token endpoint with a grant type.
func (p *Provider) Requests(pathOrGrant string) []url.Values {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests[pathOrGrant])
}

// Withdraw ends every access token, and with refreshToo every refresh token.
func (p *Provider) Withdraw(refreshToo bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.access)
	if refreshToo {
		clear(p.refresh)
	}
}

// Live counts the refresh tokens that would work.
func (p *Provider) Live() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.refresh)
}

func (p *Provider) serve(w http.ResponseWriter, r *http.Request) {
	if r.ParseForm() != nil {
		refuse(w, "invalid_request")
		return
	}
	p.mu.Lock()
	kind := cmp.Or(r.Form.Get("grant_type"), r.URL.Path)
	p.requests[kind] = append(p.requests[kind], r.Form)
	intercept, wrap := p.settings.Intercept, p.settings.Wrap
	p.mu.Unlock()
	if intercept != nil && intercept(w, r) {
		return
	}
	if wrap != nil {
		wrap(w, r, http.HandlerFunc(p.route))
	} else {
		p.route(w, r)
	}
}

func (p *Provider) route(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch r.Method + " " + r.URL.Path {
	case "GET /.well-known/oauth-authorization-server":
		reply(w, http.StatusOK, p.settings.Metadata)
	case "GET /authorize":
		p.authorize(w, r)
	case "POST /register":
		p.register(w)
	case "POST /token":
		p.token(w, r)
	case "POST /revoke":
		p.revoke(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (p *Provider) register(w http.ResponseWriter) {
	client := &oauthex.ClientRegistrationResponse{ClientID: "client-" + rand.Text()}
	if !slices.Contains(p.settings.Metadata.TokenEndpointAuthMethodsSupported, "none") {
		client.ClientSecret = rand.Text()
	}
	p.settings.Secrets[client.ClientID] = client.ClientSecret
	reply(w, http.StatusCreated, client)
}

func (p *Provider) authorize(w http.ResponseWriter, r *http.Request) {
	q := r.Form
	if q.Get("response_type") != "code" || q.Get("code_challenge_method") != "S256" || q.Get("resource") == "" && !p.settings.OptionalResource {
		refuse(w, "invalid_request")
		return
	}
	answer := url.Values{"state": {q.Get("state")}, "iss": {p.URL}}
	if p.settings.Account == "" {
		answer.Set("error", "access_denied")
	} else {
		answer.Set("code", rand.Text())
		p.codes[answer.Get("code")] = grant{
			account: p.settings.Account, client: q.Get("client_id"), resource: q.Get("resource"),
			redirect: q.Get("redirect_uri"), challenge: q.Get("code_challenge"), scopes: strings.Fields(q.Get("scope")),
		}
	}
	http.Redirect(w, r, q.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
}

// Protect serves protected resource metadata, and passes next only the requests
// that hold a token for their own URL. It names the token's account in the header Account.
func (p *Provider) Protect(next http.Handler) http.Handler {
	const metadataPath = "/.well-known/oauth-protected-resource"
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path, ok := strings.CutPrefix(r.URL.Path, metadataPath); ok {
			reply(w, http.StatusOK, oauthex.ProtectedResourceMetadata{Resource: "http://" + r.Host + path, AuthorizationServers: []string{p.URL}})
			return
		}
		p.mu.Lock()
		g, known := p.access[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
		required := p.settings.Required
		p.mu.Unlock()
		challenge := `Bearer resource_metadata="http://` + r.Host + metadataPath + r.URL.Path + `"`
		switch {
		case !known || !p.now().Before(g.expires) || g.resource != "" && g.resource != "http://"+r.Host+r.URL.Path:
			w.Header().Set("WWW-Authenticate", challenge)
			w.WriteHeader(http.StatusUnauthorized)
		case slices.ContainsFunc(required, func(scope string) bool { return !slices.Contains(g.scopes, scope) }):
			w.Header().Set("WWW-Authenticate", challenge+`, error="insufficient_scope", scope="`+strings.Join(required, " ")+`"`)
			w.WriteHeader(http.StatusForbidden)
		default:
			r.Header.Set("Account", g.account)
			next.ServeHTTP(w, r)
		}
	})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(wire.MustMarshal(body))
}

func refuse(w http.ResponseWriter, code string) {
	reply(w, http.StatusBadRequest, map[string]string{"error": code})
}
