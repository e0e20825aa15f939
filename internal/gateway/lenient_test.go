package gateway_test

import (
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func typedNotes(t *testing.T) *upstreamtest.Server {
	const schema = `"inputSchema":{"type":"object","properties":{"n":{"type":"integer","x-mcp-header":"N"},"force":{"type":"boolean"},
		"files":{"type":"array","items":{"type":"string"}},"urls":{"type":"array","items":{"type":"string"}}}}}`
	s := upstreamtest.New(t, upstreamtest.Modern)
	s.SetTools(`{"name":"get",`+schema, `{"name":"put",`+schema, `{"name":"delete",`+schema)
	return s
}

func TestTheCorrectedValueIsJudgedRecordedAndSent(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), typedNotes(t)
	client := gatetest.Setup{
		Server: "check_arguments: lenient\nsandbox: {root: /srv}\ntools: {put: {paths: [files]}, delete: {targets: [urls]}}",
		Tenant: "target_scope: [example.com]",
		Rest: `rules: [{id: big, cedar: 'forbid (principal, action, resource) when { context.arguments has n && context.arguments.n > 100 };'}]
workflows: [{id: both, input_schema: {type: object, properties: {n: {type: string}}}, steps: [
  {id: one, tool: notes__put}, {id: two, tool: notes__get, arguments: {n: "{{input.n}}"}}]}]`,
	}.Apply(g, s)
	sent := func() upstreamtest.Request { return s.Requests(call)[s.Count(call)-1] }
	arguments := func() string { return string(sent().Params.Get("arguments")) }

	record := g.Recorded(func() { client.Call("notes__put", `{"n":" 5","force":null,"files":"/workspace/a"}`).Want(t, "ok") })
	assert.Equal(t, arguments(), `{"n":5,"files":["/srv/a"]}`)
	assert.Equal(t, sent().Header.Get("Mcp-Param-N"), "5")
	assert.Equal(t, string(record.Arguments), `{"n":5,"files":["/workspace/a"]}`)

	const valid = `{ "n" : 5.0, "files":["\u0035"] }`
	client.Call("notes__get", valid).Want(t, "ok")
	assert.Equal(t, arguments(), valid)
	client.Modern("{}").With("Mcp-Param-N", "7.0").Call("notes__get", `{"n":"7.0"}`).Want(t, "ok")
	assert.Equal(t, sent().Header.Get("Mcp-Param-N"), "7")
	client.At("/mcp/broker").Call("call_mcp_tool", `{"server":"notes","tool":"get","arguments":{"force":"True"}}`).Want(t, "ok")
	assert.Equal(t, arguments(), `{"force":true}`)
	client.Call("mcpgate__both", `{"n":"9"}`).Want(t, "ok")
	assert.Equal(t, arguments(), `{"n":9}`)

	s.Reset()
	client.Call("notes__get", `{"n":"101"}`).Want(t, "policy_denied")
	client.Call("mcpgate__both", `{"n":"101"}`).Want(t, "policy_denied")
	client.Call("notes__put", `{"files":"[\"/workspace/../etc\"]"}`).Want(t, "out_of_scope")
	client.Call("notes__delete", `{"urls":"[\"https://example.org\"]"}`).Want(t, "out_of_scope")
	client.Call("notes__get", `{"n":"five"}`).Want(t, "invalid_arguments")
	gatetest.WantCalls(t, s, 0)

	asked := g.Decide(client.Call("notes__delete", `{"n":"3","urls":"example.com"}`).Want(t, "approval_required").Refusal().Text("approval"), true, "")
	assert.Contains(t, string(wire.MustMarshal(asked)), `{"n":3,"urls":["example.com"]}`)
	client.Call("notes__delete", `{"n":3,"urls":["example.com"]}`).Want(t, "ok")
}

func TestAStrictRefusalNamesTheKeyThatWouldPassIt(t *testing.T) {
	t.Parallel()
	g := gatetest.New(t)
	client := gatetest.Setup{}.Apply(g, typedNotes(t))
	record := g.Recorded(func() { client.Call("notes__get", `{"n":"5"}`).Want(t, "invalid_arguments") })
	assert.Contains(t, record.Error, "n: expected integer", "check_arguments: lenient")
	assert.NotContains(t, client.Call("notes__get", `{"n":"five"}`).Want(t, "invalid_arguments").Text(), "check_arguments")
}
