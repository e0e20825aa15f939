// Package broker stands three tools in for a whole catalog, so that a small
// model can search for a tool, read its schema and call it.
package broker

import (
	"context"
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

// arguments are those of all three tools.
type arguments struct {
	Server    string         `json:"server"`
	Tool      string         `json:"tool"`
	Query     string         `json:"query"`
	Offset    jsontext.Value `json:"offset"`
	Arguments jsontext.Value `json:"arguments"`
}

// Call serves tools/call, as gateway.Gateway.Call does.
func (b *Broker) Call(ctx context.Context, r *gateway.Request, deliver func(*gateway.Answer)) {
	name := r.Params.Text("name")
	var given arguments
	var err error
	if raw := r.Params.Get("arguments"); raw != nil && wire.Unmarshal(raw, &given) != nil {
		err = invalid("they must be an object in which server, tool and query are strings")
	} else if name != toolList && (given.Server == "" || given.Tool == "") {
		err = invalid("server and tool are required; find them with " + toolList)
	}

	handler := func(context.Context, jsontext.Value) (wire.Object, error) { return nil, err }
	switch {
	case name != toolList && name != toolSchema && name != toolCall:
		err = gateway.UnknownTool(name)
	case err != nil:
	case name == toolList:
		handler = func(ctx context.Context, _ jsontext.Value) (wire.Object, error) { return b.list(ctx, r, given) }
	case name == toolSchema:
		handler = func(ctx context.Context, _ jsontext.Value) (wire.Object, error) { return b.schema(ctx, r, given) }
	default:
		var inner *gateway.Request
		if inner, err = unwrap(r, given); err == nil {
			limit := r.Snapshot.View.Settings.Broker.MaxResultChars
			inner.Fit = func(result wire.Object) (wire.Object, bool) { return fit(result, limit) }
			b.Gateway.Call(ctx, inner, deliver)
			return
		}
	}
	own := *r
	own.Builtin = handler
	b.Gateway.Call(ctx, &own, deliver)
}

// unwrap returns the call that call_mcp_tool stands for.
func unwrap(r *gateway.Request, given arguments) (*gateway.Request, error) {
	view := r.Snapshot.View
	// Small models often send the arguments as a string of JSON. It gets the same strict parse.
	if text, ok := wire.Unquote(given.Arguments); ok {
		given.Arguments = jsontext.Value(strings.TrimSpace(text))
		if !wire.IsStrict(given.Arguments, view.Settings.Limits.JSONDepth) {
			return nil, invalid("arguments must be a JSON object")
		}
	}
	if limit := view.Settings.Broker.MaxArgumentChars; characters(limit, given.Arguments) > limit {
		return nil, refusal.New(refusal.TooLarge, "broker.max_argument_chars", "The arguments are over %d characters. Nothing was sent. Send less.", limit)
	}
	inner := *r
	inner.Header = nil // The client mirrored the broker's arguments, not the tool's.
	inner.Params = r.Params.With("name", wire.Quote(publicName(view, given))).Without("arguments")
	if given.Arguments != nil {
		inner.Params = inner.Params.With("arguments", given.Arguments)
	}
	return &inner, nil
}

// publicName also accepts a tool's public name, which refusals use, in place of its own.
func publicName(view *config.View, given arguments) string {
	public := view.PublicName(given.Server, given.Tool)
	if server, _ := view.FindTool(public); server == nil && strings.HasPrefix(given.Tool, given.Server+view.Settings.ToolSeparator) {
		return given.Tool
	}
	return public
}

func invalid(why string) error {
	return refusal.New(refusal.InvalidArguments, "schema", "Invalid arguments: %s.", why)
}

// structured returns a result that holds value both as structured content and as text.
func structured(value jsontext.Value) wire.Object {
	return content.TextResult(string(value)).With("structuredContent", value)
}
