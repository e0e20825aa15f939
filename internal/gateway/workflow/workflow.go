// Package workflow runs a short sequence of tool calls, so that it can pause,
// resume on any instance, and never send a step twice.
package workflow

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/step"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// An Engine keeps the progress of workflows in the state table.
type Engine struct {
	State store.Table
	Box   *secret.Box // for the parts of results that later steps need
	Now   func() time.Time
}

// A Job is one call of a workflow. Jobs with the same workflow, owner, run and input are repeats of each other.
type Job struct {
	Workflow *config.Workflow
	Owner    string
	Run      string // "" to have one named
	Input    jsontext.Value
	Limits   config.Limits // of a step's arguments
	// Lifetime is how long a paused workflow can be resumed, and how long one with an unknown step is held.
	Lifetime time.Duration
	Timeout  func(*config.Step) time.Duration
	// Admit is asked before the first step, and not again once it has agreed. It names the operator who approved the job, if one did.
	Admit func(context.Context) (approver string, _ error)
	Call  func(ctx context.Context, run, approver string, step *config.Step, arguments jsontext.Value) Outcome
}

// An Outcome is how a step's call ended.
type Outcome struct {
	End       End
	Truncated bool
	Result    step.Result
}

// An End says what a step's call means for the workflow.
type End int

// The ends of a step.
const (
	Unknown   End = iota // a write got no answer: the workflow is held, as after a crash
	Succeeded            // the workflow goes on
	Unchanged            // it was not sent, or was a read that got no answer: a repeat tries it again
	Failed               // the server said so: the workflow is over
)

// A Report says how far a workflow got.
type Report struct {
	Run       string   `json:"run"`
	Ran       []string `json:"ran"`                 // the steps that succeeded
	StoppedAt string   `json:"stopped_at,omitzero"` // "" if all did
	Resumable bool     `json:"resumable,omitzero"`
	// Refusal is set when the engine stopped the workflow, rather than a step's call.
	Refusal  *refusal.Error `json:"-"`
	Approver string         `json:"-"`

	startsOver bool // a repeat would begin at the first step
}

// Progress says in a sentence which steps ran.
func (r *Report) Progress() string {
	ran := "No step has succeeded."
	if len(r.Ran) > 0 {
		ran = "These steps ran: " + strings.Join(r.Ran, ", ") + "."
	}
	switch {
	case r.StoppedAt == "":
		return ran
	case r.Resumable:
		return fmt.Sprintf("%s The workflow is paused at step %s, and repeating this call resumes it there.", ran, r.StoppedAt)
	case r.startsOver && len(r.Ran) > 0:
		return fmt.Sprintf("%s The workflow stopped at step %s, and a new call would run them again.", ran, r.StoppedAt)
	}
	return fmt.Sprintf("%s The workflow stopped at step %s.", ran, r.StoppedAt)
}

// progress is the stored state of a job and its repeats.
type progress struct {
	Run    string `json:"run"`
	Next   int    `json:"next"`            // the first step that has not succeeded
	Values string `json:"values,omitzero"` // encrypted
	// Holder has claimed step Next, and must settle it by Deadline.
	Holder   string    `json:"holder,omitzero"`
	Deadline time.Time `json:"deadline,omitzero"`
	Admitted bool      `json:"admitted,omitzero"`
	Approver string    `json:"approver,omitzero"`
	Repeated bool      `json:"repeated,omitzero"`
	Unknown  bool      `json:"unknown,omitzero"` // step Next got no answer
	Ended    bool      `json:"ended,omitzero"`
	Expires  time.Time `json:"expires"`
}

const (
	// settleWithin is added to a step's timeout, for its checks and records.
	settleWithin = 15 * time.Second
	// linger is how long the end of a repeated job is remembered, so that a straggler does not start it over.
	linger = time.Minute
)

// An execution is one attempt to move a job on.
type execution struct {
	*Engine
	Job
	key    store.Key
	holder string
	state  progress
	values step.Values
}

// Run starts the job, or resumes it, and goes on until it ends or a step is
// refused. An error means that no step was sent.
func (e *Engine) Run(ctx context.Context, job Job) (*Report, error) {
	input, err := wire.Canonical(job.Input)
	if err != nil {
		return nil, err
	}
	identity := wire.MustMarshal([]jsontext.Value{wire.MustMarshal(job.Workflow), wire.Quote(job.Owner), wire.Quote(job.Run), input})
	x := &execution{
		Engine: e, Job: job, holder: rand.Text(), values: step.Values{},
		key: store.Key{Partition: "workflow#" + wire.Digest(identity), Sort: "progress"},
	}
	// A claim must be settled even if the caller leaves.
	detached := context.WithoutCancel(ctx)
	if err := x.claim(detached); err != nil {
		_ = x.pause(detached) // The claim may be stored all the same, and would hold a step that was never sent.
		return nil, err
	}
	if x.state.Holder != x.holder {
		return x.report(x.whyNot()), nil
	}
	if err = x.decryptValues(detached); err == nil && !x.state.Admitted {
		x.state.Approver, err = x.Admit(detached)
		x.state.Admitted = err == nil
	}
	if err != nil {
		return nil, errors.Join(err, x.pause(detached))
	}
	for !x.state.Ended && !x.state.Unknown && x.state.Holder == x.holder {
		if stopped := x.step(ctx, detached); stopped != nil {
			return x.report(stopped), nil
		}
	}
	return x.report(nil), nil
}

// step sends the claimed step and settles it. It returns a refusal if the engine itself must stop.
func (x *execution) step(ctx, detached context.Context) *refusal.Error {
	current := &x.Workflow.Steps[x.state.Next]
	arguments, refused := x.values.Arguments(current, x.Input, x.Limits)
	if refused != nil {
		_ = x.end(detached, x.state.Next) // If this fails, the claim falls overdue, which also stops repeats.
		return refused
	}

	var err error
	outcome := x.Call(ctx, x.state.Run, x.state.Approver, current, arguments)
	next := x.state.Next + 1
	switch {
	case outcome.End == Unchanged:
		err = x.pause(detached)
	case outcome.End == Unknown:
		_ = x.change(detached, func(p *progress) { p.Unknown = true }) // As above.
		x.state.Unknown = true
	case outcome.End == Failed:
		_ = x.end(detached, x.state.Next) // As above.
	case next == len(x.Workflow.Steps):
		_ = x.end(detached, next) // As above.
	default:
		if wanted := x.values.Keep(x.Workflow.Steps[next:], current.ID, outcome.Result); wanted && outcome.Truncated {
			err = store.ErrTooLarge // Half a text must not be written on as if it were whole.
		} else if err = x.advance(detached, next); err != nil {
			x.state.Next = next
		}
	}
	if errors.Is(err, store.ErrTooLarge) {
		_ = x.end(detached, next) // As above.
		return refusal.New(refusal.TooLarge, "workflow.values", "What later steps need of the earlier results is too large to keep.")
	}
	if err != nil {
		return &refusal.Error{Code: refusal.AuditUnavailable, Rule: "store", Cause: err,
			Message: "The gateway could not store its progress, so it sent no further step. Make the remaining calls one by one."}
	}
	return nil
}

// whyNot explains why a repeat did not get the claim.
func (x *execution) whyNot() *refusal.Error {
	now := x.Now()
	switch {
	case x.state.Ended:
		again := refusal.New(refusal.PolicyDenied, "workflow.repeat", "This call has just ended, and was not run again. To run it anew, wait a minute or name a new run.")
		again.RetryAfter = x.state.Expires.Sub(now)
		return again
	case x.state.Unknown, now.After(x.state.Deadline):
		return refusal.New(refusal.OutcomeUnknown, "workflow.overdue",
			"That step was started and never reported back, so it may have taken effect. It will not be sent again. Check with a read, or ask the user; a new run starts over.")
	}
	running := refusal.New(refusal.PolicyDenied, "workflow.running", "The same call is running that step now, and was not started twice.")
	running.RetryAfter = time.Second
	return running
}

func (x *execution) report(stopped *refusal.Error) *Report {
	r := &Report{Run: x.state.Run, Approver: x.state.Approver, Ran: []string{}, Refusal: stopped}
	for _, ran := range x.Workflow.Steps[:x.state.Next] {
		r.Ran = append(r.Ran, ran.ID)
	}
	if x.state.Next < len(x.Workflow.Steps) {
		r.StoppedAt = x.Workflow.Steps[x.state.Next].ID
		r.Resumable, r.startsOver = !x.state.Ended && x.state.Holder == "", x.state.Ended
	}
	return r
}
