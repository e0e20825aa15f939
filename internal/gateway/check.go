package gateway

import (
	"context"
	"errors"
	"time"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/sandbox"
)

// check runs everything that can refuse a call without using anything up.
// The approval comes last, so that no operator is asked about a call that
// would be refused anyway.
func (c *call) check(ctx context.Context) error {
	for _, step := range [...]func(*call, context.Context) error{
		(*call).checkPolicy,
		(*call).checkPaths,
		(*call).checkBreaker,
		(*call).checkFreshness,
		(*call).checkRun,
		(*call).checkRound,
		(*call).checkCredential,
		(*call).checkApproval,
		(*call).checkDeadline,
	} {
		if err := step(c, ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) checkPolicy(context.Context) error {
	if c.arguments.Kind() != '{' {
		return refusal.New(refusal.InvalidArguments, "schema", "The arguments must be a JSON object. Correct them and call again.")
	}
	if c.tool == nil {
		c.decision = c.access.DecideRead(c.server, c.Method, c.name, c.arguments)
		return orNil(c.decision.Refusal)
	}
	c.decision = c.access.Decide(policy.Call{Server: c.server, Tool: c.name, Annotations: c.tool.Annotations, Arguments: c.arguments})
	// A caller who may not use the tool at all is told so first. Otherwise a
	// malformed argument is the better explanation for a rule that tripped on it.
	if denied := c.decision.Refusal; denied != nil && (denied.Code == refusal.ScopeMissing || denied.Code == refusal.ReadOnly) {
		return denied
	}
	if err := c.checkArguments(); err != nil {
		return err
	}
	return orNil(c.decision.Refusal)
}

// orNil keeps a nil pointer from becoming a non-nil error.
func orNil[E any, P interface {
	*E
	error
}](err P) error {
	if err == nil {
		return nil
	}
	return err
}

func (c *call) checkArguments() error {
	compiled, headers, err := c.tool.Check()
	if err != nil {
		return &refusal.Error{Code: refusal.ServerUnavailable, Rule: "schema", Cause: err,
			Message: "The gateway cannot read this tool's schema, so it cannot check the call. Nothing was sent. Tell the user."}
	}
	c.paramHeaders = headers
	if c.Header != nil {
		if err := wire.CheckParams(headers, c.arguments, c.Header); err != nil {
			return err
		}
	}
	return c.validate(compiled)
}

func (c *call) validate(compiled *schema.Schema) error {
	if err := compiled.Validate(c.arguments); err != nil {
		return refusal.New(refusal.InvalidArguments, "schema", "Invalid arguments: %v. Nothing was sent. Correct them and call again.", err)
	}
	return nil
}

func (c *call) checkPaths(context.Context) (err error) {
	if c.sandbox, err = sandbox.For(c.server, c.Caller.Tenant, c.Run); err != nil {
		return err
	}
	if c.tool != nil {
		c.mapped, err = c.sandbox.Inward(c.arguments, c.server.Tools[c.name].Paths)
	} else if c.Method == wire.MethodReadResource {
		c.mappedURI, err = c.sandbox.InwardURI(c.name)
	}
	return err
}

func (c *call) checkBreaker(ctx context.Context) error {
	stale, err := c.gateway.Breakers.Peek(ctx, c.server)
	c.stale = c.stale || stale
	return err
}

var errStale = errors.New("the store is down, and the configuration could not be refreshed")

// checkFreshness lets only plain declared reads go on while the store is down.
func (c *call) checkFreshness(context.Context) error {
	if c.stale && (c.mayWrite() || c.decision.Approval != "" || len(c.decision.Limits) > 0) {
		return errStale
	}
	return nil
}

func (c *call) checkRun(ctx context.Context) error {
	if c.Run == "" || !c.mayWrite() {
		return nil
	}
	return c.gateway.Runs.Check(ctx, c.Caller, c.Run)
}

func (c *call) checkCredential(ctx context.Context) (err error) {
	c.credential, err = c.gateway.Credentials.For(ctx, c.view, c.server, &c.Caller)
	return err
}

func (c *call) checkApproval(ctx context.Context) error {
	if c.decision.Approval == "" || c.round != nil && c.round.Approval != "" {
		return nil // One approval covers all the rounds of a call.
	}
	pin := c.pin()
	if c.sandbox != nil && (c.tool == nil || len(c.server.Tools[c.name].Paths) > 0) {
		pin += c.sandbox.Root() // The same logical path is another file in another run.
	}
	return c.findApproval(ctx, c.server.ID, targetOf(c.server), pin)
}

// findApproval succeeds if this very call has been approved. Otherwise it sees to it that an operator is asked.
func (c *call) findApproval(ctx context.Context, server, target, pin string) (err error) {
	asked := approval.Call{
		Caller: c.Caller, Server: server, Tool: c.name, PublicName: c.publicTool(), Target: target,
		Pin: pin, Effect: c.decision.Effect, Arguments: c.arguments, Rule: c.decision.Approval,
		Run: c.Run, CallID: c.id, ID: c.meta.Text(metaApproval), Secrets: c.secrets(),
	}
	link := func(id string) string { return c.gateway.ApprovalLink(ctx, c.view, id) }
	c.approval, err = c.gateway.Approvals.Find(ctx, asked, c.view.Settings.Approvals, link)
	return err
}

// pin identifies the definition that an approval or a round was given for.
// What has no definition is told apart by its method.
func (c *call) pin() string {
	if c.tool == nil {
		return c.Method
	}
	return c.tool.Digest
}

// Reserve is kept back from the request's own deadline, Lambda's or the front
// door's, to settle and record a call that times out.
const Reserve = 2 * time.Second

// timeLeft returns limit, or less if the request must end sooner.
func timeLeft(ctx context.Context, limit time.Duration) time.Duration {
	if end, ok := ctx.Deadline(); ok {
		return min(limit, time.Until(end)-Reserve)
	}
	return limit
}

func (c *call) checkDeadline(ctx context.Context) error {
	if err := ctx.Err(); errors.Is(err, context.Canceled) {
		return err
	}
	left := timeLeft(ctx, c.decision.Timeout)
	if left <= 0 {
		return refusal.New(refusal.Timeout, "deadline", "The request ran out of time before this call could start. Nothing was sent. Call again.")
	}
	c.deadline = c.gateway.Now().Add(left)
	return nil
}
