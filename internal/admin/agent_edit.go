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
		if err := r.checkNewAgent(agent); err != nil {
			return err
		}
		if r.View.Tenant(agent.Tenant) != nil {
			r.record.Tenant = agent.Tenant
		}
		d.Agents = append(d.Agents, agent)
		r.summarize("added agent %s to tenant %s", agent.ID, agent.Tenant)
		return nil
	})
}

// checkNewAgent keeps a limited role from widening its tenant's reach: scopes open tools, so it cannot bring in new ones.
func (r *request) checkNewAgent(agent config.Agent) error {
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
	if agent.Key != "" {
		return new(errFileKey)
	}
	if r.View.Agent(agent.ID) != nil {
		return Errorf(ErrConflict, "the id %q is taken; choose another", agent.ID)
	}
	return nil
}

// RemoveAgent removes an agent, and revokes its keys and its upstream tokens.
func (a *Admin) RemoveAgent(ctx context.Context, operator identity.Operator, ref EditRef) (Edit, error) {
	return a.performEdit(ctx, operator, changing("agent:remove", ref.ID), ref.EditOptions, func(r *request, d *draft) error {
		agent, err := r.agent(ref.ID)
		if err != nil {
			return err
		}
		// Adding it again would otherwise bring the file's key back, for an agent that the file did not describe.
		if agent.Key != "" {
			return Errorf(ErrConflict, "agent %s has its key from the configuration file; remove it there, or stop it now with `mcpgate keys revoke`", agent.ID)
		}
		d.Agents = slices.DeleteFunc(d.Agents, func(other config.Agent) bool { return other.ID == ref.ID })
		r.record.Tenant = agent.Tenant
		r.summarize("removed agent %s", agent.ID)
		return nil
	})
}
