package admin

import (
	"context"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// A Tenant is a tenant's entry, and the ids of its agents.
type Tenant struct {
	config.Tenant
	Agents []string `json:"agents"`
	// Warnings name its settings that cannot work.
	Warnings []string `json:"warnings,omitempty"`
}

// Tenants lists the tenants, in order of id.
func (a *Admin) Tenants(ctx context.Context, operator identity.Operator, paging Paging) (Page[Tenant], error) {
	return perform(ctx, a, operator, reading("tenant:list", ""), func(r *request) (Page[Tenant], error) {
		agents := map[string][]string{}
		for _, agent := range r.View.Agents {
			agents[agent.Tenant] = append(agents[agent.Tenant], agent.ID)
		}
		var tenants []Tenant
		for _, tenant := range r.tenants() {
			tenants = append(tenants, Tenant{*tenant, agents[tenant.ID], markWarnings(r.policy(), tenant)})
		}
		return paginate(tenants, paging, func(t Tenant) string { return t.ID })
	})
}

// AddTenantInput is the input of AddTenant.
type AddTenantInput struct {
	Tenant config.Tenant `json:"tenant"`
	EditOptions
}

// AddTenant adds a tenant.
func (a *Admin) AddTenant(ctx context.Context, operator identity.Operator, in AddTenantInput) (Edit, error) {
	return a.performEdit(ctx, operator, changing("tenant:add", in.Tenant.ID).allTenants(), in.EditOptions, func(r *request, d *draft) error {
		if r.View.Tenant(in.Tenant.ID) != nil {
			return Errorf(ErrConflict, "there is already a tenant %q", in.Tenant.ID)
		}
		d.Tenants = append(d.Tenants, in.Tenant)
		r.summarize("added tenant %s", in.Tenant.ID)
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
		r.summarize("granted server %s to tenant %s", server.ID, tenant.ID)
	})
}

// RevokeServer takes a server away from a tenant, and any of its tools that were granted by name.
func (a *Admin) RevokeServer(ctx context.Context, operator identity.Operator, in GrantInput) (Edit, error) {
	return a.editGrant(ctx, operator, "revoke", in, func(r *request, tenant *config.Tenant, server *config.Server) {
		tenant.AllowServers = withoutNames(tenant.AllowServers, server.ID)
		tenant.AllowTools = withoutNames(tenant.AllowTools, publicNames(r.View, server.ID, server.AllowTools)...)
		r.summarize("took server %s from tenant %s", server.ID, tenant.ID)
	})
}

func (a *Admin) editGrant(ctx context.Context, operator identity.Operator, verb string, in GrantInput, change func(*request, *config.Tenant, *config.Server)) (Edit, error) {
	return a.performEdit(ctx, operator, changing("tenant:"+verb, in.Tenant+" "+in.Server).allTenants(), in.EditOptions, func(r *request, d *draft) error {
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
