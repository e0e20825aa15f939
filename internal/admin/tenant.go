package admin

import (
	"context"
	"slices"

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
	// Group confines the change to one group of the tenant.
	Group string `json:"group,omitzero"`
	EditOptions
}

// Holder names whose grant it is.
func (in GrantInput) Holder() string {
	if in.Group != "" {
		return "group " + in.Group + " of tenant " + in.Tenant
	}
	return "tenant " + in.Tenant
}

func (in GrantInput) isGroup(g config.Group) bool { return g.Name == in.Group }

// GrantServer gives a tenant, or one group, all that a server allowlists, now and later.
func (a *Admin) GrantServer(ctx context.Context, operator identity.Operator, in GrantInput) (Edit, error) {
	return a.editGrant(ctx, operator, "grant", in, func(r *request, d *draft, server *config.Server) error {
		tenant := d.tenant(in.Tenant)
		if in.Group != "" && !slices.ContainsFunc(tenant.Groups, in.isGroup) {
			tenant.Groups = append(tenant.Groups, config.Group{Name: in.Group})
		}
		if in.Group != "" && slices.Contains(tenant.AllowServers, server.ID) {
			d.warn("all callers of tenant %s have server %s already; to keep it to a group, take it from the tenant first", tenant.ID, server.ID)
		}
		for given := range tenant.Grants() {
			if given.Group == in.Group {
				*given.Servers = withNames(*given.Servers, server.ID)
			}
		}
		r.summarize("granted server %s to %s", server.ID, in.Holder())
		return nil
	})
}

// RevokeServer takes a server, and any of its tools that were granted by name, from one group, or else from a tenant and all its groups.
func (a *Admin) RevokeServer(ctx context.Context, operator identity.Operator, in GrantInput) (Edit, error) {
	return a.editGrant(ctx, operator, "revoke", in, func(r *request, d *draft, server *config.Server) error {
		tenant, public := d.tenant(in.Tenant), publicNames(r.View, server.ID, server.AllowTools)
		if in.Group != "" && !slices.ContainsFunc(tenant.Groups, in.isGroup) {
			return Errorf(ErrNotFound, "tenant %s has no group %.256q; see `mcpgate tenants show %[1]s`", tenant.ID, in.Group)
		}
		for given := range tenant.Grants() {
			tools, whole := toolsGiven(r.View, given, server)
			switch {
			case !whole && len(tools) == 0:
			case in.Group == "" || given.Group == in.Group:
				*given.Servers, *given.Tools = withoutNames(*given.Servers, server.ID), withoutNames(*given.Tools, public...)
				if given.Group != in.Group {
					d.warn("group %s loses its grant of server %s too", given.Group, server.ID)
				}
			case given.Group == "":
				d.warn("the group's people keep what all callers of tenant %s have of server %s", tenant.ID, server.ID)
			}
		}
		tenant.Groups = slices.DeleteFunc(tenant.Groups, func(g config.Group) bool {
			return in.isGroup(g) && len(g.AllowServers)+len(g.AllowTools)+len(g.AllowWorkflows) == 0
		})
		r.summarize("took server %s from %s", server.ID, in.Holder())
		return nil
	})
}

func (a *Admin) editGrant(ctx context.Context, operator identity.Operator, verb string, in GrantInput, change func(*request, *draft, *config.Server) error) (Edit, error) {
	return a.performEdit(ctx, operator, changing("tenant:"+verb, in.Tenant+" "+in.Server).allTenants(), in.EditOptions, func(r *request, d *draft) error {
		if _, err := r.tenant(in.Tenant); err != nil {
			return err
		}
		server, err := r.server(in.Server)
		if err != nil {
			return err
		}
		r.record.Tenant = in.Tenant
		return change(r, d, server)
	})
}
