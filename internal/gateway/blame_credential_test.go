package gateway_test

import (
	"net/http"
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

func TestOnePersonsAccountCannotOpenTheServersBreaker(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateful)
	behind, _ := url.Parse(strings.TrimSuffix(s.URL, "/mcp"))
	provider := oauthtest.Start(t, g.Clock.Now)
	protected := httptest.NewServer(provider.Protect(httputil.NewSingleHostReverseProxy(behind)))
	defer protected.Close()
	s.URL = protected.URL + "/mcp"
	client := gatetest.Setup{Server: "auth: {type: authorization-code, per_user: true}\nbreaker: {threshold: 2}"}.Apply(g, s)
	connectAs := func(account, link, proof string) {
		provider.Set(func(settings *oauthtest.Settings) { settings.Account = account })
		connecttest.NewBrowser(t).Connect(link, proof)
	}
	live, _, err := g.Gateway.Snapshot(t.Context())
	assert.NoError(t, err)
	connectAs("team", assert.OK(g.Credentials.LoginLink(t.Context(), live.View, live.View.Server("notes"), "tester"))(t).Link, "")
	g.Discover("notes")
	connectAs("suspended", client.Call("notes__get", "").Refusal().Text("link"), client.Key)

	s.Intercept(func(c *upstreamtest.Call) bool {
		if c.Header.Get("Account") != "suspended" {
			return false
		}
		c.Status(http.StatusServiceUnavailable, "")
		return true
	})
	for range 2 {
		client.Call("notes__get", "").Want(t, "upstream_error")
	}
	assert.Contains(t, client.Call("notes__get", "").Want(t, "circuit_open").Text(), "your tenant")
	assert.Equal(t, assert.OK(g.Breakers.State(t.Context(), "notes"))(t).Clean(), true, "the server's breaker is clean")
}
