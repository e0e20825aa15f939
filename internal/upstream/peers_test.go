package upstream_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream"
)

// A peer is a server from the official SDK, which shares no code with the client.
type peer struct {
	*targetClient
	server *mcp.Server
}

func (p peer) tool(name string, run func(context.Context, *mcp.CallToolRequest) string) {
	p.server.AddTool(&mcp.Tool{Name: name, InputSchema: jsontext.Value(`{"type":"object"}`)},
		func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: run(ctx, request)}}}, nil
		})
}

// newPeer serves legacy SSE if options is nil.
func newPeer(t *testing.T, revisions []string, options *mcp.StreamableHTTPOptions) peer {
	server := mcp.NewServer(&mcp.Implementation{Name: "peer", Version: "1"}, &mcp.ServerOptions{PageSize: 2, SupportedProtocolVersions: revisions})
	get := func(*http.Request) *mcp.Server { return server }
	var handler http.Handler = mcp.NewSSEHandler(get, nil)
	if options != nil {
		handler = mcp.NewStreamableHTTPHandler(get, options)
	}
	listener := httptest.NewServer(handler)
	t.Cleanup(listener.Close)
	p := peer{undetected(t, listener.URL), server}
	p.tool("echo", func(_ context.Context, request *mcp.CallToolRequest) string { return string(request.Params.Arguments) })
	p.mustDetect()
	return p
}

func TestOfficialServers(t *testing.T) {
	for name, tc := range map[string]struct {
		revisions []string
		options   *mcp.StreamableHTTPOptions
		want      string
	}{
		"2026":           {nil, &mcp.StreamableHTTPOptions{Stateless: true}, "streamable-http 2026-07-28 false"},
		"2026 JSON":      {nil, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}, "streamable-http 2026-07-28 false"},
		"stateless":      {[]string{"2025-06-18"}, &mcp.StreamableHTTPOptions{Stateless: true}, "streamable-http 2025-06-18 false"},
		"stateful":       {nil, &mcp.StreamableHTTPOptions{}, "streamable-http 2025-11-25 true"},
		"stateful, JSON": {[]string{"2025-03-26"}, &mcp.StreamableHTTPOptions{JSONResponse: true}, "streamable-http 2025-03-26 true"},
		"SSE":            {nil, nil, "sse 2025-11-25 false"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPeer(t, tc.revisions, tc.options)
			assert.Equal(t, summary(p.target.Protocol), tc.want, "protocol")
			assert.Equal(t, p.text(toolCall("echo", `{"n":9007199254740993}`)), `{"n":9007199254740993}`, "echo")
			assert.Equal(t, p.reply(toolCall("absent", "{}")).Error.Code, wire.CodeInvalidParams, "unknown tool")

			p.tool("report", func(ctx context.Context, request *mcp.CallToolRequest) string {
				return fmt.Sprint(
					request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: request.Params.GetProgressToken(), Progress: 1}),
					request.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "error", Data: "hello"})) //nolint:staticcheck // Upstreams still log.
			})
			p.tool("third", func(context.Context, *mcp.CallToolRequest) string { return "" })
			tools, err := p.tools(0)
			assert.Equal(t, fmt.Sprint(len(tools), err), "3 <nil>", "tools")
			if tc.options != nil && tc.options.JSONResponse {
				return
			}

			var heard []string
			request := toolCall("report", "{}")
			request.Params = request.Params.With("_meta", jsontext.Value(`{"progressToken":"p"}`))
			request.LogLevel, request.Notify = "info", func(method string, _ wire.Object, _ bool) { heard = append(heard, method) }
			p.text(request)
			assert.Equal(t, fmt.Sprint(heard), "[notifications/progress notifications/message]", "heard")
		})
	}
}

func TestOfficialServersWithSessions(t *testing.T) {
	for name, options := range map[string]*mcp.StreamableHTTPOptions{"stateful": {}, "SSE": nil} {
		t.Run(name, func(t *testing.T) {
			p := newPeer(t, nil, options)
			p.tool("ask", func(ctx context.Context, request *mcp.CallToolRequest) string {
				_, err := request.Session.CreateMessage(ctx, &mcp.CreateMessageParams{}) //nolint:staticcheck // Older upstreams still ask.
				return fmt.Sprint(request.Session.Ping(ctx, nil), err != nil)
			})
			reply := p.reply(toolCall("ask", "{}"))
			assert.Equal(t, textOf(t, reply), "<nil> true", "ping's error, and whether sampling failed")

			ctx, cancel := context.WithCancel(t.Context())
			stopped := make(chan struct{})
			p.tool("wait", func(ctx context.Context, _ *mcp.CallToolRequest) string {
				cancel()
				<-ctx.Done()
				close(stopped)
				return ""
			})
			_, err := p.client.Send(ctx, p.target, toolCall("wait", "{}"))
			_ = wantFailure(t, err, upstream.KindCancelled, true)
			<-stopped

			for session := range p.server.Sessions() {
				session.Close()
			}
			assert.Equal(t, p.text(echo()), `{"n":1}`, "after the server ends its sessions")
		})
	}
}

func TestOfficialServerIsResumed(t *testing.T) {
	p := newPeer(t, nil, &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)})
	p.tool("poll", func(_ context.Context, request *mcp.CallToolRequest) string {
		request.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: 20 * time.Millisecond})
		return "resumed"
	})
	assert.Equal(t, p.text(toolCall("poll", "{}")), "resumed", "text")
}
