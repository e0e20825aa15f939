package endpoint_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestMethodsAndPaths(t *testing.T) {
	t.Parallel()
	g, s, client := setup{}.Start(t)
	for _, method := range []string{http.MethodGet, http.MethodDelete, http.MethodPut, http.MethodHead} {
		if allow := client.Do(method, "").WantStatus(t, http.StatusMethodNotAllowed).Header.Get("Allow"); allow != "POST" {
			t.Errorf("%s: Allow is %q", method, allow)
		}
	}
	for _, path := range []string{"/mcp/", "/mcp/broker/", "/mcp/servers/notes/", "/mcp?client=a"} {
		client.At(path).Send("tools/list", "").Want(t, "ok")
	}
	for _, path := range []string{"/mcp/sse", "/mcp/servers", "/mcp/servers/notes/x", "/mcp/servers/none", "/mcp/skills/none"} {
		client.At(path).Send("tools/list", "").WantStatus(t, http.StatusNotFound)
	}
	for _, body := range []string{
		`{"jsonrpc":"2.0","method":"notifications/initialized"}`,
		`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`,
		`{"jsonrpc":"2.0","id":1,"result":{}}`,
	} {
		if reply := client.Do(http.MethodPost, body).WantStatus(t, http.StatusAccepted); reply.Body != "" {
			t.Errorf("%s got %s", body, reply.Body)
		}
	}
	if s.Count() != 0 || len(g.Records()) != 0 {
		t.Error("something was sent or recorded")
	}
}

func TestAnswersComeInATypeThatTheClientAccepts(t *testing.T) {
	t.Parallel()
	const json, stream = "application/json", "text/event-stream"
	g, s, client := setup{}.Start(t)
	s.Handle(call, func(c *upstreamtest.Call) {
		c.Notify("notifications/progress", `{"progressToken":1,"progress":1}`)
		c.Text("done")
	})
	buffered := g.Instance(gatetest.Buffered)
	for _, test := range []struct{ accept, plain, withProgress string }{
		{"", json, json},
		{"*/*", json, json},
		{"Application/JSON; charset=utf-8", json, json},
		{"application/json, text/event-stream;q=0", json, json},
		{"text/event-stream, application/json", json, stream},
		{stream, stream, stream},
		{"application/json;q=0.0, */*;q=0.1", stream, stream},
	} {
		c := client.With("Accept", test.accept)
		const long = `{"name":"notes__get","_meta":{"progressToken":1}}`
		var got []string
		for _, reply := range []gatetest.Reply{c.Send("tools/list", ""), c.Send(call, long), c.On(buffered).Send(call, long)} {
			got = append(got, reply.Want(t, "ok").Header.Get("Content-Type"))
		}
		assert.Strings(t, got, test.plain, test.withProgress, test.plain)
	}
	client.With("Accept", "text/html").Send("ping", "").WantStatus(t, http.StatusNotAcceptable)
	client.With("Content-Type", "text/plain").Send("ping", "").WantStatus(t, http.StatusUnsupportedMediaType)
	client.With("Content-Type", "application/json; charset=UTF-8").Do(http.MethodPost, "\uFEFF\r\n"+ping+"\r\n").Want(t, "ok")
}

// A message may span lines, and an event's data must carry them all.
func TestIndentedJSONSurvivesAStream(t *testing.T) {
	t.Parallel()
	_, s, client := setup{}.Start(t)
	s.Handle(call, func(c *upstreamtest.Call) {
		c.Reply("{\"content\": [\r\n\r\n  {\"type\":\"text\",\n\"text\":\"a\\nb\"}\r]}")
	})
	if got := client.With("Accept", "text/event-stream").Call("notes__get", "").Text(); got != "a\nb" {
		t.Errorf("got %q", got)
	}
}

func TestMalformedAndAmbiguousRequestsAreRefused(t *testing.T) {
	t.Parallel()
	_, s, client := setup{}.Start(t)
	const start = `{"jsonrpc":"2.0","id":1,"method":"tools/call",`
	for body, code := range map[string]string{
		``:                         "-32700",
		`{`:                        "-32700",
		ping + ping:                "-32700",
		`7`:                        "-32600",
		`{"id":1,"method":"ping"}`: "-32600",
		`{"jsonrpc":"2.0","id":null,"method":"ping"}`:                                      "-32600",
		`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"notes__put"}}`:           "-32600",
		start + `"params":["notes__put"]}`:                                                 "-32600",
		start + `"method":"ping"}`:                                                         "-32600",
		start + `"Method":"ping"}`:                                                         "-32600",
		start + `"params":{"name":"notes__get","name":"notes__put"}}`:                      "-32600",
		start + `"params":{"name":"notes__get","n\u0061me":"notes__put"}}`:                 "-32600",
		start + `"params":{"name":"notes__get","Name":"notes__put"}}`:                      "-32600",
		start + `"params":{"name":"notes__put","argumentſ":{"a":1}}}`:                      "-32600",
		start + `"params":{"name":"notes__put","Task":{}}}`:                                "-32600",
		start + `"params":{"name":"notes__put","arguments":{"a":{"b":1,"b":2}}}}`:          "-32600",
		`{"jsonrpc":"2.0","id":1,"method":"completion/complete","params":{"Argument":{}}}`: "-32600",
	} {
		if reply := client.Do(http.MethodPost, body); reply.Status != http.StatusBadRequest || reply.Outcome() != code {
			t.Errorf("%s: HTTP %d %s, want %s", body, reply.Status, reply.Body, code)
		}
	}
	gatetest.WantCalls(t, s, 0)
}

func TestLimits(t *testing.T) {
	t.Parallel()
	g, s, client := setup{Rest: "settings: {limits: {request_bytes: 4096, json_depth: 16}}"}.Start(t)
	large := `{"a":"` + strings.Repeat("x", 4096) + `"}`
	unsized := g.Behind(func(next http.Handler, w http.ResponseWriter, r *http.Request) {
		r.ContentLength = -1
		next.ServeHTTP(w, r)
	})
	for _, c := range []gatetest.Client{client, gatetest.NewClient(t, unsized, client.Key)} {
		assert.Contains(t, c.Call("notes__put", large).WantStatus(t, http.StatusRequestEntityTooLarge).Body, "4096 bytes")
	}
	nested := func(depth int) string {
		return `{"a":` + strings.Repeat("[", depth) + `"[[["` + strings.Repeat("]", depth) + `}`
	}
	assert.Contains(t, client.Call("notes__put", nested(14)).WantStatus(t, http.StatusBadRequest).Body, "16 levels")
	gatetest.WantCalls(t, s, 0)
	client.Call("notes__put", nested(13)).Want(t, "ok")
}

func TestBatches(t *testing.T) {
	t.Parallel()
	g, s, client := setup{}.Start(t)
	member := func(id int, params string) string {
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":%s}`, id, params)
	}
	const notification = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	put := member(0, `{"name":"notes__put"}`)
	for _, client.Revision = range wire.Revisions[:3] {
		client.Do(http.MethodPost, "["+put+"]").WantStatus(t, http.StatusBadRequest)
	}
	client.Revision = wire.Revision20250326
	for _, body := range []string{"[]", "[" + put, "[" + strings.Repeat(put+",", 16) + put + "]"} {
		client.Do(http.MethodPost, body).WantStatus(t, http.StatusBadRequest)
	}
	client.Do(http.MethodPost, "["+notification+"]").WantStatus(t, http.StatusAccepted)
	gatetest.WantCalls(t, s, 0)

	batch := strings.Join([]string{
		put, notification, member(1, `{"name":"notes__hidden"}`), member(2, `{"name":"notes__delete"}`),
		member(3, `{"name":"notes__get","Name":"notes__put"}`), member(4, `{"name":"notes__put","_meta":{"mcpgate/read-only":true}}`),
		member(5, `{"name":"notes__put"}`),
	}, ",")
	responses, _ := wire.ParseArray([]byte(client.With(wire.HeaderRevision, "").Do(http.MethodPost, "["+batch+"]").Body))
	var got []string
	for _, response := range responses {
		message, _ := wire.ParseReply(response)
		got = append(got, fmt.Sprintf("%s %s", message.ID, gatetest.Reply{Message: message}.Outcome()))
	}
	assert.Strings(t, got, "0 ok", "1 -32602", "2 approval_required", "3 -32600", "4 read_only", "5 ok")
	gatetest.WantCalls(t, s, 2)
	if records := g.Records(); len(records) != 5 {
		t.Errorf("%d records, want one for each call that parsed", len(records))
	}
}

func TestABatchsReplyIsBounded(t *testing.T) {
	t.Parallel()
	_, s, client := setup{Server: "max_response_bytes: 3MiB"}.Start(t)
	s.Handle(call, func(c *upstreamtest.Call) { c.Text(strings.Repeat("x", 2<<20)) })
	const get = `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"notes__get"}}`
	body := client.With(wire.HeaderRevision, "").Do(http.MethodPost, "["+get+","+get+","+ping+"]").Body
	if len(body) > 4<<20 {
		t.Fatalf("%d bytes", len(body))
	}
	assert.Contains(t, body[2<<20:], "was served, but its result does not fit", `"id":1,"result":{}`)
}

func TestLabels(t *testing.T) {
	t.Parallel()
	g, s, client := setup{}.Start(t)
	put := func(c gatetest.Client, meta string) gatetest.Reply {
		return c.Send(call, `{"name":"notes__put","_meta":{`+meta+`}}`)
	}
	for _, meta := range []string{
		`"mcpgate/run":{}`, `"mcpgate/run":"a\nb"`, `"mcpgate/flow":"` + strings.Repeat("x", 129) + `"`, `"mcpgate/read-only":"yes"`,
	} {
		put(client, meta).Want(t, "-32602")
	}
	put(client.With("Mcpgate-Read-Only", "maybe"), "").Want(t, "-32602")
	put(client, `"mcpgate/read-only":"true"`).Want(t, "read_only")
	put(client.With("Mcpgate-Read-Only", "true"), `"mcpgate/read-only":false`).Want(t, "read_only")
	put(client.With("Mcpgate-Read-Only", "false"), `"mcpgate/read-only":true`).Want(t, "read_only")
	gatetest.WantCalls(t, s, 0)
	if got := g.Recorded(func() { put(client.With("Mcpgate-Run", "set"), `"mcpgate/run":"chosen"`) }); got.Run != "set" {
		t.Errorf("the run is %q", got.Run)
	}
}

func TestTraceContextIsPassedOnAndRecorded(t *testing.T) {
	t.Parallel()
	const inHeader, inMeta = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01", "00-1af7651916cd43dd8448eb211c80319c-10f067aa0ba902b7-01"
	g, s, client := setup{}.Start(t)
	for _, test := range []struct{ header, meta, parent, state string }{
		{inHeader, `{"baggage":"a=1"}`, inHeader, "from=header"},
		{inHeader, `{"traceparent":"` + inMeta + `","tracestate":"from=meta"}`, inMeta, "from=meta"},
		{"", `{"traceparent":"` + inMeta + `","tracestate":"a=1\r\nb"}`, inMeta, ""},
		{"garbage", `{"k":1}`, "", ""},
	} {
		s.Reset()
		record := g.Recorded(func() {
			client.With("Traceparent", test.header).With("Tracestate", "from=header").Send(call, `{"name":"notes__get","_meta":`+test.meta+`}`).Want(t, "ok")
		})
		sent := s.Requests(call)[0]
		assert.Strings(t, []string{record.Trace, sent.Header.Get("Traceparent"), sent.Header.Get("Tracestate"), string(sent.Params.Get("_meta"))},
			test.parent, test.parent, test.state, test.meta)
	}
}
