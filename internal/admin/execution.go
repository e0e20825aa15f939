package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/identity"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/redact"
)

// An Execution is one run through a workflow's steps. Its run, person and input are outside text.
type Execution struct {
	ID       string          `json:"id"`
	Workflow string          `json:"workflow"`
	State    execution.State `json:"state"`
	// Version changes with the state and the step, and not when a caller merely asks again.
	Version string `json:"version"`
	// Changed means that the workflow no longer has the steps that this unfinished execution began with.
	Changed bool `json:"changed,omitzero"`

	Tenant  string `json:"tenant"`
	Agent   string `json:"agent,omitzero"`
	Person  string `json:"person,omitzero"`
	Subject string `json:"subject,omitzero"`
	Run     string `json:"run"`
	RunID   string `json:"run_id"`

	Steps    []execution.Step `json:"steps"`
	Step     string           `json:"step,omitzero"`     // the first that has not succeeded
	Cause    string           `json:"cause,omitzero"`    // the outcome that left it there
	Approval string           `json:"approval,omitzero"` // the request that the step opened
	Wrote    bool             `json:"wrote"`             // a step that may write has been sent
	// InDoubt means that Step was sent and failed or got no answer, so that it can be resolved.
	InDoubt bool `json:"in_doubt,omitzero"`
	// Input is masked as an approval's arguments are. Only Admin.Execution gives it, and only if it was kept.
	Input jsontext.Value `json:"input,omitzero"`

	Started     time.Time `json:"started"`
	Updated     time.Time `json:"updated"`
	Expires     time.Time `json:"expires,omitzero"` // while it is unfinished
	Finished    time.Time `json:"finished,omitzero"`
	ApprovedBy  string    `json:"approved_by,omitzero"` // of its start
	CancelledBy string    `json:"cancelled_by,omitzero"`
	Reason      string    `json:"reason,omitzero"`
}

func (r *request) shownExecution(e *execution.Execution) shown {
	return shown{what: "execution " + e.ID, version: versionOf(e.ID, e.StateIn(r.View), e.Next, e.Attempt), now: e.Standing(r.View)}
}

func (r *request) describeExecution(e *execution.Execution) Execution {
	owner := e.Owner()
	described := Execution{
		ID: e.ID, Workflow: e.Workflow, State: e.StateIn(r.View), Version: r.shownExecution(e).version,
		Tenant: owner.Tenant, Agent: owner.Agent, Person: e.Person, Subject: owner.Subject, Run: redact.MaskText(e.Run), RunID: run.ID(owner, e.Run),
		Steps: e.Progress(nil), Step: e.At().ID, Cause: e.Cause, Approval: e.Approval, Wrote: e.Wrote(),
		Started: e.Started, Updated: e.Updated, Finished: e.Finished, ApprovedBy: e.Approver, CancelledBy: e.CancelledBy, Reason: e.Reason,
	}
	if described.State.Unfinished() {
		described.Expires, described.InDoubt, described.Changed = e.Expires, e.At().InDoubt(), !e.Fits(r.View.Workflow(e.Workflow))
	}
	return described
}

// An ExecutionQuery selects unfinished executions.
type ExecutionQuery struct {
	Tenant   string `json:"tenant,omitzero"`
	Workflow string `json:"workflow,omitzero"`
	Paging
}

// ListExecutions lists the unfinished executions, the oldest first.
func (a *Admin) ListExecutions(ctx context.Context, operator identity.Operator, q ExecutionQuery) (Page[Execution], error) {
	return perform(ctx, a, operator, reading("execution:list", q.Tenant), func(r *request) (Page[Execution], error) {
		if !isKeyText(q.Workflow) {
			return Page[Execution]{}, Errorf(ErrInvalid, "that is not a workflow's id")
		}
		read := func() ([]string, error) { return a.listedExecutions(ctx, r, q.Tenant, q.Workflow) }
		page, err := paginateOnce(a, r, q.Paging, fmt.Sprintf("%q %q", q.Tenant, q.Workflow), read, func(id string) string { return id })
		if err != nil {
			return Page[Execution]{}, err
		}
		found, err := a.unfinished(ctx, r, page.Items)
		listed := Page[Execution]{Items: []Execution{}, Next: page.Next}
		for _, e := range found {
			listed.Items = append(listed.Items, r.describeExecution(e))
		}
		return listed, err
	})
}

// listedExecutions returns the ids of those that may be unfinished, of one tenant or of all that the operator covers.
func (a *Admin) listedExecutions(ctx context.Context, r *request, tenant, workflow string) ([]string, error) {
	return acrossTenants(r, tenant, func(tenant string) ([]string, error) { return a.Executions.Listed(ctx, tenant, workflow) })
}

// unfinished reads executions, and returns the oldest first of those that can go on.
func (a *Admin) unfinished(ctx context.Context, r *request, ids []string) ([]*execution.Execution, error) {
	found := make([]*execution.Execution, len(ids))
	err := parallel(ids, func(i int, id string) (err error) {
		if found[i], err = a.Executions.Get(ctx, id); errors.Is(err, execution.ErrNotFound) {
			return nil
		}
		return err
	})
	found = slices.DeleteFunc(found, func(e *execution.Execution) bool { return e == nil || !e.StateIn(r.View).Unfinished() })
	slices.SortFunc(found, func(a, b *execution.Execution) int { return strings.Compare(a.ID, b.ID) })
	return found, err
}

// seesExecution keeps a removed tenant's executions from the operators of a later tenant of its name.
func (r *request) seesExecution(e *execution.Execution) bool {
	return r.operator.Covers(e.Owner().Tenant) && (!r.limited() || identity.CurrentTenant(r.View, e.Caller))
}

// Execution returns an execution, finished or not, with its input and its steps' arguments.
func (a *Admin) Execution(ctx context.Context, operator identity.Operator, ref Ref) (Execution, error) {
	return perform(ctx, a, operator, reading("execution:show", ref.ID), func(r *request) (Execution, error) {
		e, err := a.Executions.Get(ctx, ref.ID)
		if err != nil {
			return Execution{}, err
		}
		if !r.seesExecution(e) {
			return Execution{}, execution.ErrNotFound
		}
		start, err := a.Executions.StartOf(ctx, e)
		if err != nil {
			return Execution{}, err
		}
		described := r.describeExecution(e)
		mask := a.Approvals.Masker(ctx, described.Tenant)
		described.Input, described.Steps = mask.JSON(start.Input), e.Progress(start.Steps)
		for i, step := range described.Steps {
			described.Steps[i].Arguments = mask.JSON(step.Arguments)
		}
		return described, mask.Err
	})
}
