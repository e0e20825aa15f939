package admin

import (
	"context"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
)

// workflow returns the workflow that a ToolRef names, if it names one and the operator sees all of its steps.
func (r *request) workflow(ref ToolRef) *config.Workflow {
	id, prefixed := strings.CutPrefix(ref.Name, config.Self+r.View.Settings.ToolSeparator)
	w := r.View.Workflow(id)
	if w == nil || ref.Server != config.Self && (ref.Server != "" || !prefixed) {
		return nil
	}
	for _, step := range w.Steps {
		if server, name := r.View.FindTool(step.Tool); server == nil || !r.seesTool(server)(name) {
			return nil
		}
	}
	return w
}

// describeWorkflow presents a workflow as the tool that clients see, which is as risky and as available as its worst step.
func (a *Admin) describeWorkflow(ctx context.Context, r *request, w *config.Workflow, agentID string) (ToolDetail, error) {
	tool := Tool{
		Name: r.View.PublicName(config.Self, w.ID), Server: config.Self, Original: w.ID, Description: w.Description,
		Advertised: true, Allowed: true, State: ToolServed, Effect: config.EffectRead, EffectSource: "steps",
	}
	for _, tenant := range r.tenants() {
		tool.Tenants = append(tool.Tenants, tenant.ID)
	}
	detail := ToolDetail{Version: r.Version, Workflow: w, Definition: wire.MustMarshal(w)}
	if agentID != "" {
		agent, err := r.agent(agentID)
		if err != nil {
			return ToolDetail{}, err
		}
		detail.Explanation = explainStart(accessOf(policy.New(r.View), agent), w)
	}
	for _, step := range w.Steps {
		server, name := r.View.FindTool(step.Tool)
		s, err := a.loadServerView(ctx, r, server)
		if err != nil {
			return ToolDetail{}, err
		}
		called := s.tools([]string{name})[0]
		tool.Tenants = slices.DeleteFunc(tool.Tenants, func(id string) bool { return !slices.Contains(called.Tenants, id) })
		if called.Effect != config.EffectRead && tool.Effect != config.EffectDestructive {
			tool.Effect = called.Effect
		}
		if called.State != ToolServed && tool.State == ToolServed {
			tool.State, tool.Withheld = called.State, "step "+step.ID+" calls "+called.Name+", and "+called.Withheld
		}
		if agentID != "" {
			e, err := a.explainCall(ctx, s, called, agentID)
			if err != nil {
				return ToolDetail{}, err
			}
			addStep(detail.Explanation, step, e)
		}
	}
	detail.Tool = tool
	return detail, nil
}

func explainStart(access policy.Access, w *config.Workflow) *policy.Explanation {
	line := policy.Line{Check: "workflow", Verdict: policy.Allowed, Detail: "the agent may start it"}
	switch d := access.DecideWorkflow(w); {
	case !access.SeesWorkflow(w):
		line.Verdict, line.Detail = policy.Hidden, "the agent does not see the tool of every step, or none of its skills names the workflow"
	case d.Refusal != nil:
		line.Verdict, line.Detail = policy.Refused, d.Refusal.Error()
	case d.Approval != "":
		line.Verdict, line.Detail = policy.NeedsApproval, "asked for by "+d.Approval
	}
	return &policy.Explanation{Verdict: line.Verdict, Lines: []policy.Line{line}}
}

// addStep adds one line for a step: the check that decides it.
func addStep(e *policy.Explanation, step config.Step, of *policy.Explanation) {
	line := policy.Line{Check: "step " + step.ID, Verdict: of.Verdict, Detail: step.Tool}
	if at := slices.IndexFunc(of.Lines, func(l policy.Line) bool { return l.Verdict == of.Verdict }); at >= 0 && of.Verdict != policy.Allowed {
		line.Detail += ": " + of.Lines[at].Detail
	}
	e.Lines = append(e.Lines, line)
	order := []policy.Verdict{policy.Allowed, policy.Depends, policy.NeedsApproval, policy.Refused, policy.Hidden}
	e.Verdict = order[max(slices.Index(order, e.Verdict), slices.Index(order, of.Verdict))]
}
