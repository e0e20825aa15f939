package gateway

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/judge"
)

// admit clears a checked call to be made, and returns the plan with its approval and deadline.
// It comes after check, so that no operator is asked about a call that would be refused anyway.
// After an error, nothing stays claimed.
func (c *call) admit(ctx context.Context, p plan, timeout time.Duration) (_ plan, held claims, err error) {
	if c.needsApproval(p) {
		if p.approval, err = c.findApproval(ctx, p, c.approvalsFor(ctx, p.target)); err != nil {
			return p, claims{}, err
		}
	}
	if p.deadline, err = c.deadline(ctx, p, timeout); err != nil {
		return p, claims{}, err
	}
	if err = c.gateway.checkDrain(p, p.deadline); err != nil {
		return p, claims{}, err
	}
	ctx = context.WithoutCancel(ctx) // A claim must be used or given back, even if the caller leaves.
	if held, err = c.claim(ctx, p); err == nil && !p.inGateway() {
		err = c.recordAnswers(ctx, p, p.round.asked(), p.responses)
	}
	if err == nil {
		err = c.recordIntent(ctx, p)
	}
	if err != nil {
		c.giveBack(ctx, p, held)
		return p, claims{}, err
	}
	return p, held, nil
}

// needsApproval is false for a later round: one approval covers them all, but no model's answer that its approver has not seen.
func (c *call) needsApproval(p plan) bool {
	return p.samples.answers != nil || p.Decision.Approval != "" && !c.approvedEarlier(p)
}

// findApproval returns the approval of this very call. Otherwise it refuses, and sees to it that an operator is asked.
func (c *call) findApproval(ctx context.Context, p plan, approvals *approval.Store) (*approval.Request, error) {
	link := func(id string) string { return c.gateway.ApprovalLink(ctx, c.view, id) }
	return approvals.Find(ctx, c.askedFor(ctx, p), c.view.Settings.Approvals, link)
}

// approvedEarlier reports whether what covered the call's last round covers this one. An extension
// must be found anew, since it may have been revoked, and a confirmation must still be enough.
func (c *call) approvedEarlier(p plan) bool {
	if p.round == nil || p.round.Approval == "" || p.round.Extended {
		return false
	}
	return !p.round.SelfConfirmed || approval.ConfirmationCovers(c.view, c.Caller.Tenant, p.Decision.HeldBy())
}

// askedFor returns what an approval of the call is bound to, and what its request shows.
func (c *call) askedFor(ctx context.Context, p plan) approval.Call {
	asked := approval.Call{
		Caller: c.Caller, Server: p.ServerID(), Tool: p.Name, PublicName: p.Public,
		Basis: approval.Basis{Pin: c.pin(p.target)}, Effect: p.Decision.Effect, Arguments: c.argumentsOf(p), Rule: p.Decision.Approval,
		Run: c.Run, CallID: c.id, ID: c.meta.Text(metaApproval), Secrets: p.secrets(), NotSecret: c.notSecret(p.target),
		Workflow: c.workflowOf(p), Answers: p.samples.answers, Marks: p.marks, Hold: p.hold(), Filtered: p.filters.redactedBy(),
		OmitPayloads: c.omitsPayloads(), HeldBy: p.Decision.HeldBy(), View: c.view, Membership: c.judge.Access.Membership(),
		ConfirmLink: func(id string) string { return c.gateway.ConfirmLink(ctx, c.view, id) },
	}
	if p.round != nil && p.round.SelfConfirmed {
		asked.Outgrown = p.round.Approval
	}
	if c.stepOf != nil {
		asked.Flow = approval.WorkflowPin(c.stepOf.Definition)
	}
	if asked.Answers != nil {
		asked.Rule, asked.HeldBy = policy.RuleUntrusted, []string{policy.RuleUntrusted}
	}
	if p.Workflow != nil { // What is approved is its input with the defaults, and all that its steps can do.
		asked.Arguments = asked.Workflow.Input
		for _, ruling := range c.judge.Steps(ctx, p.Workflow, 0, asked.Arguments, nil) {
			asked.Effect = policy.MoreSevere(asked.Effect, ruling.Decision.Effect)
		}
	}
	if p.Server != nil {
		asked.Target, _, _ = strings.Cut(p.Server.URL, "?") // Whoever shows it hides any key in its path.
		asked.ServerSince, asked.Endpoint = c.view.Since(config.KindServer, p.Server.ID), p.Server.Endpoint()
	}
	if p.Mapped.Sandbox != nil && (p.Tool == nil || len(p.Server.Tools[p.Name].Paths) > 0) {
		asked.Root = p.Mapped.Sandbox.Root()
	}
	return asked
}

// pin identifies the definition that an approval or a round was given for.
// What has no definition is told apart by its method.
func (c *call) pin(t target) string {
	switch {
	case t.Tool != nil:
		return t.Tool.CallDigest(t.Server)
	case t.Workflow != nil:
		return approval.WorkflowPin(t.Workflow)
	}
	return c.Method
}

// notSecret returns the arguments that the operator has declared no secret. That holds for a refused call too.
func (c *call) notSecret(t target) []string {
	if t.Server == nil || c.method.kind != judge.Tool {
		return nil
	}
	return t.Server.Tools[t.Name].NotSecret
}

// hold returns why after_untrusted holds the call, or the answers that it carries, or nil.
func (p plan) hold() *policy.Hold { return cmp.Or(p.Decision.Hold, p.samples.hold) }

// approvalID names the approval that covers the call, or that covered its first round.
func (p plan) approvalID() string {
	switch {
	case p.approval != nil:
		return p.approval.ID
	case p.round != nil:
		return p.round.Approval
	}
	return ""
}

// approvalKind says whether what approvalID names covers the call by its extension, or was confirmed by the caller.
func (p plan) approvalKind() (extended, selfConfirmed bool) {
	switch {
	case p.approval != nil:
		return p.approval.ByExtension(), p.approval.DecidedByCaller
	case p.round != nil:
		return p.round.Extended, p.round.SelfConfirmed
	}
	return false, false
}

// deadline returns when a call with that timeout must end. A built-in has no timeout and sends nothing, so its deadline is now.
func (c *call) deadline(ctx context.Context, p plan, timeout time.Duration) (time.Time, error) {
	if timeout == 0 {
		return c.gateway.Now(), nil
	}
	if err := ctx.Err(); errors.Is(err, context.Canceled) {
		return time.Time{}, err
	}
	left := c.gateway.timeForServer(ctx, p, timeout)
	if left <= 0 {
		return time.Time{}, refusal.New(refusal.Timeout, "deadline", "The request ran out of time before this call could start. Nothing was sent. Call again.")
	}
	return c.gateway.Now().Add(left), nil
}

// timeLeft returns limit, or less if the request must end sooner.
func (g *Gateway) timeLeft(ctx context.Context, limit time.Duration) time.Duration {
	if end, ok := ctx.Deadline(); ok {
		return min(limit, time.Until(end)-g.Reserve)
	}
	return limit
}
