package console

import (
	"cmp"
	"slices"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
)

func tenantAddress(id string) string { return "access/tenants/" + id }

type tenantPage struct {
	admin.Tenant
	Members    window[admin.Agent]
	Servers    []admin.Server
	ServerRows window[admin.Server]
	// Access is that of someone in the groups that were Asked about, one on each line.
	Asked  string
	Access *admin.MemberAccess
	abilityWindows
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
	members, err := r.agents(page.ID)
	if err != nil {
		return err
	}
	page.Servers, err = admin.All(func(p admin.Paging) (admin.Page[admin.Server], error) { return r.admin.Servers(r.ctx, r.operator, p) })
	if err != nil {
		return err
	}
	page.Members = windowOf(r, "agents", rowsPerPage, members, agentText)
	page.ServerRows = windowOf(r, "servers", rowsPerPage, page.grantedFirst(), func(s admin.Server) string { return s.ID + " " + s.Description })
	if r.Form.Has("in") {
		access, err := r.admin.TenantAccess(r.ctx, r.operator, admin.MemberRef{Tenant: page.ID, Groups: r.lines("in")})
		if err != nil {
			return err
		}
		page.Asked = r.field("in")
		tools := make([]admin.Ability, len(access.Abilities))
		for i, tool := range access.Abilities {
			tools[i] = tool.Ability
			tools[i].Grant = tool.Grant
		}
		page.Access, page.abilityWindows = &access, r.abilityWindows(tools, access.Others)
	}
	return r.show("tenant", page.ID, page)
}

// grantedFirst leaves the order of servers that fit on one page, so that a row stays where it is when its button is used.
func (p *tenantPage) grantedFirst() []admin.Server {
	if len(p.Servers) <= rowsPerPage {
		return p.Servers
	}
	var granted, others []admin.Server
	for _, server := range p.Servers {
		if slices.Contains(server.Tenants, p.ID) {
			granted = append(granted, server)
		} else {
			others = append(others, server)
		}
	}
	return append(granted, others...)
}

func (r *request) grant() admin.GrantInput {
	return admin.GrantInput{Tenant: r.id(), Server: r.field("server"), Group: r.field("group"), EditOptions: r.edit()}
}

func (r *request) grantee() string {
	if r.field("group") != "" {
		return r.grant().Holder()
	}
	return r.id()
}

func grantServer(r *request) error {
	if r.PostForm.Has("group") && r.field("group") == "" { // It would go to the whole tenant.
		return admin.Errorf(admin.ErrInvalid, "name the group")
	}
	edit, err := r.admin.GrantServer(r.ctx, r.operator, r.grant())
	return r.edited(tenantAddress(r.id()), "Granted "+r.field("server")+" to "+r.grantee()+".", edit, err)
}

func revokeServer(r *request) error {
	edit, err := r.admin.RevokeServer(r.ctx, r.operator, r.grant())
	return r.edited(tenantAddress(r.id()), "Took "+r.field("server")+" from "+r.grantee()+".", edit, err)
}

// tenantFields returns what the forms that add and edit a tenant share.
func (r *request) tenantFields() (config.Tenant, error) {
	ttl, err := r.duration("mark_ttl")
	longest, badLongest := r.duration("max_extension")
	var maxExtension *config.Duration
	if r.field("max_extension") != "" {
		maxExtension = &longest
	}
	rule := config.Containment(r.field("after_untrusted"))
	if rule == config.ContainAllow {
		rule = "" // The default needs no key.
	}
	return config.Tenant{
		ID: r.field("id"), Description: r.field("description"), RequireApproval: config.ApprovalLevel(r.field("require_approval")),
		AfterUntrusted: rule, TrustedDestinations: r.lines("trusted_destinations"),
		MarkTTL: ttl, AuditPayloads: config.Payloads(r.field("audit_payloads")),
		ConfirmOwnCalls: r.field("confirm_own_calls") == "true", MaxExtension: maxExtension,
	}, cmp.Or(err, badLongest)
}

func addTenant(r *request) error {
	tenant, err := r.tenantFields()
	if err != nil {
		return err
	}
	edit, err := r.admin.AddTenant(r.ctx, r.operator, admin.AddTenantInput{Tenant: tenant, EditOptions: r.edit()})
	return r.edited(tenantAddress(tenant.ID), "Added "+tenant.ID+". Now grant it a server.", edit, err)
}

func updateTenant(r *request) error {
	t, err := r.tenantFields()
	if err != nil {
		return err
	}
	edit, err := r.admin.UpdateTenant(r.ctx, r.operator, admin.UpdateTenantInput{
		ID: r.id(), Description: ifEdited(r, "description", t.Description), RequireApproval: ifEdited(r, "require_approval", t.RequireApproval),
		AfterUntrusted: ifEdited(r, "after_untrusted", t.AfterUntrusted), TrustedDestinations: ifEdited(r, "trusted_destinations", t.TrustedDestinations),
		ConfirmOwnCalls: ifEdited(r, "confirm_own_calls", t.ConfirmOwnCalls), MaxExtension: ifEdited(r, "max_extension", t.LongestExtension()),
		MarkTTL: ifEdited(r, "mark_ttl", t.MarkTTL), AuditPayloads: ifEdited(r, "audit_payloads", t.AuditPayloads), EditOptions: r.edit(),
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
