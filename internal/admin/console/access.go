package console

import (
	"slices"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

func (r *request) tenants() ([]admin.Tenant, error) {
	return admin.All(func(p admin.Paging) (admin.Page[admin.Tenant], error) { return r.admin.Tenants(r.ctx, r.operator, p) })
}

func (r *request) agents(tenant string) ([]admin.Agent, error) {
	return admin.All(func(p admin.Paging) (admin.Page[admin.Agent], error) {
		return r.admin.Agents(r.ctx, r.operator, admin.AgentQuery{Tenant: tenant, Paging: p})
	})
}

// keys returns a holder's, or with no holder everyone's, the newest first.
func (r *request) keys(holder string) ([]admin.Key, error) {
	keys, err := admin.All(func(p admin.Paging) (admin.Page[admin.Key], error) {
		return r.admin.Keys(r.ctx, r.operator, admin.KeyQuery{Holder: holder, Paging: p})
	})
	slices.Reverse(keys)
	return keys, err
}

type accessPage struct {
	Tenants []admin.Tenant
	Agents  []admin.Agent
	Keys    []admin.Key
	// A role that is limited to a tenant gets neither of these.
	Operators  []config.Operator
	AdminToken identity.AdminTokenState
}

func showAccess(r *request) (err error) {
	var page accessPage
	if page.Tenants, err = r.tenants(); err != nil {
		return err
	}
	if page.Agents, err = r.agents(""); err != nil {
		return err
	}
	if page.Keys, err = r.keys(""); err != nil {
		return err
	}
	page.Keys = slices.DeleteFunc(page.Keys, func(key admin.Key) bool { return key.State != identity.Active })
	if r.operator.Tenant == "" {
		page.Operators, err = admin.All(func(p admin.Paging) (admin.Page[config.Operator], error) {
			return r.admin.Operators(r.ctx, r.operator, p)
		})
		if err != nil {
			return err
		}
		if page.AdminToken, err = r.admin.AdminToken(r.ctx, r.operator); err != nil {
			return err
		}
	}
	return r.show("access", "Access", page)
}

func tenantAddress(id string) string { return "access/tenants/" + id }

func agentAddress(id string) string { return "access/agents/" + id }

func addTenant(r *request) error {
	tenant := config.Tenant{ID: r.field("id"), RequireApproval: config.ApprovalLevel(r.field("require_approval"))}
	edit, err := r.admin.AddTenant(r.ctx, r.operator, admin.AddTenantInput{Tenant: tenant, EditOptions: r.edit()})
	return r.edited(tenantAddress(tenant.ID), "Added "+tenant.ID+". Now grant it a server.", edit, err)
}

func addAgent(r *request) error {
	agent := config.Agent{
		ID: r.field("id"), Tenant: r.field("tenant"), Owner: r.field("owner"), ReadOnly: r.checked("read_only"),
		Scopes: r.words("scopes"),
	}
	edit, err := r.admin.AddAgent(r.ctx, r.operator, admin.AddAgentInput{Agent: agent, EditOptions: r.edit()})
	return r.edited(agentAddress(agent.ID), "Added "+agent.ID+". Now create its key.", edit, err)
}

func removeAgent(r *request) error {
	edit, err := r.admin.RemoveAgent(r.ctx, r.operator, r.editRef())
	return r.edited("access", "Removed "+r.id()+", and revoked its keys.", edit, err)
}

func addOperator(r *request) error {
	operator := config.Operator{ID: r.field("id"), Role: config.Role(r.field("role")), Tenant: r.field("tenant")}
	edit, err := r.admin.AddOperator(r.ctx, r.operator, admin.AddOperatorInput{Operator: operator, EditOptions: r.edit()})
	return r.edited("access", "Added "+operator.ID+". Now create their key.", edit, err)
}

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

type agentPage struct {
	admin.AgentDetail
	Keys []admin.Key
}

func showAgent(r *request) (err error) {
	var page agentPage
	if page.AgentDetail, err = r.admin.Agent(r.ctx, r.operator, r.ref()); err != nil {
		return err
	}
	if page.Keys, err = r.keys(r.id()); err != nil {
		return err
	}
	page.Keys = slices.DeleteFunc(page.Keys, func(key admin.Key) bool { return key.Holder.Kind != identity.KindAgent })
	return r.show("agent", r.id(), page)
}

func createAgentKey(r *request) error { return r.createKey(admin.CreateKeyInput{Agent: r.id()}) }

func createOperatorKey(r *request) error { return r.createKey(admin.CreateKeyInput{Operator: r.id()}) }

func (r *request) createKey(in admin.CreateKeyInput) (err error) {
	if in.Note = r.field("note"); r.field("expires") != "" {
		if in.ExpiresIn, err = config.ParseDuration(r.field("expires")); err != nil {
			return admin.Errorf(admin.ErrInvalid, "%v", err)
		}
	}
	key, err := r.admin.CreateKey(r.ctx, r.operator, in)
	if err != nil {
		return err
	}
	r.outcome = &outcome{Address: r.holderAddress(key.Key.Holder), Notice: notice{Text: "Created key " + key.Key.ID + "."}, Key: &key, Time: r.admin.Now()}
	return nil
}

func revokeKey(r *request) error {
	key, err := r.admin.RevokeKey(r.ctx, r.operator, admin.Ref{ID: r.PathValue("key")})
	if err != nil {
		return err
	}
	return r.done(r.holderAddress(key.Holder), notice{Text: "Revoked key " + key.ID + ". Every instance refuses it within five seconds."})
}

func (r *request) holderAddress(holder identity.Holder) string {
	if holder.Kind == identity.KindAgent && r.config.View.Agent(holder.ID) != nil {
		return agentAddress(holder.ID)
	}
	return "access"
}
