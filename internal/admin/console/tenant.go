package console

import (
	"slices"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
)

func tenantAddress(id string) string { return "access/tenants/" + id }

type tenantPage struct {
	admin.Tenant
	Members []admin.Agent
	Servers []admin.Server
}

func showTenant(r *request) error {
	tenants, err := r.tenants()
	if err != nil {
		return err
	}
	at := slices.IndexFunc(tenants, func(t admin.Tenant) bool { return t.ID == r.id() })
	if at < 0 {
		return admin.Errorf(admin.ErrNotFound, "there is no tenant %.64q", r.id())
	}
	page := tenantPage{Tenant: tenants[at]}
	if page.Members, err = r.agents(page.ID); err != nil {
		return err
	}
	page.Servers, err = admin.All(func(p admin.Paging) (admin.Page[admin.Server], error) { return r.admin.Servers(r.ctx, r.operator, p) })
	if err != nil {
		return err
	}
	return r.show("tenant", page.ID, page)
}

func (r *request) grant() admin.GrantInput {
	return admin.GrantInput{Tenant: r.id(), Server: r.field("server"), EditOptions: r.edit()}
}

func grantServer(r *request) error {
	edit, err := r.admin.GrantServer(r.ctx, r.operator, r.grant())
	return r.edited(tenantAddress(r.id()), "Granted "+r.field("server")+" to "+r.id()+".", edit, err)
}

func revokeServer(r *request) error {
	edit, err := r.admin.RevokeServer(r.ctx, r.operator, r.grant())
	return r.edited(tenantAddress(r.id()), "Took "+r.field("server")+" from "+r.id()+".", edit, err)
}

func addTenant(r *request) error {
	tenant := config.Tenant{ID: r.field("id"), Description: r.field("description"), RequireApproval: config.ApprovalLevel(r.field("require_approval"))}
	edit, err := r.admin.AddTenant(r.ctx, r.operator, admin.AddTenantInput{Tenant: tenant, EditOptions: r.edit()})
	return r.edited(tenantAddress(tenant.ID), "Added "+tenant.ID+". Now grant it a server.", edit, err)
}

func updateTenant(r *request) error {
	edit, err := r.admin.UpdateTenant(r.ctx, r.operator, admin.UpdateTenantInput{
		ID: r.id(), Description: ifEdited(r, "description", r.field("description")),
		RequireApproval: ifEdited(r, "require_approval", config.ApprovalLevel(r.field("require_approval"))), EditOptions: r.edit(),
	})
	return r.edited(tenantAddress(r.id()), "Saved "+r.id()+".", edit, err)
}

func revokeToolOfTenant(r *request) error {
	edit, err := r.admin.UpdateTenant(r.ctx, r.operator, admin.UpdateTenantInput{ID: r.id(), RevokeTools: []string{r.field("tool")}, EditOptions: r.edit()})
	return r.edited(tenantAddress(r.id()), "Took "+r.field("tool")+" from "+r.id()+".", edit, err)
}

func removeTenant(r *request) error {
	edit, err := r.admin.RemoveTenant(r.ctx, r.operator, r.editRef())
	return r.edited("access", "Removed "+r.id()+".", edit, err)
}
