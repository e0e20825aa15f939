package gateway

import (
	"context"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/builtin"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/catalog"
)

// A target is what a call names. That of a refused call holds as much as was found.
type target struct {
	server  *config.Server
	name    string // the upstream's name for the tool or prompt, or the resource's URI
	catalog *catalog.Catalog
	tool    *catalog.Served // nil for a prompt or a resource
	stale   bool            // the catalog could not be refreshed

	// One of these is set if the gateway answers the call itself.
	builtin  builtin.Handler
	workflow *config.Workflow
}

// inGateway reports whether the gateway answers the call itself.
func (t target) inGateway() bool { return t.builtin != nil || t.workflow != nil }

// serverID names who answers the call: an upstream, the gateway itself, or "" if that was not found.
func (t target) serverID() string {
	switch {
	case t.server != nil:
		return t.server.ID
	case t.inGateway():
		return config.Self
	}
	return ""
}

// SwitchedOff is what every caller is told while the off switch is set.
const SwitchedOff = "An operator has turned this gateway off. Nothing was sent. Tell the user, and try again later."

// resolve finds what the request names, among what the caller may see.
func (c *call) resolve(ctx context.Context) (t target, err error) {
	kind, public := c.method.reference(c.Params)
	switch {
	case c.Snapshot.Off.Off:
		return c.lookUp(c.method.kind, public), refusal.New(refusal.ServerUnavailable, "switch", "%s", SwitchedOff)
	case c.renewErr != nil:
		return c.lookUp(c.method.kind, public), c.renewErr
	case c.Builtin != nil:
		return target{name: public, builtin: c.Builtin}, nil
	case kind == kindTool:
		t, err = c.resolveTool(ctx, public)
	case kind == kindPrompt:
		t, err = c.resolvePrompt(ctx, public)
	case kind == kindResource:
		t, err = c.resolveResource(ctx, public)
	default:
		err = wire.Errorf(wire.CodeInvalidParams, `ref.type must be "ref/prompt" or "ref/resource"`)
	}
	if err == nil && c.method.isCompletion() && (t.inGateway() || !completes(t.catalog.Protocol)) {
		// The endpoint offers completions for all its servers, so one that has none is not an error.
		t.builtin = builtin.NoCompletions
	}
	return t, err
}

// completes reports whether a server may have completions. In 2024-11-05 it had no way to say so.
func completes(p upstream.Protocol) bool {
	return p.Revision == wire.Revision20241105 || p.Advertises("completions")
}

// lookUp finds a tool's or a prompt's server in the configuration, whether or not the caller may see it.
func (c *call) lookUp(kind kind, public string) (t target) {
	switch {
	case kind != kindTool && kind != kindPrompt:
	case c.Server != "":
		t.server, t.name = c.view.Server(c.Server), public
	case kind == kindTool:
		t.server, t.name = c.view.FindTool(public)
	default:
		t.server, t.name = c.view.FindPrompt(public)
	}
	return t
}

func (c *call) resolveTool(ctx context.Context, public string) (target, error) {
	if name, ok := builtin.Name(c.view, public); ok {
		return c.resolveBuiltinTool(public, name)
	}
	t := c.lookUp(kindTool, public)
	if t.server == nil || !c.access.Sees(t.server, t.name) {
		return t, notFound(kindTool, public, "allowlist")
	}
	t, err := c.withCatalog(ctx, t)
	if err != nil {
		return t, err
	}
	tool := t.catalog.Tool(t.name)
	switch {
	case tool == nil:
		return t, notFound(kindTool, public, "catalog.not_advertised")
	case tool.Changed:
		return t, definitionChanged(kindTool, public)
	case tool.Invalid != "":
		return t, notFound(kindTool, public, "catalog.withheld")
	}
	t.tool = tool
	return t, nil
}

func (c *call) resolvePrompt(ctx context.Context, public string) (target, error) {
	if _, ok := builtin.Name(c.view, public); ok && c.Server == "" {
		return findBuiltin(c.builtins().Prompts(), kindPrompt, public)
	}
	t := c.lookUp(kindPrompt, public)
	if t.server == nil || !c.access.SeesPrompt(t.server, t.name) {
		return t, notFound(kindPrompt, public, "allowlist")
	}
	t, err := c.withCatalog(ctx, t)
	if err == nil && t.catalog.PromptChanged(t.name) {
		err = definitionChanged(kindPrompt, public)
	}
	return t, err
}

func (c *call) resolveResource(ctx context.Context, public string) (t target, err error) {
	if c.Server == "" && strings.HasPrefix(public, builtin.Scheme) && !strings.HasPrefix(public, qualifiedPrefix) {
		if c.method.isCompletion() { // None of them is a template.
			return t, notFound(kindResource, public, "allowlist")
		}
		return findBuiltin(c.builtins().Resources(), kindResource, public)
	}
	if t.server, t.name, err = c.router().route(ctx, public); err != nil {
		return t, err
	}
	if t.server == nil {
		return t, notFound(kindResource, public, "allowlist")
	}
	return c.withCatalog(ctx, t)
}

func (c *call) withCatalog(ctx context.Context, t target) (_ target, err error) {
	if t.catalog, t.stale, err = c.gateway.Catalogs.Get(ctx, t.server); err != nil {
		return t, err
	}
	if t.catalog != nil && t.catalog.Withdrawn(t.server) == "" {
		return t, nil
	}
	if _, err := c.gateway.Breakers.Peek(ctx, c.view, t.server); err != nil {
		return t, err
	}
	return t, refusal.New(refusal.ServerUnavailable, "catalog.withdrawn",
		"The server %s is not available, because the gateway could not read its list of tools. Nothing was sent. Try again in a minute, or tell the user.", t.server.ID)
}

// A notFoundError is the answer for what does not exist, and equally for what the
// caller may not see. Only the record's rule tells them apart.
type notFoundError struct {
	kind       kind
	name, rule string
}

func notFound(kind kind, name, rule string) error {
	return &notFoundError{kind, visible.ClipWithin(name, maxNameInRecord), rule}
}

// UnknownTool is the error for a tool that an endpoint does not have.
func UnknownTool(name string) error { return notFound(kindTool, name, "allowlist") }

func (e *notFoundError) Error() string { return e.reply().Message }

func (e *notFoundError) reply() *wire.Error {
	if e.kind != kindResource {
		return wire.Errorf(wire.CodeInvalidParams, "Unknown %s: %s", e.kind, e.name)
	}
	reply := wire.Errorf(wire.CodeResourceNotFound, "Resource not found: %s", e.name) // The exit gives it the revision's code.
	reply.Data = wire.Object{{Name: "uri", Value: wire.Quote(e.name)}}.JSON()
	return reply
}
