package gateway_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"mcpgate/internal/audit"
	"mcpgate/internal/gateway/task"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const (
	card       = "4242 4242 4242 4242"
	address    = "zora@quux.example"
	blocksCard = "filters: [{id: money, detect: [card], action: block}]"
)

// A filterGate keeps all that is ever put in its store, so that a test can search it.
type filterGate struct {
	*gatetest.Gate
	server *upstreamtest.Server
	client gatetest.Client

	mu     sync.Mutex
	stored []store.Item
}

type keepingTable struct {
	store.Table
	gate *filterGate
}

func (k keepingTable) Put(ctx context.Context, item store.Item, cond store.Condition) (store.Version, error) {
	k.gate.mu.Lock()
	k.gate.stored = append(k.gate.stored, item)
	k.gate.mu.Unlock()
	return k.Table.Put(ctx, item, cond)
}

func startFiltering(t *testing.T, server *upstreamtest.Server, setup gatetest.Setup) *filterGate {
	g, clock := &filterGate{server: server}, storetest.NewClock()
	tables := storetest.SQLite(t, clock.Now)
	tables.State, tables.Audit = keepingTable{tables.State, g}, keepingTable{tables.Audit, g}
	g.Gate = gatetest.On(t, tables, clock)
	g.Env["FILTER_KEY"], g.Env["KEY"] = "signing-key", "secret-of-notes"
	g.client = setup.Apply(g.Gate, server)
	return g
}

func filtering(t *testing.T, setup gatetest.Setup) *filterGate {
	return startFiltering(t, gatetest.Notes(t, upstreamtest.Stateless), setup)
}

// wantNoTrace searches the texts, the logs and the store, with its tasks and executions decrypted.
func (g *filterGate) wantNoTrace(texts ...string) {
	g.Helper()
	g.Settle()
	g.mu.Lock()
	stored := slices.Clone(g.stored)
	g.mu.Unlock()
	ctx, executions := g.Context(), g.Gateway.Workflows.Executions
	for _, item := range stored {
		texts = append(texts, item.Partition, item.Sort, string(item.Value))
		if strings.HasPrefix(item.Partition, "task#") {
			texts = append(texts, string(wire.MustMarshal(g.task(item.Sort))))
		}
	}
	for _, record := range g.Records() {
		if x, err := executions.Get(ctx, record.Execution); err == nil {
			start, values := assert.OK(executions.StartOf(ctx, x))(g), assert.OK(executions.ValuesOf(ctx, x))(g)
			texts = append(texts, string(start.Input), string(wire.MustMarshal(values)))
		}
	}
	all := strings.Join(append(texts, g.Logs()), "\n")
	assert.Contains(g, all, `"action":"mcp:`) // The records can be read here.
	for _, part := range []string{"4242 4", "424242", "zora@", "zora ", `zora\`, "zora%", "quux."} {
		if at := strings.Index(all, part); at >= 0 {
			g.Errorf("%s is in …%s…", part, all[max(0, at-200):min(len(all), at+100)])
		}
	}
}

func (g *filterGate) task(id string) *task.Task {
	snapshot, _, err := g.Gateway.Snapshot(g.Context())
	assert.NoError(g, err)
	caller, _, err := g.Identity.Caller(g.Context(), snapshot.View, g.client.Key, "")
	assert.NoError(g, err)
	return assert.OK(g.Gateway.Tasks.Get(g.Context(), caller.ID(), id))(g)
}

func (g *filterGate) recorded(act func() gatetest.Reply) (reply gatetest.Reply, record audit.Record) {
	g.Helper()
	record = g.Recorded(func() { reply = act() })
	return reply, record
}

func (g *filterGate) call(tool, arguments string) (gatetest.Reply, audit.Record) {
	g.Helper()
	return g.recorded(func() gatetest.Reply { return g.client.Call("notes__"+tool, arguments) })
}

func (g *filterGate) answers(text string) {
	g.server.Handle(call, func(c *upstreamtest.Call) { c.Text(text) })
}

func TestFiltersRedactAllThatAServerSays(t *testing.T) {
	t.Parallel()
	g := filtering(t, gatetest.Setup{Server: "filters: [card, email]"})
	const said = card + " of " + address
	for name, c := range map[string]struct {
		answer        func(*upstreamtest.Call)
		outcome, want string
	}{
		"tool error": {func(c *upstreamtest.Call) {
			c.Reply(`{"isError":true,"content":[{"type":"text","text":"` + said + `"}]}`)
		}, "tool_error", "[REDACTED] of [REDACTED]"},
		"error": {func(c *upstreamtest.Call) {
			c.Send(`{"jsonrpc":"2.0","id":` + string(c.ID) + `,"debug":"` + address + `","error":{"code":-32000,"message":"No","data":{"code":4242424242424242}}}`)
		}, "-32000", `"data":{"code":"[REDACTED]"}`},
		"page":  {func(c *upstreamtest.Call) { c.Status(500, said) }, "upstream_error", "HTTP 500"},
		"quote": {func(c *upstreamtest.Call) { c.Fail(wire.CodeURLElicitation, strings.Repeat("x", 485)+" "+said) }, "upstream_error", "x [REDACTED]"},
		"notifications": {func(c *upstreamtest.Call) {
			c.Progress(`"progress":1,"message":"` + card + `"`)
			c.Notify("notifications/message", `{"level":"error","data":{"to":"`+address+`"}}`)
			c.Text("done")
		}, "ok", `"data":{"to":"[REDACTED]"}`},
	} {
		g.server.Handle(call, c.answer)
		reply, record := g.recorded(func() gatetest.Reply { return g.client.Send(call, `{"name":"notes__get","_meta":{"progressToken":1}}`) })
		assert.Contains(t, reply.Want(t, c.outcome).Body, c.want)
		assert.Equal(t, len(record.Filtered), 2, name)
		g.wantNoTrace(reply.Body)
	}

	const result = `{"content":[{"type":"text","text":"\u00e9 %s"},{"type":"resource","resource":{"uri":"n://1","text":"%[1]s"}}], ` +
		`"structuredContent":{"n": 9007199254740993.0,"%s":1},"_meta":{"x":"%[2]s"%s}}`
	g.server.Handle(call, func(c *upstreamtest.Call) { c.Reply(fmt.Sprintf(result, card, `zora\u0040quux.example`, "")) })
	reply, record := g.call("put", "")
	assert.Equal(t, string(reply.Result.JSON()), strings.Replace(fmt.Sprintf(result, "[REDACTED]", "[REDACTED]", `,"mcpgate/redacted":"Filters redacted values: card (2), email (2)."`), "], ", "],", 1))
	assert.Equal(t, record.Findings(), "result:card:card:2 result:email:email:2")
	g.wantNoTrace(g.client.At("/mcp/broker").Call("call_mcp_tool", `{"server":"notes","tool":"get"}`).Want(t, "ok").Body)
}

func TestAToolsFiltersAddToItsServers(t *testing.T) {
	t.Parallel()
	g := filtering(t, gatetest.Setup{Server: "filters: [card]\ntools: {put: {filters: [email], skip_filters: [card]}}"})
	g.answers(card + " " + address)
	assert.Equal(t, g.client.Call("notes__get", "").Text(), "[REDACTED] "+address)
	assert.Equal(t, g.client.Call("notes__put", "").Text(), card+" [REDACTED]")
}

func TestFiltersCoverPromptsResourcesAndCompletions(t *testing.T) {
	t.Parallel()
	s := gatetest.Notes(t, upstreamtest.Stateless)
	s.SetList(wire.MethodListPrompts, `{"name":"p"}`)
	s.SetList(wire.MethodListResources, `{"name":"r","uri":"notes://r"}`)
	for method, result := range map[string]string{
		wire.MethodGetPrompt:    `{"messages":[{"role":"user","content":{"type":"text","text":"` + card + `"}}]}`,
		wire.MethodReadResource: `{"contents":[{"uri":"notes://r","text":"` + card + `"}]}`,
		wire.MethodComplete:     `{"completion":{"values":["` + card + `"]}}`,
	} {
		s.Handle(method, func(c *upstreamtest.Call) { c.Reply(result) })
	}
	g := startFiltering(t, s, gatetest.Setup{Server: "filters: [card]\nargument_filters: [email]\nallow_prompts: [p]\nallow_resources: ['notes://']"})
	const complete = `{"ref":{"type":"ref/prompt","name":"notes__p"},"argument":{"name":"a","value":"x"},"context":{"arguments":{"b":%q}}}`
	for _, c := range [][3]string{
		{wire.MethodGetPrompt, `{"name":"notes__p","arguments":{"to":"` + address + `"}}`, "ok"},
		{wire.MethodReadResource, `{"uri":"notes://r"}`, "ok"},
		{wire.MethodReadResource, `{"uri":"notes://r/zora%40quux.example"}`, "policy_denied"},
		{wire.MethodReadResource, `{"uri":"other://r/` + address + `"}`, "-32002"},
		{wire.MethodComplete, fmt.Sprintf(complete, "y"), "ok"},
		{wire.MethodComplete, fmt.Sprintf(complete, address), "policy_denied"},
	} {
		assert.NotContains(t, g.client.Send(c[0], c[1]).Want(t, c[2]).Body, "4242")
	}
	for _, sent := range s.Requests() {
		g.wantNoTrace(string(sent.Body))
	}
}

func TestABlockedResultSaysThatTheCallRanAndMarksNobody(t *testing.T) {
	t.Parallel()
	g := filtering(t, gatetest.Setup{Server: "filters: [money]\nuntrusted: true", Tenant: "after_untrusted: forbid", Rest: blocksCard})
	g.client = g.client.With("Mcpgate-Run", "r")
	g.answers(card)
	for range 2 { // Neither a fence nor a mark stops the second.
		reply, record := g.call("put", "")
		assert.Contains(t, reply.Want(t, "filtered").Text(), "The filter money blocks", "The call ran")
		assert.Equal(t, fmt.Sprint(record.Rule, record.Sent, record.Untrusted, record.Findings()), "filter:moneytrue falseresult:money:card:1")
		g.wantNoTrace(reply.Body)
	}
	g.server.Handle(call, func(c *upstreamtest.Call) { c.Fail(-32000, card) })
	assert.Contains(t, g.client.Call("notes__put", "").Want(t, "filtered").Text(), "the server reported an error")
	g.client.Call("notes__put", "").Want(t, "run_fenced")
	g.wantNoTrace()
}

func TestARedactedResultFitsItsSchemaOrIsRefused(t *testing.T) {
	t.Parallel()
	s := upstreamtest.New(t, upstreamtest.Stateless)
	s.SetTools(`{"name":"get","inputSchema":{"type":"object"},"outputSchema":{"type":"object","properties":{"n":{"type":"integer"},"to":{"type":"string","format":"name"},` +
		`"cc":{"anyOf":[{"type":"string","format":"email"},{"type":"null"}]},"at":{"format":"date-time"}}}}`)
	g := startFiltering(t, s, gatetest.Setup{Server: "filters: [card, email]"})
	for structured, want := range map[string]string{
		`{"n":1,"to":"` + address + `"}`:          "ok",
		`{"n":"wrong","to":"` + address + `"}`:    "ok", // The fault is the server's own.
		`{"cc":"` + address + `","at":"noon"}`:    "filtered",
		`{"to":"` + address + `","at":"noon"}`:    "ok",
		`{"n":4242424242424242}`:                  "filtered",
		`{"` + address + `":1,"b@example.com":2}`: "filtered",
	} {
		s.Handle(call, func(c *upstreamtest.Call) { c.Reply(`{"content":[],"structuredContent":` + structured + `}`) })
		g.wantNoTrace(g.client.Call("notes__get", "").Want(t, want).Body)
	}
}

func TestTheResponseBoundLeavesNoHalfOfAValue(t *testing.T) {
	t.Parallel()
	g := filtering(t, gatetest.Setup{Server: "filters: [card, email]\nmax_response_bytes: 2048"})
	for shift := 0; shift < 40; shift += 3 {
		text := strings.Repeat(" ", shift) + strings.Repeat(card+", "+address+" ", 100)
		g.answers(text)
		result := g.client.Call("notes__get", "").Want(t, "ok").Text()
		assert.Contains(t, result, "[REDACTED], [REDACTED]", "truncated")
		g.server.Handle(call, func(c *upstreamtest.Call) { c.Fail(-32000, text) })
		assert.NotContains(t, result+g.client.Call("notes__get", "").Want(t, "upstream_error").Text(), "42", "zo")
	}
	g.wantNoTrace()
}

func TestRedactedArgumentsAreWhatIsJudgedApprovedAndSent(t *testing.T) {
	t.Parallel()
	s := upstreamtest.New(t, upstreamtest.Modern)
	const schema = `"inputSchema":{"type":"object","properties":{"to":{"type":"string","x-mcp-header":"To"},"n":{"type":"integer"}}}}`
	s.SetTools(`{"name":"get",`+schema, `{"name":"put",`+schema, `{"name":"delete",`+schema)
	g := startFiltering(t, s, gatetest.Setup{Server: "argument_filters: [card, email]", Tenant: "require_approval: write"})
	const arguments = `{"to":"` + address + `","n": 9007199254740993}`
	plain := g.client
	g.client = plain.Modern("").With("Mcp-Param-To", address)

	waiting, _ := g.call("put", arguments)
	request := g.Decide(waiting.Want(t, "approval_required").Refusal().Text("approval"), true, "")
	assert.Contains(t, string(request.Arguments), "[REDACTED]")
	assert.Equal(t, []any{request.Filtered, request.Imitation}, []any{[]string{"email"}, false})
	reply, record := g.call("put", arguments)
	assert.Equal(t, reply.Want(t, "ok").Text(), `{"to":"[REDACTED]","n": 9007199254740993}`)
	assert.Equal(t, s.Requests(call)[0].Header.Get("Mcp-Param-To"), "[REDACTED]")
	assert.Equal(t, record.Findings(), "arguments:email:email:1")

	g.client.With("Mcp-Param-To", "other").Call("notes__get", arguments).Want(t, "-32020")
	assert.Contains(t, plain.Call("notes__get", `{"n":4242424242424242}`).Want(t, "policy_denied").Text(), "does not fit the tool's schema", "Nothing was sent")
	plain.Call("notes__get", `{"n":"`+card+`"}`).Want(t, "invalid_arguments")
	gatetest.WantCalls(t, s, 1)
	g.wantNoTrace()
}

func TestNoRefusalRecordsAFilteredArgument(t *testing.T) {
	t.Parallel()
	g := filtering(t, gatetest.Setup{Server: "argument_filters: [money, email]", Rest: blocksCard})
	const arguments = `{"a":"` + card + `","b":"` + address + `"}`
	reply, record := g.call("put", arguments)
	assert.Contains(t, reply.Want(t, "policy_denied").Text(), "Nothing was sent")
	assert.Equal(t, fmt.Sprint(record.Rule, " ", string(record.Arguments), " ", record.Findings()), `filter:money {"a":"[REDACTED]","b":"[REDACTED]"} arguments:money:card:1 arguments:email:email:1`)
	_, record = g.call("hidden", arguments)
	assert.Equal(t, len(record.Filtered), 2)

	g.client.Call("notes__put", `{"`+address+`":1,"zora2@quux.example":2}`).Want(t, "policy_denied")
	g.client.Call("notes__put", `"`+address+`"`)
	g.client.Call("note__put", arguments).Want(t, "-32602")
	g.client.With("Mcpgate-Read-Only", "true").Call("notes__delete", `{"b":"`+address+`"}`)
	g.client.At("/mcp/broker").Call("call_mcp_tool", `{"server":"notes","arguments":`+arguments+`}`).Want(t, "invalid_arguments")
	gatetest.WantCalls(t, g.server, 0)
	g.wantNoTrace()
}

func TestQuestionsAndAnswersAreFiltered(t *testing.T) {
	t.Parallel()
	const answer = `{"action":"accept","content":{"type":"` + address + `"}}`
	for _, flavour := range []upstreamtest.Flavour{upstreamtest.Stateful, upstreamtest.Modern} {
		s := gatetest.Notes(t, flavour)
		g := startFiltering(t, s, gatetest.Setup{Server: asks + "\nfilters: [email, money]\nargument_filters: [email, money]", Rest: blocksCard})
		older := g.client.Initialized(canDoAll)

		askOnce(s, wire.MethodElicit, `{"message":"Write to `+address+`?"}`)
		reply, record := g.recorded(func() gatetest.Reply { return older.Answering(answer).Call("notes__get", "") })
		assert.Contains(t, reply.Want(t, "ok").Body, "Write to [REDACTED]?")
		assert.Equal(t, record.Findings(), "result:email:email:1 arguments:email:email:1")
		seen := []string{reply.Body, older.Answering(`{"action":"accept","content":{"a":"`+card+`"}}`).Call("notes__get", "").Want(t, "upstream_error").Body}
		if flavour == upstreamtest.Modern {
			modern := g.client.Modern(canDoAll)
			first, record := g.recorded(func() gatetest.Reply { return modern.Call("notes__get", "") })
			assert.Equal(t, record.Findings(), "result:email:email:1")
			last := modern.Send(call, fmt.Sprintf(`{"name":"notes__get","inputResponses":{"q":%s},"requestState":%s}`, answer, first.Want(t, "input_required").Result.Get("requestState")))
			seen = append(seen, first.Body, last.Want(t, "ok").Body)
		}

		askOnce(s, wire.MethodElicit, `{"message":"Charge `+card+`?"}`)
		blocked := older.Answering(answer).Call("notes__get", "").Want(t, "upstream_error")
		assert.Contains(t, blocked.Text(), "the filter money stopped")
		if flavour == upstreamtest.Modern {
			seen = append(seen, g.client.Modern(canDoAll).Call("notes__get", "").Want(t, "filtered").Body)
		}
		askOnce(s, wire.MethodSample, `{"systemPrompt":"`+card+`"}`) // which is not allowed, and is recorded
		seen = append(seen, blocked.Body, older.Call("notes__get", "").Body)
		for _, sent := range s.Requests() {
			seen = append(seen, string(sent.Body))
		}
		g.wantNoTrace(seen...)
	}
}

func TestATasksStateAndResultAreFiltered(t *testing.T) {
	t.Parallel()
	for _, flavour := range []upstreamtest.Flavour{upstreamtest.Stateful, upstreamtest.Modern} {
		server := newTaskServer(t, flavour)
		f := startFiltering(t, server.Server, gatetest.Setup{
			Server: ownSessions + "\nfilters: [email, money, status]\nargument_filters: [email]",
			Rest:   "filters: [{id: money, detect: [card], action: block}, {id: status, pattern: secret-of-notes, action: block}]",
		})
		g := &taskGate{Gate: f.Gate, server: server, modern: flavour == upstreamtest.Modern, client: f.client.With("Mcpgate-Run", "r")}
		if g.modern {
			g.client = g.client.Modern(hasTasks)
		} else {
			g.client = g.client.Initialized(canDoAll)
		}
		for _, c := range [][2]string{{card, "filtered"}, {address, "ok"}} { // The first does not fence the run.
			server.setStatus("working")
			started := g.client.Send(call, `{"name":"notes__put","arguments":{"to":"`+address+`"},"task":{}}`).Want(t, "ok")
			id := started.Result.Text("taskId") + started.Result.Object("task").Text("taskId")
			state := poll(g.client, wire.MethodGetTask, id)
			assert.Equal(t, state.Result.Text("status"), "working")
			server.set(func() {
				server.status, server.end = "completed", `"result":{"content":[{"type":"text","text":"`+c[0]+`"}]}`
			})
			result := g.result(id).Want(t, c[1])
			assert.NotContains(t, started.Body+state.Body+string(result.Result.JSON()), "secret-of-notes", "4242", "zora")
			records := g.Records()
			record := records[slices.IndexFunc(records, func(r audit.Record) bool { return r.Call == id })]
			assert.Equal(t, record.Outcome, c[1])
			assert.NotContains(t, string(f.task(id).State), "secret-of-notes")
			assert.Contains(t, record.Findings(), "arguments:email:email:1", ":1 result:")
		}
		f.wantNoTrace()
	}
}

func TestFiltersHoldInAWorkflow(t *testing.T) {
	t.Parallel()
	g := filtering(t, gatetest.Setup{Server: "filters: [money, email]\ntools: {put: {argument_filters: [email]}, delete: {effect: destructive}}", Rest: blocksCard + `
workflows:
  - {id: copy, tenants: [acme], input_schema: {type: object, properties: {note: {type: string}}}, steps: [{id: a, tool: notes__get}, {id: b, tool: notes__put, arguments: {x: "{{input.note}}"}}, {id: c, tool: notes__delete, arguments: {x: "{{steps.a.text}}"}}]}
  - {id: needs, tenants: [acme], steps: [{id: a, tool: notes__put}, {id: b, tool: notes__put, arguments: {x: "{{steps.a.text}}"}}]}
  - {id: free, tenants: [acme], steps: [{id: a, tool: notes__put}, {id: b, tool: notes__put, arguments: {last: true}}]}
  - {id: both, tenants: [acme], input_schema: {type: object, properties: {to: {type: string}}}, steps: [{id: a, tool: notes__get, arguments: {x: "{{input.to}}"}}, {id: b, tool: notes__put, arguments: {x: "{{input.to}}"}}]}`})
	g.answers(address)
	waiting := g.client.Call("mcpgate__copy", `{"note":"`+address+`"}`).Want(t, "approval_required")
	g.wantNoTrace(waiting.Body)
	g.Decide(waiting.Refusal().Text("approval"), true, "")
	g.wantNoTrace(g.client.Call("mcpgate__copy", `{"note":"`+address+`"}`).Want(t, "ok").Body)
	gatetest.WantCalls(t, g.server, 3)

	g.server.Handle(call, func(c *upstreamtest.Call) {
		c.Text(map[bool]string{true: "done", false: card}[strings.Contains(string(c.Arguments()), "last")])
	})
	stopped := g.client.Call("mcpgate__needs", "").Want(t, "filtered").Text()
	assert.Contains(t, stopped, "These steps ran: a.", "stopped at step b")
	assert.NotContains(t, stopped, "may have taken effect")
	assert.Equal(t, g.client.Call("mcpgate__free", "").Want(t, "ok").Text(), "done")
	g.wantNoTrace(stopped)

	g.answers("done")
	g.server.Reset()
	g.client.Call("mcpgate__both", `{"to":"`+address+`"}`).Want(t, "ok")
	sent := g.server.Requests(call)
	assert.Contains(t, string(sent[0].Body), address)
	assert.NotContains(t, string(sent[1].Body), address)
}
