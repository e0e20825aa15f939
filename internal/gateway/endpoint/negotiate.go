package endpoint

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"mcpgate/internal/gateway"
	"mcpgate/internal/mcp/wire"
)

// negotiate settles the request's revision. From 2026-07-28 on, the body states
// it too, and the headers must agree with the body.
func negotiate(r *gateway.Request, header http.Header, meta wire.Object) *wire.Error {
	sent, stated := wire.Revision(header.Get(wire.HeaderRevision)), wire.Revision(meta.Text(wire.MetaRevision))
	if stated != "" && stated != sent {
		return wire.HeaderMismatch("MCP-Protocol-Version", "the version in _meta")
	}
	r.Revision = cmp.Or(sent, wire.Revision20250326) // which had no such header
	if r.Method == methodInitialize && stated == "" {
		r.Revision = wire.Revision20251125 // The handshake's own params decide.
	}
	if !slices.Contains(wire.ClientRevisions, r.Revision) {
		failure := wire.Errorf(wire.CodeUnsupportedRevision, "Unsupported protocol version")
		failure.Data = wire.Object{
			{Name: "supported", Value: wire.MustMarshal(wire.ClientRevisions)},
			{Name: "requested", Value: wire.Quote(string(sent))},
		}.JSON()
		return failure
	}
	if !r.Revision.Modern() {
		return nil
	}

	if stated == "" || meta.Get(wire.MetaCapabilities).Kind() != '{' {
		return wire.Errorf(wire.CodeInvalidParams, "_meta must hold %s and %s", wire.MetaRevision, wire.MetaCapabilities)
	}
	if !mirrors(header, wire.HeaderMethod, r.Method) {
		return wire.HeaderMismatch(wire.HeaderMethod, "the method")
	}
	field := ""
	switch r.Method {
	case wire.MethodCallTool, wire.MethodGetPrompt:
		field = "name"
	case wire.MethodReadResource:
		field = "uri"
	}
	if field != "" && !mirrors(header, wire.HeaderName, r.Params.Text(field)) {
		return wire.HeaderMismatch(wire.HeaderName, "params."+field)
	}
	r.Header = header
	if meta.Get(wire.MetaLogLevel) != nil {
		return gateway.CheckLogLevel(meta.Text(wire.MetaLogLevel))
	}
	return nil
}

func mirrors(header http.Header, name, want string) bool {
	values := header[name]
	if len(values) != 1 {
		return false
	}
	got, ok := wire.DecodeHeader(values[0])
	return ok && got == want
}

const maxLabel = 128

var traceparent = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)

// readLabels takes the run, flow, task and subtask from the headers, or else from _meta.
// The header wins: whoever set up the client outranks the model that drives it.
func readLabels(r *gateway.Request, header http.Header, meta wire.Object) *wire.Error {
	for _, label := range [...]struct {
		header, key string
		into        *string
	}{
		{"Mcpgate-Run", gateway.MetaPrefix + "run", &r.Run},
		{"Mcpgate-Flow", gateway.MetaPrefix + "flow", &r.Flow},
		{"Mcpgate-Task", gateway.MetaPrefix + "task", &r.Task},
		{"Mcpgate-Subtask", gateway.MetaPrefix + "subtask", &r.Subtask},
	} {
		text, ok := header.Get(label.header), true
		if value := meta.Get(label.key); text == "" && value.Kind() == '0' {
			text = string(value)
		} else if text == "" && value != nil && value.Kind() != 'n' {
			text, ok = wire.Unquote(value)
		}
		// Dropping a bad run name would drop its fence with it.
		if !ok || len(text) > maxLabel || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
			return wire.Errorf(wire.CodeInvalidParams, "%s (or _meta %s) must be text of at most %d bytes, without control characters", label.header, label.key, maxLabel)
		}
		*label.into = text
	}

	wishes := header["Mcpgate-Read-Only"]
	if value := meta.Get(gateway.MetaPrefix + "read-only"); value != nil && value.Kind() != 'n' {
		wishes = append(slices.Clip(wishes), strings.Trim(string(value), `"`))
	}
	for _, value := range wishes {
		switch strings.ToLower(value) {
		case "true", "1":
			r.ReadOnly = true
		case "false", "0":
		default:
			return wire.Errorf(wire.CodeInvalidParams, "Mcpgate-Read-Only (or _meta %sread-only) must be true or false", gateway.MetaPrefix)
		}
	}

	if parent := cmp.Or(meta.Text("traceparent"), header.Get("Traceparent")); parent != "" && traceparent.MatchString(parent) {
		const longestState = 512
		r.Traceparent = parent
		if state := cmp.Or(meta.Text("tracestate"), strings.Join(header["Tracestate"], ",")); len(state) <= longestState && wire.EncodeHeader(state) == state {
			r.Tracestate = state
		}
	}
	return nil
}
