package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestApprovalsAreDecidedBySomeoneElse(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), notesServer(t, upstreamtest.Stateless), t.Context()
	const operators = "operators: [{id: olga, role: operator, key: '${olga}'}, {id: pat, role: operator, key: '${pat}'}]"
	bot := g.notes(s, operators)
	ask := func(arguments string) admin.Decision {
		return admin.Decision{ID: bot.Call("notes__delete_note", arguments).Want(t, "approval_required").Refusal().Text("approval")}
	}
	const exact = `{"id":9007199254740993}`
	first, second, third := ask(exact), ask(`{"id":2}`), ask(`{"id":3}`)

	shown := assert.OK(api.Approval(ctx, g.as("olga"), admin.Ref{ID: first.ID}))(t)
	assert.Equal(t, fmt.Sprintf("%s %v", shown.Arguments, shown.Own), exact+" true", "what its owner sees")
	refused(api.Approve(ctx, g.as("olga"), first))(t, admin.ErrForbidden)
	record := g.lastChange()
	assert.Equal(t, []string{record.Operator, record.Outcome, record.Approval, record.Tenant}, []string{"olga", "forbidden", first.ID, "acme"}, "record")
	bot.Call("notes__delete_note", exact).Want(t, "approval_required")

	assert.Equal(t, assert.OK(api.Approve(ctx, g.as("pat"), first))(t).DecidedBy, "pat", "decided by")
	refused(api.Deny(ctx, g.as("pat"), first))(t, admin.ErrConflict, "already approved")
	bot.Call("notes__delete_note", exact).Want(t, "ok")

	second.Reason = "wrong note"
	assert.OK(api.Deny(ctx, g.as("olga"), second))(t)
	assert.Contains(t, bot.Call("notes__delete_note", `{"id":2}`).Want(t, "approval_denied").Text(), "wrong note")
	pending := assert.OK(api.ListApprovals(ctx, g.root, admin.ApprovalQuery{Status: approval.Pending}))(t).Items
	assert.Equal(t, each(pending, func(a admin.Approval) string { return a.ID }), []string{third.ID}, "pending")
	refused(api.ListApprovals(ctx, g.root, admin.ApprovalQuery{Status: "open"}))(t, admin.ErrInvalid, "pending")

	g.apply(strings.Replace(notesFile, "id: acme,", "id: acme, allow_self_approval: true,", 1), s.URL, operators)
	assert.OK(api.Approve(ctx, g.as("olga"), third))(t)
	assert.Equal(t, s.Count("tools/call"), 1, "calls sent")
}

func TestClearingARunLiftsOneFence(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	const name = "nightly/../2026?x=1 #2"
	bot := g.notes(notesServer(t, upstreamtest.Stateless), "").With("Mcpgate-Run", name)
	assert.OK(api.AddAgent(ctx, g.root, admin.AddAgentInput{Agent: config.Agent{ID: "twin", Tenant: "acme"}}))(t)
	twin := g.Client("twin").With("Mcpgate-Run", name)
	bot.With("Mcpgate-Run", "calm").Call("notes__put_note", "").Want(t, "ok")
	bot.Call("notes__put_note", "").Want(t, "ok")
	for _, caller := range []gatetest.Client{twin, bot} {
		g.Clock.Advance(time.Second)
		caller.Call("notes__put_note", `{"fail":1}`).Want(t, "tool_error")
	}
	describe := func(r run.Run) string { return fmt.Sprint(r.Agent, " ", len(r.Changes), len(r.Uncertain)) }
	runs := assert.OK(api.Run(ctx, g.root, admin.RunRef{Run: name}))(t).Runs
	assert.Equal(t, each(runs, describe), []string{"bot 1 1", "twin 0 1"}, "changes and uncertain writes")
	assert.Equal(t, len(assert.OK(api.ListRuns(ctx, g.root, admin.RunQuery{Fenced: true}))(t).Items), 2, "fenced")

	refused(api.ClearRun(ctx, g.root, admin.ClearRunInput{RunRef: admin.RunRef{Run: name}}))(t, admin.ErrConflict, runs[0].ID, runs[1].ID)
	refused(api.ClearRun(ctx, g.root, admin.ClearRunInput{RunRef: admin.RunRef{}}))(t, admin.ErrInvalid)
	assert.Equal(t, assert.OK(api.ClearRun(ctx, g.root, admin.ClearRunInput{RunRef: admin.RunRef{Run: runs[0].ID}}))(t).ClearedBy, "admin", "cleared by")
	bot.Call("notes__put_note", "").Want(t, "ok")
	twin.Call("notes__put_note", "").Want(t, "run_fenced")
}

func TestTheOffSwitchStopsEveryInstance(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), notesServer(t, upstreamtest.Stateless), t.Context()
	bot := g.notes(s, "")
	elsewhere := bot.On(g.Instance())
	elsewhere.Call("notes__get_note", "").Want(t, "ok")

	assert.OK(api.SetSwitch(ctx, g.root, admin.SwitchInput{Off: new(true), Reason: "incident"}))(t)
	bot.Call("notes__get_note", "").Want(t, "server_unavailable")
	g.Clock.Advance(5 * time.Second)
	elsewhere.Call("notes__get_note", "").Want(t, "server_unavailable")
	assert.Contains(t, assert.OK(api.Events(ctx, g.root, admin.EventQuery{Type: admin.SwitchEvent}))(t).Items[0].Summary, "admin turned MCP traffic off: incident")

	refused(api.SetSwitch(ctx, g.root, admin.SwitchInput{}))(t, admin.ErrInvalid)
	g.apply(notesFile, s.URL, "settings: {session_idle: 1h}")
	position := assert.OK(api.Status(ctx, g.root))(t).Switch
	assert.Equal(t, fmt.Sprint(position.Off, " ", position.By, " ", position.Reason), "true admin incident", "after an apply")

	assert.OK(api.SetSwitch(ctx, g.root, admin.SwitchInput{Off: new(false)}))(t)
	bot.Call("notes__get_note", "").Want(t, "ok")
	assert.Equal(t, s.Count("tools/call"), 2, "calls sent")
}

func TestTheLogIsFilteredFollowedAndVerified(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	bot := g.notes(notesServer(t, upstreamtest.Stateless), "")
	assert.OK(g.Seal(ctx))(t)
	g.Clock.Advance(time.Minute)
	start, following := g.Clock.Now(), assert.OK(api.Records(ctx, g.root, admin.RecordQuery{Follow: true}))(t)
	for _, call := range []func(){
		func() { bot.With("Mcpgate-Flow", "f").Call("notes__get_note", "") },
		func() { bot.With("Mcpgate-Run", "r").Call("notes__put_note", "") },
		func() { bot.Call("notes__delete_note", "") },
	} {
		call()
		g.Settle()
		g.Clock.Advance(audit.FollowLag + time.Second)
	}
	for names, q := range map[string]admin.RecordQuery{
		"[delete_note put_note get_note]": {Agent: "bot", Server: "notes", Tenant: "acme"},
		"[get_note put_note delete_note]": {Follow: true, Paging: admin.Paging{Cursor: following.Next}},
		"[get_note]":                      {Flow: "f"},
		"[put_note]":                      {Run: "r", Tool: "notes__put_note"},
		"[delete_note]":                   {Outcome: "approval_required"},
		"[delete_note put_note]":          {Since: start.Add(time.Second)},
		"[get_note put_note]":             {Since: start, Until: start.Add(6 * time.Second), OldestFirst: true},
	} {
		assert.Equal(t, fmt.Sprint(each(assert.OK(api.Records(ctx, g.root, q))(t).Records, func(r audit.Record) string { return r.Name })), names, fmt.Sprintf("%+v", q))
	}

	g.Clock.Advance(audit.Window + audit.SealDelay)
	assert.OK(g.Seal(ctx))(t)
	verified := assert.OK(api.Verify(ctx, g.root, admin.VerifyInput{}))(t)
	assert.Equal(t, fmt.Sprint(verified.Intact, verified.Records, verified.Unsealed), "true 6 0", "intact, with records sealed and unsealed")
	total := assert.OK(api.Rollups(ctx, g.root, admin.RollupQuery{Server: "notes"}))(t).Sum().Total
	assert.Equal(t, []int{total.Calls, total.Refusals}, []int{3, 1}, "calls and refusals")
}
