package connect_test

import (
	"bytes"
	"io"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/oauth/oauthtest"
	"mcpgate/internal/upstream/upstreamtest"
)

// The two differ only in their subject, and their calls meet on four whole gateways.
func TestTwoPeopleKeepTheirOwnTokenAndSessionThroughARefresh(t *testing.T) {
	const audience = "api://gate"
	g, up := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateful)
	up.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) { c.Text(c.Header.Get("Account") + " " + c.Session) })
	issuer, provider := issuertest.New(t, g.Clock.Now), oauthtest.Start(t, g.Clock.Now)
	behind, _ := url.Parse(strings.TrimSuffix(up.URL, "/mcp"))
	protected := httptest.NewServer(provider.Protect(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(behind)
		body, _ := io.ReadAll(r.In.Body) // net/http closes it once the reply starts, which may cut the reply.
		r.Out.Body = io.NopCloser(bytes.NewReader(body))
	}}))
	defer protected.Close()
	g.Apply(`
servers: [{id: notes, url: %s/mcp, network: private, enabled: true, allow_tools: [echo], auth: {type: authorization-code, per_user: true}}]
tenants: [{id: acme, allow_servers: [notes]}]
issuers: [{url: %s, network: private, tenant: acme, audiences: [%q]}]`, protected.URL, issuer.URL, audience)
	connectAs := func(account, link, proof string) {
		provider.Set(func(s *oauthtest.Settings) { s.Account = account })
		connecttest.NewBrowser(t).Connect(link, proof)
	}
	person := func(name string) gatetest.Client {
		return gatetest.NewClient(t, g.URL, issuer.Token(audience, issuertest.Claims{"sub": name}))
	}
	live, err := g.Config.Load(t.Context(), nil)
	assert.NoError(t, err)
	login, err := g.Credentials.LoginLink(t.Context(), live.View, live.View.Server("notes"), "olga")
	assert.NoError(t, err)
	connectAs("team", login.Link, "")
	g.RunJobs()

	sessions := map[string]string{}
	for _, name := range []string{"ann", "ben"} {
		client := person(name)
		connectAs(name, client.Call("notes__echo", "").Want(t, "authorization_required").Refusal().Text("link"), client.Key)
		_, sessions[name], _ = strings.Cut(client.Call("notes__echo", "").Want(t, "ok").Text(), " ")
	}
	if sessions["ann"] == sessions["ben"] {
		t.Fatalf("the sessions are %v", sessions)
	}

	g.Clock.Advance(oauthtest.Life)
	people := map[string]gatetest.Client{"ann": person("ann"), "ben": person("ben")}
	g.Race(people["ann"], 32, func(on gatetest.Client) (reply gatetest.Reply) {
		for name, client := range people { // in an order that varies
			client.Base = on.Base
			if reply = client.Call("notes__echo", ""); reply.Text() != name+" "+sessions[name] {
				t.Errorf("%s got %s", name, reply.Body)
			}
		}
		return reply
	})
	if n := len(provider.Requests("refresh_token")); n != 2 {
		t.Errorf("%d refreshes, want one for each person", n)
	}
}
