package gateway

import (
	"context"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
)

// resolve finds what the request names, among what the caller may see.
func (c *call) resolve(ctx context.Context) error {
	if c.Snapshot.Off.Off {
		c.nameForRecord()
		return refusal.New(refusal.ServerUnavailable, "switch", "%s", SwitchedOff)
	}
	if c.lapsed != nil {
		c.nameForRecord()
		return c.lapsed
	}
	if c.Own != nil {
		c.name, c.own = c.Params.Text("name"), c.askEndpoint
		return nil
	}
	switch c.Method {
	case wire.MethodCallTool:
		return c.resolveTool(ctx, c.Params.Text("name"))
	case wire.MethodGetPrompt:
		return c.resolvePrompt(ctx, c.Params.Text("name"))
	case wire.MethodReadResource:
		return c.resolveResource(ctx, c.Params.Text("uri"))
	}
	return c.resolveCompletion(ctx, c.Params.Object("ref"))
}

// nameForRecord notes the server of a tool or prompt that is refused before it is resolved.
func (c *call) nameForRecord() {
	switch c.Method {
	case wire.MethodCallTool:
		c.server, c.name = c.find(c.Params.Text("name"), c.view.FindTool)
	case wire.MethodGetPrompt:
		c.server, c.name = c.find(c.Params.Text("name"), c.view.FindPrompt)
	}
}

func (c *call) resolveCompletion(ctx context.Context, ref wire.Object) (err error) {
	switch ref.Text("type") {
	case "ref/prompt":
		err = c.resolvePrompt(ctx, ref.Text("name"))
	case "ref/resource":
		err = c.resolveResource(ctx, ref.Text("uri"))
	default:
		err = wire.Errorf(wire.CodeInvalidParams, `ref.type must be "ref/prompt" or "ref/resource"`)
	}
	if err == nil && (c.own != nil || !completes(c.catalog.Protocol)) {
		// The endpoint offers completions for all its servers, so one that has none is not an error.
		c.own = func(context.Context) (*Answer, error) {
			return c.answerWith(wire.Object{{Name: "completion", Value: jsontext.Value(`{"values":[]}`)}}), nil
		}
	}
	return err
}

// completes reports whether a server may have completions. In 2024-11-05 it had no way to say so.
func completes(p upstream.Protocol) bool {
	return p.Revision == wire.Revision20241105 || p.Advertises("completions")
}

// SwitchedOff is what every caller is told while the off switch is set.
const SwitchedOff = "An operator has turned this gateway off. Nothing was sent. Tell the user, and try again later."

func (c *call) resolveTool(ctx context.Context, public string) error {
	if name, ok := c.ownName(public); ok {
		return c.resolveOwnTool(public, name)
	}
	c.server, c.name = c.find(public, c.view.FindTool)
	if c.server == nil || !c.access.Sees(c.server, c.name) {
		return c.unknown("tool", public, "allowlist")
	}
	if err := c.loadCatalog(ctx); err != nil {
		return err
	}
	tool := c.catalog.Tool(c.name)
	switch {
	case tool == nil:
		return c.unknown("tool", public, "catalog.not_advertised")
	case tool.Changed:
		return refusal.New(refusal.DefinitionChanged, "pin",
			"The definition of %s has changed, and it is withheld until an operator accepts the change. Use another tool, or tell the user.", public)
	case tool.Invalid != "":
		return c.unknown("tool", public, "catalog.withheld")
	}
	c.tool = tool
	return nil
}

func (c *call) resolvePrompt(ctx context.Context, public string) error {
	if _, ok := c.ownName(public); ok && c.Server == "" {
		return c.resolveOwnPrompt(public)
	}
	c.server, c.name = c.find(public, c.view.FindPrompt)
	if c.server == nil || !c.access.SeesPrompt(c.server, c.name) {
		return c.unknown("prompt", public, "allowlist")
	}
	return c.loadCatalog(ctx)
}

func (c *call) resolveResource(ctx context.Context, public string) (err error) {
	if c.Server == "" && strings.HasPrefix(public, ownScheme) && !strings.HasPrefix(public, qualifiedPrefix) {
		return c.resolveOwnResource(public)
	}
	if c.server, c.name, err = c.router().route(ctx, public); err != nil {
		return err
	}
	if c.server == nil {
		return c.unknown("resource", public, "allowlist")
	}
	return c.loadCatalog(ctx)
}

// find looks a name up as the request's endpoint spells it.
func (c *call) find(public string, lookUp func(string) (*config.Server, string)) (*config.Server, string) {
	if c.Server != "" {
		return c.view.Server(c.Server), public
	}
	return lookUp(public)
}

func (c *call) loadCatalog(ctx context.Context) error {
	found, stale, err := c.gateway.Catalogs.Get(ctx, c.server)
	if err != nil {
		return err
	}
	c.catalog, c.stale = found, c.stale || stale
	if found != nil && found.Withdrawn(c.server) == "" {
		return nil
	}
	if _, err := c.gateway.Breakers.Peek(ctx, c.server); err != nil {
		return err
	}
	return refusal.New(refusal.ServerUnavailable, "catalog.withdrawn",
		"The server %s is not available, because the gateway could not read its list of tools. Nothing was sent. Try again in a minute, or tell the user.", c.server.ID)
}

// unknownError is the answer for what does not exist, and equally for what the
// caller may not see. Only the record tells them apart.
type unknownError struct {
	reply *wire.Error
	rule  string
}

func (e *unknownError) Error() string { return e.reply.Message }

// UnknownTool is the error for a tool that an endpoint does not have.
func UnknownTool(name string) error { return new(call).unknown("tool", name, "allowlist") }

func (c *call) unknown(kind, name, rule string) error {
	name = clip(name, maxNameInRecord)
	if kind != "resource" {
		return &unknownError{wire.Errorf(wire.CodeInvalidParams, "Unknown %s: %s", kind, name), rule}
	}
	reply := wire.Errorf(resourceNotFound(c.Revision), "Resource not found: %s", name)
	reply.Data = wire.Object{{Name: "uri", Value: wire.Quote(name)}}.JSON()
	return &unknownError{reply, rule}
}

func resourceNotFound(revision wire.Revision) int64 {
	if revision.Modern() {
		return wire.CodeInvalidParams
	}
	return wire.CodeResourceNotFound
}
