package console_test

import (
	"net/http"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func liveServer(g *gatetest.Gate, id string) *config.Server {
	return assert.Must(g.Config.Load(g.Context(), nil)).View.Server(id)
}

func TestSessionsRevisionsAndTheirWarnings(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateful)
	g.Apply("servers: [{id: ask, url: %q, network: private, enabled: true, allow_elicitation: true}]", s.URL)
	b := signIn(g, g.URL, gatetest.AdminToken)
	b.get("").want(http.StatusOK, "check settings")
	shown := b.get("servers/ask").want(http.StatusOK, "share one", "standalone GET stream", "cannot ask a 2026-07-28 client")

	shown = shown.form("servers/ask/settings", "session", "client", "revision", "2025-11-25", "check_arguments", "lenient", "allow_instructions", "on").press()
	shown.want(http.StatusOK, "one for each client", "set to 2025-11-25").lacks("cannot work", "Hint.")
	shown = shown.form("servers/ask/settings", "description", "Asks.").press()
	entry := liveServer(g, "ask")
	assert.Equal(t, entry.Session == config.SessionClient && entry.Revision == "2025-11-25" && entry.CheckArguments == config.CheckLenient && entry.AllowInstructions, true)

	shown.form("servers/ask/settings", "session", "", "revision", "", "check_arguments", "", "allow_instructions", "").press()
	entry = liveServer(g, "ask")
	assert.Equal(t, entry.Session == "" && entry.Revision == "" && entry.CheckArguments == "" && !entry.AllowInstructions, true)

	for _, field := range []string{"session", "revision", "check_arguments"} {
		b.get("servers/ask").form("servers/ask/settings", field, "other").press().want(http.StatusBadRequest)
	}

	b.get("add-server").form("add-server", "id", "new", "url", "https://mcp.example.com/mcp").press()
	assert.Equal(t, liveServer(g, "new").Session, config.SessionClient)
	b.get("add-server").form("add-server", "id", "shared", "url", "https://mcp.example.com/mcp", "session", "caller").press()
	assert.Equal(t, liveServer(g, "shared").Session, config.SessionCaller)
}

func TestDescribingATool(t *testing.T) {
	g := newTwoTenants(t)
	const page, action = "servers/notes/tool?name=get_note", "servers/notes/describe"
	stale := g.asAdmin().get(page).form(action, "text", "Mine <b>too</b>.")
	shown := g.asAdmin().get(page).form(action, "text", "Finds\r\na note.").press().want(http.StatusOK, "own description")
	assert.Equal(t, liveServer(g.Gate, "notes").Tools["get_note"].Description, "Finds\na note.")
	stale.press().want(http.StatusPreconditionFailed, "Mine <b>too</b>.")
	shown.form(action, "text", "").press().want(http.StatusOK).lacks("own description")
	assert.Equal(t, len(liveServer(g.Gate, "notes").Tools), 0)
}

func TestLikelyReadsAreDeclaredInOneStep(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	tools := append(gatetest.Tools("issue_read", "actions_list", "issue_write"), `{"name":"browser_navigate","inputSchema":{"type":"object"},"annotations":{"destructiveHint":true}}`)
	s.SetTools(tools...)
	g.Apply("servers: [{id: hub, url: %q, network: private, enabled: true}]", s.URL)
	allow := signIn(g, g.URL, gatetest.AdminToken).get("servers/hub").lacks("likely read").form("servers/hub/allow")
	allow.values["tool"] = []string{"issue_read", "actions_list", "issue_write", "browser_navigate"}
	offered := allow.press().want(http.StatusOK, "Declare 3 likely reads", "hub__browser_navigate will be held for approval")
	assert.Equal(t, len(liveServer(g, "hub").ReadOnlyTools), 0)

	offered.form("servers/hub/declare-reads").press().want(http.StatusOK, "Declared 2 tools read-only", "Declare 1 likely read")
	assert.Strings(t, liveServer(g, "hub").ReadOnlyTools, "issue_read", "actions_list")
}
