package upstream_test

import (
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/sse"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestIDsAreSmallIntegersHoweverTheyAreEchoed(t *testing.T) {
	s, cl := start(t, upstreamtest.Stateless)
	for _, echo := range []string{`%s`, `"%s"`, `%s.0`} {
		s.Handle(callTool, func(c *upstreamtest.Call) {
			assert.OK(strconv.ParseInt(string(c.ID), 10, 32))(t)
			c.Send(`{"id":` + fmt.Sprintf(echo, c.ID) + `,"result":{"content":[{"text":"done"}]}}`)
		})
		assert.Equal(t, cl.text(toolCall("echo", "{}")), "done", echo)
	}
}

func TestAStrictHandshakeIsMet(t *testing.T) {
	t.Parallel()
	for name, objects := range map[string]func(params wire.Object) bool{
		"only its own revision": func(p wire.Object) bool { return p.Text("protocolVersion") != "2025-03-26" },
		"no unknown capability": func(p wire.Object) bool { return p.Object("capabilities").Get("extensions") != nil },
		"both": func(p wire.Object) bool {
			return p.Text("protocolVersion") > "2024-11-05" || len(p.Object("capabilities")) > 0
		},
	} {
		for _, flavour := range older {
			s := upstreamtest.New(t, flavour)
			s.Handle("initialize", func(c *upstreamtest.Call) {
				if objects(c.Params) {
					c.Fail(wire.CodeInvalidParams, "no")
					return
				}
				c.Reply(`{"protocolVersion":` + string(c.Params.Get("protocolVersion")) + `,"capabilities":{"tools":{}}}`)
			})
			cl := connect(t, s)
			assert.Equal(t, cl.text(echo()), `{"n":1}`, name)
			assert.Equal(t, s.Count("initialize") <= 1, true, name+": what was learned is kept")
		}
	}
}

func TestAServerWithoutSessionsThatWantsAHandshakeGetsOne(t *testing.T) {
	s, cl := start(t, upstreamtest.Stateless)
	s.Intercept(func(c *upstreamtest.Call) bool {
		if c.Method != callTool || s.Count("initialize") > 0 {
			return false
		}
		c.Status(http.StatusBadRequest, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Bad Request: Server not initialized"}}`)
		return true
	})
	assert.Equal(t, cl.text(echo()), `{"n":1}`)
	assert.Equal(t, transcript(s), "tools/call "+handshake+"tools/call")
}

func TestAnEntrysRevisionIsTheOnlyOneTried(t *testing.T) {
	s := upstreamtest.New(t, upstreamtest.Stateless)
	cl := undetected(t, s.URL)
	cl.target.Server.Revision = "2025-06-18"
	cl.mustDetect()
	assert.Equal(t, transcript(s)+" ", handshake)
	assert.Equal(t, s.Requests()[0].Params.Text("protocolVersion"), "2025-06-18")
	assert.Equal(t, cl.target.Protocol.Outdated(cl.target.Server), false)
	assert.Equal(t, cl.target.Protocol.Outdated(new(config.Server)), true, "once the key is gone")

	cl.target.Server.Revision = "2026-07-28"
	assert.Contains(t, cl.detect().Error(), "the entry's revision is 2026-07-28")
}

func TestCookiesStayWithTheirSession(t *testing.T) {
	s, cl := stateful(t)
	s.Intercept(func(c *upstreamtest.Call) bool {
		if c.Method == "initialize" {
			assert.Equal(t, c.Header.Get("Cookie"), "", "at the start of a session")
			c.Writer.Header().Add("Set-Cookie", fmt.Sprintf("node=n%d; Path=/; HttpOnly", s.Count("initialize")))
		}
		return false
	})
	s.Handle(callTool, func(c *upstreamtest.Call) {
		if c.Tool() != "echo" {
			c.Writer.Header().Add("Set-Cookie", c.Tool())
		}
		cookies := assert.Must(http.ParseCookie(c.Header.Get("Cookie")))
		slices.SortFunc(cookies, func(a, b *http.Cookie) int { return strings.Compare(a.Name, b.Name) })
		c.Text(fmt.Sprint(cookies))
	})
	other := cl.as("acme/bot")
	assert.Equal(t, []string{cl.session(), other.session(), cl.instance().session()}, []string{"[node=n1]", "[node=n2]", "[node=n1]"})

	cl.text(toolCall("late=1", "{}"))
	assert.Equal(t, cl.instance().session(), "[late=1 node=n1]", "a new cookie")
	cl.StateTable.Reset()
	cl.text(toolCall("late=2", "{}"))
	assert.Equal(t, cl.session(), "[late=2 node=n1]", "a renewed cookie")
	assert.Equal(t, cl.StateTable.Reads()+cl.StateTable.Writes(), 0, "store operations")
	cl.Clock.Advance(2 * time.Minute)
	assert.Equal(t, []string{cl.session(), cl.instance().session()}, []string{"[late=2 node=n1]", "[late=2 node=n1]"})
	cl.text(toolCall("late=; Max-Age=0", "{}"))
	assert.Equal(t, []string{cl.session(), other.session()}, []string{"[node=n1]", "[node=n2]"})

	for _, item := range assert.OK(cl.StateTable.Query(t.Context(), store.Range{Partition: "session#notes"}))(t) {
		assert.NotContains(t, string(item.Value), "node")
	}
	s.Restart()
	assert.Equal(t, cl.session(), "[node=n3]")
	s.Reset()
	cl.endSessions(0)
	for _, request := range s.Requests(http.MethodDelete) {
		assert.Contains(t, request.Header.Get("Cookie"), "node=")
	}
}

func TestACompressedReplyIsReadWithinTheBound(t *testing.T) {
	s, cl := start(t, upstreamtest.Stateless)
	cl.target.Server.MaxResponseBytes = 4096
	for encoding, compress := range map[string]func(io.Writer) io.WriteCloser{
		"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
	} {
		for kind, frame := range map[string]string{"application/json": "%s", sse.ContentType: "data: %s\n\n"} {
			s.Handle(callTool, func(c *upstreamtest.Call) {
				assert.Equal(t, c.Header.Get("Accept-Encoding"), "identity")
				c.Writer.Header().Set("Content-Encoding", encoding)
				c.Writer.Header().Set("Content-Type", kind)
				w := compress(c.Writer)
				defer w.Close()
				text := strings.Repeat("a", assert.Must(strconv.Atoi(c.Tool())))
				fmt.Fprintf(w, frame, `{"id":`+string(c.ID)+`,"result":{"content":[{"text":"`+text+`"}]}}`)
			})
			assert.Equal(t, cl.text(toolCall("3", "{}")), "aaa", encoding, kind)
			assert.Equal(t, len(cl.reply(toolCall("1000000", "{}")).Truncated), 4096, encoding, kind)
		}
	}
	for _, encoding := range []string{"br", "deflate"} {
		s.Handle(callTool, func(c *upstreamtest.Call) { c.Writer.Header().Set("Content-Encoding", encoding); c.Send("plain") })
		assert.Contains(t, cl.fails(upstream.KindUnreadable, true).Error(), "ncoding")
	}
}

func TestAStrictServerIsToldOfAsMuchAsItTakes(t *testing.T) {
	for unknown, want := range map[string]string{`"form"`: `{"elicitation":{}}`, `"elicitation"`: `{}`} {
		s := upstreamtest.New(t, upstreamtest.Stateful)
		s.Handle("initialize", func(c *upstreamtest.Call) {
			if strings.Contains(string(c.Body), unknown) {
				c.Status(http.StatusBadRequest, "Unrecognized field")
				return
			}
			c.Default()
		})
		cl := undetected(t, s.URL)
		cl.target.Server.AllowElicitation = true
		request := echo()
		request.Capabilities = wire.Object{}.With("elicitation", []byte(`{"form":{}}`))
		cl.mustDetect().text(request)
		handshakes := s.Requests("initialize")
		assert.Equal(t, string(handshakes[len(handshakes)-1].Params.Get("capabilities")), want)
	}
}
