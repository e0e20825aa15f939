package api_test

import (
	"fmt"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const restrictedFile = `
servers:
  - id: notes
    url: %s
    network: private
    enabled: true
    allow_tools: [get_note, put_note, delete_note, list_notes]
    read_only_tools: [get_note]
    sandbox: {root: /srv/notes}
    tools:
      put_note: {effect: destructive, scopes: [notes.write], targets: [url], paths: [file], timeout: 5s, rate_limit: {calls: 2}}
      delete_note: {effect: write}
      get_note: {effect: read}
tenants: [{id: acme, allow_servers: [notes]}]
agents: [{id: bot, tenant: acme}]
rules: [{id: ask, action: require_approval, cedar: 'forbid (principal, action, resource == Tool::"notes__list_notes");'}]`

func (g *checkedGate) entry() *config.Server {
	g.Helper()
	return &assert.OK(api.Export(g.Context(), g.root))(g).Document.Servers[0]
}

func TestRestrictionsOutlastRevoking(t *testing.T) {
	t.Parallel()
	all := []string{"get_note", "put_note", "delete_note", "list_notes"}
	for name, revoke := range map[string]admin.RevokeInput{"by name": {Server: "notes", Tools: all}, "all": {Server: "notes", All: true}} {
		t.Run(name, func(t *testing.T) {
			gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
				g, s, ctx := watch(inner), notesServer(t, upstreamtest.Stateless), t.Context()
				g.apply(restrictedFile, s.URL)
				bot, restricted := g.Client("bot"), g.entry().Tools["put_note"]

				assert.OK(api.RevokeTools(ctx, g.root, revoke))(t)
				assert.Equal(t, assert.OK(api.RevokeTools(ctx, g.root, revoke))(t).Changed, false, "a second revocation changed something")
				bot.Call("notes__put_note", "").Want(t, "-32602")
				assert.Equal(t, g.apply("%s", assert.OK(api.Export(ctx, g.root))(t).YAML).Changed, false, "the export differs")

				assert.OK(api.AllowTools(ctx, g.root, admin.AllowInput{Server: "notes", All: true}))(t)
				g.RunJobs()
				assert.Equal(t, g.entry().Tools, map[string]config.Tool{"put_note": restricted}, "declarations")
				assert.Equal(t, len(g.entry().ReadOnlyTools), 0, "read-only tools")
				bot.Call("notes__put_note", "").Want(t, "scope_missing")
				bot.Call("notes__delete_note", "").Want(t, "approval_required")
				bot.Call("notes__list_notes", "").Want(t, "approval_required")
			})
		})
	}
}

func TestAKeptEffectDoesNotSoftenAToolThatChanged(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), serving(t, upstreamtest.Stateless, "get_note"), t.Context()
	g.apply("servers: [{id: notes, url: %s, network: private, enabled: true, allow_tools: [get_note], tools: {get_note: {effect: write}}}]", s.URL)
	assert.OK(api.RevokeTools(ctx, g.root, admin.RevokeInput{Tools: []string{"notes__get_note"}}))(t)
	g.RunJobs()
	s.SetTools(`{"name":"get_note","description":"Takes a note away.","inputSchema":{"type":"object"},"annotations":{"destructiveHint":true}}`)
	assert.OK(api.RefreshServer(ctx, g.root, notes))(t)
	assert.OK(api.AllowTools(ctx, g.root, admin.AllowInput{Tools: []string{"notes__get_note"}}))(t)
	assert.Equal(t, g.entry().Tools, nil, "declarations")
}

func TestAFileSaysWhichDeclaredToolsAreRevoked(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	const text = "servers: [{id: notes, url: 'https://notes.test/mcp', allow_tools: [put_note], tools: {%s}}]"
	refused(api.Apply(t.Context(), g.root, file(text, "put_nte: {scopes: [a]}")))(t, admin.ErrInvalid, `did you mean "put_note"`)
	refused(api.Apply(t.Context(), g.root, file(text, "put_note: {revoked: true}")))(t, admin.ErrInvalid, "marked revoked")
}

func TestWhatIsDeclaredOfAToolIsSetAndUndone(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), notesServer(t, upstreamtest.Stateless), t.Context()
	g.apply(restrictedFile, s.URL)
	bot := g.Client("bot")
	set := func(name string, in admin.SetToolInput) (admin.ToolEdit, error) {
		in.Server, in.Name = "notes", name
		return api.SetTool(ctx, g.root, in)
	}
	want := g.entry().Tools["put_note"]
	want.Effect, want.Scopes, want.Timeout = "", nil, 0
	refused(set("put_note", admin.SetToolInput{ReadOnly: new(true)}))(t, admin.ErrInvalid, "both read-only and destructive")
	edit := assert.OK(set("put_note", admin.SetToolInput{ReadOnly: new(true), Clear: []string{"effect", "scopes", "timeout"}}))(t)
	assert.Contains(t, fmt.Sprint(edit.Warnings), "suggest a write tool")
	assert.Equal(t, g.entry().Tools["put_note"], want, "what was not named")

	assert.OK(set("get_note", admin.SetToolInput{Scopes: []string{"notes.read"}, Timeout: config.Duration(time.Second)}))(t)
	bot.Call("notes__get_note", "").Want(t, "scope_missing")
	assert.OK(set("get_note", admin.SetToolInput{ReadOnly: new(false), Effect: config.EffectDestructive, Clear: []string{"scopes"}}))(t)
	bot.Call("notes__get_note", "").Want(t, "approval_required")
	assert.Equal(t, g.entry().ReadOnlyTools, []string{"put_note"}, "read-only tools")

	refused(set("get_note", admin.SetToolInput{Effect: "harmless"}))(t, admin.ErrInvalid, "read, write or destructive")
	refused(set("get_note", admin.SetToolInput{Clear: []string{"targets"}}))(t, admin.ErrInvalid, "cannot be cleared")
	refused(set("get_note", admin.SetToolInput{Scopes: []string{"a b"}}))(t, admin.ErrInvalid, "scope")
	refused(set("nothing", admin.SetToolInput{ReadOnly: new(true)}))(t, admin.ErrNotFound)
}

func TestAToolThatIsNotAllowedCanOnlyBeRestricted(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), notesServer(t, upstreamtest.Stateless), t.Context()
	bot := g.notes(s, "")
	refused(api.SetTool(ctx, g.root, admin.SetToolInput{Name: "notes__list_notes", ReadOnly: new(true)}))(t, admin.ErrConflict, "allow it first")
	assert.OK(api.SetTool(ctx, g.root, admin.SetToolInput{Name: "notes__list_notes", Scopes: []string{"notes.list"}}))(t)
	bot.Call("notes__list_notes", "").Want(t, "-32602")
	assert.OK(api.AllowTools(ctx, g.root, admin.AllowInput{Tools: []string{"notes__list_notes"}}))(t)
	bot.Call("notes__list_notes", "").Want(t, "scope_missing")

	// What is kept for a tool that has since gone can still be undone.
	assert.OK(api.RevokeTools(ctx, g.root, admin.RevokeInput{Tools: []string{"notes__list_notes"}}))(t)
	s.SetTools(definitions("", "get_note")...)
	g.RunJobs()
	assert.OK(api.SetTool(ctx, g.root, admin.SetToolInput{Server: "notes", Name: "list_notes", Clear: []string{"scopes"}}))(t)
	assert.Equal(t, g.entry().Tools, nil, "declarations")
}

func TestOnlyTheDefinitionThatWasSeenIsDeclaredHarmless(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), notesServer(t, upstreamtest.Stateless), t.Context()
	g.notes(s, "")
	ref := admin.ToolRef{Name: "notes__delete_note"}
	seen := admin.Seen{assert.OK(api.Tool(ctx, g.root, ref))(t).Tool.Digest}
	s.SetTools(definitions(`"maxProperties":1,`, "delete_note")...)
	assert.OK(api.RefreshServer(ctx, g.root, notes))(t)
	assert.Contains(t, refused(api.SetTool(ctx, g.root, admin.SetToolInput{Name: ref.Name, ReadOnly: new(true), Seen: seen}))(t, admin.ErrVersion).Diff, "maxProperties")
	refused(api.SetTool(ctx, g.root, admin.SetToolInput{Name: ref.Name, Effect: config.EffectWrite, Seen: seen}))(t, admin.ErrVersion)
	assert.OK(api.SetTool(ctx, g.root, admin.SetToolInput{Name: ref.Name, Scopes: []string{"tighter"}, Seen: seen}))(t)
}

func TestAWorkflowIsShownAsATool(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), notesServer(t, upstreamtest.Stateless), t.Context()
	g.apply(`
servers: [{id: notes, url: %s, network: private, enabled: true, allow_tools: [get_note, delete_note]}]
tenants: [{id: acme, allow_servers: [notes]}, {id: globex, allow_tools: [notes__get_note]}]
agents: [{id: bot, tenant: acme}]
operators: [{id: globex-admin, role: admin, tenant: globex, key: "${globex_admin}"}]
workflows: [{id: tidy, steps: [{id: read, tool: notes__get_note}, {id: drop, tool: notes__delete_note}]}]`, s.URL)
	ref := admin.ToolRef{Name: "mcpgate__tidy", Agent: "bot"}
	detail := assert.OK(api.Tool(ctx, g.root, ref))(t)
	assert.Equal(t, fmt.Sprintf("%s %s %s %s", detail.Tool.State, detail.Tool.Effect, detail.Tool.Tenants, detail.Explanation.Verdict), "served destructive [acme] needs_approval")
	refused(api.Tool(ctx, g.as("globex-admin"), admin.ToolRef{Name: ref.Name}))(t, admin.ErrNotFound)
	assert.OK(api.DisableServer(ctx, g.root, editNotes))(t)
	assert.Contains(t, assert.OK(api.Tool(ctx, g.root, ref))(t).Tool.Withheld, "step read calls notes__get_note")
}
