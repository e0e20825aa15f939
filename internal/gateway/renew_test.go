package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestARevokedKeyGetsNothingFromTheRestOfABatch(t *testing.T) {
	t.Parallel()
	later := []string{"tools/list", "prompts/list", "resources/list", "resources/templates/list", "initialize", "ping", "logging/setLevel"}
	for path, first := range map[string]string{
		"/mcp":        `{"name":"notes__get"}`,
		"/mcp/broker": `{"name":"call_mcp_tool","arguments":{"server":"notes","tool":"get"}}`,
	} {
		g, s, client := gatetest.Setup{}.Start(t)
		var id string
		id, client.Key = g.NewKey("bot")
		s.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) {
			if _, err := g.Identity.Keys.Revoke(t.Context(), id, "tester"); err != nil {
				t.Error(err)
			}
			g.Clock.Advance(cache.Fresh)
			c.Default()
		})
		batch := `[{"jsonrpc":"2.0","id":0,"method":"tools/call","params":` + first + `}`
		for _, method := range later {
			batch += `,{"jsonrpc":"2.0","id":"` + method + `","method":"` + method + `","params":{"level":"debug","protocolVersion":"2025-03-26"}}`
		}
		body := client.At(path).With(wire.HeaderRevision, "").Do(http.MethodPost, batch+"]").Body
		assert.Equal(t, strings.Count(body, "is revoked"), len(later), body)
	}
}
