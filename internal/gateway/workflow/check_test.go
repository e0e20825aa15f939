package workflow_test

import (
	"fmt"
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const checkedFlow = `
workflows:
  - id: checkout
    input_schema: {type: object, properties: {cart: {}, note: {type: string}, limit: {type: integer, default: 10}}}
    steps:
      - {id: look, tool: notes__get, arguments: {total: 900}}
      - {id: order, tool: notes__put, arguments: {limit: "{{input.limit}}"}}
      - {id: clear, tool: later__clear, arguments: %s}
`

// startChecked has a workflow whose last step is on another server. server and rest add to the configuration.
func startChecked(t *testing.T, arguments, server, rest string) (g *gatetest.Gate, first, later *upstreamtest.Server, client gatetest.Client) {
	g, first, later = gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateless), upstreamtest.New(t, upstreamtest.Stateless)
	later.SetTools(`{"name":"clear","inputSchema":{"type":"object","properties":{"cart":{"type":"integer"},"order":{"type":"integer"},"path":{"type":"string"}}}}`)
	g.Apply(`
servers:
  - {id: notes, url: %q, network: private, enabled: true, allow_tools: [get, put], read_only_tools: [get]}
  - {id: later, url: %q, network: private, enabled: true, allow_tools: [clear], %s}
tenants: [{id: acme, allow_servers: [notes, later]}]
agents: [{id: bot, tenant: acme}]
`+checkedFlow+rest, first.URL, later.URL, server, arguments)
	first.Reset()
	return g, first, later, g.Client("bot")
}

func TestWhatIsKnownOfLaterStepsIsCheckedBeforeTheFirstWrite(t *testing.T) {
	t.Parallel()
	const cart, plain = `{cart: "{{input.cart}}"}`, "tools: {clear: {effect: write}}"
	rule := func(condition string) string {
		return `rules: [{id: r, cedar: 'forbid (principal, action, resource == Tool::"later__clear") when { ` + condition + ` };'}]`
	}
	type scene struct {
		g      *gatetest.Gate
		later  *upstreamtest.Server
		client gatetest.Client
	}
	for name, c := range map[string]struct {
		arguments, server, rest, want string
		before                        func(scene)
	}{
		"an input of the wrong type":  {arguments: `{cart: "{{input.note}}", order: "{{steps.order.id}}"}`, want: "invalid_arguments"},
		"an absent input in a text":   {arguments: `{path: "to {{input.cart.name}}"}`, want: "invalid_arguments"},
		"text where a number belongs": {arguments: `{cart: "x{{steps.order.id}}"}`, want: "invalid_arguments"},
		"what a read did not give":    {arguments: `{cart: "{{steps.look.cart}}"}`, want: "invalid_arguments"},
		"a rule on a read's result":   {arguments: `{cart: "{{steps.look.total}}", order: "{{steps.order.id}}"}`, rest: rule("context.arguments.cart > 500"), want: "policy_denied"},
		"a path out of the sandbox":   {arguments: `{path: ../x}`, server: "sandbox: {root: '/srv/{run}'}, tools: {clear: {paths: [path]}}", want: "out_of_scope"},
		"a guard that fits nothing":   {arguments: cart, server: "tools: {clear: {targets: [url]}}", want: "server_unavailable"},
		"a changed definition": {arguments: cart, want: "definition_changed", before: func(s scene) {
			s.later.SetTools(gatetest.Tools("clear")...)
			s.g.Discover("later")
		}},
		"a server that is down": {arguments: cart, want: "server_unavailable", before: func(s scene) {
			s.later.Handle(wire.MethodListTools, func(c *upstreamtest.Call) { c.Reply(`{"tools":7}`) })
			s.g.Discover("later")
		}},
		"a full rate limit": {arguments: cart, server: "tools: {clear: {effect: write, rate_limit: {calls: 1, per: 1h}}}", want: "rate_limited", before: func(s scene) {
			s.client.Call("later__clear", "{}").Want(s.g, "ok")
		}},
		"a denial": {arguments: cart, want: "approval_denied", before: func(s scene) {
			s.g.Decide(s.client.Call("later__clear", `{"cart":7}`).Refusal().Text("approval"), false, "Not that cart.")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, first, later, client := startChecked(t, c.arguments, c.server, c.rest)
			if c.before != nil {
				c.before(scene{g, later, client})
			}
			text := client.Call("mcpgate__checkout", `{"cart":7,"note":"n"}`).Want(t, c.want).Text()
			assert.Contains(t, text, "These steps ran: look.", "Nothing was written.", "Step clear would be refused.")
			gatetest.WantCalls(t, first, 1)
		})
	}

	// What turns on a result that is yet to come refuses nothing, and a default fills an input in.
	_, first, _, client := startChecked(t, `{order: "{{steps.order.limit}}"}`, plain, rule("context.arguments.order > 500"))
	assert.Equal(t, client.Call("mcpgate__checkout", `{}`).Want(t, "ok").Text(), `{"order":10}`)
	assert.Contains(t, client.Call("mcpgate__checkout", `{"limit":501}`).Want(t, "policy_denied").Text(), "These steps ran: look, order.")
	gatetest.WantCalls(t, first, 4)
}

func TestNoOperatorIsAskedToStartWhatWouldBeRefused(t *testing.T) {
	t.Parallel()
	g, first, _, client := startChecked(t, `{cart: "{{input.cart}}"}`, "",
		"skills: [{id: s, servers: [notes, later], tools: [mcpgate__checkout], overrides: {mcpgate__checkout: {require_approval: true}}}]")
	client = client.At("/mcp/skills/s")
	assert.Contains(t, client.Call("mcpgate__checkout", `{"cart":"seven"}`).Want(t, "invalid_arguments").Text(), "was not started. Step clear would be refused.")
	id := client.Call("mcpgate__checkout", `{"cart":7}`).Want(t, "approval_required").Refusal().Text("approval")
	asked := g.Decide(id, true, "")
	assert.Equal(t, fmt.Sprintf("%s %s %s", asked.Effect, asked.Arguments, asked.Steps[2].Arguments), `destructive {"cart":7,"limit":10} {"cart":7}`, "what the approver sees")
	gatetest.WantCalls(t, first, 0)
}

func TestNoOtherWayOfAskingGetsPastAPausedStep(t *testing.T) {
	t.Parallel()
	g, first, later, client := startChecked(t, `{cart: "{{steps.look.total}}"}`, "tools: {clear: {effect: write}}",
		"skills: [{id: s, servers: [notes, later], tools: [mcpgate__checkout], overrides: {later__clear: {require_approval: true}}}]")
	id := client.At("/mcp/skills/s").With("Mcpgate-Run", "a").Call("mcpgate__checkout", `{"cart":7}`).Want(t, "approval_required").Refusal().Text("approval")
	withID := func(arguments string) gatetest.Reply {
		return client.With("Mcpgate-Run", "b").Send(call, `{"name":"mcpgate__checkout","arguments":`+arguments+`,"_meta":{"mcpgate/approval":"`+id+`"}}`)
	}
	for _, repeat := range []gatetest.Reply{client.Call("mcpgate__checkout", `{"cart":7}`), client.Call("mcpgate__checkout", `{"limit":10,"cart":7}`), withID(`{"cart":7}`)} {
		assert.Equal(t, repeat.Want(t, "approval_required").Refusal().Text("approval"), id)
	}
	assert.Contains(t, withID(`{"cart":8}`).Want(t, "invalid_arguments").Text(), "began with other input")
	g.Decide(id, false, "")
	client.Call("mcpgate__checkout", `{"cart":7}`).Want(t, "approval_denied")
	gatetest.WantCalls(t, first, 2)
	gatetest.WantCalls(t, later, 0)
}

func TestARateLimitMustHaveAPlaceForEachStep(t *testing.T) {
	t.Parallel()
	_, s, client := gatetest.Setup{Agent: "rate_limit: {calls: 3, per: 1h}", Rest: "workflows: [{id: two, steps: [{id: a, tool: notes__put}, {id: b, tool: notes__put}]}]"}.Start(t)
	client.Call("mcpgate__two", "{}").Want(t, "ok")
	assert.Contains(t, client.Call("mcpgate__two", "{}").Want(t, "rate_limited").Text(), "Step b would be refused")
	client.Call("notes__put", "{}").Want(t, "ok")
	assert.NotContains(t, client.Call("mcpgate__two", "{}").Want(t, "rate_limited").Text(), "Step b")
	gatetest.WantCalls(t, s, 3)
}
