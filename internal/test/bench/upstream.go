package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"mcpgate/internal/mcp/wire"
)

// A benchCase is one request, and a text that only a good answer to it holds.
type benchCase struct{ name, tool, want string }

const (
	toolCount   = 100
	largeBytes  = 100 << 10
	lastWords   = "the end"
	readingTool = "get_issue"
	writingTool = "save_issue"
)

var cases = []benchCase{
	{name: "Small declared read", tool: readingTool, want: lastWords},
	{name: "100 KB result", tool: "get_file", want: lastWords},
	{name: "List of 100 tools", want: fillerName(toolCount - 1)},
	{name: "Small write", tool: writingTool, want: lastWords},
	{name: "100 KB of structured JSON", tool: "list_issues", want: lastWords},
}

const (
	arguments   = `{"repository":"acme/widgets","number":1347,"labels":["bug","triage"]}`
	inputSchema = `{"type":"object","required":["repository","number"],"additionalProperties":false,"properties":{` +
		`"repository":{"type":"string","maxLength":140,"description":"The repository, as owner/name."},` +
		`"number":{"type":"integer","minimum":1,"description":"The issue's number."},` +
		`"labels":{"type":"array","items":{"type":"string"},"description":"Only with all of these labels."}}}`
)

func fillerName(i int) string { return fmt.Sprintf("get_report_%03d", i) }

// results are what each tool answers.
func results() map[string]string {
	text := func(s string) string {
		return `"content":[{"type":"text","text":` + string(wire.Quote(s+lastWords)) + `}]`
	}
	const line = "The \"widget\" service restarted at 09:41, and drained its queue of 1,204 jobs.\n"
	var rows []string
	for size := 0; size < largeBytes; size += len(rows[len(rows)-1]) {
		rows = append(rows, fmt.Sprintf(`{"number":%d,"title":"Widgets are slow to load","open":true,"labels":["bug","triage"],"score":0.75}`, len(rows)))
	}
	all := map[string]string{
		readingTool:   "{" + text("Widgets are slow to load: ") + "}",
		"get_file":    "{" + text(strings.Repeat(line, largeBytes/len(line))) + "}",
		writingTool:   "{" + text("Saved: ") + "}",
		"list_issues": "{" + text("See the rows: ") + `,"structuredContent":{"issues":[` + strings.Join(rows, ",") + `]}}`,
	}
	for i := len(all); i < toolCount; i++ {
		all[fillerName(i)] = all[readingTool]
	}
	return all
}

// newUpstream returns a stateless server whose answers are ready-made. A slower
// one would add the same time to every column, and so flatter every ratio.
func newUpstream() http.Handler {
	calls := results()
	var tools []string
	for _, name := range slices.Sorted(maps.Keys(calls)) {
		tools = append(tools, fmt.Sprintf(`{"name":%q,"description":"Work with the issues and reports of one repository.","inputSchema":%s}`, name, inputSchema))
	}
	methods := map[string]string{
		"initialize":         `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"bench","version":"1"}}`,
		"ping":               "{}",
		wire.MethodListTools: `{"tools":[` + strings.Join(tools, ",") + `]}`,
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct{ Name string }
		}
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusMethodNotAllowed)
			return
		}
		if request.ID == nil {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		start, answer := `,"result":`, cmp.Or(methods[request.Method], calls[request.Params.Name])
		if answer == "" {
			start, answer = `,"error":`, `{"code":-32601,"message":"Method not found"}`
		}
		start = `{"jsonrpc":"2.0","id":` + string(request.ID) + start
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(start)+len(answer)+1))
		_, _ = io.WriteString(w, start+answer+"}") // The caller checks what it got.
	})
}
