package judge

import (
	"context"
	"errors"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/uri"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/sandbox"
)

// An Explanation is what a call would meet whatever its arguments, and what it calls. It is for
// operators: it tells what a caller is not told.
type Explanation struct {
	policy.Explanation
	Targets []Target // the one that the name stands for, or those of a workflow's steps
	// Undecided names the checks that turn on the call.
	Undecided []string
}

// Explain judges a call of a name on the endpoint, with its arguments and its run unknown. The error is the store's.
func (j Judge) Explain(ctx context.Context, kind Kind, name string) (Explanation, error) {
	j.Run = UnknownRun
	t, d, err := j.Try(ctx, kind, name, Call{Unknown: policy.AllUnknown})
	if t.Workflow != nil {
		return j.explainWorkflow(ctx, t.Workflow, d, err)
	}
	return j.explain(t, d, err)
}

// ExplainPrefix is Explain for all of a server's resources under a prefix.
func (j Judge) ExplainPrefix(ctx context.Context, server *config.Server, prefix string) (Explanation, error) {
	return j.explain(j.tryPrefix(ctx, server, prefix))
}

func (j Judge) tryPrefix(ctx context.Context, server *config.Server, prefix string) (Target, policy.Decision, error) {
	j.Run = UnknownRun
	t, err := j.withCatalog(ctx, Target{Kind: Resource, Public: prefix, Server: server, Name: uri.NormalPrefix(prefix)})
	t, r, err := j.decideResolved(ctx, t, err, Call{Unknown: policy.AllUnknown, isPrefix: true})
	d := r.Decision
	if server.Sandbox.Root != "" && strings.HasPrefix(t.Name, "file:") {
		d.Undecided = append(d.Undecided, sandbox.RulePaths)
	}
	return t, d, err
}

// explain takes the verdict from the decision. The lines only give the reasons.
func (j Judge) explain(t Target, d policy.Decision, failure error) (Explanation, error) {
	e := Explanation{Targets: []Target{t}, Undecided: d.Undecided}
	_, isOwn := j.view().OwnName(t.Public)
	ruled, err := outcomeOf(d, failure)
	switch {
	case err != nil || j.compares:
		e.Verdict = ruled.verdict
		return e, err
	case t.Kind == Tool && (t.Server != nil || !isOwn):
		var annotations []byte
		if t.Catalog != nil && t.Catalog.Tool(t.Name) != nil {
			annotations = t.Catalog.Tool(t.Name).Annotations
		}
		e.Lines = j.Access.Explain(t.Server, t.Name, annotations)
	case ruled.verdict != policy.Hidden:
		e.Lines = j.Access.ExplainRead(t.Server, d)
	}
	if e.Verdict = ruled.verdict; e.Because().Verdict != e.Verdict {
		e.Lines = append(e.Lines, j.lineFor(t, d, ruled, failure))
	}
	return e, nil
}

// lineFor explains what policy alone does not.
func (j Judge) lineFor(t Target, d policy.Decision, ruled outcome, failure error) policy.Line {
	line := policy.Line{Check: "definition", Verdict: ruled.verdict}
	switch ruled.rule {
	case RuleAllowlist, policy.RuleGrant:
		line.Check, line.Detail = "grant", j.whyHidden(t)
	case ruleAmbiguous:
		line.Check, line.Detail = "uri", uri.ErrAmbiguous.Error()
	case ruleWithdrawn:
		if line.Detail = "its server has not been discovered yet"; t.Catalog != nil {
			line.Detail = t.Catalog.Withdrawn(t.Server)
		}
	case ruleNotAdvertised:
		line.Detail = t.Catalog.WhyMissing()
	case ruleAppOnly:
		line.Detail = "its server keeps it for its own app, so the broker neither lists nor runs it"
	case ruleInvalid:
		line.Detail = t.Catalog.Tool(t.Name).Invalid
	case rulePin:
		line.Detail = "it differs from the pinned one; review it with `mcpgate tools accept --server " + t.Server.ID + "`"
	case policy.RuleUntrusted: // Only an earlier step makes the mark known.
		if line.Check, line.Detail = policy.CheckUntrusted, "it depends on what the caller has read"; d.Hold != nil {
			line.Detail = "an earlier step reads untrusted text, and " + d.Hold.Reason.Clause()
		}
	case ruleGuard:
		line.Check, line.Detail = "guard", Unguarded(t.Server, t.Catalog.Tool(t.Name))
	default:
		line.Check, line.Detail = ruled.rule, "it depends on the call"
		if refused, ok := errors.AsType[*refusal.Error](failure); ok {
			line.Detail = refused.Message
		}
	}
	return line
}

func (j Judge) whyHidden(t Target) string {
	name, isOwn := j.view().OwnName(t.Public)
	switch w := j.view().Workflow(name); {
	case isOwn && t.Kind == Tool && w != nil && j.Server == "":
		return j.Access.WhyWorkflowHidden(w)
	case isOwn || strings.HasPrefix(t.Public, policy.OwnScheme):
		return "the gateway has nothing of that name for this caller on this endpoint"
	case t.Kind == Resource:
		return "it is under the allow_resources of no server that the tenant or a group of the caller's has in allow_servers, or of several, or the caller's skills leave it out"
	}
	return "it is in the allow_prompts of no server that the tenant or a group of the caller's has in allow_servers, or the caller's skills leave it out"
}

func (j Judge) explainWorkflow(ctx context.Context, w *config.Workflow, d policy.Decision, failure error) (e Explanation, _ error) {
	start, err := outcomeOf(d, failure)
	if err != nil {
		return e, err
	}
	switch {
	case failure != nil:
		e.Add("workflow", start.verdict, "%v", failure)
	case d.Approval != "":
		e.Add("workflow", start.verdict, "asked for by %s", d.Approval)
	default:
		e.Add("workflow", start.verdict, "the agent may start it: %s", j.Access.ExplainWorkflowGrant(w))
	}

	inner := j
	inner.Access = j.Access.InWorkflow(w)
	for _, r := range j.Steps(ctx, w, 0, nil, nil) {
		of, err := inner.explain(r.Target, r.Decision, r.Err)
		if err != nil {
			return e, err
		}
		detail := r.Step.Tool
		if of.Verdict != policy.Allowed {
			detail += ": " + of.Because().String()
		}
		e.Add("step "+r.Step.ID, of.Verdict, "%s", detail)
		e.Targets, e.Undecided = append(e.Targets, r.Target), append(e.Undecided, of.Undecided...)
		if r.Target.IsUntrusted() {
			inner.Access = inner.Access.WithMark(policy.Marked)
		}
	}
	return e, nil
}

// An outcome is a verdict, and the rule that caused it.
type outcome struct {
	verdict policy.Verdict
	rule    string
}

// outcomeOf reduces what Resolve and Decide gave. The error is one that is no verdict.
func outcomeOf(d policy.Decision, err error) (outcome, error) {
	if missing, ok := errors.AsType[*NotFoundError](err); ok {
		if missing.Rule == RuleAllowlist || missing.Rule == ruleAmbiguous {
			return outcome{policy.Hidden, missing.Rule}, nil
		}
		return outcome{policy.Refused, missing.Rule}, nil
	}
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		d.Refusal = refused
		return outcome{d.Verdict(), refused.Rule}, nil
	}
	switch {
	case errors.Is(err, ErrWithdrawn):
		return outcome{policy.Refused, ruleWithdrawn}, nil
	case d.Approval == "" && len(d.Undecided) > 0:
		return outcome{policy.Depends, d.Undecided[0]}, err
	}
	return outcome{d.Verdict(), d.Approval}, err
}
