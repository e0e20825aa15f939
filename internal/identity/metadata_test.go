package identity_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

const wellKnown = "/.well-known/oauth-protected-resource"

func (f *fixture) get(base, path, origin string) (*httptest.ResponseRecorder, wire.Object) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	r.Header.Set("Origin", origin)
	f.auth.Metadata(f.view(), base).ServeHTTP(w, r)
	document, err := wire.ParseObject(w.Body.Bytes())
	assert.NoError(f, err)
	return w, document
}

func TestResourceIsTheURLThatTheClientUsed(t *testing.T) {
	f := newFixture(t)
	for _, prefix := range []string{"", "/team/a"} {
		for _, path := range []string{"", "/mcp", "/mcp/", "/mcp/broker", "/mcp/servers/github", "/mcp/skills/triage"} {
			for _, asked := range []string{wellKnown + path, wellKnown + prefix + path, prefix + wellKnown + path} {
				w, document := f.get(base+prefix, asked, "")
				if !identity.IsMetadataPath(asked) || document.Text("resource") != base+prefix+path || string(document.Get("authorization_servers")) != `["`+f.issuer.URL+`"]` {
					t.Errorf("%s: %s", asked, w.Body)
				}
			}
		}
	}
	for _, path := range []string{wellKnown + "/v1", wellKnown + "/other/mcp", "/.well-known/oauth-authorization-server"} {
		if w, _ := f.get(base, path, ""); w.Code != http.StatusNotFound {
			t.Errorf("%s: %d", path, w.Code)
		}
	}
}

func TestMetadataCORS(t *testing.T) {
	f := newFixture(t)
	f.doc.Settings.AllowedOrigins = []string{"https://app.example.com"}
	for origin, want := range map[string]string{"https://app.example.com": "https://app.example.com", "https://other.example.com": ""} {
		if w, _ := f.get(base, wellKnown, origin); w.Header().Get("Access-Control-Allow-Origin") != want {
			t.Errorf("%s: %v", origin, w.Header())
		}
	}
}

func TestChallenge(t *testing.T) {
	f := newFixture(t)
	f.doc.Issuers[0].Scopes = []string{"read", "write"}
	got := (&identity.Rejection{Reason: "A \"b\"\r\n"}).Challenge(f.view(), base, "/mcp")
	if want := `Bearer realm="mcpgate", resource_metadata="` + base + wellKnown + `/mcp", scope="read write", error="invalid_token", error_description="A b"`; got != want {
		t.Error(got)
	}
}

func TestNoIssuerMeansNoOAuth(t *testing.T) {
	f := newFixture(t)
	f.doc.Issuers = nil
	if got := (&identity.Rejection{Missing: true}).Challenge(f.view(), base, "/mcp"); got != `Bearer realm="mcpgate"` {
		t.Error(got)
	}
	if w, document := f.get(base, wellKnown+"/mcp", ""); w.Code != http.StatusNotFound || !strings.Contains(document.Text("error_description"), "Send a key") {
		t.Error(w.Code, w.Body)
	}
}

// serve starts an MCP server behind the fixture's Authenticator, and returns its endpoint.
func (f *fixture) serve(prefix, challengeHeader string) string {
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	inner := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		base := "http://" + r.Host + prefix
		if identity.IsMetadataPath(r.URL.Path) {
			f.auth.Metadata(f.view(), base).ServeHTTP(w, r)
			return
		}
		_, _, err := f.auth.Caller(r.Context(), f.view(), identity.Bearer(r.Header.Get("Authorization")), base+"/mcp")
		if err == nil {
			inner.ServeHTTP(w, r)
			return
		}
		if rejection, ok := errors.AsType[*identity.Rejection](err); ok {
			w.Header().Set(challengeHeader, rejection.Challenge(f.view(), base, "/mcp"))
		}
		http.Error(w, err.Error(), http.StatusUnauthorized)
	}))
	f.Cleanup(front.Close)
	return front.URL + prefix + "/mcp"
}

func TestOfficialClientSignsIn(t *testing.T) {
	const sendsIss, pkce = "authorization_response_iss_parameter_supported", "code_challenge_methods_supported"
	for _, c := range []struct {
		name, prefix, header string
		metadata             claims
		correct              bool
	}{
		{"by the challenge", "", "WWW-Authenticate", nil, false},
		{"with the challenge renamed, under a prefix", "/team", "X-Amzn-Remapped-WWW-Authenticate", nil, false},
		{"without registration or PKCE metadata", "/team", "WWW-Authenticate", claims{pkce: nil, "registration_endpoint": nil}, true},
		{"at an issuer that sends iss", "", "WWW-Authenticate", claims{sendsIss: true}, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			f.issuer.SetMetadata(c.metadata)
			f.doc.Issuers[0].CorrectMetadata = c.correct
			handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
				PreregisteredClient: &oauthex.ClientCredentials{ClientID: "desktop"},
				RedirectURL:         "http://127.0.0.1/callback",
				AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
					back := f.issuer.Approve(args.URL).Query()
					return &auth.AuthorizationResult{Code: back.Get("code"), State: back.Get("state"), Iss: back.Get("iss")}, nil
				},
			})
			assert.NoError(f, err)
			transport := &mcp.StreamableClientTransport{Endpoint: f.serve(c.prefix, c.header), OAuthHandler: handler, DisableStandaloneSSE: true}
			session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
			assert.NoError(f, err)
			defer session.Close()
			_, err = session.ListTools(t.Context(), nil)
			assert.NoError(f, err)
		})
	}
}

func TestCorrectedMetadataStatesS256(t *testing.T) {
	f := newFixture(t)
	f.issuer.SetMetadata(claims{"code_challenge_methods_supported": nil})
	for _, correct := range []bool{false, true} {
		f.doc.Issuers[0].CorrectMetadata = correct
		address := f.serve("", "WWW-Authenticate")
		resource, err := oauthex.GetProtectedResourceMetadata(t.Context(), strings.Replace(address, "/mcp", wellKnown+"/mcp", 1), address, nil)
		assert.NoError(f, err)
		server, err := auth.GetAuthServerMetadata(t.Context(), resource.AuthorizationServers[0], nil) // It checks the issuer's name.
		assert.NoError(f, err)
		if slices.Contains(server.CodeChallengeMethodsSupported, "S256") != correct || server.TokenEndpoint != f.issuer.URL+"/token" {
			t.Errorf("corrected %v: %+v", correct, server)
		}
	}
	if w, document := f.get(base, "/.well-known/oauth-authorization-server", ""); document.Text("issuer") != base {
		t.Errorf("for clients of 2025-03-26: %s", w.Body)
	}
	f.doc.Issuers[0] = issuertest.New(t, f.clock.Now).Config("acme")
	if w, _ := f.get(base, "/.well-known/oauth-authorization-server/issuers/0", ""); w.Code != http.StatusNotFound {
		t.Error(w.Code)
	}
}
