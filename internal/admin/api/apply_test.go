package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/host/app"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestApplyMakesAFileLiveOnce(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g, s, ctx := watch(inner), notesServer(t, upstreamtest.Stateless), t.Context()
		in := file(notesFile, s.URL, "")
		in.DryRun = true
		assert.Contains(t, assert.OK(api.Apply(ctx, g.root, in))(t).Diff, "+  - id: notes")
		assert.Equal(t, g.version(), 0, "version after a dry run")

		applied := g.apply(notesFile, s.URL, "")
		assert.Equal(t, fmt.Sprint(applied.Version, applied.Discoveries), "1 [notes]", "version and discoveries")
		assert.Contains(t, string(g.lastChange().Arguments), `"version":1`, "id: notes")
		var ended []admin.DiscoveryState
		assert.OK(0, g.root.Await(ctx, applied.Discoveries, applied.Time, func(d admin.Discovery) { ended = append(ended, d.State) }))(t)
		assert.Equal(t, ended, []admin.DiscoveryState{admin.DiscoveryDone}, "discoveries")
		g.Client("bot").Call("notes__get_note", "").Want(t, "ok")

		again := g.apply("%s", assert.OK(api.Export(ctx, g.root))(t).YAML)
		assert.Equal(t, fmt.Sprint(again.Version, again.Changed, again.Discoveries), "1 false []", "applying the export")
	})
}

func TestABadFileChangesNothing(t *testing.T) {
	t.Parallel()
	g := newGate(t, func(p *app.Platform) { p.Door.MaxTimeout, p.OnAWS = 29*time.Second, true })
	g.apply("tenants: [{id: acme}]")
	const server = "servers:\n  - id: a\n    url: http://127.0.0.1:1/mcp\n    network: private\n    "
	for text, problems := range map[string][]string{
		"":                       {"empty"},
		"servers: [":             {"gate.yaml:1"},
		server + "timeout: 45s":  {"gate.yaml:5:", "29s"},
		server + "alow_tools: x": {`did you mean "allow_tools"?`},
		server + "headers: {Authorization: 'Bearer ${secret:unset}'}":          {"gate.yaml:5:", "secrets set unset"},
		server + "headers: {Authorization: 'Bearer ${TOKEN}'}":                 {"secrets set"},
		server + "headers: {Authorization: 'Bearer hunter2-hunter2'}":          {"Authorization"},
		server + "allow_tools: ['*']\nagents: [{id: bot, tenant: nobody}]":     {"wildcard", "nobody"},
		"tenants: [{id: t}]\nagents: [{id: bot, tenant: t, key: '${UNSENT}'}]": {"no hash came for ${UNSENT}"},
	} {
		g.ResetCounts()
		in := admin.ApplyInput{File: admin.File{Name: "gate.yaml", Data: []byte(text)}, Force: true}
		failure := refused(api.Apply(t.Context(), g.root, in))(t, admin.ErrInvalid, problems...)
		assert.Equal(t, g.ConfigTable.Writes()+g.StateTable.Writes(), 0, "writes for "+text)
		assert.Equal(t, len(failure.Problems) > 0, true, "has problems")
		assert.Equal(t, g.lastChange().Outcome, string(admin.ErrInvalid), "record")
	}
	assert.NotContains(t, g.heard()+g.Logs(), "hunter2")
}

func TestApplyNeverDiscardsAnEditUnasked(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), notesServer(t, upstreamtest.Stateless), t.Context()
	bot := g.notes(s, "")
	assert.OK(api.DisableServer(ctx, g.root, admin.EditRef{ID: "notes"}))(t)

	in := file(notesFile, s.URL, "")
	assert.Contains(t, refused(api.Apply(ctx, g.root, in))(t, admin.ErrEdited, "by admin", "--force").Diff, "-    enabled: true")
	assert.Contains(t, assert.OK(api.Plan(ctx, g.root, admin.PlanInput{File: in.File}))(t).Edits, "-    enabled: true")
	bot.Call("notes__get_note", "").Want(t, "-32602")

	in.Force = true
	assert.OK(api.Apply(ctx, g.root, in))(t)
	assert.Contains(t, g.lastChange().Summary, "discarding edits")
	g.RunJobs()
	bot.Call("notes__get_note", "").Want(t, "ok")

	// A file that has caught up needs no force, and neither does the next.
	assert.OK(api.AddTenant(ctx, g.root, admin.AddTenantInput{Tenant: config.Tenant{ID: "globex"}}))(t)
	g.apply("%s", assert.OK(api.Export(ctx, g.root))(t).YAML)
	g.apply(notesFile, s.URL, "")
}

func TestKeysFollowTheFile(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	const text = "tenants: [{id: acme}]\nagents: [{id: bot, tenant: acme, key: '${%s}'}]"
	ping := func(variable string) int {
		return gatetest.NewClient(t, g.URL, keyOf(variable)).Send("ping", "").Status
	}
	assert.Equal(t, len(g.apply(text, "FIRST").Keys.Added), 1, "added")
	assert.Equal(t, ping("FIRST"), http.StatusOK, "the first key")
	created := g.Client("bot")

	keyless := assert.OK(api.Plan(ctx, g.root, admin.PlanInput{File: file("tenants: [{id: acme}]").File}))(t)
	assert.Equal(t, len(keyless.Keys.Dropped), 1, "keys that a file without any would drop")

	// The variable has a new value, and the file is the same.
	in := file(text, "FIRST")
	in.Keys[0].Hash = identity.HashKey(keyOf("SECOND"))
	plan := assert.OK(api.Plan(ctx, g.root, admin.PlanInput{File: in.File, Keys: in.Keys}))(t)
	assert.Equal(t, fmt.Sprint(plan.Changed, plan.Diff == ""), "true true", "plan")
	second := assert.OK(api.Apply(ctx, g.root, in))(t).Keys.Added[0]
	assert.Equal(t, []int{ping("FIRST"), ping("SECOND"), created.Send("ping", "").Status}, []int{401, 200, 200}, "keys")

	assert.OK(api.RevokeKey(ctx, g.root, admin.Ref{ID: second.ID}))(t)
	assert.Contains(t, fmt.Sprint(assert.OK(api.Apply(ctx, g.root, in))(t).Warnings), "agent bot was revoked")
	assert.Equal(t, ping("SECOND"), http.StatusUnauthorized, "a revoked key that the file still has")
	refused(api.RemoveAgent(ctx, g.root, admin.EditRef{ID: "bot"}))(t, admin.ErrConflict, "configuration file")

	in.Keys[0].Hash = identity.HashKey(gatetest.AdminToken)
	refused(api.Apply(ctx, g.root, in))(t, admin.ErrInvalid, "admin token")
	assert.NotContains(t, g.heard(), keyOf(""), identity.HashKey(keyOf("FIRST")), identity.HashKey(keyOf("SECOND")))

	doc := assert.Must(configfile.Parse("", in.File.Data, config.Environment{}))
	_, err := admin.KeyHashes(doc, func(string) string { return "" })
	assert.Contains(t, fmt.Sprint(err), "agents[bot].key: ${FIRST} is not set")
}

func TestACredentialMovesOnlyWhenConfirmed(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	first, second := notesServer(t, upstreamtest.Stateless), notesServer(t, upstreamtest.Stateless)
	const text = "servers: [{id: notes, url: '%s', network: private, enabled: true, headers: {Authorization: 'Bearer ${secret:notes}'}}]"
	assert.OK(api.SetSecret(ctx, g.root, admin.SetSecretInput{Name: "notes", Value: "the-credential"}))(t)
	g.apply(text, first.URL)

	in := file(text, second.URL)
	assert.Equal(t, len(assert.OK(api.Plan(ctx, g.root, admin.PlanInput{File: in.File}))(t).Exposures), 1, "exposures in the plan")
	in.Force = true
	assert.Contains(t, fmt.Sprint(refused(api.Apply(ctx, g.root, in))(t, admin.ErrUnconfirmed).Exposures), "${secret:notes}")
	refused(api.UpdateServer(ctx, g.root, admin.UpdateServerInput{ID: "notes", URL: second.URL}))(t, admin.ErrUnconfirmed)
	assert.Equal(t, g.lastChange().Summary, "", "summary of what was not done")
	g.RunJobs()
	assert.Equal(t, second.Connections(), 0, "connections to the new host")

	in.Confirm = true
	assert.OK(api.Apply(ctx, g.root, in))(t)
	assert.Contains(t, string(g.lastChange().Arguments), `"confirmed":["server \"notes\" would send`)
	g.RunJobs()
	assert.Equal(t, second.Requests("tools/list")[0].Header.Get("Authorization"), "Bearer the-credential", "credential")
	assert.OK(api.UpdateServer(ctx, g.root, admin.UpdateServerInput{ID: "notes", URL: first.URL, Confirm: true}))(t)
}

func TestPlanReplaysRecordedCalls(t *testing.T) {
	t.Parallel()
	g, s := newGate(t), notesServer(t, upstreamtest.Stateless)
	bot := g.notes(s, "")
	bot.Call("notes__get_note", `{"password":"hunter2"}`).Want(t, "ok")
	bot.Call("notes__put_note", "").Want(t, "ok")
	bot.Call("notes__list_notes", "").Want(t, "-32602")

	rule := `rules: [{id: weak, cedar: 'forbid (principal, action, resource) when { context.arguments has password && context.arguments.password == "x" };'}]`
	proposed := file(strings.Replace(notesFile, "put_note", "list_notes", 1), s.URL, rule)
	g.ResetCounts()
	plan := assert.OK(api.Plan(t.Context(), g.root, admin.PlanInput{File: proposed.File, Replay: config.Duration(7 * 24 * time.Hour)}))(t)
	_, writes := g.Counts()
	assert.Equal(t, fmt.Sprint(plan.Changed, plan.ReplayPartial, writes), "true false 0", "changed, partial and writes")
	tool := func(g judge.Group) string { return g.Tool }
	assert.Equal(t, each(plan.Replay.NowRefused, tool), []string{"notes__put_note"}, "now refused")
	assert.Equal(t, each(plan.Replay.NewlyAllowed, tool), []string{"notes__list_notes"}, "newly allowed")
	assert.Equal(t, each(plan.Replay.Unjudged, tool), []string{"notes__get_note"}, "unjudged")
	assert.Contains(t, fmt.Sprint(plan.Replay.UnusedGrants), "notes__delete_note")
}

func TestTwoOperatorsNeverOverwriteEachOther(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g, ctx := watch(inner), t.Context()
		other := watch(g.Instance())
		const operators = "operators: [{id: ann, role: admin, key: '${ann}'}, {id: bob, role: admin, key: '${bob}'}]"
		seen := admin.EditOptions{IfVersion: new(g.apply(operators).Version)}
		add := func(id string, options admin.EditOptions) admin.AddTenantInput {
			return admin.AddTenantInput{Tenant: config.Tenant{ID: id}, EditOptions: options}
		}
		assert.OK(api.AddTenant(ctx, g.as("ann"), add("first", seen)))(t)
		refused(api.AddTenant(ctx, other.as("bob"), add("second", seen)))(t, admin.ErrVersion, "version 2, not 1")
		stale := file(operators)
		stale.Force, stale.EditOptions = true, seen
		refused(api.Apply(ctx, other.as("bob"), stale))(t, admin.ErrVersion)

		// Ann's edit lands while Bob's is being saved.
		overtake := func(id string) {
			var once sync.Once
			late := gatetest.On(t, g.Tables(), g.Clock)
			late.ConfigTable.Fail(func(op storetest.Op, _ store.Key) error {
				if op.Writes() {
					once.Do(func() {
						if _, err := api.AddTenant(ctx, g.as("ann"), add(id, admin.EditOptions{})); err != nil {
							t.Error(err)
						}
					})
				}
				return nil
			})
			other = watch(late)
		}
		overtake("third")
		assert.OK(api.AddTenant(ctx, other.as("bob"), add("fourth", admin.EditOptions{})))(t)
		overtake("fifth")
		refused(api.AddTenant(ctx, other.as("bob"), add("lost", admin.EditOptions{IfVersion: new(g.version())})))(t, admin.ErrVersion)
		overtake("sixth")
		stale.IfVersion = nil
		refused(api.Apply(ctx, other.as("bob"), stale))(t, admin.ErrEdited, "by ann")

		tenants := each(assert.OK(api.Export(ctx, g.root))(t).Document.Tenants, func(t config.Tenant) string { return t.ID })
		assert.Equal(t, tenants, []string{"first", "third", "fourth", "fifth", "sixth"}, "tenants")
	})
}
