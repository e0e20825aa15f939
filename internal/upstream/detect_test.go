package upstream_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/upstreamtest"
)

func summary(p upstream.Protocol) string {
	return fmt.Sprint(p.Transport, " ", p.Revision, " ", p.Stateful)
}

func TestDetect(t *testing.T) {
	want := map[upstreamtest.Flavour]string{
		upstreamtest.Modern:    "streamable-http 2026-07-28 false",
		upstreamtest.Stateless: "streamable-http 2025-11-25 false",
		upstreamtest.Stateful:  "streamable-http 2025-11-25 true",
		upstreamtest.LegacySSE: "sse 2024-11-05 false",
	}
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		cl := undetected(t, s.URL).mustDetect()
		var stored upstream.Protocol
		assert.Equal(t, wire.Unmarshal(wire.MustMarshal(cl.target.Protocol), &stored), nil, "error")
		assert.Equal(t, summary(stored), want[s.Flavour], "protocol")
		assert.Equal(t, string(stored.Info), `{"name":"upstreamtest","version":"1.0.0"}`, "info")
		assert.Equal(t, stored.Advertises("tools") && !stored.Advertises("prompts"), true, "advertises tools, not prompts")
		if s.Flavour == upstreamtest.Stateful {
			assert.Equal(t, s.Sessions(), 0, "sessions left")
		}
		for _, initialize := range s.Requests("initialize") {
			assert.Equal(t, string(initialize.Params.Get("capabilities")),
				`{"extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}}`, "declared")
		}
	})
}

func TestDetectHonoursTheTransport(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		cl, legacy := undetected(t, s.URL), s.Flavour == upstreamtest.LegacySSE
		cl.target.Server.Transport = config.TransportStreamable
		assert.Equal(t, cl.detect() == nil, !legacy, "found over streamable HTTP")
		assert.Equal(t, s.Count(http.MethodGet), 0, "GETs")
		s.Reset()
		cl.target.Server.Transport = config.TransportSSE
		assert.Equal(t, cl.detect() == nil, legacy, "found over SSE")
		assert.Equal(t, s.Requests()[0].HTTPMethod, http.MethodGet, "first request")
	})
}

func TestDetectGetsPastAnyAnswerToDiscover(t *testing.T) {
	t.Parallel()
	s := upstreamtest.New(t, upstreamtest.Stateless)
	cl := undetected(t, s.URL)
	for name, handler := range map[string]func(*upstreamtest.Call){
		"500":            func(c *upstreamtest.Call) { c.Status(500, "") },
		"403":            func(c *upstreamtest.Call) { c.Status(403, "") },
		"202":            func(c *upstreamtest.Call) { c.Status(202, "") },
		"empty result":   func(c *upstreamtest.Call) { c.Reply("{}") },
		"older versions": func(c *upstreamtest.Call) { c.Reply(`{"supportedVersions":["2025-11-25"]}`) },
		"unsupported":    func(c *upstreamtest.Call) { c.Fail(wire.CodeUnsupportedRevision, "no") },
		"dropped":        (*upstreamtest.Call).Drop,
		"silence":        (*upstreamtest.Call).Hang,
	} {
		cl.target.Server.Timeout = config.Duration(6 * time.Second)
		s.Handle("server/discover", handler)
		assert.Equal(t, summary(cl.mustDetect().target.Protocol), "streamable-http 2025-11-25 false", name)
	}
}

func TestDetectAsksOnceMoreIfTheRefusedRevisionIsListed(t *testing.T) {
	for _, test := range []struct {
		supported      string
		refusals, asks int
		want           wire.Revision
	}{
		{"2026-07-28", 1, 2, wire.Revision20260728},
		{"2026-07-28", 9, 2, wire.Revision20251125},
		{"2025-11-25", 1, 1, wire.Revision20251125},
	} {
		s := upstreamtest.New(t, upstreamtest.Stateless)
		s.Handle("server/discover", func(c *upstreamtest.Call) {
			if s.Count("server/discover") > test.refusals {
				c.Reply(`{"supportedVersions":["2026-07-28"]}`)
				return
			}
			c.Status(http.StatusBadRequest, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":"no","data":{"supported":[%q]}}}`,
				c.ID, wire.CodeUnsupportedRevision, test.supported))
		})
		assert.Equal(t, undetected(t, s.URL).mustDetect().target.Protocol.Revision, test.want, "revision")
		assert.Equal(t, s.Count("server/discover"), test.asks, "asks")
	}
}

func TestDetectNegotiatesTheRevision(t *testing.T) {
	s := upstreamtest.New(t, upstreamtest.Stateful)
	cl := undetected(t, s.URL)
	speak := func(revision string) {
		s.Handle("initialize", func(c *upstreamtest.Call) {
			c.Reply(`{"protocolVersion":"` + revision + `","instructions":"Be kind."}`)
		})
	}
	speak("1999-01-01")
	_ = wantFailure(t, cl.detect(), upstream.KindProtocol, false)
	assert.Equal(t, s.Sessions(), 0, "sessions left")
	for _, revision := range []string{"2024-11-05", "2025-03-26", "2025-06-18"} {
		speak(revision)
		assert.Equal(t, cl.mustDetect().target.Protocol.Instructions, "Be kind.", "instructions")
		s.Reset()
		cl.as(revision).text(echo())
		assert.Equal(t, s.Requests(callTool)[0].Header.Get(wire.HeaderRevision), revision, "header")
	}
}

func TestDetectFindsLegacyServersHoweverTheyMeetAPost(t *testing.T) {
	s := upstreamtest.New(t, upstreamtest.LegacySSE)
	cl := undetected(t, s.URL)
	for name, handler := range map[string]func(*upstreamtest.Call){
		"404":      func(c *upstreamtest.Call) { c.Status(404, "Cannot POST /sse") },
		"403":      func(c *upstreamtest.Call) { c.Status(403, `{"message":"Missing Authentication Token"}`) },
		"501":      func(c *upstreamtest.Call) { c.Status(501, "") },
		"a stream": func(c *upstreamtest.Call) { c.Stream("event: endpoint\ndata: /messages\n\n"); c.Hang() },
	} {
		s.Intercept(func(c *upstreamtest.Call) bool {
			stray := c.HTTPMethod == http.MethodPost && c.Session == ""
			if stray {
				handler(c)
			}
			return stray
		})
		assert.Equal(t, cl.mustDetect().target.Protocol.Transport, config.TransportSSE, name)
	}
}

func TestDetectTellsAuthenticationFromMismatch(t *testing.T) {
	s := upstreamtest.New(t, upstreamtest.Modern)
	cl := undetected(t, s.URL)
	for _, tc := range []struct {
		post, get int
		kind      upstream.Kind
		requests  int
		says      string
	}{
		{401, 401, upstream.KindAuth, 1, "check the server's credential"},
		{403, 405, upstream.KindAuth, 3, "HTTP 403"},
		{405, 401, upstream.KindAuth, 3, "HTTP 401"},
		{429, 429, upstream.KindStatus, 1, "HTTP 429"},
		{503, 503, upstream.KindStatus, 2, "HTTP 503"},
		{404, 404, upstream.KindStatus, 3, "check the URL"},
		{200, 200, upstream.KindUnreadable, 3, "check the URL"},
	} {
		s.Reset()
		s.Intercept(func(c *upstreamtest.Call) bool {
			c.Status(map[string]int{http.MethodPost: tc.post, http.MethodGet: tc.get}[c.HTTPMethod], "<html>")
			return true
		})
		if failure := wantFailure(t, cl.detect(), tc.kind, false); !strings.Contains(failure.Error(), tc.says) {
			t.Errorf("%q does not say %q", failure, tc.says)
		}
		assert.Equal(t, s.Count(), tc.requests, fmt.Sprint("requests after ", tc.post))
	}
}

func TestListFollowsPagesBeyondTheResponseBound(t *testing.T) {
	tools := make([]string, 7)
	for i := range tools {
		tools[i] = fmt.Sprintf(`{"name":"t%d","inputSchema":{"maximum":9007199254740993,"title":"\ud800"}}`, i)
	}
	upstreamtest.Each(t, func(t *testing.T, s *upstreamtest.Server) {
		s.SetTools(tools...)
		s.SetPageSize(3)
		cl := connect(t, s)
		cl.target.Server.MaxResponseBytes = 10
		got, err := cl.tools(7)
		assert.Equal(t, err, nil, "error")
		assert.Equal(t, string(wire.Array(got)), "["+strings.Join(tools, ",")+"]", "tools")
		assert.Equal(t, s.Count(wire.MethodListTools), 3, "pages")
		assert.Equal(t, s.Count("initialize") <= 1, true, "one handshake at most")

		_, err = cl.tools(6)
		_ = wantFailure(t, err, upstream.KindUnreadable, false)

		_, err = cl.client.List(t.Context(), cl.target, wire.MethodListPrompts, "prompts", 0)
		var cause *wire.Error
		assert.Equal(t, wantFailure(t, err, upstream.KindProtocol, false).CountsForBreaker(), false, "counts")
		assert.Equal(t, errors.As(err, &cause) && cause.Code == wire.CodeMethodNotFound, true, "method not found")
	})
}

func TestListCursors(t *testing.T) {
	for _, tc := range []struct {
		name    string
		flavour upstreamtest.Flavour
		pages   map[string]string // by the raw cursor
		want    string
	}{
		{"stuck", upstreamtest.Stateless, map[string]string{"": `[1,1],"nextCursor":"a"`, `"a"`: `[1,1],"nextCursor":"a"`}, "[1,1]"},
		{"a cycle", upstreamtest.Stateless, map[string]string{"": `[1],"nextCursor":"a"`, `"a"`: `[2],"nextCursor":"b"`, `"b"`: `[3],"nextCursor":"a"`}, "[1,2,3]"},
		{"an empty page", upstreamtest.Stateless, map[string]string{"": `[],"nextCursor":"a"`, `"a"`: `[1],"nextCursor":null`}, "[1]"},
		{"null", upstreamtest.Stateless, map[string]string{"": `null`}, "[]"},
		{"empty ends", upstreamtest.Stateless, map[string]string{"": `[1],"nextCursor":""`}, "[1]"},
		{"empty goes on", upstreamtest.Modern, map[string]string{"": `[1],"nextCursor":""`, `""`: `[2]`}, "[1,2]"},
	} {
		s, cl := start(t, tc.flavour)
		s.Handle(wire.MethodListTools, func(c *upstreamtest.Call) {
			c.Reply(`{"tools":` + tc.pages[string(c.Params.Get("cursor"))] + `}`)
		})
		got, err := cl.tools(0)
		assert.Equal(t, fmt.Sprint(string(wire.Array(got)), " ", err), tc.want+" <nil>", tc.name)
		assert.Equal(t, s.Count(), len(tc.pages), tc.name+": pages")
	}
}

func TestListIsBounded(t *testing.T) {
	t.Parallel()
	s, cl := start(t, upstreamtest.Stateless)
	for says, members := range map[string]string{
		"pages":        `"tools":[]`,
		"no \"tools\"": `"items":[]`,
		"array":        `"tools":{}`,
	} {
		s.Handle(wire.MethodListTools, func(c *upstreamtest.Call) {
			c.Send(`{"id":` + string(c.ID) + `,"result":{"nextCursor":"` + string(c.ID) + `",` + members + `}}`)
		})
		_, err := cl.tools(0)
		if !strings.Contains(wantFailure(t, err, upstream.KindUnreadable, false).Error(), says) {
			t.Errorf("%q does not say %q", err, says)
		}
	}
}

func TestListBytesAreBoundedOverAllPages(t *testing.T) {
	s, cl := start(t, upstreamtest.Stateless)
	const first = 200_000
	s.Handle(wire.MethodListTools, func(c *upstreamtest.Call) {
		if c.Params.Get("cursor") == nil {
			c.Reply(`{"nextCursor":"a","tools":["` + strings.Repeat("x", first) + `"]}`)
			return
		}
		c.Send("{" + strings.Repeat("x", upstream.MaxListBytes-first/2))
	})
	_, err := cl.tools(0)
	assert.Equal(t, fmt.Sprint(err), "tools/list: the list is larger than 32 MiB", "error")
}
