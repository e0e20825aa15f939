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

	shown := ok(api.Approval(ctx, g.as("olga"), admin.Ref{ID: first.ID}))(t)
	want(t, "what its owner sees", fmt.Sprintf("%s %v", shown.Arguments, shown.Own), exact+" true")
	refused(api.Approve(ctx, g.as("olga"), first))(t, admin.ErrForbidden)
	record := g.lastChange()
	want(t, "record", []string{record.Operator, record.Outcome, record.Approval, record.Tenant}, []string{"olga", "forbidden", first.ID, "acme"})
	bot.Call("notes__delete_note", exact).Want(t, "approval_required")

	want(t, "decided by", ok(api.Approve(ctx, g.as("pat"), first))(t).DecidedBy, "pat")
	refused(api.Deny(ctx, g.as("pat"), first))(t, admin.ErrConflict, "already approved")
	bot.Call("notes__delete_note", exact).Want(t, "ok")

	second.Reason = "wrong note"
	ok(api.Deny(ctx, g.as("olga"), second))(t)
	wantIn(t, bot.Call("notes__delete_note", `{"id":2}`).Want(t, "approval_denied").Text(), "wrong note")
	pending := ok(api.ListApprovals(ctx, g.root, admin.ApprovalQuery{Status: approval.Pending}))(t).Items
	want(t, "pending", each(pending, func(a admin.Approval) string { return a.ID }), []string{third.ID})
	refused(api.ListApprovals(ctx, g.root, admin.ApprovalQuery{Status: "open"}))(t, admin.ErrInvalid, "pending")

	g.apply(strings.Replace(notesFile, "id: acme,", "id: acme, allow_self_approval: true,", 1), s.URL, operators)
	ok(api.Approve(ctx, g.as("olga"), third))(t)
	want(t, "calls sent", s.Count("tools/call"), 1)
}

func TestClearingARunLiftsOneFence(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	const name = "nightly/../2026?x=1 #2"
	bot := g.notes(notesServer(t, upstreamtest.Stateless), "").With("Mcpgate-Run", name)
	ok(api.AddAgent(ctx, g.root, admin.AddAgentInput{Agent: config.Agent{ID: "twin", Tenant: "acme"}}))(t)
	twin := g.Client("twin").With("Mcpgate-Run", name)
	bot.With("Mcpgate-Run", "calm").Call("notes__put_note", "").Want(t, "ok")
	bot.Call("notes__put_note", "").Want(t, "ok")
	for _, caller := range []gatetest.Client{twin, bot} {
		g.Clock.Advance(time.Second)
		caller.Call("notes__put_note", `{"fail":1}`).Want(t, "tool_error")
	}
	describe := func(r run.Run) string { return fmt.Sprint(r.Agent, " ", len(r.Changes), len(r.Uncertain)) }
	runs := ok(api.Run(ctx, g.root, admin.RunRef{Run: name}))(t).Runs
	want(t, "changes and uncertain writes", each(runs, describe), []string{"bot 1 1", "twin 0 1"})
	want(t, "fenced", len(ok(api.ListRuns(ctx, g.root, admin.RunQuery{Fenced: true}))(t).Items), 2)

	refused(api.ClearRun(ctx, g.root, admin.RunRef{Run: name}))(t, admin.ErrConflict, runs[0].ID, runs[1].ID)
	refused(api.ClearRun(ctx, g.root, admin.RunRef{}))(t, admin.ErrInvalid)
	want(t, "cleared by", ok(api.ClearRun(ctx, g.root, admin.RunRef{Run: runs[0].ID}))(t).ClearedBy, "admin")
	bot.Call("notes__put_note", "").Want(t, "ok")
	twin.Call("notes__put_note", "").Want(t, "run_fenced")
}

func TestTheOffSwitchStopsEveryInstance(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), notesServer(t, upstreamtest.Stateless), t.Context()
	bot := g.notes(s, "")
	elsewhere := bot.On(g.Instance())
	elsewhere.Call("notes__get_note", "").Want(t, "ok")

	ok(api.SetSwitch(ctx, g.root, admin.SwitchInput{Off: new(true), Reason: "incident"}))(t)
	bot.Call("notes__get_note", "").Want(t, "server_unavailable")
	g.Clock.Advance(5 * time.Second)
	elsewhere.Call("notes__get_note", "").Want(t, "server_unavailable")
	wantIn(t, ok(api.Events(ctx, g.root, admin.EventQuery{Type: admin.SwitchEvent}))(t).Items[0].Summary, "admin turned MCP traffic off: incident")

	refused(api.SetSwitch(ctx, g.root, admin.SwitchInput{}))(t, admin.ErrInvalid)
	g.apply(notesFile, s.URL, "settings: {session_idle: 1h}")
	position := ok(api.Status(ctx, g.root))(t).Switch
	want(t, "after an apply", fmt.Sprint(position.Off, " ", position.By, " ", position.Reason), "true admin incident")

	ok(api.SetSwitch(ctx, g.root, admin.SwitchInput{Off: new(false)}))(t)
	bot.Call("notes__get_note", "").Want(t, "ok")
	want(t, "calls sent", s.Count("tools/call"), 2)
}

func TestTheLogIsFilteredFollowedAndVerified(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	bot := g.notes(notesServer(t, upstreamtest.Stateless), "")
	ok(g.Seal(ctx))(t)
	g.Clock.Advance(time.Minute)
	start, following := g.Clock.Now(), ok(api.Records(ctx, g.root, admin.RecordQuery{Follow: true}))(t)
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
		want(t, fmt.Sprintf("%+v", q), fmt.Sprint(each(ok(api.Records(ctx, g.root, q))(t).Records, func(r audit.Record) string { return r.Name })), names)
	}

	g.Clock.Advance(audit.Window + audit.SealDelay)
	ok(g.Seal(ctx))(t)
	verified := ok(api.Verify(ctx, g.root, admin.VerifyInput{}))(t)
	want(t, "intact, with records sealed and unsealed", fmt.Sprint(verified.Intact, verified.Records, verified.Unsealed), "true 6 0")
	total := ok(api.Rollups(ctx, g.root, admin.RollupQuery{Server: "notes"}))(t).Sum().Total
	want(t, "calls and refusals", []int{total.Calls, total.Refusals}, []int{3, 1})
}
