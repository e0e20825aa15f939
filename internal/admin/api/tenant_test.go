package api_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestAnotherTenantsThingsAnswerAsMissingOnes(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		g := newTwoTenants(t, inner)
		byID := func(id string) any { return admin.Ref{ID: id} }
		decision := func(id string) any { return admin.Decision{ID: id} }
		ofServer := func(id string) any { return admin.ServerQuery{Server: id} }
		run := func(name string) any { return admin.RunRef{Run: name} }
		for _, c := range []struct {
			operations, theirs string
			in                 func(string) any
		}{
			{"Server ServerState Connector TestServer RefreshServer ResetServer", "globex-crm", byID},
			{"Tokens Scan", "globex-crm", ofServer},
			{"Events", "globex-crm", func(id string) any { return admin.EventQuery{Server: id, Paging: admin.Paging{Limit: 1}} }},
			{"Tools", "globex-crm", func(id string) any { return admin.ToolQuery{Server: id} }},
			{"Tool", "globex-crm", func(id string) any { return admin.ToolRef{Name: id + "__export"} }},
			{"Tool", "globex_report", func(name string) any { return admin.ToolRef{Name: "shared__" + name} }},
			{"Tool", "globex-bot", func(id string) any { return admin.ToolRef{Name: "shared__get_note", Agent: id} }},
			{"Agent", "globex-bot", func(id string) any { return admin.AgentRef{ID: id} }},
			{"RemoveAgent", "globex-bot", func(id string) any { return admin.EditRef{ID: id} }},
			{"AddAgent", "globex", func(id string) any { return admin.AddAgentInput{Agent: config.Agent{ID: "new", Tenant: id}} }},
			{"AddAgent", "globex:all", func(scope string) any {
				return admin.AddAgentInput{Agent: config.Agent{ID: "new", Tenant: "acme", Scopes: []string{scope}}}
			}},
			{"CreateKey", "globex-bot", func(id string) any { return admin.CreateKeyInput{Agent: id} }},
			{"CreateKey", "acme-auditor", func(id string) any { return admin.CreateKeyInput{Operator: id} }},
			{"RevokeKey", g.globex.key, byID},
			{"RotateKey", g.globex.key, func(id string) any { return admin.RotateKeyInput{ID: id} }},
			{"RevokeToken", g.globex.token, func(id string) any { return admin.TokenRef{Server: "mail", Token: id} }},
			{"Approval", g.globex.approvals[0], byID},
			{"Approve Deny Withdraw", g.globex.approvals[0], decision},
			{"Execution", g.globex.execution, byID},
			{"CancelExecution", g.globex.execution, func(id string) any { return admin.CancelInput{ID: id} }},
			{"ResolveExecution", g.globex.execution, func(id string) any { return admin.ResolveInput{ID: id, TookEffect: new(true)} }},
			{"ListExecutions", "globex", func(id string) any { return admin.ExecutionQuery{Tenant: id} }},
			{"Run", "globex-run", run},
			{"ClearRun", "globex-run", func(id string) any { return admin.ClearRunInput{RunRef: admin.RunRef{Run: id}} }},
			{"ClearRun", "globex", func(id string) any { return admin.ClearRunInput{RunRef: admin.RunRef{Run: "run", Tenant: id}} }},
			{"Run", "globex", func(id string) any { return admin.RunRef{Run: "run", Tenant: id} }},
			{"Call", g.globex.call, byID},
			{"Agents", "globex", func(id string) any { return admin.AgentQuery{Tenant: id} }},
			{"ListApprovals", "globex", func(id string) any { return admin.ApprovalQuery{Tenant: id} }},
			{"ListRuns", "globex", func(id string) any { return admin.RunQuery{Tenant: id} }},
			{"Records", "globex", func(id string) any { return admin.RecordQuery{Tenant: id} }},
			{"Rollups", "globex", func(id string) any { return admin.RollupQuery{Tenant: id} }},
			{"Rollups", "shared", func(id string) any { return admin.RollupQuery{Server: id} }},
		} {
			for operation := range strings.FieldsSeq(c.operations) {
				answer := func(id string) string {
					return strings.ReplaceAll(fmt.Sprintf("%#v", invoke(t, g.as("acme-admin"), operation, c.in(id))), id, "ID")
				}
				if theirs, missing := answer(c.theirs), answer("nothing"); theirs != missing || theirs == "<nil>" {
					t.Errorf("%s of %s: %s\nbut of nothing: %s", operation, c.theirs, theirs, missing)
				}
			}
		}
	})
}

func TestALimitedRoleCountsOnlyItsOwn(t *testing.T) {
	t.Parallel()
	g, ctx := newTwoTenants(t, gatetest.New(t)), t.Context()
	acme := g.as("acme-auditor")

	calls := assert.OK(api.Records(ctx, acme, admin.RecordQuery{Action: "mcp:"}))(t).Records
	total := assert.OK(api.Rollups(ctx, acme, admin.RollupQuery{Detail: true}))(t).Sum()
	assert.Equal(t, []int{len(calls), total.Total.Calls, len(total.Servers), len(total.Tenants)}, []int{9, 9, 0, 0}, "calls, listed and counted")
	assert.Equal(t, assert.OK(api.Rollups(ctx, g.root, admin.RollupQuery{}))(t).Sum().Total.Calls, 21, "everyone's calls")

	status := assert.OK(api.Status(ctx, acme))(t)
	shared := status.Servers[1]
	assert.Equal(t, status.PendingApprovals, 2, "pending")
	assert.Equal(t, fmt.Sprint(shared.Tools), "{3 3 2 [] [] [put_note] [] [] []}", "tools")
	assert.Equal(t, shared.Prompts+shared.Resources, 0, "prompts and resources")

	// Both tenants called the tool, and globex did so last.
	assert.Equal(t, assert.OK(api.Tool(ctx, g.root, admin.ToolRef{Name: "shared__get_note"}))(t).Tool.LastError.Tenant, "globex", "last error")
	assert.Equal(t, assert.OK(api.Tool(ctx, acme, admin.ToolRef{Name: "shared__get_note"}))(t).Tool.LastError, audit.Use{}, "last error for acme")
	assert.Equal(t, each(assert.OK(api.Keys(ctx, acme, admin.KeyQuery{}))(t).Items, func(k admin.Key) string { return k.ID }), []string{g.acme.key}, "keys")
}

func TestRecordsDoNotConfirmAGuessedName(t *testing.T) {
	t.Parallel()
	g, ctx := newTwoTenants(t, gatetest.New(t)), t.Context()
	acme := g.as("acme-auditor")
	seen := func(tool string) audit.Record {
		id := g.Recorded(func() { g.acme.agent.Call(tool, "").Want(t, "-32602") }).Call
		listed := assert.OK(api.Records(ctx, acme, admin.RecordQuery{Tool: tool}))(t).Records
		if shown := assert.OK(api.Call(ctx, acme, admin.Ref{ID: id}))(t).Records; len(listed) != 1 || !reflect.DeepEqual(listed, shown) {
			t.Fatalf("listed %+v, shown %+v", listed, shown)
		}
		r := listed[0]
		return audit.Record{Action: strings.TrimSuffix(r.Action, tool), Server: r.Server, Name: r.Name, Target: r.Target, Rule: r.Rule, Effect: r.Effect}
	}
	missing := seen("nothing__export")
	assert.Equal(t, seen("globex-crm__export"), missing, "another's server")
	assert.Equal(t, seen("shared__globex_report"), missing, "another's tool")

	query := admin.RecordQuery{Tenant: "acme", Server: "globex-crm"}
	assert.Equal(t, len(assert.OK(api.Records(ctx, acme, query))(t).Records), 0, "records by that server")
	assert.Equal(t, len(assert.OK(api.Records(ctx, g.root, query))(t).Records), 1, "the same for an unlimited role")
}

func TestALimitedRoleIsNotOfferedAnothersIDs(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	g.apply(`
tenants: [{id: acme}, {id: globex}]
agents: [{id: staff-1, tenant: acme}, {id: staff-2, tenant: globex}]
issuers: [{url: "http://127.0.0.1:1", network: private, agent: staff-1}]
skills: [{id: globex-plans, prompts: [{name: plan, template: Plan.}]}]
operators: [{id: lead, role: admin, tenant: acme, key: "${lead}"}]`)
	g.heard()
	told := refused(api.RemoveAgent(t.Context(), g.as("lead"), admin.EditRef{ID: "staff-1"}))(t, admin.ErrInvalid, "an issuer")
	assert.NotContains(t, told.Error()+g.heard(), "staff-2", "127.0.0.1:1")

	misspelt := admin.AddAgentInput{Agent: config.Agent{ID: "new", Tenant: "acme", Skills: []string{"globex-plan"}}}
	refused(api.AddAgent(t.Context(), g.root, misspelt))(t, admin.ErrInvalid, "globex-plans")
	g.heard()
	told = refused(api.AddAgent(t.Context(), g.as("lead"), misspelt))(t, admin.ErrInvalid, "skills[0]")
	assert.NotContains(t, told.Error()+g.heard(), "globex-plans")

	// Advice that names nothing is kept.
	unknownSkill := admin.AddAgentInput{Agent: config.Agent{ID: "new", Skills: []string{"triage"}}}
	refused(api.AddAgent(t.Context(), g.as("lead"), unknownSkill))(t, admin.ErrInvalid, "add it under skills")
}

// A lottery is three servers of two tools, whose grants to two tenants are drawn at random.
type lottery struct {
	*checkedGate
	*rand.Rand
	fleet   string
	granted map[string][]string // public names, by tenant
}

var (
	lotteryServers = []string{"srv0", "srv1", "srv2"}
	lotteryTools   = []string{"srv0__a", "srv0__b", "srv1__a", "srv1__b", "srv2__a", "srv2__b"}
	lotteryTenants = []string{"ten0", "ten1"}
)

func newLottery(t *testing.T, inner *gatetest.Gate, seed uint64) *lottery {
	l := &lottery{checkedGate: watch(inner), Rand: rand.New(rand.NewPCG(seed, 4))}
	for _, id := range lotteryServers {
		l.fleet += fmt.Sprintf("\n  - {id: %s, url: %s, network: private, enabled: true, allow_tools: [a, b], read_only_tools: [a]}", id, serving(t, upstreamtest.Stateless, "a", "b").URL)
	}
	return l
}

func (l *lottery) draw() {
	some := func(from []string) []string {
		return slices.DeleteFunc(slices.Clone(from), func(string) bool { return l.IntN(3) > 0 })
	}
	l.granted = map[string][]string{}
	var tenants, agents, operators string
	for _, id := range lotteryTenants {
		whole, single := some(lotteryServers), some(lotteryTools)
		l.granted[id] = slices.DeleteFunc(slices.Clone(lotteryTools), func(tool string) bool {
			return !slices.Contains(whole, tool[:4]) && !slices.Contains(single, tool)
		})
		tenants += fmt.Sprintf("\n  - {id: %s, allow_servers: %s, allow_tools: %s}", id, wire.MustMarshal(whole), wire.MustMarshal(single))
		agents += fmt.Sprintf("\n  - {id: %s-bot, tenant: %[1]s, key: '${%[1]s_bot}'}", id)
		operators += fmt.Sprintf("\n  - {id: %s, role: admin, tenant: %[1]s, key: '${%[1]s}'}", id)
	}
	in := file("servers:%s\ntenants:%s\nagents:%s\noperators:%s", l.fleet, tenants, agents, operators)
	in.Force = true
	assert.OK(api.Apply(l.Context(), l.root, in))(l)
	l.RunJobs()
}

// callable returns the tools that a tenant's agent can call, which must be those that it is listed.
func (l *lottery) callable(tenant string) []string {
	agent := gatetest.NewClient(l, l.URL, keyOf(tenant+"_bot")).With("Mcpgate-Run", tenant+"-run")
	tools := slices.DeleteFunc(slices.Clone(lotteryTools), func(tool string) bool { return agent.Call(tool, "").Outcome() != "ok" })
	assert.Equal(l, slices.DeleteFunc(agent.Tools(), func(tool string) bool { return strings.HasPrefix(tool, config.Self) }), tools, tenant+"'s list")
	return tools
}

func TestNoTenantReadsAnothers(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		l, ctx := newLottery(t, inner, 1), t.Context()
		for range 4 {
			l.draw()
			for _, tenant := range lotteryTenants {
				assert.Equal(t, l.callable(tenant), l.granted[tenant], tenant+"'s calls")
			}
			for i, tenant := range lotteryTenants {
				operator, other, granted := l.as(tenant), lotteryTenants[1-i], l.granted[tenant]
				l.heard()
				assert.Equal(t, each(assert.OK(api.Tools(ctx, operator, admin.ToolQuery{}))(t).Items, toolName), granted, tenant+"'s tools")
				abilities := assert.OK(api.Agent(ctx, operator, admin.AgentRef{ID: tenant + "-bot"}))(t).Abilities
				assert.Equal(t, each(abilities, func(a admin.Ability) string { return a.Tool }), granted, tenant+"'s abilities")
				for operation, in := range map[string]any{
					"Status": nil, "Connectors": admin.Paging{}, "Tenants": admin.Paging{}, "Agents": admin.AgentQuery{}, "Keys": admin.KeyQuery{},
					"Events": admin.EventQuery{}, "Scan": admin.ServerQuery{}, "Discoveries": admin.DiscoveryQuery{}, "Rollups": admin.RollupQuery{Detail: true},
				} {
					assert.OK(0, invoke(t, operator, operation, in))(t)
				}
				hidden := slices.DeleteFunc(slices.Concat(lotteryServers, lotteryTools), func(name string) bool {
					return slices.ContainsFunc(granted, func(tool string) bool { return strings.HasPrefix(tool, name) })
				})
				for _, server := range lotteryServers {
					if !slices.Contains(hidden, server) {
						assert.OK(api.Server(ctx, operator, admin.Ref{ID: server}))(t)
					}
				}
				assert.NotContains(t, l.heard(), append(hidden, other)...)

				// A tenant's own history names what its agents asked for, and what they once had.
				assert.OK(api.Records(ctx, operator, admin.RecordQuery{}))(t)
				assert.OK(api.ListRuns(ctx, operator, admin.RunQuery{}))(t)
				assert.NotContains(t, l.heard(), other)
			}
		}
	})
}

func TestNarrowingEditsNeverAllowMore(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, inner *gatetest.Gate) {
		l, lost := newLottery(t, inner, 2), 0
		for range 3 {
			l.draw()
			for _, n := range l.Perm(len(lotteryServers)) {
				server, tool, only := lotteryServers[n], lotteryTools[2*n+l.IntN(2)], lotteryTenants[l.IntN(2)]
				edits := []struct {
					operation    string
					in           any
					from, prefix string // what it takes away
				}{
					{"RevokeTools", admin.RevokeInput{Tools: []string{tool}}, "", tool},
					{"RevokeTools", admin.RevokeInput{Server: server, All: true}, "", server},
					{"RevokeServer", admin.GrantInput{Tenant: only, Server: server}, only, server},
					{"DisableServer", admin.EditRef{ID: server}, "", server},
					{"RemoveServer", admin.EditRef{ID: server}, "", server},
				}
				edit := edits[l.IntN(len(edits))]
				assert.OK(0, invoke(t, l.root, edit.operation, edit.in))(t)
				l.RunJobs()
				for _, tenant := range lotteryTenants {
					lost += len(l.granted[tenant])
					l.granted[tenant] = slices.DeleteFunc(l.granted[tenant], func(tool string) bool {
						return strings.HasPrefix(tenant, edit.from) && strings.HasPrefix(tool, edit.prefix)
					})
					lost -= len(l.granted[tenant])
					assert.Equal(t, l.callable(tenant), l.granted[tenant], fmt.Sprintf("%s after %s %+v", tenant, edit.operation, edit.in))
				}
			}
		}
		if lost == 0 {
			t.Error("no edit took anything away, so this tests nothing")
		}
	})
}
