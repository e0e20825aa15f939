package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/builtin"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/sandbox"
	"mcpgate/internal/redact"
	"mcpgate/internal/upstream/credential"
)

// A plan is how a call is to be made. That of a refused call holds as much as was settled.
type plan struct {
	target

	// From check.
	decision   policy.Decision
	mapped     mapped
	round      *round
	credential *credential.Credential

	// From admit.
	approval *approval.Request
	deadline time.Time
}

// mayWrite is true of every upstream tool that the operator has not declared read-only.
func (p plan) mayWrite() bool { return p.tool != nil && !p.decision.DeclaredRead }

// secrets returns the values in the upstream's credential, which nothing that leaves the gateway may hold.
func (p plan) secrets() *redact.Secrets {
	if p.credential == nil {
		return nil
	}
	return p.credential.Secrets()
}

// check runs everything that can refuse a call without asking an operator or using anything up.
func (c *call) check(ctx context.Context, t target) (p plan, err error) {
	p.target = t
	if p.decision, err = c.decide(ctx, t); err != nil {
		return p, err
	}
	if t.inGateway() {
		return p, checkFreshness(p, c.Stale)
	}
	if p.mapped, err = c.mapPaths(t); err != nil {
		return p, err
	}
	staleBreaker, err := c.gateway.Breakers.PeekCall(ctx, c.view, t.server, c.breakerScope(t))
	if err != nil {
		return p, err
	}
	if err = checkFreshness(p, c.Stale || t.stale || staleBreaker); err != nil {
		return p, err
	}
	if c.Run != "" && p.mayWrite() {
		if err = c.gateway.Runs.Check(ctx, c.Caller, c.Run); err != nil {
			return p, err
		}
	}
	if p.round, err = c.resumeRound(ctx, t); err != nil {
		return p, err
	}
	p.credential, err = c.gateway.Credentials.For(ctx, c.view, t.server, &c.Caller)
	return p, err
}

// decide applies the policy and the schema.
func (c *call) decide(ctx context.Context, t target) (policy.Decision, error) {
	switch {
	case t.builtin != nil: // It shows callers only what is theirs, and reads its own arguments.
		return policy.Decision{}, nil
	case t.workflow != nil:
		return c.decideWorkflow(ctx, t.workflow)
	case c.arguments.Kind() != '{':
		return policy.Decision{}, refusal.New(refusal.InvalidArguments, "schema", "The arguments must be a JSON object. Correct them and call again.")
	case t.tool != nil:
		return c.decideTool(ctx, t)
	}
	return decided(c.access.DecideRead(t.server, c.Method, t.name, c.arguments))
}

func (c *call) decideTool(ctx context.Context, t target) (policy.Decision, error) {
	d := c.access.Decide(policy.Call{Server: t.server, Tool: t.name, Annotations: t.tool.Annotations, Arguments: c.arguments})
	// A caller who may not use the tool at all is told so first. Otherwise a
	// malformed argument is the better explanation for a rule that tripped on it.
	if d.Refusal != nil && (d.Refusal.Code == refusal.ScopeMissing || d.Refusal.Code == refusal.ReadOnly) {
		return decided(d)
	}
	compiled, headers, err := t.tool.InputSchema()
	if err != nil {
		return d, &refusal.Error{Code: refusal.ServerUnavailable, Rule: "schema", Cause: err,
			Message: "The gateway cannot read this tool's schema, so it cannot check the call. Nothing was sent. Tell the user."}
	}
	if c.Header != nil { // MCP 2026-07-28, Streamable HTTP: Server Validation
		if err := wire.CheckParams(headers, c.arguments, c.Header); err != nil {
			return d, err
		}
	}
	if err := c.validate(ctx, compiled); err != nil {
		return d, err
	}
	return decided(d)
}

func (c *call) decideWorkflow(ctx context.Context, flow *config.Workflow) (policy.Decision, error) {
	compiled, err := schema.Compile(builtin.WorkflowSchema(flow))
	if err != nil {
		return policy.Decision{}, refusal.New(refusal.PolicyDenied, "schema", "This workflow's input schema cannot be read. Tell the user.")
	}
	if err := c.validate(ctx, compiled); err != nil {
		return policy.Decision{}, err
	}
	return decided(c.access.DecideWorkflow(flow))
}

// decided returns a decision with its refusal, if it has one, as the error.
func decided(d policy.Decision) (policy.Decision, error) {
	if d.Refusal != nil {
		return d, d.Refusal
	}
	return d, nil
}

// mapped is a call's name and arguments as the upstream gets them, with their paths inside the sandbox.
type mapped struct {
	sandbox   *sandbox.Mapping // nil if the server has none
	name      string
	arguments jsontext.Value
}

func (c *call) mapPaths(t target) (m mapped, err error) {
	m = mapped{name: t.name, arguments: c.arguments}
	if m.sandbox, err = sandbox.For(t.server, c.Caller.Tenant, c.Run); err != nil {
		return m, err
	}
	if t.tool != nil {
		m.arguments, err = m.sandbox.Inward(c.arguments, t.server.Tools[t.name].Paths)
	} else if c.method.namesPath {
		m.name, err = m.sandbox.InwardURI(t.name)
	}
	return m, err
}

var errStale = errors.New("the store is down, and the configuration could not be refreshed")

// checkFreshness lets only plain declared reads go on while the store is down.
func checkFreshness(p plan, stale bool) error {
	if stale && (p.mayWrite() || p.decision.Approval != "" || len(p.decision.Limits) > 0) {
		return errStale
	}
	return nil
}
