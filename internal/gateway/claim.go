package gateway

import (
	"context"
	"slices"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/upstream/breaker"
)

// claim takes what the call uses up. Each claim is one conditional write, so
// of racing instances only one wins it.
func (c *call) claim(ctx context.Context) (err error) {
	g := c.gateway
	if err := g.Rates.Take(ctx, c.decision.Limits); err != nil {
		return err
	}

	if c.pass, err = g.Breakers.Admit(ctx, c.server, c.deadline); err != nil {
		return err
	}

	if c.approval != nil {
		// The undo comes first, because a write that fails may have been made all the same.
		c.undo = append(c.undo, func(ctx context.Context) error { return g.Approvals.Return(ctx, c.approval) })
		if err := g.Approvals.Spend(ctx, c.approval, c.deadline); err != nil {
			return err
		}
	}

	if c.round != nil && (c.mayWrite() || c.round.Approval != "") {
		if err := c.claimRound(ctx); err != nil {
			return err
		}
	}

	if c.Run != "" && c.mayWrite() {
		if c.marker, err = g.Runs.Mark(ctx, c.Caller, c.Run, c.id, c.publicTool(), c.deadline); err != nil {
			return err
		}
		c.undo = append(c.undo, func(ctx context.Context) error { return g.Runs.Withdraw(ctx, c.marker) })
	}
	return nil
}

// giveBack returns the claims of a call that was never sent.
func (c *call) giveBack(ctx context.Context) {
	c.gateway.Breakers.Return(ctx, c.server, c.pass)
	c.undoClaims(ctx)
}

func (c *call) undoClaims(ctx context.Context) {
	for _, undo := range slices.Backward(c.undo) {
		if err := undo(ctx); err != nil {
			c.warn("a claim could not be given back", err)
		}
	}
}

// settle tells the breaker and the run how the call ended. It comes before
// the answer is delivered, so that the caller's next call meets the result.
func (c *call) settle(ctx context.Context, answer *Answer) {
	verdict := breaker.Success
	switch {
	case c.failure != nil && c.failure.Counts():
		verdict = breaker.Failure
	case c.failure != nil:
		verdict = breaker.Neutral
	}
	c.gateway.Breakers.Report(ctx, c.server, c.pass, verdict)

	if !answer.Sent {
		c.undoClaims(ctx)
	} else if c.marker != nil {
		// If this write fails, the marker falls overdue and fences the run.
		if err := c.gateway.Runs.Settle(ctx, c.marker, answer.Outcome, c.uncertain(answer)); err != nil {
			c.warn("a run marker could not be settled", err)
		}
	}
}

// uncertain reports whether a write that was sent may have been left half done.
func (c *call) uncertain(answer *Answer) bool {
	switch answer.Outcome {
	case audit.OutcomeOK, audit.OutcomeInputRequired, string(refusal.TooLarge):
		return false
	}
	return c.reply == nil || !rejectedUnrun(c.reply.Error)
}

func (c *call) warn(message string, err error) {
	c.gateway.Logger.Warn(message, "call", c.id, "error", c.secrets().Text(err.Error()))
}
