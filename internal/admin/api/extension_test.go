package api_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func forAnHour(id string) admin.ExtendInput {
	return admin.ExtendInput{Decision: admin.Decision{ID: id}, For: config.Duration(time.Hour)}
}

// extend extends the approval that a reply asks for, and returns its id.
func (g approvalGate) extend(asking gatetest.Reply, thisRun bool) string {
	g.t.Helper()
	in := forAnHour(asking.Want(g.t, "approval_required").Refusal().Text("approval"))
	in.ThisRun = thisRun
	return assert.OK(api.Extend(g.Context(), g.root, in))(g.t).ID
}

func (g approvalGate) extensions() []admin.Extension {
	g.t.Helper()
	return assert.OK(api.All(g.Context(), g.root, api.ListExtensions, admin.ExtensionQuery{Paging: admin.Paging{Limit: 1}}))(g.t)
}

func (g approvalGate) status(id string) gatetest.Reply {
	return g.bot.Call("mcpgate__approval_status", `{"id":"`+id+`","wait_seconds":0}`)
}

func (g approvalGate) operator(id string) *api.Client {
	return g.with(assert.OK(api.CreateKey(g.Context(), g.root, admin.CreateKeyInput{Operator: id}))(g.t).Secret)
}

func deleting(n int) func(gatetest.Client) gatetest.Reply {
	return func(c gatetest.Client) gatetest.Reply { return c.Call("notes__delete", fmt.Sprintf(`{"n":%d}`, n)) }
}

func TestAnExtensionCoversOneCallersToolUntilItIsRevoked(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g := newApprovalGate(t, inner, gatetest.Setup{Tenant: "require_approval: write"})
		id := g.extend(deleting(0)(g.bot), false)
		assert.Contains(t, g.status(id).Text(), "For the next 1h the approval also covers your calls to notes__delete")
		assert.Equal(t, g.Race(g.bot, 16, deleting(0)), map[string]int{"ok": 16})
		assert.Equal(t, g.show(id).Status, approval.Used)
		extended := 0
		for _, r := range g.RecordsOf("mcp:call:notes") {
			if assert.Equal(t, r.ApprovedBy == "admin" && r.Approval == id, r.Sent); r.Extension == id {
				extended++
			}
		}
		assert.Equal(t, extended, 15, "all but the call that spent the approval")

		g.bot.Call("notes__delete", `{"long":"`+strings.Repeat("a ", 200<<10)+`"}`).Want(t, "ok")
		g.bot.Call("notes__put", `{}`).Want(t, "approval_required")
		deleting(1)(g.Client("other")).Want(t, "approval_required")
		assert.Equal(t, g.extensions()[0].ApprovedBy, "admin")
		refused(api.Withdraw(g.Context(), g.root, admin.Decision{ID: id}))(t, admin.ErrConflict, "until it is revoked")

		assert.OK(api.RevokeExtension(g.Context(), g.root, admin.Ref{ID: id}))(t)
		assert.Equal(t, g.Race(g.bot, 8, deleting(1)), map[string]int{"approval_required": 8})
		assert.NotContains(t, g.status(id).Body, "also covers", "extended_until")
		assert.Equal(t, len(g.extensions()), 0)
		refused(api.RevokeExtension(g.Context(), g.root, admin.Ref{ID: id}))(t, admin.ErrConflict, "already revoked")
	})
}

func TestWhatEndsAnExtension(t *testing.T) {
	const document = `
servers: [{id: notes, url: "%s?project=a", allow_query: true, network: private, enabled: true, allow_tools: [get, delete], sandbox: {root: /srv/a}, tools: {delete: {paths: [path]}}}]
tenants: [{id: acme, allow_servers: [notes]}, {id: globex}]
agents: [{id: bot, tenant: acme}]
operators: [{id: lead, role: operator}]
`
	type test struct {
		approvalGate
		usual, id string
	}
	replace := func(pairs ...string) func(test) {
		return func(g test) { g.Apply("%s", strings.NewReplacer(pairs...).Replace(g.usual)) }
	}
	andBack := func(pairs ...string) func(test) {
		return func(g test) { replace(pairs...)(g); replace()(g) }
	}
	for name, c := range map[string]struct {
		change   func(test)
		obstacle string // "" if it is no longer listed
	}{
		"its time":         {func(g test) { g.Clock.Advance(50 * time.Minute) }, ""},
		"a withdrawal":     {func(g test) { assert.Must(api.Withdraw(g.Context(), g.root, admin.Decision{ID: g.id})) }, ""},
		"a lower maximum":  {replace("id: acme,", "id: acme, max_extension: 10m,"), "max_extension is now 10m"},
		"no extensions":    {replace("id: acme,", "id: acme, max_extension: 0,"), "max_extension is now 0"},
		"another query":    {replace("project=a", "project=b"), "moved"},
		"another root":     {replace("/srv/a", "/srv/b"), "another directory"},
		"a later server":   {andBack("notes", "other"), "has been removed"},
		"a later agent":    {andBack("id: bot", "id: other"), "its caller"},
		"a later approver": {andBack("id: lead", "id: other"), "its approver"},
		"a lesser role":    {replace("role: operator", "role: auditor"), "its approver"},
		"another's tenant": {replace("role: operator", "role: operator, tenant: globex"), "its approver"},
		"their own agent":  {replace("id: bot,", "id: bot, owner: lead,"), "its approver"},
		"a suspended approver": {func(g test) {
			assert.Must(g.Config.Suspend(g.Context(), assert.Must(g.Config.Load(g.Context(), nil)), config.Suspension{Issuer: "https://login.test", Subject: "s", Names: []string{"Lead"}}))
			g.Forget()
		}, "its approver"},
		"a new definition": {func(g test) {
			g.upstream.SetTools(`{"name":"delete","description":"Now more.","inputSchema":{"type":"object"}}`)
			g.Discover("notes")
			change := assert.Must(api.Tool(g.Context(), g.root, admin.ToolRef{Name: "notes__delete"})).Change
			assert.Must(api.AcceptTools(g.Context(), g.root, admin.AcceptInput{Server: "notes", Digests: map[string]string{change.Original: change.Digest}}))
		}, "definition has changed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := test{approvalGate: newApprovalGate(t, gatetest.New(t), gatetest.Setup{})}
			g.usual = fmt.Sprintf(document, g.upstream.URL)
			replace()(g)
			g.id = assert.OK(api.Extend(g.Context(), g.operator("lead"), forAnHour(g.ask(`{}`).ID)))(t).ID
			g.Clock.Advance(10 * time.Minute)
			deleting(1)(g.bot).Want(t, "ok")
			c.change(g)
			deleting(1)(g.Client("bot")).Want(t, "approval_required")
			listed := strings.Join(each(g.extensions(), func(e admin.Extension) string { return "listed: " + e.Obstacle }), "")
			assert.Contains(t, listed, c.obstacle)
			assert.Equal(t, listed == "", c.obstacle == "", listed)
		})
	}
}

func TestAnExtensionOutlastsItsRequest(t *testing.T) {
	g := newApprovalGate(t, gatetest.New(t), gatetest.Setup{Tenant: "max_extension: 30d"})
	in := forAnHour(g.ask(`{}`).ID)
	in.For *= 30 * 24
	assert.OK(api.Extend(g.Context(), g.root, in))(t)
	g.Clock.Advance(20 * 24 * time.Hour)
	deleting(1)(g.bot).Want(t, "ok")
	assert.Equal(t, len(g.extensions()), 1)
}

func TestAnExtensionThatIsRefusedApprovesNothing(t *testing.T) {
	g := newApprovalGate(t, gatetest.New(t), gatetest.Setup{Agent: "owner: own", Rest: "operators: [{id: own, role: admin}, {id: reader, role: auditor}]"})
	asked := g.ask(`{}`)
	assert.Equal(t, asked.MaxExtension, config.DefaultMaxExtension)
	try := func(client *api.Client, change func(*admin.ExtendInput), code admin.Code, text string) {
		t.Helper()
		in := forAnHour(asked.ID)
		change(&in)
		refused(api.Extend(g.Context(), client, in))(t, code, text)
		assert.Equal(t, g.show(asked.ID).Status, approval.Pending)
		deleting(1)(g.bot).Want(t, "approval_required")
	}
	asIs := func(*admin.ExtendInput) {}
	try(g.root, func(in *admin.ExtendInput) { in.For = 0 }, admin.ErrInvalid, "how long")
	try(g.root, func(in *admin.ExtendInput) { in.For *= 9 }, admin.ErrConflict, "max_extension, which is 8h")
	try(g.root, func(in *admin.ExtendInput) { in.ThisRun = true }, admin.ErrConflict, "named none")
	try(g.root, func(in *admin.ExtendInput) { in.Seen = admin.Seen{"stale"} }, admin.ErrVersion, "has changed")
	try(g.operator("own"), asIs, admin.ErrForbidden, "your own call")
	try(g.operator("reader"), asIs, admin.ErrForbidden, "role")
	assert.OK(api.UpdateTenant(g.Context(), g.root, admin.UpdateTenantInput{ID: "acme", MaxExtension: new(config.Duration(0))}))(t)
	try(g.root, asIs, admin.ErrConflict, "max_extension: 0")
	refused(api.RevokeExtension(g.Context(), g.root, admin.Ref{ID: asked.ID}))(t, admin.ErrConflict, "not extended")
}

func TestAnExtensionAndTheCallsOwnRequest(t *testing.T) {
	g := newApprovalGate(t, gatetest.New(t), gatetest.Setup{})
	denied, waiting := g.ask(`{"n":1}`).ID, g.ask(`{"n":2}`).ID
	g.Decide(denied, false, "")
	id := g.extend(deleting(0)(g.bot), false)
	deleting(1)(g.bot).Want(t, "approval_denied")

	status := g.status(waiting).Result.Object("structuredContent")
	assert.Strings(t, []string{status.Text("status"), status.Text("extension")}, "approved", id)
	deleting(2)(g.bot).Want(t, "ok")
	assert.Equal(t, g.show(waiting).Ended, approval.Extended)
	assert.Equal(t, g.pending(), 0)
	g.bot.Send("tools/call", `{"name":"notes__delete","arguments":{"n":3},"_meta":{"mcpgate/approval":"`+id+`"}}`).Want(t, "ok")
}

func TestAnExtensionForOneRun(t *testing.T) {
	for name, server := range map[string]string{"as asked": "", "for its directory": "sandbox: {root: '/srv/{run}'}\ntools: {delete: {paths: [path]}}"} {
		g := newApprovalGate(t, gatetest.New(t), gatetest.Setup{Server: server})
		one, two := g.bot.With("Mcpgate-Run", "one"), g.bot.With("Mcpgate-Run", "two")
		g.extend(deleting(0)(one), server == "")
		deleting(1)(one).Want(t, "ok")
		deleting(1)(g.Client("other").With("Mcpgate-Run", "one")).Want(t, "approval_required")
		g.extend(deleting(2)(two), true)
		assert.Equal(t, each(g.extensions(), func(e admin.Extension) string { return e.Run }), []string{"two", "one"}, name)
	}
}

func TestTheStatusGoesByTheRunThatLastAsked(t *testing.T) {
	g := newApprovalGate(t, gatetest.New(t), gatetest.Setup{})
	one, two := g.bot.With("Mcpgate-Run", "one"), g.bot.With("Mcpgate-Run", "two")
	id := deleting(1)(one).Refusal().Text("approval")
	g.extend(deleting(0)(one), true)
	assert.Contains(t, g.status(id).Text(), "is covered")
	assert.Equal(t, deleting(1)(two).Refusal().Text("approval"), id)
	assert.Contains(t, g.status(id).Text(), "is waiting")
}

func TestAStepsExtensionCoversOnlyThatStep(t *testing.T) {
	const flow = "workflows: [{id: tidy, steps: [{id: clear, tool: notes__delete, arguments: {n: '{{input.n}}'}}]}]"
	g := newApprovalGate(t, gatetest.New(t), gatetest.Setup{Rest: flow})
	tidy := func(n int) gatetest.Reply { return g.bot.Call("mcpgate__tidy", fmt.Sprintf(`{"n":%d}`, n)) }
	g.extend(tidy(0), false)
	tidy(0).Want(t, "ok")
	tidy(1).Want(t, "ok")
	g.Decide(g.ask(`{"n":2}`).ID, false, "")
	tidy(2).Want(t, "approval_denied")

	gatetest.Setup{Rest: strings.Replace(flow, "{n:", "{all: true, n:", 1)}.Apply(g.Gate, g.upstream)
	tidy(3).Want(t, "approval_required")
	assert.Contains(t, g.extensions()[0].Obstacle, "workflow's definition")
	g.extend(deleting(4)(g.bot), false)
	tidy(3).Want(t, "ok")
	assert.Equal(t, g.pending(), 0)
}

func TestAnExtensionCoversOnePromptOrResource(t *testing.T) {
	g := approvalGate{checkedGate: newGate(t), t: t, upstream: gatetest.Notes(t, upstreamtest.Stateless)}
	g.upstream.SetCapabilities(`{"tools":{},"prompts":{},"resources":{}}`)
	g.upstream.SetList("prompts/list", `{"name":"delete"}`)
	g.upstream.Handle("prompts/get", func(c *upstreamtest.Call) { c.Reply(`{"messages":[]}`) })
	g.upstream.Handle("resources/read", func(c *upstreamtest.Call) { c.Reply(`{"contents":[]}`) })
	g.bot = gatetest.Setup{Tenant: "require_approval: all", Server: "allow_prompts: [delete]\nallow_resources: ['notes://all/']"}.Apply(g.Gate, g.upstream)
	read := func(name string) gatetest.Reply {
		return g.bot.Send("resources/read", `{"uri":"notes://all/`+name+`"}`)
	}
	g.extend(read("a"), false)
	read("a").Want(t, "ok")
	read("a").Want(t, "ok")
	read("b").Want(t, "approval_required")
	g.extend(g.bot.Send("prompts/get", `{"name":"notes__delete"}`), false)
	g.bot.Send("prompts/get", `{"name":"notes__delete","arguments":{"a":"b"}}`).Want(t, "ok")
	deleting(0)(g.bot).Want(t, "approval_required")
	assert.Strings(t, each(g.extensions(), func(e admin.Extension) string { return e.Obstacle }), "", "")
}

func TestOnlyTheWinnerOfRacingApproversExtends(t *testing.T) {
	g := newApprovalGate(t, gatetest.New(t), gatetest.Setup{})
	for round := range 8 {
		one, two := g.bot.With("Mcpgate-Run", "one"), g.bot.With("Mcpgate-Run", "two")
		id := one.Call("notes__delete", fmt.Sprintf(`{"round":%d}`, round)).Refusal().Text("approval")
		var racers sync.WaitGroup
		won := make(chan admin.Approval, 4)
		for i, instance := range g.Instances(4) {
			racers.Go(func() {
				in := forAnHour(id)
				in.ThisRun = i%2 == 0
				decide := func() (admin.Approval, error) { return instance.Admin.Extend(g.Context(), gatetest.Operator, in) }
				if i == round%4 {
					decide = func() (admin.Approval, error) {
						return instance.Admin.Deny(g.Context(), gatetest.Operator, in.Decision)
					}
				}
				if decided, err := decide(); err == nil {
					won <- decided
				}
			})
		}
		racers.Wait()
		assert.Equal(t, len(won), 1)
		e := (<-won).Extension
		assert.Equal(t, deleting(1)(one).Outcome() == "ok", e != nil)
		assert.Equal(t, deleting(2)(two).Outcome() == "ok", e != nil && !e.ThisRun)
		assert.Equal(t, len(g.extensions()) == 1, e != nil)
		g.Clock.Advance(time.Hour)
	}
}

func TestAnotherTenantsExtensionIsNotFound(t *testing.T) {
	g := newTwoTenants(t, gatetest.New(t))
	id := assert.OK(api.Extend(g.Context(), g.root, forAnHour(g.acme.approvals[0])))(t).ID
	globex := g.as("globex-admin")
	assert.Equal(t, len(assert.OK(api.ListExtensions(g.Context(), globex, admin.ExtensionQuery{}))(t).Items), 0)
	refused(api.RevokeExtension(g.Context(), globex, admin.Ref{ID: id}))(t, admin.ErrNotFound)
	refused(api.Extend(g.Context(), globex, forAnHour(g.acme.approvals[1])))(t, admin.ErrNotFound)
	refused(api.UpdateTenant(g.Context(), globex, admin.UpdateTenantInput{ID: "globex", RequireApproval: new(config.ApproveNone)}))(t, admin.ErrForbidden)
}

func TestWhatAnExtensionCosts(t *testing.T) {
	g := newApprovalGate(t, gatetest.New(t), gatetest.Setup{})
	cost := func(tool string) [2]int {
		g.bot.Call(tool, `{"n":1}`).Want(t, "ok")
		g.Settle()
		g.ResetCounts()
		g.bot.Call(tool, `{"n":2}`).Want(t, "ok")
		g.Settle()
		reads, writes := g.Counts()
		return [2]int{reads, writes}
	}
	plain := cost("notes__put")
	g.extend(deleting(0)(g.bot), false)
	assert.Equal(t, cost("notes__put"), plain)
	assert.Equal(t, cost("notes__delete"), [2]int{plain[0] + 3, plain[1]})
}
