package api_test

import (
	"testing"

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
