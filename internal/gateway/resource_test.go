package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const (
	getPrompt = "prompts/get"
	read      = "resources/read"
	complete  = "completion/complete"
	shelved   = "allow_prompts: [triage]\nallow_resources: ['file:///docs/', 'ui://']"
)

// resourceServer returns an upstream with prompts, resources and a template, which signs what it serves with its name.
func resourceServer(t *testing.T, flavour upstreamtest.Flavour, name string) *upstreamtest.Server {
	s := gatetest.Notes(t, flavour)
	s.SetList("prompts/list", `{"name":"triage","future":9007199254740993}`, `{"name":"hidden"}`)
	s.SetList("resources/list", `{"name":"a","uri":"file:///docs/common"}`, `{"name":"b","uri":"file:///docs/`+name+`"}`, `{"name":"c","uri":"file:///private"}`)
	s.SetList("resources/templates/list", `{"name":"t","uriTemplate":"file:///docs/pages/{page}"}`, `{"name":"u","uriTemplate":"file:///{any}"}`)
	s.Handle(getPrompt, func(c *upstreamtest.Call) {
		c.Reply(`{"messages":[{"role":"user","content":{"type":"resource","resource":{"uri":"file:///docs/common","text":"` + name + `"}}}]}`)
	})
	s.Handle(read, func(c *upstreamtest.Call) {
		c.Reply(fmt.Sprintf(`{"contents":[{"uri":%s,"text":"from %s"}]}`, c.Params.Get("uri"), name))
	})
	s.Handle(complete, func(c *upstreamtest.Call) { c.Reply(`{"completion":{"values":["` + name + `"]}}`) })
	return s
}

func readOf(client gatetest.Client, uri string) gatetest.Reply {
	return client.Send(read, fmt.Sprintf(`{"uri":%q}`, uri))
}

func completionOf(client gatetest.Client, ref string) gatetest.Reply {
	return client.Send(complete, `{"ref":`+ref+`,"argument":{"name":"page","value":"in"}}`)
}

func TestPromptsResourcesAndCompletionsAreServedAndRecorded(t *testing.T) {
	t.Parallel()
	for _, flavour := range []upstreamtest.Flavour{upstreamtest.Stateful, upstreamtest.Modern, upstreamtest.LegacySSE} {
		g, s := gatetest.New(t), resourceServer(t, flavour, "one")
		older := gatetest.Setup{Server: shelved}.Apply(g, s)
		for _, client := range []gatetest.Client{older, older.Modern("")} {
			assert.Contains(t, client.Send("prompts/list", "").Body, `[{"name":"notes__triage","future":9007199254740993}]`)
			assert.Strings(t, client.Names("resources/list", "resources", "uri")[:3], "file:///docs/common", "file:///docs/one", "mcpgate://status")
			assert.Strings(t, client.Names("resources/templates/list", "resourceTemplates", "uriTemplate"), "file:///docs/pages/{page}")

			for _, test := range []struct{ method, params, action, sent string }{
				{getPrompt, `{"name":"notes__triage","arguments":{"a":"b"}}`, "mcp:prompt:notes:triage", `"name":"triage","arguments":{"a":"b"}`},
				{read, `{"uri":"file:///docs/pages/é 1"}`, "mcp:read:notes", `"uri":"file:///docs/pages/é 1"`},
				{complete, `{"ref":{"type":"ref/prompt","name":"notes__triage","Name":"hidden"},"argument":{}}`, "mcp:complete:notes", `"ref":{"type":"ref/prompt","name":"triage"}`},
				{complete, `{"ref":{"type":"ref/resource","uri":"file:///docs/pages/{page}"},"argument":{}}`, "mcp:complete:notes", `"uri":"file:///docs/pages/{page}"`},
			} {
				s.Reset()
				record := g.Recorded(func() {
					reply := client.Send(test.method, test.params).Want(t, "ok")
					assert.Contains(t, reply.Body, "one")
					modern := client.Revision.Modern()
					if strings.Contains(reply.Body, "resultType") != modern || (reply.Result.Text("cacheScope") == "private") != (modern && test.method == read) {
						t.Errorf("%s to %s: %s", client.Revision, flavour, reply.Body)
					}
				})
				assert.Contains(t, string(s.Requests(test.method)[0].Body), test.sent)
				if record.Action != test.action || record.Outcome != "ok" || !record.Sent {
					t.Errorf("recorded as %+v", record)
				}
			}
		}
	}
}

func TestWhatIsNotAllowlistedDoesNotExist(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), resourceServer(t, upstreamtest.Stateless, "one")
	client := gatetest.Setup{Server: shelved}.Apply(g, s)
	for _, uri := range []string{
		"", "file:///private", "file:///docs/../private", "file:///docs/%2e%2e/private",
		"mcpgate://servers/notes/file:///private", "mcpgate://servers/none/file:///docs/one", "mcpgate://none",
	} {
		readOf(client, uri).Want(t, "-32002")
		readOf(client.At("/mcp/servers/notes"), uri).Want(t, "-32002")
	}
	readOf(client.Modern(""), "file:///private").Want(t, "-32602")
	client.Send(getPrompt, `{"name":"notes__hidden"}`).Want(t, "-32602")
	completionOf(client, `{"type":"ref/prompt","name":"notes__hidden"}`).Want(t, "-32602")
	completionOf(client, `{"type":"ref/resource","uri":"file:///{any}"}`).Want(t, "-32002")
	completionOf(client, `{"type":"ref/tool"}`).Want(t, "-32602")
	if s.Count() != 0 {
		t.Errorf("the upstream got %s", s.Requests()[0].Body)
	}
}

func TestPromptsAndResourcesAreGuardedAsToolsAre(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), resourceServer(t, upstreamtest.Stateless, "one")
	client := gatetest.Setup{Server: shelved, Tenant: "require_approval: all"}.Apply(g, s)
	asked := readOf(client, "file:///docs/one").Want(t, "approval_required")
	if asked.Error.Code != wire.CodeRefused {
		t.Errorf("got %s", asked.Body)
	}
	g.Decide(asked.Refusal().Text("approval"), true, "")
	readOf(client, "file:///docs/common").Want(t, "approval_required")
	readOf(client, "file:///docs/one").Want(t, "ok")
	readOf(client, "file:///docs/one").Want(t, "approval_required")

	gatetest.Setup{Server: shelved + "\nbreaker: {threshold: 1}", Rest: `rules: [{id: r, cedar: 'forbid(principal, action == Action::"get_prompt", resource);'}]`}.Apply(g, s)
	client.Send(getPrompt, `{"name":"notes__triage"}`).Want(t, "policy_denied")
	s.Handle(read, func(c *upstreamtest.Call) { c.Status(http.StatusServiceUnavailable, "") })
	readOf(client, "file:///docs/one").Want(t, "upstream_error")
	readOf(client, "file:///docs/one").Want(t, "circuit_open")
}

func TestAMissingResourceHasTheClientsOwnCode(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		flavour upstreamtest.Flavour
		code    int64
	}{{upstreamtest.Stateless, -32002}, {upstreamtest.Modern, -32602}, {upstreamtest.Modern, -32002}} {
		s := resourceServer(t, test.flavour, "one")
		s.Handle(read, func(c *upstreamtest.Call) { c.Fail(test.code, "gone") })
		client := gatetest.Setup{Server: shelved}.Apply(gatetest.New(t), s)
		readOf(client, "file:///docs/one").Want(t, "-32002")
		readOf(client.Modern(""), "file:///docs/one").Want(t, "-32602")
	}
}

func TestAServerWithoutCompletionsIsNotAskedForThem(t *testing.T) {
	t.Parallel()
	s := resourceServer(t, upstreamtest.Stateless, "one")
	s.SetCapabilities(`{"tools":{},"prompts":{}}`)
	client := gatetest.Setup{Server: shelved, Agent: "system_prompt: Be brief."}.Apply(gatetest.New(t), s)
	for _, prompt := range []string{"notes__triage", "mcpgate__system"} {
		assert.Contains(t, completionOf(client, `{"type":"ref/prompt","name":"`+prompt+`"}`).Body, `"values":[]`)
	}
	if s.Count() != 0 {
		t.Error("the upstream was asked")
	}
}

func TestOnlyCollidingURIsAreQualifiedAndEachLeadsBack(t *testing.T) {
	t.Parallel()
	g, one, two := gatetest.New(t), resourceServer(t, upstreamtest.Stateless, "one"), resourceServer(t, upstreamtest.Modern, "two")
	two.Handle(call, func(c *upstreamtest.Call) {
		c.Reply(`{"content":[{"type":"resource_link","name":"a","uri":"file:///docs/two"},{"type":"resource_link","name":"b","uri":"file:///docs/unlisted"},` +
			`{"type":"resource_link","name":"c","uri":"ui://app/main"},{"type":"resource_link","name":"d","uri":"https://example.com/"}]}`)
	})
	g.Apply(`
servers:
  - &server {id: one, url: %q, network: private, enabled: true, allow_tools: [get], allow_prompts: [triage], allow_resources: ['file:///docs/', 'ui://']}
  - {<<: *server, id: two, url: %q}
tenants: [{id: both, allow_servers: [one, two]}, {id: single, allow_servers: [two]}]
agents: [{id: a, tenant: both}, {id: b, tenant: single}]`, one.URL, two.URL)
	client := g.Client("a")

	listed := client.Names("resources/list", "resources", "uri")[:4]
	assert.Strings(t, listed, "mcpgate://servers/one/file:///docs/common", "file:///docs/one", "mcpgate://servers/two/file:///docs/common", "file:///docs/two")
	for i, uri := range listed {
		assert.Contains(t, readOf(client, uri).Body, `"uri":"`+uri+`"`, "from "+[]string{"one", "two"}[i/2])
	}
	readOf(client, "file:///docs/common").Want(t, "-32002")

	template := client.Names("resources/templates/list", "resourceTemplates", "uriTemplate")[1]
	assert.Contains(t, readOf(client, strings.Replace(template, "{page}", "intro", 1)).Body, "from two")
	assert.Contains(t, completionOf(client, `{"type":"ref/resource","uri":"`+template+`"}`).Body, `["two"]`)
	assert.Contains(t, client.Send(getPrompt, `{"name":"two__triage"}`).Body, listed[2])

	blocks, _ := wire.ParseArray(client.Call("two__get", "").Result.Get("content"))
	for _, block := range blocks[:3] {
		link, _ := wire.ParseObject(block)
		assert.Contains(t, readOf(client, link.Text("uri")).Body, "from two")
	}
	assert.Contains(t, string(blocks[3]), `"https://example.com/"`)

	for _, alone := range []gatetest.Client{g.Client("b"), client.At("/mcp/servers/two")} {
		assert.Contains(t, readOf(alone, "file:///docs/common").Body, `"uri":"file:///docs/common"`, "from two")
		assert.NotContains(t, alone.Send("resources/list", "").Body+alone.Call(alone.Tools()[0], "").Body, "mcpgate://servers")
	}
}

func TestOneServerUnderItsOwnNames(t *testing.T) {
	t.Parallel()
	const app = `"_meta":{"ui":{"resourceUri":"ui://app/main"}}`
	g, s := gatetest.New(t), resourceServer(t, upstreamtest.Modern, "one")
	s.SetTools(`{"name":"show.board","inputSchema":{"type":"object"},`+app+`}`, gatetest.Tools("hidden")[0])
	s.SetCapabilities(`{"tools":{},"prompts":{},"resources":{},"extensions":{"io.modelcontextprotocol/ui":{},"com.example/task":{}}}`)
	g.Apply(`
servers: [{id: notes, url: %q, network: private, enabled: true, allow_tools: [show.board], allow_prompts: [triage], allow_resources: ['file:///docs/', 'ui://']}]
tenants: [{id: whole, allow_servers: [notes]}, {id: tool, allow_tools: [notes__show.board]}, {id: nothing}]
agents: [{id: whole, tenant: whole}, {id: tool, tenant: tool}, {id: nothing, tenant: nothing}]`, s.URL)
	of := func(agent string) gatetest.Client {
		return g.Client(agent).At("/mcp/servers/notes").Modern(`{"extensions":{"io.modelcontextprotocol/ui":{},"com.example/task":{}}}`)
	}

	whole := of("whole")
	assert.Contains(t, whole.Send("server/discover", "").Body, `"extensions":{"io.modelcontextprotocol/ui":{}}`)
	assert.NotContains(t, whole.At("/mcp").Send("server/discover", "").Body, "modelcontextprotocol/ui")
	assert.Strings(t, whole.Tools(), "show.board")
	assert.Contains(t, whole.Send("tools/list", "").Body, app)
	assert.Strings(t, whole.Names("prompts/list", "prompts", "name"), "triage")
	assert.Strings(t, whole.Names("resources/list", "resources", "uri"), "file:///docs/common", "file:///docs/one")
	whole.Send(getPrompt, `{"name":"triage"}`).Want(t, "ok")
	whole.Call("hidden", "").Want(t, "-32602")
	record := g.Recorded(func() { whole.Send(call, `{"name":"show.board","task":{}}`).Want(t, "ok") })
	if record.Via != "server" || record.Tool != whole.At("/mcp").Tools()[0] {
		t.Errorf("recorded as %+v", record)
	}
	sent := string(s.Requests(call)[0].Body)
	assert.Contains(t, sent, "io.modelcontextprotocol/ui")
	assert.NotContains(t, sent, "task")

	readOf(of("tool"), "ui://app/main").Want(t, "ok")
	readOf(of("tool"), "file:///docs/one").Want(t, "-32602")
	unseen, missing := of("nothing").Send("server/discover", ""), of("nothing").At("/mcp/servers/none").Send("server/discover", "")
	if unseen.WantStatus(t, http.StatusNotFound).Body != missing.Body {
		t.Errorf("%s differs from %s", unseen.Body, missing.Body)
	}
	of("nothing").Call("show.board", "").Want(t, "-32602")
}

func TestOwnResourcesLeaveOutWhatMayBeConfidential(t *testing.T) {
	t.Parallel()
	g, _, _ := gatetest.Setup{Agent: "system_prompt: confidential prompt\nowner: confidential-owner", Rest: `
skills: [{id: reader, description: Reads., tools: [notes__get]}]
workflows: [{id: file, steps: [{id: save, tool: notes__put, arguments: {to: confidential-folder}}]}]`}.Start(t)
	client := g.Client("other").Modern("")
	uris := client.Names("resources/list", "resources", "uri")
	assert.Strings(t, uris, "mcpgate://status", "mcpgate://agents/other", "mcpgate://agents/bot", "mcpgate://skills/reader", "mcpgate://workflows/file")
	var all strings.Builder
	for _, uri := range uris {
		all.WriteString(readOf(client, uri).Want(t, "ok").Body)
	}
	assert.Contains(t, all.String(), `\"workflows\":1`, "notes__get", "notes__put", `"cacheScope":"private"`)
	assert.NotContains(t, all.String(), "confidential")
	client.Send(getPrompt, `{"name":"mcpgate__system"}`).Want(t, "-32602")
}

func TestLargePromptsAndResourcesAreCut(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 8192)
	s := resourceServer(t, upstreamtest.Stateless, long[:1])
	client := gatetest.Setup{Server: shelved + "\nmax_response_bytes: 4096"}.Apply(gatetest.New(t), s)
	s.Handle(getPrompt, func(c *upstreamtest.Call) {
		c.Reply(`{"messages":[{"role":"user","content":{"type":"text","text":"` + long + `"}}]}`)
	})
	assert.Contains(t, client.Send(getPrompt, `{"name":"notes__triage"}`).Want(t, "ok").Body, "xxxx", "truncated at 4096")
	s.Handle(read, func(c *upstreamtest.Call) { c.Reply(`{"contents":[{"text":"` + long + `"}]}`) })
	assert.Contains(t, readOf(client, "file:///docs/x").Want(t, "ok").Body, "xxxx", "truncated at 4096", `"uri":"file:///docs/x"`)
	s.Handle(read, func(c *upstreamtest.Call) { c.Reply(`{"contents":[{"uri":"file:///docs/x","blob":"` + long + `"}]}`) })
	readOf(client, "file:///docs/x").Want(t, "too_large")
}
