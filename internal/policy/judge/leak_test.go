package judge_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestALeakNamesWhatAnAgentCanReallyUse(t *testing.T) {
	t.Parallel()
	const (
		sources = "mail__read mail__send mail__reply mail__triage mail:// step:mail__read step:mail__send"
		exits   = "mail__send mail__reply notes__fetch notes__delete https:// mail step:mail__send"
		bot     = "{id: bot, tenant: acme"
	)
	marked := func(rest string) string {
		return `rules: [{id: r, cedar: 'forbid (principal, action, resource in Server::"notes") when { principal.marked` + rest + ` };'}]`
	}
	o := newOffice(t, upstreamtest.Stateless, "", "")
	for name, c := range map[string]struct{ tenant, agent, rest, want string }{
		"allow":             {want: "open: " + sources + " > " + exits},
		"observe":           {tenant: "after_untrusted: observe", want: "open: " + sources + " > " + exits},
		"enforced":          {tenant: "after_untrusted: require_approval", want: "closed: " + sources + " > "},
		"approved writes":   {tenant: "require_approval: write", want: "open: " + sources + " > notes__fetch https:// mail"},
		"all approved":      {tenant: "require_approval: all", want: "open: " + sources + " > mail"},
		"read-only":         {agent: "read_only: true", want: "open: mail__read mail__triage mail:// > notes__fetch https:// mail"},
		"a rule on marks":   {tenant: "after_untrusted: observe", rest: marked(""), want: "open: " + sources + " > mail__send mail__reply mail step:mail__send"},
		"an uncertain rule": {tenant: "after_untrusted: observe", rest: marked(" && context.arguments has to"), want: "open: " + sources + " > " + exits},
		"skills": {
			agent: "skills: [s]", want: "open: mail__read > notes__delete mail",
			rest: "skills: [{id: s, tools: [mail__read, notes__save, notes__delete, notes__fetch], allow_prompts: [], allow_resources: [], overrides: {notes__fetch: {require_approval: true}}}]",
		},
		"only a workflow": {
			agent: "skills: [s]", want: "open: step:mail__read step:mail__send > step:mail__send",
			rest: "skills: [{id: s, allow_workflows: [digest], allow_prompts: [], allow_resources: []}]",
		},
		"a missing scope": {
			agent: "skills: [s]", want: "no_source:  > ",
			rest: "skills: [{id: s, scopes: [mail], tools: [mail__read], allow_prompts: [], allow_resources: []}]",
		},
	} {
		o.Apply("%s", strings.Replace(o.file(c.tenant, c.rest), bot, bot+", "+c.agent, 1))
		// Another endpoint gives it no less to fear.
		leak := assert.OK(o.Admin.Agent(t.Context(), gatetest.Operator, admin.AgentRef{ID: "bot", Endpoint: "/mcp/servers/notes"}))(t).Leak
		names := func(parts []judge.LeakPart) (text string) {
			for _, p := range parts {
				if text += " "; p.Workflow != "" {
					text += "step:"
				}
				text += p.Name
			}
			return strings.TrimSpace(text)
		}
		assert.Equal(t, fmt.Sprint(leak.State, ": ", names(leak.Sources), " > ", names(leak.Exits)), c.want, name)
		listed := assert.OK(o.Admin.Leaks(t.Context(), gatetest.Operator, admin.AgentQuery{}))(t).Items
		assert.Equal(t, listed[0], admin.AgentLeak{Agent: "bot", Tenant: "acme", State: leak.State}, name)
	}
}

func TestAReadThatSeemsToReachOutIsAnExitUntilItIsDeclared(t *testing.T) {
	t.Parallel()
	g, upstream := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	upstream.SetTools(`{"name":"get_feed","description":"Fetch the RSS feed at this URL","inputSchema":{"type":"object","properties":{"feed":{"type":"string"}}}}`,
		`{"name":"calculate","inputSchema":{"type":"object","properties":{"script":{"type":"string"}}}}`, `{"name":"time","inputSchema":{"type":"object"}}`)
	const all = "open web__get_feed web__calculate web__get_feed"
	for _, c := range []struct{ tools, tenant, want string }{
		{"", "after_untrusted: forbid", all},
		{"", "after_untrusted: allow", all},
		{"", "after_untrusted: forbid, require_approval: all", "closed"},
		{"get_feed: {destinations: [feed]}", "after_untrusted: forbid", "open web__calculate"},
		{"get_feed: {destinations: [feed]}, calculate: {destinations: []}", "after_untrusted: forbid", "closed"},
	} {
		g.Apply(`
servers: [{id: web, url: %q, network: private, enabled: true, untrusted: true, allow_tools: [get_feed, calculate, time], read_only_tools: [get_feed, calculate, time], tools: {%s}}]
tenants: [{id: acme, allow_servers: [web], %s}]
workflows: [{id: news, steps: [{id: get, tool: web__get_feed, arguments: {feed: "{{input.feed}}"}}]}]
agents: [{id: bot, tenant: acme}]`, upstream.URL, c.tools, c.tenant)
		leak := assert.OK(g.Admin.Agent(t.Context(), gatetest.Operator, admin.AgentRef{ID: "bot"}))(t).Leak
		got := string(leak.State)
		for _, exit := range leak.Exits {
			got += " " + exit.Name
			assert.Contains(t, exit.Why, "it is a declared read with no destinations, and its argument")
		}
		assert.Equal(t, got, c.want, c.tools+c.tenant)
		assert.Equal(t, assert.OK(g.Admin.Leaks(t.Context(), gatetest.Operator, admin.AgentQuery{}))(t).Items[0].State, leak.State)
	}
}

func TestAWorkflowThatIsGivenToAnAgentCanMark(t *testing.T) {
	t.Parallel()
	for tenant, want := range map[string]bool{"acme": false, "globex": true} {
		rules := policy.New(config.NewView(&config.Document{
			Servers:   []config.Server{{ID: "mail", Enabled: true, Untrusted: true, AllowTools: []string{"read"}}},
			Tenants:   []config.Tenant{{ID: tenant, AfterUntrusted: config.ContainForbid}},
			Workflows: []config.Workflow{{ID: "digest", Steps: []config.Step{{ID: "look", Tool: "mail__read"}}}},
			Agents:    []config.Agent{{ID: "bot", Tenant: "acme", AllowWorkflows: []string{"digest"}}},
		}))
		assert.Equal(t, judge.NeverMarks(rules, tenant), want, tenant)
	}
}

// largeFleet has 500 servers of 20 tools and 5,000 agents of 20 kinds.
func largeFleet(level config.ApprovalLevel) *policy.Policy {
	doc := &config.Document{Tenants: []config.Tenant{{ID: "acme", RequireApproval: level}}}
	for i := range 500 {
		server := config.Server{ID: fmt.Sprint("s", i), Enabled: true, Untrusted: i%10 == 0}
		for j := range 20 {
			server.AllowTools = append(server.AllowTools, fmt.Sprint("tool", j))
		}
		doc.Servers, doc.Tenants[0].AllowServers = append(doc.Servers, server), append(doc.Tenants[0].AllowServers, server.ID)
	}
	for i := range 5000 {
		doc.Agents = append(doc.Agents, config.Agent{ID: fmt.Sprint("a", i), Tenant: "acme", Scopes: []string{fmt.Sprint("scope", i%20)}})
	}
	return policy.New(config.NewView(doc))
}

func TestALeakIsBoundedAndNeverClosedForWantOfTime(t *testing.T) {
	t.Parallel()
	rules := largeFleet(config.ApproveDestructive)
	agents := rules.View().Agents[:1]
	j := judge.Judge{Access: rules.For(identity.AgentCaller(rules.View(), &agents[0]), policy.Restriction{}), Catalogs: noCatalogs{}}
	leak := j.Leak(t.Context())
	assert.Equal(t, []int{len(leak.Sources), leak.MoreSources, len(leak.Exits), leak.MoreExits}, []int{50, 950, 50, 9950})

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Equal(t, judge.NewLeakEnds(rules, noCatalogs{}).States(ended, agents), []judge.LeakState{judge.LeakUnknown})
}

func BenchmarkLeakStates(b *testing.B) {
	for _, level := range []config.ApprovalLevel{config.ApproveDestructive, config.ApproveWrite} {
		b.Run(string(level), func(b *testing.B) {
			rules := largeFleet(level)
			for b.Loop() {
				judge.NewLeakEnds(rules, noCatalogs{}).States(b.Context(), rules.View().Agents)
			}
		})
	}
}

// countedCatalogs counts how often one is asked for.
type countedCatalogs struct {
	noCatalogs
	found *catalog.Catalog
	asked atomic.Int32
}

func (c *countedCatalogs) Get(context.Context, *config.Server) (*catalog.Catalog, bool, error) {
	c.asked.Add(1)
	return c.found, false, nil
}

func TestAReadIsExaminedOnceForAllTenants(t *testing.T) {
	t.Parallel()
	doc := &config.Document{Servers: []config.Server{{ID: "mail", Enabled: true, Untrusted: true, AllowTools: []string{"get"}, ReadOnlyTools: []string{"get"}}}}
	for n := range 5 {
		id := fmt.Sprint("t", n)
		doc.Tenants, doc.Agents = append(doc.Tenants, config.Tenant{ID: id, AllowServers: []string{"mail"}}), append(doc.Agents, config.Agent{ID: id, Tenant: id})
	}
	catalogs := &countedCatalogs{found: &catalog.Catalog{}}
	states := judge.NewLeakEnds(policy.New(config.NewView(doc)), catalogs).States(t.Context(), doc.Agents)
	assert.Equal(t, slices.Compact(states), []judge.LeakState{judge.LeakClosed})
	assert.Equal(t, catalogs.asked.Load(), 1)
}
