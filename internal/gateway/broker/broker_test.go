package broker_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const path, call = "/mcp/broker", "tools/call"

// serve puts each list of definitions behind the gateway, as the servers s0, s1 and so on. The tenant lacks the last.
func serve(t testing.TB, catalogs ...[]string) (*gatetest.Gate, gatetest.Client) {
	var servers, ids []string
	for i, definitions := range catalogs {
		s := upstreamtest.New(t, upstreamtest.Stateless)
		s.SetTools(definitions...)
		var names []string
		for _, definition := range definitions {
			tool, _ := wire.ParseObject([]byte(definition))
			names = append(names, tool.Text("name"))
		}
		ids = append(ids, fmt.Sprint("s", i))
		servers = append(servers, fmt.Sprintf("{id: s%d, url: %q, network: private, enabled: true, allow_tools: %s}", i, s.URL, wire.MustMarshal(names)))
	}
	g := gatetest.New(t)
	g.Apply("{servers: [%s], tenants: [{id: t, allow_servers: %s}], agents: [{id: a, tenant: t}]}", strings.Join(servers, ","), wire.MustMarshal(ids[:len(ids)-1]))
	return g, g.Client("a").At(path)
}

func described(name, description, properties string) string {
	return fmt.Sprintf(`{"name":%q,"description":%q,"inputSchema":{"type":"object","properties":{%s}}}`, name, description, properties)
}

// find returns a page of list_mcp_tools as server/tool, and its next_offset.
func find(t testing.TB, client gatetest.Client, arguments string) (names []string, next string) {
	t.Helper()
	reply := client.Call("list_mcp_tools", arguments).Want(t, "ok")
	page := reply.Result.Object("structuredContent")
	tools, err := wire.ParseArray(page.Get("tools"))
	if err != nil || reply.Text() != string(page.JSON()) {
		t.Fatal(reply.Body)
	}
	for _, raw := range tools {
		tool, _ := wire.ParseObject(raw)
		names = append(names, tool.Text("server")+"/"+tool.Text("tool"))
	}
	return names, string(page.Get("next_offset"))
}

func TestOfficialClientFindsReadsAndCalls(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{}.Start(t)
	for _, client.Revision = range wire.Revisions {
		session := client.At(path).Official(nil)
		if listed, err := session.ListTools(t.Context(), nil); err != nil || len(listed.Tools) != 3 || session.InitializeResult().Capabilities.Prompts != nil {
			t.Fatalf("%s: %+v, %v", client.Revision, listed, err)
		}
		for _, step := range [][3]string{
			{"list_mcp_tools", `{"query":"put"}`, `"tool":"put"`},
			{"mcp_tool_schema", `{"server":"notes","tool":"put"}`, `"inputSchema":{"type":"object"}`},
			{"call_mcp_tool", `{"server":"notes","tool":"put","arguments":{"n":9007199254740993}}`, `{"n":9007199254740993}`},
		} {
			record := g.Recorded(func() {
				result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: step[0], Arguments: jsontext.Value(step[1])})
				assert.NoError(t, err)
				assert.Contains(t, result.Content[0].(*mcp.TextContent).Text, step[2])
			})
			if record.Via != "broker" || record.Sent != (record.Action == "mcp:call:notes:put") {
				t.Errorf("recorded as %+v", record)
			}
		}
	}
	gatetest.WantCalls(t, s, len(wire.Revisions))
}

func TestSearchAndPaging(t *testing.T) {
	t.Parallel()
	var many []string
	for i := range 24 {
		many = append(many, described(fmt.Sprint("filler", i), strings.Repeat("Padding.\n", 100), ""))
	}
	_, client := serve(t, many, []string{
		described("createIssue", "Opens a ticket.", ""),
		described("trains", "查询火车余票", ""),
		described("forecast", "Looks ahead.", `"postal_code":{"type":"string"}`),
	}, []string{described("create_issue", "Of a server that the caller lacks.", "")})

	assert.Strings(t, client.Tools(), "list_mcp_tools", "mcp_tool_schema", "call_mcp_tool")
	assert.Contains(t, client.Send("tools/list", "").Body, "Servers: s0, s1.")
	for arguments, want := range map[string][]string{
		`{"query":"create issue"}`:               {"s1/createIssue"},
		`{"query":"火车票"}`:                        {"s1/trains"},
		`{"query":"postal code"}`:                {"s1/forecast"},
		`{"query":"create issue","server":"s0"}`: nil,
		`{"server":"s1","query":" ","offset":1}`: {"s1/trains", "s1/forecast"},
		`{"server":null,"offset":"26"}`:          {"s1/forecast"},
		`{"offset":9223372036854775807}`:         nil,
	} {
		got, next := find(t, client, arguments)
		assert.Strings(t, append(got, next), append(want, "null")...)
	}
	first, next := find(t, client, `{"query":"padding"}`)
	second, end := find(t, client, `{"query":"padding","offset":`+next+`}`)
	if len(first) != 12 || len(second) != 12 || second[0] != "s0/filler12" || end != "null" {
		t.Errorf("%v, then %v and %s", first, second, end)
	}
	if text := client.Call("list_mcp_tools", "").Text(); len(text) > 12*400 {
		t.Errorf("a page has %d bytes", len(text))
	}
}

func TestSchemaIsWholeOrRefused(t *testing.T) {
	t.Parallel()
	const schema = `{"type":"object","properties":{"n":{"maximum":9007199254740993}},"future":1.0}`
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	s.SetTools(described("get", "", `"a":{"description":"`+strings.Repeat("x", 12000)+`"}`), `{"name":"put","inputSchema":`+schema+`}`, gatetest.Tools("delete")[0])
	client := gatetest.Setup{
		Rest: `rules: [{id: r, action: require_approval, cedar: 'forbid(principal, action, resource == Tool::"notes__put") when { context.arguments.n > 5 };'}]`,
	}.Apply(g, s).At(path)
	of := func(tool string) gatetest.Reply {
		return client.Call("mcp_tool_schema", `{"server":"notes","tool":"`+tool+`"}`)
	}
	assert.Contains(t, of("put").Text(), `"inputSchema":`+schema, `"effect":"write"`, `"needs_approval":false`, `"may_need_approval":true`)
	assert.Contains(t, of("notes__delete").Text(), `"effect":"destructive"`, `"needs_approval":true`)
	assert.Contains(t, of("get").Want(t, "too_large").Text(), "12000")
	gatetest.Setup{Rest: "settings: {broker: {max_schema_chars: 20000}}"}.Apply(g, s)
	assert.Contains(t, of("get").Want(t, "ok").Text(), `"effect":"read"`)
}

func TestOutputSchemaIsGivenWhereItFits(t *testing.T) {
	t.Parallel()
	const output = `"outputSchema":{"type":"object","properties":{"n":{"maximum":9007199254740993}}}`
	_, client := serve(t, []string{
		`{"name":"small","inputSchema":{"type":"object"},` + output + `}`,
		`{"name":"large","inputSchema":{"type":"object"},"outputSchema":{"type":"object","title":"` + strings.Repeat("x", 12000) + `"}}`,
		described("none", "", ""),
	}, nil)
	of := func(tool string) string {
		return client.Call("mcp_tool_schema", `{"server":"s0","tool":"`+tool+`"}`).Want(t, "ok").Text()
	}
	assert.Contains(t, of("small"), output)
	assert.Contains(t, of("large"), `"inputSchema"`, "outputSchema was left out")
	assert.NotContains(t, of("none"), "outputSchema")
}

func TestNoArgumentIsDropped(t *testing.T) {
	t.Parallel()
	_, s, client := gatetest.Setup{}.Start(t)
	client = client.At(path)
	const put, callForm = `{"server":"notes","tool":"put",`, `"arguments": {"NAME": VALUE}}`
	for _, test := range [][4]string{
		{"call_mcp_tool", put + `"args":{"a":1}}`, `take "args"`, callForm},
		{"call_mcp_tool", put + `"Arguments":"{\"a\":1}"}`, `take "Arguments"`, callForm},
		{"call_mcp_tool", put + `"title":"x","query":"y"}`, `take "title", "query"`, callForm},
		{"call_mcp_tool", put + `"offset":0}`, `take "offset"`, callForm},
		{"call_mcp_tool", put + `"arguments":{"a":1},"due":null}`, `take "due"`, callForm},
		{"call_mcp_tool", put + `"arguments":{"a":1},"a":2}`, `take "a"`, callForm},
		{"call_mcp_tool", put + `"arguments":"a=1"}`, "JSON object", callForm},
		{"call_mcp_tool", put + `"arguments":[1]}`, "JSON object", callForm},
		{"call_mcp_tool", `{"server":"notes","name":"put"}`, `take "name"`, callForm},
		{"call_mcp_tool", `"{\"server\":\"notes\",\"tool\":\"put\"}"`, "an object", callForm},
		{"mcp_tool_schema", put + `"arguments":{"a":1}}`, `take "arguments"`, `"tool": "TOOL"}`},
		{"list_mcp_tools", `{"q":"put","tool":"put"}`, `take "q", "tool"`, `{"query": `},
	} {
		assert.Contains(t, client.Call(test[0], test[1]).Want(t, "invalid_arguments").Text(), test[2], test[3], "Nothing was sent")
	}
	gatetest.WantCalls(t, s, 0)

	for rest, sent := range map[string]string{
		`"args":{},"params":null}`:                      `{}`,
		`"arguments":null}`:                             `{}`,
		`"arguments":{"a":1},"query":"","offset":0}`:    `{"a":1}`,
		`"arguments":"{\"a\":1}","args":{"a":1},"a":1}`: `{"a":1}`,
	} {
		assert.Equal(t, client.Call("call_mcp_tool", put+rest).Want(t, "ok").Text(), sent)
	}
	client.Call("list_mcp_tools", `{"tool":"","arguments":{}}`).Want(t, "ok")
}

func TestArgumentsThatAreWrappedTwiceAreRefused(t *testing.T) {
	t.Parallel()
	_, client := serve(t, []string{described("note", "", `"title":{}`), described("run", "", `"args":{}`)}, nil)
	assert.Contains(t, client.Call("call_mcp_tool", `{"server":"s0","tool":"note","arguments":{"args":{"title":"x"}}}`).Want(t, "invalid_arguments").Text(), `not take "args"`)
	client.Call("call_mcp_tool", `{"server":"s0","tool":"run","arguments":{"args":{"title":"x"}}}`).Want(t, "ok")
	assert.Contains(t, client.Call("call_mcp_tool", `{"server":"s0","tool":"rnu"}`).Text(), `"tool": "run"`)
}

func TestAWrongNameIsAnsweredWithTheNearest(t *testing.T) {
	t.Parallel()
	g, client := serve(t, gatetest.Tools("list_issues", "create_issue"), gatetest.Tools("forecast"), gatetest.Tools("create_issues"))
	const create = `tools are {"server": "s0", "tool": "create_issue"}`
	for _, test := range [][3]string{
		{"s0", "craete_issue", create},
		{"s0", "createIssue", create},
		{"s0", "create_a_new_issue", create},
		{"s1", "create_issue", create},
		{"s1", "s0__create_issue", create},
		{"weather", "forecast", `You have s0, s1. The nearest tools are {"server": "s1", "tool": "forecast"}`},
		{"S1", "forecast", `Did you mean "s1"?`},
	} {
		for _, tool := range []string{"call_mcp_tool", "mcp_tool_schema"} {
			record := g.Recorded(func() {
				text := client.Call(tool, fmt.Sprintf(`{"server":%q,"tool":%q}`, test[0], test[1])).Want(t, "invalid_arguments").Text()
				assert.Contains(t, text, test[2])
				assert.NotContains(t, text, "s2", "create_issues")
			})
			assert.Equal(t, record.Outcome, "not_found")
		}
	}
	assert.Contains(t, client.Call("list_mcp_tools", `{"server":"S0"}`).Want(t, "invalid_arguments").Text(), `Did you mean "s0"?`)
}

func TestAHiddenNameReadsAsOneThatDoesNotExist(t *testing.T) {
	t.Parallel()
	start := func(more string) gatetest.Client {
		g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
		s.SetTools(gatetest.Tools("pay", "pays", "s__pay")...)
		g.Apply(`{servers: [&s {id: s, url: %q, network: private, enabled: true, allow_tools: [pay%s], tenants: [{id: t, allow_tools: [s__pay]}], agents: [{id: a, tenant: t}]}`, s.URL, more)
		return g.Client("a").At(path)
	}
	without, with := start("]}"), start(", pays, s__pay]}, {<<: *s, id: ss}")
	for _, test := range [][2]string{
		{"list_mcp_tools", `{"server":"ss"}`},
		{"mcp_tool_schema", `{"server":"s","tool":"pays"}`},
		{"call_mcp_tool", `{"server":"s","tool":"pays"}`},
		{"call_mcp_tool", `{"server":"s","tool":"payss"}`},
		{"call_mcp_tool", `{"server":"s","tool":"s__pay"}`},
		{"call_mcp_tool", `{"server":"ss","tool":"pay"}`},
	} {
		assert.Equal(t, string(with.Call(test[0], test[1]).Result.JSON()), string(without.Call(test[0], test[1]).Result.JSON()))
	}
}

func TestBadCallsAreExplainedAndNotSent(t *testing.T) {
	t.Parallel()
	_, s, client := gatetest.Setup{}.Start(t)
	client = client.At(path)
	const put = `{"server":"notes","tool":"put","arguments":`
	for _, test := range [][3]string{
		{"notes__get", `{}`, "-32602"},
		{"list_mcp_tools", `{"offset":-1}`, "invalid_arguments"},
		{"list_mcp_tools", `{"query":7}`, "invalid_arguments"},
		{"mcp_tool_schema", `{"tool":"put"}`, "invalid_arguments"},
		{"mcp_tool_schema", `{"server":"notes","tool":"hidden"}`, "invalid_arguments"},
		{"call_mcp_tool", `{"server":"notes","tool":"hidden"}`, "invalid_arguments"},
		{"call_mcp_tool", `{"server":"mcpgate","tool":"call_mcp_tool"}`, "invalid_arguments"},
		{"call_mcp_tool", `[]`, "invalid_arguments"},
		{"call_mcp_tool", put + `[]}`, "invalid_arguments"},
		{"call_mcp_tool", put + `"{\"a\":1,\"a\":2}"}`, "invalid_arguments"},
		{"call_mcp_tool", put + `{"a":"` + strings.Repeat("x", 16000) + `"}}`, "too_large"},
	} {
		if reply := client.Call(test[0], test[1]); reply.Outcome() != test[2] {
			t.Errorf("%s %.80s: %s", test[0], test[1], reply.Body)
		}
	}
	client.Send("prompts/list", "").Want(t, "-32601")
	gatetest.WantCalls(t, s, 0)

	assert.Strings(t, []string{client.Call("call_mcp_tool", put+`" {\"a\":1}"}`).Text()}, `{"a":1}`)
	client.Call("call_mcp_tool", put+`{"a":"`+strings.Repeat(`\u706b`, 15000)+`"}}`).Want(t, "ok")
}

func TestAnApprovalCanBeAwaitedAndUsedThroughTheBroker(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{}.Start(t)
	client = client.At(path)
	const remove = `{"server":"notes","tool":"delete"}`
	id := client.Call("call_mcp_tool", remove).Want(t, "approval_required").Refusal().Text("approval")
	g.Decide(id, true, "")
	found, _ := find(t, client, `{"query":"approval_status"}`)
	assert.Strings(t, found, "mcpgate/approval_status")
	assert.Contains(t, client.Call("call_mcp_tool", `{"server":"mcpgate","tool":"approval_status","arguments":{"id":"`+id+`"}}`).Body, `"status":"approved"`)
	client.Call("call_mcp_tool", remove).Want(t, "ok")
	client.Call("call_mcp_tool", remove).Want(t, "approval_required")
	gatetest.WantCalls(t, s, 1)
}

func TestAServerWithNoToolForTheCallerIsNotNamed(t *testing.T) {
	t.Parallel()
	_, _, client := gatetest.Setup{Agent: "skills: [writer]", Rest: "skills: [{id: writer, tools: [notes__put]}]"}.Start(t)
	assert.Contains(t, client.At(path).Send("tools/list", "").Body, "Servers: notes.")
	assert.Contains(t, client.At(path).With("Mcpgate-Read-Only", "true").Send("tools/list", "").Body, "Servers: none.")
}
