package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const call = "tools/call"

func TestEveryClientReachesEveryUpstream(t *testing.T) {
	t.Parallel()
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		s.SetTools(gatetest.Tools("get", "put", "delete", "hidden")...)
		client := gatetest.Setup{}.Apply(gatetest.New(t), s)
		for _, revision := range wire.Revisions {
			client.Revision = revision
			assert.Strings(t, client.Tools(), "notes__get", "notes__put", "notes__delete", "mcpgate__approval_status")
			reply := client.Call("notes__put", `{"n":9007199254740993}`).Want(t, "ok")
			assert.Contains(t, reply.Text(), "9007199254740993")
			if got := reply.Result.Text("resultType") == "complete"; got != revision.Modern() {
				t.Errorf("%s got %s", revision, reply.Body)
			}
		}
		gatetest.WantCalls(t, s, len(wire.Revisions))
		if s.Count("tools/list") != 0 {
			t.Error("listing reached the upstream")
		}
	})
}

func TestWarmCallsCostOnlyTheirOwnWrites(t *testing.T) {
	t.Parallel()
	for _, flavour := range []upstreamtest.Flavour{upstreamtest.Stateless, upstreamtest.Stateful, upstreamtest.Modern} {
		t.Run(string(flavour), func(t *testing.T) {
			g, s := gatetest.New(t), gatetest.Notes(t, flavour)
			client := gatetest.Setup{}.Apply(g, s)
			client.Call("notes__get", "").Want(t, "ok")
			client.Tools()
			for name, test := range map[string]struct {
				act                     func()
				requests, reads, writes int
			}{
				"list":             {func() { client.Tools() }, 0, 0, 0},
				"read":             {func() { client.Call("notes__get", "").Want(t, "ok") }, 1, 0, 1},
				"write":            {func() { client.Call("notes__put", "").Want(t, "ok") }, 1, 0, 2},
				"named run's read": {func() { client.With("Mcpgate-Run", "r").Call("notes__get", "").Want(t, "ok") }, 1, 0, 1},
			} {
				g.ResetCounts()
				s.Reset()
				test.act()
				if reads, writes := g.Counts(); s.Count() != test.requests || reads != test.reads || writes != test.writes {
					t.Errorf("%s: %d requests, %d reads, %d writes; want %d, %d, %d", name, s.Count(), reads, writes, test.requests, test.reads, test.writes)
				}
			}
		})
	}
}

func TestRateLimitsAndRunsAddOnlyTheirOwnWrites(t *testing.T) {
	t.Parallel()
	g, _, client := gatetest.Setup{Agent: "rate_limit: {calls: 100}"}.Start(t)
	client.Call("notes__get", "").Want(t, "ok")
	g.ResetCounts()
	client.Call("notes__get", "").Want(t, "ok")
	if reads, writes := g.Counts(); reads != 0 || writes != 2 {
		t.Errorf("a limited read made %d reads and %d writes, want 0 and 2", reads, writes)
	}
	g.ResetCounts()
	client.With("Mcpgate-Run", "r").Call("notes__put", "").Want(t, "ok")
	if got := g.AuditTable.Writes(); got != 2 || g.StateTable.Writes() != 3 || g.ConfigTable.Reads() != 0 {
		t.Errorf("a limited write in a run made %d audit and %d state writes, want 2 and 3", got, g.StateTable.Writes())
	}
}

func TestRecordOfACall(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		s := gatetest.Notes(t, upstreamtest.Stateless)
		gatetest.Setup{Agent: "owner: platform-team"}.Apply(g, s)
		keyID, key := g.NewKey("bot")
		const (
			trace  = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01"
			result = `{"content":[{"type":"text","text":"saved"}]}`
		)
		s.Handle(call, func(c *upstreamtest.Call) {
			g.Clock.Advance(250 * time.Millisecond)
			c.Reply(result)
		})
		client := gatetest.NewClient(t, g.URL, key).With("Mcpgate-Run", "nightly").With("Mcpgate-Flow", "triage").With("Traceparent", trace)
		got := g.Recorded(func() {
			client.Send(call, `{"name":"notes__put","arguments":{"title":"a","password":"hunter2"},"_meta":{"mcpgate/task":"t1","mcpgate/subtask":2}}`).Want(t, "ok")
		})
		want := audit.Record{
			Phase: audit.PhaseOutcome, Action: "mcp:call:notes:put", Tenant: "acme", Agent: "bot", Person: "platform-team", Key: keyID,
			Run: "nightly", Flow: "triage", Task: "t1", Subtask: "2", Trace: trace,
			TenantSince: 1, RunID: run.ID(identity.Caller{Tenant: "acme", TenantSince: 1, Agent: "bot", AgentSince: 1}, "nightly"),
			Server: "notes", Tool: "notes__put", Name: "put", Effect: "write", Target: s.URL,
			Arguments: []byte(`{"title":"a","password":"[REDACTED]"}`), ArgumentsMasked: true,
			ArgumentsDigest: wire.Digest([]byte(`{"password":"hunter2","title":"a"}`)),
			Outcome:         "ok", Sent: true, DurationMS: 250,
			ResultDigest: wire.Digest([]byte(result)), ResultBytes: len(result), Summary: "saved",
		}
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(audit.Record{}, "Call", "Time")); diff != "" {
			t.Error(diff)
		}
		if both, err := g.Audit.Call(t.Context(), got.Call); err != nil || len(both) != 2 || both[0].Phase != audit.PhaseIntent {
			t.Errorf("want an intent and an outcome, got %+v, %v", both, err)
		}
		sent := s.Requests(call)[0]
		if sent.Header.Get("Traceparent") != trace || sent.Params.Get("_meta") != nil || sent.Header.Get("Authorization") != "" {
			t.Errorf("the upstream got %v %s", sent.Header, sent.Body)
		}
	})
}

func TestLargeArgumentsAreCutInTheRecord(t *testing.T) {
	t.Parallel()
	g, _, client := gatetest.Setup{}.Start(t)
	record := g.Recorded(func() {
		client.Call("notes__get", fmt.Sprintf(`{"q":%q}`, strings.Repeat(`"é`, 20_000))).Want(t, "ok")
	})
	if !record.ArgumentsCut || len(record.Arguments) > audit.MaxArguments || len(record.Arguments) < audit.MaxArguments/2 || !record.Arguments.IsValid() {
		t.Errorf("the record holds %d bytes, cut %v", len(record.Arguments), record.ArgumentsCut)
	}
}

func TestUnseenToolsAnswerAsUnknownOnes(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateless)
	g.Apply(`
servers:
  - {id: notes, url: %[1]s, network: private, enabled: true, allow_tools: [get, put, gone]}
  - {id: idle, url: %[1]s, network: private, allow_tools: [get]}
tenants: [{id: acme, allow_tools: [notes__get, notes__gone, idle__get]}]
agents: [{id: bot, tenant: acme}]`, s.URL)
	client := g.Client("bot")
	assert.Strings(t, client.Tools(), "notes__get")
	for _, name := range []string{"notes__put", "notes__hidden", "notes__gone", "idle__get", "notes__nothing", "nowhere__get", "get", "", "mcpgate__x"} {
		record := g.Recorded(func() {
			want := `{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"Unknown tool: ` + name + `"}}`
			if got := client.Call(name, "").Body; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
		if record.Outcome != audit.OutcomeNotFound || record.Tool != name || record.Rule == "" {
			t.Errorf("%q was recorded as %+v", name, record)
		}
	}
	gatetest.WantCalls(t, s, 0)
}

func TestArgumentsAreValidatedBeforeSending(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	s.SetTools(`{"name":"put","inputSchema":{"type":"object","properties":{"count":{"type":"integer"}},"required":["count"]}}`)
	client := gatetest.Setup{}.Apply(g, s).With("Mcpgate-Run", "r")
	assert.Contains(t, client.Call("notes__put", `{"count":"three"}`).Want(t, "invalid_arguments").Text(), "count", "integer")
	assert.Contains(t, client.Send(call, `{"name":"notes__put"}`).Want(t, "invalid_arguments").Text(), "count")
	client.Call("notes__put", `[1]`).Want(t, "invalid_arguments")
	gatetest.WantCalls(t, s, 0)
	client.Call("notes__put", `{"count":3}`).Want(t, "ok") // and the run is not fenced
}

func TestHowFailuresAreTold(t *testing.T) {
	t.Parallel()
	status := func(code int) func(*upstreamtest.Call) {
		return func(c *upstreamtest.Call) { c.Status(code, "no") }
	}
	for name, test := range map[string]struct {
		upstream    func(*upstreamtest.Call)
		read, write string
		fences      bool
	}{
		"dropped":        {(*upstreamtest.Call).Drop, "server_unavailable", "outcome_unknown", true},
		"hung":           {(*upstreamtest.Call).Hang, "timeout", "outcome_unknown", true},
		"garbage":        {func(c *upstreamtest.Call) { c.Send("<html>") }, "upstream_error", "outcome_unknown", true},
		"500":            {status(500), "upstream_error", "upstream_error", true},
		"504":            {status(504), "upstream_error", "outcome_unknown", true},
		"401":            {status(401), "upstream_error", "upstream_error", false},
		"429":            {status(429), "upstream_error", "upstream_error", false},
		"tool error":     {func(c *upstreamtest.Call) { c.Reply(`{"content":[],"isError":true}`) }, "tool_error", "tool_error", true},
		"internal error": {func(c *upstreamtest.Call) { c.Fail(-32603, "broke") }, "-32603", "-32603", true},
		"invalid params": {func(c *upstreamtest.Call) { c.Fail(-32602, "no") }, "-32602", "-32602", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			timeout := map[bool]string{true: "timeout: 1s"}[name == "hung"]
			g, s, client := gatetest.Setup{Server: timeout}.Start(t)
			client = client.With("Mcpgate-Run", "r")
			s.Handle(call, test.upstream)
			client.Call("notes__get", "").Want(t, test.read)
			record := g.Recorded(func() { client.Call("notes__put", "").Want(t, test.write) })
			if want := strings.NewReplacer("-32603", "rpc_error", "-32602", "rpc_error").Replace(test.write); record.Outcome != want {
				t.Errorf("recorded as %s, want %s", record.Outcome, want)
			}
			gatetest.WantCalls(t, s, 2)

			s.Handle(call, nil)
			client.Call("notes__put", "").Want(t, map[bool]string{true: "run_fenced", false: "ok"}[test.fences])
			client.Call("notes__get", "").Want(t, "ok")
			client.With("Mcpgate-Run", "next").Call("notes__put", "").Want(t, "ok")
			g.Client("other").With("Mcpgate-Run", "r").Call("notes__put", "").Want(t, "ok")
		})
	}
}

func TestWriteToADeadServerIsKnownNotToHaveRun(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{}.Start(t)
	s.Close()
	g.Guard.Client(true).CloseIdleConnections()
	record := g.Recorded(func() { client.Call("notes__put", "").Want(t, "server_unavailable") })
	if record.Sent {
		t.Errorf("recorded as sent: %+v", record)
	}
}

func TestCallEndsBeforeTheRequestsOwnDeadline(t *testing.T) {
	t.Parallel()
	g, s, _ := gatetest.Setup{}.Start(t)
	s.Handle(call, (*upstreamtest.Call).Hang)
	_, key := g.NewKey("bot")
	for left, sent := range map[time.Duration]int{time.Second: 0, 3 * time.Second: 1} {
		s.Reset()
		door := g.Behind(func(next http.Handler, w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), left)
			defer cancel()
			next.ServeHTTP(w, r.WithContext(ctx))
		})
		gatetest.NewClient(t, door, key).Call("notes__get", "").Want(t, "timeout")
		gatetest.WantCalls(t, s, sent)
	}
}

func TestNoWriteWithoutARecord(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		s := gatetest.Notes(t, upstreamtest.Stateless)
		client := gatetest.Setup{}.Apply(g, s).With("Mcpgate-Run", "r")
		id := client.Call("notes__delete", "").Want(t, "approval_required").Refusal().Text("approval")
		g.Decide(id, true, "")

		g.AuditTable.Fail(storetest.Down)
		client.Call("notes__put", "").Want(t, "audit_unavailable")
		client.Call("notes__delete", "").Want(t, "audit_unavailable")
		gatetest.WantCalls(t, s, 0)
		client.Call("notes__get", `{"q":"kept in the log"}`).Want(t, "ok")
		assert.Contains(t, g.Logs(), "audit write lost", "kept in the log")

		// The refused call gave back its approval and its marker.
		g.AuditTable.Fail(nil)
		g.Clock.Advance(10 * time.Minute)
		client.Call("notes__delete", "").Want(t, "ok")
	})
}

func TestOnlyPlainReadsOutliveTheStore(t *testing.T) {
	t.Parallel()
	g, _, limited := gatetest.Setup{Agent: "rate_limit: {calls: 100}"}.Start(t)
	client := g.Client("other")
	client.Call("notes__get", "").Want(t, "ok")
	limited.Call("notes__get", "").Want(t, "ok")
	client.Tools()

	g.ConfigTable.Fail(storetest.Down) // The audit table stays up, so it is the stale snapshot that refuses.
	g.Clock.Advance(6 * time.Second)
	client.Call("notes__get", "").Want(t, "ok")
	client.Call("notes__put", "").Want(t, "audit_unavailable")
	limited.Call("notes__get", "").Want(t, "audit_unavailable")
	assert.Strings(t, client.Tools()[:1], "notes__get")

	g.Clock.Advance(time.Minute)
	if reply := client.Call("notes__get", ""); reply.Status != http.StatusServiceUnavailable {
		t.Errorf("after a minute: %d %s", reply.Status, reply.Body)
	}
	g.ConfigTable.Fail(nil)
	g.Clock.Advance(2 * time.Second)
	client.Call("notes__put", "").Want(t, "ok")
}

func TestOffSwitch(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{}.Start(t)
	client.Call("notes__get", "").Want(t, "ok")
	assert.NoError(t, g.Config.SetSwitch(t.Context(), config.Switch{Off: true}))
	g.Clock.Advance(5 * time.Second)
	if record := g.Recorded(func() { client.Call("notes__get", "").Want(t, "server_unavailable") }); record.Rule != "switch" || record.Action != "mcp:call:notes:get" {
		t.Errorf("recorded as %+v", record)
	}
	client.At("/mcp/broker").Call("list_mcp_tools", "").Want(t, "server_unavailable")
	if reply := client.Send("tools/list", ""); reply.Status != http.StatusServiceUnavailable {
		t.Errorf("tools/list: %d %s", reply.Status, reply.Body)
	}
	gatetest.WantCalls(t, s, 1)
}
