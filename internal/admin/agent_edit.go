package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// AddAgentInput is the input of AddAgent. A limited role may leave the agent's tenant out.
type AddAgentInput struct {
	Agent config.Agent `json:"agent"`
	EditOptions
}

// AddAgent adds an agent, which can do nothing until it has a key.
func (a *Admin) AddAgent(ctx context.Context, operator identity.Operator, in AddAgentInput) (Edit, error) {
	return a.performEdit(ctx, operator, changing("agent:add", in.Agent.ID), in.EditOptions, func(r *request, d *draft) error {
		agent := in.Agent
		agent.Tenant = cmp.Or(agent.Tenant, r.operator.Tenant)
		if err := r.checkReach(agent); err != nil {
			return err
		}
		if agent.Key != "" {
			return new(errFileKey)
		}
		if r.View.Agent(agent.ID) != nil {
			return Errorf(ErrConflict, "the name %q is taken; choose another", agent.ID)
		}
		if r.View.Tenant(agent.Tenant) != nil {
			r.record.Tenant = agent.Tenant
		}
		d.Agents = append(d.Agents, agent)
		r.summarize("added agent %s to tenant %s", agent.ID, agent.Tenant)
		return nil
	})
}

// checkReach keeps a limited role from widening its tenant's reach: scopes open tools, so it cannot bring in new ones.
func (r *request) checkReach(agent config.Agent) error {
	if _, err := r.tenantFilter(agent.Tenant); err != nil {
		return err
	}
	for _, scope := range agent.Scopes {
		held := func(other config.Agent) bool {
			return other.Tenant == agent.Tenant && slices.Contains(other.Scopes, scope)
		}
		if r.limited() && !slices.ContainsFunc(r.View.Agents, held) {
			return Errorf(ErrForbidden, "no agent of tenant %s has the scope %.64q, and a role that is limited to the tenant cannot bring it in", agent.Tenant, scope)
		}
	}
	if !r.limited() {
		return nil
	}
	// It loosens after_untrusted, which such a role cannot set either.
	if was := r.View.Agent(agent.ID); agent.MarkScope == config.MarkRun && (was == nil || was.Tenant != agent.Tenant || was.MarkScope != config.MarkRun) {
		return Errorf(ErrForbidden, "with its marks scoped to runs an agent sheds them by naming a new run, and a role that is limited to a tenant cannot permit that")
	}
	return r.checkGrants(agent)
}

// checkGrants is checkReach for skills and workflows, which can open more than the tenant's own grant does.
func (r *request) checkGrants(agent config.Agent) error {
	held := func(has func(config.Agent) bool) bool {
		return slices.ContainsFunc(r.View.Agents, func(other config.Agent) bool { return other.Tenant == agent.Tenant && has(other) })
	}
	for _, id := range agent.AllowWorkflows {
		if tenant := r.View.Tenant(agent.Tenant); tenant != nil && !slices.Contains(tenant.AllowWorkflows, id) &&
			!held(func(other config.Agent) bool { return slices.Contains(other.AllowWorkflows, id) }) {
			return Errorf(ErrForbidden, "neither tenant %s nor any of its agents was granted the workflow %.64q, and a role that is limited to the tenant cannot bring it in", agent.Tenant, id)
		}
	}
	for i, id := range agent.Skills {
		if held(func(other config.Agent) bool { return slices.Contains(other.Skills, id) }) {
			continue
		}
		tenants, owned := r.View.SkillTenants()[id]
		switch skill := r.View.Skill(id); {
		case skill == nil || len(skill.AllowWorkflows) > 0 || owned && !slices.Contains(tenants, agent.Tenant): // Another tenant's skill answers as a missing one.
			return config.Problems{{Path: config.Path{}.To("agents").Entry(0, agent.ID).To("skills").Item(i).Label, Message: fmt.Sprintf("there is no skill %.64q", id), Suggestion: "add it under skills"}}
		case len(skill.Tenants) == 0 && (len(tenants) > 1 || !owned && len(r.View.Tenants) > 1):
			return Errorf(ErrForbidden, "skill %s is shared, and giving it to an agent would take it from the other tenants; ask an admin of all tenants to give it tenants", id)
		}
	}
	return nil
}

// UpdateAgentInput is the input of UpdateAgent. What is left out stays as it is.
type UpdateAgentInput struct {
	ID             string            `json:"-" path:"id"`
	Tenant         *string           `json:"tenant,omitzero"` // moving it ends its keys
	Description    *string           `json:"description,omitzero"`
	Owner          *string           `json:"owner,omitzero"`
	Scopes         *[]string         `json:"scopes,omitzero"`
	AllowWorkflows *[]string         `json:"allow_workflows,omitzero"`
	ReadOnly       *bool             `json:"read_only,omitzero"`
	MarkScope      *config.MarkScope `json:"mark_scope,omitzero"`
	EditOptions
}

// UpdateAgent corrects an agent's entry.
func (a *Admin) UpdateAgent(ctx context.Context, operator identity.Operator, in UpdateAgentInput) (Edit, error) {
	return a.performEdit(ctx, operator, changing("agent:update", in.ID), in.EditOptions, func(r *request, d *draft) error {
		before, err := r.agent(in.ID)
		if err != nil {
			return err
		}
		agent := &d.Agents[slices.IndexFunc(d.Agents, func(other config.Agent) bool { return other.ID == in.ID })]
		setIfGiven(&agent.Tenant, in.Tenant)
		setIfGiven(&agent.Description, in.Description)
		setIfGiven(&agent.Owner, in.Owner)
		setIfGiven(&agent.Scopes, in.Scopes)
		setIfGiven(&agent.AllowWorkflows, in.AllowWorkflows)
		setIfGiven(&agent.ReadOnly, in.ReadOnly)
		setIfGiven(&agent.MarkScope, in.MarkScope)
		if agent.Tenant = cmp.Or(agent.Tenant, before.Tenant); agent.Tenant == before.Tenant {
			r.record.Tenant = agent.Tenant // A move names two tenants, so neither may read of it.
		}
		r.summarize("updated agent %s", agent.ID)
		if err := r.checkReach(*agent); err != nil {
			return err
		}
		return d.checkReplaced(r, config.KindAgent, agent.ID, agent.Key)
	})
}

// RemoveAgent removes an agent, and revokes its keys and its upstream tokens.
func (a *Admin) RemoveAgent(ctx context.Context, operator identity.Operator, ref EditRef) (Edit, error) {
	return a.performEdit(ctx, operator, changing("agent:remove", ref.ID), ref.EditOptions, func(r *request, d *draft) error {
		agent, err := r.agent(ref.ID)
		if err != nil {
			return err
		}
		if agent.Key != "" {
			return hasFileKey("agent", agent.ID)
		}
		users := issuersNaming(r.View, func(_, profile string) bool { return profile == agent.ID })
		if r.limited() && len(users) > 0 {
			users = []string{"an issuer"}
		}
		if err := stillUsed(ErrInvalid, "agent "+agent.ID, users, "first give those tokens another profile in the configuration file"); err != nil {
			return err
		}
		d.Agents = slices.DeleteFunc(d.Agents, func(other config.Agent) bool { return other.ID == ref.ID })
		r.record.Tenant = agent.Tenant
		r.summarize("removed agent %s", agent.ID)
		return nil
	})
}
