package console_test

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/console"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func TestAnApprovalsLinkSurvivesSignIn(t *testing.T) {
	g := newTwoTenants(t)
	address := g.ask(g.Client("ci"), "notes__delete_note", `{"title":"plan"}`)
	b := newBrowser(t, g.URL)
	next := b.get(address).want(200, "Sign in").lacks("plan").hidden("next")

	_, agentKey := g.NewKey("ci")
	next = b.post("sign-in", "next", next, "credential", agentKey).want(401, "An agent's key does not open").lacks(agentKey).hidden("next")
	b.post("sign-in", "next", next, "credential", " Bearer "+gatetest.AdminToken+"\n").at(address).want(200, `"title": "plan"`)

	for _, elsewhere := range []string{"https://elsewhere.invalid/", "//elsewhere.invalid", `\\elsewhere.invalid`, "../v1/", "%2e%2e/v1/", "a\r\nb"} {
		b.post("sign-in", "next", elsewhere, "credential", gatetest.AdminToken).at("")
	}
}

func TestASessionEnds(t *testing.T) {
	g := newTwoTenants(t)
	ctx, other := t.Context(), g.Instance()
	// ends holds a copy of the cookie against another instance, which learns of a change within 5 s.
	ends := func(b *browser, end func()) {
		t.Helper()
		twin := newBrowser(t, other.URL)
		twin.Jar.SetCookies(assert.Must(url.Parse(other.URL)), b.Jar.Cookies(assert.Must(url.Parse(g.URL))))
		twin.get("").at("")
		end()
		g.Clock.Advance(6 * time.Second)
		twin.get("").at("sign-in?ended=1").want(200, "Your session has ended")
	}
	live := assert.Must(g.Config.Load(ctx, nil))
	shared := live.Document.Clone()
	shared.Settings.AdminURL = g.URL
	assert.Must(g.Config.Save(ctx, live, shared, "test", true))

	b := g.asAdmin()
	ends(b, func() { b.post("sign-out").at("sign-in") })
	ends(g.asAdmin(), func() { g.Clock.Advance(12 * time.Hour) })
	key := g.operatorKey("reader")
	ends(signIn(t, g.URL, key.Secret), func() { assert.Must(g.Admin.RevokeKey(ctx, gatetest.Operator, admin.Ref{ID: key.Key.ID})) })
	var rotated string
	ends(g.asAdmin(), func() { rotated = assert.Must(g.Admin.RotateAdminToken(ctx, gatetest.Operator)).Secret })
	ends(signIn(t, g.URL, rotated), func() {
		assert.NoError(t, g.Identity.Keys.DisableAdminToken(ctx, "test"))
	})
}

func TestCookiesAndHeaders(t *testing.T) {
	t.Parallel()
	g := gatetest.New(t)
	g.Apply(`settings: {admin_url: "https://gate.example"}`)
	b := newBrowser(t, g.URL)
	b.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	line := b.post("sign-in", "credential", gatetest.AdminToken).want(303).header.Get("Set-Cookie")
	cookie := assert.Must(http.ParseSetCookie(line))
	if !strings.HasPrefix(cookie.Name, "__Host-") || !cookie.Secure || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode ||
		cookie.Path != "/" || strings.Contains(line, gatetest.AdminToken) || strings.Contains(line, ",") {
		t.Errorf("the cookie is %s", line)
	}

	b.Jar = nil
	b.header.Set("Cookie", cookie.Name+"="+cookie.Value)
	for _, p := range []page{b.get("").want(200, "Add your first server"), b.get("nowhere").want(404), b.get("sign-in").want(200)} {
		policy := p.header.Get("Content-Security-Policy")
		if !strings.HasPrefix(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") ||
			strings.Contains(policy, "unsafe") || p.header.Get("Cache-Control") != "no-store" {
			t.Errorf("%s has the headers %v", p.url, p.header)
		}
	}

	// The gateway function holds the encryption key, which must not make a session.
	session := wire.MustMarshal(struct {
		ID         string    `json:"id"`
		Expires    time.Time `json:"expires"`
		Credential string    `json:"credential"`
	}{"id", g.Clock.Now().Add(time.Hour), gatetest.AdminToken})
	for _, value := range []string{cookie.Value[:len(cookie.Value)-4], assert.Must(g.Box.Encrypt(t.Context(), "console session", session, nil))} {
		b.header.Set("Cookie", cookie.Name+"="+value)
		b.get("").want(303)
	}
}

// A session or a sign-in may begin on one version of the gateway, and go on with the next.
func TestCookiesKeepTheirNamesAndFormat(t *testing.T) {
	t.Parallel()
	g := gatetest.New(t)
	issuer := issuertest.New(t, g.Clock.Now)
	g.Apply(`
settings: {admin_url: "https://gate.example"}
tenants: [{id: acme}]
issuers: [{url: %q, network: private, tenant: acme, client_id: %q}]`, issuer.URL, issuertest.ClientID)
	b := newBrowser(t, g.URL)
	b.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	decrypt := func(p page, kind string, seconds int) wire.Object {
		t.Helper()
		cookie := assert.Must(http.ParseSetCookie(p.want(303).header.Get("Set-Cookie")))
		if cookie.Name != "__Host-mcpgate-"+kind+"-349a82" || cookie.MaxAge != seconds {
			t.Errorf("the cookie is %s", cookie)
		}
		return assert.Must(wire.ParseObject(assert.Must(secret.NewBox(g.SealKey).Decrypt(t.Context(), "console "+kind, cookie.Value, nil))))
	}
	pending := decrypt(b.get("sign-in/issuer?moved=1&next=access&url="+url.QueryEscape(issuer.URL)), "sign-in", 600)
	if len(pending) != 2 || pending.Text("next") != "access" || pending.Object("attempt").Text("redirect") != "https://gate.example/console/callback" {
		t.Errorf("the sign-in is %s", pending.JSON())
	}
	if session := decrypt(b.post("sign-in", "credential", gatetest.AdminToken), "session", 43200); session.Text("credential") != gatetest.AdminToken {
		t.Errorf("the session is %s", session.JSON())
	}
}

func TestFormsFromOtherSitesAreRefused(t *testing.T) {
	g := newTwoTenants(t)
	b := g.asAdmin()
	for _, header := range []http.Header{{"Sec-Fetch-Site": {"cross-site"}}, {"Sec-Fetch-Site": {"same-site"}}, {"Origin": {"https://elsewhere.invalid"}}, {"Origin": {"null"}}} {
		b.header = header
		b.post("switch", "to", "off").want(403, "another site")
		b.post("sign-in", "credential", gatetest.AdminToken).want(403)
	}
	b.header = http.Header{}
	b.get("switch?to=off").want(200, "Traffic is on")
	newBrowser(t, g.URL).post("switch", "to", "off").at("sign-in?next=switch&unsent=1")
	g.Client("ci").Call("notes__get_note", `{}`).Want(t, "ok")
}

func TestASignInLinkWorksOnce(t *testing.T) {
	t.Parallel()
	g := gatetest.New(t)
	link := assert.Must(console.SignInLink(t.Context(), nil, g.URL+"/", gatetest.AdminToken))
	if strings.Contains(link, gatetest.AdminToken) {
		t.Errorf("the link is %s", link)
	}
	var entered atomic.Int32
	var racers sync.WaitGroup
	for range 4 {
		racers.Go(func() {
			if p := newBrowser(t, g.URL).send("GET", link, nil); p.status == 200 && strings.Contains(p.text(), "Sign out") {
				entered.Add(1)
			}
		})
	}
	if racers.Wait(); entered.Load() != 1 {
		t.Errorf("%d browsers entered", entered.Load())
	}

	link = assert.Must(console.SignInLink(t.Context(), nil, g.URL, gatetest.AdminToken))
	g.Clock.Advance(console.LinkLife + time.Second)
	newBrowser(t, g.URL).send("GET", link, nil).want(401, "expired")

	if _, err := console.SignInLink(t.Context(), nil, g.URL, "not-the-token"); !errors.Is(err, admin.ErrUnauthenticated) {
		t.Errorf("a wrong token: %v", err)
	}
	if _, err := console.SignInLink(t.Context(), nil, g.URL+"/elsewhere", gatetest.AdminToken); err == nil || !strings.Contains(err.Error(), "status 404") {
		t.Errorf("a wrong URL: %v", err)
	}
}

func TestSignInAtAnIssuer(t *testing.T) {
	t.Parallel()
	g := gatetest.New(t)
	issuer := issuertest.New(t, g.Clock.Now)
	const configuration = `
tenants: [{id: acme}]
issuers: [{url: %[1]q, network: private, tenant: acme, client_id: %[2]q}]
operators: [{id: %[3]s, role: %[4]s, issuer: %[1]q, claim: groups, value: ops}]`
	g.Apply(configuration, issuer.URL, issuertest.ClientID, "ops", "admin")
	start := "sign-in/issuer?next=access&url=" + url.QueryEscape(issuer.URL)

	b := newBrowser(t, g.URL)
	b.get("sign-in").want(200, "Continue with 127.0.0.1")
	issuer.SignInAs(issuertest.Claims{"sub": "u1", "email": "u1@example.com"})
	b.get(start).want(401, "not an operator")
	b.get("callback?code=x&state=").want(401, "not begun in this browser")

	issuer.SignInAs(issuertest.Claims{"sub": "u1", "email": "u1@example.com", "groups": []string{"ops"}})
	b.get(start).at("access").want(200, "u1@example.com admin").submit("access/tenants", "id", "second").want(200, "Added second")
	b.get("audit").want(200, "added tenant second u1@example.com")

	g.Apply(configuration, issuer.URL, issuertest.ClientID, "ops", "auditor")
	b.post("switch", "to", "off").want(403)
	g.Apply(strings.Replace(configuration, "value: ops", "value: others", 1), issuer.URL, issuertest.ClientID, "ops", "admin")
	b.get("").at("sign-in?ended=1")
}

func TestAStoreThatIsDownSignsNobodyOut(t *testing.T) {
	g := newTwoTenants(t)
	b := g.asAdmin()
	g.FailStore(storetest.Down)
	b.get("").want(503, "could not answer").lacks(storetest.ErrDown.Error())
	g.FailStore(nil)
	b.get("").at("")
}

func TestEveryLinkHoldsUnderAPrefix(t *testing.T) {
	g := newTwoTenants(t)
	g.ask(g.Client("ci").With("Mcpgate-Run", "a/b c"), "notes__delete_note", `{}`)
	base := g.Behind(func(next http.Handler, w http.ResponseWriter, r *http.Request) {
		http.StripPrefix("/team/gate", next).ServeHTTP(w, r)
	}) + "/team/gate"
	b := newBrowser(t, base)
	b.send("GET", base+"/console", nil).at("sign-in")
	b.send("GET", assert.Must(console.SignInLink(t.Context(), nil, base, gatetest.AdminToken)), nil).at("")
	if kinds := b.crawl(func(page) {}); kinds < 20 {
		t.Errorf("met only %d kinds of page", kinds)
	}
	b.get("servers/notes").submit("servers/notes/disable").at("servers/notes")
}
