package gateway

import (
	"context"
	"errors"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/background"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/rate"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream/breaker"
)

// claims are what a call holds until it is settled or gives them back.
type claims struct {
	quota    rate.Quota
	pass     breaker.Pass
	approval *approval.Request
	round    *round
	marker   *run.Marker
}

// claim takes what the call uses up. Each claim is one conditional write, so of racing instances
// only one wins it. A write that fails may have been made all the same, so held includes it.
func (c *call) claim(ctx context.Context, p plan) (held claims, err error) {
	g := c.gateway
	if held.quota, err = g.Rates.Take(ctx, p.Decision.Limits); err != nil {
		return held, err
	}
	if !p.inGateway() {
		if held.pass, err = g.Breakers.AdmitCall(ctx, c.view, p.Server, c.breakerScope(p.target), p.deadline); err != nil {
			return held, err
		}
		if held.pass.ProbesServer() { // If this call is slow or proves nothing, a check takes over.
			g.Recheck(ctx, p.Server.ID, breaker.ProbePatience)
		}
	}
	if held.approval = p.approval; p.approval != nil {
		if err = g.Approvals.Spend(ctx, p.approval, p.deadline); err != nil {
			return held, err
		}
	}
	// A round works once, so that a replay cannot repeat a write or stretch an approval.
	if p.round != nil && (p.mayWrite() || p.round.Approval != "") {
		if err = p.round.spend(ctx, g.State, c.id); errors.Is(err, store.ErrSpent) {
			return held, wire.Errorf(wire.CodeInvalidParams, "This requestState was already used, and the call was not sent again.")
		}
		if held.round = p.round; err != nil {
			return held, err
		}
	}
	if c.Run != "" && p.mayWrite() {
		held.marker, err = g.Runs.Mark(ctx, c.Caller, c.Run, c.id, p.Public, p.deadline)
	}
	return held, err
}

// giveBack releases the claims of a call that was never sent.
func (c *call) giveBack(ctx context.Context, p plan, held claims) {
	g := c.gateway
	if !p.inGateway() {
		g.Breakers.ReportCall(ctx, p.Server, held.pass, breaker.Verdict{})
	}
	err := errors.Join(g.Runs.Withdraw(ctx, held.marker), g.Rates.Return(ctx, held.quota))
	if held.round != nil {
		err = errors.Join(err, held.round.unspend(ctx, g.State, c.id))
	}
	if held.approval != nil {
		err = errors.Join(err, g.Approvals.Return(ctx, held.approval))
	}
	if err != nil {
		c.warn(p, "a claim could not be given back", err)
	}
}

// settle tells the breakers and the run how the call ended. The run's write goes on beside that of the record.
// The answer must wait for it, so that the caller's next call meets the result.
func (c *call) settle(ctx context.Context, p plan, held claims, exchanged exchange, o outcome) (wait func()) {
	c.gateway.Breakers.ReportCall(ctx, p.Server, held.pass, exchanged.verdict(p, o))
	if exchanged.wantsCheck() {
		c.gateway.Recheck(ctx, p.Server.ID, 0)
	}
	if o.delivery == notSent {
		if held.pass = (breaker.Pass{}); exchanged.failure.Declined() {
			held.quota = rate.Quota{} // The limits bound what the server receives, whatever it answers.
		}
		c.giveBack(ctx, p, held)
		return nil
	}
	if held.marker == nil {
		return nil
	}
	if o.task != nil {
		c.extendMarker(ctx, p, held.marker, o.task.Deadline)
		return nil
	}
	return c.startSettling(ctx, p, held.marker, o.code, uncertain(exchanged, o))
}

func (c *call) startSettling(ctx context.Context, p plan, marker *run.Marker, outcome string, uncertain bool) (wait func()) {
	return background.Task(ctx, func(ctx context.Context) { c.settleMarker(ctx, p, marker, outcome, uncertain) })
}

// If the write of settleMarker or extendMarker fails, the marker falls overdue and fences the run.
func (c *call) settleMarker(ctx context.Context, p plan, marker *run.Marker, outcome string, uncertain bool) {
	if err := c.gateway.Runs.Settle(ctx, marker, outcome, uncertain); err != nil {
		c.warn(p, "a run marker could not be settled", err)
	}
}

func (c *call) extendMarker(ctx context.Context, p plan, marker *run.Marker, deadline time.Time) {
	if err := c.gateway.Runs.Extend(ctx, marker, deadline); err != nil {
		c.warn(p, "a run marker could not be extended", err)
	}
}

// uncertain reports whether a write that was sent may have been left half done.
func uncertain(exchanged exchange, o outcome) bool {
	switch o.serverCode() {
	case audit.OutcomeOK, audit.OutcomeInputRequired, string(refusal.TooLarge):
		return false
	}
	return exchanged.reply == nil || exchanged.ofTask || !neverStarted(exchanged.reply.Error, exchanged.route.protocol.Revision)
}

func (c *call) warn(p plan, message string, err error) {
	c.gateway.Logger.Warn(message, "call", c.id, "error", p.secrets().Text(err.Error()))
}
