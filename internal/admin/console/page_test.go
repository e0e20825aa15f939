package console_test

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestOutsideTextStaysText(t *testing.T) {
	t.Parallel()
	const hostile = `"'></pre><img src=x>` + "\u202e\x1b"
	const name = `drop<img src=x>"/?#%` + "\u202e"
	quoted := string(wire.Quote(hostile))
	g, upstream := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	define := func(kind string) {
		upstream.SetTools(
			fmt.Sprintf(`{"name":%s,"description":%s,"inputSchema":{"type":"object"}}`, wire.Quote(name), quoted),
			fmt.Sprintf(`{"name":"put","description":%[1]s,"inputSchema":{"type":"object","properties":{%[1]s:{"type":%q}}}}`, quoted, kind))
	}
	define("string")
	upstream.Handle("tools/call", func(c *upstreamtest.Call) {
		c.Reply(`{"isError":true,"content":[{"type":"text","text":` + quoted + `}]}`)
	})
	g.Apply(`
servers: [{id: s, url: %q, network: private, enabled: true, allow_tools: [put]}]
tenants: [{id: acme, allow_servers: [s], require_approval: write}]
agents: [{id: ci, tenant: acme}]`, upstream.URL)

	b, client := signIn(t, g.URL, gatetest.AdminToken), g.Client("ci")
	call := fmt.Sprintf(`{"name":"s__put","arguments":{%[1]s:%[1]s,"n":12345678901234567890.10,"\u0072m":"\u5220"},"_meta":{"mcpgate/run":%[2]s,"mcpgate/task":%[2]s}}`,
		quoted, wire.Quote(strings.TrimSuffix(hostile, "\x1b"))) // A label with a control character is refused.
	request := "approvals/" + client.Send("tools/call", call).Want(t, "approval_required").Refusal().Text("approval")
	b.get(request).want(200, `"\"'></pre><img src=x>\u202e\u001b": "\"'></pre>`, `"n": 12345678901234567890.10`, `"rm": "删"`)
	b.get(request).decide("approve", "reason", hostile).want(200, "Approved")
	client.Send("tools/call", call).Want(t, "tool_error")
	client.Call(hostile, `{}`)
	define("number")
	g.Discover("s")
	b.get("access").submit("access/agents/ci/keys", "note", hostile).want(200)
	b.post("switch", "to", "off", "reason", hostile).want(200)

	check := func(p page) { p.lacks("<img src=x", "\u202e", "\x1b", "ZgotmplZ") }
	b.crawl(check)
	for _, address := range []string{"audit?tool=", "audit/run?name=", "servers/s?find=", "servers/s/tool?name=", "sign-in?next="} {
		check(b.get(address + url.QueryEscape(hostile)))
	}
	for _, record := range g.Records() {
		check(b.get("audit/calls/" + record.Call).want(200))
	}
	check(b.get("approvals?all").want(200, "s__put", `"rm":"删"`))
	check(b.get("servers/s/tool?name="+url.QueryEscape(name)).want(200, `drop<img src=x>"/?#%\u202e`, `</pre><img src=x>\u202e\x1b`, "hidden-characters"))
}

func TestAStaleFormChangesNothing(t *testing.T) {
	g := newTwoTenants(t)
	first, second := g.asAdmin().get("servers/notes"), g.asAdmin().get("servers/notes")
	first.submit("servers/notes/revoke", "tool", "delete_note").want(200, "Revoked 1 tool")
	version := g.version()
	form := []string{"id", "x", "url", "https://mcp.example.com/mcp", "tenant", "acme", "server", "notes", "tool", "delete_note"}
	for address := range strings.FieldsSeq(`add-server access/tenants access/agents access/operators access/agents/ci/remove
		access/tenants/acme/grant access/tenants/acme/revoke servers/notes/enable servers/notes/disable servers/notes/remove
		servers/notes/move servers/notes/allow servers/notes/revoke servers/notes/grant`) {
		second.submit(address, form...).want(412, "has changed since you saw it")
	}
	again := second.post("servers/notes/disable").want(412)
	if g.version() != version {
		t.Fatal("the configuration changed")
	}
	again.submit("servers/notes/disable").want(200, "Disabled notes")
	second.get("servers/notes").lacks("Disabled notes")
}

func TestOnlyTheDefinitionThatWasShownIsAccepted(t *testing.T) {
	g := newTwoTenants(t)
	b, client := g.asAdmin(), g.Client("ci")
	change := func(property string) {
		g.upstream.SetTools(deleteNote, strings.Replace(getNote, `"object"`, `"object","properties":{"`+property+`":{}}`, 1))
		g.Discover("notes")
	}
	change("first")
	b.get("").want(200, "1 changed")
	shown := b.get("servers/notes").want(200, "get_note has changed", `+ "first": {}`)
	change("second")
	shown = b.post("servers/notes/accept", "tool", shown.hidden("tool"), "digest", shown.hidden("digest")).want(409, `+ "second": {}`)
	client.Call("notes__get_note", `{}`).Want(t, "definition_changed")
	b.post("servers/notes/accept", "tool", shown.hidden("tool"), "digest", shown.hidden("digest")).want(200, "Accepted").lacks("has changed")
	client.Call("notes__get_note", `{}`).Want(t, "ok")
}

func TestAddingAServerWithAToken(t *testing.T) {
	g := newTwoTenants(t)
	const token = "planted-0123456789"
	form := []string{"id", "docs", "url", g.upstream.URL, "auth", "token", "token", token}
	refused := g.asAdmin().get("add-server").submit("add-server", form...).want(400, "URL: ", "tick “It is on a private network”").lacks(token)
	if !strings.Contains(refused.body, `name="id" value="docs"`) {
		t.Error("what was typed is lost")
	}
	refused.submit("add-server", append(form, "private", "on", "header", "X-Api-Key:")...).want(400, "not a valid header name")
	if stored := assert.Must(g.Secrets.Vault.List(t.Context())); len(stored) > 0 {
		t.Errorf("a refused server left %v", stored)
	}

	b := refused.submit("add-server", append(form, "private", "on")...).at("servers/docs").want(200, "Test the server").browser
	sends := func(want string) {
		t.Helper()
		g.upstream.Reset()
		b.post("servers/docs/test").want(200, "advertises 2 tools")
		if got := g.upstream.Requests("tools/list")[0].Header.Get("Authorization"); got != want {
			t.Errorf("the server got %q, want %q", got, want)
		}
	}
	sends("Bearer " + token)
	b.get("servers/docs").submit("servers/docs/secret", "name", b.get("servers/docs").hidden("name"), "token", "planted-again").want(200, "Stored")
	sends("Bearer planted-again")

	move := []string{"url", "https://mcp.example.com/mcp"}
	warned := b.get("servers/docs").submit("servers/docs/move", move...).want(409, "Send its credential to the new host")
	warned.submit("servers/docs/move", append(move, "confirm", warned.value("checkbox", "confirm"))...).want(200, "https://mcp.example.com/mcp")
	b.crawl(func(p page) { p.lacks("planted") })
}

func TestAServerThatWantsOAuthLeadsToItsLogin(t *testing.T) {
	g := newTwoTenants(t)
	added := g.asAdmin().get("add-server").submit("add-server", "id", "docs", "url", g.upstream.URL, "private", "on", "auth", "oauth")
	ready := added.want(200, "No operator has logged in").post("servers/docs/login").want(200, "Continue to log in")
	address := regexp.MustCompile(`href="([^"]*/connect/[^"]*)"`).FindStringSubmatch(ready.body)[1]
	ready.send("GET", address, nil).want(200, "Connect an account to docs")
}

func TestFleetShowsTrafficAndTheBreaker(t *testing.T) {
	g := newTwoTenants(t)
	client := g.Client("ci")
	client.Call("notes__get_note", `{}`).Want(t, "ok")
	g.Clock.Advance(20 * time.Minute)
	assert.Must(g.Seal(t.Context()))
	g.upstream.Intercept(func(c *upstreamtest.Call) bool { c.Status(503, "down"); return true })
	for range 5 {
		client.Call("notes__get_note", `{}`).Want(t, "upstream_error")
	}
	client.Call("notes__get_note", `{}`).Want(t, "circuit_open")
	g.Settle()

	b := g.as("oncall")
	b.get("").want(200, "7 1 refused", "5 71.4% of calls", "open probe in ").lacks("NaN", "Inf")
	b.get("?period=30d").want(200, "30d ago", "7 1 refused")
	b.get("servers/notes").want(200, "The breaker is open", "declared read-only", "from its name", "upstream error")
	b.post("servers/notes/reset").want(200, "The breaker is closed. Calls are sent to it again.").lacks("The breaker is open")
}

func TestTheOffSwitch(t *testing.T) {
	g := newTwoTenants(t)
	b, client := g.as("oncall"), g.Client("ci")
	b.post("switch").want(400)
	b.post("switch", "to", "off", "reason", "a drill").want(200, "Traffic is off")
	b.get("audit").want(200, "All MCP traffic is off. oncall turned it off just now: a drill")
	if client.Call("notes__get_note", `{}`); g.upstream.Count("tools/call") > 0 {
		t.Error("a call went through")
	}
	stale := b.get("switch").form("switch", "to", "on")
	g.Clock.Advance(time.Second)
	g.asAdmin().post("switch", "to", "off", "reason", "a real leak").want(200)
	stale.press().want(412, "a real leak", "Traffic is off").form("switch", "to", "on").press().want(200, "Traffic is on")
	client.Call("notes__get_note", `{}`).Want(t, "ok")
}

func TestAFencedRunIsShownAndCleared(t *testing.T) {
	g := newTwoTenants(t)
	b, client := g.as("oncall"), g.Client("ci").With("Mcpgate-Run", "nightly")
	client.Call("notes__get_note", `{}`).Want(t, "ok")
	g.Clock.Advance(time.Minute)
	b.get(g.ask(client, "notes__delete_note", `{}`)).decide("approve").want(200)
	g.Clock.Advance(time.Minute)
	g.upstream.Handle("tools/call", func(c *upstreamtest.Call) { c.Drop() })
	client.Call("notes__delete_note", `{}`).Want(t, "outcome_unknown")

	b.get("audit/runs").want(200, "nightly", "fenced")
	run := b.get("audit/run?name=nightly").want(200, "is fenced")
	if !regexp.MustCompile(`Timeline.*notes__get_note.* ok .*approval required.*outcome unknown`).MatchString(run.text()) {
		t.Errorf("the timeline is out of order: %s", run.text())
	}
	run.form("audit/run").press().want(200, "oncall cleared its fence").lacks("is fenced")
}

func TestAuditFiltersPagesAndSeals(t *testing.T) {
	g := newTwoTenants(t)
	b, client, began := g.as("reader"), g.Client("ci"), g.Clock.Now()
	assert.Must(g.Seal(t.Context()))
	for range 51 {
		client.Call("notes__get_note", `{}`)
	}
	g.ask(g.Client("rival-bot"), "rival-vault__delete_note", `{}`)
	g.Settle()

	first := b.get("audit?agent=ci").want(200).lacks("rival")
	next := regexp.MustCompile(`href="([^"]*)">Next page`).FindStringSubmatch(first.body)[1]
	second := b.get(strings.ReplaceAll(strings.TrimPrefix(next, "./"), "&amp;", "&")).lacks("rival")
	if one, two := strings.Count(first.body, "notes__get_note"), strings.Count(second.body, "notes__get_note"); one != 50 || two != 1 {
		t.Errorf("the pages have %d and %d records", one, two)
	}
	b.get("audit?outcome=approval_required").want(200, "rival-bot").lacks("notes__get_note")
	b.get("audit?until=2001-01-01T00:00").want(200, "No record matches")
	b.get("audit?since=yesterday").want(400, "like 2026-01-31T09:30")

	g.Clock.Advance(20 * time.Minute)
	assert.Must(g.Seal(t.Context()))
	b.post("audit/seals").want(200, "No problem was found")

	late := audit.Log{Table: g.AuditTable, Now: func() time.Time { return began }}
	assert.NoError(t, late.Write(t.Context(), &audit.Record{Call: audit.NewID(began), Phase: audit.PhaseOutcome, Outcome: audit.OutcomeOK}, 24*time.Hour))
	b.post("audit/seals").want(200, "Found 1 problem", "inserted")
}

func TestKeysAndGrants(t *testing.T) {
	g := newTwoTenants(t)
	b := g.asAdmin()
	agent := b.get("access").submit("access/agents", "id", "new", "tenant", "acme", "read_only", "on").at("access/agents/new")
	agent.want(200, "notes__get_note read allowed")
	created := agent.submit("access/agents/new/keys", "expires", "7d").want(200, g.URL+"/mcp")
	client := gatetest.NewClient(t, g.URL, regexp.MustCompile(`mcpg_\w+`).FindString(created.body))
	client.Call("notes__get_note", `{}`).Want(t, "ok")
	b.get("servers/notes/tool?name=delete_note&agent=new").want(200, "would meet")

	b.get("access/tenants/acme").submit("access/tenants/acme/revoke", "server", "notes").want(200, "Took notes from acme")
	agent = b.get("access/agents/new").want(200, "It sees no tool", "in 7 days").lacks(client.Key)
	b.post(regexp.MustCompile(`access/keys/\w+/revoke`).FindString(agent.body)).at("access/agents/new").want(200, "revoked")
	if status := client.Call("notes__get_note", `{}`).Status; status != 401 {
		t.Errorf("a revoked key got status %d", status)
	}
}

func TestManyToolsArePaged(t *testing.T) {
	g := newTwoTenants(t)
	tools := []string{getNote, deleteNote}
	for i := range 120 {
		tools = append(tools, fmt.Sprintf(`{"name":"a_%03d","inputSchema":{"type":"object"}}`, i))
	}
	g.upstream.SetTools(tools...)
	g.Discover("notes")
	b := g.asAdmin()
	b.get("servers/notes").want(200, "122 advertised", "get_note", "a_097", "Next page").lacks("name=a_098")
	b.get("servers/notes?from=100").want(200, "a_098", "a_119").lacks("Next page")
	b.get("servers/notes?find=A_11").want(200, "a_119").lacks("name=a_109")
	b.get("servers/notes?from=9999").want(200, "No tool matches")
}
