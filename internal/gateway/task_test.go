package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const (
	hasTasks   = `{"elicitation":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	taskResult = `{"content":[{"type":"text","text":"done with secret-of-notes"}]}`
)

// A taskServer runs each call of its tools as a task, in the way of its era, and no other way.
type taskServer struct {
	*upstreamtest.Server

	mu      sync.Mutex
	status  string // of every task. With "" it has none.
	end     string // the member that holds a task's result or error
	asks    bool   // a task asks one question, and ends with the answer
	session string // the one that its tasks live in
}

func newTaskServer(t *testing.T, flavour upstreamtest.Flavour) *taskServer {
	s := &taskServer{Server: upstreamtest.New(t, flavour), status: "working", end: `"result":` + taskResult}
	var tools []string
	for _, name := range []string{"get", "put", "delete"} {
		tools = append(tools, `{"name":"`+name+`","inputSchema":{"type":"object"},"execution":{"taskSupport":"required"}}`)
	}
	s.SetTools(tools...)
	s.SetCapabilities(`{"tools":{},"tasks":{"requests":{"tools":{"call":{}}}},"extensions":{"io.modelcontextprotocol/tasks":{}}}`)
	for _, method := range []string{call, wire.MethodGetTask, wire.MethodTaskResult, wire.MethodUpdateTask, wire.MethodCancelTask} {
		s.Handle(method, s.serve)
	}
	return s
}

func (s *taskServer) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *taskServer) setStatus(status string) { s.set(func() { s.status = status }) }

func (s *taskServer) serve(c *upstreamtest.Call) {
	s.mu.Lock()
	modern := s.Flavour == upstreamtest.Modern
	answer := c.Params.Object("inputResponses").Get("q")
	switch {
	case c.Method == call:
		s.session = c.Session
	case c.Method == wire.MethodCancelTask:
		s.status = "cancelled"
	case answer != nil:
		s.asks, s.status, s.end = false, "completed", `"result":{"content":[{"type":"text","text":`+string(wire.Quote(string(answer)))+`}]}`
	}
	status, end, asks, lost := s.status, s.end, s.asks, s.status == "" || s.session != c.Session
	s.mu.Unlock()

	state := func(status string) string {
		return `"taskId":"theirs","status":"` + status + `","statusMessage":"for secret-of-notes","ttl":null,"pollIntervalMs":1`
	}
	const related = `"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"theirs"}}`
	switch declared := c.Params.Object("_meta").Object(wire.MetaCapabilities).Object("extensions").Get(wire.ExtensionTasks) != nil; {
	case modern && !declared:
		c.Status(http.StatusBadRequest, `{"jsonrpc":"2.0","id":`+string(c.ID)+`,"error":{"code":-32021,"message":"no","data":{"requiredCapabilities":{"extensions":{"io.modelcontextprotocol/tasks":{}}}}}}`)
	case c.Method == call && modern:
		c.Reply(`{"resultType":"task",` + state("working") + `}`)
	case c.Method == call && c.Params.Get("task") == nil:
		c.Fail(wire.CodeMethodNotFound, "It must be a task")
	case c.Method == call:
		c.Reply(`{"task":{` + state("working") + `}}`)
	case lost || c.Params.Text("taskId") != "theirs":
		c.Fail(wire.CodeInvalidParams, "Task not found")
	case c.Method == wire.MethodTaskResult && asks:
		c.Text(string(c.Ask(wire.MethodElicit, `{`+related+`}`).Result.JSON()))
	case c.Method == wire.MethodTaskResult && status == "working":
		c.Hang()
	case c.Method == wire.MethodTaskResult && status == "cancelled":
		c.Fail(wire.CodeInternal, "It has no result")
	case c.Method == wire.MethodTaskResult:
		c.Send(`{"jsonrpc":"2.0","id":` + string(c.ID) + `,` + strings.Replace(end, `"result":{`, `"result":{`+related+`,`, 1) + `}`)
	case modern && c.Method != wire.MethodGetTask:
		c.Reply(`{}`)
	case modern && asks:
		c.Reply(`{` + state("input_required") + `,"inputRequests":{"q":{"method":"elicitation/create","params":{}}}}`)
	case modern && (status == "completed" || status == "failed"):
		c.Reply(`{` + state(status) + `,` + end + `}`)
	default:
		c.Reply(`{` + state(status) + `}`)
	}
}

// A taskGate is a gateway before a taskServer, with a client of the server's era in a named run.
type taskGate struct {
	*gatetest.Gate
	server *taskServer
	client gatetest.Client
	modern bool
}

const taskSetup = ownSessions + "\n" + asks + "\nheaders: {X-Key: '${KEY}'}"

func startTasks(t *testing.T, flavour upstreamtest.Flavour) *taskGate {
	g := &taskGate{Gate: gatetest.New(t), server: newTaskServer(t, flavour), modern: flavour == upstreamtest.Modern}
	g.Env["KEY"] = "secret-of-notes"
	g.client = gatetest.Setup{Server: taskSetup}.Apply(g.Gate, g.server.Server).With("Mcpgate-Run", "r")
	if g.modern {
		g.client = g.client.Modern(hasTasks)
	} else {
		g.client = g.client.Initialized(canDoAll)
	}
	return g
}

func inEachEra(t *testing.T, test func(t *testing.T, g *taskGate)) {
	t.Parallel()
	for _, flavour := range []upstreamtest.Flavour{upstreamtest.Stateful, upstreamtest.Modern} {
		t.Run(string(flavour), func(t *testing.T) { test(t, startTasks(t, flavour)) })
	}
}

func (g *taskGate) start(tool string) (id string) {
	g.Helper()
	reply := g.client.Send(call, `{"name":"notes__`+tool+`","arguments":{"password":"hunter2hunter2"},"task":{}}`).Want(g, "ok")
	assert.NotContains(g, reply.Body, "theirs", "secret-of-notes")
	if g.modern {
		return reply.Result.Text("taskId")
	}
	return reply.Result.Object("task").Text("taskId")
}

func poll(client gatetest.Client, method, id string) gatetest.Reply {
	return client.Send(method, fmt.Sprintf(`{"taskId":%q}`, id))
}

// result fetches a finished task's, as if it were the reply to the call.
func (g *taskGate) result(id string) gatetest.Reply {
	if !g.modern {
		return poll(g.client, wire.MethodTaskResult, id)
	}
	reply := poll(g.client, wire.MethodGetTask, id)
	if failure := reply.Result.Get("error"); failure != nil {
		assert.NoError(g, wire.Unmarshal(failure, &reply.Error))
	}
	reply.Result = reply.Result.Object("result")
	return reply
}

// wantCall checks the one row that the log shows for the task, and whether its run is fenced.
func (g *taskGate) wantCall(id, outcome string, fenced bool) {
	g.Helper()
	assert.Strings(g, outcomesOf(g.Gate, "mcp:"), outcome)
	records := assert.OK(g.Audit.Call(g.Context(), id))(g)
	assert.Equal(g, records[len(records)-1].Outcome, outcome, "found by its id")
	assert.Equal(g, g.run().Fenced, fenced, "fenced")
}

func (g *taskGate) run() run.Run { return assert.OK(g.Gateway.Runs.List(g.Context(), "acme", 1))(g)[0] }

func TestATaskIsFollowedToItsEndFromAnyInstance(t *testing.T) {
	inEachEra(t, func(t *testing.T, g *taskGate) {
		id := g.start("put")
		g.wantCall(id, audit.OutcomeInFlight, false)
		// The poll names no run, and comes from another client.
		g.client = g.client.On(g.Instance()).With("Mcpgate-Run", "").With(wire.HeaderSession, "")
		for range 12 {
			g.Clock.Advance(7 * time.Minute)
			state := poll(g.client, wire.MethodGetTask, id).Want(t, "ok").Result
			assert.Equal(t, []string{state.Text("taskId"), state.Text("status"), state.Text("statusMessage")}, []string{id, "working", "for [REDACTED]"})
			g.wantCall(id, audit.OutcomeInFlight, false)
		}

		g.server.setStatus("completed")
		assert.Equal(t, g.Race(g.client, 4, func(c gatetest.Client) gatetest.Reply { return poll(c, wire.MethodGetTask, id) }), map[string]int{"ok": 4})
		g.wantCall(id, "ok", false)
		for range 2 {
			result := g.result(id)
			assert.Equal(t, result.Text(), "done with [REDACTED]")
			assert.NotContains(t, result.Body, "theirs")
		}
		g.wantCall(id, "ok", false)
		assert.Equal(t, []int{g.run().Writes, len(g.run().InFlight)}, []int{1, 0}, "ended and in flight")
		record := g.Records()[0]
		assert.Equal(t, []string{record.Run, record.Summary, string(record.Arguments)}, []string{"r", "done with [REDACTED]", `{"password":"[REDACTED]"}`})
		gatetest.WantCalls(t, g.server.Server, 1)
	})
}

func TestATaskThatNobodyAsksAboutFencesItsRunUntilSomeoneDoes(t *testing.T) {
	inEachEra(t, func(t *testing.T, g *taskGate) {
		id := g.start("put")
		g.Clock.Advance(16 * time.Minute)
		g.wantCall(id, "outcome_unknown", true)
		poll(g.client, wire.MethodGetTask, id).Want(t, "ok")
		g.wantCall(id, audit.OutcomeInFlight, false)
		g.Clock.Advance(20 * time.Minute)
		g.wantCall(id, "outcome_unknown", true)
		g.server.setStatus("completed")
		g.result(id).Want(t, "ok")
		g.wantCall(id, "ok", false)
	})
}

func TestWaitingForATasksResultKeepsItInFlight(t *testing.T) {
	t.Parallel()
	g := startTasks(t, upstreamtest.Stateful)
	id := g.start("put")
	g.Clock.Advance(14 * time.Minute)
	g.server.Handle(wire.MethodTaskResult, func(c *upstreamtest.Call) {
		g.Clock.Advance(14 * time.Minute)
		assert.Equal(t, g.run().Fenced, false, "fenced")
		c.Text("done")
	})
	g.result(id).Want(t, "ok")
	g.wantCall(id, "ok", false)
}

func TestAResultThatWasWaitedForIsJudgedAgain(t *testing.T) {
	t.Parallel()
	g := startTasks(t, upstreamtest.Stateful)
	id := g.start("put")
	g.server.Handle(wire.MethodTaskResult, func(c *upstreamtest.Call) {
		gatetest.Setup{Server: taskSetup + "\ntools: {put: {scopes: [admin]}}"}.Apply(g.Gate, g.server.Server)
		c.Text("private")
	})
	assert.NotContains(t, g.result(id).Want(t, "scope_missing").Body, "private")
	g.wantCall(id, "ok", false)
}

func TestASessionWithATaskOutlastsTheCallersOthers(t *testing.T) {
	t.Parallel()
	g := startTasks(t, upstreamtest.Stateful)
	gatetest.Setup{Server: taskSetup, Rest: "settings: {limits: {sessions_per_caller: 2}}"}.Apply(g.Gate, g.server.Server)
	id := g.start("put")
	g.server.Handle(call, func(c *upstreamtest.Call) { c.Text("done") })
	for i := range 3 {
		g.Clock.Advance(time.Second)
		g.client.On(g.Instance()).With("Mcpgate-Run", fmt.Sprint(i)).Call("notes__get", "").Want(t, "ok")
		g.Settle()
	}
	poll(g.client, wire.MethodGetTask, id).Want(t, "ok")
}

func TestAnyToolIsATaskForAClientThatWasOfferedTasks(t *testing.T) {
	t.Parallel()
	_, s, client := gatetest.Setup{}.Start(t)
	const params = `{"name":"notes__put","arguments":{"n":1},"task":{}}`
	assert.Equal(t, client.Send(call, params).Text(), `{"n":1}`, "without a handshake")
	id := client.Initialized("").Send(call, params).Result.Object("task").Text("taskId")
	assert.Equal(t, poll(client, wire.MethodTaskResult, id).Text(), `{"n":1}`)
	assert.NotContains(t, string(s.Requests(call)[1].Body), "task")

	s.Handle(call, func(c *upstreamtest.Call) {
		c.Send(`{"id":` + string(c.ID) + `,"error":{"code":-32021,"message":"no","data":{"requiredCapabilities":` + hasTasks + `}}}`)
	})
	assert.Contains(t, client.Call("notes__put", "").Want(t, "upstream_error").Text(), "only as a task", "without `revision`")
}

func TestEachEndOfATaskReachesItsRecordAndItsRun(t *testing.T) {
	for outcome, end := range map[string]func(g *taskGate, id string){
		"tool_error": func(g *taskGate, id string) {
			g.server.set(func() { g.server.status, g.server.end = "completed", `"result":{"isError":true,"content":[]}` })
			poll(g.client, wire.MethodGetTask, id).Want(g, "ok")
		},
		"rpc_error": func(g *taskGate, id string) {
			g.server.set(func() {
				g.server.status, g.server.end = "failed", `"error":{"code":-32602,"message":"secret-of-notes"}`
			})
			assert.Equal(g, g.result(id).Error.Message, "[REDACTED]")
		},
		"cancelled": func(g *taskGate, id string) {
			assert.NotContains(g, poll(g.client, wire.MethodCancelTask, id).Want(g, "ok").Body, "theirs")
		},
		"outcome_unknown": func(g *taskGate, id string) {
			g.server.setStatus("")
			g.result(id).Want(g, "-32602")
		},
	} {
		t.Run(outcome, func(t *testing.T) {
			inEachEra(t, func(_ *testing.T, g *taskGate) {
				id := g.start("put")
				end(g, id)
				g.wantCall(id, outcome, true)
			})
		})
	}
}

func TestATaskOpensOnlyForItsCallerWhileTheCallIsAllowed(t *testing.T) {
	inEachEra(t, func(t *testing.T, g *taskGate) {
		id, other := g.start("put"), g.client
		other.Key = g.Client("other").Key
		g.server.Reset()
		for _, method := range []string{wire.MethodGetTask, wire.MethodCancelTask} {
			poll(other, method, id).Want(t, "-32602")
			poll(g.client, method, "theirs").Want(t, "-32602")
			poll(g.client.At("/mcp/broker"), method, id).Want(t, "-32601")
		}
		assert.Equal(t, g.server.Count(), 0, "requests")

		for outcome, setup := range map[string]gatetest.Setup{
			"policy_denied": {Server: taskSetup, Rest: `rules: [{id: stop, cedar: 'forbid(principal, action, resource) when { context.arguments has password };'}]`},
			"scope_missing": {Server: taskSetup + "\ntools: {put: {scopes: [admin]}}"},
		} {
			setup.Apply(g.Gate, g.server.Server)
			refused := poll(g.client, wire.MethodGetTask, id).Want(t, outcome)
			assert.Contains(t, refused.Error.Message, "may still be running")
			assert.Equal(t, g.server.Count(), 0, "requests")
		}
		assert.Strings(t, outcomesOf(g.Gate, audit.ActionTask), "policy_denied", "scope_missing")

		moved := newTaskServer(t, g.server.Flavour)
		gatetest.Setup{Server: taskSetup}.Apply(g.Gate, moved.Server)
		poll(g.client, wire.MethodGetTask, id).Want(t, "server_unavailable")
		assert.Equal(t, moved.Count(), 0, "requests to another address")
	})
}

func TestTasksAreListedAsTheyStandNow(t *testing.T) {
	t.Parallel()
	g := startTasks(t, upstreamtest.Stateful)
	var ids []string
	for range 34 {
		ids = append(ids, g.start("get"))
	}
	assert.Strings(t, g.client.Names(wire.MethodListTasks, "tasks", "taskId"), ids...)
	assert.Strings(t, g.Client("other").Names(wire.MethodListTasks, "tasks", "taskId"))
	g.server.setStatus("completed")
	assert.NotContains(t, g.client.Send(wire.MethodListTasks, "").Body, "working")
	g.client.Send(wire.MethodListTasks, `{"cursor":"x"}`).Want(t, "-32602")

	g.client = g.client.With("Mcpgate-Run", "").Initialized("")
	own := g.start("get")
	assert.Contains(t, string(g.client.Send(wire.MethodListTasks, "").Result.Get("tasks")), own)
	assert.Strings(t, g.client.Names(wire.MethodListTasks, "tasks", "taskId"), own)
	g.server.setStatus("")
	g.server.Reset()
	for range 2 {
		assert.Strings(t, g.client.Names(wire.MethodListTasks, "tasks", "taskId"))
	}
	assert.Equal(t, g.server.Count(), 1, "polls of a task that is gone")
}

func TestATasksQuestionIsAnsweredOnce(t *testing.T) {
	inEachEra(t, func(t *testing.T, g *taskGate) {
		g.server.set(func() { g.server.asks = true })
		id := g.start("put")
		if !g.modern {
			reply := poll(g.client.Answering(`{"action":"accept"}`), wire.MethodTaskResult, id)
			assert.Contains(t, string(reply.Notifications[0].Params.JSON()), id)
			assert.Contains(t, reply.Text(), "accept", "theirs")
		} else {
			update := func() {
				g.client.Send(wire.MethodUpdateTask, `{"taskId":"`+id+`","inputResponses":{"q":{"action":"accept"},"unasked":{}}}`).Want(t, "ok")
			}
			update() // The client has not been asked yet.
			for range 2 {
				assert.Contains(t, poll(g.client, wire.MethodGetTask, id).Body, "elicitation/create")
			}
			update()
			update()
			var sent []string
			for _, request := range g.server.Requests(wire.MethodUpdateTask) {
				sent = append(sent, string(request.Params.Get("inputResponses")))
			}
			assert.Strings(t, sent, "{}", `{"q":{"action":"accept"}}`, "{}")
			assert.Contains(t, g.result(id).Text(), "accept")
		}
		g.wantCall(id, "ok", false)
		for _, action := range []string{audit.ActionQuestion, audit.ActionAnswer} {
			assert.Strings(t, outcomesOf(g.Gate, action), "ok")
			assert.Equal(t, g.RecordsOf(action)[0].Parent, id, action)
		}
	})
}

func TestATasksResultKeepsToTheResponseBound(t *testing.T) {
	inEachEra(t, func(t *testing.T, g *taskGate) {
		gatetest.Setup{Server: taskSetup + "\nmax_response_bytes: 4096"}.Apply(g.Gate, g.server.Server)
		g.server.set(func() {
			g.server.status, g.server.end = "completed", `"result":{"content":[{"type":"text","text":"`+strings.Repeat("long ", 2000)+`"}]}`
		})
		id := g.start("put")
		assert.Contains(t, g.result(id).Want(t, "ok").Text(), "long long", "truncated")
		g.wantCall(id, "ok", false)
	})
}

func TestATaskOnlyToolRunsForEveryOtherClient(t *testing.T) {
	inEachEra(t, func(t *testing.T, g *taskGate) {
		client := gatetest.Setup{Server: taskSetup, Rest: "workflows: [{id: w, steps: [{id: a, tool: notes__put}]}]"}.Apply(g.Gate, g.server.Server)
		g.server.setStatus("completed")
		older := client
		older.Revision = wire.Revision20250618
		replies := []gatetest.Reply{
			client.Call("notes__put", ""), older.Send(call, `{"name":"notes__put","task":{}}`), client.Modern(hasTasks).Call("mcpgate__w", ""),
			client.Modern(hasTasks).At("/mcp/broker").Call("call_mcp_tool", `{"server":"notes","tool":"put"}`),
		}
		if g.modern {
			client.Modern("").Call("notes__put", "").WantStatus(t, http.StatusBadRequest).Want(t, "-32021")
		} else {
			replies = append(replies, client.Modern("").Call("notes__put", ""), client.Modern(hasTasks).Call("notes__put", ""))
		}
		for _, reply := range replies {
			assert.Equal(t, reply.Want(t, "ok").Text(), "done with [REDACTED]")
			assert.NotContains(t, reply.Body, "theirs")
		}

		g.server.set(func() { g.server.asks = true })
		assert.Contains(t, client.Initialized(canDoAll).Answering(accepted).Call("notes__put", "").Text(), "accept")
	})
}

func TestATaskThatOutlastsTheTimeoutIsCancelled(t *testing.T) {
	inEachEra(t, func(t *testing.T, g *taskGate) {
		client := gatetest.Setup{Server: taskSetup + "\ntimeout: 2s"}.Apply(g.Gate, g.server.Server).With("Mcpgate-Run", "r")
		client.Call("notes__put", "").Want(t, "outcome_unknown")
		assert.Equal(t, g.server.Count(wire.MethodCancelTask), 1, "cancellations")
		assert.Equal(t, g.run().Fenced, true, "fenced")
	})
}

func TestAnOlderClientThatWantsATaskGetsOneOrAnError(t *testing.T) {
	t.Parallel()
	g := startTasks(t, upstreamtest.Modern)
	g.client, g.modern = g.Client("bot").With("Mcpgate-Run", "r"), false
	g.server.setStatus("completed")
	id := g.start("put")
	g.wantCall(id, "ok", false)
	assert.Equal(t, poll(g.client, wire.MethodGetTask, id).Result.Text("status"), "completed")
	assert.Equal(t, g.result(id).Text(), "done with [REDACTED]")
	poll(g.client, wire.MethodCancelTask, id).Want(t, "-32602")
	poll(g.Client("other"), wire.MethodTaskResult, id).Want(t, "-32602")

	gatetest.Setup{Server: taskSetup, Tenant: "require_approval: all"}.Apply(g.Gate, g.server.Server)
	refused := g.client.Send(call, `{"name":"notes__put","task":{}}`).Want(t, "approval_required")
	assert.Equal(t, refused.Error.Code, wire.CodeRefused)
}
