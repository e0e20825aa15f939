package admin

import (
	"cmp"
	"context"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// AddTenantInput is the input of AddTenant.
type AddTenantInput struct {
	Tenant config.Tenant `json:"tenant"`
	EditOptions
}

// AddTenant adds a tenant.
func (a *Admin) AddTenant(ctx context.Context, operator identity.Operator, in AddTenantInput) (Edit, error) {
	return a.performEdit(ctx, operator, changing("tenant:add", in.Tenant.ID).unlimited(), in.EditOptions, func(r *request, d *draft) error {
		if r.View.Tenant(in.Tenant.ID) != nil {
			return Errorf(ErrConflict, "there is already a tenant %q", in.Tenant.ID)
		}
		d.Tenants = append(d.Tenants, in.Tenant)
		r.did("added tenant %s", in.Tenant.ID)
		return nil
	})
}

// A GrantInput names a tenant and a server.
type GrantInput struct {
	Tenant string `json:"-" path:"id"`
	Server string `json:"-" path:"server"`
	EditOptions
}

// GrantServer gives a tenant all that a server allowlists, now and later.
func (a *Admin) GrantServer(ctx context.Context, operator identity.Operator, in GrantInput) (Edit, error) {
	return a.editGrant(ctx, operator, "grant", in, func(r *request, tenant *config.Tenant, server *config.Server) {
		tenant.AllowServers = withNames(tenant.AllowServers, server.ID)
		r.did("granted server %s to tenant %s", server.ID, tenant.ID)
	})
}

// RevokeServer takes a server away from a tenant, and any of its tools that were granted by name.
func (a *Admin) RevokeServer(ctx context.Context, operator identity.Operator, in GrantInput) (Edit, error) {
	return a.editGrant(ctx, operator, "revoke", in, func(r *request, tenant *config.Tenant, server *config.Server) {
		tenant.AllowServers = withoutNames(tenant.AllowServers, server.ID)
		tenant.AllowTools = withoutNames(tenant.AllowTools, publicNames(r.View, server.ID, server.AllowTools)...)
		r.did("took server %s from tenant %s", server.ID, tenant.ID)
	})
}

func (a *Admin) editGrant(ctx context.Context, operator identity.Operator, verb string, in GrantInput, change func(*request, *config.Tenant, *config.Server)) (Edit, error) {
	return a.performEdit(ctx, operator, changing("tenant:"+verb, in.Tenant+" "+in.Server).unlimited(), in.EditOptions, func(r *request, d *draft) error {
		if _, err := r.tenant(in.Tenant); err != nil {
			return err
		}
		server, err := r.server(in.Server)
		if err != nil {
			return err
		}
		r.record.Tenant = in.Tenant
		change(r, d.tenant(in.Tenant), server)
		return nil
	})
}

// AddAgentInput is the input of AddAgent. A limited role may leave the agent's tenant out.
type AddAgentInput struct {
	Agent config.Agent `json:"agent"`
	EditOptions
}

var errFileKey = Error{Code: ErrInvalid, Message: "a key's variable is read only where a file is applied; leave it out, and run `mcpgate keys create`"}

// AddAgent adds an agent, which can do nothing until it has a key.
func (a *Admin) AddAgent(ctx context.Context, operator identity.Operator, in AddAgentInput) (Edit, error) {
	return a.performEdit(ctx, operator, changing("agent:add", in.Agent.ID), in.EditOptions, func(r *request, d *draft) error {
		agent := in.Agent
		agent.Tenant = cmp.Or(agent.Tenant, r.operator.Tenant)
		if err := r.mayAdd(agent); err != nil {
			return err
		}
		if r.View.Tenant(agent.Tenant) != nil {
			r.record.Tenant = agent.Tenant
		}
		d.Agents = append(d.Agents, agent)
		r.did("added agent %s to tenant %s", agent.ID, agent.Tenant)
		return nil
	})
}

// mayAdd keeps a limited role from widening its tenant's reach: scopes open tools, so it cannot bring in new ones.
func (r *request) mayAdd(agent config.Agent) error {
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
		r.did("removed agent %s", agent.ID)
		return nil
	})
}

// AddOperatorInput is the input of AddOperator.
type AddOperatorInput struct {
	Operator config.Operator `json:"operator"`
	EditOptions
}

// AddOperator adds an operator, who signs in with OIDC or with a key from CreateKey.
func (a *Admin) AddOperator(ctx context.Context, operator identity.Operator, in AddOperatorInput) (Edit, error) {
	return a.performEdit(ctx, operator, changing("operator:add", in.Operator.ID).unlimited(), in.EditOptions, func(r *request, d *draft) error {
		if in.Operator.Key != "" {
			return new(errFileKey)
		}
		if _, taken := identity.FindHolder(r.View, identity.KindOperator, in.Operator.ID); taken {
			return Errorf(ErrConflict, "there is already an operator %q", in.Operator.ID)
		}
		d.Operators = append(d.Operators, in.Operator)
		r.did("added operator %s with the role %s", in.Operator.ID, in.Operator.Role)
		return nil
	})
}
