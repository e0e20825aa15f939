package console_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func (g *twoTenants) entry(id string) *config.Server {
	return assert.Must(g.Config.Load(g.Context(), nil)).View.Server(id)
}

func (g *twoTenants) secretCount() int { return len(assert.Must(g.Secrets.Vault.List(g.Context()))) }

func TestEveryWayOfSigningInCanBeChosenLater(t *testing.T) {
	g := newTwoTenants(t)
	b := g.asAdmin()
	choose := func(pairs ...string) page {
		return b.get("servers/notes").form("servers/notes/credential", pairs...).press()
	}
	for _, step := range []struct {
		form    []string
		entry   string
		secrets int
	}{
		{[]string{"auth", "token", "token", "Bearer planted-1"}, "[Authorization] [] ", 1},
		{[]string{"header", "X-Api-Key", "token", "planted-2"}, "[X-Api-Key] [] ", 1},
		{[]string{"auth", "query", "parameter", "k", "key", "planted-3"}, "[] [k] ", 1},
		{[]string{"auth", "client", "client_id", "gate", "client_secret", "planted-4"}, "[] [] client-credentials", 1},
		{[]string{"auth", "oauth", "scopes", "a, b", "per_user", "on"}, "[] [] authorization-code", 1},
		{[]string{"client_id", "another"}, "[] [] authorization-code", 0},
		{[]string{"auth", ""}, "[] [] ", 0},
	} {
		choose(step.form...).at("servers/notes").lacks("planted", "Nothing changed", "mcpgate servers", "mcpgate secrets")
		entry := g.entry("notes")
		assert.Equal(t, fmt.Sprint(slices.Collect(maps.Keys(entry.Headers)), slices.Collect(maps.Keys(entry.Query)), " ", entry.Auth.Type), step.entry)
		assert.Equal(t, g.secretCount(), step.secrets, fmt.Sprint("secrets after ", step.form))
	}
	choose().want(200, "Nothing changed")
	choose("auth", "token").want(400, "Paste the server's token")
	again := choose("auth", "client", "client_id", "typed").want(400, "paste the client secret").form("servers/notes/credential").values
	assert.Equal(t, again.Get("auth")+" "+again.Get("client_id"), "client typed", "what was typed")
	choose("auth", "sigv4", "service", "lambda", "region", "nowhere").want(400, "Region: not a region")
}

func TestTheCredentialFormKeepsALoginsEndpoints(t *testing.T) {
	g := newTwoTenants(t)
	g.Apply(`servers: [{id: notes, url: %[1]q, network: private, auth: {type: authorization-code, client_id: gate, client_secret: "${secret:client}",
  authorize_url: %[1]s/authorize, token_url: %[1]s/token}}]`, g.upstream.URL)
	b := g.asAdmin()
	choose := func(pairs ...string) string {
		b.get("servers/notes").form("servers/notes/credential", pairs...).press().want(200, "Changed how")
		auth := g.entry("notes").Auth
		return strings.ReplaceAll(auth.AuthorizeURL+" "+auth.TokenURL, g.upstream.URL, "")
	}
	assert.Equal(t, choose("scopes", "repo"), "/authorize /token")
	assert.Equal(t, choose("auth", "client"), " /token")
	assert.Equal(t, choose("auth", "oauth"), " ")
}

func TestAKeyInAPastedURLIsNeverShown(t *testing.T) {
	g := newTwoTenants(t)
	b, address := g.asAdmin(), g.upstream.URL+"?region=eu&apiKey=planted-1"
	refused := b.get("add-server").form("add-server", "id", "docs", "url", address, "private", "on").press().want(400, "Its query may be shown", "paste it again").lacks("planted", "allow_query:")
	refused.form("add-server", "url", address, "allow_query", "on").press().at("servers/docs").want(200, "?region=eu", "apiKey", "is deleted").lacks("planted")

	move := []string{"url", "http://127.0.0.1:1/mcp"}
	warned := b.get("servers/docs").form("servers/docs/move", move...).press().want(409, "Send its credential to the new host")
	tick := warned.value("checkbox", "confirm")
	warned.form("servers/docs/move", "confirm", tick, "url", "http://127.0.0.1:2/mcp").press().want(409, "127.0.0.1:2").
		form("servers/docs/move", append(move, "confirm", tick)...).press().want(200, "Changed the address")
	b.get("servers/docs").form("servers/docs/remove-header", "parameter", "apiKey").press().want(200, "Removed the parameter", "was deleted")
	assert.Equal(t, g.secretCount(), 0, "secrets")
}

func TestHeadersAndSettings(t *testing.T) {
	g := newTwoTenants(t)
	b := g.asAdmin()
	send := func(action string, pairs ...string) page {
		return b.get("servers/notes").form("servers/notes/"+action, pairs...).press()
	}
	send("header", "name", "X-Team", "value", "blue").want(200, "X-Team", "blue")
	send("header", "name", "X-Api-Key", "value", "planted-1").want(200, "stored as a secret").lacks("planted")
	send("header", "name", "X-Pin", "value", "planted-2", "secret", "on").want(200).lacks("planted")
	send("header", "name", "Host", "value", "planted-3", "secret", "on").want(400, "sets this header itself").lacks("planted")
	send("header", "name", "X-Token: planted-4", "value", "x").want(400, "not a valid header name").lacks("planted")
	send("move", "url", "http://127.0.0.1:1/mcp").want(409, "} and ${secret:")
	send("credential", "auth", "").want(200, "Removed the credential", "still sent X-Pin")
	send("header", "name", "X-Api-Key", "value", "planted-1").want(200)
	send("remove-header", "header", "X-Pin").want(200, "Removed the header X-Pin")
	assert.Equal(t, g.secretCount(), 1, "secrets")

	send("settings").want(200, "Nothing changed")
	send("move").want(200, "Nothing changed")
	send("settings", "timeout", "soon").want(400, "like 45s")
	send("settings", "timeout", "9", "description", "Team notes").want(200, "Team notes", "9s")
	send("settings", "timeout", "", "description", "").want(200, "45s").lacks("Team notes")
}

func TestTheRemovalFormSaysWhatBecomesOfEachSecret(t *testing.T) {
	g := newTwoTenants(t)
	b := g.asAdmin()
	assert.Must(g.Admin.SetSecret(t.Context(), gatetest.Operator, admin.SetSecretInput{Name: "own", Value: "planted-1"}))
	b.get("servers/notes").form("servers/notes/credential", "auth", "token", "token", "planted-2").press().want(200)
	shown := b.get("servers/notes").form("servers/notes/header", "name", "X-Own", "value", "${secret:own}").press().want(200, "own stays until it is deleted", "is deleted.")

	// A replaced value is still a pasted one.
	pasted := strings.Trim(strings.TrimPrefix(g.entry("notes").Headers["Authorization"], "Bearer ${secret:"), "}")
	shown.form("servers/notes/secret", "name", pasted, "token", "Bearer planted-3").press().want(200, "Stored").form("servers/notes/test").press().want(200)
	lists := g.upstream.Requests("tools/list")
	assert.Equal(t, lists[len(lists)-1].Header.Get("Authorization"), "Bearer planted-3")
	used := b.get("access/secrets").want(200, "This stops server notes from working", "Pasted for a server", "Set by name").lacks("planted")
	b.get("servers/notes").form("servers/notes/remove").press().want(200, "Removed notes", "was deleted")
	shown.form("servers/notes/secret", "token", "planted-4").press().want(412)
	assert.Equal(t, g.secretCount(), 1, "secrets")

	g.as("reader").get("access/secrets").want(200, "own").lacks("Delete for good")
	g.as("acme-admin").get("access/secrets").want(403)
	g.as("oncall").post("access/secrets/delete", "name", "own").want(403)
	used.form("access/secrets/delete").press().want(412, "has changed since you saw it").form("access/secrets/delete").press().want(200, "Deleted the secret own", "No secret is stored")
}

func TestDeclaringOnAToolsPage(t *testing.T) {
	g := newTwoTenants(t)
	b, client := g.asAdmin(), g.Client("ci")
	const tool = "servers/notes/tool?name=get_note"
	b.get("servers/notes").form("servers/notes/allow", "tool", "get_note").press().want(200, "already allowed", "untick “It is read-only”").lacks("Nothing changed")
	b.get(tool).form("servers/notes/declare").press().want(200, "Nothing changed")
	refused := b.get(tool).form("servers/notes/declare", "effect", "destructive", "scopes", "a b", "timeout", "3s").press().want(400, "both read-only and destructive")
	refused.form("servers/notes/declare", "read_only", "").press().want(200, "Saved", "Needs scopesa, b", "3s")
	client.Call("notes__get_note", `{}`).Want(t, "scope_missing")

	b.get(tool).form("servers/notes/revoke").press().want(200)
	b.get(tool).want(200, "Needs scopesa, b").form("servers/notes/allow").press().want(200, "Allowed 1 tool")
	client.Call("notes__get_note", `{}`).Want(t, "scope_missing")
	shown := b.get(tool).form("servers/notes/declare", "effect", "", "scopes", "", "timeout", "").press().want(200, "Saved")
	client.Call("notes__get_note", `{}`).Want(t, "ok")

	g.upstream.SetTools(strings.Replace(getNote, "Reads", "Shreds", 1), deleteNote)
	g.Discover("notes")
	shown.form("servers/notes/declare", "read_only", "on").press().want(412, "Shreds", "Below is the pinned definition")
	assert.Equal(t, g.entry("notes").ReadOnlyTools, nil, "read-only tools")
	b.get("").want(200, "1 reworded")
}

func TestCountsAreTrue(t *testing.T) {
	g := newTwoTenants(t)
	b := g.asAdmin()
	define := func(description string) {
		tools := []string{getNote, deleteNote}
		for i := range 120 {
			tools = append(tools, fmt.Sprintf(`{"name":"a_%03d","description":%q,"inputSchema":{"type":"object"}}`, i, description))
		}
		g.upstream.SetTools(tools...)
		g.Discover("notes")
	}
	pick := func(action string, names ...string) page {
		f := b.get("servers/notes").form("servers/notes/" + action)
		f.values["tool"] = names
		return f.press()
	}
	define("Before.")
	pick("revoke", "delete_note", "a_000").want(200, "Revoked 1 tool.", "notes__a_000 was not allowed")
	twelve := []string{"get_note"}
	for i := range 12 {
		twelve = append(twelve, fmt.Sprintf("a_%03d", i))
	}
	pick("allow", twelve...).want(200, "Allowed 12 tools.")
	define("After.")
	b.get("servers/notes").want(200, "12 tools have changed", "Next come a_010, a_011").lacks("Previous page")
	b.get("servers/notes?from=100").want(200, "Previous page").lacks("Next page")

	b.post("switch", "to", "off", "reason", "a drill").want(200)
	b.get("").want(200, "no tool is served", "0 of 122")
	b.get("servers/notes").want(200, "none served while traffic is off").lacks(">served<")
}

func TestAPageDoesNotAdviseACommandForWhatItCanDo(t *testing.T) {
	g := newTwoTenants(t)
	b := g.asAdmin()
	g.upstream.Intercept(func(c *upstreamtest.Call) bool { c.Status(401, "who?"); return true })
	for _, header := range []string{"plain", "${secret:absent}"} {
		b.get("servers/notes").form("servers/notes/header", "name", "X-Team", "value", header).press().want(200).
			form("servers/notes/test").press().want(502, "Change the credential").lacks("mcpgate se", "mcpgate apply")
	}
}
