// Package execution stores the executions of workflows: what each began with, and how far it got.
// The gateway moves them on, and operators read, cancel and resolve them.
package execution

import (
	"slices"
	"strings"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
)

// A State is where an execution stands.
type State string

// The states. An execution is unfinished in the first four, and never leaves any of the others.
const (
	Running State = "running"
	Paused  State = "paused"  // a repeat tries its next step
	Stopped State = "stopped" // it failed after a write, and a repeat sends nothing
	Lost    State = "lost"    // a write got no answer, and a repeat sends nothing

	Completed  State = "completed"
	Ended      State = "ended" // it stopped before any write had succeeded
	Cancelled  State = "cancelled"
	Expired    State = "expired"
	CallerGone State = "caller_gone" // never stored: its agent or tenant was removed
)

// Unfinished reports whether the state is one that an execution can leave.
func (s State) Unfinished() bool { return s == Running || s == Paused || s == Stopped || s == Lost }

const (
	// Retention is how long an execution stays readable after it would have expired.
	Retention = 7 * 24 * time.Hour
	// Linger is how long a finished execution refuses repeats, so that a straggler does not start it over.
	Linger = time.Minute
)

// An Execution is one run through a workflow's steps. It is one item, so that each change is one conditional write.
type Execution struct {
	ID       string `json:"id"`
	Workflow string `json:"workflow"`
	Pin      string `json:"pin"`    // of the steps that it began with
	Caller   string `json:"caller"` // an identity.Caller's ID
	Person   string `json:"person,omitzero"`
	Run      string `json:"run"`
	Named    bool   `json:"named,omitzero"` // by the caller, rather than the gateway
	Approver string `json:"approver,omitzero"`
	// Skill is that of the first skill's endpoint on which it ran. Its overrides then hold on any other.
	Skill string `json:"skill,omitzero"`
	// Membership is the caller's at the start. It serves a plan's warnings: each step is judged by the groups that they have then.
	config.Membership

	// Given and Input are digests: of the input as the caller gave it, and as the steps get it.
	Given  string `json:"given"`
	Input  string `json:"input"`
	Start  string `json:"start,omitzero"`  // an encrypted Start
	Values string `json:"values,omitzero"` // encrypted

	State State  `json:"state"`
	Steps []Step `json:"steps"`
	Next  int    `json:"next"` // the first step that has not succeeded
	// Attempt tells a new sending of step Next from an earlier one, whose approval is used up.
	Attempt  int    `json:"attempt,omitzero"`
	Cause    string `json:"cause,omitzero"`    // the outcome that left it at step Next
	Approval string `json:"approval,omitzero"` // the request that step Next opened

	// Holder claimed step Next. While the state is Running, it must settle the step by Deadline.
	Holder   string    `json:"holder,omitzero"`
	Deadline time.Time `json:"deadline,omitzero"`
	Repeated bool      `json:"repeated,omitzero"`

	Started  time.Time `json:"started"`
	Updated  time.Time `json:"updated"`
	Expires  time.Time `json:"expires"`
	Finished time.Time `json:"finished,omitzero"`
	// Untold means that it finished while its caller was away. Told is when a repeat last learned of that.
	Untold bool      `json:"untold,omitzero"`
	Told   time.Time `json:"told,omitzero"`

	CancelledBy string `json:"cancelled_by,omitzero"`
	Reason      string `json:"reason,omitzero"`
	// Inherited means that an earlier release left it at step Next, and may have opened that step's approval.
	Inherited bool `json:"inherited,omitzero"`

	version store.Version
}

const idPrefix = "exe-"

// NewID returns the id of an execution that starts now. Ids sort by time.
func NewID(now time.Time) string { return idPrefix + audit.NewID(now) }

// IsID keeps outside text from reaching the store as a key.
func IsID(text string) bool {
	const length = 24
	rest, ok := strings.CutPrefix(text, idPrefix)
	return ok && len(rest) == length && strings.Trim(rest, "0123456789abcdefghijklmnopqrstuvwxyz") == ""
}

// Lifetime is how long an execution holds after its last step was tried: as long as a request for approval
// can wait, and its decision then last.
func Lifetime(settings config.Approvals) time.Duration { return 2 * settings.TTL.Std() }

// Owner returns as much of the caller as the execution knows.
func (e *Execution) Owner() identity.Caller { return identity.CallerWithID(e.Caller) }

// Clone returns a copy that can be changed by itself.
func (e *Execution) Clone() *Execution {
	clone := *e
	clone.Steps = slices.Clone(e.Steps)
	return &clone
}

// Wrote reports whether a step that may write has been sent.
func (e *Execution) Wrote() bool { return slices.ContainsFunc(e.Steps, Step.wrote) }

// Extend has the execution hold until then. It never shortens, since an open approval relies on the time.
func (e *Execution) Extend(until time.Time) {
	if until.After(e.Expires) {
		e.Expires = until.UTC()
	}
}

// Succeed notes that step Next ran.
func (e *Execution) Succeed() {
	e.Steps[e.Next].State = StepRan
	e.Next, e.Attempt, e.Cause, e.Approval, e.Inherited = e.Next+1, 0, "", "", false
}

// Finish puts the execution in a state that it never leaves. The input stays where an operator may have to clean up.
func (e *Execution) Finish(state State, now time.Time) {
	e.State, e.Finished, e.Values = state, now.UTC(), ""
	if state == Completed || state == Ended {
		e.Start = ""
	}
}

// AsOf applies what time alone does, which no instance is there to write.
func (e *Execution) AsOf(now time.Time) {
	if e.State == Running && now.After(e.Deadline) {
		if step := &e.Steps[e.Next]; step.Writes {
			e.State, step.State = Lost, StepLost
		} else {
			e.State, e.Attempt, e.Approval = Paused, e.Attempt+1, ""
		}
	}
	if e.State != Running {
		e.Holder = "" // Whoever stores this takes the claim from a holder that is only late.
	}
	if e.State.Unfinished() && !now.Before(e.Expires) {
		e.Finish(Expired, e.Expires)
		e.Untold = e.Wrote()
	}
}

// Answers reports whether a repeat meets this execution, rather than starting another.
func (e *Execution) Answers(now time.Time) bool {
	return e.State.Unfinished() || e.Untold || now.Before(e.LingersUntil())
}

// LingersUntil returns when a finished execution stops refusing repeats. One that was never repeated has no stragglers.
func (e *Execution) LingersUntil() time.Time {
	switch {
	case !e.Told.IsZero():
		return e.Told.Add(Linger)
	case e.Repeated && (e.State == Completed || e.Wrote()):
		return e.Finished.Add(Linger)
	}
	return time.Time{}
}

// StateIn is the state for an operator, who also sees the executions of callers that view no longer has.
func (e *Execution) StateIn(view *config.View) State {
	if e.State.Unfinished() && !identity.Current(view, e.Caller) {
		return CallerGone
	}
	return e.State
}

// Fits reports whether a workflow, which may be nil, has the steps that the execution began with.
func (e *Execution) Fits(flow *config.Workflow) bool { return flow != nil && Pin(flow) == e.Pin }

func (e *Execution) keepUntil() time.Time { return e.Expires.Add(Retention) }
