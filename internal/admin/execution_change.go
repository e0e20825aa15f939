package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/store"
)

// CancelInput is the input of CancelExecution.
type CancelInput struct {
	ID     string `json:"-" path:"id"`
	Reason string `json:"reason,omitzero"` // the caller is told, word for word
	// Seen takes the execution's Version.
	Seen Seen `json:"seen,omitempty"`
}

// CancelExecution finishes an execution that is not running a step. Nothing is undone. Its caller's next repeat is told.
func (a *Admin) CancelExecution(ctx context.Context, operator identity.Operator, in CancelInput) (Execution, error) {
	return perform(ctx, a, operator, operating("execution:cancel", in.ID), func(r *request) (Execution, error) {
		reason, err := approval.CheckDecision(r.operator, in.Reason)
		if err != nil {
			return Execution{}, err
		}
		e, err := a.changeExecution(ctx, r, in.ID, in.Seen, func(e *execution.Execution) error { return e.Cancel(r.View, r.operator.Name, reason, a.Now()) })
		if err != nil {
			return Execution{}, err
		}
		a.Approvals.EndWith(ctx, e)
		r.summarize("cancelled workflow %s after %d of %d steps%s", e.Workflow, e.Next, len(e.Steps), strings.TrimSuffix(": "+reason, ": "))
		return r.describeExecution(e), nil
	})
}

// ResolveInput is the input of ResolveExecution.
type ResolveInput struct {
	ID string `json:"-" path:"id"`
	// TookEffect is what the operator found at the server. It must be given.
	TookEffect *bool `json:"took_effect"`
	// Seen takes the execution's Version.
	Seen Seen `json:"seen,omitempty"`
}

// A Resolved is an execution after ResolveExecution.
type Resolved struct {
	Execution
	Warnings []string `json:"warnings,omitempty"`
}

// ResolveExecution says whether a write that failed or was lost took effect, so that its execution can go on.
func (a *Admin) ResolveExecution(ctx context.Context, operator identity.Operator, in ResolveInput) (Resolved, error) {
	return perform(ctx, a, operator, operating("execution:resolve", in.ID), func(r *request) (Resolved, error) {
		if in.TookEffect == nil {
			return Resolved{}, Errorf(ErrInvalid, "say whether the step took effect")
		}
		var doubted execution.Step
		e, err := a.changeExecution(ctx, r, in.ID, in.Seen, func(e *execution.Execution) error {
			doubted = e.At()
			return e.Resolve(r.View, r.operator.Name, *in.TookEffect, a.Now())
		})
		if err != nil {
			return Resolved{}, err
		}
		found := "took no effect"
		if *in.TookEffect {
			found = "took effect"
		}
		r.summarize("found that step %s of workflow %s %s", doubted.ID, e.Workflow, found)
		resolved := Resolved{Execution: r.describeExecution(e)}
		if !a.liftFenceOf(ctx, r, e, doubted) {
			resolved.Warnings = []string{"its run may still be fenced, which refuses its next write; see `mcpgate runs show " + resolved.RunID + "`"}
		}
		return resolved, nil
	})
}

// liftFenceOf clears a run that the gateway named, if that step is all that fences it, and reports whether the run may write.
// In a caller's own run, the uncertain write could be another call of the same tool.
func (a *Admin) liftFenceOf(ctx context.Context, r *request, e *execution.Execution, doubted execution.Step) bool {
	_, cleared, err := a.Runs.Clear(ctx, e.Owner().Tenant, run.ID(e.Owner(), e.Run), r.operator.Name, func(fenced run.Run) error {
		if e.Named || len(fenced.Uncertain) > 1 || fenced.Uncertain[0].Tool != doubted.Tool {
			return ErrConflict
		}
		return nil
	})
	if err == nil && cleared > 0 {
		r.record.Summary += ", and cleared its run"
	}
	return err == nil || errors.Is(err, store.ErrNotFound)
}

// changeExecution checks what the operator saw within the write that makes the change.
func (a *Admin) changeExecution(ctx context.Context, r *request, id string, seen Seen, change func(*execution.Execution) error) (*execution.Execution, error) {
	return a.Executions.Change(ctx, id, func(e *execution.Execution) error {
		if !r.seesExecution(e) {
			return execution.ErrNotFound
		}
		described := r.describeExecution(e)
		r.record.Tenant, r.record.Execution, r.record.Run, r.record.RunID = described.Tenant, e.ID, described.Run, described.RunID
		if err := seen.check(r.shownExecution(e)); err != nil {
			return err
		}
		return change(e)
	})
}

// heldInRun warns of each execution of a run that clearing its fence does not move on.
func (a *Admin) heldInRun(ctx context.Context, r *request, cleared run.Run) (warnings []string) {
	ids, err := a.Executions.Listed(ctx, cleared.Tenant, "")
	found, failed := a.unfinished(ctx, r, ids)
	if err != nil || failed != nil {
		return []string{"the run's workflows could not be read, and one may still be stopped; see `mcpgate executions list`"}
	}
	for _, e := range found {
		if e.At().InDoubt() && run.ID(e.Owner(), e.Run) == cleared.ID {
			warnings = append(warnings, fmt.Sprintf("%s of workflow %s, and stays so until you resolve or cancel it; see `mcpgate executions show %s`", e.Standing(r.View), e.Workflow, e.ID))
		}
	}
	return warnings
}

// executionObstacle says why the execution that a request is a step of could no longer spend it, or is "".
func (a *Admin) executionObstacle(ctx context.Context, view *config.View, call *approval.Request) (string, error) {
	if call.Execution == "" {
		return "", nil
	}
	switch e, err := a.Executions.Get(ctx, call.Execution); {
	case errors.Is(err, execution.ErrNotFound):
		return "execution " + call.Execution + " has expired", nil
	case err != nil:
		return "", err
	case e.State != execution.Paused && e.State != execution.Running || e.At().ID != call.Step:
		return e.Standing(view), nil
	case !e.Fits(view.Workflow(e.Workflow)):
		return "workflow " + e.Workflow + " no longer has the steps that this execution began with", nil
	}
	return "", nil
}
