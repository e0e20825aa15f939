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
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestWarmCallIsOneRequestAndNoStoreOperation(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		cl := connect(t, s)
		cl.text(echo())
		s.Reset()
		cl.StateTable.Reset()
		assert.Equal(t, cl.text(echo()), `{"n":1}`, "text")
		want := callTool
		if s.Flavour == upstreamtest.LegacySSE {
			want = "GET initialize notifications/initialized tools/call"
		}
		assert.Equal(t, transcript(s), want, "requests")
		assert.Equal(t, cl.StateTable.Reads()+cl.StateTable.Writes(), 0, "store operations")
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
		assert.Equal(t, string(reply.Result.JSON()), result, "result")
		assert.Equal(t, string(reply.Extra.JSON()), `{"trace":7}`, "extra")
		sent := s.Requests(callTool)[0].Params
		assert.Equal(t, string(sent.Get("arguments")), arguments, "arguments")
		assert.Equal(t, string(sent.Object("_meta").Get("progressToken")), "9007199254740993", "token")
	})
}

func TestEachRevisionGetsItsOwnMetadata(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		cl := connect(t, s)
		request := toolCall("météo", "{}")
		request.LogLevel, request.Capabilities = "debug", wire.Object{}.With("elicitation", jsontext.Value("{}"))
		request.Header = http.Header{"Mcp-Param-Region": {"eu"}, "Traceparent": {"00-1-2-01"}}
		cl.text(request)

		got := s.Requests(callTool)[0]
		assert.Equal(t, got.Header.Get(wire.HeaderRevision), string(cl.target.Protocol.Revision), "revision")
		assert.Equal(t, got.Header.Get("Traceparent"), "00-1-2-01", "trace")
		assert.Equal(t, got.Header.Get("User-Agent"), "mcpgate/1.2.3", "agent")
		mirrored := got.Header.Get("Mcp-Method") + " " + got.Header.Get("Mcp-Name") + " " + got.Header.Get("Mcp-Param-Region")
		meta := got.Params.Object("_meta")
		if s.Flavour != upstreamtest.Modern {
			assert.Equal(t, mirrored, "  ", "mirrored headers")
			assert.Equal(t, len(meta), 0, "_meta members")
			return
		}
		assert.Equal(t, mirrored, "tools/call =?base64?bcOpdMOpbw==?= eu", "mirrored headers")
		assert.Equal(t, meta.Text(wire.MetaLogLevel), "debug", "log level")
		assert.Equal(t, string(meta.Get(wire.MetaCapabilities)), `{"elicitation":{}}`, "capabilities")
		assert.Equal(t, string(meta.Get(wire.MetaClientInfo)), `{"name":"mcpgate","version":"1.2.3"}`, "client")
	})
}

func TestErrorsAreReplies(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		cl := connect(t, s)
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
				if e := cl.reply(echo()).Error; e == nil || e.Code != -32021 || string(e.Data) != `{"n":9007199254740993}` {
					t.Errorf("status %d, own id %t: got %+v", status, ownID, e)
				}
			}
		}
		assert.Equal(t, s.Count(callTool), 6, "calls")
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
		cl := connect(t, s)
		var changed, methods []string
		var kept []wire.Object
		cl.client.ListChanged = func(_ context.Context, server string) { changed = append(changed, server) }
		request := echo()
		request.Notify = func(method string, params wire.Object, _ bool) {
			methods, kept = append(methods, method), append(kept, params)
		}
		cl.text(request)
		assert.Equal(t, fmt.Sprint(changed), "[notes]", "changed")
		assert.Equal(t, fmt.Sprint(methods), "[notifications/progress notifications/message]", "methods")
		assert.Equal(t, string(kept[0].JSON())+string(kept[1].JSON()), `{"progress":1}{"data":"hi"}`, "params, after the call")
		cl.text(echo()) // with nobody listening
	})
}

func TestConcurrentRepliesKeepTheirOwnMemory(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		cl := connect(t, s)
		var group sync.WaitGroup
		for worker := range 8 {
			group.Go(func() {
				var held *upstream.Reply
				var want string
				for i := range 6 {
					arguments := fmt.Sprintf(`{"w":%d,"i":%d}`, worker, i)
					reply, err := cl.send(toolCall("echo", arguments))
					if err != nil {
						t.Error(err)
						return
					}
					if held != nil {
						assert.Equal(t, textOf(t, held), want, "the previous reply")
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
