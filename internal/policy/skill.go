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

// mayUseSkill keeps a skill to its tenants: another may have the same tools, but must not read its prompts.
func (a Access) mayUseSkill(id string) bool {
	if len(a.caller.Skills) > 0 { // Validation has held these to the skill's tenants.
		return slices.Contains(a.caller.Skills, id)
	}
	tenants, limited := a.policy.skillTenants()[id]
	return !limited || slices.Contains(tenants, a.caller.Tenant)
}

func skillPrompts(s *config.Skill) config.Subset   { return s.AllowPrompts }
func skillResources(s *config.Skill) config.Subset { return s.AllowResources }

// namedBySkills returns the prompts or the prefixes that skills leave the caller, if they narrow those.
// A skill's endpoint has only what the skill names.
func (a Access) namedBySkills(list func(*config.Skill) config.Subset) (named []string, narrowed bool) {
	ids := a.caller.Skills
	if narrowed = a.skill != ""; narrowed {
		ids = []string{a.skill}
	}
	for _, id := range ids {
		if skill := a.policy.view.Skill(id); skill != nil && list(skill) != nil {
			if narrowed = true; a.mayUseSkill(id) && len(a.missingScopes(skill.Scopes)) == 0 {
				named = append(named, list(skill)...)
			}
		}
	}
	return named, narrowed
}

// SeesSkill reports whether a skill exists for the caller, whatever its scopes: it was given the
// skill, or it has no skills, the skill is no other tenant's, and it sees something that the skill names.
func (a Access) SeesSkill(skill *config.Skill) bool {
	switch {
	case a.grant == nil || skill == nil || a.skill != "" && a.skill != skill.ID || !a.mayUseSkill(skill.ID):
		return false
	case len(a.caller.Skills) > 0 || len(skill.Tools)+len(skill.Servers)+len(skill.AllowWorkflows)+len(skill.AllowPrompts)+len(skill.AllowResources) == 0:
		return true
	}
	view := a.policy.view
	for i := range view.Workflows {
		if w := &view.Workflows[i]; a.policy.skillHas(skill, a.workflowName(w)) && a.SeesWorkflow(w) {
			return true
		}
	}
	a.skill = skill.ID
	for _, server := range a.PossibleServers() {
		if slices.Contains(skill.Servers, server.ID) && a.seesAnyTool(server) || a.seesAnyRead(server) {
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
