package api_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/fleet/registry"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/credential"
	"mcpgate/internal/upstream/oauth/oauthtest"
	"mcpgate/internal/upstream/upstreamtest"
)

var (
	notes     = admin.Ref{ID: "notes"}
	editNotes = admin.EditRef{ID: "notes"}
)

func TestFromAnEmptyGatewayToACall(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g, s, ctx := watch(inner), notesServer(t, upstreamtest.Stateful), t.Context()
		added := assert.OK(api.AddServers(ctx, g.root, admin.AddServersInput{Servers: []config.Server{s.Config("notes")}}))(t)
		assert.Contains(t, fmt.Sprint(added.Warnings), "arrives disabled")
		reads := admin.AllowInput{Server: "notes", Effect: config.EffectRead, ReadOnly: true, EditOptions: admin.EditOptions{DryRun: true}}
		refused(api.AllowTools(ctx, g.root, reads))(t, admin.ErrConflict, "servers test notes")
		refused(api.RefreshServer(ctx, g.root, notes))(t, admin.ErrConflict)
		assert.Equal(t, g.RunJobs()+s.Connections(), 0, "jobs and connections after add")

		assert.Equal(t, len(assert.OK(api.TestServer(ctx, g.root, notes))(t).Tools), 4, "tools found")
		assert.Equal(t, s.Count("tools/call")+s.Sessions(), 0, "calls and sessions after test")
		assert.Equal(t, assert.OK(api.ServerState(ctx, g.root, notes))(t).State, fleet.Stopped, "state after test")

		preview := assert.OK(api.AllowTools(ctx, g.root, reads))(t)
		assert.Equal(t, each(preview.Tools, toolName), []string{"notes__get_note", "notes__list_notes"}, "preview")
		assert.Contains(t, fmt.Sprint(preview.Warnings), "no tenant can see notes__get_note, notes__list_notes", "servers enable notes")
		assert.Equal(t, g.version(), added.Version, "version after the preview")

		assert.OK(api.AddTenant(ctx, g.root, admin.AddTenantInput{Tenant: config.Tenant{ID: "acme"}}))(t)
		assert.OK(api.AddAgent(ctx, g.root, admin.AddAgentInput{Agent: config.Agent{ID: "bot", Tenant: "acme"}}))(t)
		reads.DryRun, reads.Tenant = false, "acme"
		assert.NotContains(t, fmt.Sprint(assert.OK(api.AllowTools(ctx, g.root, reads))(t).Warnings), "no tenant")
		bot := gatetest.NewClient(t, g.URL, assert.OK(api.CreateKey(ctx, g.root, admin.CreateKeyInput{Agent: "bot"}))(t).Secret)
		bot.Call("notes__get_note", "").Want(t, "-32602")

		// Names were allowed, not an effect, so a later read stays off.
		s.SetTools(definitions("", "get_note", "list_notes", "get_secrets")...)
		assert.Equal(t, assert.OK(api.EnableServer(ctx, g.root, editNotes))(t).Discoveries, []string{"notes"}, "queued")
		g.RunJobs()
		bot.Call("notes__get_note", "").Want(t, "ok")
		bot.Call("notes__get_secrets", "").Want(t, "-32602")
		detail := assert.OK(api.Server(ctx, g.root, notes))(t)
		assert.Equal(t, fmt.Sprint(detail.Server.EnabledBy, detail.Server.Tenants, detail.Entry.ReadOnlyTools), "admin[acme] [get_note list_notes]", "detail")
		assert.Equal(t, detail.Tools[0].LastCall.Outcome, "ok", "last call")
	})
}

func TestBadEditsAreRefused(t *testing.T) {
	t.Parallel()
	g, s := newGate(t), notesServer(t, upstreamtest.Stateless)
	g.notes(s, "skills: [{id: tidy, tools: [notes__delete_note]}]")
	add := func(change func(*config.Server)) admin.AddServersInput {
		servers := []config.Server{s.Config("good"), s.Config("bad")}
		change(&servers[1])
		return admin.AddServersInput{Servers: servers}
	}
	for _, c := range []struct {
		operation string
		in        any
		code      admin.Code
		says      string
	}{
		{"AddServers", admin.AddServersInput{}, admin.ErrInvalid, "at least one"},
		{"AddServers", add(func(s *config.Server) { s.ID = "notes" }), admin.ErrConflict, "already"},
		{"AddServers", add(func(s *config.Server) { s.ID = "good" }), admin.ErrInvalid, "earlier entry"},
		{"AddServers", add(func(s *config.Server) { s.ID = "" }), admin.ErrInvalid, "required"},
		{"AddServers", add(func(s *config.Server) { s.Network = "" }), admin.ErrInvalid, "private"},
		{"AddServers", add(func(s *config.Server) { s.Transport = "pigeon" }), admin.ErrInvalid, "transport"},
		{"AddServers", add(func(s *config.Server) { s.MaxResponseBytes = -1 }), admin.ErrInvalid, "max_response_bytes"},
		{"AddServers", add(func(s *config.Server) { s.Headers = map[string]string{"X-Api-Key": "hunter2-hunter2"} }), admin.ErrInvalid, "secret"},
		{"UpdateServer", admin.UpdateServerInput{ID: "notes", URL: "http://me:hunter2@127.0.0.1:1/mcp"}, admin.ErrInvalid, "url"},
		{"EnableServer", admin.EditRef{ID: "nothing"}, admin.ErrNotFound, "servers list"},
		{"RemoveServer", editNotes, admin.ErrConflict, "skill tidy needs notes__delete_note"},
		{"RevokeTools", admin.RevokeInput{Tools: []string{"notes__delete_note"}}, admin.ErrConflict, "skill tidy"},
		{"RevokeTools", admin.RevokeInput{All: true}, admin.ErrInvalid, "name the tools"},
		{"AllowTools", admin.AllowInput{Server: "notes", Tools: []string{"list_notes", "*"}}, admin.ErrNotFound, "no tool"},
		{"AllowTools", admin.AllowInput{Server: "notes", All: true, Tools: []string{"list_notes"}}, admin.ErrInvalid, "or else"},
		{"AllowTools", admin.AllowInput{Server: "notes", Effect: "harmless"}, admin.ErrInvalid, "read, write or destructive"},
		{"AllowTools", admin.AllowInput{Server: "notes", All: true, Tenant: "nobody"}, admin.ErrNotFound, "tenant"},
		{"AddTenant", admin.AddTenantInput{Tenant: config.Tenant{ID: "t", RequireApproval: "never"}}, admin.ErrInvalid, "require_approval"},
		{"AddAgent", admin.AddAgentInput{Agent: config.Agent{ID: "a", Tenant: "nobody"}}, admin.ErrInvalid, "nobody"},
		{"AddAgent", admin.AddAgentInput{Agent: config.Agent{ID: "a", Tenant: "acme", Key: "hunter2"}}, admin.ErrInvalid, "keys create"},
		{"AddOperator", admin.AddOperatorInput{Operator: config.Operator{ID: "o", Role: "root"}}, admin.ErrInvalid, "role"},
		{"StartLogin", notes, admin.ErrConflict, "authorization-code"},
		{"Sync", admin.SyncInput{Proposals: []registry.Proposal{{Change: registry.Remove, Server: config.Server{ID: "notes"}}}}, admin.ErrConflict, "compare again"},
	} {
		t.Run(c.operation+" "+c.says, func(t *testing.T) { refused(0, invoke(t, g.root, c.operation, c.in))(t, c.code, c.says) })
	}
	assert.Equal(t, g.version(), 1, "version")
	assert.OK(api.Records(t.Context(), g.root, admin.RecordQuery{}))(t)
	assert.NotContains(t, g.heard()+g.Logs(), "hunter2")
}

func TestAllowingAllLeavesOutWhatCannotBeNamed(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), upstreamtest.New(t, upstreamtest.Stateless), t.Context()
	s.SetTools(append(definitions("", "files/read.all", "get_*", "get_note", "put_note", "delete_note"), `{"name":"broken","inputSchema":{"type":"int"}}`)...)
	bot := g.notes(s, "")
	all := assert.OK(api.AllowTools(ctx, g.root, admin.AllowInput{Server: "notes", All: true}))(t)
	assert.Equal(t, each(all.Tools, func(t admin.Tool) string { return t.Original }), []string{"delete_note", "files/read.all", "get_note", "put_note"}, "allowed")
	assert.Contains(t, fmt.Sprint(all.Warnings), "notes__broken was left out", "wildcard")
	g.RunJobs()

	public := assert.OK(api.Tool(ctx, g.root, admin.ToolRef{Server: "notes", Name: "files/read.all"}))(t).Tool.Name
	bot.Call(public, "").Want(t, "ok")
	assert.OK(api.RevokeTools(ctx, g.root, admin.RevokeInput{Tools: []string{public}}))(t)
	bot.Call(public, "").Want(t, "-32602")
}

func TestAcceptTakesExactlyTheVersionShown(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), notesServer(t, upstreamtest.Stateless), t.Context()
	bot := g.notes(s, "")
	shown := func(getNote string) map[string]string {
		s.SetTools(slices.Concat(definitions(getNote, "get_note"), definitions(`"maxProperties":1,`, "put_note"), definitions("", "delete_note"))...)
		assert.OK(api.RefreshServer(ctx, g.root, notes))(t)
		digests := map[string]string{}
		for _, change := range assert.OK(api.Server(ctx, g.root, notes))(t).Changes {
			assert.Contains(t, change.Diff, "maxProperties")
			digests[change.Original] = change.Digest
		}
		return digests
	}
	earlier, latest := shown(`"maxProperties":2,`), shown(`"maxProperties":3,`)
	refused(api.AcceptTools(ctx, g.root, admin.AcceptInput{Server: "notes", Digests: earlier}))(t, admin.ErrConflict)
	refused(api.AcceptTools(ctx, g.root, admin.AcceptInput{Server: "notes"}))(t, admin.ErrInvalid)
	bot.Call("notes__put_note", "").Want(t, "definition_changed")
	explained := assert.OK(api.Tool(ctx, g.root, admin.ToolRef{Name: "notes__get_note", Agent: "bot"}))(t)
	assert.Equal(t, fmt.Sprintf("%s %s", explained.Tool.State, explained.Explanation.Verdict), "changed refused", "state and verdict")

	assert.OK(api.AcceptTools(ctx, g.root, admin.AcceptInput{Server: "notes", Digests: map[string]string{"get_note": explained.Change.Digest}}))(t)
	assert.Contains(t, g.lastChange().Summary, latest["get_note"])
	bot.Call("notes__get_note", "").Want(t, "ok")
	bot.Call("notes__put_note", "").Want(t, "definition_changed")
}

func TestAServerThatLeavesHasItsSessionsEnded(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*checkedGate) error{
		"disable": func(g *checkedGate) error { return invoke(g, g.root, "DisableServer", editNotes) },
		"remove":  func(g *checkedGate) error { return invoke(g, g.root, "RemoveServer", editNotes) },
		"apply": func(g *checkedGate) error {
			return invoke(g, g.root, "Apply", file("tenants: [{id: acme}]\nagents: [{id: bot, tenant: acme}]"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, s := newGate(t), notesServer(t, upstreamtest.Stateful)
			bot := g.notes(s, "")
			bot.Call("notes__get_note", "").Want(t, "ok")
			assert.Equal(t, s.Sessions(), 2, "sessions of discovery and the agent")
			assert.OK(0, leave(g))(t)
			assert.Equal(t, s.Sessions(), 0, "sessions afterwards")
			bot.Call("notes__get_note", "").Want(t, "-32602")
		})
	}
}

func TestTokensEndWithTheirServerOrAgent(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), serving(t, upstreamtest.Stateful, "get_mail"), t.Context()
	provider := oauthtest.Start(t, g.Clock.Now)
	const text = `
servers: [{id: mail, url: '%s', network: private, enabled: true, allow_tools: [get_mail], auth: {type: authorization-code, per_user: true}}]
tenants: [{id: acme, allow_servers: [mail]}]
agents: [{id: stays, tenant: acme}, {id: leaves, tenant: acme}]`
	g.apply(text, protect(t, provider, s))
	mail := admin.Ref{ID: "mail"}
	assert.Equal(t, assert.OK(api.Status(ctx, g.root))(t).Servers[0].Credential.Remedy, "mcpgate servers login mail", "remedy")
	refused(api.TestServer(ctx, g.root, mail))(t, admin.ErrUpstream, "mcpgate servers login mail")
	login := assert.OK(api.Login(ctx, g.root, admin.Ref{ID: g.logIn("mail")}))(t)
	assert.Equal(t, fmt.Sprint(login.Operator, login.Link), "admin", "login")
	g.connect(g.Client("stays"), "mail__get_mail")
	g.connect(g.Client("leaves"), "mail__get_mail")
	holders := func() []string {
		return slices.Sorted(slices.Values(each(assert.OK(api.Tokens(ctx, g.root, admin.ServerQuery{}))(t).Items, func(t credential.Token) string { return "/" + t.Agent })))
	}
	assert.Equal(t, fmt.Sprint(holders(), provider.Live()), "[/ /leaves /stays] 3", "tokens")

	assert.OK(api.RemoveAgent(ctx, g.root, admin.EditRef{ID: "leaves"}))(t)
	assert.Equal(t, fmt.Sprint(holders(), provider.Live()), "[/ /stays] 2", "tokens without the agent")

	entry := assert.OK(api.Export(ctx, g.root))(t).Document.Servers
	removed := assert.OK(api.RemoveServer(ctx, g.root, admin.EditRef{ID: "mail"}))(t)
	assert.Equal(t, removed.Warnings, []string{"tenant acme loses its grant of server mail"}, "warnings")
	assert.Equal(t, fmt.Sprint(holders(), provider.Live()), "[] 0", "tokens without the server")

	assert.OK(api.AddServers(ctx, g.root, admin.AddServersInput{Servers: entry}))(t)
	again := assert.OK(api.Server(ctx, g.root, mail))(t)
	assert.Equal(t, fmt.Sprint(again.Protocol, again.Server.Tenants, again.Server.Credential.OK), "<nil> [] false", "what a namesake inherits")
}

func TestStatusFollowsAFailingServer(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), notesServer(t, upstreamtest.Stateless), t.Context()
	bot := g.notes(s, "")
	healthy := assert.OK(api.Status(ctx, g.root))(t).Servers[0]
	assert.Equal(t, fmt.Sprintf("%s %v %v", healthy.State, healthy.Tools, healthy.LastDiscovery.IsZero()), "ready {4 3 3 [] [] [] [] [] []} false", "healthy")

	s.Intercept(func(c *upstreamtest.Call) bool { c.Status(http.StatusBadGateway, "down"); return true })
	refused(api.RefreshServer(ctx, g.root, notes))(t, admin.ErrUpstream, "transport")
	assert.Equal(t, assert.OK(api.Discoveries(ctx, g.root, admin.DiscoveryQuery{}))(t).Items[0].State, admin.DiscoveryPending, "before the retries")
	g.RunJobs()
	failing := assert.OK(api.Status(ctx, g.root))(t).Servers[0]
	assert.Equal(t, fmt.Sprintf("%s %s %d", failing.State, failing.LastError.Kind, failing.Tools.Served), "degraded transport 0", "failing")
	assert.Equal(t, assert.OK(api.Discoveries(ctx, g.root, admin.DiscoveryQuery{}))(t).Items[0].State, admin.DiscoveryFailed, "discovery")
	assert.Equal(t, len(assert.OK(api.Events(ctx, g.root, admin.EventQuery{Server: "notes", Type: event.DiscoveryFailed}))(t).Items), 1, "events")

	s.Intercept(nil)
	assert.OK(api.RefreshServer(ctx, g.root, notes))(t)
	s.Intercept(func(c *upstreamtest.Call) bool { c.Status(http.StatusServiceUnavailable, "down"); return true })
	for range 5 {
		bot.Call("notes__get_note", "")
	}
	connector := assert.OK(api.Connector(ctx, g.root, notes))(t)
	assert.Equal(t, fmt.Sprintf("%s %s %s", connector.Network, connector.Limits.Timeout, connector.Breaker.Phase), "private 45s open", "connector")
	refused(api.RefreshServer(ctx, g.root, notes))(t, admin.ErrConflict, "servers reset notes")

	s.Intercept(nil)
	assert.Equal(t, assert.OK(api.ResetServer(ctx, g.root, notes))(t).Breaker.Phase, breaker.Closed, "breaker after reset")
	bot.Call("notes__get_note", "").Want(t, "ok")
}

func TestSyncMakesAllOfItsProposalsOrNone(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), notesServer(t, upstreamtest.Stateless), t.Context()
	listed := s.Config("listed")
	listed.Origin, listed.AllowTools = "registry:listed", []string{"delete_note"}
	sync := func(changes ...registry.Change) (admin.Edit, error) {
		return api.Sync(ctx, g.root, admin.SyncInput{Proposals: each(changes, func(c registry.Change) registry.Proposal { return registry.Proposal{Change: c, Server: listed} })})
	}
	refused(sync(registry.Add, registry.Move))(t, admin.ErrConflict)
	assert.Equal(t, assert.OK(sync(registry.Add))(t).Version, 1, "version")
	entry := assert.OK(api.Export(ctx, g.root))(t).Document.Servers[0]
	assert.Equal(t, fmt.Sprint(entry.Enabled, entry.AllowTools, g.RunJobs(), s.Connections()), "false [] 0 0", "what was added")

	assert.OK(api.AddTenant(ctx, g.root, admin.AddTenantInput{Tenant: config.Tenant{ID: "acme", AllowServers: []string{"listed"}}}))(t)
	assert.Contains(t, fmt.Sprint(assert.OK(sync(registry.Remove))(t).Warnings), "acme loses")
}
