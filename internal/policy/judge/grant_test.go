package judge_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// A shop is a gateway in front of shopServer, with the tenants acme and globex.
type shop struct {
	*gatetest.Gate
	upstream *upstreamtest.Server
}

func newShop(t *testing.T, server, rest string) shop {
	t.Parallel()
	s := shop{gatetest.New(t), shopServer(t)}
	s.Apply("%s", s.file(server, rest).Data)
	return s
}

func (s shop) file(server, rest string) admin.File {
	return admin.File{Name: "shop.yaml", Data: fmt.Appendf(nil, `
servers:
  - {id: shop, url: %q, network: private, enabled: true, allow_tools: [get, refund, save, fetch, close], read_only_tools: [get],
     allow_prompts: [triage, reply], allow_resources: ['shop://', 'file:///workspace/'], %s}
%s`, s.upstream.URL, server, rest)}
}

func (s shop) plan(server, rest string) admin.Plan {
	s.Settle()
	s.Clock.Advance(time.Second)
	return assert.OK(s.Admin.Plan(s.Context(), gatetest.Operator, admin.PlanInput{File: s.file(server, rest), Replay: config.Duration(time.Hour)}))(s)
}

func sentences(changes []judge.AccessChange) (all []string) {
	for _, c := range changes {
		all = append(all, c.Sentence(3))
	}
	return all
}

func promptsOf(c gatetest.Client) []string { return c.Names(wire.MethodListPrompts, "prompts", "name") }

func read(c gatetest.Client, uri string) gatetest.Reply {
	return c.Send(wire.MethodReadResource, fmt.Sprintf(`{"uri":%q}`, uri))
}

const refundOne = `
workflows:
  - id: refund_one
    %s
    input_schema: {type: object, properties: {amount: {type: number}}}
    steps: [{id: look, tool: shop__get}, {id: pay, tool: shop__refund, arguments: {amount: "{{input.amount}}"}}]
`

func TestAWorkflowIsANarrowDoor(t *testing.T) {
	s := newShop(t, "tools: {refund: {scopes: [pay]}}", fmt.Sprintf(refundOne, "tenants: [acme, globex]")+`
tenants: [{id: acme}, {id: globex, allow_workflows: [refund_one]}, {id: initech, allow_servers: [shop]}]
skills:
  - {id: door, allow_workflows: [refund_one], overrides: {shop__refund: {require_approval: true}}}
  - {id: named, tools: [mcpgate__refund_one]}
  - {id: other, tools: [shop__get]}
agents:
  - {id: direct, tenant: acme, scopes: [pay], allow_workflows: [refund_one], skills: [other]}
  - {id: skilled, tenant: acme, scopes: [pay], skills: [door]}
  - {id: member, tenant: globex, scopes: [pay]}
  - {id: narrowed, tenant: globex, scopes: [pay], skills: [named]}
  - {id: unscoped, tenant: globex}
  - {id: bystander, tenant: acme, scopes: [pay]}
  - {id: only-named, tenant: acme, scopes: [pay], skills: [named]}
  - {id: elsewhere, tenant: globex, scopes: [pay], skills: [other]}
  - {id: outsider, tenant: initech, scopes: [pay], skills: [door]}
  - {id: holder, tenant: initech, scopes: [pay]}
rules: [{id: cap, cedar: 'forbid (principal, action, resource == Tool::"shop__refund") when { context.arguments.amount > 100 };'}]`)
	for agent, want := range map[string]string{
		"direct": "ok", "member": "ok", "narrowed": "ok", "skilled": "approval_required", "unscoped": "scope_missing",
		"bystander": "-32602", "only-named": "-32602", "elsewhere": "-32602", "outsider": "-32602", "holder": "-32602",
	} {
		client := s.Client(agent)
		assert.Equal(t, client.Call("mcpgate__refund_one", `{"amount":5}`).Outcome(), want, agent)
		if agent != "holder" {
			client.Call("shop__refund", `{"amount":5}`).Want(t, "-32602")
			client.At("/mcp/servers/shop").Call("refund", `{"amount":5}`).Want(t, "-32602")
			assert.NotContains(t, strings.Join(client.Tools(), " "), "shop__refund")
		}
	}
	s.Client("bystander").At("/mcp/skills/door").Call("mcpgate__refund_one", `{"amount":5}`).Want(t, "-32602")
	assert.Contains(t, s.Client("member").At("/mcp/broker").Send(wire.MethodListTools, "").Body, "Servers: mcpgate.")
	s.Client("member").Call("mcpgate__refund_one", `{"amount":500}`).Want(t, "policy_denied")
	assert.NotContains(t, read(s.Client("member"), "mcpgate://workflows/refund_one").Want(t, "ok").Body, "acme")

	// The approver is not told that the agent lacks the step's tool, and the approval serves the step.
	skilled := s.Client("skilled").At("/mcp/skills/door")
	id := skilled.Call("mcpgate__refund_one", `{"amount":5}`).Refusal().Text("approval")
	assert.OK(s.Admin.Approve(t.Context(), gatetest.Operator, admin.Decision{ID: id}))(t)
	skilled.Call("mcpgate__refund_one", `{"amount":5}`).Want(t, "ok")
}

func TestAPlanSaysWhatBecomesOfAGrantedWorkflow(t *testing.T) {
	live := fmt.Sprintf(refundOne, "") + "tenants: [{id: acme, require_approval: write}]\nagents: [{id: bot, tenant: acme, allow_workflows: [refund_one]}]"
	s := newShop(t, "", live)
	longer := strings.Replace(live, "steps: [", "steps: [{id: note, tool: shop__save}, ", 1)
	assert.Strings(t, sentences(s.plan("", longer).Access), "agent bot gains the step note (shop__save) of mcpgate__refund_one")

	reply := s.Client("bot").Call("mcpgate__refund_one", `{"amount":5}`).Want(t, "approval_required")
	execution := reply.Result.Object("_meta").Object("mcpgate/workflow").Text("execution")
	for server, rest := range map[string]string{"": strings.Replace(live, ", allow_workflows: [refund_one]", "", 1), "tools: {get: {scopes: [look]}}": live} {
		s.Apply("%s", s.file("", live).Data)
		assert.Contains(t, strings.Join(s.plan(server, rest).Warnings, ""), "takes workflow refund_one from", execution)
		s.Apply("%s", s.file(server, rest).Data)
		_, err := s.Admin.Approve(t.Context(), gatetest.Operator, admin.Decision{ID: reply.Refusal().Text("approval")})
		assert.Contains(t, fmt.Sprint(err), "can no longer run", "workflow")
	}
}

func TestALimitedAdminCannotBringInAWorkflowOrAnothersSkill(t *testing.T) {
	s := newShop(t, "", fmt.Sprintf(refundOne, "")+`
tenants: [{id: acme}, {id: globex}]
skills: [{id: door, allow_workflows: [refund_one]}, {id: theirs}, {id: open}, {id: both, tenants: [acme, globex]}]
agents: [{id: g, tenant: globex, skills: [theirs]}]`)
	lead := identity.Operator{Name: "lead", Role: config.RoleAdmin, Tenant: "acme"}
	add := func(agent config.Agent) error {
		agent.ID = "new"
		_, err := s.Admin.AddAgent(t.Context(), lead, admin.AddAgentInput{Agent: agent, EditOptions: admin.EditOptions{DryRun: true}})
		return err
	}
	assert.NoError(t, add(config.Agent{Skills: []string{"both"}}))
	assert.Contains(t, fmt.Sprint(add(config.Agent{Skills: []string{"open"}})), "would take it from the other tenants")
	assert.Contains(t, fmt.Sprint(add(config.Agent{AllowWorkflows: []string{"refund_one"}})), "cannot bring it in")
	for _, skill := range []string{"door", "theirs", "none"} {
		assert.Contains(t, fmt.Sprint(add(config.Agent{Skills: []string{skill}})), `there is no skill "`+skill+`"`)
	}
}

func TestSkillsNarrowPromptsAndResources(t *testing.T) {
	s := newShop(t, "", `
tenants: [{id: acme, allow_servers: [shop]}, {id: globex, allow_servers: [shop]}]
skills:
  - {id: one, tools: [shop__get]}
  - {id: whole, tenants: [globex], servers: [shop], allow_prompts: [shop__reply], allow_resources: ['shop://orders/']}
  - {id: bare, tools: [shop__get], allow_prompts: [], allow_resources: }
agents:
  - {id: wide, tenant: acme, skills: [one]}
  - {id: narrow, tenant: globex, skills: [one, whole]}
  - {id: bare, tenant: acme, skills: [bare]}
  - {id: plain, tenant: globex}
  - {id: stranger, tenant: acme}`)
	for _, c := range []struct {
		agent, endpoint string
		tools           int
		others          string
	}{
		{"wide", "/mcp", 1, "shop__reply shop__triage file:///workspace/ shop:// mcpgate://"},
		{"wide", "/mcp/skills/one", 1, "mcpgate://"},
		{"narrow", "/mcp", 5, "shop__reply shop://orders/ mcpgate://"},
		{"narrow", "/mcp/servers/shop", 5, "reply shop://orders/"},
		{"bare", "/mcp", 1, "mcpgate://"},
		{"plain", "/mcp/skills/whole", 5, "shop__reply shop://orders/ mcpgate://"},
		{"stranger", "/mcp/skills/whole", 0, ""},
	} {
		detail := assert.OK(s.Admin.Agent(t.Context(), gatetest.Operator, admin.AgentRef{ID: c.agent, Endpoint: c.endpoint}))(t)
		var others []string
		for _, a := range detail.Others {
			others = append(others, a.Name)
		}
		assert.Equal(t, strings.Join(others, " "), c.others, c.agent+" on "+c.endpoint)
		assert.Equal(t, len(detail.Abilities), c.tools, c.agent+" on "+c.endpoint)
		client := s.Client(c.agent).At(c.endpoint)
		assert.Equal(t, read(client, "shop://orders/1").Outcome() == "ok", strings.Contains(c.others, "shop://"), c.agent+" reads an order")
		assert.Equal(t, read(client, "shop://users/1").Outcome() == "ok", strings.Contains(c.others, "shop:// "), c.agent+" reads a user")
	}
	assert.Strings(t, promptsOf(s.Client("narrow")), "shop__reply")
}

func TestRemovingASkillsLastAgentOpensItToNobody(t *testing.T) {
	const skill = "skills: [{id: plans, prompts: [{name: secret, template: Merge.}]}]\n"
	const tenants = "tenants: [{id: acme}, {id: globex}]\n"
	s := newShop(t, "", skill+tenants+"agents: [{id: holder, tenant: acme, skills: [plans]}, {id: peer, tenant: acme}, {id: rival, tenant: globex}]")
	peer, rival := s.Client("peer"), s.Client("rival")

	const without = skill + tenants + "agents: [{id: peer, tenant: acme}, {id: rival, tenant: globex}]"
	assert.Strings(t, sentences(s.plan("", without).Access), "agent holder loses the skill plans", "agent holder loses the prompt mcpgate__plans__secret")
	edit := assert.OK(s.Admin.RemoveAgent(t.Context(), gatetest.Operator, admin.EditRef{ID: "holder"}))(t)
	assert.Contains(t, strings.Join(edit.Warnings, ""), "no agent holds skill plans", "acme")
	for range 2 { // after the edit, and after a later apply
		assert.Strings(t, promptsOf(peer), "mcpgate__plans__secret")
		assert.Strings(t, promptsOf(rival.On(s.Instance())))
		s.Apply("%s", s.file("description: Later.", without).Data)
	}

	// Nor does the removal of its tenant, or a new tenant of that name.
	s.Apply("%s", s.file("", skill+"tenants: [{id: globex}]\nagents: [{id: rival, tenant: globex}]").Data)
	s.Apply("%s", s.file("", without).Data)
	assert.Strings(t, append(promptsOf(rival), promptsOf(s.Client("peer"))...))

	opened := s.plan("", strings.Replace(without, "id: plans,", "id: plans, tenants: [globex],", 1))
	assert.Contains(t, strings.Join(sentences(opened.Access), "\n"), "agent rival and tenant globex gain the prompt mcpgate__plans__secret")
}

func TestAPlanSaysWhoGainsAndWhoLoses(t *testing.T) {
	const callers = `
tenants: [{id: acme, allow_servers: [shop]%s}]
agents: [{id: a, tenant: acme%s}, {id: b, tenant: acme}]
issuers: [{url: "https://login.example", mappings: [{claim: groups, value: staff, agent: a}]}]
skills: [{id: orders, tenants: [acme], servers: [shop], allow_resources: ['shop://orders/']}]
`
	s := newShop(t, "", fmt.Sprintf(callers, "", ""))
	const token = "a token of https://login.example with groups staff"
	assert.Strings(t, sentences(s.plan("description: Same.", fmt.Sprintf(callers, "", "")).Access))
	assert.Strings(t, sentences(s.plan("", fmt.Sprintf(callers, "", ", skills: [orders]")).Access),
		token+" and agent a lose the resources under file:///workspace/ of shop and under shop:// of shop (but for shop://orders/)")
	assert.Strings(t, sentences(s.plan("tools: {refund: {scopes: [pay]}}", fmt.Sprintf(callers, "", ", scopes: [pay]")).Access),
		token+" and agent b lose the tool shop__refund")
	assert.Contains(t, strings.Join(sentences(s.plan("", strings.Replace(fmt.Sprintf(callers, "", ""), "allow_servers: [shop]", "allow_servers: []", 1)).Access), "\n"),
		"lose the tools shop__close, shop__fetch, shop__get and 2 more", "lose the prompts shop__reply and shop__triage")
	const ruled = `rules: [{id: env, cedar: 'forbid (principal == Agent::"b", action, resource) when { resource.name like "file:///workspace/.env*" || resource.name == "shop" };'}]`
	const root = "sandbox: {root: '/srv/{run}'}"
	s.Apply("%s", s.file(root, fmt.Sprintf(callers, "", "")+ruled).Data)
	assert.Strings(t, sentences(s.plan(root, fmt.Sprintf(callers, "", "")).Access), "agent b is no longer limited by rule:env in the use of the resources under file:///workspace/ of shop")
	s.Apply("%s", s.file("", fmt.Sprintf(callers, "", "")).Data)
	assert.Strings(t, sentences(s.plan("", fmt.Sprintf(callers, ", require_approval: write", "")).Access),
		token+", agent a, agent b and 1 more now need approval for the tools shop__fetch, shop__refund and shop__save")
}
