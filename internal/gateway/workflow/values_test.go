package workflow_test

import (
	"strings"
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestPlaceholders(t *testing.T) {
	t.Parallel()
	text := func(s string) string { return `{"content":[{"type":"text","text":` + string(wire.Quote(s)) + `}]}` }
	const input = `{"n":9007199254740993,"list":["a",{"b":null}],"sly":"\",\"x\":\"{{input.n}}"}`
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateless)
	for _, test := range []struct{ arguments, result, want, refusal string }{
		{`{"a":"{{input.n}}","b":["n={{input.n}}",1.50],"c":"{{input.list.1}}"}`, "", `{"a":9007199254740993,"b":["n=9007199254740993",1.50],"c":{"b":null}}`, ""},
		{`{"a":"{{input.absent}}","b":"\\{{input.n}}"}`, "", `{"b":"{{input.n}}"}`, ""},
		{`{"a":"<{{input.sly}}>"}`, "", `{"a":"<\",\"x\":\"{{input.n}}>"}`, ""},
		{`{"a":"{{steps.first.id}}"}`, `{"content":[{"type":"text","text":"{\"id\":2}"}],"structuredContent":{"id":1}}`, `{"a":1}`, ""},
		{`{"a":"{{steps.first.items.0}}"}`, text(`{"items":[true]}`), `{"a":true}`, ""},
		{`{"a":"{{steps.first.text}}","b":"{{steps.first}}","c":"{{steps.first.content.0.type}}"}`, text("plain"), `{"a":"plain","b":"plain","c":"text"}`, ""},
		{`{"a":"no use of it"}`, text(strings.Repeat("x", 8192)), `{"a":"no use of it"}`, ""},

		{`{"a":"{{steps.first.id}}"}`, text("plain"), "no steps.first.id", "invalid_arguments"},
		{`{"a":"to {{input.absent}}"}`, "", "no input.absent", "invalid_arguments"},
		{`{"a":"{{steps.first.o}}"}`, `{"content":[],"structuredContent":{"o":{"k":1,"k":2}}}`, "repeat a name", "invalid_arguments"},
		{`{"a":"{{steps.first.text}}"}`, text(strings.Repeat("x", 8192)), "too large", "too_large"},
	} {
		client := gatetest.Setup{
			Server: "max_response_bytes: 4096",
			Rest:   `workflows: [{id: move, steps: [{id: first, tool: notes__get}, {id: second, tool: notes__put, arguments: ` + test.arguments + `}]}]`,
		}.Apply(g, s)
		s.Handle(call, func(c *upstreamtest.Call) {
			if c.Tool() == "get" && test.result != "" {
				c.Reply(test.result)
			} else {
				c.Default()
			}
		})
		reply := client.Call(flow, input)
		if test.refusal == "" {
			assert.Strings(t, []string{reply.Want(t, "ok").Text()}, test.want)
			continue
		}
		assert.Contains(t, reply.Want(t, test.refusal).Text(), "These steps ran: first.", test.want)
		wantSent(t, s, "get")
	}
}

func TestKeptValuesAreSealed(t *testing.T) {
	t.Parallel()
	g, _, client := move("delete").Start(t)
	var keys []store.Key
	g.StateTable.Fail(func(op storetest.Op, key store.Key) error {
		if op.Writes() && strings.HasPrefix(key.Partition, "execution#exe") {
			keys = append(keys, key)
		}
		return nil
	})
	client.Call(flow, input).Want(t, "approval_required")
	g.FailStore(nil)
	item, err := g.StateTable.Get(t.Context(), keys[0])
	assert.NoError(t, err)
	assert.Contains(t, string(item.Value), `"values"`, `"start"`)
	assert.NotContains(t, string(item.Value), "private-body", "9007199254740993")
}
