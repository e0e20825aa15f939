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
	"mcpgate/internal/policy"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestApplyMakesAFileLiveOnce(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g, s, ctx := watch(t, inner), notesServer(t, upstreamtest.Stateless), t.Context()
		in := file(notesFile, s.URL, "")
		in.DryRun = true
		wantIn(t, ok(api.Apply(ctx, g.root, in))(t).Diff, "+  - id: notes")
		want(t, "version after a dry run", g.version(), 0)

		applied := g.apply(notesFile, s.URL, "")
		want(t, "version and discoveries", fmt.Sprint(applied.Version, applied.Discoveries), "1 [notes]")
		wantIn(t, string(g.lastChange().Arguments), `"version":1`, "id: notes")
		var ended []admin.DiscoveryState
		ok(0, g.root.Await(ctx, applied.Discoveries, applied.Time, func(d admin.Discovery) { ended = append(ended, d.State) }))(t)
		want(t, "discoveries", ended, []admin.DiscoveryState{admin.DiscoveryDone})
		g.Client("bot").Call("notes__get_note", "").Want(t, "ok")

		again := g.apply("%s", ok(api.Export(ctx, g.root))(t).YAML)
		want(t, "applying the export", fmt.Sprint(again.Version, again.Changed, again.Discoveries), "1 false []")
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
		want(t, "writes for "+text, g.ConfigTable.Writes()+g.StateTable.Writes(), 0)
		want(t, "has problems", len(failure.Problems) > 0, true)
		want(t, "record", g.lastChange().Outcome, string(admin.ErrInvalid))
	}
	wantNotIn(t, g.heard()+g.Logs(), "hunter2")
}

func TestApplyNeverDiscardsAnEditUnasked(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), notesServer(t, upstreamtest.Stateless), t.Context()
	bot := g.notes(s, "")
	ok(api.DisableServer(ctx, g.root, admin.EditRef{ID: "notes"}))(t)

	in := file(notesFile, s.URL, "")
	wantIn(t, refused(api.Apply(ctx, g.root, in))(t, admin.ErrEdited, "by admin", "--force").Diff, "-    enabled: true")
	wantIn(t, ok(api.Plan(ctx, g.root, admin.PlanInput{File: in.File}))(t).Edits, "-    enabled: true")
	bot.Call("notes__get_note", "").Want(t, "-32602")

	in.Force = true
	ok(api.Apply(ctx, g.root, in))(t)
	wantIn(t, g.lastChange().Summary, "discarding edits")
	g.RunJobs()
	bot.Call("notes__get_note", "").Want(t, "ok")

	// A file that has caught up needs no force, and neither does the next.
	ok(api.AddTenant(ctx, g.root, admin.AddTenantInput{Tenant: config.Tenant{ID: "globex"}}))(t)
	g.apply("%s", ok(api.Export(ctx, g.root))(t).YAML)
	g.apply(notesFile, s.URL, "")
}

func TestKeysFollowTheFile(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	const text = "tenants: [{id: acme}]\nagents: [{id: bot, tenant: acme, key: '${%s}'}]"
	ping := func(variable string) int {
		return gatetest.NewClient(t, g.URL, keyOf(variable)).Send("ping", "").Status
	}
	want(t, "added", len(g.apply(text, "FIRST").Keys.Added), 1)
	want(t, "the first key", ping("FIRST"), http.StatusOK)
	created := g.Client("bot")

	keyless := ok(api.Plan(ctx, g.root, admin.PlanInput{File: file("tenants: [{id: acme}]").File}))(t)
	want(t, "keys that a file without any would drop", len(keyless.Keys.Dropped), 1)

	// The variable has a new value, and the file is the same.
	in := file(text, "FIRST")
	in.Keys[0].Hash = identity.HashKey(keyOf("SECOND"))
	plan := ok(api.Plan(ctx, g.root, admin.PlanInput{File: in.File, Keys: in.Keys}))(t)
	want(t, "plan", fmt.Sprint(plan.Changed, plan.Diff == ""), "true true")
	second := ok(api.Apply(ctx, g.root, in))(t).Keys.Added[0]
	want(t, "keys", []int{ping("FIRST"), ping("SECOND"), created.Send("ping", "").Status}, []int{401, 200, 200})

	ok(api.RevokeKey(ctx, g.root, admin.Ref{ID: second.ID}))(t)
	wantIn(t, fmt.Sprint(ok(api.Apply(ctx, g.root, in))(t).Warnings), "agent bot was revoked")
	want(t, "a revoked key that the file still has", ping("SECOND"), http.StatusUnauthorized)
	refused(api.RemoveAgent(ctx, g.root, admin.EditRef{ID: "bot"}))(t, admin.ErrConflict, "configuration file")

	in.Keys[0].Hash = identity.HashKey(gatetest.AdminToken)
	refused(api.Apply(ctx, g.root, in))(t, admin.ErrInvalid, "admin token")
	wantNotIn(t, g.heard(), keyOf(""), identity.HashKey(keyOf("FIRST")), identity.HashKey(keyOf("SECOND")))

	doc := must(configfile.Parse("", in.File.Data, config.Environment{}))
	_, err := admin.KeyHashes(doc, func(string) string { return "" })
	wantIn(t, fmt.Sprint(err), "agents[bot].key: ${FIRST} is not set")
}

func TestACredentialMovesOnlyWhenConfirmed(t *testing.T) {
	t.Parallel()
	g, ctx := newGate(t), t.Context()
	first, second := notesServer(t, upstreamtest.Stateless), notesServer(t, upstreamtest.Stateless)
	const text = "servers: [{id: notes, url: '%s', network: private, enabled: true, headers: {Authorization: 'Bearer ${secret:notes}'}}]"
	ok(api.SetSecret(ctx, g.root, admin.SetSecretInput{Name: "notes", Value: "the-credential"}))(t)
	g.apply(text, first.URL)

	in := file(text, second.URL)
	want(t, "exposures in the plan", len(ok(api.Plan(ctx, g.root, admin.PlanInput{File: in.File}))(t).Exposures), 1)
	in.Force = true
	wantIn(t, fmt.Sprint(refused(api.Apply(ctx, g.root, in))(t, admin.ErrUnconfirmed).Exposures), "${secret:notes}")
	refused(api.UpdateServer(ctx, g.root, admin.UpdateServerInput{ID: "notes", URL: second.URL}))(t, admin.ErrUnconfirmed)
	want(t, "summary of what was not done", g.lastChange().Summary, "")
	g.RunJobs()
	want(t, "connections to the new host", second.Connections(), 0)

	in.Confirm = true
	ok(api.Apply(ctx, g.root, in))(t)
	wantIn(t, string(g.lastChange().Arguments), `"confirmed":["server \"notes\" would send`)
	g.RunJobs()
	want(t, "credential", second.Requests("tools/list")[0].Header.Get("Authorization"), "Bearer the-credential")
	ok(api.UpdateServer(ctx, g.root, admin.UpdateServerInput{ID: "notes", URL: first.URL, Confirm: true}))(t)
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
	plan := ok(api.Plan(t.Context(), g.root, admin.PlanInput{File: proposed.File, Replay: config.Duration(7 * 24 * time.Hour)}))(t)
	_, writes := g.Counts()
	want(t, "changed, partial and writes", fmt.Sprint(plan.Changed, plan.ReplayPartial, writes), "true false 0")
	tool := func(g policy.Group) string { return g.Tool }
	want(t, "now refused", each(plan.Replay.NowRefused, tool), []string{"notes__put_note"})
	want(t, "newly allowed", each(plan.Replay.NewlyAllowed, tool), []string{"notes__list_notes"})
	want(t, "unjudged", each(plan.Replay.Unjudged, tool), []string{"notes__get_note"})
	wantIn(t, fmt.Sprint(plan.Replay.UnusedGrants), "notes__delete_note")
}

func TestTwoOperatorsNeverOverwriteEachOther(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g, ctx := watch(t, inner), t.Context()
		other := watch(t, g.Instance())
		const operators = "operators: [{id: ann, role: admin, key: '${ann}'}, {id: bob, role: admin, key: '${bob}'}]"
		seen := admin.EditOptions{IfVersion: new(g.apply(operators).Version)}
		add := func(id string, options admin.EditOptions) admin.AddTenantInput {
			return admin.AddTenantInput{Tenant: config.Tenant{ID: id}, EditOptions: options}
		}
		ok(api.AddTenant(ctx, g.as("ann"), add("first", seen)))(t)
		refused(api.AddTenant(ctx, other.as("bob"), add("second", seen)))(t, admin.ErrVersion, "version 2, not 1")
		stale := file(operators)
		stale.Force, stale.EditOptions = true, seen
		refused(api.Apply(ctx, other.as("bob"), stale))(t, admin.ErrVersion)

		// Ann's edit lands while Bob's is being saved.
		overtake := func(id string) {
			var once sync.Once
			late := gatetest.On(t, g.Tables, g.Clock)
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
			other = watch(t, late)
		}
		overtake("third")
		ok(api.AddTenant(ctx, other.as("bob"), add("fourth", admin.EditOptions{})))(t)
		overtake("fifth")
		refused(api.AddTenant(ctx, other.as("bob"), add("lost", admin.EditOptions{IfVersion: new(g.version())})))(t, admin.ErrVersion)
		overtake("sixth")
		stale.IfVersion = nil
		refused(api.Apply(ctx, other.as("bob"), stale))(t, admin.ErrEdited, "by ann")

		tenants := each(ok(api.Export(ctx, g.root))(t).Document.Tenants, func(t config.Tenant) string { return t.ID })
		want(t, "tenants", tenants, []string{"first", "third", "fourth", "fifth", "sixth"})
	})
}
