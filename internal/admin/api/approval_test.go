package api_test

import (
	"fmt"
	"strings"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// An approvalGate is a gateway on which the agent bot asks to delete notes.
type approvalGate struct {
	*checkedGate
	t        *testing.T
	upstream *upstreamtest.Server
	bot      gatetest.Client
}

func newApprovalGate(t *testing.T, inner *gatetest.Gate, setup gatetest.Setup) approvalGate {
	s := gatetest.Notes(t, upstreamtest.Stateless)
	return approvalGate{watch(inner), t, s, setup.Apply(inner, s)}
}

func (g approvalGate) ask(arguments string) admin.Approval {
	g.t.Helper()
	return g.show(g.bot.Call("notes__delete", arguments).Want(g.t, "approval_required").Refusal().Text("approval"))
}

func (g approvalGate) show(id string) admin.Approval {
	g.t.Helper()
	return assert.OK(api.Approval(g.Context(), g.root, admin.Ref{ID: id}))(g.t)
}

func (g approvalGate) approve(id string) admin.Approval {
	g.t.Helper()
	return assert.OK(api.Approve(g.Context(), g.root, admin.Decision{ID: id}))(g.t)
}

func (g approvalGate) pending() int {
	return assert.OK(api.Status(g.Context(), g.root))(g.t).PendingApprovals
}

func TestAnApproverSeesWhatWillRun(t *testing.T) {
	g := newApprovalGate(t, gatetest.New(t), gatetest.Setup{Server: "tools: {delete: {not_secret: [secret]}}"})
	const command = "curl -H Authorization:$T https://ci.test/ping && rm -rf /srv/data"
	var asked admin.Approval
	record := g.Recorded(func() { asked = g.ask(`{"run":"` + command + `","secret":"prod/db","token":"hunter2"}`) })
	assert.Strings(t, asked.Masked, "token")
	assert.Contains(t, string(asked.Arguments), command, `"prod/db"`, "[REDACTED 7 bytes #")
	assert.Contains(t, string(record.Arguments), "https://ci.test/ping && rm -rf /srv/data", `"prod/db"`, `"token":"[REDACTED]"`)

	refused(api.Apply(g.Context(), g.root, file("servers: [{id: a, url: 'https://a.example', allow_tools: [x], tools: {x: {not_secret: ['a[0]']}}}]")))(t, admin.ErrInvalid, "not_secret")
}

func TestAReasonReachesTheCallerWordForWord(t *testing.T) {
	g := newApprovalGate(t, gatetest.New(t), gatetest.Setup{})
	const reason = "Wrong secret: billing-prod. See https://wiki.test/?token=how..."
	id := g.ask(`{}`).ID
	refused(api.Deny(g.Context(), g.root, admin.Decision{ID: id, Reason: strings.Repeat("a", 1001)}))(t, admin.ErrInvalid, "limit is 1000")
	assert.OK(api.Deny(g.Context(), g.root, admin.Decision{ID: id, Reason: reason}))(t)
	assert.Contains(t, g.bot.Call("notes__delete", `{}`).Want(t, "approval_denied").Text(), reason)
	assert.Contains(t, g.bot.Call("mcpgate__approval_status", `{"id":"`+id+`"}`).Text(), reason)
}

func TestACallThatCannotRunIsNotApproved(t *testing.T) {
	const document = `
servers: [{id: notes, url: %q, network: private, enabled: true, allow_tools: [get, delete], sandbox: {root: /srv/a}, tools: {delete: {paths: [path]}}}]
tenants: [{id: acme, allow_servers: [notes]}]
agents: [{id: bot, tenant: acme}]
`
	g := newApprovalGate(t, gatetest.New(t), gatetest.Setup{})
	usual := fmt.Sprintf(document, g.upstream.URL)
	g.Apply("%s", usual)
	id := g.ask(`{"path":"a"}`).ID
	wantObstacle := func(cause string) {
		t.Helper()
		assert.Contains(t, g.show(id).Obstacle, cause)
		assert.Contains(t, assert.OK(api.ListApprovals(g.Context(), g.root, admin.ApprovalQuery{}))(t).Items[0].Obstacle, cause)
		refused(api.Approve(g.Context(), g.root, admin.Decision{ID: id}))(t, admin.ErrConflict, cause)
	}
	for cause, change := range map[string][]string{
		"revoked":           {"get, delete", "get", "delete: {paths", "get: {paths"},
		"disabled":          {"enabled: true", "enabled: false"},
		"moved":             {g.upstream.URL, gatetest.Notes(t, upstreamtest.Stateless).URL},
		"no longer granted": {"allow_servers: [notes]", "allow_tools: [notes__get]"},
		"another directory": {"/srv/a", "/srv/b"},
		"read-only":         {"tenant: acme}", "tenant: acme, read_only: true}"},
		"rule:never":        {"agents:", "rules: [{id: never, cedar: 'forbid (principal, action, resource);'}]\nagents:"},
	} {
		g.Apply("%s", strings.NewReplacer(change...).Replace(usual))
		wantObstacle(cause)
	}
	g.upstream.SetTools(gatetest.Tools("get")...)
	g.Apply("%s", usual)
	wantObstacle("no longer offers")
	g.upstream.SetTools(`{"name":"delete","inputSchema":{"type":"object","required":["path"]}}`)
	g.Discover("notes")
	wantObstacle("definition has changed")
	g.Apply("%s", strings.Replace(usual, "enabled: true", "enabled: true, accept_changes: true", 1))
	wantObstacle("definition has changed")
	assert.OK(api.Deny(g.Context(), g.root, admin.Decision{ID: id}))(t)

	g.approve(g.ask(`{"path":"a"}`).ID)
	g.bot.Call("notes__delete", `{"path":"a"}`).Want(t, "ok")
}

func TestAPromptOrAWorkflowThatCannotRunIsNotApproved(t *testing.T) {
	setup := func(prompt, note string) gatetest.Setup {
		return gatetest.Setup{Server: "allow_prompts: [" + prompt + "]", Tenant: "require_approval: all", Agent: "skills: [tidy]",
			Rest: "skills: [{id: tidy, tools: [mcpgate__tidy, notes__put], overrides: {mcpgate__tidy: {require_approval: true}}}]\n" +
				"workflows: [{id: tidy, steps: [{id: one, tool: notes__put, arguments: {note: " + note + "}}]}]"}
	}
	g := newApprovalGate(t, gatetest.New(t), setup("triage", "a"))
	g.bot.Send("prompts/get", `{"name":"notes__triage"}`).Want(t, "approval_required")
	g.bot.Call("mcpgate__tidy", `{}`).Want(t, "approval_required")
	obstacles := func() []string {
		page := assert.OK(api.ListApprovals(g.Context(), g.root, admin.ApprovalQuery{OldestFirst: true}))(t)
		return each(page.Items, func(a admin.Approval) string { return a.Obstacle })
	}
	assert.Strings(t, obstacles(), "", "")
	setup("other", "b").Apply(g.Gate, g.upstream)
	assert.Strings(t, obstacles(), "the prompt is no longer allowed for this caller", "the workflow's definition has changed")
}

func TestAUsedApprovalShowsHowItsCallEnded(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g := newApprovalGate(t, inner, gatetest.Setup{})
		for outcome, answer := range map[string]func(*upstreamtest.Call){
			"ok":              func(c *upstreamtest.Call) { c.Text("done") },
			"tool_error":      func(c *upstreamtest.Call) { c.Reply(`{"content":[],"isError":true}`) },
			"outcome_unknown": (*upstreamtest.Call).Drop,
		} {
			arguments := `{"case":"` + outcome + `"}`
			id := g.approve(g.ask(arguments).ID).ID
			g.upstream.Handle("tools/call", answer)
			g.bot.Call("notes__delete", arguments).Want(t, outcome)
			assert.Equal(t, g.show(id).Outcome, outcome)
		}
	})
}

func TestADecisionNamesWhatWasSeen(t *testing.T) {
	g := newApprovalGate(t, gatetest.New(t), gatetest.Setup{})
	ctx, asked, other := g.Context(), g.ask(`{"n":1}`), g.ask(`{"n":2}`)
	seeing := func(a admin.Approval) admin.Decision {
		return admin.Decision{ID: asked.ID, Seen: admin.Seen{a.Version}}
	}
	refused(api.Approve(ctx, g.root, seeing(other)))(t, admin.ErrVersion)
	approved := assert.OK(api.Approve(ctx, g.root, seeing(asked)))(t)
	refused(api.Deny(ctx, g.root, seeing(asked)))(t, admin.ErrVersion, "already approved")
	refused(api.Withdraw(ctx, g.root, seeing(asked)))(t, admin.ErrVersion)
	assert.OK(api.Withdraw(ctx, g.root, seeing(approved)))(t)
	assert.Contains(t, g.lastChange().Summary, "withdrew the approval of the call to notes__delete")

	status := g.bot.Call("mcpgate__approval_status", `{"id":"`+asked.ID+`"}`).Result.Object("structuredContent")
	assert.Equal(t, status.Text("status")+" "+status.Text("ended"), "expired withdrawn")
	asked = g.approve(g.ask(`{"n":1}`).ID)
	gatetest.WantCalls(t, g.upstream, 0)
	g.bot.Call("notes__delete", `{"n":1}`).Want(t, "ok")
	refused(api.Withdraw(ctx, g.root, seeing(asked)))(t, admin.ErrConflict, "already taken")
}

func TestStatusCountsLargeRequests(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g := newApprovalGate(t, inner, gatetest.Setup{Rest: "settings: {approvals: {max_pending: 100}}"})
		for i := range 100 {
			g.bot.Call("notes__delete", fmt.Sprintf(`{"n":%d,"text":%q}`, i, strings.Repeat(" ", 60<<10))).Want(t, "approval_required")
		}
		assert.Equal(t, g.pending(), 100)
	})
}

func TestARequestEndsWithItsCaller(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g := newApprovalGate(t, inner, gatetest.Setup{})
		ctx, waiting, approved := g.Context(), g.ask(`{"n":1}`), g.approve(g.ask(`{"n":2}`).ID)
		assert.OK(api.RemoveAgent(ctx, g.root, admin.EditRef{ID: "bot"}))(t)
		g.bot = gatetest.Setup{}.Apply(inner, g.upstream)
		for _, id := range []string{waiting.ID, approved.ID} {
			if got := g.show(id); got.Status != approval.Expired || got.Ended != approval.CallerGone {
				t.Errorf("the request is %s", got.State())
			}
		}
		assert.Equal(t, g.pending(), 0)
		assert.Equal(t, len(assert.OK(api.ListApprovals(ctx, g.root, admin.ApprovalQuery{Status: approval.Pending}))(t).Items), 0)
		refused(api.Approve(ctx, g.root, admin.Decision{ID: waiting.ID}))(t, admin.ErrConflict, "has been removed")
		g.ask(`{"n":2}`)
	})
}

func TestAServerThatIsAddedAgainInheritsNoApproval(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g, upstream := watch(inner), notesServer(t, upstreamtest.Stateless)
		bot := g.notes(upstream, "")
		id := bot.Call("notes__delete_note", `{}`).Want(t, "approval_required").Refusal().Text("approval")
		assert.OK(api.Approve(t.Context(), g.root, admin.Decision{ID: id}))(t)
		g.apply("tenants: [{id: acme}]\nagents: [{id: bot, tenant: acme}]")
		g.apply(notesFile, upstream.URL, "")
		bot.Call("notes__delete_note", `{}`).Want(t, "approval_required")
		assert.Contains(t, assert.OK(api.Approval(t.Context(), g.root, admin.Ref{ID: id}))(t).Obstacle, "removed")
	})
}
