package gateway_test

import (
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/oauth/oauthtest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestAUserIsAskedToConnectTheirAccount(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Modern)
	s.Handle(call, func(c *upstreamtest.Call) { c.Text(c.Header.Get("Account")) })
	behind, _ := url.Parse(strings.TrimSuffix(s.URL, "/mcp"))
	provider := oauthtest.Start(t, g.Clock.Now)
	protected := httptest.NewServer(provider.Protect(httputil.NewSingleHostReverseProxy(behind)))
	defer protected.Close()
	s.URL = protected.URL + "/mcp"
	older := gatetest.Setup{Server: "auth: {type: authorization-code, per_user: true}"}.Apply(g, s)
	connectAs := func(account, link, proof string) {
		provider.Set(func(settings *oauthtest.Settings) { settings.Account = account })
		connecttest.NewBrowser(t).Connect(link, proof)
	}
	live, _, err := g.Gateway.Snapshot(t.Context())
	assert.NoError(t, err)
	login, err := g.Credentials.LoginLink(t.Context(), live.View, live.View.Server("notes"), "tester")
	assert.NoError(t, err)
	connectAs("team", login.Link, "") // for discovery
	g.Discover("notes")

	refused := older.Call("notes__put", "").Want(t, "authorization_required")
	link := refused.Refusal().Text("link")
	assert.Contains(t, refused.Text(), g.URL+"/connect/", link)
	older.Modern(`{"elicitation":{"form":{}}}`).Call("notes__put", "").Want(t, "authorization_required")

	client := older.Modern(`{"elicitation":{"url":{}}}`)
	asked := client.Call("notes__put", "").Want(t, "input_required").Result.Object("inputRequests").Object("mcpgate/authorize")
	if params := asked.Object("params"); asked.Text("method") != "elicitation/create" || params.Text("mode") != "url" || params.Text("url") != link {
		t.Fatalf("asked %s", asked.JSON())
	}
	const answered = `{"name":"notes__put","inputResponses":{"mcpgate/authorize":{"action":"accept"}}}`
	client.Send(call, answered).Want(t, "authorization_required") // It is not asked for ever.
	gatetest.WantCalls(t, s, 0)

	connectAs("bot's own", link, client.Key)
	assert.Contains(t, client.Send(call, answered).Want(t, "ok").Text(), "bot's own")
	assert.NotContains(t, string(s.Requests(call)[0].Body), "inputResponses")
	g.Client("other").Call("notes__put", "").Want(t, "authorization_required")
}
