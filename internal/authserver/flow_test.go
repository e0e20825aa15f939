package authserver_test

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// A company adds the steps that these tests share.
type company struct{ gatetest.Company }

func start(t *testing.T, rest string, options ...gatetest.Option) company {
	return company{gatetest.Setup{Rest: rest}.Company(gatetest.New(t, options...))}
}

func (c company) call(token string) gatetest.Reply {
	return gatetest.NewClient(c, c.URL, token).Call("notes__get", "{}")
}

func (c company) wantSignedOut(token, reason string) {
	c.Helper()
	assert.Contains(c, c.call(token).WantStatus(c, http.StatusUnauthorized).Body, reason)
}

func (c company) get(path string) wire.Object {
	c.Helper()
	response, err := http.Get(c.URL + path)
	assert.NoError(c, err)
	defer response.Body.Close()
	return assert.OK(wire.ParseObject(assert.Must(io.ReadAll(response.Body))))(c)
}

func wantError(t *testing.T, reply gatetest.OAuthReply, code, description string) {
	t.Helper()
	if reply.Error != code || !strings.Contains(reply.Description, description) || reply.AccessToken != "" || reply.Status < 400 {
		t.Fatalf("got %+v, want %s with %q", reply, code, description)
	}
}

func wantTokens(t *testing.T, reply gatetest.OAuthReply) gatetest.OAuthReply {
	t.Helper()
	if reply.Status != http.StatusOK || reply.AccessToken == "" || reply.RefreshToken == "" {
		t.Fatalf("got %+v, want tokens", reply)
	}
	return reply
}

// wantPage wants a refusal that keeps the browser here.
func wantPage(t *testing.T, page connecttest.Page, text string) {
	t.Helper()
	if page.Status < 400 || page.Header.Get("Location")+page.Header.Get("Refresh") != "" || !strings.Contains(page.Body, text) {
		_, main, _ := strings.Cut(page.Body, "<main>")
		t.Fatalf("want a refusal with %q, got %d %v:%s", text, page.Status, page.Header, main)
	}
}

func sentBack(page connecttest.Page) url.Values {
	return assert.Must(url.Parse(page.Header.Get("Location") + strings.TrimPrefix(page.Header.Get("Refresh"), "0; url="))).Query()
}

func TestFromTheBareURLToACall(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		c := company{gatetest.Setup{}.Company(g)}
		assert.Contains(t, c.call("").Header.Get("WWW-Authenticate"), "/.well-known/oauth-protected-resource/mcp")
		for _, path := range []string{"", "/mcp"} {
			resource := c.get("/.well-known/oauth-protected-resource" + path)
			assert.Equal(t, resource.Text("resource")+string(resource.Get("authorization_servers")), c.URL+path+`["`+c.URL+`"]`)
		}
		metadata := c.get("/.well-known/oauth-authorization-server")
		assert.Equal(t, metadata.Text("issuer"), c.URL)
		assert.Equal(t, metadata.Text("registration_endpoint"), c.URL+"/oauth/register")

		client := c.Register("Editor")
		consent := client.Browser.Open(client.Link("resource", c.URL+"/mcp", "state", "a b&c"))
		assert.Contains(t, consent.Body, "Editor", "Nobody has checked", "<strong>127.0.0.1:1</strong>", "any program there")
		assert.Equal(t, c.Issuer.Requests("/authorize"), 0, "requests to the issuer before consent")
		back := sentBack(client.Browser.Submit(consent, ""))
		assert.Equal(t, back.Get("iss")+" "+back.Get("state"), c.URL+" a b&c")

		tokens := wantTokens(t, client.At(g.Instance(g.OneAddress)).Exchange(back.Get("code")))
		assert.Equal(t, tokens.ExpiresIn, 900)
		record := c.Recorded(func() { c.call(tokens.AccessToken).Want(t, "ok") })
		assert.Strings(t, []string{record.Person, record.Issuer, record.Subject, record.Tenant}, issuertest.Email, c.Issuer.URL, issuertest.Subject, "acme")
		assert.Contains(t, c.RecordsOf("admin:grant:create")[0].Summary, "signed Editor in")
		assert.NotContains(t, c.Logs(), back.Get("code"), tokens.RefreshToken, tokens.AccessToken)

		c.call(c.Issuer.Token(c.URL+"/mcp", nil)).Want(t, "ok") // straight from the issuer
		c.Clock.Advance(identity.AccessTokenLifetime)
		c.wantSignedOut(tokens.AccessToken, "expired")
	})
}

func TestBadAuthorizationRequests(t *testing.T) {
	c := start(t, "")
	client := c.Register("Editor")
	for _, redirect := range []string{
		"http://127.0.0.1:1/callback/", "http://127.0.0.1:1/callback?x", "http://127.0.0.1:1/callback#x", "http://127.0.0.1:1/Callback", "http://localhost:1/callback",
		"https://127.0.0.1:1/callback", "http://127.0.0.1:1@evil.test/callback", "http://127.0.0.1.evil.test:1/callback", "http://127.0.0.1:1/x/../callback", `http://127.0.0.1:1\@evil.test/callback`,
	} {
		wantPage(t, client.Browser.Open(client.Link("redirect_uri", redirect)), "not exactly one of the client")
	}
	wantPage(t, client.Browser.Open(client.Link("client_id", client.ID[:len(client.ID)-2])), "knows no client")
	wantPage(t, client.Browser.Open(client.Link("client_id", "")), "no client_id")
	wantPage(t, client.Browser.Open(client.Link()+"&redirect_uri=https://evil.test/"), "more than once")

	for _, bad := range [][3]string{
		{"code_challenge", "", "invalid_request"},
		{"code_challenge", "short", "invalid_request"},
		{"code_challenge_method", "plain", "invalid_request"},
		{"code_challenge_method", "", "invalid_request"},
		{"response_type", "token", "unsupported_response_type"},
		{"resource", c.URL, "invalid_target"},
		{"resource", c.URL + "/v1", "invalid_target"},
		{"resource", c.URL + "/me/", "invalid_target"},
		{"resource", c.URL + "/v1/mcp", "invalid_target"},
		{"resource", c.URL + "/mcp/servers/..", "invalid_target"},
		{"resource", c.URL + "/mcp/servers/a?b", "invalid_target"},
		{"resource", c.URL + "/mcp#x", "invalid_target"},
		{"resource", "https://elsewhere.test/mcp", "invalid_target"},
	} {
		back := sentBack(client.Browser.Open(client.Link(bad[0], bad[1])))
		assert.Equal(t, back.Get("error")+" "+back.Get("iss")+" "+back.Get("state"), bad[2]+" "+c.URL+" s", bad[0]+"="+bad[1])
	}
	assert.Equal(t, c.Issuer.Requests("/authorize"), 0)

	// Anyone can register an address, so an error does not go there unasked.
	web := c.OAuthClient(c.PostOAuth(identity.RegisterPath, "application/json", `{"redirect_uris":["https://evil.test/callback"]}`).ClientID)
	wantPage(t, web.Browser.Open(web.Link("redirect_uri", "", "code_challenge", "")), "PKCE is required")
	wantPage(t, web.Browser.Open(web.Link("redirect_uri", "https://evil.test:8443/callback")), "not exactly")
	wantPage(t, client.Browser.Submit(client.Browser.Open(client.Link("state", strings.Repeat("s", 4000))), ""), "state is too long")
	wantTokens(t, client.Exchange(client.Code("redirect_uri", "http://127.0.0.1:2/callback", "state", strings.Repeat("s", 1000)), "redirect_uri", "http://127.0.0.1:2/callback"))
}

func TestBadExchanges(t *testing.T) {
	c := start(t, "")
	client, other := c.Register("Editor"), c.Register("Editor")
	code := client.Code()
	for _, bad := range [][4]string{
		{"client_id", other.ID, "invalid_grant", "another client"},
		{"client_id", "https://editor.test/client.json", "invalid_grant", "another client"},
		{"client_id", "", "invalid_client", "no client_id"},
		{"redirect_uri", "http://127.0.0.1:2/callback", "invalid_grant", "redirect_uri"},
		{"code_verifier", "", "invalid_grant", "code_verifier"},
		{"code_verifier", other.Verifier, "invalid_grant", "code_verifier"},
		{"resource", c.URL + "/mcp/broker", "invalid_target", "/mcp alone"},
		{"resource", c.URL + "/v1", "invalid_target", "MCP endpoint"},
		{"code", strings.Replace(code, "_0_", "_00_", 1), "invalid_grant", "did not issue"},
		{"code", code[:len(code)-1], "invalid_grant", "did not issue"},
		{"code", "", "invalid_request", "no code"},
		{"grant_type", "client_credentials", "unsupported_grant_type", ""},
	} {
		wantError(t, client.Exchange(code, bad[0], bad[1]), bad[2], bad[3])
	}
	wantError(t, client.Refresh(code), "invalid_grant", "stand in")
	wantError(t, client.Refresh(strings.Replace(code, "_0_", "_1_", 1)), "invalid_grant", "did not issue")
	wantError(t, c.PostOAuth(identity.TokenPath+"?grant_type=authorization_code&code="+code, "application/json", "{}"), "invalid_request", "in the body")

	tokens := wantTokens(t, client.Exchange(code)) // None of those used it up.
	wantError(t, client.Exchange(tokens.RefreshToken), "invalid_grant", "stand in")
	wantError(t, other.Refresh(tokens.RefreshToken), "invalid_grant", "another client")
	wantError(t, client.Exchange(code, "code_verifier", other.Verifier), "invalid_grant", "code_verifier")
	c.call(tokens.AccessToken).Want(t, "ok")

	wantError(t, client.Exchange(code), "invalid_grant", "used twice")
	c.wantSignedOut(tokens.AccessToken, "used twice")
	wantError(t, client.Refresh(tokens.RefreshToken), "invalid_grant", "used twice")

	late := client.Code()
	c.Clock.Advance(2*time.Minute + time.Second)
	wantError(t, client.Exchange(late), "invalid_grant", "expired")
}

func TestConsentIsForOneBrowserAndOnePage(t *testing.T) {
	c := start(t, "")
	client, stranger := c.Register(`<script>alert(1)</script><b title="`+"\u202e\n"+strings.Repeat("x", 500)), c.Register("Stranger")
	page := client.Browser.Open(client.Link())
	assert.Contains(t, page.Body, "&lt;script&gt;alert(1)")
	assert.NotContains(t, page.Body, "<script", "<b ", "\u202e", strings.Repeat("x", 100))
	assert.Contains(t, page.Header.Get("Content-Security-Policy"), "frame-ancestors 'none'")
	assert.NotContains(t, page.Header.Get("Set-Cookie"), "signin")

	action, form := client.Browser.Form(page)
	for _, header := range []http.Header{{"Origin": {"https://evil.test"}}, {"Sec-Fetch-Site": {"cross-site"}}, {"Sec-Fetch-Site": {"same-site"}}, {"Origin": {"null"}}} {
		request := assert.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, action, strings.NewReader(form.Encode())))
		request.Header = header
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		response, err := client.Browser.Client.Do(request)
		assert.NoError(t, err)
		assert.NoError(t, response.Body.Close())
		assert.Equal(t, response.Status+response.Header.Get("Refresh")+response.Header.Get("Set-Cookie"), "403 Forbidden")
	}
	_, strangers := stranger.Browser.Form(stranger.Browser.Open(stranger.Link()))
	wantPage(t, client.Browser.Post(action, strangers), "not shown in this browser")

	// A stranger consents for themselves, and passes on the link to the issuer, where the person is still signed in.
	stranger.Browser.StopAt = func(to *url.URL) bool { return to.Path == "/authorize" }
	atIssuer := strings.TrimPrefix(stranger.Browser.Post(action, strangers).Header.Get("Refresh"), "0; url=")
	wantPage(t, client.Browser.Open(atIssuer), "not begun in this browser")
	assert.Equal(t, c.Issuer.Requests("/token"), 0)

	client.SignIn()
	assert.Contains(t, client.Browser.Open(client.Link()).Body, "Let this client", "Deny") // It is asked again.
	form.Set("deny", "1")
	back := sentBack(client.Browser.Post(action, form))
	assert.Equal(t, back.Get("error")+" "+back.Get("iss")+back.Get("code"), "access_denied "+c.URL)
}

func TestTwoTabsFinishInEitherOrderAndOnce(t *testing.T) {
	c := start(t, "")
	client := c.Register("Editor")
	stopAtClient := client.Browser.StopAt
	client.Browser.StopAt = func(to *url.URL) bool { return to.Path == "/oauth/callback" }
	begin := func(state string) string {
		return client.Browser.Submit(client.Browser.Open(client.Link("state", state)), "").Header.Get("Location")
	}
	first, second := begin("first"), begin("second")
	client.Browser.StopAt = stopAtClient
	assert.Equal(t, sentBack(client.Browser.Open(first)).Get("state"), "first")
	wantPage(t, client.Browser.Open(first), "already over")
	assert.Equal(t, sentBack(client.Browser.Open(second)).Get("state"), "second")
}

func TestATokenOpensItsEndpointAndNothingElse(t *testing.T) {
	c := start(t, "")
	c.Reapply(gatetest.Setup{Rest: "operators:\n  - {id: pat, role: admin, issuer: " + c.Issuer.URL + ", value: " + issuertest.Subject + "}"})
	narrow := c.Register("Editor").SignIn("resource", c.URL+"/mcp/servers/notes/").AccessToken
	gatetest.NewClient(t, c.URL, narrow).At("/mcp/servers/notes").Call("get", "{}").Want(t, "ok")
	c.wantSignedOut(narrow, "another endpoint")
	gatetest.NewClient(t, c.URL, narrow).At("/mcp/servers/other").Call("get", "{}").WantStatus(t, http.StatusUnauthorized)

	tokens := c.Register("Editor").SignIn()
	gatetest.NewClient(t, c.URL, tokens.AccessToken).On(c.Instance()).Call("notes__get", "{}").WantStatus(t, http.StatusUnauthorized) // another address
	c.wantSignedOut(tokens.RefreshToken, "a refresh token")
	assert.Contains(t, gatetest.NewClient(t, c.URL, tokens.AccessToken).At("/v1/operator/status").Do(http.MethodGet, "").WantStatus(t, http.StatusUnauthorized).Body, "only the MCP endpoints")

	// Its claims, under its key's id, signed by another key
	parts := strings.Split(tokens.AccessToken, ".")
	forged := strings.Split(c.Issuer.Token(c.URL+"/mcp", nil), ".")
	c.wantSignedOut(parts[0]+"."+parts[1]+"."+forged[2], "signature")
	assert.NotContains(t, string(wire.MustMarshal(c.get(identity.KeysPath))), `"d"`)
}

func TestLocalhostIsTheSameGateway(t *testing.T) {
	c := start(t, "")
	base := strings.Replace(c.URL, "127.0.0.1", "localhost", 1)
	gatetest.NewClient(t, base, c.Register("Editor").SignIn("resource", base+"/mcp").AccessToken).Call("notes__get", "{}").Want(t, "ok")
}

func TestAPersonWithNoTenantIsToldSo(t *testing.T) {
	c := start(t, "    tenant_claim: org")
	c.Issuer.SignInAs(issuertest.Claims{"org": "elsewhere"})
	client := c.Register("Editor")
	page := client.Browser.Submit(client.Browser.Open(client.Link()), "")
	wantPage(t, page, issuertest.Email+", which has no access here")
	assert.Contains(t, page.Body, "error=access_denied")
	assert.Equal(t, c.RecordsOf("admin:grant:create")[0].Outcome, "policy_denied")
}

func TestWithoutFrontThereIsNoAuthorizationServer(t *testing.T) {
	g, _, _ := gatetest.Setup{}.Start(t)
	wantError(t, g.PostOAuth(identity.RegisterPath, "application/json", "{}"), "not_found", "front: true")
}

func TestAClientAsksTheIssuerOnlyForScopesThatToolsRequire(t *testing.T) {
	c := company{gatetest.Setup{Server: "tools: {put: {scopes: [write]}}", Rest: "    step_up: true\n    authorize_params: {access_type: offline}"}.Company(gatetest.New(t))}
	client := c.Register("Editor")
	gatetest.NewClient(t, c.URL, client.SignIn().AccessToken).Call("notes__put", "{}").WantStatus(t, http.StatusForbidden)
	gatetest.NewClient(t, c.URL, client.SignIn("scope", "write").AccessToken).Call("notes__put", "{}").Want(t, "ok")

	client.Browser.StopAt = func(to *url.URL) bool { return to.Path == "/authorize" }
	asked := sentBack(client.Browser.Submit(client.Browser.Open(client.Link("scope", "Mail.Read write")), ""))
	assert.Strings(t, []string{asked.Get("scope"), asked.Get("prompt"), asked.Get("access_type")}, "openid write offline_access", "consent", "offline")
}
