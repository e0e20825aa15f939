package api_test

import (
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet/registry"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/upstreamtest"
)

const containedFile = `
servers:
  - id: mail
    url: %s
    network: private
    origin: registry:mail
    enabled: true
    untrusted: true
    filters: [secret, email]
    argument_filters: [card]
    allow_tools: [draft, send, fetch, look]
    read_only_tools: [fetch, look]
    tools:
      draft: {untrusted: false, destinations: [], skip_filters: [email]}
      send: {destinations: [to], filters: [iban], argument_filters: [ssn]}
      fetch: {untrusted: true, destinations: [url]}
      look: {destinations: []}
tenants:
  - {id: acme, allow_servers: [mail], after_untrusted: forbid, trusted_destinations: ["@acme.com"], mark_ttl: 2h, audit_payloads: none}
agents:
  - {id: batch, tenant: acme, mark_scope: run}
  - {id: chat, tenant: acme}
operators:
  - {id: limited, role: admin, tenant: acme, key: "${limited}"}`

func newContained(t *testing.T) *checkedGate {
	g := newGate(t)
	g.apply(containedFile, serving(t, upstreamtest.Stateless, "draft", "send", "fetch", "look", "spare").URL)
	return g
}

func (g *checkedGate) document() *config.Document {
	return assert.OK(api.Export(g.Context(), g.root))(g).Document
}

func TestNoOtherEditChangesContainment(t *testing.T) {
	g := newContained(t)
	ctx, c, want := t.Context(), g.root, g.document()
	server, ref, grant := want.Servers[0], admin.EditRef{ID: "mail"}, admin.GrantInput{Tenant: "acme", Server: "mail"}
	list := admin.Allowlist{Server: "mail", AllowTools: server.AllowTools, ReadOnlyTools: server.ReadOnlyTools, Tools: map[string]config.Tool{}}
	for _, name := range server.AllowTools {
		list.Tools[name] = config.Tool{Timeout: config.Duration(time.Second)}
	}
	assert.OK(api.ReplaceAllowlists(ctx, c, admin.ReplaceAllowlistsInput{Allowlists: []admin.Allowlist{list}}))(t)
	for _, name := range server.AllowTools {
		assert.OK(api.SetTool(ctx, c, admin.SetToolInput{Server: "mail", Name: name, Clear: []string{"effect", "scopes", "timeout", "description"}}))(t)
	}
	assert.OK(api.AllowTools(ctx, c, admin.AllowInput{Server: "mail", All: true}))(t)
	assert.OK(api.RevokeTools(ctx, c, admin.RevokeInput{Tools: []string{"mail__spare"}}))(t)
	assert.OK(api.DisableServer(ctx, c, ref))(t)
	assert.OK(api.EnableServer(ctx, c, ref))(t)
	assert.OK(api.RevokeServer(ctx, c, grant))(t)
	assert.OK(api.GrantServer(ctx, c, grant))(t)
	assert.OK(api.UpdateServer(ctx, c, admin.UpdateServerInput{ID: "mail", Description: "Mail", Clear: []string{"auth", "session"}}))(t)
	assert.OK(api.UpdateTenant(ctx, c, admin.UpdateTenantInput{ID: "acme", Description: new("Acme")}))(t)
	assert.OK(api.UpdateAgent(ctx, g.as("limited"), admin.UpdateAgentInput{ID: "batch", Description: new("Nightly")}))(t)
	moved := config.Server{ID: "mail", URL: server.URL + "/v2", Origin: server.Origin}
	assert.OK(api.Sync(ctx, c, admin.SyncInput{Proposals: []registry.Proposal{{Change: registry.Move, Server: moved, OldURL: server.URL}}}))(t)

	want.Servers[0].Description, want.Servers[0].URL, want.Tenants[0].Description, want.Agents[0].Description = "Mail", moved.URL, "Acme", "Nightly"
	assert.Equal(t, g.document(), want)
	assert.Equal(t, want.Servers[0].Tools["draft"], config.Tool{Untrusted: new(false), Destinations: config.Destinations{}, SkipFilters: []string{"email"}})
}

func TestExemptionsEndWithARevocation(t *testing.T) {
	for name, revoke := range map[string]func(*checkedGate){
		"revoke": func(g *checkedGate) {
			assert.OK(api.RevokeTools(g.Context(), g.root, admin.RevokeInput{Server: "mail", All: true}))(g)
		},
		"replace": func(g *checkedGate) {
			assert.OK(api.ReplaceAllowlists(g.Context(), g.root, admin.ReplaceAllowlistsInput{Allowlists: []admin.Allowlist{{Server: "mail"}}}))(g)
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newContained(t)
			revoke(g)
			for _, in := range []admin.SetToolInput{{Untrusted: new(false)}, {Destinations: config.Destinations{}}, {Destinations: config.Destinations{"to"}}, {SkipFilters: &[]string{"email"}}} {
				in.Name = "mail__send"
				refused(api.SetTool(t.Context(), g.root, in))(t, admin.ErrConflict, "can only be restricted")
			}
			assert.OK(api.SetTool(t.Context(), g.root, admin.SetToolInput{Name: "mail__fetch", Filters: &[]string{"card"}}))(t)
			assert.OK(api.AllowTools(t.Context(), g.root, admin.AllowInput{Server: "mail", All: true}))(t)
			assert.Equal(t, g.document().Servers[0].Tools, map[string]config.Tool{
				"send":  {Filters: []string{"iban"}, ArgumentFilters: []string{"ssn"}},
				"fetch": {Untrusted: new(true), Destinations: config.Destinations{"url"}, Filters: []string{"card"}},
			})
		})
	}
}

func TestAnExemptionNamesTheDefinitionThatWasSeen(t *testing.T) {
	g := newContained(t)
	in := admin.SetToolInput{Name: "mail__send", Destinations: config.Destinations{}, Seen: admin.Seen{"an earlier one"}}
	refused(api.SetTool(t.Context(), g.root, in))(t, admin.ErrVersion)
	in.Destinations, in.Untrusted = nil, new(true)
	assert.OK(api.SetTool(t.Context(), g.root, in))(t)
}

func TestALimitedAdminCannotLoosenContainment(t *testing.T) {
	g := newContained(t)
	ctx, limited, perRun := t.Context(), g.as("limited"), config.MarkRun
	refused(api.UpdateAgent(ctx, limited, admin.UpdateAgentInput{ID: "chat", MarkScope: &perRun}))(t, admin.ErrForbidden, "scoped to runs")
	refused(api.AddAgent(ctx, limited, admin.AddAgentInput{Agent: config.Agent{ID: "new", MarkScope: perRun}}))(t, admin.ErrForbidden, "scoped to runs")
	refused(api.UpdateAgent(ctx, limited, admin.UpdateAgentInput{ID: "chat", MarkScope: new(config.MarkScope("Run"))}))(t, admin.ErrInvalid)
	refused(api.UpdateTenant(ctx, limited, admin.UpdateTenantInput{ID: "acme", AfterUntrusted: new(config.ContainAllow)}))(t, admin.ErrForbidden)
	refused(api.UpdateTenant(ctx, g.root, admin.UpdateTenantInput{ID: "acme", AfterUntrusted: new(config.Containment("deny"))}))(t, admin.ErrInvalid)
	assert.OK(api.UpdateAgent(ctx, limited, admin.UpdateAgentInput{ID: "batch", MarkScope: new(config.MarkCaller)}))(t)
	refused(api.UpdateAgent(ctx, limited, admin.UpdateAgentInput{ID: "batch", MarkScope: &perRun}))(t, admin.ErrForbidden)
	assert.OK(api.UpdateAgent(ctx, g.root, admin.UpdateAgentInput{ID: "batch", MarkScope: &perRun}))(t)
}
