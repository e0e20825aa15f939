package api_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/health"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestAnAgentIsCorrected(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g, ctx := watch(inner), t.Context()
		bot := g.notes(notesServer(t, upstreamtest.Stateless), "operators: [{id: lead, role: admin, tenant: acme, key: '${lead}'}]")
		assert.OK(api.UpdateAgent(ctx, g.root, admin.UpdateAgentInput{ID: "bot", ReadOnly: new(true), Scopes: &[]string{"notes"}}))(t)
		assert.Equal(t, bot.Call("notes__put_note", `{}`).Outcome() == "ok", false, "a read-only agent wrote")
		entry := assert.OK(api.Agent(ctx, g.root, admin.AgentRef{ID: "bot"}))(t).Agent
		assert.Equal(t, entry.Owner, "olga", "what was left out")

		assert.OK(api.UpdateAgent(ctx, g.as("lead"), admin.UpdateAgentInput{ID: "bot", ReadOnly: new(false), Scopes: &[]string{}}))(t)
		bot.Call("notes__put_note", `{}`).Want(t, "ok")
		assert.Equal(t, len(assert.OK(api.Agent(ctx, g.root, admin.AgentRef{ID: "bot"}))(t).Agent.Scopes), 0, "scopes")

		assert.OK(api.AddTenant(ctx, g.root, admin.AddTenantInput{Tenant: config.Tenant{ID: "other", AllowServers: []string{"notes"}}}))(t)
		refused(api.UpdateAgent(ctx, g.as("lead"), admin.UpdateAgentInput{ID: "bot", Scopes: &[]string{"root"}}))(t, admin.ErrForbidden)
		refused(api.UpdateAgent(ctx, g.as("lead"), admin.UpdateAgentInput{ID: "bot", Tenant: new("other")}))(t, admin.ErrForbidden)
		moved := assert.OK(api.UpdateAgent(ctx, g.root, admin.UpdateAgentInput{ID: "bot", Tenant: new("other")}))(t)
		assert.Contains(t, strings.Join(moved.Warnings, "\n"), "its keys")
		refused(api.UpdateAgent(ctx, g.as("lead"), admin.UpdateAgentInput{ID: "bot", Tenant: new("acme")}))(t, admin.ErrNotFound)
		assert.OK(api.UpdateAgent(ctx, g.root, admin.UpdateAgentInput{ID: "bot", Tenant: new("acme")}))(t)
		assert.Equal(t, bot.Call("notes__get_note", `{}`).Status, 401, "the key of an agent that moved away and back")
	})
}

func TestATenantIsCorrectedAndRemoved(t *testing.T) {
	g, ctx := newGate(t), t.Context()
	bot := g.notes(notesServer(t, upstreamtest.Stateless), "operators: [{id: lead, role: admin, tenant: acme}]")
	assert.OK(api.UpdateTenant(ctx, g.root, admin.UpdateTenantInput{ID: "acme", RequireApproval: new(config.ApproveWrite)}))(t)
	bot.Call("notes__put_note", `{}`).Want(t, "approval_required")

	refused(api.UpdateTenant(ctx, g.root, admin.UpdateTenantInput{ID: "acme", RevokeTools: []string{"notes__get_note"}}))(t, admin.ErrNotFound, "whole server")
	assert.OK(api.RevokeServer(ctx, g.root, admin.GrantInput{Tenant: "acme", Server: "notes"}))(t)
	assert.OK(api.AllowTools(ctx, g.root, admin.AllowInput{Tools: []string{"notes__get_note"}, Tenant: "acme"}))(t)
	bot.Call("notes__get_note", `{}`).Want(t, "ok")
	assert.OK(api.UpdateTenant(ctx, g.root, admin.UpdateTenantInput{ID: "acme", RevokeTools: []string{"notes__get_note"}}))(t)
	bot.Call("notes__get_note", `{}`).Want(t, "-32602")

	acme := admin.EditRef{ID: "acme"}
	refused(api.RemoveTenant(ctx, g.root, acme))(t, admin.ErrConflict, "agent bot", "operator lead")
	assert.OK(api.RemoveAgent(ctx, g.root, admin.EditRef{ID: "bot"}))(t)
	assert.OK(api.RemoveOperator(ctx, g.root, admin.EditRef{ID: "lead"}))(t)
	assert.OK(api.RemoveTenant(ctx, g.root, acme))(t)
	refused(api.RemoveTenant(ctx, g.root, acme))(t, admin.ErrNotFound)
}

func TestWhatAnIssuerNamesIsNotRemoved(t *testing.T) {
	g, ctx := newGate(t), t.Context()
	g.notes(notesServer(t, upstreamtest.Stateless), "issuers: [{url: 'https://login.example.com', mappings: [{claim: groups, value: staff, tenant: acme, agent: bot}]}]")
	refused(api.RemoveAgent(ctx, g.root, admin.EditRef{ID: "bot"}))(t, admin.ErrInvalid, "issuer https://login.example.com", "another profile")
	refused(api.RemoveTenant(ctx, g.root, admin.EditRef{ID: "acme"}))(t, admin.ErrConflict, "issuer https://login.example.com")
}

func TestAnOperatorIsCorrectedAndRemoved(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g, ctx := watch(inner), t.Context()
		g.notes(notesServer(t, upstreamtest.Stateless), "operators: [{id: first, role: admin}, {id: second, role: auditor}]")
		signIn := func(id string) *api.Client {
			return g.with(assert.OK(api.CreateKey(ctx, g.root, admin.CreateKeyInput{Operator: id}))(t).Secret)
		}
		first, second := signIn("first"), signIn("second")
		assert.OK(api.DisableAdminToken(ctx, first))(t)

		refused(api.RemoveOperator(ctx, first, admin.EditRef{ID: "first"}))(t, admin.ErrConflict, "no admin could sign in")
		refused(api.UpdateOperator(ctx, first, admin.UpdateOperatorInput{ID: "first", Role: new(config.RoleAuditor)}))(t, admin.ErrConflict)
		refused(api.UpdateOperator(ctx, first, admin.UpdateOperatorInput{ID: "first", Tenant: new("acme")}))(t, admin.ErrConflict)

		assert.OK(api.UpdateOperator(ctx, first, admin.UpdateOperatorInput{ID: "second", Role: new(config.RoleAdmin)}))(t)
		assert.OK(api.RemoveOperator(ctx, second, admin.EditRef{ID: "first"}))(t)
		assert.OK(api.AddOperator(ctx, second, admin.AddOperatorInput{Operator: config.Operator{ID: "first", Role: config.RoleAdmin}}))(t)
		refused(api.WhoAmI(ctx, first))(t, admin.ErrUnauthenticated)
	})
}

func TestAnAgentsToolsLeaveOutTheWithheld(t *testing.T) {
	g, upstream := newGate(t), notesServer(t, upstreamtest.Stateless)
	g.notes(upstream, "")
	tools := func() int { return assert.OK(api.Agents(t.Context(), g.root, admin.AgentQuery{}))(t).Items[0].Tools }
	assert.Equal(t, tools(), 3, "tools")
	upstream.SetTools(definitions(`"required":["id"],`, "put_note")...)
	g.Discover("notes")
	assert.Equal(t, tools(), 0, "tools, with one changed and two missing")
}

func TestAllowPinsTheDefinitionThatWasSeen(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g, ctx, upstream := watch(inner), t.Context(), notesServer(t, upstreamtest.Stateless)
		bot := g.notes(upstream, "")
		advertise := func(required string) {
			upstream.SetTools(definitions(`"required":[`+required+`],`, "one", "two")...)
			g.Discover("notes")
		}
		preview := func() admin.AllowInput {
			in := admin.AllowInput{Server: "notes", All: true, EditOptions: admin.EditOptions{DryRun: true}}
			tools := assert.OK(api.AllowTools(ctx, g.root, in))(t).Tools
			return admin.AllowInput{Tools: each(tools, toolName), Seen: each(tools, func(t admin.Tool) string { return t.Digest })}
		}
		advertise(`"a"`)
		stale := preview()
		advertise(`"b"`)
		failure := refused(api.AllowTools(ctx, g.root, stale))(t, admin.ErrVersion, "notes__one and 1 more")
		assert.Contains(t, failure.Diff, "one as it was shown", "two as it is now", `-      "a"`, `+      "b"`)

		g.Clock.Advance(2 * store.RetiredFor)
		failure = refused(api.AllowTools(ctx, g.root, stale))(t, admin.ErrVersion)
		assert.Contains(t, failure.Diff, `+      "b"`)

		assert.OK(api.AllowTools(ctx, g.root, preview()))(t)
		assert.Equal(t, assert.OK(g.Fleet.Catalogs.Get(ctx, "notes"))(t).Tool("one").Pinned, true, "pinned before any discovery")
		advertise(`"c"`)
		bot.Call("notes__one", `{"c":1}`).Want(t, "definition_changed")
	})
}

func TestATenantThatIsAddedAgainInheritsNoCounts(t *testing.T) {
	g, ctx, upstream := newGate(t), t.Context(), notesServer(t, upstreamtest.Stateless)
	const lead = "operators: [{id: lead, role: admin, tenant: acme, key: '${lead}'}]"
	g.notes(upstream, lead).Call("notes__get_note", `{}`).Want(t, "ok")
	g.Settle()
	seen := func() (calls int, last string) {
		rollups := assert.OK(api.Rollups(ctx, g.as("lead"), admin.RollupQuery{}))(t)
		return rollups.Sum().Total.Calls, assert.OK(api.Tool(ctx, g.as("lead"), admin.ToolRef{Name: "notes__get_note"}))(t).Tool.LastCall.Call
	}
	if calls, last := seen(); calls != 1 || last == "" {
		t.Fatalf("the first tenant sees %d calls, the last being %q", calls, last)
	}
	g.Clock.Advance(time.Minute)
	g.apply("servers: [{id: notes, url: %s, network: private}]", upstream.URL)
	g.apply(notesFile, upstream.URL, lead)
	if calls, last := seen(); calls != 0 || last != "" {
		t.Errorf("the second tenant sees %d calls, the last being %q", calls, last)
	}
}

func TestAKeyIsMadeOnlyForTheHolderThatWasSeen(t *testing.T) {
	g := newGate(t)
	g.notes(notesServer(t, upstreamtest.Stateless), "operators: [{id: guest, role: auditor}]")
	seen := g.version()
	assert.OK(api.UpdateOperator(t.Context(), g.root, admin.UpdateOperatorInput{ID: "guest", Role: new(config.RoleAdmin)}))(t)
	refused(api.CreateKey(t.Context(), g.root, admin.CreateKeyInput{Operator: "guest", IfVersion: &seen}))(t, admin.ErrVersion)
}

func TestStatusShowsAFaultOfTheGatewaysOwn(t *testing.T) {
	g := newGate(t)
	g.notes(notesServer(t, upstreamtest.Stateless), "")
	problems := func() []health.Problem { return assert.OK(api.Status(t.Context(), g.root))(t).Problems }
	g.Fleet.Enqueue = func(context.Context, ...fleet.Job) error { return errors.New("the queue is down") }
	assert.Equal(t, g.Fleet.Tick(t.Context()) != nil, true, "the tick failed")
	assert.Contains(t, string(wire.MustMarshal(problems())), `"kind":"checks"`, "the queue is down")
	g.Fleet.Enqueue = g.Enqueue
	assert.NoError(t, g.Fleet.Tick(t.Context()))
	assert.Equal(t, len(problems()), 0, "problems once it is mended")
}

func TestStatusShowsAFailedFilterForFiveMinutes(t *testing.T) {
	g := newGate(t)
	problems := func() []health.Problem { return assert.OK(api.Status(t.Context(), g.root))(t).Problems }
	g.Fleet.NoteFilterFault(t.Context(), "dlp", errors.New("its service did not answer"))
	assert.Contains(t, string(wire.MustMarshal(problems())), `"kind":"filter"`, "the filter dlp: its service did not answer")
	g.Clock.Advance(6 * time.Minute)
	assert.Equal(t, len(problems()), 0, "problems once it has stopped failing")
}
