package workflow_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const resume = "mcpgate__resume_workflow"

func executionOf(reply gatetest.Reply) string {
	return reply.Result.Object("_meta").Object("mcpgate/workflow").Text("execution")
}

func approvalOf(t *testing.T, reply gatetest.Reply) string {
	t.Helper()
	return reply.Want(t, "approval_required").Refusal().Text("approval")
}

func byID(id string) string { return fmt.Sprintf(`{"id":%q}`, id) }

// edited returns a Setup with one text of its workflow replaced.
func edited(setup gatetest.Setup, old, replacement string) gatetest.Setup {
	setup.Rest = strings.Replace(setup.Rest, old, replacement, 1)
	return setup
}

// pausedMove has written, and its last step has been approved.
func pausedMove(t *testing.T) (*gatetest.Gate, *upstreamtest.Server, gatetest.Client, gatetest.Reply) {
	g, s, client := move("delete").Start(t)
	paused := client.Call(flow, input)
	g.Decide(approvalOf(t, paused), true, "")
	s.Reset()
	return g, s, client, paused
}

func TestAnEditThatKeepsTheStepsResumes(t *testing.T) {
	t.Parallel()
	g, s, client, _ := pausedMove(t)
	setup := edited(move("delete"), "Moves a note.", "Moves it.")
	setup = edited(setup, "required: [id]", "required: [id, folder]")
	edited(setup, `{id: "{{steps.fetch.id}}", final: true}`, `{final: true, id: "{{steps.fetch.id}}"}`).Apply(g, s)
	client.Call(flow, ` { "id" : 9007199254740993 }`).Want(t, "ok")
	client.Call(flow, `{"id":1}`).Want(t, "invalid_arguments")
	wantSent(t, s, "delete")
}

func TestAChangeOfStepsHoldsWhatHasWritten(t *testing.T) {
	t.Parallel()
	g, s, client, paused := pausedMove(t)
	id := executionOf(paused)
	gatetest.Setup{}.Apply(g, s)
	assert.Contains(t, client.Call(flow, input).Want(t, "-32602").Error.Message, "Unknown tool", "These steps ran: fetch, copy.", id)
	edited(move("delete"), "final: true", "final: false").Apply(g, s)
	for _, refused := range []gatetest.Reply{client.Call(flow, input), client.Call(resume, byID(id))} {
		assert.Contains(t, refused.Want(t, "definition_changed").Text(), "These steps ran: fetch, copy.", "put it back", "cancel")
		assert.NotContains(t, report(refused), "resumable")
	}
	wantSent(t, s)
	move("delete").Apply(g, s)
	client.Call(flow, input).Want(t, "ok")
	wantSent(t, s, "delete")
}

func TestRunNamesOfRepeats(t *testing.T) {
	t.Parallel()
	g, s, client := move("delete").Start(t)
	in := func(run string) gatetest.Reply { return client.With("Mcpgate-Run", run).Call(flow, input) }
	first := in("a")
	assert.Equal(t, executionOf(in("")), executionOf(first))
	second := in("b")
	assert.Contains(t, in("").Want(t, "invalid_arguments").Text(), executionOf(first), executionOf(second), resume)
	wantSent(t, s, "get", "put", "get", "put")

	g.Decide(approvalOf(t, first), true, "")
	approvalOf(t, in("b")) // The approval is the first's alone.
	in("a").Want(t, "ok")

	unnamed := client.Call(flow, `{"id":2}`)
	g.Decide(approvalOf(t, unnamed), true, "")
	s.Reset()
	client.With("Mcpgate-Run", unnamed.Result.Object("_meta").Object("mcpgate/workflow").Text("run")).Call(flow, `{"id":2}`).Want(t, "ok")
	wantSent(t, s, "delete")
}

func TestResumingByID(t *testing.T) {
	t.Parallel()
	g, s, client, paused := pausedMove(t)
	id := executionOf(paused)
	withMeta := func(c gatetest.Client, arguments, id string) gatetest.Reply {
		return c.Send(call, fmt.Sprintf(`{"name":%q,"arguments":%s,"_meta":{"mcpgate/execution":%s}}`, flow, arguments, id))
	}
	unknown := client.Call(resume, byID(execution.NewID(time.Now()))).Want(t, "invalid_arguments").Text()
	for _, refused := range []gatetest.Reply{
		g.Client("other").Call(resume, byID(id)), withMeta(g.Client("other"), input, `"`+id+`"`), withMeta(client, input, "7"), withMeta(client, input, `""`),
	} {
		assert.Equal(t, refused.Text(), unknown)
	}
	assert.Contains(t, withMeta(client, `{"id":1}`, `"`+id+`"`).Want(t, "invalid_arguments").Text(), "other input")
	assert.Contains(t, client.With("Mcpgate-Read-Only", "true").Call(resume, byID(id)).Want(t, "read_only").Text(), "These steps ran: fetch, copy.")
	client.At("/mcp/servers/notes").Call(resume, byID(id)).Want(t, "-32602")
	wantSent(t, s)

	withMeta(client, "{}", `"`+id+`"`).Want(t, "ok")
	g.Clock.Advance(time.Hour)
	assert.Contains(t, client.Call(resume, byID(id)).Want(t, "policy_denied").Text(), "has finished", "fetch, copy, finish")
	wantSent(t, s, "delete")
	for _, r := range g.Records() {
		if r.Outcome == "ok" && r.Execution != id {
			t.Errorf("recorded as %+v", r)
		}
	}
}

func TestWhoIsOfferedTheResumeTool(t *testing.T) {
	t.Parallel()
	g, s, client := move("put").Start(t)
	assert.Strings(t, client.Tools()[3:], flow, resume, "mcpgate__approval_status")
	gatetest.Setup{Rest: "workflows: [{id: move, steps: [{id: only, tool: notes__put}]}]"}.Apply(g, s)
	assert.Strings(t, client.Tools()[3:], flow, "mcpgate__approval_status")

	edited(move("delete"), "id: move", "id: resume_workflow").Apply(g, s)
	assert.Strings(t, client.Tools()[3:], resume, "mcpgate__approval_status")
	paused := client.Call(resume, input)
	assert.NotContains(t, paused.Text(), "execution's id")
	g.Decide(approvalOf(t, paused), true, "")
	client.Call(resume, input).Want(t, "ok")
}

func TestAnInputTooLongToKeepComesWithTheRepeat(t *testing.T) {
	t.Parallel()
	g, s, client := move("delete").Start(t)
	long := `{"id":1,"padding":"` + strings.Repeat("x", 1<<20) + `"}`
	paused := client.Call(flow, long)
	g.Decide(approvalOf(t, paused), true, "")
	assert.Contains(t, client.Call(resume, byID(executionOf(paused))).Want(t, "too_large").Text(), "repeat the workflow's call")
	client.Call(flow, long).Want(t, "ok")
	wantSent(t, s, "get", "put", "delete")
}

func TestAStepsApprovalServesOnlyThatStep(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{Rest: `workflows: [{id: move, steps: [{id: one, tool: notes__delete}, {id: two, tool: notes__delete}]}]`}.Start(t)
	direct := approvalOf(t, client.Call("notes__delete", ""))
	g.Decide(direct, true, "")
	paused := client.Call(flow, "")
	first := g.Decide(approvalOf(t, paused), true, "")
	assert.Equal(t, []string{first.Workflow, first.Execution, first.Step}, []string{"move", executionOf(paused), "one"})
	advice := client.Call("mcpgate__approval_status", byID(first.ID)).Text()
	assert.Contains(t, advice, flow, resume, first.Execution)
	assert.NotContains(t, advice+paused.Text(), "notes__delete")

	client.Call("notes__delete", "").Want(t, "ok")
	g.Clock.Advance(2 * time.Minute)
	spending := client.Send(call, fmt.Sprintf(`{"name":"notes__delete","_meta":{"mcpgate/approval":%q}}`, first.ID))
	assert.Contains(t, spending.Want(t, "approval_required").Text(), "serves no other call")

	second := g.Decide(approvalOf(t, client.Call(flow, "")), true, "")
	assert.Equal(t, []execution.StepState{second.Steps[0].State, second.Steps[1].State}, []execution.StepState{execution.StepRan, execution.StepCurrent})
	client.Call(flow, "").Want(t, "ok")
	gatetest.WantCalls(t, s, 3)
}

func TestTheApprovalOfAStartIsBoundToTheSteps(t *testing.T) {
	t.Parallel()
	setup := move("put")
	setup.Agent = "skills: [mover]"
	setup.Rest += "skills: [{id: mover, tools: [mcpgate__move, notes__get, notes__put], overrides: {mcpgate__move: {require_approval: true}}}]"
	g, s, client := setup.Start(t)
	asked := g.Decide(approvalOf(t, client.Call(flow, input)), true, "")
	assert.Contains(t, string(wire.MustMarshal(asked)), `"workflow":"move"`, `"id":"finish","tool":"notes__put","state":"to_come"`, "{{steps.fetch.body}}")
	edited(setup, "final: true", "final: false").Apply(g, s)
	approvalOf(t, client.Call(flow, input))

	edited(setup, "Moves a note.", "Moves it.").Apply(g, s)
	s.Handle(call, (*upstreamtest.Call).Drop)
	assert.Contains(t, client.Call(flow, input).Text(), "Nothing was written") // This does not use the approval up.
	s.Handle(call, nil)
	client.Call(flow, input).Want(t, "ok")
}

// payment reads a balance, and pays it with the given tool.
func payment(t *testing.T, tool, rest string) (g *gatetest.Gate, s *upstreamtest.Server, pay func() gatetest.Reply, setBalance func(int)) {
	g, s, client := gatetest.Setup{Server: `sandbox: {root: "/srv/{run}"}` + "\ntools: {delete: {paths: [path]}}", Rest: rest + `
workflows: [{id: move, steps: [{id: read, tool: notes__get}, {id: pay, tool: notes__` + tool + `, arguments: {amount: "{{steps.read.balance}}"}}]}]`}.Start(t)
	setBalance = func(balance int) {
		s.Handle(call, func(c *upstreamtest.Call) {
			if c.Tool() == "get" {
				c.Text(fmt.Sprintf(`{"balance":%d}`, balance))
			} else {
				c.Default()
			}
		})
	}
	setBalance(900)
	return g, s, func() gatetest.Reply { return client.Call(flow, "") }, setBalance
}

func TestWithNothingWrittenARefusalStartsAfresh(t *testing.T) {
	t.Parallel()
	_, _, pay, setBalance := payment(t, "put", `rules: [{id: cap, cedar: 'forbid (principal, action, resource == Tool::"notes__put") when { context.arguments.amount > 500 };'}]`)
	refused := pay().Want(t, "policy_denied")
	assert.Contains(t, refused.Text(), "These steps ran: read.", "Nothing was written", "The rule cap forbids")
	assert.NotContains(t, strings.ToLower(refused.Text()+report(refused)), "repeat", "resumable")
	setBalance(50)
	assert.Equal(t, pay().Want(t, "ok").Text(), `{"amount":50}`)
}

func TestValuesLastAsLongAsTheRequestThatShowsThem(t *testing.T) {
	t.Parallel()
	g, s, pay, setBalance := payment(t, "delete", "")
	amountOf := func(id string) string {
		return string(assert.OK(g.Admin.Approval(t.Context(), gatetest.Operator, admin.Ref{ID: id}))(t).Arguments)
	}
	approvalOf(t, pay())
	setBalance(50)
	g.Clock.Advance(61 * time.Minute)
	fresh := approvalOf(t, pay())
	assert.Equal(t, amountOf(fresh), `{"amount":50}`)

	// A new execution is no way around a denial.
	g.Decide(fresh, false, "Too much. Try again in May.")
	for range 2 {
		assert.Contains(t, pay().Want(t, "approval_denied").Text(), "Nothing was written", "reason: Too much. Try again in May.")
	}

	setBalance(20)
	g.Decide(approvalOf(t, pay()), true, "")
	setBalance(10)
	g.AuditTable.Fail(storetest.Down)
	assert.Contains(t, report(pay().Want(t, "audit_unavailable")), `"resumable":true`)
	g.FailStore(nil)
	s.Reset()
	assert.Equal(t, pay().Want(t, "ok").Text(), `{"amount":20}`)
	wantSent(t, s, "delete")
}

func TestAChangeOfStepsGivesUpWhatHasNotWritten(t *testing.T) {
	t.Parallel()
	setup := edited(move("put"), "id: copy, tool: notes__put", "id: copy, tool: notes__delete")
	g, s, client := setup.Start(t)
	asked := approvalOf(t, client.Call(flow, input))
	move("put").Apply(g, s)
	_, err := g.Admin.Approve(t.Context(), gatetest.Operator, admin.Decision{ID: asked})
	assert.Contains(t, fmt.Sprint(err), "no longer has the steps")
	client.Call(flow, input).Want(t, "ok")
	wantSent(t, s, "get", "put", "put")
	assert.Equal(t, assert.OK(g.Admin.Approval(t.Context(), gatetest.Operator, admin.Ref{ID: asked}))(t).Ended, approval.ExecutionOver)
}

func TestNoFailureAfterAWriteLetsItRunAgain(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ second, outcome, repeat string }{
		"a missing result":                {`{id: two, tool: notes__put, arguments: {a: "to {{steps.one.absent}}"}}`, "invalid_arguments", "policy_denied"},
		"a wrong type":                    {`{id: two, tool: notes__put, arguments: {n: "{{steps.one.content}}"}}`, "invalid_arguments", "invalid_arguments"},
		"a result that is cut":            {`{id: two, tool: notes__get, arguments: {size: 8192}}, {id: three, tool: notes__put, arguments: {a: "{{steps.two}}"}}`, "too_large", "policy_denied"},
		"a last result that is too large": {`{id: two, tool: notes__put, arguments: {size: 8192}}`, "too_large", "policy_denied"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
			s.SetTools(gatetest.Tools("get")[0], `{"name":"put","inputSchema":{"type":"object","properties":{"n":{"type":"string"}}},"outputSchema":{"type":"object"}}`)
			client := gatetest.Setup{Server: "max_response_bytes: 4096", Rest: `workflows: [{id: move, steps: [{id: one, tool: notes__put}, ` + test.second + `]}]`}.Apply(g, s)
			s.Handle(call, func(c *upstreamtest.Call) {
				c.Text(strings.Repeat("x", 8192*strings.Count(string(c.Arguments()), "size")))
			})
			text := client.Call(flow, input).Want(t, test.outcome).Text()
			assert.Contains(t, text, "These steps ran: one", "holds until", "would start another execution")
			assert.NotContains(t, text, "Nothing was sent", "call again")
			s.Reset()
			g.Clock.Advance(time.Hour)
			client.Call(flow, input).Want(t, test.repeat)
			wantSent(t, s)
		})
	}
}

func TestARepeatIsToldOfAnExpiry(t *testing.T) {
	t.Parallel()
	g, s, client, paused := pausedMove(t)
	until := assert.OK(time.Parse(time.RFC3339, paused.Result.Object("_meta").Object("mcpgate/workflow").Text("expires")))(t)
	if holds := until.Sub(g.Clock.Now()); holds < 2*time.Hour {
		t.Errorf("it holds for %s, and an approval can take two hours", holds)
	}
	g.Clock.Advance(3 * 24 * time.Hour)
	for range 3 { // A caller who only polls never starts over.
		assert.Contains(t, client.Call(flow, input).Want(t, "policy_denied").Text(), "These steps ran: fetch, copy.", "expired at step finish", "run copy again")
		g.Clock.Advance(50 * time.Second)
	}
	wantSent(t, s)
	g.Clock.Advance(10 * time.Second)
	approvalOf(t, client.Call(flow, input))
	wantSent(t, s, "get", "put")
}

func TestAnExpiredRequestDoesNotAdviseARepeat(t *testing.T) {
	t.Parallel()
	g, _, client, paused := pausedMove(t)
	g.Clock.Advance(61 * time.Minute)
	g.Decide(approvalOf(t, client.Call(flow, input)), true, "")
	client.Call(flow, input).Want(t, "ok")
	advice := client.Call("mcpgate__approval_status", byID(approvalOf(t, paused))).Text()
	assert.Contains(t, advice, "expired", resume)
	assert.NotContains(t, advice, "repeat")
}

func TestAnExecutionHasOneDirectory(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{
		Server: `sandbox: {root: "/srv/{run}"}` + "\ntools: {put: {paths: [path]}, delete: {paths: [path]}}",
		Rest:   `workflows: [{id: 0_Tidy-, steps: [{id: one, tool: notes__put, arguments: {path: a}}, {id: two, tool: notes__delete, arguments: {path: a}}]}]`,
	}.Start(t)
	g.Decide(approvalOf(t, client.Call("mcpgate__0_Tidy-", "")), true, "")
	client.Call("mcpgate__0_Tidy-", "").Want(t, "ok")
	sent := s.Requests(call)
	assert.Contains(t, string(sent[0].Params.Get("arguments")), `"/srv/0_Tidy--`, string(sent[1].Params.Get("arguments")))
}

func TestACallerLeavesOnlySoManyUnfinished(t *testing.T) {
	t.Parallel()
	g, s, client := move("delete").Start(t)
	first := executionOf(client.Call(flow, input))
	executions := g.Admin.Executions
	e := assert.OK(executions.Get(t.Context(), first))(t)
	index := assert.OK(executions.Index(t.Context(), e.Caller, e.Workflow))(t)
	for len(index.Entries) < execution.Limit(config.Approvals{}) {
		other := index.Entries[0]
		other.ID, other.Given = execution.NewID(g.Clock.Now()), "other"
		index.Entries = append(index.Entries, other)
	}
	assert.NoError(t, executions.Add(t.Context(), index, e))
	s.Reset()

	client.Call(flow, `{"id":2}`).Want(t, "rate_limited")
	approvalOf(t, client.Call(flow, input))
	wantSent(t, s)
	approvalOf(t, g.Client("other").Call(flow, `{"id":2}`))
	assert.OK(g.Admin.CancelExecution(t.Context(), gatetest.Operator, admin.CancelInput{ID: first}))(t)
	approvalOf(t, client.Call(flow, `{"id":2}`))
}

func TestOneCallersWorkflowsRunSideBySide(t *testing.T) {
	t.Parallel()
	g, s, client := move("put").Start(t)
	var n atomic.Int64
	outcomes := g.Race(client, 16, func(c gatetest.Client) gatetest.Reply { return c.Call(flow, fmt.Sprintf(`{"id":%d}`, n.Add(1))) })
	assert.Equal(t, outcomes, map[string]int{"ok": 16})
	gatetest.WantCalls(t, s, 48)
}
