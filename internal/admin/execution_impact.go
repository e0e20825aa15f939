package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/policy/judge"
)

// A TouchedWorkflow is one that a change edits, removes or takes from a caller, while it has unfinished executions.
type TouchedWorkflow struct {
	Workflow string `json:"workflow"`
	Removed  bool   `json:"removed,omitzero"`
	// Held have written, and are refused until the steps are put back. Restarted have not, and so start afresh.
	Held      []string `json:"held,omitempty"`
	Restarted []string `json:"restarted,omitempty"`
	// Stranded are those whose callers lose the workflow.
	Stranded []string `json:"stranded,omitempty"`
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
	if len(t.Stranded) > 0 {
		warnings = append(warnings, fmt.Sprintf("this takes workflow %s from the callers of these unfinished executions, which then cannot go on: %s", t.Workflow, someOf(t.Stranded)))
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

// touchedWorkflows reads the store only for a workflow whose steps the proposal does not keep, or that somebody loses by it.
func (a *Admin) touchedWorkflows(ctx context.Context, r *request, proposed *policy.Policy, access []judge.AccessChange) (touched []TouchedWorkflow, _ error) {
	for i := range r.View.Workflows {
		live := &r.View.Workflows[i]
		after := proposed.View().Workflow(live.ID)
		lost := slices.ContainsFunc(access, func(c judge.AccessChange) bool {
			return c.Change == judge.Loses && slices.Contains(c.Names, r.View.PublicName(config.Self, live.ID))
		})
		sameSteps := after != nil && execution.Pin(after) == execution.Pin(live)
		if sameSteps && !lost {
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
			stops := func(rules *policy.Policy) bool {
				owner := e.Owner()
				access := withGroups(accessOf(rules, owner.Tenant, owner.Agent), owner.Subject, e.Membership)
				return !identity.Current(rules.View(), e.Caller) || workflowObstacle(rules.View().Workflow(live.ID), access, owner.Subject != "") != ""
			}
			switch {
			case e.Fits(after) && stops(proposed) && !stops(r.policy()):
				one.Stranded = append(one.Stranded, e.ID)
			case e.Fits(after) || sameSteps: // The change puts its steps back, or leaves them.
			case e.Wrote() || e.State == execution.Running && e.At().Writes:
				one.Held = append(one.Held, e.ID)
			default:
				one.Restarted = append(one.Restarted, e.ID)
			}
		}
		if len(one.Held)+len(one.Restarted)+len(one.Stranded) > 0 {
			touched = append(touched, one)
		}
	}
	return touched, nil
}
