package policy

import (
	"slices"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/policy/rate"
)

// withinSkills reports whether the caller's skills, and the endpoint's, allow a tool.
func (a Access) withinSkills(public string) bool {
	has := func(id string) bool { return a.policy.skillHas(a.policy.view.Skill(id), public) }
	if a.skill != "" {
		return a.mayUseSkill(a.skill) && has(a.skill)
	}
	return len(a.caller.Skills) == 0 || slices.ContainsFunc(a.caller.Skills, has)
}

func (a Access) mayUseSkill(id string) bool {
	if len(a.caller.Skills) > 0 {
		return slices.Contains(a.caller.Skills, id)
	}
	tenants := a.policy.skillTenants()[id]
	return len(tenants) == 0 || tenants[a.caller.Tenant]
}

// tenantsBySkill returns the tenants whose agents were given each skill. It is theirs
// alone: another tenant may have the same tools, but must not read its prompts.
func tenantsBySkill(view *config.View) map[string]set {
	tenants := map[string]set{}
	for i := range view.Agents {
		for _, id := range view.Agents[i].Skills {
			if tenants[id] == nil {
				tenants[id] = set{}
			}
			tenants[id][view.Agents[i].Tenant] = true
		}
	}
	return tenants
}

// SeesSkill reports whether a skill exists for the caller, whatever its scopes: it was given the
// skill, or it has no skills, the skill is no other tenant's, and it sees something that the skill names.
func (a Access) SeesSkill(skill *config.Skill) bool {
	switch {
	case a.grant == nil || skill == nil || a.skill != "" && a.skill != skill.ID || !a.mayUseSkill(skill.ID):
		return false
	case len(a.caller.Skills) > 0 || len(skill.Tools) == 0:
		return true
	}
	view := a.policy.view
	for i := range view.Workflows {
		if w := &view.Workflows[i]; a.policy.skillHas(skill, a.workflowName(w)) && a.SeesWorkflow(w) {
			return true
		}
	}
	return slices.ContainsFunc(skill.Tools, func(public string) bool { return a.Sees(view.FindTool(public)) })
}

// Skills returns the skills that the caller sees and has the scopes for.
func (a Access) Skills() (skills []*config.Skill) {
	for i := range a.policy.view.Skills {
		if skill := &a.policy.view.Skills[i]; a.SeesSkill(skill) && len(a.missingScopes(skill.Scopes)) == 0 {
			skills = append(skills, skill)
		}
	}
	return skills
}

// requirements are what a tool's entry asks of a call, tightened by skills.
type requirements struct {
	declaredRead bool
	scopes       []string
	effect       config.Effect // the most severe that a skill's override sets
	approval     string        // the rule that asks for one
	timeout      time.Duration // the shortest that skills set
	limits       []rate.Limit
}

// requirementsOf applies every skill that the caller was given, whichever endpoint it
// chose. Otherwise one skill's endpoint would be a way around another's override.
func (a Access) requirementsOf(t *tool) requirements {
	r := requirements{declaredRead: t.declaredRead, scopes: slices.Clip(t.Scopes)}
	for _, id := range a.caller.Skills {
		a.tighten(&r, id, t.public)
	}
	if a.skill != "" && !slices.Contains(a.caller.Skills, a.skill) {
		a.tighten(&r, a.skill, t.public)
	}
	return r
}

func (a Access) tighten(r *requirements, id, public string) {
	skill := a.policy.view.Skill(id)
	if skill == nil {
		return
	}
	if a.policy.skillHas(skill, public) {
		r.scopes = append(r.scopes, skill.Scopes...)
	}
	override := skill.Overrides[public]
	r.scopes = append(r.scopes, override.Scopes...)
	if severity(override.Effect) > severity(r.effect) {
		r.effect, r.declaredRead = override.Effect, false
	}
	if override.RequireApproval && r.approval == "" {
		r.approval = "skill:" + id + ".require_approval"
	}
	r.timeout = shorter(r.timeout, override.Timeout.Std())
	if override.RateLimit.Calls > 0 {
		r.limits = append(r.limits, a.limit(override.RateLimit, "skill#"+id+"#"+public, "skill:"+id+".rate_limit", "this tool in the skill "+id))
	}
}

// shorter returns the shorter of two timeouts, where zero is none.
func shorter(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
