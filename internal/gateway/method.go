package gateway

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/upstream/catalog"
)

// A callMethod holds all that differs between the methods that may reach an upstream.
type callMethod struct {
	// kind is what the method names, in nameParam. A completion has neither: its ref says.
	kind           judge.Kind
	nameParam      string
	argumentsParam string
	// outbound puts the upstream's own name and paths in the params.
	outbound func(params wire.Object, p plan) wire.Object

	// action starts the record's action, which ends in the name if actionHasName is set.
	action        string
	actionHasName bool

	refusesInResult bool // so that the model reads it (MCP, Tools: Error Handling)
	mayAskForInput  bool // MCP 2026-07-28, Multi Round-Trip Requests: Supported Requests
	cacheable       bool // MCP 2026-07-28, Caching: Cacheable Results

	// blocks names the array that an excerpt shortens. textOf reads an element's text, and
	// textBlock makes an element of one. It is nil where an element needs more than a text.
	blocks    string
	textOf    func(block wire.Object) string
	textBlock func(text string) jsontext.Value
}

var callMethods = map[string]*callMethod{
	wire.MethodCallTool: {
		kind: judge.Tool, nameParam: "name", argumentsParam: "arguments", outbound: withNameAndArguments,
		action: "mcp:call", actionHasName: true, refusesInResult: true, mayAskForInput: true,
		blocks: "content", textOf: blockText, textBlock: content.TextBlock,
	},
	wire.MethodGetPrompt: {
		kind: judge.Prompt, nameParam: "name", argumentsParam: "arguments", outbound: withNameAndArguments,
		action: "mcp:prompt", actionHasName: true, mayAskForInput: true,
		blocks: "messages", textOf: messageText, textBlock: content.UserMessage,
	},
	wire.MethodReadResource: {
		kind: judge.Resource, nameParam: "uri", argumentsParam: "arguments", outbound: withURI,
		action: "mcp:read", mayAskForInput: true, cacheable: true,
		blocks: "contents", textOf: blockText,
	},
	wire.MethodComplete: {argumentsParam: "argument", outbound: withRef, action: "mcp:complete"},
}

// A listMethod holds all that differs between the list methods.
type listMethod struct {
	field     string // the array in the result
	allowlist func(*config.Server) []string
	entries   func(lister, context.Context, *config.Server, *catalog.Catalog) []Entry
	// builtins returns what the gateway adds to the upstreams' entries. It may be nil.
	builtins func(l lister, upstream []Entry) []Entry
	byRun    bool // a sandbox can give each run its own list
}

var listMethods = map[string]*listMethod{
	wire.MethodListTools:     {"tools", allowedTools, lister.tools, lister.builtinTools, false},
	wire.MethodListPrompts:   {"prompts", allowedPrompts, lister.prompts, lister.builtinPrompts, false},
	wire.MethodListResources: {"resources", allowedResources, lister.resources, lister.builtinResources, true},
	wire.MethodListTemplates: {"resourceTemplates", allowedResources, lister.templates, nil, true},
}

// IsCall reports whether Gateway.Call serves a method.
func IsCall(method string) bool { return callMethods[method] != nil }

// IsList reports whether Gateway.List serves a method.
func IsList(method string) bool { return listMethods[method] != nil }

// NameParam returns the param that a method's Mcp-Name header mirrors, or "".
func NameParam(method string) string {
	if m := callMethods[method]; m != nil {
		return m.nameParam
	}
	if method == wire.MethodGetTask || method == wire.MethodUpdateTask || method == wire.MethodCancelTask {
		return "taskId"
	}
	return ""
}

// isCompletion reports whether the method asks about a prompt or resource, and does not use it.
func (m *callMethod) isCompletion() bool { return m.kind == "" }

// reference returns what params name, as the client spells it. The kind is "" for a ref of an unknown type.
func (m *callMethod) reference(params wire.Object) (judge.Kind, string) {
	if !m.isCompletion() {
		return m.kind, params.Text(m.nameParam)
	}
	ref := params.Object("ref")
	switch ref.Text("type") {
	case "ref/prompt":
		return judge.Prompt, ref.Text("name")
	case "ref/resource":
		return judge.Resource, ref.Text("uri")
	}
	return "", ref.Text("name")
}

func withNameAndArguments(params wire.Object, p plan) wire.Object {
	params = params.With("name", wire.Quote(p.Mapped.Name))
	if p.Tool != nil || params.Get("arguments") != nil {
		params = params.With("arguments", p.Mapped.Arguments)
	}
	return params
}

func withURI(params wire.Object, p plan) wire.Object {
	return params.With("uri", wire.Quote(p.Mapped.Name))
}

// withRef rebuilds the ref, so that nothing but the checked name can say what is meant.
func withRef(params wire.Object, p plan) wire.Object {
	ref, field := params.Object("ref"), "uri"
	if ref.Text("type") == "ref/prompt" {
		field = "name"
	}
	return params.With("ref", wire.Object{{Name: "type", Value: ref.Get("type")}, {Name: field, Value: wire.Quote(p.Mapped.Name)}}.JSON())
}

func blockText(block wire.Object) string     { return block.Text("text") }
func messageText(message wire.Object) string { return message.Object("content").Text("text") }

func allowedTools(s *config.Server) []string     { return s.AllowTools }
func allowedPrompts(s *config.Server) []string   { return s.AllowPrompts }
func allowedResources(s *config.Server) []string { return s.AllowResources }
