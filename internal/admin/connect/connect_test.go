package connect_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"mcpgate/internal/admin/connect"
	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/config"
	"mcpgate/internal/host/app"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/credential"
	"mcpgate/internal/upstream/oauth/oauthtest"
)

const gatewayURL = "https://gate.example.com"

// A pageServer serves the pages below a path prefix, on a gateway's parts. A test may edit view.
type pageServer struct {
	*gatetest.Gate
	pages     *connect.Pages
	view      *config.View
	issuer    *issuertest.Issuer
	provider  *oauthtest.Provider
	connected chan credential.Link
}

func start(t *testing.T) *pageServer {
	pages := httptest.NewUnstartedServer(nil)
	s := &pageServer{connected: make(chan credential.Link, 8)}
	s.Gate = gatetest.New(t, func(p *app.Platform) {
		p.Addresses.Admin = func(context.Context) (string, error) {
			return "http://" + pages.Listener.Addr().String() + "/prefix", nil
		}
		p.Addresses.Gateway = func(context.Context) (string, error) { return gatewayURL, nil }
	})
	s.issuer, s.provider = issuertest.New(t, s.Clock.Now), oauthtest.Start(t, s.Clock.Now)
	upstream := httptest.NewServer(s.provider.Protect(http.NotFoundHandler()))
	t.Cleanup(upstream.Close)
	s.view = config.NewView(&config.Document{
		Servers: []config.Server{{
			ID: "notes", URL: upstream.URL + "/mcp", Network: config.NetworkPrivate, Auth: config.Auth{Type: config.AuthAuthorizationCode, PerUser: true},
		}},
		Tenants: []config.Tenant{{ID: "acme"}},
		Agents:  []config.Agent{{ID: "ci", Tenant: "acme"}, {ID: "other", Tenant: "acme"}},
		Issuers: []config.Issuer{s.issuer.Config("acme")},
	})
	s.pages = &connect.Pages{
		Source: s.Credentials, Authenticator: s.Identity, Logger: s.Logger,
		View:      func(context.Context) (*config.View, error) { return s.view, nil },
		Connected: func(_ context.Context, link credential.Link) { s.connected <- link },
	}
	pages.Config.Handler = http.StripPrefix("/prefix", s.pages.Handler())
	pages.Start()
	t.Cleanup(pages.Close)
	return s
}

func (s *pageServer) key(agent string) string {
	_, key, err := s.Identity.Keys.Create(s.Context(), identity.Holder{Kind: identity.KindAgent, ID: agent, Tenant: "acme"}, identity.KeyOptions{})
	assert.NoError(s, err)
	return key
}

// linkFor returns the link that a call with this credential gets, or "" if the call would go through.
func (s *pageServer) linkFor(bearer string) string {
	s.Helper()
	caller, _, err := s.Identity.Caller(s.Context(), s.view, bearer, gatewayURL+"/mcp/broker")
	if err == nil {
		_, err = s.Credentials.For(s.Context(), s.view, s.view.Server("notes"), &caller)
	}
	if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.Link != "" {
		return refused.Link
	}
	assert.NoError(s, err)
	return ""
}

func (s *pageServer) operatorLink() string {
	login, err := s.Credentials.LoginLink(s.Context(), s.view, s.view.Server("notes"), "olga")
	assert.NoError(s, err)
	return login.Link
}

func want(t *testing.T, page connecttest.Page, status int, text string) {
	t.Helper()
	if page.Status != status || !strings.Contains(page.Body, text) {
		_, main, _ := strings.Cut(page.Body, "<main>")
		t.Fatalf("want %d with %q, got %d at %s:%s", status, text, page.Status, page.URL.Path, main)
	}
}

// stopAt makes a browser halt before a path of the pages, and returns where to find the address.
func stopAt(browser *connecttest.Browser, path string) *string {
	address := new(string)
	browser.Client.CheckRedirect = func(r *http.Request, _ []*http.Request) error {
		if strings.HasSuffix(r.URL.Path, path) {
			*address = r.URL.String()
			return http.ErrUseLastResponse
		}
		return nil
	}
	return address
}

func TestAnOperatorsLinkSurvivesPreviewsAndWorksOnce(t *testing.T) {
	s := start(t)
	link := s.operatorLink()
	for range 3 {
		want(t, connecttest.NewBrowser(t).Open(link), http.StatusOK, "for the whole gateway")
	}
	browser := connecttest.NewBrowser(t)
	want(t, browser.Connect(link, ""), http.StatusOK, "Connected to notes")
	if done := <-s.connected; done.Login.Operator != "olga" || !s.Credentials.Status(t.Context(), s.view.Server("notes")).OK {
		t.Errorf("connected %+v", done)
	}
	want(t, browser.Open(link), http.StatusGone, "has been used")
}

func TestAKeysHolderPastesTheirOwnKey(t *testing.T) {
	s := start(t)
	key, otherKey := s.key("ci"), s.key("other")
	browser := connecttest.NewBrowser(t)
	page := browser.Open(s.linkFor(key))
	for pasted, reason := range map[string]string{otherKey: "made for someone else", "wrong-key": "not known", " \n": "Paste your key", "": "Sign-in is not set up"} {
		page = browser.Submit(page, pasted)
		if want(t, page, http.StatusForbidden, reason); len(pasted) > 2 && strings.Contains(page.Body, pasted) {
			t.Error("the page repeats what was pasted")
		}
	}
	want(t, browser.Submit(page, " Bearer "+key+"\n"), http.StatusOK, "Connected to notes")
	if s.linkFor(key) != "" || s.linkFor(otherKey) == "" {
		t.Error("the account went to the wrong agent")
	}
}

func TestAPersonSignsInAtTheirIssuer(t *testing.T) {
	s := start(t)
	token := s.issuer.Token(gatewayURL+"/mcp", nil)
	link, browser := s.linkFor(token), connecttest.NewBrowser(t)
	s.issuer.SignInAs(issuertest.Claims{"sub": "someone-else"})
	page := browser.Connect(link, "")
	want(t, page, http.StatusForbidden, "made for someone else")
	if len(s.provider.Requests("/authorize")) != 0 {
		t.Error("the stranger reached the authorization server")
	}
	s.issuer.SignInAs(issuertest.Claims{"sub": issuertest.Subject})
	want(t, browser.Submit(page, ""), http.StatusOK, "Connected to notes")
	if s.linkFor(token) != "" {
		t.Error("still not connected")
	}
}

func TestWithoutAClientIDAPersonPastesTheirToken(t *testing.T) {
	s := start(t)
	s.view.Issuers[0].ClientID = ""
	token := s.issuer.Token(gatewayURL+"/mcp/broker", issuertest.Claims{"email": "<script>@example.com"})
	browser := connecttest.NewBrowser(t)
	page := browser.Open(s.linkFor(token))
	if want(t, page, http.StatusOK, "&lt;script&gt;@example.com"); strings.Contains(page.Body, "Sign in at") {
		t.Error("sign-in is offered")
	}
	want(t, browser.Submit(page, s.issuer.Token(gatewayURL+"/mcp", issuertest.Claims{"sub": "someone-else"})), http.StatusForbidden, "someone else")
	want(t, browser.Submit(page, token), http.StatusOK, "Connected to notes")
}

func TestCallbacksWorkOnlyInTheBrowserThatBegan(t *testing.T) {
	for _, path := range []string{connect.SignInPath, credential.CallbackPath} {
		s := start(t)
		link := s.linkFor(s.issuer.Token(gatewayURL+"/mcp", nil))
		own, other := connecttest.NewBrowser(t), connecttest.NewBrowser(t)
		other.Open(link)
		callback := stopAt(own, path)
		own.Connect(link, "")
		want(t, other.Open(*callback), http.StatusForbidden, "did not start in this browser")
		want(t, own.Open(*callback), http.StatusOK, "Connected to notes")
		if again := own.Open(*callback); again.Status == http.StatusOK || len(s.connected) != 1 {
			t.Errorf("%s worked twice", path)
		}
	}
}

// A sign-in may begin on one version of the gateway, and finish on the next.
func TestCookiesKeepTheirNamesAndFormat(t *testing.T) {
	s := start(t)
	link, browser := s.linkFor(s.issuer.Token(gatewayURL+"/mcp", nil)), connecttest.NewBrowser(t)
	stopAt(browser, connect.SignInPath)
	browser.Connect(link, "")
	address, _ := url.Parse(link)
	cookies := map[string]string{}
	for _, cookie := range browser.Client.Jar.Cookies(address) {
		cookies[cookie.Name] = cookie.Value
	}
	plain, err := s.Box.Decrypt(t.Context(), "connect sign-in", cookies["mcpgate-connect-signin"], []byte(cookies["mcpgate-connect"]))
	pending, _ := wire.ParseObject(plain)
	if err != nil || len(pending) != 2 || pending.Text("link") != address.Query().Get("link") || pending.Object("attempt").Text("issuer") != s.issuer.URL {
		t.Errorf("the cookies %v hold %s, %v", cookies, plain, err)
	}
}

// A stranger who could post their own link and key from the victim's browser would get the victim's account.
func TestAFormFromElsewhereIsRefused(t *testing.T) {
	s := start(t)
	key := s.key("ci")
	link := s.linkFor(key)
	strangers, victim := connecttest.NewBrowser(t).Open(link), connecttest.NewBrowser(t)
	want(t, victim.Submit(strangers, key), http.StatusForbidden, "did not start in this browser")
	own := victim.Open(link)
	want(t, victim.Submit(strangers, key), http.StatusForbidden, "did not start in this browser")

	victim.Client.Transport = crossSite{victim.Client.Transport}
	want(t, victim.Submit(own, key), http.StatusForbidden, "cross-origin")
}

type crossSite struct{ http.RoundTripper }

func (c crossSite) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Set("Sec-Fetch-Site", "cross-site")
	return c.RoundTripper.RoundTrip(r)
}

func TestOnlyOperatorsSeeWhyALoginFailed(t *testing.T) {
	s := start(t)
	key, browser := s.key("ci"), connecttest.NewBrowser(t)
	link := s.linkFor(key)
	s.provider.Set(func(s *oauthtest.Settings) { s.Metadata.CodeChallengeMethodsSupported = nil })
	want(t, browser.Connect(s.operatorLink(), ""), http.StatusBadGateway, "S256")
	page := browser.Connect(link, key)
	if want(t, page, http.StatusBadGateway, "log has the reason"); strings.Contains(page.Body, s.provider.URL) {
		t.Error("the user was shown the cause")
	}
	s.provider.Set(func(s *oauthtest.Settings) {
		s.Metadata.CodeChallengeMethodsSupported, s.Account = []string{"S256"}, ""
	})
	want(t, browser.Connect(link, key), http.StatusForbidden, "Access was not granted")
}

func (s *pageServer) record(address string) (http.Header, []byte) {
	recorder := httptest.NewRecorder()
	s.pages.Handler().ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, address, nil))
	body, _ := io.ReadAll(recorder.Body)
	return recorder.Header(), body
}

func TestHeadersAndCookiesUnderHTTPS(t *testing.T) {
	s := start(t)
	s.view.Settings.AdminURL = "https://admin.example.com"
	header, _ := s.record(s.operatorLink())
	cookie, err := http.ParseSetCookie(header.Get("Set-Cookie"))
	if err != nil || !strings.HasPrefix(cookie.Name, "__Host-") || !cookie.Secure || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode {
		t.Errorf("cookie %v, %v", cookie, err)
	}
	policy := header.Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || header.Get("Cache-Control") != "no-store" {
		t.Errorf("headers %v", header)
	}
}

func TestTheClientMetadataDocumentNamesItself(t *testing.T) {
	s := start(t)
	s.view.Settings.AdminURL = "https://admin.example.com"
	address, _ := url.JoinPath(s.view.Settings.AdminURL, credential.ClientMetadataPath)
	_, body := s.record(address)
	document, err := wire.ParseObject(body)
	if err != nil || document.Text("client_id") != address || document.Text("token_endpoint_auth_method") != "none" || document.Text("client_name") == "" ||
		string(document.Get("redirect_uris")) != `["https://admin.example.com/connect/callback"]` || strings.Contains(string(body), "secret") {
		t.Errorf("got %s, %v", body, err)
	}
}
