package workflow

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/policy/execution"
)

// A Report says how far an execution got.
type Report struct {
	Execution string          `json:"execution,omitzero"`
	State     execution.State `json:"state,omitzero"` // "" if it could not be stored
	Run       string          `json:"run"`
	Ran       []string        `json:"ran"`                 // the steps that succeeded
	StoppedAt string          `json:"stopped_at,omitzero"` // "" if all did
	Resumable bool            `json:"resumable,omitzero"`
	Expires   time.Time       `json:"expires,omitzero"` // while it is unfinished
	// Refusal is set when the engine stopped the call, rather than a step's outcome.
	Refusal  *refusal.Error `json:"-"`
	Approver string         `json:"-"`

	x          *execution.Execution
	resumeTool string
	answers    bool // a repeat would meet it
	unstored   bool
}

func (a *attempt) report(x *execution.Execution, why *refusal.Error) *Report {
	return newReport(a.Call, x, why, a.now())
}

func newReport(c Call, x *execution.Execution, why *refusal.Error, now time.Time) *Report {
	r := &Report{
		Execution: x.ID, State: x.State, Run: x.Run, Ran: x.Ran(), StoppedAt: x.At().ID, Resumable: x.State == execution.Paused,
		Refusal: why, Approver: x.Approver, x: x, resumeTool: c.ResumeTool, answers: x.Answers(now),
	}
	if x.State.Unfinished() {
		r.Expires = x.Expires.Truncate(time.Second)
	}
	if why != nil && why.Rule == "workflow.changed" {
		r.Resumable = false
	}
	return r
}

// whyNot is the refusal of a repeat that cannot move its execution on. Explain says the rest.
func whyNot(x *execution.Execution, byID bool, now time.Time) *refusal.Error {
	why := &refusal.Error{Code: refusal.PolicyDenied, Rule: "workflow." + string(x.State), Message: "This call sent no step."}
	switch {
	case x.State == execution.Running:
		why.RetryAfter = time.Second
	case x.State == execution.Lost:
		why.Code, why.Rule = refusal.OutcomeUnknown, "workflow.overdue"
	case x.State == execution.Cancelled && x.Reason != "":
		why.Message += operatorsReason + x.Reason
	case x.State != execution.Completed && x.State != execution.Ended:
	case byID || !x.Told.IsZero():
		why.Rule = "workflow.finished"
	default:
		why.Rule, why.RetryAfter = "workflow.repeat", x.LingersUntil().Sub(now)
		why.Message = "The same call has just ended, and was not run again."
	}
	return why
}

func (c Call) ambiguous(found []*execution.Execution) *refusal.Error {
	var ids []string
	for _, x := range found {
		ids = append(ids, x.ID)
	}
	how := `its id in _meta["mcpgate/execution"]`
	if c.ResumeTool != "" {
		how = "its id to " + c.ResumeTool
	}
	return refusal.New(refusal.InvalidArguments, "workflow.ambiguous",
		"You have several unfinished executions of this workflow with this input, in different runs, so this call sent no step: %s. To resume one, name its run, or give %s.",
		strings.Join(ids, ", "), how)
}

// passes reports whether an outcome may be different next time, with nobody's help.
func passes(code string) bool {
	return slices.Contains([]string{audit.OutcomeToolError, audit.OutcomeRPCError, audit.OutcomeCancelled}, code) ||
		slices.Contains([]refusal.Code{
			refusal.RateLimited, refusal.CircuitOpen, refusal.ServerUnavailable, refusal.UpstreamError, refusal.Timeout, refusal.AuditUnavailable,
		}, refusal.Code(code))
}

// Explain tells the caller's model what ran, where the execution stands and what to do next. code is how the
// call ended, and cause the gateway's own message about that, if it has one. It comes last, since it may end in a link.
func (r *Report) Explain(code, cause string) string {
	ran := "No step has succeeded."
	if len(r.Ran) > 0 {
		ran = "These steps ran: " + strings.Join(r.Ran, ", ") + "."
	}
	retries := !r.unstored && (r.State == execution.Paused || r.State == execution.Ended && !r.x.Wrote())
	parts := []string{ran, r.doubt(), r.standing(code), r.warning(), reword(cause, retries)}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

func (r *Report) doubt() string {
	switch r.x.At().State {
	case execution.StepLost:
		return "Step " + r.StoppedAt + " got no result, so it may have taken effect."
	case execution.StepFailed:
		return "Step " + r.StoppedAt + " was sent, and its server reported an error."
	}
	return ""
}

func (r *Report) standing(code string) string {
	x := r.x
	name, at := "Execution "+x.ID+" of workflow "+x.Workflow, "at step "+r.StoppedAt
	if x.ID == "" { // An earlier release has it.
		name = "Workflow " + x.Workflow
	}
	if r.StoppedAt == "" {
		at = "after its last step"
	}
	holds := fmt.Sprintf("%s is %s %s, and holds until %s.", name, x.State, at, r.Expires.Format(time.RFC3339))
	switch {
	case r.unstored:
		return fmt.Sprintf("%s went no further, because the gateway could not store its progress. The same call says where it stands, and sends no finished write again.", name)
	case x.State == execution.Running:
		return fmt.Sprintf("%s is running step %s now, in another call, and was not started twice. By %s it is known how that step ended, or that it was lost.",
			name, r.StoppedAt, x.Deadline.Format(time.RFC3339))
	case x.State == execution.Paused:
		return holds + r.howToResume(code)
	case x.State.Unfinished() && x.At().InDoubt():
		return holds + " The same call sends nothing meanwhile. Tell the user: an operator can say whether that step took effect, so that it goes on, or cancel it. See `mcpgate executions show " + x.ID + "`."
	case x.State.Unfinished():
		return holds + " It cannot go on, and the same call sends nothing meanwhile. Tell the user: an operator can cancel it."
	case x.State == execution.Completed:
		return name + " has finished." + r.howToStartOver()
	case x.State == execution.Cancelled:
		return fmt.Sprintf("%s was cancelled by an operator %s. Tell the user, and start it again only if they ask.%s", name, at, r.howToStartOver())
	case x.State == execution.Expired:
		return fmt.Sprintf("%s expired %s. Tell the user.%s", name, at, r.howToStartOver())
	}
	return fmt.Sprintf("%s ended %s.%s", name, at, r.howToStartOver())
}

func (r *Report) howToResume(code string) string {
	switch {
	case code == string(refusal.ApprovalRequired) && r.x.Approval != "": // The request's own advice follows.
		return ""
	case code != string(refusal.ApprovalRequired) && !passes(code):
		return " It cannot go on as things are, so tell the user. Once that has changed, the same call resumes it."
	case r.resumeTool != "":
		return " To resume it there, repeat this call, or call " + r.resumeTool + " with its id."
	}
	return " To resume it there, repeat this call."
}

func (r *Report) howToStartOver() string {
	x := r.x
	text := " A new call of the workflow starts from its first step"
	if !x.Wrote() {
		text = " Nothing was written." + text
	} else if writes := r.writes(); writes != "" {
		text += ", and would run " + writes + " again"
	}
	if r.answers {
		return text + ". That takes a new run name, or a minute without this call."
	}
	return text + "."
}

// warning keeps a model from correcting its way into a second execution.
func (r *Report) warning() string {
	if writes := r.writes(); writes != "" && (r.unstored || r.State.Unfinished()) {
		return "Other input or a new run name would start another execution, and run " + writes + " again."
	}
	return ""
}

// writes lists the steps that have written, or may have.
func (r *Report) writes() string {
	var ids []string
	for _, step := range r.x.Steps {
		if step.Writes && (step.State == execution.StepRan || step.State == execution.StepLost) {
			ids = append(ids, step.ID)
		}
	}
	return strings.Join(ids, ", ")
}
