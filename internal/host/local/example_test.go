package local_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func TestTheBurpExampleDoesWhatItSays(t *testing.T) {
	page, err := os.ReadFile("../../../docs/burp.md")
	assert.NoError(t, err)
	type probe struct {
		Content  string `json:"content"`
		Hostname string `json:"targetHostname"`
		Port     int    `json:"targetPort"`
	}
	var probes atomic.Int32
	burp := mcp.NewServer(&mcp.Implementation{Name: "stand-in"}, nil)
	mcp.AddTool(burp, &mcp.Tool{Name: "send_http1_request"}, func(context.Context, *mcp.CallToolRequest, probe) (*mcp.CallToolResult, any, error) {
		probes.Add(1)
		return &mcp.CallToolResult{}, nil, nil
	})
	for _, name := range []string{"get_proxy_http_history", "get_scanner_issues", "set_project_options"} {
		mcp.AddTool(burp, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{}, nil, nil
		})
	}
	upstream := httptest.NewServer(mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return burp }, nil))
	defer upstream.Close()

	g := gatetest.New(t)
	file := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(page)[1]
	g.Apply("%s", strings.Replace(string(file), "http://127.0.0.1:9876", upstream.URL, 1))
	triage, prober := g.Client("triage"), g.Client("prober")
	send := func(c gatetest.Client, host string, port int) gatetest.Reply {
		return c.Call("burp__send_http1_request", fmt.Sprintf(`{"content":"GET / HTTP/1.1","targetHostname":%q,"targetPort":%d}`, host, port))
	}

	triage.Call("burp__get_scanner_issues", "").Want(t, "ok")
	send(triage, "staging.example.com", 443).Want(t, "read_only")
	prober.Call("burp__set_project_options", "").Want(t, "-32602")
	send(prober, "staging.example.com.evil.test", 443).Want(t, "out_of_scope")
	send(prober, "staging.example.com", 22).Want(t, "policy_denied")
	asked := send(prober, "staging.example.com", 443).Want(t, "approval_required")
	g.Decide(asked.Refusal().Text("approval"), true, "")
	send(prober, "staging.example.com", 443).Want(t, "ok")
	send(prober, "staging.example.com", 443).Want(t, "approval_required")
	if got := probes.Load(); got != 1 {
		t.Errorf("%d probes were sent, want 1", got)
	}
}
