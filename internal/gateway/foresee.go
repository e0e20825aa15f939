package gateway

import (
	"cmp"
	"context"
	"errors"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/workflow"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/policy/rate"
)

// checkSteps returns the refusal that one of an execution's remaining steps is sure to meet as things are, or nil.
// later is false if that is the step at hand.
func (c *call) checkSteps(ctx context.Context, flow *config.Workflow, at workflow.Position) (later bool, _ *refusal.Error) {
	r := c.stepRequest(ctx, flow, at.Skill)
	r.Run = at.Run
	needs := map[rate.Limit]int{}
	j, _ := c.gateway.judgeWithMark(ctx, r, c.gateway.judge(r)) // If it cannot be read, each step finds that for itself.
	for i, ruling := range j.Steps(ctx, flow, at.Next, at.Input, at.Values) {
		r.Params = wire.Object{{Name: "arguments", Value: ruling.Arguments}}
		if err := c.gateway.begin(r).checkStep(ctx, ruling, at.Named, needs); err != nil {
			foreseen := *cmp.Or(failed(err, notSent).refusal, refusal.New(refusal.Timeout, "deadline", "The request ended first."))
			foreseen.Message = "Step " + ruling.Step.ID + " would be refused. " + foreseen.Message
			return i > 0, &foreseen
		}
	}
	return false, nil
}

// checkStep adds to the judge's ruling what check and admit would find in the store, and claims nothing.
// needs counts the places in each rate limit that the steps so far would take.
func (c *call) checkStep(ctx context.Context, ruling judge.StepRuling, runIsNamed bool, needs map[rate.Limit]int) error {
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
		// Steps that no one window can hold may still run, with a pause.
		if needs[limit]++; err == nil && needs[limit] <= limit.Calls {
			err = c.gateway.Rates.Peek(ctx, limit, needs[limit])
		}
	}
	if err == nil && p.Decision.Approval != "" && ruling.Arguments != nil {
		err = c.gateway.Approvals.CheckNotDenied(ctx, c.askedFor(ctx, p))
	}
	return err
}
