package gateway_test

import (
	"testing"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestALongBuiltinPromptIsRecordedAsItIsServed(t *testing.T) {
	t.Parallel()
	g := gatetest.New(t)
	client := gatetest.Setup{
		Agent: "skills: [customer-support-escalation]",
		Rest:  "skills: [{id: customer-support-escalation, tools: [notes__get], prompts: [{name: summarize_the_ticket_for_the_manager, template: hi}]}]",
	}.Apply(g, gatetest.Notes(t, upstreamtest.Stateless))

	const name = "customer-support-escalation__summarize_the_ti_xe8374b77"
	record := g.Recorded(func() { client.Send(getPrompt, `{"name":"mcpgate__`+name+`"}`).Want(t, "ok") })
	assert.Equal(t, record.Action, "mcp:prompt:mcpgate:"+name)
}
