package admin

import (
	"context"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/judge"
)

// workflow returns the workflow that a ToolRef names, if it names one that the operator may know of.
func (r *request) workflow(ref ToolRef) *config.Workflow {
	id, prefixed := r.View.OwnName(ref.Name)
	if !prefixed {
		id = ref.Name
	}
	w := r.View.Workflow(id)
	if w == nil || ref.Server != config.Self && (ref.Server != "" || !prefixed) || r.limited() && !r.hasWorkflow(r.operator.Tenant, w) {
		return nil
	}
	return w
}

// hasWorkflow reports whether a workflow is granted to a tenant or to any of its groups and agents, though a server may be disabled.
func (r *request) hasWorkflow(tenant string, w *config.Workflow) bool {
	grants := func(c identity.Caller) bool { return r.policy().For(c, policy.Restriction{}).WorkflowGrant(w) != "" }
	hasSteps := !slices.ContainsFunc(w.Steps, func(step config.Step) bool {
		server, name := r.View.FindTool(step.Tool)
		return server == nil || !grantOf(r.View, r.View.Tenant(tenant), server).tools[name]
	})
	return w.IsOpenTo(tenant) && (hasSteps || r.policy().Widest(tenant).WorkflowGrant(w) != "" ||
		slices.ContainsFunc(r.View.Agents, func(agent config.Agent) bool {
			return agent.Tenant == tenant && grants(identity.AgentCaller(r.View, &agent))
		}))
}

// groupsWithWorkflow returns the groups that each give a workflow, unless everyone in the tenant has it.
func (r *request) groupsWithWorkflow(tenant *config.Tenant, w *config.Workflow) []string {
	sees := func(groups ...string) bool {
		return r.policy().For(identity.Caller{Tenant: tenant.ID, Groups: groups}, policy.Restriction{}).SeesWorkflow(w)
	}
	if sees() {
		return nil
	}
	return slices.DeleteFunc(tenant.GroupNames(), func(group string) bool { return !sees(group) })
}

// describeWorkflow presents a workflow as the tool that clients see, which is as risky and as available as its worst step.
func (a *Admin) describeWorkflow(ctx context.Context, r *request, w *config.Workflow, ref ToolRef) (ToolDetail, error) {
	tool := Tool{
		Name: r.View.PublicName(config.Self, w.ID), Server: config.Self, Original: w.ID, Description: w.Description,
		Advertised: true, Allowed: true, State: ToolServed, Effect: config.EffectRead, EffectSource: "steps",
	}
	for _, tenant := range r.tenants() {
		if r.hasWorkflow(tenant.ID, w) {
			tool.grantTo(tenant.ID, r.groupsWithWorkflow(tenant, w))
		}
	}
	for _, step := range w.Steps {
		server, name := r.View.FindTool(step.Tool)
		if server == nil {
			continue
		}
		s, err := a.loadServerView(ctx, r, server)
		if err != nil {
			return ToolDetail{}, err
		}
		called := s.tool(name)
		tool.Effect = policy.MoreSevere(tool.Effect, called.Effect)
		if called.State != ToolServed && tool.State == ToolServed {
			tool.State, tool.Withheld = called.State, "step "+step.ID+" calls "+called.Name+", and "+called.Withheld
		}
		for _, warning := range called.Warnings {
			tool.Warnings = append(tool.Warnings, "step "+step.ID+" calls "+called.Name+": "+warning)
		}
	}
	shown := *w
	if r.limited() {
		shown.Tenants = nil
	}
	detail := ToolDetail{Version: r.Version, Tool: tool, Workflow: &shown, Definition: wire.MustMarshal(shown)}
	if !ref.asksAboutCaller() {
		return detail, nil
	}
	x, err := a.explainerAs(ctx, r, ref.Tenant, ref.Agent, ref.Groups, ref.Endpoint)
	if err == nil {
		detail.Explanation, err = x.explain(ctx, judge.Tool, tool.Name)
	}
	return detail, err
}
