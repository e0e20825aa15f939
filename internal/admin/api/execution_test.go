package api_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

var checkout = gatetest.Setup{Rest: `
workflows:
  - id: checkout
    steps:
      - {id: order, tool: notes__put, arguments: {cart: "{{input.cart}}"}}
      - {id: clear, tool: notes__delete, arguments: {order: "{{steps.order.cart}}"}}
      - {id: ship, tool: notes__put, arguments: {token: a-literal-0123456789}}
`}

func executionOf(reply gatetest.Reply) string {
	return reply.Result.Object("_meta").Object("mcpgate/workflow").Text("execution")
}

func wantCode(t *testing.T, err error, code admin.Code, says string) {
	t.Helper()
	if !errors.Is(err, code) || !strings.Contains(err.Error(), says) {
		t.Fatalf("got %v, want %s that says %q", err, code, says)
	}
}

func TestCancellingAnExecution(t *testing.T) {
	t.Parallel()
	g, s, bot := checkout.Start(t)
	ctx, root := t.Context(), g.API(gatetest.AdminToken)
	const input = `{"cart":"c1","password":"hunter2hunter2"}`
	paused := bot.Call("mcpgate__checkout", input).Want(t, "approval_required")
	id, asked := executionOf(paused), admin.Ref{ID: paused.Refusal().Text("approval")}
	second := executionOf(bot.Call("mcpgate__checkout", `{"cart":"c2"}`))
	page := assert.OK(api.ListExecutions(ctx, root, admin.ExecutionQuery{Paging: admin.Paging{Limit: 1}}))(t)
	rest := assert.OK(api.ListExecutions(ctx, root, admin.ExecutionQuery{Paging: admin.Paging{Cursor: page.Next}}))(t)
	assert.Equal(t, []string{page.Items[0].ID, rest.Items[0].ID, rest.Next}, []string{id, second, ""})

	shown := assert.OK(api.Execution(ctx, root, admin.Ref{ID: id}))(t)
	for _, view := range []any{shown, assert.OK(api.Approval(ctx, root, asked))(t)} {
		text := string(wire.MustMarshal(view))
		assert.Contains(t, text, `"workflow":"checkout"`, `"state":"ran"`, `"state":"current"`, `"state":"to_come"`, `"token":"[REDACTED 20 bytes`)
		assert.NotContains(t, text, "hunter2", "a-literal")
	}
	assert.Contains(t, string(shown.Input), `"cart":"c1"`)
	bot.Call("mcpgate__checkout", input) // Asking again does not change what the operator saw.

	_, err := api.CancelExecution(ctx, root, admin.CancelInput{ID: id, Seen: admin.Seen{"another"}})
	wantCode(t, err, admin.ErrVersion, "paused at step clear")
	assert.OK(api.CancelExecution(ctx, root, admin.CancelInput{ID: id, Reason: "Refunded.", Seen: admin.Seen{shown.Version}}))(t)
	_, err = api.CancelExecution(ctx, root, admin.CancelInput{ID: id})
	wantCode(t, err, admin.ErrConflict, "was cancelled")
	_, err = api.Approve(ctx, root, admin.Decision{ID: asked.ID})
	wantCode(t, err, admin.ErrConflict, "was cancelled")
	assert.Equal(t, len(assert.OK(api.ListApprovals(ctx, root, admin.ApprovalQuery{Status: approval.Pending}))(t).Items), 1, "requests that wait")
	assert.Contains(t, bot.Call("mcpgate__approval_status", fmt.Sprintf(`{"id":%q}`, asked.ID)).Text(), "ended with its execution")

	s.Reset()
	g.Clock.Advance(24 * time.Hour)
	assert.Contains(t, bot.Call("mcpgate__checkout", input).Want(t, "policy_denied").Text(), "These steps ran: order.", "cancelled", "reason: Refunded.")
	gatetest.WantCalls(t, s, 0)
	bot.With("Mcpgate-Run", "anew").Call("mcpgate__checkout", input).Want(t, "approval_required")
	gatetest.WantCalls(t, s, 1)
}

func TestARunningStepIsNotCancelled(t *testing.T) {
	t.Parallel()
	g, s, bot := checkout.Start(t)
	paused := bot.Call("mcpgate__checkout", `{"cart":1}`)
	g.Decide(paused.Refusal().Text("approval"), true, "")
	failures := make(chan error, 2)
	s.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) {
		_, err := api.CancelExecution(t.Context(), g.API(gatetest.AdminToken), admin.CancelInput{ID: executionOf(paused)})
		failures <- err
		c.Default()
	})
	bot.Call("mcpgate__checkout", `{"cart":1}`).Want(t, "ok")
	wantCode(t, <-failures, admin.ErrConflict, "running at step clear")
}

func TestResolvingALostStep(t *testing.T) {
	t.Parallel()
	g, s, bot := checkout.Start(t)
	ctx, root := t.Context(), g.API(gatetest.AdminToken)
	repeat := func() gatetest.Reply { return bot.Call("mcpgate__checkout", `{"cart":1}`) }
	lose := func() gatetest.Reply {
		s.Handle(wire.MethodCallTool, (*upstreamtest.Call).Drop)
		defer s.Handle(wire.MethodCallTool, nil)
		return repeat().Want(t, "outcome_unknown")
	}
	lost := lose()
	id := executionOf(lost)
	assert.Contains(t, lost.Text(), "mcpgate executions show "+id)
	resolve := func(tookEffect bool) error {
		resolved, err := api.ResolveExecution(ctx, root, admin.ResolveInput{ID: id, TookEffect: &tookEffect})
		assert.Strings(t, resolved.Warnings)
		return err
	}
	run := assert.OK(api.Execution(ctx, root, admin.Ref{ID: id}))(t).RunID
	cleared := assert.OK(api.ClearRun(ctx, root, admin.ClearRunInput{RunRef: admin.RunRef{Run: run}}))(t)
	assert.Contains(t, strings.Join(cleared.Warnings, ""), id+" is lost at step order", "resolve or cancel")
	wantCode(t, resolve(true), admin.ErrConflict, "later steps need the result")
	assert.NoError(t, resolve(false))
	wantCode(t, resolve(false), admin.ErrConflict, "no write in doubt")

	g.Decide(repeat().Want(t, "approval_required").Refusal().Text("approval"), true, "")
	lose()
	assert.NoError(t, resolve(true))
	lose()
	assert.NoError(t, resolve(true))
	assert.Contains(t, repeat().Want(t, "policy_denied").Text(), "order, clear, ship", "has finished")
	gatetest.WantCalls(t, s, 4)
}

func TestAnExecutionEndsWithItsHolder(t *testing.T) {
	t.Parallel()
	g, s, bot := checkout.Start(t)
	ctx, root := t.Context(), g.API(gatetest.AdminToken)
	id := executionOf(bot.Call("mcpgate__checkout", `{"cart":1}`))
	assert.OK(api.RemoveAgent(ctx, root, admin.EditRef{ID: "bot"}))(t)
	successor := checkout.Apply(g, s)
	assert.Equal(t, len(assert.OK(api.ListExecutions(ctx, root, admin.ExecutionQuery{}))(t).Items), 0, "unfinished executions")
	assert.Equal(t, assert.OK(api.Execution(ctx, root, admin.Ref{ID: id}))(t).State, execution.CallerGone)
	successor.Call("mcpgate__resume_workflow", fmt.Sprintf(`{"id":%q}`, id)).Want(t, "invalid_arguments")
	if own := executionOf(successor.Call("mcpgate__checkout", `{"cart":1}`)); own == id || own == "" {
		t.Errorf("the new holder got the execution %q", own)
	}
}
