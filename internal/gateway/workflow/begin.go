package workflow

import (
	"context"
	"errors"
	"strings"
	"time"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/policy/step"
	"mcpgate/internal/store"
	"mcpgate/internal/store/cache"
)

// UnknownExecution is the answer to an id that is no execution's, and equally to another caller's.
func UnknownExecution() *refusal.Error {
	return refusal.New(refusal.InvalidArguments, "workflow.execution",
		"You have no such execution, so this call sent no step. An execution's id comes with its workflow's reply, and is kept for 7 days.")
}

// find returns the executions that a call could mean, and the index unless it gave an id.
func (e *Engine) find(ctx context.Context, call Call, given string) ([]*execution.Execution, *execution.Index, error) {
	if call.Execution == "" {
		index, err := e.Executions.Index(ctx, call.Caller.ID(), call.WorkflowID)
		if err != nil {
			return nil, nil, err
		}
		found, err := e.Executions.Find(ctx, index, given, execution.Digest(call.Input), call.RunName)
		return found, index, err
	}
	x, err := e.Executions.GetOwn(ctx, call.Caller.ID(), call.Execution)
	switch {
	case errors.Is(err, execution.ErrNotFound), err == nil && x.Workflow != call.WorkflowID:
		return nil, nil, UnknownExecution()
	case err != nil:
		return nil, nil, err
	case given != x.Given && given != x.Input && given != execution.Digest([]byte("{}")):
		return nil, nil, refusal.New(refusal.InvalidArguments, "workflow.execution",
			"Execution %s began with other input, which it keeps, so this call sent no step. To resume it, give its id with no arguments.", x.ID)
	}
	return []*execution.Execution{x}, nil, nil
}

// begin claims the next step of the execution that the job means, which it starts if there is none. If it returns
// a report, the job goes no further. After store.ErrConflict, it is to be tried again.
func (a *attempt) begin(ctx context.Context) (*Report, error) {
	found, index, err := a.find(ctx, a.Call, a.given)
	switch {
	case err != nil:
		return nil, err
	case len(found) > 1:
		return nil, a.ambiguous(found)
	case len(found) == 1:
		return a.meet(ctx, found[0])
	}
	if report, err := a.inherit(ctx, index); report != nil || err != nil {
		return report, err
	}
	return nil, a.start(ctx, index)
}

// meet is what a repeat does with its execution.
func (a *attempt) meet(ctx context.Context, x *execution.Execution) (*Report, error) {
	var err error
	switch {
	case x.State == execution.Paused:
		return a.resume(ctx, x)
	case x.State == execution.Running && !x.Repeated:
		x.Repeated = true
		err = a.Executions.Save(ctx, x)
	case x.Untold || !x.Told.IsZero() && x.Answers(a.now()):
		// Each telling starts the wait anew, so that a caller who only polls never starts over.
		x.Untold, x.Told = false, a.now()
		x.Extend(x.Told) // It is kept for as long as it is asked about.
		if err = a.Executions.Save(ctx, x); err == nil {
			a.Executions.Track(ctx, x)
		}
	}
	if errors.Is(err, store.ErrConflict) {
		return nil, err
	}
	// After any other error the telling may have been stored, and so must be made.
	return a.report(x, whyNot(x, a.Execution != "", a.now())), nil
}

func (a *attempt) resume(ctx context.Context, x *execution.Execution) (*Report, error) {
	a.discardUnlisted(ctx)
	start, err := a.Executions.StartOf(ctx, x)
	if err != nil {
		return nil, err
	}
	if a.input = start.Input; a.input == nil && execution.Digest(a.Input) == x.Input {
		a.input = a.Input
	}
	changed := !x.Fits(a.Workflow) || a.input == nil && a.given == x.Given
	if !x.Wrote() {
		if stale, err := a.isStale(ctx, x); err != nil {
			return nil, err
		} else if stale || changed {
			return a.supersede(ctx, x)
		}
	}
	switch {
	case changed:
		return a.report(x, refusal.New(refusal.DefinitionChanged, "workflow.changed",
			"The workflow has been changed since this execution began. An operator can put it back as it was, or cancel the execution.")), nil
	case a.input == nil:
		return nil, refusal.New(refusal.TooLarge, "workflow.input",
			"The input of execution %s was too long to keep, so this call sent no step. To resume it, repeat the workflow's call with that input.", x.ID)
	}
	if a.values, err = a.Executions.ValuesOf(ctx, x); err != nil {
		return nil, err
	}

	a.undoAdmission(ctx) // It was for a start that lost a race with this execution's.
	paused := x.Clone()
	x.Repeated = true
	a.claim(ctx, x)
	if err = a.Executions.Save(ctx, x); err != nil && !errors.Is(err, store.ErrConflict) {
		paused.Holder = a.holder
		_ = a.Executions.Settle(ctx, paused) // The claim may be stored all the same, and would hold a step that was never sent.
	}
	return nil, err
}

// isStale reports whether an execution that has written nothing should read again. It keeps its values only
// for an approver who was shown them, and only for as long as that request applies.
func (a *attempt) isStale(ctx context.Context, x *execution.Execution) (bool, error) {
	if x.Next == 0 || x.Approval == "" {
		return x.Next > 0 && !x.Inherited, nil
	}
	applies, err := a.Approvals.Applies(ctx, x.Approval)
	return !applies, err
}

// supersede ends an execution that has written nothing, so that a repeat starts afresh. An id never starts another.
func (a *attempt) supersede(ctx context.Context, x *execution.Execution) (*Report, error) {
	x.Finish(execution.Ended, a.now())
	if err := a.Executions.Save(ctx, x); err != nil {
		return nil, err
	}
	a.Approvals.EndWith(ctx, x)
	if a.Execution == "" {
		return nil, store.ErrConflict
	}
	a.Executions.Track(ctx, x)
	return a.report(x, refusal.New(refusal.PolicyDenied, "workflow.finished", "Its workflow has been changed, or what it had read may be out of date.")), nil
}

// start stores an execution with its first step claimed, and then lists it. Only the listing makes it this call's to send.
func (a *attempt) start(ctx context.Context, index *execution.Index) error {
	if count := index.Unfinished(a.now()); count >= execution.Limit(a.Settings.Approvals) {
		full := refusal.New(refusal.RateLimited, "workflow.max_unfinished",
			"You have %d unfinished executions of this workflow, which is the most allowed, so no other was started. Finish some, or ask an operator to cancel them.", count)
		full.RetryAfter = time.Minute
		return full
	}
	if a.admission == nil {
		admission, err := a.Admit(ctx)
		if err != nil {
			return err
		}
		a.admission = &admission
	}
	if a.unlisted != nil && a.now().Sub(a.unlisted.Started) > cache.Fresh { // Its claim and its configuration are getting old.
		a.discardUnlisted(ctx)
		return store.ErrConflict
	}
	if a.unlisted == nil {
		x, err := a.newExecution(ctx, execution.NewID(a.now()))
		if err != nil {
			return err
		}
		x.Approver = a.admission.Approver
		a.claim(ctx, x)
		if err := a.Executions.Save(ctx, x); err != nil {
			return err
		}
		a.unlisted, a.input, a.values = x, a.Input, step.Values{}
	}
	err := a.Executions.Add(ctx, index, a.unlisted)
	if err == nil {
		a.unlisted = nil
	} else if !errors.Is(err, store.ErrConflict) && !a.discardUnlisted(ctx) {
		a.admission = nil // It may be listed all the same, and go on under this admission.
	}
	return err
}

// discardUnlisted reports whether nothing is left of a start that failed. An entry without an execution counts for nothing.
func (a *attempt) discardUnlisted(ctx context.Context) bool {
	x := a.unlisted
	a.unlisted = nil
	return x == nil || a.Executions.Discard(ctx, x) == nil
}

func (a *attempt) newExecution(ctx context.Context, id string) (*execution.Execution, error) {
	x := &execution.Execution{ID: id, Caller: a.Caller.ID(), Person: a.Caller.Person, Membership: a.Membership, Given: a.given, Run: a.RunName, Named: a.RunName != "", Started: a.now()}
	if !x.Named { // Like any id, the name is fit for a sandbox's directory.
		x.Run = a.WorkflowID + "-" + strings.ToLower(a.holder[:10])
	}
	return x, a.Executions.Begin(ctx, x, a.Workflow, a.Input)
}
