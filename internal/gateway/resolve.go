package gateway

import (
	"context"
	"errors"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/builtin"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream"
)

// A target is what a call names. That of a refused call holds as much as was found.
type target struct {
	judge.Target
	builtin builtin.Handler // set if that answers the call
}

// ownTool is the target of one of the gateway's own tools other than a workflow.
func ownTool(public, name string, handler builtin.Handler) target {
	return target{judge.Target{Kind: judge.Tool, Public: public, Name: name, Own: true}, handler}
}

// SwitchedOff is what every caller is told while the off switch is set.
const SwitchedOff = "An operator has turned this gateway off. Nothing was sent. Tell the user, and try again later."

// resolve finds what the request names, among what the caller may see.
func (c *call) resolve(ctx context.Context) (t target, err error) {
	kind, public := c.method.reference(c.Params)
	switch own, isOwn := c.view.OwnName(public); {
	case c.Snapshot.Off.Off:
		return target{Target: c.judge.LookUp(kind, public)}, refusal.New(refusal.ServerUnavailable, "switch", "%s", SwitchedOff)
	case c.Lapsed():
		return target{Target: c.judge.LookUp(kind, public)}, c.whyLapsed()
	case c.Builtin != nil:
		return ownTool(public, public, c.Builtin), nil
	case kind == "":
		return target{Target: c.judge.LookUp(kind, public)}, wire.Errorf(wire.CodeInvalidParams, `ref.type must be "ref/prompt" or "ref/resource"`)
	case kind == judge.Tool && isOwn && own == config.ApprovalStatus:
		return ownTool(public, own, c.builtins().ApprovalStatus().Handler), nil
	}
	switch t.Target, err = c.judge.Resolve(ctx, kind, public); {
	case errors.Is(err, judge.ErrWithdrawn):
		return t, c.refuseWithdrawn(ctx, t.Server)
	case err != nil:
	case c.method.isCompletion() && t.Own && kind == judge.Resource: // None of them is a template.
		return target{Target: c.judge.LookUp(kind, public)}, &judge.NotFoundError{Kind: kind, Name: public, Rule: judge.RuleAllowlist}
	case c.method.isCompletion() && (t.Own || !completes(t.Catalog.Protocol)):
		// The endpoint offers completions for all its servers, so one that has none is not an error.
		t.builtin = builtin.NoCompletions
	case t.Own && t.Workflow == nil:
		t.builtin = c.builtins().Handler(t.Public)
	}
	return t, err
}

// inGateway reports whether the gateway answers the call itself.
func (t target) inGateway() bool { return t.Own || t.builtin != nil }

// completes reports whether a server may have completions. In 2024-11-05 it had no way to say so.
func completes(p upstream.Protocol) bool {
	return p.Revision == wire.Revision20241105 || p.Advertises("completions")
}

func (c *call) refuseWithdrawn(ctx context.Context, server *config.Server) error {
	if _, err := c.gateway.Breakers.Peek(ctx, c.view, server); err != nil {
		return err
	}
	return refusal.New(refusal.ServerUnavailable, "catalog.withdrawn",
		"The server %s is not available, because the gateway could not read its list of tools. Nothing was sent. Try again in a minute, or tell the user.", server.ID)
}

// UnknownTool is the error for a tool that an endpoint does not have.
func UnknownTool(name string) error {
	return &judge.NotFoundError{Kind: judge.Tool, Name: name, Rule: judge.RuleAllowlist}
}

func notFoundReply(e *judge.NotFoundError) *wire.Error {
	name := visible.ClipWithin(e.Name, maxNameInRecord)
	if e.Kind != judge.Resource {
		return wire.Errorf(wire.CodeInvalidParams, "Unknown %s: %s", e.Kind, name)
	}
	reply := wire.Errorf(wire.CodeResourceNotFound, "Resource not found: %s%s", name, e.Advice()) // The exit gives it the revision's code.
	reply.Data = wire.Object{{Name: "uri", Value: wire.Quote(name)}}.JSON()
	return reply
}
