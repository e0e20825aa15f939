package upstream_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/upstreamtest"
)

var older = []upstreamtest.Flavour{upstreamtest.Stateless, upstreamtest.Stateful, upstreamtest.LegacySSE}

func TestPingIsAnsweredAndTheRestRefused(t *testing.T) {
	for _, flavour := range older {
		s, cl := start(t, flavour)
		s.Handle(callTool, func(c *upstreamtest.Call) {
			answer := c.Ask(c.Tool(), "{}")
			if answer.Error != nil {
				c.Text(fmt.Sprint(answer.Error.Code))
				return
			}
			c.Text(string(answer.Result.JSON()))
		})
		reply := cl.reply(toolCall("ping", "{}"))
		assert.Equal(t, textOf(t, reply), "{}", "pong")
		for _, method := range []string{"sampling/createMessage", "elicitation/create", "roots/list", "unheard/of"} {
			reply := cl.reply(toolCall(method, "{}"))
			assert.Equal(t, textOf(t, reply), "-32601", "code")
		}
	}
}

func TestServerRequestMayShareTheCallsID(t *testing.T) {
	s, cl := start(t, upstreamtest.Stateful)
	s.Handle(callTool, func(c *upstreamtest.Call) {
		c.Event(`{"jsonrpc":"2.0","method":"ping","id":` + string(c.ID) + `}`)
		c.Text("done")
	})
	assert.Equal(t, cl.text(echo()), "done", "text")
}

func TestServerRequestsNeverHang(t *testing.T) {
	const request = `{"jsonrpc":"2.0","id":1,"method":"elicitation/create","params":{}}`
	ask := func(c *upstreamtest.Call) { c.Event(request); c.Hang() }
	t.Parallel()

	t.Run("under 2026-07-28", func(t *testing.T) {
		s, cl := start(t, upstreamtest.Modern)
		s.Handle(callTool, ask)
		assert.Contains(t, cl.fails(upstream.KindProtocol, true).Error(), "which 2026-07-28 forbids")
	})
	t.Run("the refusal is lost", func(t *testing.T) {
		s, cl := start(t, upstreamtest.Stateless)
		s.Handle(callTool, ask)
		failure := cl.fails(upstream.KindProtocol, true)
		assert.Equal(t, failure.CountsForBreaker(), false, "counts")
		assert.Equal(t, transcript(s), "tools/call POST notifications/cancelled", "requests")
	})
	t.Run("the refusal is rejected", func(t *testing.T) {
		s, cl := start(t, upstreamtest.Stateful)
		s.Handle(callTool, func(c *upstreamtest.Call) { s.Restart(); ask(c) })
		_ = cl.fails(upstream.KindProtocol, true)
		assert.Equal(t, s.Count(callTool), 1, "calls")
	})
	t.Run("too large to read", func(t *testing.T) {
		s, cl := start(t, upstreamtest.Stateful)
		cl.target.Server.MaxResponseBytes = 100
		s.Handle(callTool, func(c *upstreamtest.Call) { c.Ask("sampling/createMessage", `{"a":"`+strings.Repeat("x", 200)+`"}`) })
		_ = cl.fails(upstream.KindUnreadable, true)
	})
	t.Run("without end", func(t *testing.T) {
		s, cl := start(t, upstreamtest.Stateful)
		s.Handle(callTool, func(c *upstreamtest.Call) {
			for c.Context().Err() == nil {
				c.Ask("ping", "{}")
			}
		})
		_ = cl.fails(upstream.KindUnreadable, true)
	})
}

func TestLegacyEndpointStaysWithinTheOrigin(t *testing.T) {
	elsewhere := upstreamtest.New(t, upstreamtest.LegacySSE)
	s, cl := start(t, upstreamtest.LegacySSE)
	for _, stream := range []string{
		"event: endpoint\ndata: " + elsewhere.URL + "\n\n",
		"event: endpoint\ndata: " + strings.TrimPrefix(elsewhere.URL, "http:") + "\n\n",
		"event: endpoint\ndata: " + strings.Replace(s.URL, "http:", "https:", 1) + "\n\n",
		"event: endpoint\ndata: " + strings.Replace(s.URL, "//", "//user@", 1) + "\n\n",
		"event: endpoint\ndata: %\n\n",
		"event: endpoint\ndata: /" + strings.Repeat("x", 2<<20),
		strings.Repeat("data: hello\n\n", 100),
	} {
		s.Intercept(func(c *upstreamtest.Call) bool { c.Stream(stream); c.Hang(); return true })
		_ = cl.fails(upstream.KindUnreadable, false)
	}
	assert.Equal(t, s.Count(http.MethodPost), 0, "posts")
	assert.Equal(t, elsewhere.Count(), 0, "requests elsewhere")
}

func TestLegacyServerMayHoldThePost(t *testing.T) {
	s, cl := start(t, upstreamtest.LegacySSE)
	calls := make(chan []byte)
	s.Intercept(func(c *upstreamtest.Call) bool {
		if c.Method == callTool {
			calls <- c.ID
			c.Hang()
		}
		return c.Method == callTool
	})
	s.Handle("initialize", func(c *upstreamtest.Call) {
		c.Default()
		c.Event(response(<-calls, "done"))
	})
	assert.Equal(t, cl.text(echo()), "done", "text")
}

func TestLegacyStreamEndsWithTheCall(t *testing.T) {
	s, cl := start(t, upstreamtest.LegacySSE)
	left := make(chan struct{})
	s.Handle(callTool, func(c *upstreamtest.Call) { c.Text("done"); c.Hang(); close(left) })
	cl.text(echo())
	<-left

	s.Handle("notifications/initialized", func(*upstreamtest.Call) { s.Restart() })
	_ = cl.fails(upstream.KindStatus, false)
}

func TestLegacySetUpDoesNotAskForADiscoveryAtEachCall(t *testing.T) {
	s, cl := start(t, upstreamtest.LegacySSE)
	s.Handle("initialize", func(c *upstreamtest.Call) { c.Default(); c.Notify("notifications/tools/list_changed", "{}") })
	changes := 0
	cl.client.ListChanged = func(context.Context, string) { changes++ }
	for range 4 {
		cl.text(echo())
		cl.Clock.Advance(6 * time.Minute)
	}
	assert.Equal(t, changes, 2, "changes in 18 minutes")
}
