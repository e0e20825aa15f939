package judge_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/upstreamtest"
)

// shopServer has tools with real schemas, a prompt and resources. Every tool answers with an order of 900.
func shopServer(t *testing.T) *upstreamtest.Server {
	tool := func(name, properties, rest string) string {
		return `{"name":"` + name + `","inputSchema":{"type":"object","properties":{` + properties + `}}` + rest + `}`
	}
	s := upstreamtest.New(t, upstreamtest.Stateless)
	s.SetTools(
		tool("get", `"id":{"type":"integer"}`, ""), tool("refund", `"amount":{"type":"number"}`, ""),
		tool("save", `"path":{"type":"string"}`, ""), tool("fetch", `"url":{"type":"string"}`, ""),
		tool("close", `"id":{"type":"integer"}`, `,"annotations":{"destructiveHint":true}`),
	)
	s.SetList(wire.MethodListPrompts, `{"name":"triage"}`, `{"name":"reply"}`)
	s.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) { c.Text(`{"amount":900}`) })
	s.Handle(wire.MethodGetPrompt, func(c *upstreamtest.Call) { c.Reply(`{"messages":[]}`) })
	s.Handle(wire.MethodReadResource, func(c *upstreamtest.Call) {
		c.Reply(fmt.Sprintf(`{"contents":[{"uri":%s,"text":""}]}`, c.Params.Get("uri")))
	})
	return s
}

var (
	serverIDs   = []string{"a", "b"}
	toolNames   = []string{"get", "refund", "save", "fetch", "close"}
	tenantIDs   = []string{"acme", "globex"}
	agentIDs    = []string{"acme-1", "acme-2", "globex-1"}
	skillIDs    = []string{"s", "t"}
	workflowIDs = []string{"pay", "file"}
	endpoints   = []string{"/mcp", "/mcp", "/mcp", "/mcp/broker", "/mcp/servers/a", "/mcp/skills/s", "/mcp/skills/t"}
	prompts     = []string{"a__triage", "a__reply", "b__triage"}
	resources   = []string{
		"a://orders/1", "a://orders/./secret", "a://users/1", "b://orders/1", "file:///workspace/a", "file:///workspace/.ENV",
		"mcpgate://status", "mcpgate://agents/acme-1", "mcpgate://skills/s", "mcpgate://workflows/pay",
	}
	ruleTexts = []string{
		`resource == Tool::"a__refund") when { context.arguments has amount && context.arguments.amount > 500 }`,
		`resource in Server::"b") when { resource.effect == "destructive" }`,
		`resource) when { resource.name like "*secret" || resource.name like "file:///workspace/.env*" }`,
		`resource) when { principal.agent == "acme-2" && resource.effect != "read" }`,
		`resource == Tool::"a__save") when { context.arguments has path && context.arguments.path like "/workspace/.git/*" }`,
		`resource) when { resource.name like "mcpgate://agents/*" }`,
		`resource == Prompt::"mcpgate__s__tone")`,
		`resource == Prompt::"a__reply") unless { principal in Tenant::"globex" }`,
	}
)

// A company draws a configuration. Each of its parts has a seed of its own, so that an edit can redraw one.
type company struct {
	*rand.Rand
	url   string
	seeds [12]uint64
}

func (c *company) part(n int) { c.Rand = rand.New(rand.NewPCG(c.seeds[n], uint64(n))) }

func (c *company) chance(inTen int) bool { return c.IntN(10) < inTen }

func (c *company) some(from []string, inTen int) []string {
	return slices.DeleteFunc(slices.Clone(from), func(string) bool { return !c.chance(inTen) })
}

// sometimes is some for a list that is usually left out.
func (c *company) sometimes(from []string) config.Subset {
	if c.chance(6) {
		return nil
	}
	return c.some(from, 5)
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func publicTools() (names []string) {
	for _, server := range serverIDs {
		for _, name := range toolNames {
			names = append(names, server+"__"+name)
		}
	}
	return names
}

func (c *company) document() *config.Document {
	doc := &config.Document{}
	for i, id := range serverIDs {
		c.part(i)
		doc.Servers = append(doc.Servers, c.server(id))
	}
	c.part(2)
	for _, text := range c.some(ruleTexts, 3) {
		action := pick(c.Rand, config.RuleForbid, config.RuleRequireApproval)
		doc.Rules = append(doc.Rules, config.Rule{ID: fmt.Sprint("r", len(doc.Rules)), Action: action, Cedar: "forbid (principal, action, " + text + ";"})
	}
	c.part(3)
	doc.Workflows = c.workflows()
	var flows []string
	for _, w := range doc.Workflows {
		flows = append(flows, w.ID)
	}
	// Drawing from all and then dropping what is gone keeps the other parts as they were.
	granted := func(tenant string, inTen int) []string {
		return slices.DeleteFunc(c.some(workflowIDs, inTen), func(id string) bool {
			at := slices.Index(flows, id)
			return at < 0 || tenant != "" && !doc.Workflows[at].IsOpenTo(tenant)
		})
	}
	for i, id := range skillIDs {
		c.part(4 + i)
		skill := c.skill(id)
		for _, flow := range granted("", 4) {
			skill.Tools = append(skill.Tools, "mcpgate__"+flow)
		}
		skill.AllowWorkflows = granted("", 3)
		doc.Skills = append(doc.Skills, skill)
	}
	for i, id := range tenantIDs {
		c.part(6 + i)
		doc.Tenants = append(doc.Tenants, config.Tenant{
			ID: id, AllowServers: c.some(serverIDs, 7), AllowTools: c.some(publicTools(), 3), AllowWorkflows: granted(id, 3), TargetScope: c.some([]string{"example.com"}, 7),
			RequireApproval: pick(c.Rand, config.ApproveDestructive, config.ApproveDestructive, config.ApproveWrite, config.ApproveAll),
		})
	}
	for i, id := range agentIDs {
		c.part(8 + i)
		tenant, _, _ := strings.Cut(id, "-")
		skills := slices.DeleteFunc(c.some(skillIDs, 3), func(id string) bool {
			tenants := doc.Skills[slices.Index(skillIDs, id)].Tenants
			return tenants != nil && !slices.Contains(tenants, tenant)
		})
		doc.Agents = append(doc.Agents, config.Agent{
			ID: id, Tenant: tenant, Skills: skills, Scopes: c.some([]string{"pay"}, 7), ReadOnly: c.chance(1), AllowWorkflows: granted(tenant, 3),
		})
	}
	return doc
}

func (c *company) server(id string) config.Server {
	s := config.Server{
		ID: id, URL: c.url, Network: config.NetworkPrivate, Enabled: c.IntN(20) > 0, AllowTools: toolNames, ReadOnlyTools: c.some([]string{"get", "fetch"}, 8),
		AllowPrompts: []string{"triage", "reply"}, AllowResources: []string{pick(c.Rand, id+"://", id+"://orders/")},
		Tools: map[string]config.Tool{
			"refund": {Scopes: c.some([]string{"pay"}, 3)},
			"fetch":  {Targets: pick(c.Rand, nil, []string{"url"}, []string{"url"}, []string{"link"})},
		},
	}
	if id == "a" {
		s.AllowResources = append(s.AllowResources, "file:///workspace/")
		s.Sandbox.Root = pick(c.Rand, "/srv/{tenant}", "/srv/{tenant}/{run}")
		s.Tools["save"] = config.Tool{Paths: pick(c.Rand, nil, []string{"path"}, []string{"path", "to"}, []string{"file_path"})}
	}
	return s
}

func (c *company) skill(id string) config.Skill {
	skill := config.Skill{
		ID: id, Tools: append(c.some(publicTools()[1:], 4), "a__get"), Servers: c.some(serverIDs, 3), Scopes: c.some([]string{"pay"}, 2),
		AllowPrompts: c.sometimes(prompts), AllowResources: c.sometimes([]string{"a://orders/1", "b://orders/", "file:///"}),
		Prompts: []config.Prompt{{Name: "tone", Template: "Be kind."}}, Overrides: map[string]config.ToolOverride{},
	}
	if c.chance(2) {
		skill.Tenants = config.Subset{pick(c.Rand, tenantIDs...)}
	}
	for _, tool := range c.some(skill.Tools, 2) {
		skill.Overrides[tool] = pick(c.Rand, config.ToolOverride{RequireApproval: true}, config.ToolOverride{Scopes: []string{"pay"}}, config.ToolOverride{Effect: config.EffectDestructive})
	}
	return skill
}

func (c *company) workflows() (flows []config.Workflow) {
	step := func(id, tool, arguments string) config.Step {
		return config.Step{ID: id, Tool: tool, Arguments: jsontext.Value(arguments)}
	}
	all := []config.Workflow{
		{ID: "pay", InputSchema: jsontext.Value(`{"type":"object","properties":{"amount":{"type":"number","default":700}}}`), Steps: []config.Step{
			step("look", "a__get", `{"id":1}`),
			step("pay", "a__refund", pick(c.Rand, `{"amount":"{{steps.look.amount}}"}`, `{"amount":"{{input.amount}}"}`, `{"amount":5}`)),
		}},
		{ID: "file", InputSchema: jsontext.Value(`{"type":"object","properties":{"path":{}},"required":["path"]}`), Steps: []config.Step{
			step("pay", "b__refund", `{"amount":1}`), step("save", "a__save", `{"path":"{{input.path}}"}`),
			step("last", pick(c.Rand, "b__get", "b__get", "b__close"), pick(c.Rand, `{"id":1}`, `{"id":1}`, `{"id":1}`, `{"id":"one"}`)),
		}},
	}
	c.part(11)
	for _, w := range all {
		if c.chance(2) {
			w.Tenants = config.Subset{pick(c.Rand, tenantIDs...)}
		}
		if c.chance(8) {
			flows = append(flows, w)
		}
	}
	return flows
}
