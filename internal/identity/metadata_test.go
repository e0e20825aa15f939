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

func (au *authenticator) get(base, path, origin string) (*httptest.ResponseRecorder, wire.Object) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	r.Header.Set("Origin", origin)
	au.auth.Metadata(au.view(), base).ServeHTTP(w, r)
	document, err := wire.ParseObject(w.Body.Bytes())
	assert.NoError(au, err)
	return w, document
}

func TestResourceIsTheURLThatTheClientUsed(t *testing.T) {
	au := newAuthenticator(t)
	for _, prefix := range []string{"", "/team/a"} {
		for _, path := range []string{"", "/mcp", "/mcp/", "/mcp/broker", "/mcp/servers/github", "/mcp/skills/triage"} {
			for _, asked := range []string{wellKnown + path, wellKnown + prefix + path, prefix + wellKnown + path} {
				w, document := au.get(base+prefix, asked, "")
				if !identity.IsMetadataPath(asked) || document.Text("resource") != base+prefix+path || string(document.Get("authorization_servers")) != `["`+au.issuer.URL+`"]` {
					t.Errorf("%s: %s", asked, w.Body)
				}
			}
		}
	}
	for _, path := range []string{wellKnown + "/v1", wellKnown + "/other/mcp", "/.well-known/oauth-authorization-server"} {
		if w, _ := au.get(base, path, ""); w.Code != http.StatusNotFound {
			t.Errorf("%s: %d", path, w.Code)
		}
	}
}

func TestMetadataCORS(t *testing.T) {
	au := newAuthenticator(t)
	au.doc.Settings.AllowedOrigins = []string{"https://app.example.com"}
	for origin, want := range map[string]string{"https://app.example.com": "https://app.example.com", "https://other.example.com": ""} {
		if w, _ := au.get(base, wellKnown, origin); w.Header().Get("Access-Control-Allow-Origin") != want {
			t.Errorf("%s: %v", origin, w.Header())
		}
	}
}

func TestChallenge(t *testing.T) {
	au := newAuthenticator(t)
	au.doc.Issuers[0].Scopes = []string{"read", "write"}
	got := (&identity.Rejection{Reason: "A \"b\"\r\n"}).Challenge(au.view(), base, "/mcp")
	if want := `Bearer realm="mcpgate", resource_metadata="` + base + wellKnown + `/mcp", scope="read write", error="invalid_token", error_description="A b"`; got != want {
		t.Error(got)
	}
}

func TestNoIssuerMeansNoOAuth(t *testing.T) {
	au := newAuthenticator(t)
	au.doc.Issuers = nil
	if got := (&identity.Rejection{Missing: true}).Challenge(au.view(), base, "/mcp"); got != `Bearer realm="mcpgate"` {
		t.Error(got)
	}
	if w, document := au.get(base, wellKnown+"/mcp", ""); w.Code != http.StatusNotFound || !strings.Contains(document.Text("error_description"), "Send a key") {
		t.Error(w.Code, w.Body)
	}
}

// serve starts an MCP server behind the Authenticator, and returns its endpoint.
func (au *authenticator) serve(prefix, challengeHeader string) string {
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	inner := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		base := "http://" + r.Host + prefix
		if identity.IsMetadataPath(r.URL.Path) {
			au.auth.Metadata(au.view(), base).ServeHTTP(w, r)
			return
		}
		_, _, err := au.auth.Caller(r.Context(), au.view(), identity.Bearer(r.Header.Get("Authorization")), base+"/mcp")
		if err == nil {
			inner.ServeHTTP(w, r)
			return
		}
		if rejection, ok := errors.AsType[*identity.Rejection](err); ok {
			w.Header().Set(challengeHeader, rejection.Challenge(au.view(), base, "/mcp"))
		}
		http.Error(w, err.Error(), http.StatusUnauthorized)
	}))
	au.Cleanup(front.Close)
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
			au := newAuthenticator(t)
			au.issuer.SetMetadata(c.metadata)
			au.doc.Issuers[0].CorrectMetadata = c.correct
			handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
				PreregisteredClient: &oauthex.ClientCredentials{ClientID: "desktop"},
				RedirectURL:         "http://127.0.0.1/callback",
				AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
					back := au.issuer.Approve(args.URL).Query()
					return &auth.AuthorizationResult{Code: back.Get("code"), State: back.Get("state"), Iss: back.Get("iss")}, nil
				},
			})
			assert.NoError(au, err)
			transport := &mcp.StreamableClientTransport{Endpoint: au.serve(c.prefix, c.header), OAuthHandler: handler, DisableStandaloneSSE: true}
			session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
			assert.NoError(au, err)
			defer session.Close()
			_, err = session.ListTools(t.Context(), nil)
			assert.NoError(au, err)
		})
	}
}

func TestCorrectedMetadataStatesS256(t *testing.T) {
	au := newAuthenticator(t)
	au.issuer.SetMetadata(claims{"code_challenge_methods_supported": nil})
	for _, correct := range []bool{false, true} {
		au.doc.Issuers[0].CorrectMetadata = correct
		address := au.serve("", "WWW-Authenticate")
		resource, err := oauthex.GetProtectedResourceMetadata(t.Context(), strings.Replace(address, "/mcp", wellKnown+"/mcp", 1), address, nil)
		assert.NoError(au, err)
		server, err := auth.GetAuthServerMetadata(t.Context(), resource.AuthorizationServers[0], nil) // It checks the issuer's name.
		assert.NoError(au, err)
		if slices.Contains(server.CodeChallengeMethodsSupported, "S256") != correct || server.TokenEndpoint != au.issuer.URL+"/token" {
			t.Errorf("corrected %v: %+v", correct, server)
		}
	}
	if w, document := au.get(base, "/.well-known/oauth-authorization-server", ""); document.Text("issuer") != base {
		t.Errorf("for clients of 2025-03-26: %s", w.Body)
	}
	au.doc.Issuers[0] = issuertest.New(t, au.Clock.Now).Config("acme")
	if w, _ := au.get(base, "/.well-known/oauth-authorization-server/issuers/0", ""); w.Code != http.StatusNotFound {
		t.Error(w.Code)
	}
}
