package config

import "slices"

// SkillTools returns the public names of a skill's tools and workflows, however it names them.
func (v *View) SkillTools(skill *Skill) []string {
	names := slices.Clone(skill.Tools)
	for _, id := range skill.Servers {
		if server := v.Server(id); server != nil {
			for _, name := range server.AllowTools {
				names = append(names, v.PublicName(id, name))
			}
		}
	}
	for _, id := range skill.AllowWorkflows {
		names = append(names, v.PublicName(Self, id))
	}
	return names
}

// SkillTenants returns the tenants to which each skill belongs, and has no entry for one that is open to all.
// They are those that it names, or else those whose agents were given it, or else those that last had such an agent.
func (v *View) SkillTenants() map[string][]string {
	tenants := v.skillHolders()
	for _, skill := range v.Skills {
		if last, was := v.holders.SkillTenants[skill.ID]; len(skill.Tenants) > 0 {
			tenants[skill.ID] = skill.Tenants
		} else if was && tenants[skill.ID] == nil {
			tenants[skill.ID] = last
		}
	}
	return tenants
}

// LastSkillTenants is SkillTenants for a skill that names no tenants, and that no agent holds any more.
func (v *View) LastSkillTenants(id string) (tenants []string, ok bool) {
	tenants, ok = v.holders.SkillTenants[id]
	return tenants, ok
}

func (d *Document) skillHolders() map[string][]string {
	tenants := map[string][]string{}
	for _, agent := range d.Agents {
		for _, id := range agent.Skills {
			if !slices.Contains(tenants[id], agent.Tenant) {
				tenants[id] = append(tenants[id], agent.Tenant)
			}
		}
	}
	return tenants
}

// keepSkillTenants keeps a skill with its tenants when its last agent goes. Otherwise that removal would open it to all.
func (v *View) keepSkillTenants(before *View) {
	held, wasHeld := v.skillHolders(), before.skillHolders()
	v.holders.SkillTenants = map[string][]string{}
	for id, tenants := range before.SkillTenants() {
		_, wasKept := before.LastSkillTenants(id)
		if skill := v.Skill(id); skill != nil && len(skill.Tenants) == 0 && held[id] == nil && (wasKept || wasHeld[id] != nil) {
			v.holders.SkillTenants[id] = slices.DeleteFunc(slices.Clone(tenants), func(tenant string) bool { return v.Tenant(tenant) == nil })
		}
	}
}
