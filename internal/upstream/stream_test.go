package upstream_test

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/upstreamtest"
)

func response(id []byte, text string) string {
	return `{"jsonrpc":"2.0","id":` + string(id) + `,"result":{"content":[{"type":"text","text":"` + text + `"}]}}`
}

func TestStreamSpellings(t *testing.T) {
	long := strings.Repeat("x", 10_000)
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		cl := connect(t, s)
		cl.target.Server.MaxResponseBytes = 1000
		for name, layout := range map[string]string{
			"CRLF":           "event: message\r\ndata: @\r\n\r\n",
			"CR":             "data: @\r\r",
			"comments":       ": hello\n\n:\ndata: @\n: bye\n\n",
			"empty first":    "id: 1\ndata:\n\ndata: @\n\n",
			"no space":       "event:message\ndata:@\n\n",
			"several lines":  "data:\ndata: @\ndata:  \n\n",
			"other events":   "event: ping\ndata: {\n\ndata: keep-alive\n\ndata: {}\n\ndata: @\n\n",
			"another's id":   "data: " + response([]byte(`"other"`), "wrong") + "\n\ndata: @\n\n",
			"a batch":        `data: [{"jsonrpc":"2.0","method":"notifications/progress"},@]` + "\n\n",
			"a huge comment": ":" + long + "\n\ndata: @\n\n",
			"a huge log":     `data: {"method":"notifications/message","params":{"data":"` + long + "\"}}\n\ndata: @\n\n",
		} {
			s.Handle(callTool, func(c *upstreamtest.Call) { c.Stream(strings.Replace(layout, "@", response(c.ID, name), 1)) })
			assert.Equal(t, cl.text(echo()), name, "text")
		}
	})
}

func TestLineOf750KB(t *testing.T) {
	long := strings.Repeat("x", 750<<10)
	for _, flavour := range []upstreamtest.Flavour{upstreamtest.Stateless, upstreamtest.LegacySSE} {
		s, cl := start(t, flavour)
		s.Handle(callTool, func(c *upstreamtest.Call) { c.Event(response(c.ID, long)) })
		assert.Equal(t, cl.text(echo()) == long, true, "whole")
	}
}

func TestNoReplyIsAFailure(t *testing.T) {
	s, cl := start(t, upstreamtest.Stateless)
	for name, handler := range map[string]func(*upstreamtest.Call){
		"empty":         func(*upstreamtest.Call) {},
		"accepted":      func(c *upstreamtest.Call) { c.Status(202, "") },
		"a page":        func(c *upstreamtest.Call) { c.Send("<html>") },
		"a huge page":   func(c *upstreamtest.Call) { c.Send(strings.Repeat("<p>", 1<<20)) },
		"another's id":  func(c *upstreamtest.Call) { c.Send(response([]byte("1"), "")) },
		"no object":     func(c *upstreamtest.Call) { c.Send(`{"id":` + string(c.ID) + `,"result":[]}`) },
		"trailing text": func(c *upstreamtest.Call) { c.Send(response(c.ID, "") + "x") },
		"empty stream":  func(c *upstreamtest.Call) { c.Stream(": hi\n\n") },
		"only progress": func(c *upstreamtest.Call) { c.Notify("notifications/progress", "{}") },
		"half an event": func(c *upstreamtest.Call) { c.Stream("data: " + response(c.ID, "")[:50]) },
		"garbage, held": func(c *upstreamtest.Call) { c.Event(response(c.ID, `"`)); c.Hang() },
	} {
		t.Log(name)
		s.Handle(callTool, handler)
		s.Handle(wire.MethodListTools, handler)
		assert.Equal(t, cl.fails(upstream.KindUnreadable, true).CountsForBreaker(), true, "counts")
		_, err := cl.tools(0)
		_ = wantFailure(t, err, upstream.KindUnreadable, false)
	}
}

func TestLenientFraming(t *testing.T) {
	s, cl := start(t, upstreamtest.Stateless)
	s.Handle(callTool, func(c *upstreamtest.Call) { c.Stream("data: " + response(c.ID, "no blank line")) })
	assert.Equal(t, cl.text(echo()), "no blank line", "text")
	s.Handle(callTool, func(c *upstreamtest.Call) { c.Send("\ufeff" + response(c.ID, "marked") + "\n") })
	assert.Equal(t, cl.text(echo()), "marked", "text")
}

func TestResponseBound(t *testing.T) {
	const limit = 10_000
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		cl := connect(t, s)
		cl.target.Server.MaxResponseBytes = limit
		for _, send := range []func(*upstreamtest.Call, string){(*upstreamtest.Call).Send, (*upstreamtest.Call).Event} {
			for _, size := range []int{limit, limit + 1} {
				s.Handle(callTool, func(c *upstreamtest.Call) {
					send(c, response(c.ID, strings.Repeat("x", size-len(response(c.ID, "")))))
				})
				reply := cl.reply(echo())
				assert.Equal(t, reply.Result != nil, size == limit, "whole")
				assert.Equal(t, len(reply.Truncated) == limit, size > limit, "cut")
			}
		}
	})
}

func TestEndlessReplyIsCutWithoutBeingRead(t *testing.T) {
	const opening = `{"result":{"content":[{"type":"text","text":"`
	chunk := strings.Repeat("x", 1<<10)
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		cl := connect(t, s)
		cl.target.Server.MaxResponseBytes = 100
		for _, streamed := range []bool{true, s.Flavour == upstreamtest.LegacySSE} {
			left := make(chan struct{})
			s.Handle(callTool, func(c *upstreamtest.Call) {
				defer close(left)
				write, prefix := func(text string) { fmt.Fprint(c.Writer, text) }, ""
				if streamed {
					write, prefix = c.Stream, "data: "
				}
				for write(prefix + opening); c.Context().Err() == nil; {
					write(chunk)
				}
			})
			assert.Equal(t, string(cl.reply(echo()).Truncated), (opening + chunk)[:100], "cut")
			<-left
		}
	})
}

func TestFloodStaysBoundedInMemory(t *testing.T) {
	s, cl := start(t, upstreamtest.Modern)
	event := `data: {"jsonrpc":"2.0","method":"notifications/message","params":{"data":"` + strings.Repeat("x", 16<<10) + "\"}}\n\n"
	s.Handle(callTool, func(c *upstreamtest.Call) {
		for c.Context().Err() == nil {
			c.Stream(event)
		}
	})
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	ctx, request, seen, before, growth := newDeadline(), echo(), 0, heap(), 0
	request.Notify = func(string, wire.Object, bool) {
		if seen++; seen == 384 {
			growth = heap() - before
			ctx.pass()
		}
	}
	_, err := cl.client.Send(ctx, cl.target, request)
	_ = wantFailure(t, err, upstream.KindTimeout, true)
	if growth > 2<<20 {
		t.Errorf("the heap grew by %d bytes over 6 MiB of notifications", growth)
	}
}

func TestDripEndsAtTheDeadline(t *testing.T) {
	for _, opening := range []string{`{"result":{"a":"`, `data: {"result":{"a":"`} {
		s, cl := start(t, upstreamtest.Modern)
		ctx := newDeadline()
		s.Handle(callTool, func(c *upstreamtest.Call) {
			if opening[0] == '{' {
				c.Status(200, opening)
			} else {
				c.Stream(opening)
			}
			for i := 0; c.Context().Err() == nil; i++ {
				if c.Stream("x"); i == 5 {
					ctx.pass()
				}
				time.Sleep(time.Millisecond)
			}
		})
		_, err := cl.client.Send(ctx, cl.target, echo())
		_ = wantFailure(t, err, upstream.KindTimeout, true)
	}
}

func TestConnectionIsReused(t *testing.T) {
	for name, handler := range map[string]func(*upstreamtest.Call){
		"json":   func(c *upstreamtest.Call) { c.Send(response(c.ID, "")) },
		"stream": func(c *upstreamtest.Call) { c.Event(response(c.ID, "")) },
	} {
		s, cl := start(t, upstreamtest.Stateful)
		s.Handle(callTool, handler)
		// A busy machine may cost a connection now and then, so look for one clean run.
		for round := 0; round == 0 || s.Connections() > 0; round++ {
			if round == 50 {
				t.Fatalf("%s: never made 8 calls on one connection", name)
			}
			s.Reset()
			for range 8 {
				cl.text(echo())
			}
		}
	}
}

func TestHeldStreamIsLeft(t *testing.T) {
	s, cl := start(t, upstreamtest.Stateless)
	left := make(chan struct{})
	s.Handle(callTool, func(c *upstreamtest.Call) {
		c.Event(response(c.ID, "done"))
		c.Hang()
		left <- struct{}{}
	})
	for range 6 {
		assert.Equal(t, cl.text(echo()), "done", "text")
		<-left
	}
}

// onResume answers GET requests.
func onResume(s *upstreamtest.Server, handler func(c *upstreamtest.Call, id []byte)) {
	s.Intercept(func(c *upstreamtest.Call) bool {
		if c.HTTPMethod == http.MethodGet {
			handler(c, s.Requests(callTool)[0].ID)
		}
		return c.HTTPMethod == http.MethodGet
	})
}

func TestStreamIsResumed(t *testing.T) {
	for name, end := range map[string]func(*upstreamtest.Call){"closed": func(*upstreamtest.Call) {}, "dropped": (*upstreamtest.Call).Drop} {
		s, cl := start(t, upstreamtest.Stateful)
		s.Handle(callTool, func(c *upstreamtest.Call) {
			c.Stream("id: 1\nretry: 40\ndata:\n\nid: torn\ndata: " + response(c.ID, "")[:50])
			end(c)
		})
		onResume(s, func(c *upstreamtest.Call, id []byte) {
			switch c.Header.Get("Last-Event-ID") {
			case "1":
				c.Stream("id: 2\ndata:\n\n")
			case "2":
				c.Event(response(id, name))
			}
		})
		began := time.Now()
		assert.Equal(t, cl.text(echo()), name, "text")
		assert.Equal(t, time.Since(began) >= 80*time.Millisecond, true, "waited as asked")
		assert.Equal(t, transcript(s), "initialize notifications/initialized tools/call GET GET", "requests")
		assert.Equal(t, s.Requests("GET")[0].Session, s.Requests(callTool)[0].Session, "session")
	}
}

func TestFailedResumptionIsNeverAResend(t *testing.T) {
	t.Parallel()
	for _, status := range []int{401, 404, 405, 200} {
		s, cl := start(t, upstreamtest.Stateful)
		s.Handle(callTool, func(c *upstreamtest.Call) { c.Stream("id: 1\nretry: 1\ndata:\n\n") })
		onResume(s, func(c *upstreamtest.Call, _ []byte) { c.Status(status, "session not found") })
		_ = cl.fails(upstream.KindUnreadable, true)
		assert.Equal(t, transcript(s), "initialize notifications/initialized tools/call GET", "requests")
	}

	s, cl := start(t, upstreamtest.Stateless)
	s.Handle(callTool, func(c *upstreamtest.Call) { c.Stream("id: 1\ndata:\n\n") })
	onResume(s, func(c *upstreamtest.Call, _ []byte) { c.Stream("") })
	_ = cl.fails(upstream.KindUnreadable, true)
	assert.Equal(t, transcript(s), "tools/call GET GET GET", "requests that bring nothing")

	s, cl = start(t, upstreamtest.Modern)
	s.Handle(callTool, func(c *upstreamtest.Call) { c.Stream("id: 1\ndata:\n\n") })
	_ = cl.fails(upstream.KindUnreadable, true)
	assert.Equal(t, transcript(s), callTool, "requests under 2026-07-28")
}
