package console_test

import (
	"net/http"
	"testing"

	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestAnExecutionIsResolvedAndCancelled(t *testing.T) {
	g, s, bot := gatetest.Setup{Rest: `
workflows: [{id: checkout, steps: [{id: order, tool: notes__put}, {id: clear, tool: notes__delete}, {id: ship, tool: notes__put, arguments: {to: "<i>{{input.to}}"}}]}]`}.Start(t)
	repeat := func() gatetest.Reply { return bot.With("Mcpgate-Run", "<u>").Call("mcpgate__checkout", `{"to":"<s>"}`) }
	s.Handle("tools/call", (*upstreamtest.Call).Drop)
	id := repeat().Want(t, "outcome_unknown").Result.Object("_meta").Object("mcpgate/workflow").Text("execution")
	s.Handle("tools/call", nil)
	address, b := "executions/"+id, signIn(t, g.URL, gatetest.AdminToken)
	b.get("executions").want(200, "checkout", id, "lost")
	lost := b.get(address).want(200, "Did step order take effect?", "to come").lacks("<s>", "<i>", "<u>")
	b.post(address+"/took-effect", "seen", lost.hidden("seen")).want(200, "Noted that the step took effect", "may still be fenced")
	b.post(address+"/no-effect", "seen", lost.hidden("seen")).want(http.StatusPreconditionFailed, "paused at step clear")

	fenced := b.get(address).followRun()
	b.post("audit/run", "id", fenced.hidden("id"), "seen", fenced.hidden("seen")).want(200, "Cleared the fence")
	asked := "approvals/" + repeat().Want(t, "approval_required").Refusal().Text("approval")
	b.get(asked).want(200, "This is step clear of workflow checkout", "ran", "current", "to come").lacks("{{input.to}}", "<s>", "<i>", "<u>")
	b.post(address+"/cancel", "seen", b.get(address).hidden("seen"), "reason", "by hand").want(200, "Cancelled.", "by hand").lacks("Cancel this execution")
	b.get(asked).want(200, "Its execution was cancelled").lacks("Approve this call")
	b.get("executions").want(200, "No execution is unfinished")
	gatetest.WantCalls(t, s, 1)
}
