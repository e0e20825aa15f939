// Package broker stands three tools in for a whole catalog, so that a small
// model can search for a tool, read its schema and call it.
package broker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway"
	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
)

// A Broker serves tools/list and tools/call for /mcp/broker.
type Broker struct {
	Gateway *gateway.Gateway
}

const (
	toolList   = "list_mcp_tools"
	toolSchema = "mcp_tool_schema"
	toolCall   = "call_mcp_tool"

	namesTool = `"server":{"type":"string"},"tool":{"type":"string"}`
)

// Tools returns the result of tools/list. It reads no catalog, and grows only with the number of servers.
func (b *Broker) Tools(r *gateway.Request) wire.Object {
	var names []string
	access := r.Access()
	for _, server := range r.Servers() {
		if slices.ContainsFunc(server.AllowTools, func(tool string) bool { return access.Lists(server, tool) }) {
			names = append(names, server.ID)
		}
	}
	if slices.ContainsFunc(r.Snapshot.View.Workflows, func(w config.Workflow) bool { return access.ListsWorkflow(&w) }) {
		names = append(names, config.Self)
	}
	if len(names) == 0 {
		names = []string{"none"}
	}
	define := func(name, description, properties, required string, readOnly bool) jsontext.Value {
		tool := wire.Object{
			{Name: "name", Value: wire.Quote(name)},
			{Name: "description", Value: wire.Quote(description)},
			{Name: "inputSchema", Value: jsontext.Value(`{"type":"object","properties":{` + properties + `}` + required + `}`)},
		}
		if readOnly {
			tool = tool.With("annotations", jsontext.Value(`{"readOnlyHint":true}`))
		}
		return tool.JSON()
	}
	const needsTool = `,"required":["server","tool"]`
	tools := []jsontext.Value{
		define(toolList, "Find tools, best match first. Servers: "+strings.Join(names, ", ")+".",
			`"server":{"type":"string"},"query":{"type":"string","description":"What you want to do, in a few words."},`+
				`"offset":{"type":"integer","minimum":0,"description":"The last next_offset."}`, "", true),
		define(toolSchema, "Get a tool's input schema before you call it.", namesTool, needsTool, true),
		define(toolCall, "Call a tool, with arguments that fit its schema.", namesTool+`,"arguments":{"type":"object"}`, needsTool, false),
	}
	return r.Cacheable(wire.Object{{Name: "tools", Value: wire.Array(tools)}}, 0)
}

// Call serves tools/call, as gateway.Gateway.Call does.
func (b *Broker) Call(ctx context.Context, r *gateway.Request, deliver func(*gateway.Answer)) {
	b.Prefetch(ctx, r)
	request, err := b.route(ctx, r)
	if err != nil {
		request = answeredBy(r, func(context.Context) (wire.Object, error) { return nil, err })
	}
	b.Gateway.Call(ctx, request, deliver)
}

// Prefetch is gateway.Gateway.Prefetch for the call that call_mcp_tool stands for.
func (b *Broker) Prefetch(ctx context.Context, r *gateway.Request) {
	if r.Method != wire.MethodCallTool || r.Params.Text("name") != toolCall {
		return
	}
	named := r.Params.Object("arguments")
	inner := *r
	inner.Params = r.Params.With("name", wire.Quote(publicName(r, arguments{Server: named.Text("server"), Tool: named.Text("tool")})))
	b.Gateway.Prefetch(ctx, &inner)
	r.Prefetched = inner.Prefetched
}

// route returns the request that the gateway is to serve in place of r.
func (b *Broker) route(ctx context.Context, r *gateway.Request) (*gateway.Request, error) {
	name := r.Params.Text("name")
	form, ok := forms[name]
	if !ok {
		return nil, gateway.UnknownTool(name)
	}
	given, err := form.read(r.Params.Get("arguments"), r.Snapshot.View.Settings.Limits.JSONDepth)
	switch {
	case err != nil:
		return nil, err
	case name == toolList:
		return answeredBy(r, func(ctx context.Context) (wire.Object, error) { return b.list(ctx, r, given) }), nil
	case name == toolSchema:
		return answeredBy(r, func(ctx context.Context) (wire.Object, error) { return b.schema(ctx, r, given) }), nil
	}
	if wrapper := b.wrapperOf(ctx, r, given); wrapper != "" {
		return nil, form.invalid(fmt.Sprintf("the tool does not take %q, and would ignore all that is inside it", wrapper))
	}
	return b.unwrap(r, given)
}

func answeredBy(r *gateway.Request, answer func(context.Context) (wire.Object, error)) *gateway.Request {
	own := *r
	own.Builtin = func(ctx context.Context, _ jsontext.Value) (wire.Object, error) { return answer(ctx) }
	return &own
}

// unwrap returns the call that call_mcp_tool stands for.
func (b *Broker) unwrap(r *gateway.Request, given arguments) (*gateway.Request, error) {
	view := r.Snapshot.View
	if limit := view.Settings.Broker.MaxArgumentChars; characters(limit, given.Arguments) > limit {
		return nil, refusal.New(refusal.TooLarge, "broker.max_argument_chars", "The arguments are over %d characters. Nothing was sent. Send less.", limit)
	}
	inner := *r
	inner.Header = nil // The client mirrored the broker's arguments, not the tool's.
	inner.Params = r.Params.With("name", wire.Quote(publicName(r, given))).Without("arguments")
	if given.Arguments != nil {
		inner.Params = inner.Params.With("arguments", given.Arguments)
	}
	inner.Fit = func(result wire.Object) (wire.Object, bool) {
		return fit(result, view.Settings.Broker.MaxResultChars, r.Revision)
	}
	inner.ExplainUnknown = func(ctx context.Context) *refusal.Error { return b.unknown(ctx, r, given) }
	return &inner, nil
}

// publicName also accepts a tool's public name, which refusals use, in place of its own.
func publicName(r *gateway.Request, given arguments) string {
	view := r.Snapshot.View
	public := view.PublicName(given.Server, given.Tool)
	if !r.Access().Sees(view.FindTool(public)) && strings.HasPrefix(given.Tool, given.Server+view.Settings.ToolSeparator) {
		return given.Tool
	}
	return public
}

// structured returns a result that holds value both as structured content and as text.
func structured(value jsontext.Value) wire.Object {
	return content.TextResult(string(value)).With("structuredContent", value)
}
