package console_test

import (
	"testing"

	"mcpgate/internal/upstream/upstreamtest"
)

func TestATenantsBreakerIsShownAndClosed(t *testing.T) {
	g := newTwoTenants(t)
	client := g.Client("ci")
	g.upstream.Handle("tools/call", func(c *upstreamtest.Call) { c.Status(500, "") })
	for range 5 {
		client.Call("notes__get_note", `{}`).Want(t, "upstream_error")
	}
	b := g.as("oncall")
	b.get("").want(200, "1 open for tenants")
	b.get("servers/notes").want(200, "breaker for tool get_note is open", "HTTP 500").lacks("The breaker is open")
	b.post("servers/notes/reset").want(200).lacks("breaker for tool")
	client.Call("notes__get_note", `{}`).Want(t, "upstream_error")
}
