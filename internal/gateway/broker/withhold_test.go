package broker_test

import (
	"strings"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/policy"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestAnAppOnlyToolIsNotRun(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	s.SetTools(`{"name":"get","_meta":{"ui":{"visibility":["app"]}},"inputSchema":{"type":"object"}}`)
	client := gatetest.Setup{Rest: "workflows: [{id: poll, steps: [{id: one, tool: notes__get}]}]"}.Apply(g, s).At(path)
	record := g.Recorded(func() { client.Call("call_mcp_tool", getNote).Want(t, "invalid_arguments") })
	assert.Equal(t, record.Rule, "tool.visibility")
	client.Call("mcp_tool_schema", getNote).Want(t, "invalid_arguments")
	gatetest.WantCalls(t, s, 0)
	detail := assert.OK(g.Admin.Tool(t.Context(), gatetest.Operator, admin.ToolRef{Name: "notes__get", Agent: "bot", Endpoint: path}))(t)
	assert.Equal(t, detail.Explanation.Verdict, policy.Refused)

	client.Call("call_mcp_tool", `{"server":"mcpgate","tool":"poll"}`).Want(t, "ok")
}

func TestWhatAnExcerptCannotStandForIsTooLarge(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{}.Start(t)
	const text = `{"type":"text","text":"Took it."}`
	for result, want := range map[string]string{
		`{"content":[` + text + `,{"type":"image","data":"#"}]}`:                               "too_large",
		`{"content":[` + text + `,{"type":"resource","resource":{"uri":"a://b","blob":"#"}}]}`: "too_large",
		`{"content":[` + text + `],"structuredContent":{"rows":"#"}}`:                          "too_large",
		`{"content":[` + text + `,{"type":"image","data":"#"}],"isError":true}`:                "tool_error",
		`{"content":[` + text + `,{"type":"text","text":"#"}],"structuredContent":{"a":"#"}}`:  "ok",
	} {
		s.Handle(call, func(c *upstreamtest.Call) { c.Reply(strings.ReplaceAll(result, "#", strings.Repeat("A", 7000))) })
		record := g.Recorded(func() {
			assert.Contains(t, client.At(path).Call("call_mcp_tool", getNote).Want(t, want).Text(), "Took it.", "The call ran")
		})
		assert.Equal(t, record.Outcome, want)
	}
}
