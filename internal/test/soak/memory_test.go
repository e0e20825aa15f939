package soak

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// maxRequestHeap leaves 128 MB room for the 40 that an idle `serve` holds.
const maxRequestHeap = 88_000_000

// A heavyCall fills a request: # stands for as many items as fit, in each of which % is another short name.
type heavyCall struct{ tool, arguments, item, outcome string }

var heavyCalls = map[string]heavyCall{
	"tiny objects":          {"s__any", `{"a":[#]}`, `{"":0}`, "ok"},
	"nested arrays":         {"s__any", `{"a":[#]}`, strings.Repeat("[", 100) + strings.Repeat("]", 100), "ok"},
	"names":                 {"s__any", `{#}`, `"%":0`, "ok"},
	"secrets":               {"s__any", `{"a":[#]}`, `{"pwd":"%"}`, "ok"},
	"two million faults":    {"s__strict", `{"nulls":[#]}`, `0`, "invalid_arguments"},
	"unique items":          {"s__strict", `{"unique":[#]}`, `"%"`, "ok"},
	"a pattern":             {"s__strict", `{"text":"#"}`, `a`, "ok"},
	"corrected names":       {"l__typed", `{#}`, `"%":"1"`, "ok"},
	"corrections that grow": {"l__typed", `{"flags":[#]}`, `0`, "too_large"},
	"JSON in strings":       {"l__typed", `{"lists":[#]}`, `"[` + strings.Repeat("{},", 300_000) + `0]"`, "ok"},
	"a rule":                {"s__ruled", `{"a":[#]}`, `{"%":0}`, "ok"},
	"paths":                 {"s__files", `{"a":[#]}`, `"a"`, "too_large"},
	"an approval":           {"s__drop", `{#}`, `"%":0`, "too_large"},
	"a workflow":            {"mcpgate__once", `{"a":{#}}`, `"%":0`, "ok"},
	"a repeated input":      {"mcpgate__often", `{"a":"#"}`, `a`, "too_large"},
	"the broker":            {"call_mcp_tool", `{"server":"s","tool":"any","arguments":{#}}`, `"%":0`, "too_large"},
	"names beside a call":   {"s__any", `{},"_meta":{#}`, `"%":0`, "-32600"},
}

func (c heavyCall) body() []byte {
	before, after, _ := strings.Cut(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"`+c.tool+`","arguments":`+c.arguments+"}}", "#")
	body := append(make([]byte, 0, 4*mebibyte), before...)
	start, end, named := strings.Cut(c.item, "%")
	for i := int64(0); len(body)+len(c.item) < 4*mebibyte-1000; i++ {
		if body = append(body, start...); named {
			body = append(strconv.AppendInt(body, i, 36), end...)
		}
		body = append(body, ',')
	}
	return append(body[:len(body)-1], after...)
}

// TestMemoryOfOneRequest serves each call in a process of its own, whose collector stops the
// world. The most that its heap ever held then does not depend on how busy the machine is.
func TestMemoryOfOneRequest(t *testing.T) {
	if name := os.Getenv("HEAVY_CALL"); name != "" {
		serveHeavyCall(t, heavyCalls[name], os.Getenv("HEAVY_UPSTREAM"))
		return
	}
	s := upstreamtest.New(t, upstreamtest.Stateless)
	s.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) { c.Text("done") })
	s.SetTools(append(gatetest.Tools("ruled", "files", "drop"),
		`{"name":"any","inputSchema":{"type":"object","additionalProperties":{"$ref":"#/$defs/v"},"$defs":{"v":{"anyOf":[
			{"type":["integer","string"],"minimum":0},{"type":"array","items":{"$ref":"#/$defs/v"}},{"$ref":"#"}]}}}}`,
		`{"name":"typed","inputSchema":{"type":"object","additionalProperties":{"type":"integer"},"properties":{
			"flags":{"items":{"type":"boolean"}},"lists":{"items":{"type":"array"}}}}}`,
		`{"name":"strict","inputSchema":{"type":"object","properties":{
			"nulls":{"items":{"type":"null"}},"unique":{"uniqueItems":true},"text":{"pattern":"^(a|,)*$"}}}}`)...)
	for name := range heavyCalls {
		t.Run(name, func(t *testing.T) {
			defer s.Reset()
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestMemoryOfOneRequest$", "-test.v")
			child.Env = append(os.Environ(), "HEAVY_CALL="+name, "HEAVY_UPSTREAM="+s.URL, "GODEBUG=gcstoptheworld=2", "GOGC=100", "GOMAXPROCS=1")
			output, err := child.CombinedOutput()
			if t.Logf("%s", output); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func serveHeavyCall(t *testing.T, c heavyCall, upstream string) {
	g := gatetest.New(t)
	g.Apply(`
servers:
  - id: s
    url: &url %q
    network: private
    enabled: true
    timeout: 5m
    allow_tools: [any, strict, ruled, files, drop]
    sandbox: {root: "/srv/files/of/{tenant}"}
    tools: {any: {effect: write}, strict: {effect: write}, ruled: {effect: write}, files: {effect: write, paths: [a]}, drop: {effect: destructive}}
  - {id: l, url: *url, network: private, enabled: true, timeout: 5m, allow_tools: [typed], check_arguments: lenient}
tenants: [{id: acme, allow_servers: [s, l]}]
agents: [{id: bot, tenant: acme}]
rules: [{id: r, cedar: 'forbid (principal, action, resource == Tool::"s__ruled") when { context.arguments.a.contains(1) };'}]
workflows:
  - {id: once, input_schema: &input {type: object, properties: {a: {}}}, steps: [{id: a, tool: s__any, arguments: {a: "{{input.a}}"}}]}
  - {id: often, input_schema: *input, steps: [{id: a, tool: s__any, arguments: {a: "%s"}}]}`, upstream, strings.Repeat("{{input.a}}", 20))
	path := "/mcp"
	if c.tool == "call_mcp_tool" {
		path = "/mcp/broker"
	}
	request, response := httptest.NewRequest(http.MethodPost, g.URL+path, bytes.NewReader(c.body())), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+g.Client("bot").Key)
	g.Handler().ServeHTTP(response, request)

	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	if t.Logf("%d MB", stats.HeapSys/1e6); stats.HeapSys > maxRequestHeap {
		t.Errorf("that is over the %d MB allowed", maxRequestHeap/1_000_000)
	}
	reply := gatetest.Reply{Message: assert.OK(wire.ParseReply(response.Body.Bytes()))(t), Status: response.Code}
	assert.Equal(t, reply.Outcome(), c.outcome, fmt.Sprintf("the outcome in %.300s", response.Body))
}
