package admin

import (
	"cmp"
	"context"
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
	return nil
}

// UpdateAgentInput is the input of UpdateAgent. What is left out stays as it is.
type UpdateAgentInput struct {
	ID          string    `json:"-" path:"id"`
	Tenant      *string   `json:"tenant,omitzero"` // moving it ends its keys
	Description *string   `json:"description,omitzero"`
	Owner       *string   `json:"owner,omitzero"`
	Scopes      *[]string `json:"scopes,omitzero"`
	ReadOnly    *bool     `json:"read_only,omitzero"`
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
		setIfGiven(&agent.ReadOnly, in.ReadOnly)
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
