package endpoint_test

import (
	"bufio"
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/endpoint"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestProgressAndKeepAlivesComeWhileTheCallRuns(t *testing.T) {
	t.Parallel()
	g, s, client := setup{}.Start(t)
	finish := make(chan struct{})
	s.Handle(call, func(c *upstreamtest.Call) {
		c.Notify("notifications/progress", `{"progressToken":"p","progress":1}`)
		select {
		case <-finish:
			c.Text("done")
		case <-c.Context().Done():
		}
	})
	server := httptest.NewServer(&endpoint.Handler{
		Gateway: g.Gateway, Identity: g.Identity, KeepAlive: time.Millisecond,
		BaseURL: func(*config.View, *http.Request) string { return g.URL },
	})
	defer server.Close()

	const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"notes__get","_meta":{"progressToken":"p"}}}`
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+"/mcp", strings.NewReader(body))
	request.Header = http.Header{"Authorization": {"Bearer " + client.Key}, "Accept": {"application/json, text/event-stream"}}
	response, err := server.Client().Do(request)
	assert.NoError(t, err)
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	await := func(start, part string) {
		for lines.Scan() {
			if strings.HasPrefix(lines.Text(), start) && strings.Contains(lines.Text(), part) {
				return
			}
		}
		t.Fatalf("the stream ended before %s%s", start, part)
	}
	await("data:", `"progress":1`)
	await(":", "")
	close(finish)
	await("data:", `"done"`)
	for lines.Scan() {
		if lines.Text() != "" {
			t.Errorf("%q follows the response", lines.Text())
		}
	}
}

func TestABufferedDoorNeitherOffersNorAsksForNotifications(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t, gatetest.Buffered), gatetest.Notes(t, upstreamtest.Modern)
	client := setup{}.Apply(g, s)
	s.Handle(call, func(c *upstreamtest.Call) {
		c.Notify("notifications/message", `{"level":"error","data":"unasked"}`)
		c.Text("done")
	})
	assert.NotContains(t, client.Send("initialize", "").Want(t, "ok").Body, "logging")
	assert.Contains(t, client.On(g.Instance()).Send("initialize", "").Body, "logging")
	client.Send("logging/setLevel", `{"level":"debug"}`).Want(t, "-32601")
	reply := client.Modern("").Send(call, `{"name":"notes__get","_meta":{"progressToken":1,"io.modelcontextprotocol/logLevel":"debug"}}`)
	assert.NotContains(t, reply.Want(t, "ok").Body, "unasked")
	assert.NotContains(t, string(s.Requests(call)[0].Body), "progressToken", "logLevel")
}

// hold makes each call wait until it is cancelled or released, and announces it.
func hold(s *upstreamtest.Server) (arrived chan *upstreamtest.Call, release chan struct{}) {
	arrived, release = make(chan *upstreamtest.Call, 2), make(chan struct{})
	s.Handle(call, func(c *upstreamtest.Call) {
		arrived <- c
		select {
		case <-release:
			c.Text("done")
		case <-c.Context().Done():
		}
	})
	return arrived, release
}

func begin(client gatetest.Client, tool string) <-chan gatetest.Reply {
	reply := make(chan gatetest.Reply, 1)
	go func() { reply <- client.Call(tool, "") }()
	return reply
}

const cancelled = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`

func TestCancellationReachesTheUpstreamAndTheRecord(t *testing.T) {
	t.Parallel()
	g, s, client := setup{}.Start(t)
	arrived, _ := hold(s)
	for tool, want := range map[string]string{"notes__get": "cancelled", "notes__put": "outcome_unknown"} {
		for _, byLeaving := range []bool{true, false} {
			caller, leave := client, context.CancelFunc(func() { client.Do(http.MethodPost, cancelled) })
			if byLeaving {
				caller = client.Modern("")
				caller.Context, leave = context.WithCancel(t.Context())
			}
			record := g.Recorded(func() {
				reply := begin(caller, tool)
				held := <-arrived
				leave()
				<-held.Context().Done()
				<-reply
			})
			if record.Outcome != want || record.Rule == "timeout" {
				t.Errorf("%s, by leaving %v: recorded as %+v", tool, byLeaving, record)
			}
		}
	}
}

func TestACancellationInDoubtIsIgnored(t *testing.T) {
	t.Parallel()
	g, s, client := setup{}.Start(t)
	arrived, release := hold(s)
	first := begin(client, "notes__get")
	<-arrived
	g.Client("other").Do(http.MethodPost, cancelled).WantStatus(t, http.StatusAccepted)
	second := begin(client, "notes__get") // with the same id
	<-arrived
	client.Do(http.MethodPost, cancelled).WantStatus(t, http.StatusAccepted)
	close(release)
	(<-first).Want(t, "ok")
	(<-second).Want(t, "ok")
}
