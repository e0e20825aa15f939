package policy

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

const example = `{
"servers": [
  {"id": "shop", "enabled": true,
   "allow_tools": ["get_order", "list_orders", "peek", "refund", "delete_order", "fetch", "save", "a.b"],
   "read_only_tools": ["get_order", "fetch"], "allow_prompts": ["triage"], "allow_resources": ["shop://orders/", "ui://shop/"],
   "sandbox": {"root": "/srv/{tenant}"},
   "tools": {"peek": {"effect": "read"}, "delete_order": {"scopes": ["admin"]}, "fetch": {"targets": ["url"]}, "save": {"paths": ["path"]},
             "refund": {"timeout": "20s", "rate_limit": {"calls": 5}}}},
  {"id": "off", "allow_tools": ["get"], "allow_prompts": ["triage"]}],
"tenants": [
  {"id": "acme", "allow_servers": ["shop", "off"], "target_scope": ["example.com"]},
  {"id": "small", "allow_tools": ["shop__get_order", "shop__fetch"]},
  {"id": "careful", "allow_servers": ["shop"], "require_approval": "write", "rate_limit": {"calls": 100}},
  {"id": "strict", "allow_servers": ["shop"], "require_approval": "all"},
  {"id": "empty"}],
"agents": [
  {"id": "ci", "tenant": "acme"}, {"id": "root", "tenant": "acme", "scopes": ["admin", "pay"]}, {"id": "viewer", "tenant": "acme", "read_only": true},
  {"id": "clerk", "tenant": "acme", "skills": ["orders", "refunds", "tone"], "scopes": ["pay"]}, {"id": "intern", "tenant": "acme", "skills": ["refunds"]},
  {"id": "tiny", "tenant": "small"}, {"id": "tiny-clerk", "tenant": "small", "skills": ["orders"]}, {"id": "lost", "tenant": "acme", "skills": ["gone"]},
  {"id": "careful", "tenant": "careful", "rate_limit": {"calls": 10, "per": "1h"}}, {"id": "strict", "tenant": "strict"},
  {"id": "nobody", "tenant": "empty"}, {"id": "orphan", "tenant": "gone"}],
"skills": [
  {"id": "orders", "tools": ["shop__get_order", "shop__refund", "mcpgate__undo"], "overrides": {"shop__refund": {"effect": "read", "timeout": "1m"}, "mcpgate__undo": {"require_approval": true}}},
  {"id": "refunds", "tools": ["shop__refund", "shop__get_order"], "scopes": ["pay"],
   "overrides": {"shop__refund": {"require_approval": true, "timeout": "5s", "rate_limit": {"calls": 2}}, "shop__get_order": {"effect": "write"}}},
  {"id": "cleanup", "tools": ["shop__delete_order"]}, {"id": "tone"}],
"workflows": [
  {"id": "undo", "steps": [{"id": "a", "tool": "shop__get_order"}, {"id": "b", "tool": "shop__refund"}]},
  {"id": "look", "steps": [{"id": "a", "tool": "shop__get_order"}]}]
}`

func document(t testing.TB, rules ...config.Rule) *config.Document {
	t.Helper()
	doc := &config.Document{}
	assert.NoError(t, wire.Unmarshal([]byte(example), doc))
	doc.Rules = rules
	return doc
}

// A compiledDocument is a configuration and its policy.
type compiledDocument struct {
	*config.View
	*Policy
}

func compileDocument(doc *config.Document) compiledDocument {
	view := config.NewView(doc)
	return compiledDocument{view, New(view)}
}

// as takes an agent's id, with "/skill" for a skill's endpoint and "?" for a read-only request.
func (cd compiledDocument) as(who string) Access {
	who, readOnly := strings.CutSuffix(who, "?")
	id, skill, _ := strings.Cut(who, "/")
	agent := cd.Agent(id)
	caller := identity.Caller{Tenant: agent.Tenant, Agent: id, Scopes: agent.Scopes, Skills: agent.Skills, ReadOnly: agent.ReadOnly}
	return cd.For(caller, Restriction{ReadOnly: readOnly, Skill: skill})
}

func (cd compiledDocument) decide(who, tool, arguments string) Decision {
	return cd.as(who).Decide(Call{Server: cd.Server("shop"), Tool: tool, Arguments: jsontext.Value(arguments)})
}

func summary(d Decision) string {
	switch {
	case d.Refusal != nil:
		return string(d.Refusal.Code) + " " + d.Refusal.Rule
	case d.Approval != "":
		return "approval " + d.Approval
	case d.DeclaredRead:
		return "read"
	}
	return "write"
}

func TestDecide(t *testing.T) {
	cd := compileDocument(document(t))
	const hidden = "policy_denied tenant.grant"
	for _, c := range []struct{ who, tool, arguments, want string }{
		{"ci", "get_order", ``, "read"},
		{"ci", "list_orders", ``, "write"},
		{"ci", "peek", ``, "write"},
		{"ci", "a.b", ``, "write"},
		{"ci", "not_allowlisted", ``, hidden},
		{"ci", "delete_order", ``, "scope_missing tool.scopes"},
		{"root", "delete_order", ``, "approval tenant.require_approval"},
		{"tiny", "get_order", ``, "read"},
		{"tiny", "refund", ``, hidden},
		{"nobody", "get_order", ``, hidden},
		{"orphan", "get_order", ``, hidden},

		{"viewer", "get_order", ``, "read"},
		{"viewer", "list_orders", ``, "read_only agent.read_only"},
		{"ci?", "peek", ``, "read_only request.read_only"},
		{"careful", "get_order", ``, "read"},
		{"careful", "list_orders", ``, "approval tenant.require_approval"},
		{"careful", "peek", ``, "approval tenant.require_approval"},
		{"strict", "get_order", ``, "approval tenant.require_approval"},

		{"ci", "fetch", `{"url":"https://example.com/a"}`, "read"},
		{"ci", "fetch", `{"url":"https://example.com@evil.test"}`, "out_of_scope tenant.target_scope"},
		{"ci", "fetch", `{"url":"example.com","Url":"evil.test"}`, "out_of_scope tenant.target_scope"},
		{"ci", "fetch", `{}`, "out_of_scope tenant.target_scope"},
		{"tiny", "fetch", `{"url":"example.com"}`, "out_of_scope tenant.target_scope"},
		{"ci", "save", `{"path":"a"}`, "write"},
		{"ci", "save", `{"path":"../a"}`, "out_of_scope sandbox.paths"},

		{"clerk", "list_orders", ``, hidden},
		{"tiny-clerk", "refund", ``, hidden},
		{"lost", "get_order", ``, hidden},
		{"root/cleanup", "get_order", ``, hidden},
		{"root/gone", "get_order", ``, hidden},
		{"clerk/cleanup", "delete_order", ``, hidden},
		{"intern", "refund", ``, "scope_missing skill.scopes"},
		{"ci/refunds", "refund", ``, "scope_missing skill.scopes"},
		{"root", "refund", ``, "write"},
		{"root/orders?", "refund", ``, "read_only request.read_only"},
		{"root/refunds", "refund", ``, "approval skill:refunds.require_approval"},
		{"clerk", "refund", ``, "approval skill:refunds.require_approval"},
		{"clerk/orders", "refund", ``, "approval skill:refunds.require_approval"},
		{"clerk/orders", "get_order", ``, "write"},
	} {
		d := cd.decide(c.who, c.tool, c.arguments)
		if got := summary(d); got != c.want {
			t.Errorf("%s calls %s %s: got %s, want %s", c.who, c.tool, c.arguments, got, c.want)
		}
		access, shop := cd.as(c.who), cd.Server("shop")
		listed := d.Refusal == nil || d.Refusal.Code == refusal.OutOfScope
		if access.Sees(shop, c.tool) != (c.want != hidden) || access.Lists(shop, c.tool) != listed {
			t.Errorf("%s, %s: Sees and Lists disagree with %s", c.who, c.tool, c.want)
		}
	}
	if ci, off := cd.as("ci"), cd.Server("off"); ci.Sees(off, "get") || ci.SeesServer(off) || ci.SeesPrompt(off, "triage") || ci.Sees(nil, "") {
		t.Error("a disabled server is seen")
	}
}

func TestLimitsTimeoutsAndTargets(t *testing.T) {
	cd := compileDocument(document(t))
	for who, want := range map[string][]string{
		"ci":           {"20s", "acme#tool#shop__refund"},
		"root/orders":  {"20s", "acme#tool#shop__refund"},
		"clerk/orders": {"5s", "acme#skill#refunds#shop__refund", "acme#tool#shop__refund"},
		"careful":      {"20s", "careful#agent#careful", "careful#tool#shop__refund", "careful#all"},
	} {
		d := cd.decide(who, "refund", ``)
		got := []string{d.Timeout.String()}
		for _, limit := range d.Limits {
			got = append(got, limit.Key)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", who, got, want)
		}
	}
	if d := cd.decide("ci", "fetch", `{"url":"https://example.com/a"}`); d.Limits != nil || d.Timeout != 45*time.Second || !slices.Equal(d.Targets, []string{"example.com"}) {
		t.Errorf("got %+v", d)
	}
}

var exampleRules = []config.Rule{
	{ID: "large", Action: config.RuleRequireApproval, Cedar: `forbid (principal, action, resource == Tool::"shop__refund") when { context.arguments.amount > 100 };`},
	{ID: "huge", Message: "Refunds stop at 500.", Cedar: `forbid (principal, action, resource == Tool::"shop__refund") when { context.arguments.amount > 500 };`},
	{ID: "git", Cedar: `forbid (principal, action, resource == Tool::"shop__save") when { context.arguments.path like "/workspace/.git/*" };`},
	{ID: "calm", Cedar: `forbid (principal == Agent::"root", action, resource) when { resource.effect != "read" };`},
}

func TestRules(t *testing.T) {
	cd := compileDocument(document(t, exampleRules...))
	for _, c := range []struct{ who, tool, arguments, want, says string }{
		{"ci", "refund", `{"amount":100}`, "write", ""},
		{"ci", "refund", `{"amount":500}`, "approval rule:large", ""},
		{"ci", "refund", `{"amount":500.00001}`, "policy_denied rule:huge", "Refunds stop at 500. Do not"},
		{"ci", "refund", `{"amount":"hunter2"}`, "policy_denied rule:large", "another type"},
		{"ci", "refund", `{}`, "policy_denied rule:large", `"amount" is absent`},
		{"ci", "get_order", `{"amount":1e99999}`, "read", ""},
		{"ci", "save", `{"path":"a/../.git/config"}`, "policy_denied rule:git", ""},
		{"ci", "save", `{"path":"file:///workspace/%2egit/config"}`, "policy_denied rule:git", ""},
		{"root", "get_order", ``, "read", ""},
		{"root", "list_orders", ``, "policy_denied rule:calm", ""},
	} {
		d := cd.decide(c.who, c.tool, c.arguments)
		if summary(d) != c.want || d.Refusal != nil && (!strings.Contains(d.Refusal.Message, c.says) || strings.Contains(d.Refusal.Message, "hunter2")) {
			t.Errorf("%s calls %s %s: got %s (%v), want %s", c.who, c.tool, c.arguments, summary(d), d.Refusal, c.want)
		}
	}
	broken := compileDocument(document(t, config.Rule{ID: "broken", Action: config.RuleRequireApproval, Cedar: "forbid ("}))
	if got := summary(broken.decide("ci", "get_order", ``)); got != "policy_denied rule:broken" {
		t.Errorf("a rule that does not parse: %s", got)
	}
}

func readOf(server *config.Server, method, name string) Read {
	completion := method == wire.MethodComplete
	return Read{Server: server, Name: name, Completion: completion, IsPrompt: method == wire.MethodGetPrompt || completion && !strings.Contains(name, ":")}
}

func TestPromptsAndResources(t *testing.T) {
	cd := compileDocument(document(t, config.Rule{ID: "r", Cedar: `forbid (principal == Agent::"root", action, resource == Prompt::"shop__triage");`}))
	const hidden = "policy_denied tenant.grant"
	for _, c := range []struct{ who, method, name, want string }{
		{"viewer", wire.MethodGetPrompt, "triage", "read"},
		{"ci", wire.MethodGetPrompt, "other", hidden},
		{"ci", wire.MethodGetPrompt, "shop://orders/1", hidden},
		{"tiny", wire.MethodGetPrompt, "triage", hidden},
		{"ci/orders", wire.MethodGetPrompt, "triage", hidden},
		{"root", wire.MethodGetPrompt, "triage", "policy_denied rule:r"},
		{"root", wire.MethodComplete, "triage", "policy_denied rule:r"},
		{"root", wire.MethodReadResource, "shop://orders/1", "read"},
		{"ci", wire.MethodComplete, "shop://orders/{id}", "read"},
		{"ci", wire.MethodReadResource, "shop://users/1", hidden},
		{"tiny", wire.MethodReadResource, "shop://orders/1", hidden},
		{"tiny", wire.MethodReadResource, "ui://shop/card", "read"},
		{"ci/orders", wire.MethodReadResource, "ui://shop/card", "read"},
		{"tiny", wire.MethodReadResource, "ui://other/card", hidden},
		{"nobody", wire.MethodReadResource, "ui://shop/card", hidden},
		{"strict", wire.MethodReadResource, "shop://orders/1", "approval tenant.require_approval"},
		{"strict", wire.MethodComplete, "triage", "policy_denied tenant.require_approval"},
	} {
		if got := summary(cd.as(c.who).DecideRead(readOf(cd.Server("shop"), c.method, c.name))); got != c.want {
			t.Errorf("%s, %s %s: got %s, want %s", c.who, c.method, c.name, got, c.want)
		}
	}
}

func TestSkillsAndWorkflows(t *testing.T) {
	cd := compileDocument(document(t))
	for who, want := range map[string]string{
		"root":          "orders refunds cleanup tone | undo look",
		"ci?":           "orders cleanup tone | (undo) look",
		"root/refunds":  "refunds |",
		"clerk":         "orders refunds tone | undo",
		"clerk/cleanup": "|",
		"intern":        "|",
		"tiny":          "orders | look",
		"tiny-clerk":    "orders |",
		"careful":       "cleanup | undo look",
		"nobody":        "|",
		"orphan":        "|",
	} {
		var got []string
		access := cd.as(who)
		for _, skill := range access.Skills() {
			got = append(got, skill.ID)
		}
		got = append(got, "|")
		for i := range cd.Workflows {
			workflow := &cd.Workflows[i]
			if access.ListsWorkflow(workflow) {
				got = append(got, workflow.ID)
			} else if access.SeesWorkflow(workflow) {
				got = append(got, "("+workflow.ID+")")
			}
			if d := access.DecideWorkflow(workflow); (d.Refusal == nil) != access.ListsWorkflow(workflow) {
				t.Errorf("%s starts %s: %s", who, workflow.ID, summary(d))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", who, got, want)
		}
	}
	if got := summary(cd.as("clerk").DecideWorkflow(cd.Workflow("undo"))); got != "approval skill:orders.require_approval" {
		t.Errorf("an override of a workflow: %s", got)
	}
}

func TestExplain(t *testing.T) {
	cd := compileDocument(document(t, exampleRules...))
	want := []Line{
		{"grant", Allowed, "tenant acme has shop in allow_servers"},
		{"effect", Allowed, "write, inferred from its name"},
		{"scopes", Allowed, "the caller has pay"},
		{"rule:large", Depends, "asks for approval, for some arguments"},
		{"rule:huge", Depends, "forbids the call, for some arguments"},
		{"approval", NeedsApproval, "asked for by skill:refunds.require_approval; the tenant's level is destructive"},
		{"rate limit", Allowed, "2 per 1m for this tool in the skill refunds"},
		{"rate limit", Allowed, "5 per 1m for this tool"},
		{"timeout", Allowed, "5s"},
	}
	assert.Equal(t, cd.as("clerk").Explain(cd.Server("shop"), "refund", nil), want)
	for _, c := range []struct {
		who, server, tool string
		verdict           Verdict
		says              string
	}{
		{"ci", "shop", "list_orders", Allowed, "checked as a write"},
		{"ci", "shop", "fetch", Depends, "url must be within example.com"},
		{"tiny", "shop", "fetch", Refused, "no target_scope"},
		{"root", "shop", "peek", Refused, "forbids the call"},
		{"viewer", "shop", "save", Refused, "not a declared read"},
		{"ci", "shop", "delete_order", Refused, "lacks admin"},
		{"ci", "off", "get", Hidden, "not enabled"},
		{"ci", "shop", "other", Hidden, "allow_tools"},
		{"tiny", "shop", "refund", Hidden, "neither shop in allow_servers"},
		{"clerk", "shop", "save", Hidden, "skills"},
	} {
		got := cd.as(c.who).Explain(cd.Server(c.server), c.tool, nil)
		d := cd.as(c.who).Decide(Call{Server: cd.Server(c.server), Tool: c.tool, Unknown: AllUnknown})
		if d.Verdict() != c.verdict || !slices.ContainsFunc(got, func(l Line) bool { return l.Verdict == c.verdict && strings.Contains(l.Detail, c.says) }) {
			t.Errorf("%s, %s: got %v", c.who, c.tool, got)
		}
	}
}

func BenchmarkCall(b *testing.B) {
	for _, c := range []struct {
		name, who, tool, arguments string
		rules                      []config.Rule
	}{
		{"declared read", "ci", "get_order", `{"id":1}`, nil},
		{"write with skills", "clerk", "refund", `{"amount":50}`, nil},
		{"read past 4 rules", "ci", "get_order", `{"id":1}`, exampleRules},
		{"write under 4 rules", "ci", "refund", `{"amount":50.5}`, exampleRules},
	} {
		b.Run(c.name, func(b *testing.B) {
			cd := compileDocument(document(b, c.rules...))
			caller, call := cd.as(c.who).caller, Call{Server: cd.Server("shop"), Tool: c.tool, Arguments: jsontext.Value(c.arguments)}
			b.ReportAllocs()
			for b.Loop() {
				if access := cd.For(caller, Restriction{}); !access.Sees(call.Server, call.Tool) || access.Decide(call).Refusal != nil {
					b.Fatal("refused")
				}
			}
		})
	}
}
