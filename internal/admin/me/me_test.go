package me_test

import (
	"context"
	"errors"
	"html"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/host/app"
	"mcpgate/internal/host/app/gatewayapp"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/secret"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/oauth/oauthtest"
)

// A visitor is one person's browser.
type visitor struct {
	*connecttest.Browser
	gatetest.Company
}

func signIn(c gatetest.Company, name string, groups ...string) visitor {
	c.Helper()
	v := visitor{connecttest.NewBrowser(c), c}
	c.Issuer.SignInAs(issuertest.Claims{"sub": "sub-" + name, "email": name + "@example.com", "groups": groups})
	assert.Contains(c, v.follow(v.Open(c.URL+"/me"), "Sign in at").Body, name+"@example.com")
	return v
}

func (v visitor) home() connecttest.Page {
	v.Settle()
	v.Clock.Advance(time.Millisecond)
	return v.Open(v.URL + "/me/")
}

func (v visitor) follow(p connecttest.Page, link string) connecttest.Page {
	v.Helper()
	found := regexp.MustCompile(`<a href="([^"]*)">` + link).FindStringSubmatch(p.Body)
	if found == nil {
		v.Fatalf("no link %q in %s", link, p.Body)
	}
	return v.Open(assert.Must(p.URL.Parse(html.UnescapeString(found[1]))).String())
}

// form returns the first of the page's forms that goes to action.
func (v visitor) form(action string) (string, url.Values) {
	v.Helper()
	p := v.home()
	p.Body = regexp.MustCompile(`<form method="post" action="` + action + `">.*?</form>`).FindString(p.Body)
	return v.Form(p)
}

func section(p connecttest.Page, id string) string {
	_, rest, _ := strings.Cut(p.Body, `<section id="`+id+`">`)
	text, _, _ := strings.Cut(rest, "</section>")
	return html.UnescapeString(strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(text, " ")), " "))
}

const signedOut = "Sign in to see"

func TestThePageShowsWhatIsThePersonsOwn(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		c := gatetest.Setup{
			Server: `tools: {get: {description: "<b>Reads</b>\u202e a note"}}`,
			Tenant: "confirm_own_calls: true\ngroups: [{name: support, allow_workflows: [purge]}]",
			Rest: `workflows: [{id: purge, steps: [{id: a, tool: notes__put, arguments: {fixed: internal}}]}]
rules: [{id: r, action: require_approval, cedar: 'forbid (principal, action, resource == Tool::"notes__put") when { context.arguments has all };'}]`,
		}.Company(g)
		pat, sam := c.Person("pat", "support"), c.Person("sam")
		pat.Call("notes__get", `{"q":"<i>mine</i>","password":"hunter2hunter2"}`).Want(t, "ok")
		pat.Call("mcpgate__purge", "{}").Want(t, "ok")
		mine := pat.Call("notes__delete", "{}").Want(t, "approval_required").Refusal().Text("approval")
		theirs := sam.Call("notes__delete", `{"q":"theirs"}`).Want(t, "approval_required").Refusal().Text("approval")
		c.Issuer.SignInAs(issuertest.Claims{"sub": "namesake", "email": "pat@example.com"})
		gatetest.NewClient(t, g.URL, c.Register("Namesake's client").SignIn().AccessToken).Call("notes__get", `{"q":"theirs"}`).Want(t, "ok")

		p := signIn(c, "pat", "support", "unnamed").home()
		assert.Contains(t, section(p, "connect"), "claude mcp add --transport http mcpgate "+g.URL+"/mcp", "config.toml", "Gemini CLI", "VS Code", "Cursor")
		assert.Contains(t, section(p, "tools"), "notes__delete needs approval", "notes__get <b>Reads</b>", "notes__put may need approval", "mcpgate__purge")
		assert.Contains(t, section(p, "calls"), "<i>mine</i>", "mcpgate__purge", "approval required")
		assert.Contains(t, p.Body, `href="confirm/`+mine+`"`, "Test client", "support")
		assert.NotContains(t, p.Body, "theirs", theirs, "Namesake", "hunter2", "internal", "notes__hidden", "unnamed", "<b>", "<i>", "\u202e", "<script")

		c.Reapply(gatetest.Setup{Tenant: "confirm_own_calls: true", Rest: `rules: [{id: later, action: require_approval, cedar: 'forbid (principal, action, resource);'}]`})
		assert.NotContains(t, signIn(c, "pat").home().Body, "confirm/")

		c.Decide(mine, false, "<u>no</u>")
		c.Reapply(gatetest.Setup{Tenant: "audit_payloads: none"})
		p = signIn(c, "pat").home()
		assert.Contains(t, section(p, "approvals"), "<u>no</u> denied")
		assert.NotContains(t, p.Body, "mine", "confirm/", "<u>")
	})
}

func TestOlderCallsAreAPageAway(t *testing.T) {
	c := gatetest.Setup{}.Company(gatetest.New(t))
	pat := c.Person("pat")
	pat.Call("notes__put", "{}").Want(t, "ok")
	for range 20 {
		c.Clock.Advance(time.Second)
		pat.Call("notes__get", "{}").Want(t, "ok")
	}
	v := signIn(c, "pat")
	assert.NotContains(t, section(v.home(), "calls"), "notes__put")
	older := v.follow(v.home(), "Look further back")
	assert.Contains(t, section(older, "calls"), "earlier calls notes__put")
	assert.Contains(t, section(signIn(c, "sam").Open(older.URL.String()), "calls"), "no calls in the last 7 days")
}

func TestThePageReadsNoOneElsesSealedRecords(t *testing.T) {
	c := gatetest.Setup{}.Company(gatetest.New(t))
	c.Person("pat").Call("notes__put", "{}").Want(t, "ok")
	for range 2000 {
		c.Clock.Advance(time.Second)
		assert.NoError(t, c.Audit.Write(t.Context(), &audit.Record{Action: "mcp:call:notes:get", Agent: "other"}, 0))
	}
	c.Clock.Advance(audit.Window + audit.SealDelay)
	assert.OK(c.Seal(t.Context()))(t)
	v := signIn(c, "pat")
	c.AuditTable.Reset()
	assert.Contains(t, section(v.home(), "calls"), "notes__put")
	// Each shard is asked once for the unsealed tail, and at most once for each stretch that the index lacks.
	if reads := c.AuditTable.Reads(); reads > 100 {
		t.Errorf("the page took %d reads", reads)
	}
}

func TestSigningAClientOut(t *testing.T) {
	c := gatetest.Setup{}.Company(gatetest.New(t))
	client := c.Person("pat")
	client.Call("notes__get", "{}").Want(t, "ok")
	pat, sam := signIn(c, "pat"), signIn(c, "sam")
	action, form := pat.form("end-client")

	assert.Equal(t, sam.Post(action, form).Status, http.StatusForbidden, "another session's form")
	_, own := sam.form("sign-out")
	own.Set("grant", form.Get("grant"))
	assert.Contains(t, sam.Post(action, own).Body, "no longer signed in")
	foreign := assert.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, action, strings.NewReader(form.Encode())))
	foreign.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Sec-Fetch-Site": {"same-site"}}
	response, err := pat.Client.Do(foreign)
	assert.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, response.StatusCode, http.StatusForbidden, "a form from another origin")
	client.Call("notes__get", "{}").Want(t, "ok")

	assert.Contains(t, pat.Post(action, form).Body, "Signed Test client out", "No client is signed in")
	client.Call("notes__get", "{}").WantStatus(t, http.StatusUnauthorized)
	assert.Contains(t, pat.Post(action, form).Body, "already been sent")
	records := c.RecordsOf("admin:grant:end")
	assert.Equal(t, len(records), 1)
	assert.Equal(t, records[0].Subject+" "+records[0].Target, "sub-pat "+form.Get("grant"))
}

func suspend(c gatetest.Company, subject string) (restore func()) {
	live := assert.Must(c.Config.Load(c.Context(), nil))
	live = assert.Must(c.Config.Suspend(c.Context(), live, config.Suspension{Issuer: c.Issuer.URL, Subject: subject}))
	c.Forget()
	return func() {
		assert.Must(c.Config.Restore(c.Context(), live, c.Issuer.URL, subject, "olga"))
		c.Forget()
	}
}

func TestWhatEndsASession(t *testing.T) {
	c := gatetest.Setup{}.Company(gatetest.New(t))
	site := assert.Must(url.Parse(c.URL))

	v := signIn(c, "pat")
	cookies := v.Client.Jar.Cookies(site)
	assert.Contains(t, v.Post(v.form("sign-out")).Body, signedOut)
	v.Client.Jar.SetCookies(site, cookies)
	assert.Contains(t, v.home().Body, signedOut)

	v = signIn(c, "pat")
	action, form := v.form("sign-out")
	c.Clock.Advance(15 * time.Minute)
	assert.Contains(t, v.Post(action, form).Body, "nothing was done")

	v = signIn(c, "pat")
	restore := suspend(c, "sub-pat")
	assert.Contains(t, v.home().Body, "suspended")
	assert.Contains(t, v.follow(v.home(), "Sign in at").Body, "suspended", "another account")
	restore()
	assert.Contains(t, v.home().Body, signedOut)

	v = signIn(c, "pat")
	c.Clock.Advance(time.Second)
	assert.OK(c.Admin.Repair(t.Context(), gatetest.Operator, admin.RepairInput{RestoredTo: c.Clock.Now(), Tables: []string{"state"}}))(t)
	assert.Contains(t, v.home().Body, signedOut)

	v = signIn(c, "pat")
	c.Apply("tenants: [{id: acme}]\nissuers: [{url: %s, network: private, client_id: %s, mappings: [{claim: groups, value: staff, tenant: acme}]}]", c.Issuer.URL, issuertest.ClientID)
	assert.Contains(t, v.home().Body, "maps to no tenant")
	assert.Contains(t, signIn(c, "sam", "staff").home().Body, "no tools yet", "sign them out there")
}

func TestOnlyItsOwnSignInOpensThePage(t *testing.T) {
	g := gatetest.New(t)
	c := gatetest.Setup{}.Company(g)
	c.Reapply(gatetest.Setup{Rest: "operators: [{id: olga, role: admin, issuer: " + c.Issuer.URL + ", value: sub-olga}]"})
	for _, token := range []string{c.Person("olga").Key, c.Bot.Key, gatetest.AdminToken} {
		assert.Contains(t, gatetest.NewClient(t, g.URL, token).At("/me/").Do(http.MethodGet, "").Body, signedOut)
	}

	// An operator's session is no session of the console, under its own name or the console's, and the other way round.
	site := assert.Must(url.Parse(g.URL))
	v, console := signIn(c, "olga"), visitor{connecttest.NewBrowser(t), c}
	assert.Equal(t, console.Open(g.URL+"/console/sign-in/issuer?url="+url.QueryEscape(c.Issuer.URL)).URL.Path, "/console/")
	swap := func(from, to visitor, old, renamed string) {
		for _, cookie := range from.Client.Jar.Cookies(site) {
			to.Client.Jar.SetCookies(site, []*http.Cookie{{Name: strings.Replace(cookie.Name, old, renamed, 1), Value: cookie.Value}})
		}
	}
	swap(console, console, "mcpgate-session", "mcpgate-me-session")
	assert.Contains(t, console.home().Body, signedOut)
	swap(v, v, "mcpgate-me-session", "mcpgate-session")
	assert.Equal(t, v.Open(g.URL+"/console/").URL.Path, "/console/sign-in")

	// The gateway function has the encryption key.
	for _, cookie := range signIn(c, "pat").Client.Jar.Cookies(site) {
		assert.Equal(t, errors.Is(g.Box.DecryptJSON(t.Context(), "me session", cookie.Value, nil, &struct{}{}), secret.ErrDecrypt), true)
	}
	for _, path := range []string{"callback?code=x&state=y", "sign-in", "sign-in?issuer=" + url.QueryEscape(c.Notes.URL)} {
		assert.Equal(t, connecttest.NewBrowser(t).Open(g.URL+"/me/"+path).Status, http.StatusForbidden, path)
	}
}

func TestConnectingAnAccountBeforeACallFails(t *testing.T) {
	g := gatetest.New(t)
	c, provider := gatetest.Setup{}.Company(g), oauthtest.Start(t, g.Clock.Now)
	protected := httptest.NewServer(provider.Protect(httputil.NewSingleHostReverseProxy(assert.Must(url.Parse(strings.TrimSuffix(c.Notes.URL, "/mcp"))))))
	defer protected.Close()
	g.Apply(`
servers: [{id: mail, url: %s/mcp, network: private, enabled: true, allow_tools: [get], auth: {type: authorization-code, per_user: true}}]
tenants: [{id: acme, groups: [{name: support, allow_servers: [mail]}, {name: flows, allow_workflows: [w]}]}]
workflows: [{id: w, steps: [{id: a, tool: mail__get}]}]
issuers: [{url: %s, network: private, tenant: acme, client_id: %s, front: true}]`, protected.URL, c.Issuer.URL, issuertest.ClientID)
	view := assert.Must(g.View(t.Context()))
	connecttest.NewBrowser(t).Connect(assert.Must(g.Credentials.LoginLink(t.Context(), view, view.Server("mail"), "olga")).Link, "")
	g.RunJobs()
	suspend(c, "sub-pat")() // A restored person is a new holder, and connects as that.

	sam := signIn(c, "sam")
	assert.NotContains(t, sam.home().Body, "mail")
	_, form := sam.form("sign-out")
	form.Set("server", "mail")
	assert.Equal(t, sam.Post(g.URL+"/me/connect", form).Status, http.StatusNotFound)
	assert.Contains(t, section(signIn(c, "flo", "flows").home(), "accounts"), "not connected")

	client, pat := c.Person("pat", "support"), signIn(c, "pat", "support")
	connect := func() { assert.Contains(t, pat.Submit(pat.Post(pat.form("connect")), "").Body, "Connected to mail") }
	assert.Contains(t, section(pat.home(), "accounts"), "not connected")
	connect()
	client.Call("mail__get", "{}").Want(t, "ok")

	action, stale := pat.form("disconnect")
	assert.Contains(t, pat.Post(pat.form("disconnect")).Body, "Disconnected your account", "not connected")
	client.Call("mail__get", "{}").Want(t, "authorization_required")
	connect()
	assert.Equal(t, pat.Post(action, stale).Status, http.StatusConflict)
	client.Call("mail__get", "{}").Want(t, "ok")
	assert.Equal(t, len(c.RecordsOf("admin:token:revoke")), 1)
	assert.Contains(t, section(signIn(c, "pat").home(), "accounts"), "no longer have this server Disconnect")
}

func TestAPartThatFailsLeavesTheRest(t *testing.T) {
	c := gatetest.Setup{}.Company(gatetest.New(t))
	c.Person("pat")
	v := signIn(c, "pat")
	c.AuditTable.Fail(storetest.Down)
	p := v.home()
	assert.Contains(t, section(p, "calls"), "could not be read")
	assert.Contains(t, section(p, "clients"), "Test client")
}

func TestTheGatewaysAddressLeadsToThePage(t *testing.T) {
	for admin, want := range map[string]string{"https://admin.example/": "https://admin.example/me/", "https://gate.example": ""} {
		g := gatetest.New(t, func(p *app.Platform) {
			p.Addresses.Admin = func(context.Context) (string, error) { return admin, nil }
			p.Addresses.Gateway = func(context.Context) (string, error) { return "https://gate.example", nil }
		})
		for _, path := range []string{"/me", "/me/"} {
			reply := httptest.NewRecorder()
			gatewayapp.Handler(g.App, g.Gateway).ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
			assert.Equal(t, reply.Header().Get("Location"), want)
		}
	}
}
