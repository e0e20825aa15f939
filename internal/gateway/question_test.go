package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/internal/audit"
	"mcpgate/internal/host/app"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const (
	asksAll  = "allow_elicitation: true\nallow_sampling: true\nallow_roots: true"
	accepted = `{"action":"accept","content":{"n":9007199254740993}}`
)

// askOnce has each tool of any flavour of server make one request of the client, and answer with the response.
func askOnce(s *upstreamtest.Server, method, params string) {
	s.Handle(call, func(c *upstreamtest.Call) {
		switch answer := c.Params.Object("inputResponses").Get("q"); {
		case s.Flavour != upstreamtest.Modern:
			answerWith(c, c.Ask(method, params))
		case answer != nil && c.Params.Text("requestState") == "kept":
			c.Text(string(answer))
		default:
			c.Reply(fmt.Sprintf(`{"resultType":"input_required","inputRequests":{"q":{"method":%q,"params":%s}},"requestState":"kept"}`, method, params))
		}
	})
}

func answerWith(c *upstreamtest.Call, response wire.Message) {
	if response.Result == nil {
		c.Reply(`{"isError":true,"content":[{"type":"text","text":"no answer"}]}`)
		return
	}
	c.Text(string(response.Result.JSON()))
}

func startAsking(t *testing.T, flavour upstreamtest.Flavour, server string, options ...gatetest.Option) (*gatetest.Gate, *upstreamtest.Server, gatetest.Client) {
	g, s := gatetest.New(t, options...), gatetest.Notes(t, flavour)
	askOnce(s, wire.MethodElicit, `{"message":"Sure?"}`)
	return g, s, gatetest.Setup{Server: server}.Apply(g, s)
}

func outcomesOf(g *gatetest.Gate, action string) (outcomes []string) {
	for _, record := range g.RecordsOf(action) {
		outcomes = append(outcomes, record.Outcome)
	}
	slices.Sort(outcomes)
	return outcomes
}

func TestAQuestionIsAnsweredOnceByItsCallerAtAnyInstance(t *testing.T) {
	t.Parallel()
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		g := gatetest.New(t)
		s.SetTools(gatetest.Tools("get", "put", "delete")...)
		askOnce(s, wire.MethodElicit, `{"message":"Is secret-of-notes right?","_meta":{"mcpgate/error":1}}`)
		g.Env["KEY"] = "secret-of-notes"
		client := gatetest.Setup{Server: asks + "\nheaders: {X-Key: '${KEY}'}"}.Apply(g, s).Initialized(canDoAll)
		other, elsewhere := g.Client("other"), g.Instance()

		var asked wire.Message
		reply := client.OnQuestion(func(question wire.Message) {
			asked = question
			other.Respond(question, `{"action":"decline"}`).WantStatus(t, http.StatusBadRequest)
			answers := g.Race(client, 4, func(c gatetest.Client) gatetest.Reply { return c.Respond(question, accepted) })
			assert.Equal(t, answers, map[string]int{"HTTP 202": 1, "-32600": 3})
		}).Call("notes__put", "").Want(t, "ok")
		assert.Equal(t, reply.Text(), accepted)
		assert.Equal(t, string(asked.Params.JSON()), `{"message":"Is [REDACTED] right?","_meta":{}}`)
		client.On(elsewhere).Respond(asked, accepted).WantStatus(t, http.StatusBadRequest)

		records := g.Records()
		assert.Equal(t, len(records), 1, "calls")
		for action, holds := range map[string]string{"question:notes:elicitation/create": "right?", "answer:notes:elicitation/create": "9007199254740993"} {
			found := g.RecordsOf(action)
			assert.Equal(t, len(found), 1, action)
			assert.Equal(t, found[0].Parent, records[0].Call, action)
			assert.Contains(t, string(found[0].Arguments), holds)
		}
		if s.Flavour != upstreamtest.Modern {
			gatetest.WantCalls(t, s, 1)
		}
	})
}

func TestALargeAnswerArrivesWholeAndIsNeverStoredInTheClear(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		s := gatetest.Notes(t, upstreamtest.Stateful)
		askOnce(s, wire.MethodSample, `{"messages":[]}`)
		client := gatetest.Setup{Server: asksAll}.Apply(g, s).Initialized(canDoAll)
		var chunks []store.Key
		g.StateTable.Fail(func(op storetest.Op, key store.Key) error {
			if op == storetest.OpPut && strings.HasPrefix(key.Partition, "blob#") {
				chunks = append(chunks, key)
			}
			return nil
		})
		answer := `{"content":{"type":"text","text":"` + strings.Repeat("private ", 80_000) + `"}}`
		assert.Equal(t, client.Answering(answer).Call("notes__get", "").Text() == answer, true, "the answer is whole")
		g.FailStore(nil)
		// Encrypted, it cannot be compressed into one chunk.
		assert.Equal(t, len(chunks), 2, "chunks")
		g.Clock.Advance(time.Hour)
		_, err := g.StateTable.Get(t.Context(), chunks[0])
		assert.Equal(t, errors.Is(err, store.ErrNotFound), true, "expired")
	})
}

func TestAQuestionThatCannotBeAskedIsRefusedAtOnceWithItsReason(t *testing.T) {
	t.Parallel()
	declaring := func(c gatetest.Client) gatetest.Client { return c.Initialized(canDoAll) }
	for _, test := range []struct {
		says, server, params string
		client               func(gatetest.Client) gatetest.Client
		options              []gatetest.Option
	}{
		{says: "allow_elicitation: true", server: "allow_roots: true", client: declaring},
		{says: "did not declare elicitation", server: asks, client: func(c gatetest.Client) gatetest.Client { return c.Initialized(`{"roots":{}}`) }},
		{says: "that form of elicitation", server: asks, client: declaring, params: `{"mode":"url"}`},
		{says: "Mcp-Session-Id", server: asks, client: func(c gatetest.Client) gatetest.Client { return c }},
		{says: "text/event-stream", server: asks, client: func(c gatetest.Client) gatetest.Client { return declaring(c).With("Accept", "application/json") }},
		{says: "url-streaming", server: asks, client: declaring, options: []gatetest.Option{gatetest.Buffered}},
	} {
		for _, flavour := range []upstreamtest.Flavour{upstreamtest.Stateful, upstreamtest.Modern} {
			g, s, client := startAsking(t, flavour, test.server, test.options...)
			if test.params != "" {
				askOnce(s, wire.MethodElicit, test.params)
			}
			reply := test.client(client).Call("notes__get", "").Want(t, "upstream_error")
			assert.Contains(t, reply.Text(), test.says)
			assert.Equal(t, len(reply.Notifications), 0, "questions")
			assert.Strings(t, outcomesOf(g, audit.ActionQuestion), "upstream_error")
		}
	}
}

func TestAServerIsToldOnlyOfWhatItMayAsk(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateful)
	g.Apply(`servers: [{id: notes, url: %q, network: private, enabled: true, allow_elicitation: true, allow_roots: true}]`, s.URL)
	declared := func() string {
		handshakes := s.Requests("initialize")
		return string(handshakes[len(handshakes)-1].Params.Object("capabilities").Without("extensions").JSON())
	}
	assert.Equal(t, declared(), `{"elicitation":{"form":{},"url":{}},"roots":{}}`, "in discovery")

	client := gatetest.Setup{Server: asks + "\nallow_roots: true"}.Apply(g, s)
	client.Initialized(`{"sampling":{},"roots":{"listChanged":true},"elicitation":{"form":{}},"tasks":{"list":{}}}`).Call("notes__get", "")
	assert.Equal(t, declared(), `{"elicitation":{"form":{}},"roots":{}}`)
	client.Modern(canDoAll).Call("notes__get", "")
	assert.Equal(t, declared(), `{}`, "for a client that cannot be asked")
}

func TestAnOlderServerCannotAskANewerClientWhichIsToldTheWayOut(t *testing.T) {
	t.Parallel()
	g, s, client := startAsking(t, upstreamtest.Stateful, asks)
	modern := client.Modern(canDoAll)
	assert.Contains(t, modern.Call("notes__get", "").Want(t, "upstream_error").Text(), "revision: 2025-11-25", "/mcp/servers/notes")
	for _, said := range []string{"The client does not support elicitation", "Tool get not found"} {
		s.Handle(call, func(c *upstreamtest.Call) {
			c.Reply(`{"isError":true,"content":[{"type":"text","text":"` + said + `"}]}`)
		})
		assert.Contains(t, modern.Call("notes__get", "").Want(t, "tool_error").Text(), said, "revision: 2025-11-25")
		assert.Equal(t, client.Modern("").Call("notes__get", "").Text(), said, "for a client that could not answer anyway")
	}

	askOnce(s, wire.MethodElicit, `{"message":"Sure?","requestedSchema":{"type":"object"}}`)
	modern = gatetest.Setup{Server: asks + "\nrevision: 2025-11-25"}.Apply(g, s).Modern(canDoAll)
	modern.Send("server/discover", "").Want(t, "ok")
	refused := modern.At("/mcp/servers/notes").Send("server/discover", "").WantStatus(t, http.StatusBadRequest).Want(t, "-32022")
	assert.Contains(t, refused.Body, `"supported":["2025-11-25",`)
	session := modern.At("/mcp/servers/notes").Official(&mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "decline"}, nil
	}})
	result := assert.OK(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "get"}))(t)
	assert.Contains(t, result.Content[0].(*mcp.TextContent).Text, "decline")
}

func TestAServerOfBothErasIsReachedInTheClients(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "peer", Version: "1"}, nil)
	object := jsontext.Value(`{"type":"object"}`)
	server.AddTool(&mcp.Tool{Name: "greet", InputSchema: object}, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		answer, err := r.Session.Elicit(ctx, &mcp.ElicitParams{Message: "Who?", RequestedSchema: object})
		if err != nil {
			return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: "elicitation is unavailable"}}}, nil
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer.Action}}}, nil
	})
	serve := func(*http.Request) *mcp.Server { return server }
	modern, older := mcp.NewStreamableHTTPHandler(serve, &mcp.StreamableHTTPOptions{Stateless: true}), mcp.NewStreamableHTTPHandler(serve, nil)
	peer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if wire.Revision(r.Header.Get(wire.HeaderRevision)).Modern() {
			modern.ServeHTTP(w, r)
		} else {
			older.ServeHTTP(w, r)
		}
	}))
	defer peer.Close()
	g := gatetest.New(t)
	const file = `{servers: [{id: s, url: %q, network: private, enabled: true, allow_tools: [greet], allow_elicitation: %v}],
  tenants: [{id: t, allow_servers: [s]}], agents: [{id: a, tenant: t}]}`
	g.Apply(file, peer.URL, false)
	g.Apply(file, peer.URL, true)
	client := g.Client("a")
	assert.Equal(t, client.Initialized(canDoAll).Answering(`{"action":"decline"}`).Call("s__greet", "").Text(), "decline")
	assert.Contains(t, client.Modern(canDoAll).Call("s__greet", "").Want(t, "tool_error").Text(), "revision: 2025-11-25")
}

func TestWaitingCountsAgainstTheDoorAndNotTheTimeout(t *testing.T) {
	t.Parallel()
	g, s, client := startAsking(t, upstreamtest.Stateful, asks)
	client = client.Initialized(canDoAll).With("Mcpgate-Run", "r")
	reply := client.OnQuestion(func(question wire.Message) {
		g.Clock.Advance(10 * time.Minute)
		for assert.OK(g.Gateway.Runs.List(t.Context(), "acme", 1))(t)[0].Fenced { // until the instance that waits sees the time
			runtime.Gosched()
		}
		page := assert.OK(g.Audit.List(t.Context(), audit.Filter{Action: "mcp:"}))(t)
		assert.Equal(t, len(page.Records), 1, "rows")
		assert.Equal(t, page.Records[0].Outcome, audit.OutcomeInFlight)
		client.Respond(question, accepted)
	}).Call("notes__put", "")
	reply.Want(t, "ok")
	assert.Strings(t, outcomesOf(g, "mcp:"), "ok")
	records := assert.OK(g.Audit.Call(t.Context(), g.Records()[0].Call))(t)
	assert.Equal(t, records[len(records)-1].Outcome, "ok")

	// Nobody answers. The server is told, the question is withdrawn, and no breaker counts it.
	hurried := g.Instance(func(p *app.Platform) { p.Door.MaxTimeout = 2 * time.Second })
	client = gatetest.Setup{Server: asks + "\ntimeout: 2s\nbreaker: {threshold: 1}"}.Apply(g, s).Initialized(canDoAll)
	s.Handle(call, func(c *upstreamtest.Call) { c.Ask(wire.MethodElicit, "{}"); c.Hang() })
	reply = client.On(hurried).Call("notes__get", "").Want(t, "upstream_error")
	assert.Contains(t, reply.Text(), "did not answer in time")
	assert.Equal(t, reply.Notifications[1].Method, wire.MethodCancelled)
	client.Respond(reply.Notifications[0], accepted).WantStatus(t, http.StatusBadRequest)
	s.Handle(call, nil)
	client.Call("notes__get", "").Want(t, "ok")
}

func TestAWriteWhoseQuestionGetsNoAnswerIsNotToldThatNothingWasSent(t *testing.T) {
	t.Parallel()
	for _, flavour := range []upstreamtest.Flavour{upstreamtest.Stateful, upstreamtest.Modern} {
		for fault, want := range map[error]string{store.ErrNotFound: "did not answer in time", context.DeadlineExceeded: "the gateway could not store it"} {
			g, s, client := startAsking(t, flavour, asks)
			if flavour == upstreamtest.Stateful {
				s.Handle(call, func(c *upstreamtest.Call) { c.Ask(wire.MethodElicit, "{}"); c.Drop() })
			}
			g.StateTable.Fail(func(op storetest.Op, key store.Key) error {
				if strings.HasPrefix(key.Partition, "question") && op.Writes() != errors.Is(fault, store.ErrNotFound) {
					return fault // A question that is not found has expired.
				}
				return nil
			})
			reply := client.Initialized(canDoAll).Call("notes__put", "")
			assert.Contains(t, "upstream_error outcome_unknown", reply.Outcome())
			assert.Contains(t, reply.Text(), want)
		}
	}
}

func TestAQuestionEndsSoonAfterItsInstance(t *testing.T) {
	t.Parallel()
	g, _, client := startAsking(t, upstreamtest.Stateful, asks+"\ntimeout: 5s")
	// A frozen instance shows no more than one that has crashed.
	frozen := g.Clock.Now()
	asker := g.Instance(func(p *app.Platform) { p.Now = func() time.Time { return frozen } })
	client = client.Initialized(canDoAll).With("Mcpgate-Run", "r")
	waiting := client.On(asker).OnQuestion(func(question wire.Message) {
		g.Clock.Advance(30 * time.Second)
		client.Respond(question, accepted).WantStatus(t, http.StatusBadRequest)
		client.Call("notes__put", "").Want(t, "run_fenced")
		client.On(asker).Respond(question, accepted)
	})
	waiting.Call("notes__put", "").Want(t, "ok")
}

func TestAQuestionFitsTheClientsRevision(t *testing.T) {
	t.Parallel()
	_, s, client := startAsking(t, upstreamtest.Modern, asksAll)
	client.Revision = wire.Revision20241105
	client = client.Initialized(canDoAll).Answering("{}")
	askOnce(s, wire.MethodSample, `{"messages":[{"role":"user","content":{"type":"audio","data":"AA==","mimeType":"audio/wav"}}]}`)
	assert.Contains(t, string(client.Call("notes__get", "").Notifications[0].Params.JSON()), `"type":"text"`)
	askOnce(s, wire.MethodElicit, `{"requestedSchema":{"properties":{"tags":{"type":"array"}}}}`)
	assert.Contains(t, client.Call("notes__get", "").Want(t, "upstream_error").Text(), "several choices")
}

func TestAnAnswerIsNotPassedOnOnceTheCallIsForbidden(t *testing.T) {
	t.Parallel()
	for _, flavour := range []upstreamtest.Flavour{upstreamtest.Stateful, upstreamtest.Modern} {
		for name, change := range map[string]gatetest.Setup{
			"a rule":     {Server: asks, Rest: `rules: [{id: stop, cedar: "forbid(principal, action, resource);"}]`},
			"no consent": {},
		} {
			g, s, client := startAsking(t, flavour, asks)
			client = client.Initialized(canDoAll)
			reply := client.OnQuestion(func(question wire.Message) {
				change.Apply(g, s)
				client.Respond(question, accepted)
			}).Call("notes__put", "")
			assert.Contains(t, reply.Want(t, "upstream_error").Text(), "no longer allowed")
			for _, request := range s.Requests() {
				assert.NotContains(t, string(request.Body), "accept")
			}
			assert.Equal(t, outcomesOf(g, audit.ActionAnswer), []string{"policy_denied"}, name)
		}
	}
}

func TestAWritesAnswerIsRecordedOrNotPassedOn(t *testing.T) {
	t.Parallel()
	g, s, client := startAsking(t, upstreamtest.Modern, asks)
	client = client.Initialized(canDoAll)
	client.OnQuestion(func(question wire.Message) {
		g.AuditTable.Fail(storetest.Down)
		client.Respond(question, accepted)
	}).Call("notes__put", "").Want(t, "upstream_error")
	gatetest.WantCalls(t, s, 1)
}

func TestOneApprovalCoversAnOlderClientsRounds(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), asking(t, wire.MethodElicit, 3)
	client := gatetest.Setup{Server: asks, Tenant: "require_approval: write"}.Apply(g, s).Initialized(canDoAll).Answering(accepted)
	g.Decide(client.Call("notes__put", "").Want(t, "approval_required").Refusal().Text("approval"), true, "")
	assert.Equal(t, client.Call("notes__put", "").Text(), `{"q":`+accepted+`}`)
	gatetest.WantCalls(t, s, 4)
	client.Call("notes__put", "").Want(t, "approval_required")

	endless := asking(t, wire.MethodElicit, -1)
	client = gatetest.Setup{Server: asks}.Apply(g, endless).Initialized(canDoAll).Answering(accepted)
	assert.Contains(t, client.Call("notes__get", "").Want(t, "upstream_error").Text(), "32 rounds")
}

func TestAQuestionOnTheStandaloneStream(t *testing.T) {
	t.Parallel()
	g, s, client := startAsking(t, upstreamtest.Stateful, asks)
	s.Handle(call, func(c *upstreamtest.Call) { answerWith(c, c.AskStandalone(wire.MethodElicit, "{}")) })
	assert.Contains(t, client.Initialized(canDoAll).Call("notes__get", "").Want(t, "upstream_error").Text(), "session: client")

	client = gatetest.Setup{Server: asks + "\n" + ownSessions}.Apply(g, s)
	var group sync.WaitGroup
	for i := range 2 {
		answer := fmt.Sprintf(`{"action":"accept","content":{"client":%d}}`, i)
		own := client.Initialized(canDoAll).Answering(answer)
		group.Go(func() {
			for range 3 {
				assert.Equal(t, own.Call("notes__get", "").Text(), answer)
			}
		})
	}
	group.Wait()

	s.Handle(call, nil)
	s.Reset()
	client.Initialized("").Call("notes__get", "").Want(t, "ok")
	assert.Equal(t, s.Count(http.MethodGet), 0, "streams opened for a client that cannot be asked")
}

func TestAQuestionOutlivesTheCallWhoseStreamBroughtIt(t *testing.T) {
	t.Parallel()
	recorded := make(chan struct{}, 2)
	_, s, client := startAsking(t, upstreamtest.Stateful, asks+"\n"+ownSessions, func(p *app.Platform) {
		p.Observe = func(*audit.Record) { recorded <- struct{}{} }
	})
	client = client.Initialized(canDoAll)
	holding, asked, ended := make(chan struct{}), make(chan wire.Message), make(chan struct{})
	s.Handle(call, func(c *upstreamtest.Call) {
		if c.Tool() == "put" {
			answerWith(c, c.AskStandalone(wire.MethodElicit, "{}"))
			return
		}
		close(holding)
		<-ended
		c.Text("done")
	})
	var group sync.WaitGroup
	defer group.Wait()
	first, stop := context.WithCancel(t.Context())
	group.Go(func() {
		holder := client.OnQuestion(func(question wire.Message) { asked <- question })
		holder.Context = first
		holder.Call("notes__get", "")
	})
	<-holding
	group.Go(func() { assert.Equal(t, client.Call("notes__put", "").Text(), accepted) })
	question := <-asked
	close(ended)
	<-recorded
	stop()
	client.Respond(question, accepted).WantStatus(t, http.StatusAccepted)
}

func TestAServerCanWithdrawAQuestion(t *testing.T) {
	t.Parallel()
	g, s, client := startAsking(t, upstreamtest.Stateful, asks)
	asked := make(chan struct{})
	s.Handle(call, func(c *upstreamtest.Call) {
		c.Event(`{"jsonrpc":"2.0","id":7,"method":"elicitation/create","params":{}}`)
		<-asked
		c.Notify(wire.MethodCancelled, `{"requestId":7}`)
		c.Text("went on without it")
	})
	reply := client.Initialized(canDoAll).OnQuestion(func(wire.Message) { close(asked) }).Call("notes__put", "").Want(t, "ok")
	assert.Equal(t, string(reply.Notifications[1].Params.Get("requestId")), string(reply.Notifications[0].ID))
	assert.Strings(t, outcomesOf(g, audit.ActionAnswer), "cancelled")
}

func TestRootsStayInsideTheSandbox(t *testing.T) {
	t.Parallel()
	const (
		given = `{"roots":[{"uri":"file:///workspace/a","name":"a"},{"uri":"file:///etc"},{"uri":"file:///workspace/../other"}],"Roots":[{"uri":"file:///"}]}`
		want  = `"roots":[{"uri":"file:///srv/acme/a","name":"a"}],"Roots":[]`
	)
	for _, flavour := range []upstreamtest.Flavour{upstreamtest.Stateful, upstreamtest.Modern} {
		_, s, client := startAsking(t, flavour, asksAll+"\nsandbox: {root: '/srv/{tenant}'}")
		askOnce(s, wire.MethodListRoots, "{}")
		client.Initialized(canDoAll).Answering(given).Call("notes__get", "").Want(t, "ok")
		posts := s.Requests(http.MethodPost)
		assert.Contains(t, string(posts[len(posts)-1].Body), want)
		if flavour == upstreamtest.Modern {
			state := client.Modern(canDoAll).Call("notes__get", "").Result.Get("requestState")
			client.Modern(canDoAll).Send(call, fmt.Sprintf(`{"name":"notes__get","requestState":%s,"inputResponses":{"q":%s}}`, state, given)).Want(t, "ok")
			assert.Contains(t, string(s.Requests(call)[3].Body), want)
		}
	}
}
