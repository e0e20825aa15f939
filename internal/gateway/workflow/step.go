package workflow

import (
	"cmp"
	"context"
	"errors"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/store"
)

// settleWithin is added to a step's timeout, for its checks and records.
const settleWithin = 15 * time.Second

// claim makes step x.Next this attempt's, once x is stored. An overdue claim on a write is never taken over: its step may have run.
func (a *attempt) claim(ctx context.Context, x *execution.Execution) {
	x.Skill = cmp.Or(x.Skill, a.Skill)
	a.x, a.prepared = x, a.Prepare(ctx, x.Skill, &a.Workflow.Steps[x.Next])
	x.State, x.Holder, x.Steps[x.Next].Writes = execution.Running, a.holder, a.prepared.MayWrite
	x.Deadline = a.now().Add(a.prepared.Timeout + settleWithin)
	x.Extend(x.Deadline.Add(a.prepared.Lifetime))
}

// step sends the claimed step and settles it. It returns nil if it has claimed another.
func (a *attempt) step(ctx, detached context.Context) *Report {
	x, writes := a.x, a.prepared.MayWrite
	current := &a.Workflow.Steps[x.Next]
	arguments, refused := a.values.Arguments(current, a.input, a.Settings.Limits)
	if refused != nil {
		return a.halt(detached, execution.Stopped, refused)
	}
	at := Position{x, a.input, a.values}
	if writes && !x.Wrote() {
		if foreseen := a.Check(ctx, at); foreseen != nil {
			return a.haltUnlessAsked(detached, string(foreseen.Code), foreseen)
		}
	}

	outcome := a.prepared.Send(ctx, at, arguments)
	a.sent, x.Cause = a.sent || outcome.Sent, outcome.Code
	switch ended := cmp.Or(outcome.Held, outcome.Code); {
	case outcome.Code == audit.OutcomeOK, (ended == audit.OutcomeOK || ended == string(refusal.TooLarge)) && outcome.Sent && writes:
		return a.advance(detached, outcome)
	case !outcome.Sent || !writes:
		return a.pause(detached, outcome)
	case outcome.Refusal != nil && outcome.Held == "" || outcome.Code == audit.OutcomeCancelled:
		x.Steps[x.Next].State = execution.StepLost
		return a.leave(detached, execution.Lost, nil)
	}
	earlier := x.Wrote()
	if x.Steps[x.Next].State = execution.StepFailed; earlier {
		return a.leave(detached, execution.Stopped, nil)
	}
	return a.leave(detached, execution.Ended, nil) // There is no finished write to protect, so it has failed as that tool alone would.
}

// advance stores a step's success and claims the next, in one write.
func (a *attempt) advance(ctx context.Context, outcome Outcome) *Report {
	x, ran := a.x, a.x.At().ID
	x.Succeed()
	later := a.Workflow.Steps[x.Next:]
	if len(later) == 0 && outcome.Code == audit.OutcomeOK {
		return a.leave(ctx, execution.Completed, nil)
	}
	if len(later) == 0 { // Its result is too large, or held back. The caller gets an error, and may well repeat.
		return a.leave(ctx, execution.Stopped, nil)
	}
	tooLarge := refusal.New(refusal.TooLarge, "workflow.values", "What later steps need of the earlier results is too large to keep.")
	if wanted := a.values.Keep(later, ran, outcome.Result); wanted && outcome.Truncated {
		return a.halt(ctx, execution.Stopped, tooLarge) // Half a text must not be written on as if it were whole.
	} else if wanted && outcome.Held != "" {
		return a.halt(ctx, execution.Stopped, outcome.Refusal)
	}
	if err := a.Executions.SetValues(ctx, x, a.values); err != nil {
		return a.halt(ctx, execution.Stopped, notStored(err))
	}

	expires, start := x.Expires, x.Start
	a.claim(ctx, x)
	err := a.settle(ctx, expires)
	if errors.Is(err, store.ErrTooLarge) {
		x.Start = "" // A repeat can bring the input again.
		err = a.settle(ctx, expires)
	}
	switch {
	case errors.Is(err, store.ErrTooLarge):
		x.Start = start
		return a.halt(ctx, execution.Stopped, tooLarge)
	case err != nil:
		return a.unstored(notStored(err))
	}
	return nil
}

// pause follows a step that changed nothing: it was not sent, or is a declared read.
func (a *attempt) pause(ctx context.Context, outcome Outcome) *Report {
	x := a.x
	waits := outcome.Code == string(refusal.ApprovalRequired) && outcome.Refusal != nil
	if waits {
		x.Approval = outcome.Refusal.Approval
	}
	if outcome.Sent || waits && outcome.Refusal.Rule == "approval.used" {
		x.Attempt, x.Approval, x.Inherited = x.Attempt+1, "", false
	}
	if waits {
		return a.leave(ctx, execution.Paused, nil)
	}
	return a.haltUnlessAsked(ctx, outcome.Code, nil)
}

// haltUnlessAsked keeps an open breaker or the like from costing the caller an approval, or the approver the values that they saw.
func (a *attempt) haltUnlessAsked(ctx context.Context, code string, why *refusal.Error) *Report {
	if asked := a.x.Approval != "" || a.x.Inherited; asked && passes(code) {
		return a.leave(ctx, execution.Paused, why)
	}
	return a.halt(ctx, execution.Paused, why)
}

// halt leaves an execution that has written in state, and ends one that has not.
func (a *attempt) halt(ctx context.Context, state execution.State, why *refusal.Error) *Report {
	if a.x.Wrote() {
		return a.leave(ctx, state, why)
	}
	report := a.leave(ctx, execution.Ended, why)
	if !report.unstored {
		a.undoAdmission(ctx)
	}
	return report
}

// leave gives up the claim. why is nil if the step's own outcome says why.
func (a *attempt) leave(ctx context.Context, state execution.State, why *refusal.Error) *Report {
	x, expires := a.x, a.x.Expires
	if x.State, x.Deadline = state, (time.Time{}); why != nil {
		x.Cause = string(why.Code)
	}
	if state.Unfinished() {
		x.Extend(a.now().Add(a.prepared.Lifetime))
	} else {
		x.Finish(state, a.now())
	}
	if state == execution.Stopped && !x.At().InDoubt() {
		x.Values = "" // Nothing can make it go on, and they may be what does not fit.
	}
	switch err := a.settle(ctx, expires); {
	case err == nil:
	case state == execution.Completed, state == execution.Lost && !errors.Is(err, execution.ErrClaimLost): // The claim falls overdue, which also stops repeats.
		a.x = a.unsettled()
		return a.report(x, why)
	case why == nil && !x.At().InDoubt(): // The step's own advice would rest on what was not stored.
		return a.unstored(notStored(err))
	default:
		return a.unstored(why)
	}
	if state == execution.Ended {
		a.Approvals.EndWith(ctx, x)
	}
	return a.report(x, why)
}

// settle stores the execution, unless it has expired meanwhile: a repeat may then have started another.
func (a *attempt) settle(ctx context.Context, expires time.Time) error {
	if !a.now().Before(expires) {
		return execution.ErrClaimLost
	}
	return a.Executions.Settle(ctx, a.x)
}

// unsettled returns the execution as its index must go on having it, when the store may not know how this attempt ended.
func (a *attempt) unsettled() *execution.Execution {
	x := a.x.Clone()
	x.State = execution.Running
	return x
}

func (a *attempt) unstored(why *refusal.Error) *Report {
	report := a.report(a.x, why)
	report.State, report.Resumable, report.Expires, report.unstored = "", false, time.Time{}, true
	a.x = a.unsettled()
	return report
}

func notStored(err error) *refusal.Error {
	return &refusal.Error{Code: refusal.AuditUnavailable, Rule: "store", Cause: err}
}
