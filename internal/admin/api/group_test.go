package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// teams is a tenant whose own grant is wiki__get. Support has the server notes, and sales has wiki__put.
type teams struct {
	*gatetest.Gate
	issuer *issuertest.Issuer
	root   *api.Client
	text   string
}

const teamsFile = `
servers:
  - {id: notes, url: URL, network: private, enabled: true, allow_tools: [get, put, delete], read_only_tools: [get]}
  - {id: wiki, url: URL, network: private, enabled: true, allow_tools: [get, put], read_only_tools: [get]}
tenants:
  - id: acme
    allow_tools: [wiki__get]
    groups:
      - {name: support, allow_servers: [notes]}
      - {name: "CN=Sales, DC=acme", allow_tools: [wiki__put]}
      - {name: /eng/platform, allow_workflows: [purge]}
agents:
  - {id: bot, tenant: acme, owner: pat@example.com}
  - {id: intern, tenant: acme, skills: [reading]}
skills: [{id: reading, tools: [notes__get]}]
workflows:
  - {id: purge, steps: [{id: a, tool: notes__put}, {id: b, tool: notes__delete}]}
  - {id: publish, steps: [{id: a, tool: notes__get}, {id: b, tool: wiki__put}]}
issuers:
  - {url: ISSUER, network: private, tenant: acme, audiences: [gate], mappings: [{claim: level, value: intern, agent: intern}]}
rules: []
`

const sales = "CN=Sales, DC=acme"

func newTeams(t *testing.T, edits ...string) *teams {
	g := &teams{Gate: gatetest.New(t)}
	g.issuer, g.root = issuertest.New(t, g.Clock.Now), g.API(gatetest.AdminToken)
	g.text = strings.NewReplacer("URL", gatetest.Notes(t, upstreamtest.Stateless).URL, "ISSUER", g.issuer.URL).Replace(teamsFile)
	g.change(edits...)
	return g
}

func (g *teams) edited(edits ...string) string { return strings.NewReplacer(edits...).Replace(g.text) }

func (g *teams) change(edits ...string) {
	g.text = g.edited(edits...)
	g.Apply("%s", g.text)
}

func (g *teams) plan(edits ...string) admin.Plan {
	g.Settle()
	g.Clock.Advance(time.Second)
	return assert.OK(api.Plan(g.Context(), g.root, admin.PlanInput{File: admin.File{Data: []byte(g.edited(edits...))}, Replay: config.Duration(time.Hour)}))(g)
}

func (g *teams) person(name string, groups ...string) gatetest.Client {
	return g.token(issuertest.Claims{"sub": name, "email": name + "@example.com", "groups": groups})
}

func (g *teams) token(claims issuertest.Claims) gatetest.Client {
	return gatetest.NewClient(g, g.URL, g.issuer.Token("gate", claims))
}

func grantedTools(c gatetest.Client) string {
	names := slices.DeleteFunc(c.Tools(), func(name string) bool { return name == "mcpgate__approval_status" || strings.Contains(name, "resume") })
	slices.Sort(names)
	return strings.Join(names, " ")
}

func groupRule(action, condition string) string {
	return fmt.Sprintf(`rules: [{id: r, action: %s, cedar: 'forbid (principal, action, resource) when { %s };'}]`, action, condition)
}

func TestGrantsAddUpOverGroups(t *testing.T) {
	g := newTeams(t)
	for range 2 { // The second time, every list is cached.
		assert.Equal(t, grantedTools(g.person("ann")), "wiki__get")
		assert.Equal(t, grantedTools(g.person("ben", "support")), "mcpgate__purge notes__delete notes__get notes__put wiki__get")
		assert.Equal(t, grantedTools(g.person("cas", sales, "Support", "other")), "wiki__get wiki__put")
		assert.Equal(t, grantedTools(g.person("dee", "support", sales)), "mcpgate__publish mcpgate__purge notes__delete notes__get notes__put wiki__get wiki__put")
		assert.Equal(t, grantedTools(g.person("eve", "/eng/platform")), "mcpgate__purge wiki__get")
		assert.Equal(t, grantedTools(g.token(issuertest.Claims{"sub": "fay", "level": "intern", "groups": []string{"support", sales}})), "notes__get")
		assert.Equal(t, grantedTools(g.Client("bot")), "wiki__get")
	}
	g.person("ben", "support").Call("notes__put", "{}").Want(t, "ok")
	g.person("ben").Call("notes__put", "{}").Want(t, "-32602")
	g.person("eve", "/eng/platform").Call("notes__put", "{}").Want(t, "-32602")
	g.person("ben", "support").At("/mcp/servers/notes").Call("get", "{}").Want(t, "ok")
	g.person("ann").At("/mcp/servers/notes").Call("get", "{}").Want(t, "-32602")
}

func TestRulesReadEveryGroupAndRecordsKeepTheNamedOnes(t *testing.T) {
	g := newTeams(t, "rules: []", groupRule("forbid", `principal.groups.contains("contractors") || context.arguments has team && !principal.groups.contains(context.arguments.team)`))
	many := []string{"support"}
	for i := range 500 {
		many = append(many, fmt.Sprint("g", i))
	}
	record := g.Recorded(func() { g.person("ben", many...).Call("notes__get", `{"team":"g7"}`).Want(t, "ok") })
	assert.Strings(t, record.Groups, "support")
	g.person("ben", many...).Call("notes__get", `{"team":"g500"}`).Want(t, "policy_denied")
	record = g.Recorded(func() { g.person("cas", "contractors", "x").Call("wiki__get", "{}").Want(t, "policy_denied") })
	assert.Strings(t, record.Groups, "contractors")
	record = g.Recorded(func() { g.Client("bot").Call("wiki__get", "{}").Want(t, "ok") })
	assert.Equal(t, record.Membership, config.Membership{})
}

func TestTheBrokerTellsEachPersonWhatTheirCallsNeed(t *testing.T) {
	for _, condition := range []string{`principal.groups.contains("new")`, `!principal.groups.isEmpty()`} {
		g := newTeams(t, "rules: []", groupRule("require_approval", condition))
		found := func(c gatetest.Client) string {
			return c.At("/mcp/broker").Call("mcp_tool_schema", `{"server":"wiki","tool":"get"}`).Want(t, "ok").Text()
		}
		if old, fresh := found(g.person("ann")), found(g.person("ben", "new")); old == fresh {
			t.Errorf("%s: both are told %s", condition, old)
		}
	}
}

func TestOnePersonCannotUseUpTheTenantsLimit(t *testing.T) {
	g := newTeams(t, "    groups:", "    rate_limit: {calls: 7, per: 1h}\n    person_rate_limit: {calls: 2, per: 1h}\n    groups:")
	pat := g.person("pat", "support")
	assert.Equal(t, g.Race(pat, 1, func(c gatetest.Client) gatetest.Reply { return c.Call("notes__get", "{}") })["ok"], 1)
	asIntern := g.token(issuertest.Claims{"sub": "pat", "level": "intern", "groups": []string{"support"}})
	assert.Equal(t, g.Race(asIntern, 16, func(c gatetest.Client) gatetest.Reply { return c.Call("notes__get", "{}") }), map[string]int{"ok": 1, "rate_limited": 15})
	assert.Equal(t, g.Recorded(func() { pat.Call("wiki__get", "{}").Want(t, "rate_limited") }).Rule, "tenant.person_rate_limit")

	namesake := g.token(issuertest.Claims{"sub": "other", "email": "pat@example.com"})
	owned := g.Client("bot")
	for _, c := range []gatetest.Client{namesake, namesake, owned, owned, owned} {
		c.Call("wiki__get", "{}").Want(t, "ok")
	}
	assert.Equal(t, g.Recorded(func() { g.person("zed").Call("wiki__get", "{}").Want(t, "rate_limited") }).Rule, "tenant.rate_limit")
}

func TestAGroupsEntryIsChecked(t *testing.T) {
	text := strings.NewReplacer("URL", "https://example.com/mcp", "ISSUER", "https://example.com").Replace(teamsFile)
	for entry, want := range map[string]string{
		`{name: support}`:                           "an earlier group has the name",
		`{allow_servers: [notes]}`:                  "is required",
		`{name: "eng-*"}`:                           "no wildcards",
		`{name: "e\u200bng"}`:                       "invisible character",
		`{name: ` + strings.Repeat("x", 257) + `}`:  "longer than",
		`{name: a, allow_servers: [note]}`:          `there is no server "note"`,
		`{name: a, allow_tools: [wiki__delete]}`:    `group "a"`,
		`{name: a, allow_workflows: [mcpgate__no]}`: "there is no workflow",
	} {
		_, err := configfile.Parse("f.yaml", []byte(strings.Replace(text, "agents:", "      - "+entry+"\nagents:", 1)), config.Environment{})
		assert.Contains(t, fmt.Sprint(err), want)
	}
}

func TestEditsReachGroups(t *testing.T) {
	g, ctx := newTeams(t, "skills: [{id: reading, tools: [notes__get]}]", "skills: [{id: reading, tools: [wiki__get]}]", "  - {id: publish", "#"), t.Context()
	groups := func() string {
		return fmt.Sprint(assert.OK(api.Tenants(ctx, g.root, admin.Paging{}))(t).Items[0].Groups)
	}
	before := groups()

	grant := admin.GrantInput{Tenant: "acme", Server: "wiki", Group: "new"}
	edit := assert.OK(api.GrantServer(ctx, g.root, grant))(t)
	assert.Equal(t, sentencesOf(edit.Access), "group new of acme gains the tool wiki__put")
	g.person("ann", "new").Call("wiki__put", "{}").Want(t, "ok")
	assert.Contains(t, fmt.Sprint(assert.OK(api.RevokeServer(ctx, g.root, grant))(t).Warnings), "keep what all callers")
	assert.Equal(t, groups(), before)
	assert.Equal(t, g.plan().Edits, "", "edits, once they are undone")
	refused(api.RevokeServer(ctx, g.root, grant))(t, admin.ErrNotFound, `no group "new"`)

	for name, take := range map[string]func() (any, error){
		"from the tenant": func() (any, error) {
			return api.RevokeServer(ctx, g.root, admin.GrantInput{Tenant: "acme", Server: "wiki"})
		},
		"by name": func() (any, error) {
			return api.UpdateTenant(ctx, g.root, admin.UpdateTenantInput{ID: "acme", RevokeTools: []string{"wiki__put"}})
		},
		"from the server": func() (any, error) {
			return api.RevokeTools(ctx, g.root, admin.RevokeInput{Tools: []string{"wiki__put"}})
		},
	} {
		g.change()
		assert.OK(take())(t)
		assert.NotContains(t, groups(), "wiki__put")
		assert.NotContains(t, name+": "+grantedTools(g.person("cas", sales)), "wiki__put")
	}

	g.change(", allow_workflows: [purge]", "", "workflows:\n  - {id: purge", "#")
	assert.Contains(t, fmt.Sprint(assert.OK(api.RemoveServer(ctx, g.root, admin.EditRef{ID: "notes"}))(t).Warnings), "loses its grant")
	assert.NotContains(t, groups(), "notes")
}

func TestALimitedAdminSeesWhatGroupsHaveAndCannotHandItOut(t *testing.T) {
	g, ctx := newTeams(t), t.Context()
	lead := identity.Operator{Name: "lead", Role: config.RoleAdmin, Tenant: "acme"}
	tool := assert.OK(g.Admin.Tool(ctx, lead, admin.ToolRef{Name: "notes__put"}))(t).Tool
	assert.Strings(t, tool.GrantedTo(), "acme (only support)")

	_, err := g.Admin.GrantServer(ctx, lead, admin.GrantInput{Tenant: "acme", Server: "notes", Group: "friends"})
	assert.Contains(t, fmt.Sprint(err), "limited")
	_, err = g.Admin.AddAgent(ctx, lead, admin.AddAgentInput{Agent: config.Agent{ID: "mine", Tenant: "acme", AllowWorkflows: []string{"purge"}}})
	assert.Contains(t, fmt.Sprint(err), "cannot bring it in")
	assert.OK(g.Admin.AddAgent(ctx, lead, admin.AddAgentInput{Agent: config.Agent{ID: "mine", Tenant: "acme", Skills: []string{"reading"}}}))(t)
	assert.Equal(t, grantedTools(g.Client("mine")), "")
}

func TestExplanationsNameTheGroup(t *testing.T) {
	g, ctx := newTeams(t, "{id: notes,", "{id: notes, untrusted: true,"), t.Context()
	explain := func(ref admin.ToolRef) string {
		return fmt.Sprint(assert.OK(api.Tool(ctx, g.root, ref))(t).Explanation.Lines)
	}
	assert.Contains(t, explain(admin.ToolRef{Name: "wiki__put", Groups: []string{"support", sales}}), "group "+sales+" of tenant acme has wiki__put in allow_tools")
	assert.Contains(t, explain(admin.ToolRef{Name: "wiki__get", Groups: []string{sales}}), "grant: tenant acme has wiki__get")
	assert.Contains(t, explain(admin.ToolRef{Name: "notes__put", Agent: "bot"}), "granted to people in these groups: support")
	assert.Contains(t, explain(admin.ToolRef{Name: "notes__put", Agent: "intern", Groups: []string{"support"}}), "none of the agent's skills")
	assert.Contains(t, explain(admin.ToolRef{Name: "mcpgate__purge", Groups: []string{"/eng/platform"}}), "group /eng/platform of tenant acme has it")
	assert.Strings(t, assert.OK(api.Tool(ctx, g.root, admin.ToolRef{Name: "mcpgate__purge"}))(t).Tool.GrantedTo(), "acme (only /eng/platform, support)")

	access := assert.OK(api.TenantAccess(ctx, g.root, admin.MemberRef{Tenant: "acme", Groups: []string{"support", "Sales"}}))(t)
	assert.Contains(t, fmt.Sprint(access.Abilities), "group support of tenant acme has notes in allow_servers")
	assert.Contains(t, fmt.Sprint(access.Warnings), `"Sales"`)
	assert.Equal(t, access.Leak.State, judge.LeakOpen)
	assert.Equal(t, assert.OK(api.TenantAccess(ctx, g.root, admin.MemberRef{Tenant: "acme"}))(t).Leak.State, judge.LeakNoSource)

	g.change("    groups:", "    after_untrusted: forbid\n    groups:")
	assert.Equal(t, len(assert.OK(api.Tenants(ctx, g.root, admin.Paging{}))(t).Items[0].Warnings), 0, "warnings that nothing is labelled")
}

func sentencesOf(changes []judge.AccessChange) string {
	var all []string
	for _, change := range changes {
		all = append(all, change.Sentence(9))
	}
	return strings.Join(all, "; ")
}

func TestAPlanSaysWhichGroupsGainAndLose(t *testing.T) {
	g := newTeams(t)
	assert.Equal(t, sentencesOf(g.plan(", allow_tools: [wiki__put]", "").Access),
		"group "+sales+" of acme loses the tool wiki__put; tenant acme in several groups loses the workflow mcpgate__publish")
	assert.Equal(t, sentencesOf(g.plan("tools: [notes__get]", "tools: [notes__get, notes__put]").Access),
		"a token of "+g.issuer.URL+" with level intern in group support gains the tool notes__put")
	assert.Contains(t, sentencesOf(g.plan("rules: []", groupRule("forbid", `principal.groups.contains("temps") && resource.server == "wiki"`)).Access), "group temps of acme loses the tool wiki__get")
}

func TestAReplaySaysWhenItCannotKnowAPersonsGroups(t *testing.T) {
	g := newTeams(t)
	g.person("ben", "support", "temps").Call("notes__put", "{}").Want(t, "ok")
	g.person("cas", sales).Call("notes__put", "{}").Want(t, "-32602")
	g.Client("bot").Call("wiki__get", "{}").Want(t, "ok")
	replay := func(edits ...string) string {
		r, calls := g.plan(edits...).Replay, func(groups []judge.Group) (n int) {
			for _, group := range groups {
				n += group.Calls
			}
			return n
		}
		return fmt.Sprintf("same %d, refused %d, allowed %d, unjudged %d", r.Unchanged, calls(r.NowRefused), calls(r.NewlyAllowed), calls(r.Unjudged))
	}
	const support = "{name: support, allow_servers: [notes]}"
	temps := groupRule("forbid", `principal.groups.contains("temps")`)
	assert.Equal(t, replay(), "same 3, refused 0, allowed 0, unjudged 0")
	assert.Equal(t, replay(support, "{name: support}", "allow_tools: [wiki__put]", "allow_servers: [notes]"), "same 1, refused 1, allowed 1, unjudged 0")
	assert.Equal(t, replay("name: support", "name: helpdesk"), "same 1, refused 0, allowed 0, unjudged 2")
	assert.Equal(t, replay("rules: []", groupRule("forbid", `principal.groups.contains("support")`)), "same 2, refused 1, allowed 0, unjudged 0")
	assert.Equal(t, replay("rules: []", temps), "same 2, refused 0, allowed 0, unjudged 1")
	assert.Equal(t, g.plan("rules: []", temps).Replay.Unjudged[0].Rule, "groups")

	// An entry with no grants has the group recorded from then on, and says nothing of earlier calls.
	g.change(support, support+"\n      - {name: temps}")
	g.person("ben", "support", "temps").Call("notes__put", "{}").Want(t, "ok")
	g.person("dee", "support").Call("notes__put", "{}").Want(t, "ok")
	assert.Equal(t, replay("rules: []", temps), "same 3, refused 1, allowed 0, unjudged 1")
}

func TestWhatWaitsIsJudgedByItsCallersGroups(t *testing.T) {
	g, ctx := newTeams(t), t.Context()
	ben, eve := g.person("ben", "support", "helpdesk"), g.person("eve", "/eng/platform")
	held := ben.Call("notes__delete", "{}").Want(t, "approval_required").Refusal().Text("approval")
	step := eve.Call("mcpgate__purge", "{}").Want(t, "approval_required").Refusal().Text("approval")
	obstacle := func(id string) string { return assert.OK(api.Approval(ctx, g.root, admin.Ref{ID: id}))(t).Obstacle }
	assert.Equal(t, obstacle(held)+obstacle(step), "")
	assert.Equal(t, len(g.plan(", allow_workflows: [purge]", "").Workflows[0].Stranded), 1, "stranded executions")

	g.change("{name: support, allow_servers: [notes]}", "{name: support}", "allow_tools: [wiki__put]", "allow_servers: [notes]")
	assert.Contains(t, obstacle(held), "only to groups that the caller was not in")
	g.change("{name: support}", "{name: helpdesk, allow_servers: [notes]}")
	assert.Equal(t, obstacle(held), "", "for a group that was not named at the time")
	g.Decide(held, true, "")
	g.person("ben").Call("notes__delete", "{}").Want(t, "-32602")
	ben.Call("notes__delete", "{}").Want(t, "ok")

	g.Decide(step, true, "")
	g.person("eve").Call("mcpgate__purge", "{}").Want(t, "-32602")
	eve.Call("mcpgate__purge", "{}").Want(t, "ok")
}
