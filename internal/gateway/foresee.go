package gateway

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/policy/rate"
	"mcpgate/internal/policy/step"
)

// checkSteps returns the refusal that one of a workflow's steps is sure to meet as things are, or nil.
// next is the first that has not run, and the first skip from there are left out.
func (c *call) checkSteps(ctx context.Context, flow *config.Workflow, run string, next, skip int, input jsontext.Value, values step.Values) *refusal.Error {
	if next+skip == len(flow.Steps) {
		return nil
	}
	r := *c.Request
	r.Run = run
	c.gateway.Renew(ctx, &r)
	peeked := map[rate.Limit]bool{}
	for _, ruling := range c.gateway.judge(&r).Steps(ctx, flow, next, input, values)[skip:] {
		r.Params = wire.Object{{Name: "arguments", Value: ruling.Arguments}}
		err := c.gateway.begin(&r).checkStep(ctx, ruling, run == c.Run, peeked)
		if refused := failed(err, notSent).refusal; err != nil && refused != nil {
			foreseen := *refused
			foreseen.Message = "Step " + ruling.Step.ID + " would be refused. " + refused.Message
			return &foreseen
		}
	}
	return nil
}

// checkStep adds to the judge's ruling what check and admit would find in the store, and claims nothing.
func (c *call) checkStep(ctx context.Context, ruling judge.StepRuling, runIsNamed bool, peeked map[rate.Limit]bool) error {
	switch missing, isMissing := errors.AsType[*judge.NotFoundError](ruling.Err); {
	case isMissing:
		return refusal.New(refusal.ServerUnavailable, missing.Rule, "Its tool is not available. Tell the user.")
	case errors.Is(ruling.Err, judge.ErrWithdrawn):
		return c.refuseWithdrawn(ctx, ruling.Target.Server)
	case ruling.Err != nil:
		return ruling.Err
	}
	p := plan{target: target{Target: ruling.Target}, Ruling: judge.Ruling{Decision: ruling.Decision}}
	if runIsNamed { // A denial is not bound to the directory of a run that the gateway named.
		p.Mapped.Sandbox = c.judge.Sandbox(p.Server)
	}
	p, err := c.checkState(ctx, p)
	for _, limit := range p.Decision.Limits {
		if err == nil && !peeked[limit] {
			peeked[limit], err = true, c.gateway.Rates.Peek(ctx, limit)
		}
	}
	if err == nil && p.Decision.Approval != "" && ruling.Arguments != nil {
		err = c.gateway.Approvals.CheckNotDenied(ctx, c.askedFor(p))
	}
	return err
}
