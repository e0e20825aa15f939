package admin

import (
	"context"
	"fmt"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/policy/execution"
)

// A TouchedWorkflow is one whose steps a change replaces or removes, while it has unfinished executions.
type TouchedWorkflow struct {
	Workflow string `json:"workflow"`
	Removed  bool   `json:"removed,omitzero"`
	// Held have written, and are refused until the steps are put back. Restarted have not, and so start afresh.
	Held      []string `json:"held,omitempty"`
	Restarted []string `json:"restarted,omitempty"`
}

// Warnings says it in words.
func (t TouchedWorkflow) Warnings() (warnings []string) {
	change := "changes the steps of workflow " + t.Workflow
	if t.Removed {
		change = "removes workflow " + t.Workflow
	}
	if len(t.Held) > 0 {
		warnings = append(warnings, fmt.Sprintf("this %s, so these unfinished executions, which have written, cannot go on unless it is put back: %s", change, someOf(t.Held)))
	}
	if len(t.Restarted) > 0 {
		warnings = append(warnings, fmt.Sprintf("this %s, so these unfinished executions, which have written nothing, are given up with their approvals: %s", change, someOf(t.Restarted)))
	}
	return warnings
}

func someOf(ids []string) string {
	const named = 10
	if len(ids) > named {
		return fmt.Sprintf("%s and %d more", strings.Join(ids[:named], ", "), len(ids)-named)
	}
	return strings.Join(ids, ", ")
}

// touchedWorkflows reads the store only for a workflow whose steps next does not keep.
func (a *Admin) touchedWorkflows(ctx context.Context, r *request, next *config.Document) (touched []TouchedWorkflow, _ error) {
	if len(r.View.Workflows) == 0 {
		return nil, nil
	}
	proposed := config.NewView(&config.Document{Workflows: next.Workflows})
	for i := range r.View.Workflows {
		live := &r.View.Workflows[i]
		after := proposed.Workflow(live.ID)
		if after != nil && execution.Pin(after) == execution.Pin(live) {
			continue
		}
		ids, err := a.listedExecutions(ctx, r, "", live.ID)
		if err != nil {
			return nil, err
		}
		found, err := a.unfinished(ctx, r, ids)
		if err != nil {
			return nil, err
		}
		one := TouchedWorkflow{Workflow: live.ID, Removed: after == nil}
		for _, e := range found {
			switch {
			case e.Fits(after): // The change puts its steps back.
			case e.Wrote() || e.State == execution.Running && e.At().Writes:
				one.Held = append(one.Held, e.ID)
			default:
				one.Restarted = append(one.Restarted, e.ID)
			}
		}
		if len(one.Held)+len(one.Restarted) > 0 {
			touched = append(touched, one)
		}
	}
	return touched, nil
}

// warnOfExecutions adds the executions that a draft touches to its warnings. A store that fails does not hold an edit back.
func (a *Admin) warnOfExecutions(ctx context.Context, r *request, d *draft) {
	touched, err := a.touchedWorkflows(ctx, r, d.Document)
	if err != nil {
		d.warn("this changes a workflow whose unfinished executions could not be read; see `mcpgate executions list`")
	}
	for _, one := range touched {
		d.warnings = append(d.warnings, one.Warnings()...)
	}
}
