package endpoint

import (
	"net/http"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"mcpgate/internal/gateway"
	"mcpgate/internal/mcp/wire"
)

func FuzzLabelsAndTraces(f *testing.F) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	f.Add("", parent, "a=b", []byte(`{"mcpgate/run":7,"mcpgate/read-only":"true"}`))
	f.Add("nightly", "", "", []byte(`{"mcpgate/run":"r","traceparent":"`+parent+`","tracestate":"a=b\n"}`))
	f.Fuzz(func(t *testing.T, run, parent, state string, raw []byte) {
		var r gateway.Request
		meta, _ := wire.ParseObject(raw)
		if readLabels(&r, http.Header{"Mcpgate-Run": {run}, "Traceparent": {parent}, "Tracestate": {state}}, meta) != nil {
			return
		}
		// A run that was dropped would take its fence with it.
		if named := run + meta.Text("mcpgate/run"); !strings.HasPrefix(named, r.Run) && meta.Get("mcpgate/run").Kind() != '0' ||
			run != "" && r.Run != run || named != "" && r.Run == "" || len(r.Run) > maxLabel || strings.ContainsFunc(r.Run, unicode.IsControl) {
			t.Fatalf("%q and %s name the run %q", run, raw, r.Run)
		}
		// Both go to an upstream as headers.
		if trace := r.Trace; len(trace.Traceparent)%55 != 0 || strings.Trim(trace.Traceparent, "0123456789abcdef-") != "" ||
			!httpguts.ValidHeaderFieldValue(trace.Tracestate) || trace.Traceparent == "" && trace.Tracestate != "" {
			t.Fatalf("the trace is %q", trace)
		}
	})
}
