package approval

import (
	"context"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/judge"
)

// Rejudge brings a copy of a request up to what a repeat of its call would meet, now that rules may have been added
// and its caller marked. All that tells of a request starts from this. It stores nothing, and enforces nothing: Find does.
// j has the caller's access, with the mark of the request's run.
func (r *Request) Rejudge(ctx context.Context, j judge.Judge, now time.Time) {
	if e := r.Extension; e.inForce(now) {
		e.Obstacle = r.holdsEveryCall(ctx, j)
	}
	if !r.Open() || r.Answers != nil || len(r.HeldBy) == 0 {
		return
	}
	d := r.try(ctx, j, r.Asked())
	r.Forbidden = forbidding(d)
	r.Undecided = slices.DeleteFunc(d.Undecided, func(check string) bool { return check != policy.CheckGroups && !singlesOut(check) })
	for _, rule := range d.Approvals {
		if rule != policy.RuleLevel && !slices.Contains(r.HeldBy, rule) {
			r.HeldBy = append(slices.Clip(r.HeldBy), rule)
		}
	}
	if r.Status == Approved && r.DecidedByCaller && !r.levelOnly() {
		r.Status, r.Ended = Expired, ConfirmationVoid
	}
}

// holdsEveryCall returns why the request's extension covers no call, whatever its arguments, or "".
func (r *Request) holdsEveryCall(ctx context.Context, j judge.Judge) string {
	if agent := j.Access.Policy().View().Agent(r.Agent); agent != nil && agent.MarkScope == config.MarkRun && !r.Extension.ThisRun {
		j.Access = j.Access.WithMark(policy.UnknownMark) // Each run has its own.
	}
	d := r.try(ctx, j, judge.Call{Unknown: policy.AllUnknown})
	if rule := forbidding(d); rule != "" {
		return "every call is refused by " + rule
	}
	if others := beyondLevel(d.Approvals); others != "" {
		return "every call is held by " + others
	}
	return ""
}

// Kind says what the request's Name is the name of.
func (r *Request) Kind() judge.Kind {
	switch r.Basis.Pin {
	case wire.MethodGetPrompt:
		return judge.Prompt
	case wire.MethodReadResource:
		return judge.Resource
	}
	return judge.Tool
}

// Asked returns as much of the call as the request shows.
func (r *Request) Asked() judge.Call {
	if len(r.Masked) > 0 {
		return judge.Call{Arguments: r.Arguments, Unknown: policy.AllUnknown}
	}
	return judge.Call{Arguments: r.Arguments, Unknown: policy.Masked}
}

// try returns no decision for a call that does not reach the policy. Why it does not is the request's obstacle.
func (r *Request) try(ctx context.Context, j judge.Judge, call judge.Call) policy.Decision {
	flow := j.Access.Policy().View().Workflow(r.Workflow)
	if r.Server == config.Self || r.Execution != "" && flow == nil {
		return policy.Decision{}
	}
	if r.Execution != "" {
		j.Access = j.Access.InWorkflow(flow)
	}
	j.Server, j.Run, j.Broker = r.Server, r.Run, false
	_, d, _ := j.Try(ctx, r.Kind(), r.Name, call)
	return d
}

func singlesOut(check string) bool {
	return check == policy.RuleUntrusted || strings.HasPrefix(check, "rule:")
}

// forbidding returns the rule that refuses a call, unless that turns on the caller's credential or endpoint.
func forbidding(d policy.Decision) string {
	if d.Refusal == nil || d.Refusal.Code != refusal.PolicyDenied || !singlesOut(d.Refusal.Rule) {
		return ""
	}
	return d.Refusal.Rule
}

// MayNeedOperator reports that what could not be judged may yet void a confirmation, or keep an extension from covering the call.
func (r *Request) MayNeedOperator() bool {
	return len(r.Undecided) > 0 && (r.DecidedByCaller || r.coveredBy != nil)
}
