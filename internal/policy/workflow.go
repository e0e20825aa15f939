package policy

import (
	"cmp"
	"slices"

	"mcpgate/internal/config"
)

// SeesWorkflow reports whether a workflow exists for the caller: it is open to the caller's tenant and within
// the caller's skills, and either it was granted or the caller sees the tool of every step.
func (a Access) SeesWorkflow(w *config.Workflow) bool {
	if w == nil || len(w.Steps) == 0 || a.grant == nil || !w.IsOpenTo(a.caller.Tenant) {
		return false
	}
	a.steps = nil
	if a.WorkflowGrant(w) == "" {
		within := a.withinSkills(a.workflowName(w))
		if skill := a.policy.view.Skill(a.skill); skill != nil && slices.Contains(skill.AllowWorkflows, w.ID) {
			a.skill = "" // Its endpoint need not have the steps' tools, though the caller must.
		}
		return within && everyStep(w, a, Access.Sees)
	}
	// What an agent was given by name is beside its skills, though not beside an endpoint's.
	return (a.skill == "" && a.agentHasWorkflow(w) || a.withinSkills(a.workflowName(w))) && everyStep(w, a.withSteps(w), Access.Sees)
}

// WorkflowGrant names who has the workflow in allow_workflows, or is "". A skill grants it only to the agents that were given the skill.
func (a Access) WorkflowGrant(w *config.Workflow) string {
	if holder := a.holderOf(slices.Contains(a.grant.AllowWorkflows, w.ID), a.grant.groups.workflows[w.ID]); holder != "" {
		return holder
	}
	if a.agentHasWorkflow(w) {
		return "agent " + a.caller.Agent
	}
	for _, id := range a.caller.Skills {
		if skill := a.policy.view.Skill(id); skill != nil && slices.Contains(skill.AllowWorkflows, w.ID) && a.mayUseSkill(id) {
			return "skill " + id
		}
	}
	return ""
}

func (a Access) agentHasWorkflow(w *config.Workflow) bool {
	agent := a.policy.view.Agent(a.caller.Agent)
	return agent != nil && slices.Contains(agent.AllowWorkflows, w.ID)
}

// InWorkflow returns the access of a workflow's steps, which has their tools for as long as the caller
// sees the workflow. All that those tools require of a caller still holds.
func (a Access) InWorkflow(w *config.Workflow) Access {
	if !a.SeesWorkflow(w) {
		return a
	}
	return a.withSteps(w)
}

func (a Access) withSteps(w *config.Workflow) Access {
	a.steps = w
	return a
}

// ListsWorkflow is to SeesWorkflow as Lists is to Sees.
func (a Access) ListsWorkflow(w *config.Workflow) bool {
	return a.SeesWorkflow(w) && everyStep(w, a.withSteps(w), Access.Lists) && a.permits(a.requirementsOf(a.workflowTool(w)))
}

func (a Access) workflowName(w *config.Workflow) string {
	return a.policy.view.PublicName(config.Self, w.ID)
}

// workflowTool stands for the workflow itself, which does nothing but call its steps.
func (a Access) workflowTool(w *config.Workflow) *tool {
	return &tool{Tool: &noEntry, name: w.ID, public: a.workflowName(w), declaredRead: true}
}

func everyStep(w *config.Workflow, a Access, holds func(Access, *config.Server, string) bool) bool {
	return !slices.ContainsFunc(w.Steps, func(step config.Step) bool {
		server, name := a.policy.view.FindTool(step.Tool)
		return !holds(a, server, name)
	})
}

// DecideWorkflow judges the start of a workflow by what skills say of the workflow
// itself: scopes, approval, rate limits and a timeout, which is zero if none is set.
// Each step is then judged by Decide.
func (a Access) DecideWorkflow(w *config.Workflow) Decision {
	if !a.SeesWorkflow(w) {
		return notVisible()
	}
	self := a.workflowTool(w)
	required := a.requirementsOf(self)
	d := Decision{
		Effect: cmp.Or(required.effect, config.EffectRead), DeclaredRead: required.declaredRead,
		Refusal: a.checkCaller(self, required), Limits: required.limits, Timeout: required.timeout,
	}
	if d.requireApproval(required.approval); !d.DeclaredRead {
		d.requireApproval(a.tenantApproval(d.Effect))
	}
	// A workflow that is sure to be refused halfway should not start.
	for _, step := range w.Steps {
		t := a.withSteps(w).find(a.policy.view.FindTool(step.Tool))
		d.Refusal = cmp.Or(d.Refusal, a.checkCaller(t, a.requirementsOf(t)))
	}
	return d
}
