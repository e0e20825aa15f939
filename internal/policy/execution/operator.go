package execution

import (
	"errors"
	"fmt"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/policy/step"
)

// ErrState means that an operator's change does not apply to the execution as it stands.
var ErrState = errors.New("nothing was changed")

// Standing tells an operator where the execution stands, as a clause.
func (e *Execution) Standing(view *config.View) string {
	switch state := e.StateIn(view); {
	case state == CallerGone:
		return "the agent or tenant of execution " + e.ID + " has been removed"
	case state == Cancelled:
		return "execution " + e.ID + " was cancelled"
	case !state.Unfinished():
		return fmt.Sprintf("execution %s has %s", e.ID, state)
	case e.Next == len(e.Steps):
		return "execution " + e.ID + " is stopped after its last step"
	default:
		return fmt.Sprintf("execution %s is %s at step %s", e.ID, state, e.At().ID)
	}
}

// Cancel finishes an execution that is not running. A step in flight cannot be called back, and its outcome must still be stored.
func (e *Execution) Cancel(view *config.View, operator, reason string, now time.Time) error {
	switch state := e.StateIn(view); {
	case state == Running:
		return fmt.Errorf("%s, so %w; cancel it once that step has ended", e.Standing(view), ErrState)
	case !state.Unfinished():
		return fmt.Errorf("%s, so %w", e.Standing(view), ErrState)
	}
	e.Finish(Cancelled, now)
	e.CancelledBy, e.Reason, e.Untold = operator, reason, true
	return nil
}

// Resolve takes an operator's word on a write that failed or was lost. The caller's next repeat goes on after
// the step if it took effect, and otherwise sends it again.
func (e *Execution) Resolve(view *config.View, operator string, tookEffect bool, now time.Time) error {
	flow, doubted := view.Workflow(e.Workflow), e.At()
	switch {
	case !e.StateIn(view).Unfinished():
		return fmt.Errorf("%s and cannot go on, so %w", e.Standing(view), ErrState)
	case e.State == Running:
		return fmt.Errorf("%s, so %w; unless that step ends first, it counts as lost from %s", e.Standing(view), ErrState, e.Deadline.Format(time.RFC3339))
	case !doubted.InDoubt():
		return fmt.Errorf("%s, with no write in doubt, so %w", e.Standing(view), ErrState)
	case !e.Fits(flow):
		return fmt.Errorf("workflow %s no longer has the steps that this execution began with, so %w; put them back, or cancel it", e.Workflow, ErrState)
	case tookEffect && step.Values{}.Keep(flow.Steps[e.Next+1:], doubted.ID, step.Result{}):
		return fmt.Errorf("later steps need the result of step %s, which the gateway does not have, so %w; cancel the execution, and do the rest by hand", doubted.ID, ErrState)
	}
	e.Steps[e.Next].State, e.Steps[e.Next].ResolvedBy = StepToCome, operator
	e.State, e.Attempt, e.Cause, e.Approval, e.Inherited = Paused, e.Attempt+1, "", "", false
	e.Extend(now.Add(Lifetime(view.Settings.Approvals)))
	if tookEffect {
		e.Succeed()
	}
	if e.Next == len(e.Steps) {
		e.Finish(Completed, now)
		e.Untold = true
	}
	return nil
}
