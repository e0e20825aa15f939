package policy

import (
	"slices"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/policy/rate"
)

// withinSkills reports whether the caller's skills, and the endpoint's, leave it a tool.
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
	holders := a.policy.holders()[id]
	return len(holders) == 0 || holders[a.caller.Tenant]
}

// skillHolders returns the tenants whose agents were given each skill. It is theirs
// alone: another tenant may have the same tools, but must not read its prompts.
func skillHolders(view *config.View) map[string]set {
	holders := map[string]set{}
	for i := range view.Agents {
		for _, id := range view.Agents[i].Skills {
			if holders[id] == nil {
				holders[id] = set{}
			}
			holders[id][view.Agents[i].Tenant] = true
		}
	}
	return holders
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
		if skill := &a.policy.view.Skills[i]; a.SeesSkill(skill) && len(a.missing(skill.Scopes)) == 0 {
			skills = append(skills, skill)
		}
	}
	return skills
}

// demands are what a tool's entry asks of a call, tightened by skills.
type demands struct {
	declaredRead bool
	scopes       []string
	effect       config.Effect // the least that skills set
	approval     string        // the rule that asks for one
	timeout      time.Duration // the shortest that skills set
	limits       []rate.Limit
}

// demandsOf applies every skill that the caller was given, whichever endpoint it
// chose. Otherwise one skill's endpoint would be a way around another's override.
func (a Access) demandsOf(t *tool) demands {
	d := demands{declaredRead: t.declaredRead, scopes: slices.Clip(t.Scopes)}
	for _, id := range a.caller.Skills {
		a.tighten(&d, id, t.public)
	}
	if a.skill != "" && !slices.Contains(a.caller.Skills, a.skill) {
		a.tighten(&d, a.skill, t.public)
	}
	return d
}

func (a Access) tighten(d *demands, id, public string) {
	skill := a.policy.view.Skill(id)
	if skill == nil {
		return
	}
	if a.policy.skillHas(skill, public) {
		d.scopes = append(d.scopes, skill.Scopes...)
	}
	override := skill.Overrides[public]
	d.scopes = append(d.scopes, override.Scopes...)
	if severity(override.Effect) > severity(d.effect) {
		d.effect, d.declaredRead = override.Effect, false
	}
	if override.RequireApproval && d.approval == "" {
		d.approval = "skill:" + id + ".require_approval"
	}
	d.timeout = shorter(d.timeout, override.Timeout.Std())
	if override.RateLimit.Calls > 0 {
		d.limits = append(d.limits, a.limit(override.RateLimit, "skill#"+id+"#"+public, "skill:"+id+".rate_limit", "this tool in the skill "+id))
	}
}

// shorter returns the shorter of two timeouts, where zero is none.
func shorter(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
