// Package workflow runs a short sequence of tool calls, so that it can pause,
// resume on any instance, and never send a write twice.
package workflow

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/policy/step"
	"mcpgate/internal/store"
)

// An Engine moves executions on.
type Engine struct {
	Executions *execution.Store
	Approvals  *approval.Store
}

// A Call is what tells which execution a caller means.
type Call struct {
	Caller     identity.Caller
	Membership config.Membership
	WorkflowID string
	Given      jsontext.Value // the input as the caller gave it
	// Input is Given with its defaults, which the steps of a new execution get. One that resumes keeps its own.
	Input     jsontext.Value
	Skill     string // of the endpoint
	RunName   string // "" if the caller named none
	Execution string // its id, if the caller gave that
	// ResumeTool is the public name of the tool that resumes by id, or "" if the caller is not offered it.
	ResumeTool string
}

// A Job is one call of a workflow.
type Job struct {
	Call
	Workflow *config.Workflow
	Settings *config.Settings
	// Admit is asked only before a new execution starts.
	Admit func(context.Context) (Admission, error)
	// Check is asked each time that a step is about to be sent as the execution's first write. It gives the refusal that a later step would meet.
	Check func(context.Context, Position) *refusal.Error
	// Prepare is called before each step is claimed.
	Prepare func(_ context.Context, skill string, _ *config.Step) Prepared
}

// A Position is an execution at step Next, with what its steps' arguments are made of.
type Position struct {
	*execution.Execution
	Input  jsontext.Value
	Values step.Values
}

// An Admission lets a new execution start.
type Admission struct {
	Approver string // the operator who approved the start, if one did
	// Undo gives the approval back if it came to nothing, and the place in a rate limit too unless a step was sent.
	Undo func(ctx context.Context, sent bool)
}

// A Prepared is a step's call under one version of the configuration, so that what is claimed as a read is not sent as a write.
type Prepared struct {
	MayWrite bool
	Timeout  time.Duration
	Lifetime time.Duration // of the execution, if it stays at this step
	Send     func(ctx context.Context, at Position, arguments jsontext.Value) Outcome
}

// An Outcome is how a step's call ended.
type Outcome struct {
	Code      string         // as the record has it
	Held      string         // the code that it would have had, if its reply was held back
	Refusal   *refusal.Error // if that is what it came to
	Sent      bool
	Truncated bool
	Result    step.Result
}

// An attempt is one call's try at moving an execution on.
type attempt struct {
	*Engine
	Job
	holder string
	given  string // the digest of Given

	admission *Admission           // while it can still be undone
	unlisted  *execution.Execution // stored by start, which has yet to list it
	x         *execution.Execution
	prepared  Prepared // step x.Next
	input     jsontext.Value
	values    step.Values
	sent      bool // this call has sent a step
}

// Run starts an execution, or resumes one, and goes on until it completes or a step
// does not succeed. An error means that this call sent no step.
func (e *Engine) Run(ctx context.Context, job Job) (*Report, error) {
	a := &attempt{Engine: e, Job: job, holder: rand.Text(), given: execution.Digest(job.Given)}
	// A claim must be settled even if the caller leaves.
	detached := context.WithoutCancel(ctx)
	var report *Report
	err := store.Retry(detached, func() (err error) {
		report, err = a.begin(detached)
		return err
	})
	a.discardUnlisted(detached)
	if err != nil || report != nil {
		a.undoAdmission(detached)
		return report, err
	}
	for report == nil {
		report = a.step(ctx, detached)
	}
	e.Executions.Track(detached, a.x)
	return report, nil
}

// Standing reports on the execution that a call means, for a call that was refused before it got here.
// It changes nothing, and is nil unless there is one that has written.
func (e *Engine) Standing(ctx context.Context, call Call) *Report {
	found, _, err := e.find(ctx, call, execution.Digest(call.Given))
	if err != nil || len(found) != 1 || !found[0].Wrote() {
		return nil
	}
	return newReport(call, found[0], nil, e.Executions.Now())
}

func (a *attempt) undoAdmission(ctx context.Context) {
	if a.admission != nil {
		a.admission.Undo(ctx, a.sent)
		a.admission = nil
	}
}

func (a *attempt) now() time.Time { return a.Executions.Now().UTC() }
