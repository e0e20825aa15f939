package upstream_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestWarmCallIsOneRequestAndNoStoreOperation(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		r := connect(t, s)
		r.text(echo())
		s.Reset()
		r.state.Reset()
		equal(t, "text", r.text(echo()), `{"n":1}`)
		want := callTool
		if s.Flavour == upstreamtest.LegacySSE {
			want = "GET initialize notifications/initialized tools/call"
		}
		equal(t, "requests", transcript(s), want)
		equal(t, "store operations", r.state.Reads()+r.state.Writes(), 0)
	})
}

func TestDataPassesUnchanged(t *testing.T) {
	const arguments = `{"n":9007199254740993,"x":1.50e3,"s":"\ud800\u0041"}`
	const result = `{"resultType":"complete","content":[{"type":"hologram"}],"structuredContent":` + arguments + `,"novel":[],"_meta":{"n":9007199254740993}}`
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		s.Handle(callTool, func(c *upstreamtest.Call) {
			c.Send(`{"result":` + result + `,"trace":7,"id":` + string(c.ID) + `,"jsonrpc":"2.0"}`)
		})
		request := toolCall("echo", arguments)
		request.Params = request.Params.With("_meta", jsontext.Value(`{"progressToken":9007199254740993}`))
		reply := connect(t, s).reply(request)
		equal(t, "result", string(reply.Result.JSON()), result)
		equal(t, "extra", string(reply.Extra.JSON()), `{"trace":7}`)
		sent := s.Requests(callTool)[0].Params
		equal(t, "arguments", string(sent.Get("arguments")), arguments)
		equal(t, "token", string(sent.Object("_meta").Get("progressToken")), "9007199254740993")
	})
}

func TestEachRevisionGetsItsOwnMetadata(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		r := connect(t, s)
		request := toolCall("météo", "{}")
		request.LogLevel, request.Capabilities = "debug", jsontext.Value(`{"elicitation":{}}`)
		request.Header = http.Header{"Mcp-Param-Region": {"eu"}, "Traceparent": {"00-1-2-01"}}
		r.text(request)

		got := s.Requests(callTool)[0]
		equal(t, "revision", got.Header.Get(wire.HeaderRevision), string(r.target.Protocol.Revision))
		equal(t, "trace", got.Header.Get("Traceparent"), "00-1-2-01")
		equal(t, "agent", got.Header.Get("User-Agent"), "mcpgate/1.2.3")
		mirrored := got.Header.Get("Mcp-Method") + " " + got.Header.Get("Mcp-Name") + " " + got.Header.Get("Mcp-Param-Region")
		meta := got.Params.Object("_meta")
		if s.Flavour != upstreamtest.Modern {
			equal(t, "mirrored headers", mirrored, "  ")
			equal(t, "_meta members", len(meta), 0)
			return
		}
		equal(t, "mirrored headers", mirrored, "tools/call =?base64?bcOpdMOpbw==?= eu")
		equal(t, "log level", meta.Text(wire.MetaLogLevel), "debug")
		equal(t, "capabilities", string(meta.Get(wire.MetaCapabilities)), `{"elicitation":{}}`)
		equal(t, "client", string(meta.Get(wire.MetaClientInfo)), `{"name":"mcpgate","version":"1.2.3"}`)
	})
}

func TestErrorsAreReplies(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		r := connect(t, s)
		for _, status := range []int{200, 400, 422} {
			for _, ownID := range []bool{true, false} {
				s.Handle(callTool, func(c *upstreamtest.Call) {
					id := "null"
					if ownID {
						id = string(c.ID)
					}
					body := `{"jsonrpc":"2.0","id":` + id + `,"error":{"code":-32021,"message":"no","data":{"n":9007199254740993}}}`
					if status == 200 {
						c.Send(body)
					} else {
						c.Status(status, body)
					}
				})
				if e := r.reply(echo()).Error; e == nil || e.Code != -32021 || string(e.Data) != `{"n":9007199254740993}` {
					t.Errorf("status %d, own id %t: got %+v", status, ownID, e)
				}
			}
		}
		equal(t, "calls", s.Count(callTool), 6)
	})
}

func TestNotifications(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		s.Handle(callTool, func(c *upstreamtest.Call) {
			c.Notify("notifications/progress", `{"progress":1}`)
			c.Notify("notifications/tools/list_changed", `{}`)
			c.Notify("notifications/prompts/list_changed", `{}`)
			c.Notify("notifications/message", `{"data":"hi"}`)
			c.Text(strings.Repeat("x", 3000))
		})
		r := connect(t, s)
		var changed, methods []string
		var kept []wire.Object
		r.client.ListChanged = func(_ context.Context, server string) { changed = append(changed, server) }
		request := echo()
		request.Notify = func(method string, params wire.Object) { methods, kept = append(methods, method), append(kept, params) }
		r.text(request)
		equal(t, "changed", fmt.Sprint(changed), "[notes]")
		equal(t, "methods", fmt.Sprint(methods), "[notifications/progress notifications/message]")
		equal(t, "params, after the call", string(kept[0].JSON())+string(kept[1].JSON()), `{"progress":1}{"data":"hi"}`)
		r.text(echo()) // with nobody listening
	})
}

func TestConcurrentRepliesKeepTheirOwnMemory(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		r := connect(t, s)
		var group sync.WaitGroup
		for worker := range 8 {
			group.Go(func() {
				var held *upstream.Reply
				var want string
				for i := range 6 {
					arguments := fmt.Sprintf(`{"w":%d,"i":%d}`, worker, i)
					reply, err := r.send(toolCall("echo", arguments))
					if err != nil {
						t.Error(err)
						return
					}
					if held != nil {
						equal(t, "the previous reply", textOf(t, held), want)
					}
					held.Release()
					held.Release()
					held, want = reply, arguments
				}
			})
		}
		group.Wait()
	})
}
