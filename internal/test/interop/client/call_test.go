//go:build interop

package client_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/test/interop"
)

const threeServers = `
servers:
  - id: http
    url: %s/mcp
    network: private
    enabled: true
    allow_tools: [echo, get-structured-content, get-tiny-image]
  - {id: sse, url: "%s/sse", network: private, enabled: true, allow_tools: [get-sum]}
  - {id: modern, url: "%s", network: private, enabled: true, allow_tools: [test_x_mcp_header, test_error_handling]}
tenants:
  - {id: acme, allow_servers: [http, sse, modern]}
`

// An errand is a call, and what must come of it.
type errand struct {
	tool, arguments, outcome string
	answered                 func(result) bool
}

// The first three reach a server each.
var errands = []errand{
	{"http__echo", `{"message":"héllo, 世界"}`, "ok", says("Echo: héllo, 世界")},
	{"sse__get-sum", `{"a":2,"b":40.5}`, "ok", says("42.5")},
	{"modern__test_x_mcp_header", `{"region":"eu-west-1"}`, "ok", says("eu-west-1")},
	{"http__get-structured-content", `{"location":"Chicago"}`, "ok", func(r result) bool { return strings.Contains(string(r.StructuredContent), `"humidity"`) }},
	{"http__get-tiny-image", `{}`, "ok", func(r result) bool {
		const png = "iVBORw0KGgo"
		return len(r.Content) > 1 && r.Content[1].MimeType == "image/png" && strings.HasPrefix(r.Content[1].Data, png)
	}},
	{"modern__test_error_handling", `{}`, "tool_error", says("intentionally")},
	// A refusal must get past a client that checks results against the tool's output schema.
	{"http__get-structured-content", `{"location":7}`, "invalid_arguments", says("location")},
}

func says(text string) func(result) bool {
	return func(r result) bool { return len(r.Content) > 0 && strings.Contains(r.Content[0].Text, text) }
}

func TestClientsListAndCall(t *testing.T) {
	t.Parallel()
	configuration := fmt.Sprintf(threeServers, interop.Everything(t, "streamableHttp"), interop.Everything(t, "sse"), interop.GoServer(t, true))
	gateway := interop.Serve(t, interop.FreeAddress(t), configuration)
	check := func(t *testing.T, errands []errand, client func(job) report) {
		agent := strings.ToLower(strings.NewReplacer("/", ".", "_", "-").Replace(t.Name()))
		interop.Run(t, gateway.Command(t, "agents", "add", agent, "--tenant", "acme"))
		key := printed[struct{ Secret string }](t, gateway.Command(t, "keys", "create", agent, "--json"))
		j := job{URL: gateway.URL + "/mcp", Key: key.Secret}
		var records []interop.Record
		for _, e := range errands {
			j.Calls = append(j.Calls, call{e.tool, json.RawMessage(e.arguments)})
			records = append(records, interop.Record{Tenant: "acme", Agent: agent, Tool: e.tool, Outcome: e.outcome})
		}
		seen := client(j)
		checkTools(t, seen)
		for i, e := range errands {
			if got := seen.Results[i]; got.IsError != (e.outcome != "ok") || !e.answered(got) {
				t.Fatalf("%s %s gave %+v", e.tool, e.arguments, got)
			}
		}
		gateway.AwaitRecords(t, records...)
	}
	for _, s := range sdks {
		t.Run(s.String(), func(t *testing.T) { check(t, errands, func(j job) report { return s.run(t, j) }) })
	}
	for era := range revisions {
		// The Inspector takes a process for each request.
		t.Run("Inspector "+era, func(t *testing.T) { check(t, errands[:3], func(j job) report { return inspect(t, era, j) }) })
	}
}

func checkTools(t *testing.T, seen report) {
	t.Helper()
	var got, want []string
	for _, tool := range seen.Tools {
		if !strings.HasPrefix(tool.Name, "mcpgate__") {
			got = append(got, tool.Name)
		}
	}
	for _, e := range errands {
		want = append(want, e.tool)
	}
	slices.Sort(got)
	slices.Sort(want)
	if want = slices.Compact(want); !slices.Equal(got, want) {
		t.Errorf("listed %q, want %q", got, want)
	}
}

func inspect(t *testing.T, era string, j job) report {
	common := []string{"--cli", j.URL, "--transport", "http", "--protocol-era", era, "--header", "Authorization: Bearer " + j.Key, "--method"}
	seen := printed[report](t, interop.Command(t, "mcp-inspector", append(common, "tools/list")...))
	for _, c := range j.Calls {
		args := append(common, "tools/call", "--tool-name", c.Name, "--tool-args-json", string(c.Arguments))
		seen.Results = append(seen.Results, printed[result](t, interop.Command(t, "mcp-inspector", args...)))
	}
	return seen
}
