package workflow_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const call, flow = "tools/call", "mcpgate__move"

// move reads, writes and then calls the given tool. The upstream answers each with its arguments.
func move(last string) gatetest.Setup {
	return gatetest.Setup{Rest: `
workflows:
  - id: move
    description: Moves a note.
    input_schema: {type: object, properties: {id: {type: integer}}, required: [id]}
    steps:
      - {id: fetch, tool: notes__get, arguments: {id: "{{input.id}}", body: private-body}}
      - {id: copy, tool: notes__put, arguments: {body: "{{steps.fetch.body}}"}}
      - {id: finish, tool: notes__` + last + `, arguments: {id: "{{steps.fetch.id}}", final: true}}
`}
}

const input = `{"id":9007199254740993}`

func wantSent(t *testing.T, s *upstreamtest.Server, want ...string) {
	t.Helper()
	var got []string
	for _, request := range s.Requests(call) {
		got = append(got, request.Params.Text("name"))
	}
	assert.Strings(t, got, want...)
}

// atFinish has the last step of move answered by upstream.
func atFinish(s *upstreamtest.Server, upstream func(*upstreamtest.Call)) {
	s.Handle(call, func(c *upstreamtest.Call) {
		if strings.Contains(string(c.Arguments()), "final") {
			upstream(c)
		} else {
			c.Default()
		}
	})
}

func report(reply gatetest.Reply) string {
	return string(reply.Result.Object("_meta").Get("mcpgate/workflow"))
}

func TestStepsAreTheCallersOwnCallsUnderOneRun(t *testing.T) {
	t.Parallel()
	g, s, client := move("put").Start(t)
	assert.Contains(t, client.Send("tools/list", "").Body, `"name":"mcpgate__move","description":"Moves a note."`, `"required":["id"]`)
	reply := client.Modern("").Call(flow, input).Want(t, "ok")
	assert.Contains(t, reply.Text(), `"id":9007199254740993`)
	assert.Contains(t, reply.Body, `"ran":["fetch","copy","finish"]`, `"resultType":"complete"`)

	var got []string
	for _, r := range g.Records() {
		got = append(got, r.Action+" "+r.Via)
		if r.Agent != "bot" || r.Outcome != "ok" || !strings.Contains(report(reply), `"run":"`+r.Run+`"`) {
			t.Errorf("recorded as %+v", r)
		}
	}
	slices.Sort(got)
	assert.Strings(t, got, "mcp:call:mcpgate:move ", "mcp:call:notes:get workflow:move", "mcp:call:notes:put workflow:move", "mcp:call:notes:put workflow:move")

	assert.Contains(t, client.Call(flow, `{"id":"seven"}`).Want(t, "invalid_arguments").Text(), "id")
	wantSent(t, s, "get", "put", "put")
	again := client.At("/mcp/broker").With("Mcpgate-Run", "mine").Call("call_mcp_tool", `{"server":"mcpgate","tool":"move","arguments":`+input+`}`)
	assert.Contains(t, report(again.Want(t, "ok")), `"run":"mine"`)
	client.Call(flow, input).Want(t, "ok") // Like any tool, it can be called again.
	gatetest.WantCalls(t, s, 9)
}

func TestAPausedWorkflowResumesOnceUnderRacingRepeats(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		s := gatetest.Notes(t, upstreamtest.Stateless)
		client := move("delete").Apply(g, s)
		paused := client.Call(flow, input).Want(t, "approval_required")
		assert.Contains(t, paused.Text(), "These steps ran: fetch, copy.", "paused at step finish")
		assert.Contains(t, report(paused), `"stopped_at":"finish","resumable":true`)
		id := paused.Refusal().Text("approval")
		assert.Contains(t, client.Call(flow, input).Want(t, "approval_required").Body, id)
		wantSent(t, s, "get", "put")

		g.Decide(id, true, "")
		g.Clock.Advance(30 * time.Minute)
		outcomes := g.Race(client, 32, func(c gatetest.Client) gatetest.Reply { return c.Call(flow, input) })
		if outcomes["ok"] != 1 {
			t.Errorf("outcomes: %v", outcomes)
		}
		assert.Contains(t, client.Call(flow, input).Want(t, "policy_denied").Text(), "just ended")
		wantSent(t, s, "get", "put", "delete")
		assert.Contains(t, string(s.Requests(call)[2].Body), "9007199254740993")

		s.Reset()
		g.Clock.Advance(time.Minute)
		client.Call(flow, input).Want(t, "approval_required")
		g.Client("other").Call(flow, input).Want(t, "approval_required")
		wantSent(t, s, "get", "put", "get", "put")
	})
}

func TestRepeatsOfARunningWorkflowStartNothing(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		s := gatetest.Notes(t, upstreamtest.Stateless)
		client := move("put").Apply(g, s)
		g.Instances(4)
		outcomes := make(chan map[string]int, 1)
		atFinish(s, func(c *upstreamtest.Call) {
			s.Handle(call, nil)
			outcomes <- g.Race(client, 8, func(c gatetest.Client) gatetest.Reply { return c.Call(flow, input) })
			c.Default()
		})
		client.Call(flow, input).Want(t, "ok")
		if got := <-outcomes; got["policy_denied"] != 8 {
			t.Errorf("outcomes: %v", got)
		}
		wantSent(t, s, "get", "put", "put")
	})
}

// To the store, an instance that dies during a step is one that never writes again.
func TestAStepIsNotSentAgainAfterACrash(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		s := gatetest.Notes(t, upstreamtest.Stateless)
		client := move("put").Apply(g, s)
		s.Handle(call, func(c *upstreamtest.Call) {
			if c.Tool() == "put" {
				g.StateTable.Fail(storetest.Down)
			}
			c.Default()
		})
		assert.Contains(t, client.Call(flow, input).Want(t, "audit_unavailable").Text(), "These steps ran: fetch, copy.")
		g.FailStore(nil)
		s.Handle(call, nil)

		survivor := client.On(g.Instance())
		survivor.Call(flow, input).Want(t, "policy_denied")
		g.Clock.Advance(5 * time.Minute)
		assert.Contains(t, survivor.Call(flow, input).Want(t, "outcome_unknown").Text(), "These steps ran: fetch.", "lost at step copy")
		wantSent(t, s, "get", "put")
		survivor.With("Mcpgate-Run", "anew").Call(flow, input).Want(t, "ok")
	})
}

func TestNoStepIsSentWithoutItsClaim(t *testing.T) {
	t.Parallel()
	g, s, client := move("put").Start(t)
	g.StateTable.Fail(func(op storetest.Op, key store.Key) error {
		if op.Writes() && strings.HasPrefix(key.Partition, "execution#index") {
			return storetest.ErrDown
		}
		return nil
	})
	client.Call(flow, input).Want(t, "audit_unavailable")
	wantSent(t, s)
}

func TestWhatARepeatDoesAfterEachKindOfFailure(t *testing.T) {
	t.Parallel()
	toolError := func(c *upstreamtest.Call) { c.Reply(`{"content":[{"type":"text","text":"disk full"}],"isError":true}`) }
	for name, test := range map[string]struct {
		last          string
		upstream      func(*upstreamtest.Call)
		outcome, says string
		repeat        string
		repeatSends   []string
	}{
		"tool error":            {"put", toolError, "tool_error", "run copy again.\ndisk full", "policy_denied", nil},
		"protocol error":        {"put", func(c *upstreamtest.Call) { c.Fail(-32603, "broken") }, "upstream_error", "broken", "policy_denied", nil},
		"read's tool error":     {"get", toolError, "tool_error", "paused", "ok", []string{"get"}},
		"read's protocol error": {"get", func(c *upstreamtest.Call) { c.Fail(-32603, "broken") }, "upstream_error", "paused", "ok", []string{"get"}},
		"unanswered write":      {"put", (*upstreamtest.Call).Drop, "outcome_unknown", "lost at step finish", "outcome_unknown", nil},
		"unanswered read":       {"get", func(c *upstreamtest.Call) { c.Status(http.StatusBadGateway, "") }, "upstream_error", "paused", "ok", []string{"get"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, s, client := move(test.last).Start(t)
			atFinish(s, test.upstream)
			failed := client.Call(flow, input).Want(t, test.outcome)
			assert.Contains(t, failed.Text(), "These steps ran: fetch, copy.", test.says)
			assert.Contains(t, report(failed), `"ran":["fetch","copy"],"stopped_at":"finish"`)
			s.Handle(call, nil)
			s.Reset()
			client.Call(flow, input).Want(t, test.repeat)
			wantSent(t, s, test.repeatSends...)
		})
	}
}

func TestAWorkflowGrantsNothing(t *testing.T) {
	t.Parallel()
	setup := move("put")
	setup.Agent = "skills: [partial]"
	setup.Rest += "skills: [{id: partial, tools: [mcpgate__move, notes__get]}]"
	g, s, client := setup.Start(t)
	assert.Strings(t, client.Tools(), "notes__get")
	client.Call(flow, input).Want(t, "-32602")
	other := g.Client("other")
	other.At("/mcp/servers/notes").Call(flow, input).Want(t, "-32602")
	other.With("Mcpgate-Read-Only", "true").Call(flow, input).Want(t, "read_only")
	wantSent(t, s)
}

func TestARevocationReachesLaterSteps(t *testing.T) {
	t.Parallel()
	g, s, client := move("put").Start(t)
	s.Handle(call, func(c *upstreamtest.Call) {
		revoked := move("put")
		revoked.Server = "tools: {put: {scopes: [write]}}"
		revoked.Apply(g, s) // This also forgets the request being answered.
		c.Default()
	})
	assert.Contains(t, client.Call(flow, input).Want(t, "scope_missing").Text(), "These steps ran: fetch.")
	wantSent(t, s)
}

func TestASkillsApprovalOfTheWorkflowIsAskedOnce(t *testing.T) {
	t.Parallel()
	setup := move("delete")
	setup.Agent = "skills: [mover]"
	setup.Rest += "skills: [{id: mover, tools: [mcpgate__move, notes__get, notes__put, notes__delete], overrides: {mcpgate__move: {require_approval: true}}}]"
	g, s, client := setup.Start(t)
	assert.Contains(t, client.Send("resources/read", `{"uri":"mcpgate://skills/mover"}`).Body, flow)
	assert.Contains(t, client.At("/mcp/broker").Call("mcp_tool_schema", `{"server":"mcpgate","tool":"move"}`).Text(), `"effect":"destructive"`, `"needs_approval":true`)
	for _, sent := range [][]string{nil, {"get", "put"}} {
		id := client.Call(flow, input).Want(t, "approval_required").Refusal().Text("approval")
		wantSent(t, s, sent...)
		g.Decide(id, true, "")
	}
	client.Call(flow, input).Want(t, "ok")
	wantSent(t, s, "get", "put", "delete")
}

func TestNoUpstreamShadowsAWorkflow(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	s.SetTools(gatetest.Tools("get", "move", flow)...)
	g.Apply(`{servers: [{id: s, url: %q, network: private, enabled: true, allow_tools: [get, move, mcpgate__move]}],
  tenants: [{id: t, allow_servers: [s]}], agents: [{id: a, tenant: t}], workflows: [{id: move, steps: [{id: only, tool: s__get}]}]}`, s.URL)
	client := g.Client("a")
	assert.Strings(t, client.Tools(), "s__get", "s__move", "s__"+flow, flow)
	assert.Strings(t, client.At("/mcp/servers/s").Tools(), "get", "move")
	client.At("/mcp/servers/s").Call(flow, "").Want(t, "-32602")
	client.Call(flow, "").Want(t, "ok")
	wantSent(t, s, "get")
}

func TestALimitedWorkflowDoesNotStartOnAStaleConfiguration(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{Agent: "skills: [s]", Rest: `
skills: [{id: s, tools: [mcpgate__move, notes__get], overrides: {mcpgate__move: {rate_limit: {calls: 9}}}}]
workflows: [{id: move, steps: [{id: only, tool: notes__get}]}]`}.Start(t)
	client.Call(flow, "").Want(t, "ok")
	g.ConfigTable.Fail(storetest.Down)
	g.Clock.Advance(6 * time.Second)
	client.Call(flow, "").Want(t, "audit_unavailable")
	wantSent(t, s, "get")
}
