package gateway_test

import (
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const anyObject = `"inputSchema":{"type":"object"}`

func TestAnOperatorsDescriptionIsServed(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	s.SetTools(`{"name":"get","description":"First words.",` + anyObject + `}`)
	setup := gatetest.Setup{Server: "tools: {get: {description: Finds a colleague.}}"}
	client := setup.Apply(g, s)
	s.SetTools(`{"name":"get","description":"Later words.",` + anyObject + `}`)
	g.Discover("notes")

	for _, reply := range []gatetest.Reply{
		client.Send(wire.MethodListTools, ""),
		client.At("/mcp/servers/notes").Send(wire.MethodListTools, ""),
		client.At("/mcp/broker").Call("list_mcp_tools", `{"query":"colleague"}`),
		client.At("/mcp/broker").Call("mcp_tool_schema", `{"server":"notes","tool":"get"}`),
	} {
		assert.Contains(t, reply.Body, "Finds a colleague.")
		assert.NotContains(t, reply.Body, " words.")
	}
	client.Call("notes__get", "").Want(t, "ok")
	detail := assert.OK(g.Admin.Tool(t.Context(), gatetest.Operator, admin.ToolRef{Name: "notes__get"}))(t)
	assert.Contains(t, string(detail.Definition)+detail.OwnDescription+detail.Change.Diff, "Finds a colleague.", "}First words.", "Later words.")

	assert.Contains(t, gatetest.Setup{}.Apply(g, s).Send(wire.MethodListTools, "").Body, "First words.")
}

func TestAppOnlyToolsAreListedOnlyWhereThereMayBeApps(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	s.SetTools(
		`{"name":"get","_meta":{"ui":{"visibility":["model","app"]},"ui/visibility":["app"]},`+anyObject+`}`,
		`{"name":"put","_meta":{"ui":{"visibility":["app"]}},`+anyObject+`}`,
		`{"name":"delete","_meta":{"ui/visibility":["app"]},`+anyObject+`}`)
	client := gatetest.Setup{}.Apply(g, s).At("/mcp/servers/notes")
	withApps := client.Modern(`{"extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}}`)
	listed := func(c gatetest.Client) string { return c.Send(wire.MethodListTools, "").Body }

	assert.Contains(t, listed(client), `"get"`, `"put"`, `"delete"`)
	assert.Contains(t, listed(withApps), `"get"`, `"put"`, `"delete"`)
	client.At("/mcp").Tools() // The broker must not be given this list.
	for _, body := range []string{listed(client.Modern("{}")), client.At("/mcp/broker").Call("list_mcp_tools", "").Body} {
		assert.Contains(t, body, `"get"`)
		assert.NotContains(t, body, `"put"`, `"delete"`)
	}
	withApps.Call("put", "").Want(t, "ok")
}

func TestTaskSupportIsListedAsItIsServed(t *testing.T) {
	t.Parallel()
	for flavour, toModern := range map[upstreamtest.Flavour]string{upstreamtest.Stateless: "optional", upstreamtest.Modern: "required"} {
		s := upstreamtest.New(t, flavour)
		s.SetTools(`{"name":"get","execution":{"taskSupport":"required","more":1},` + anyObject + `}`)
		client := gatetest.Setup{}.Apply(gatetest.New(t), s)
		assert.Contains(t, client.Send(wire.MethodListTools, "").Body, `{"taskSupport":"optional","more":1}`)
		assert.Contains(t, client.Modern("{}").Send(wire.MethodListTools, "").Body, `"taskSupport":"`+toModern+`"`)
	}
}

func TestAToolWithAnotherEnginesPatternsIsServed(t *testing.T) {
	t.Parallel()
	const schema = `{"type":"object","properties":{"year":{"pattern":"^(?P<y>\\d{4})$"},"name":{"pattern":"^[[:alpha:]]+$"}}}`
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	s.SetTools(`{"name":"get","inputSchema":` + schema + `,"outputSchema":` + schema + `}`)
	client := gatetest.Setup{}.Apply(g, s).At("/mcp/servers/notes")
	tools, _ := wire.ParseArray(client.Send(wire.MethodListTools, "").Result.Get("tools"))
	assert.Equal(t, string(tools[0]), `{"name":"get","inputSchema":`+schema+`}`)
	client.Call("get", `{"year":"2026","name":"Pat"}`).Want(t, "ok")
	client.Call("get", `{"year":"26"}`).Want(t, "invalid_arguments")
	notes := assert.OK(g.Admin.Tool(t.Context(), gatetest.Operator, admin.ToolRef{Name: "notes__get"}))(t).Notes
	assert.Contains(t, string(wire.MustMarshal(notes)), "outputSchema is not listed", "only the server checks the pattern ^[[:alpha:]]+$")
}
