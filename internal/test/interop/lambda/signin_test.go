//go:build interop

package lambda_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/cli/doctor"
	"mcpgate/internal/host/lambda/door"
	"mcpgate/internal/host/lambda/door/doortest"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/store"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/test/interop"
	"mcpgate/internal/test/stack"
)

// The stack's addresses, as its parameters have them. No request goes to these names: frontDoors turns it into an event.
const gatewayHost, authHost = "gatewayfunctionurl.example.com", "authfunctionurl.example.com"

// frontDoors gives each request to the function that it names, or else to the issuer.
type frontDoors struct {
	*tale
	route func(*url.URL) *function
}

func (d frontDoors) RoundTrip(r *http.Request) (*http.Response, error) {
	if "http://"+r.URL.Host == d.issuer.URL {
		return (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
	}
	f := d.route(r.URL)
	if f == nil {
		return nil, fmt.Errorf("no function is at %s", r.URL)
	}
	sent := r.Clone(r.Context())
	sent.Host = r.URL.Host
	event, err := doortest.Event(sent)
	if err != nil {
		return nil, err
	}
	response, err := f.serve(encode(d.t, event), false)
	if err == nil {
		response.Request = r
	}
	return response, err
}

func (s *tale) signInBehindEachDoor() {
	s.issuer.OfferRefresh()
	s.issuer.RequireSecret(teamSecret)
	s.fillGrants()
	status := result(s.t, func() ([]string, error) {
		status, err := api.Status(s.t.Context(), s.operator)
		return status.RedirectURIs, err
	})
	assert.Equal(s.t, status, identity.RedirectURIs("https://"+authHost, "https://adminfunctionurl.example.com"), "the redirect URIs")

	s.signIn("https://"+authHost, func(to *url.URL) *function {
		return map[string]*function{gatewayHost: s.functions["gateway"], authHost: s.functions["auth"]}[to.Host]
	})

	changed := map[string]string{"MCPGATE_FRONT_DOOR": string(door.HTTPAPI)}
	functions, routed := map[string]*function{"gateway": s.start(s.t, "gateway", changed), "auth": s.start(s.t, "auth", changed)}, s.apiRoutes()
	for path, want := range map[string]string{"/me": "admin", "/me/": "admin", "/me/callback": "admin", "/mcp": "gateway", "/oauth/token": "auth"} {
		assert.Equal(s.t, routed(path), want, "the function at "+path)
	}
	s.signIn("https://"+gatewayHost, func(to *url.URL) *function {
		return map[string]*function{gatewayHost: functions[routed(to.Path)]}[to.Host]
	})
}

// apiRoutes returns what names the function to which the template's HTTP API gives a path.
func (s *tale) apiRoutes() func(path string) string {
	api := assert.OK(stack.Read(interop.Path(s.t, "template.yaml"), "api", map[string]string{"FrontDoor": string(door.HTTPAPI)}))(s.t)
	behind, mux := map[string]string{}, http.NewServeMux()
	for _, id := range api.Resources("AWS::ApiGatewayV2::Integration") {
		var integration struct{ IntegrationURI string }
		assert.NoError(s.t, api.Properties(id, &integration))
		behind["integrations/"+api.ID(id)] = nameOf(strings.TrimPrefix(integration.IntegrationURI, api.ARN("")))
	}
	for _, id := range api.Resources("AWS::ApiGatewayV2::Route") {
		var route struct{ RouteKey, Target string }
		assert.NoError(s.t, api.Properties(id, &route))
		pattern := strings.NewReplacer("$default", "/", "ANY ", "", "{proxy+}", "").Replace(route.RouteKey)
		behind[pattern] = behind[route.Target]
		mux.Handle(pattern, http.NotFoundHandler())
	}
	return func(path string) string {
		_, pattern := mux.Handler(&http.Request{Method: http.MethodGet, URL: &url.URL{Path: path}})
		return behind[pattern]
	}
}

// fillGrants gives the person as many as one can have, so that the next sign-in has to delete one.
func (s *tale) fillGrants() {
	table := s.instanceAt(0).Tables.Config
	for i := range 50 {
		old := identity.StoredGrant{Grant: identity.Grant{ID: fmt.Sprint("old", i), Issuer: s.issuer.URL, Subject: issuertest.Subject}}
		result(s.t, func() (store.Version, error) {
			return store.Save(s.t.Context(), table, store.Key{Partition: "grant#" + old.Grant.Ref().Person, Sort: old.Grant.ID}, old, time.Now().Add(time.Hour), store.Always)
		})
	}
}

// signIn goes from the endpoint's URL to a call, as a client that registers itself and as one with an entry.
func (s *tale) signIn(wantServer string, route func(*url.URL) *function) {
	const endpoint = "https://" + gatewayHost + "/mcp"
	t, client := s.t, &http.Client{Transport: frontDoors{s, route}}
	ctx := context.WithValue(t.Context(), oauth2.HTTPClient, client)

	resource := result(t, func() (*oauthex.ProtectedResourceMetadata, error) {
		return oauthex.GetProtectedResourceMetadata(ctx, discovery.WellKnown(endpoint, discovery.ResourcePath), endpoint, client)
	})
	assert.Strings(t, resource.AuthorizationServers, wantServer)
	server := result(t, func() (*oauthex.AuthServerMeta, error) {
		return oauthex.GetAuthServerMeta(ctx, wantServer+discovery.OAuthPath, wantServer, client)
	})
	registered := result(t, func() (*oauthex.ClientRegistrationResponse, error) {
		return oauthex.RegisterClient(ctx, server.RegistrationEndpoint, &oauthex.ClientRegistrationMetadata{RedirectURIs: []string{gatetest.OAuthRedirect}}, client)
	})
	for id, secret := range map[string]string{registered.ClientID: "", "desk": vaultSecret} {
		config := oauth2.Config{
			ClientID: id, ClientSecret: secret, RedirectURL: gatetest.OAuthRedirect,
			Endpoint: oauth2.Endpoint{AuthURL: server.AuthorizationEndpoint, TokenURL: server.TokenEndpoint, AuthStyle: oauth2.AuthStyleInParams},
		}
		refreshed := result(t, func() (*oauth2.Token, error) {
			first, err := s.firstToken(ctx, client, config, endpoint)
			if err != nil {
				return nil, err
			}
			return config.TokenSource(ctx, &oauth2.Token{RefreshToken: first.RefreshToken}).Token()
		})
		eventually(t, func() error { return callWith(config.Client(ctx, refreshed), endpoint) })
		for _, name := range []string{"auth", "gateway"} {
			assert.NotContains(t, s.functions[name].Output(), refreshed.AccessToken, refreshed.RefreshToken)
		}
	}
	s.issuer.RequireSecret("rotated") // which the auth function notes as a fault
	if _, err := s.firstToken(ctx, client, oauth2.Config{ClientID: registered.ClientID, Endpoint: oauth2.Endpoint{AuthURL: server.AuthorizationEndpoint}}, endpoint); err == nil {
		t.Error("a client signed in although the issuer refuses the gateway")
	}
	s.issuer.RequireSecret(teamSecret)
	eventually(t, func() error {
		if report := doctor.Run(ctx, doctor.Options{URL: endpoint, Client: client}); report.Failed() || !strings.Contains(fmt.Sprint(report), wantServer+"/oauth/callback") {
			return fmt.Errorf("the doctor found %+v", report)
		}
		return nil
	})
}

func (s *tale) firstToken(ctx context.Context, client *http.Client, config oauth2.Config, endpoint string) (*oauth2.Token, error) {
	browser, verifier := connecttest.NewBrowser(s.t), oauth2.GenerateVerifier()
	browser.Client.Transport, browser.StopAt = client.Transport, func(to *url.URL) bool { return to.Path == "/callback" }
	page := browser.Open(config.AuthCodeURL("s", oauth2.S256ChallengeOption(verifier), oauth2.SetAuthURLParam("resource", endpoint)))
	if page.Status == http.StatusOK {
		page = browser.Submit(page, "")
	}
	back, err := url.Parse(page.Header.Get("Location"))
	if err != nil || !back.Query().Has("code") {
		return nil, fmt.Errorf("no code: %d %s", page.Status, page.Body)
	}
	return config.Exchange(ctx, back.Query().Get("code"), oauth2.VerifierOption(verifier))
}

func callWith(client *http.Client, endpoint string) error {
	response, err := client.Post(endpoint, "application/json",
		strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"shop__get_order","arguments":{"id":"signed in"}}}`))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if !strings.Contains(string(body), `{\"id\":\"signed in\"}`) {
		return fmt.Errorf("the call got %d %s", response.StatusCode, body)
	}
	return err
}
