package console

import (
	"slices"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

func (v *visit) tenants() ([]admin.Tenant, error) {
	return admin.All(func(p admin.Paging) (admin.Page[admin.Tenant], error) { return v.admin.Tenants(v.ctx, v.operator, p) })
}

func (v *visit) agents(tenant string) ([]admin.Agent, error) {
	return admin.All(func(p admin.Paging) (admin.Page[admin.Agent], error) {
		return v.admin.Agents(v.ctx, v.operator, admin.AgentQuery{Tenant: tenant, Paging: p})
	})
}

// keys returns a holder's, or with no holder everyone's, the newest first.
func (v *visit) keys(holder string) ([]admin.Key, error) {
	keys, err := admin.All(func(p admin.Paging) (admin.Page[admin.Key], error) {
		return v.admin.Keys(v.ctx, v.operator, admin.KeyQuery{Holder: holder, Paging: p})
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

func showAccess(v *visit) (err error) {
	var page accessPage
	if page.Tenants, err = v.tenants(); err != nil {
		return err
	}
	if page.Agents, err = v.agents(""); err != nil {
		return err
	}
	if page.Keys, err = v.keys(""); err != nil {
		return err
	}
	page.Keys = slices.DeleteFunc(page.Keys, func(key admin.Key) bool { return key.State != identity.Active })
	if v.operator.Tenant == "" {
		page.Operators, err = admin.All(func(p admin.Paging) (admin.Page[config.Operator], error) {
			return v.admin.Operators(v.ctx, v.operator, p)
		})
		if err != nil {
			return err
		}
		if page.AdminToken, err = v.admin.AdminToken(v.ctx, v.operator); err != nil {
			return err
		}
	}
	return v.show("access", "Access", page)
}

func tenantAddress(id string) string { return "access/tenants/" + id }

func agentAddress(id string) string { return "access/agents/" + id }

func addTenant(v *visit) error {
	tenant := config.Tenant{ID: v.field("id"), RequireApproval: config.ApprovalLevel(v.field("require_approval"))}
	edit, err := v.admin.AddTenant(v.ctx, v.operator, admin.AddTenantInput{Tenant: tenant, EditOptions: v.edit()})
	return v.edited(tenantAddress(tenant.ID), "Added "+tenant.ID+". Now grant it a server.", edit, err)
}

func addAgent(v *visit) error {
	agent := config.Agent{
		ID: v.field("id"), Tenant: v.field("tenant"), Owner: v.field("owner"), ReadOnly: v.checked("read_only"),
		Scopes: strings.Fields(strings.ReplaceAll(v.field("scopes"), ",", " ")),
	}
	edit, err := v.admin.AddAgent(v.ctx, v.operator, admin.AddAgentInput{Agent: agent, EditOptions: v.edit()})
	return v.edited(agentAddress(agent.ID), "Added "+agent.ID+". Now create its key.", edit, err)
}

func removeAgent(v *visit) error {
	edit, err := v.admin.RemoveAgent(v.ctx, v.operator, v.editRef())
	return v.edited("access", "Removed "+v.id()+", and revoked its keys.", edit, err)
}

func addOperator(v *visit) error {
	operator := config.Operator{ID: v.field("id"), Role: config.Role(v.field("role")), Tenant: v.field("tenant")}
	edit, err := v.admin.AddOperator(v.ctx, v.operator, admin.AddOperatorInput{Operator: operator, EditOptions: v.edit()})
	return v.edited("access", "Added "+operator.ID+". Now create their key.", edit, err)
}

type tenantPage struct {
	admin.Tenant
	Members []admin.Agent
	Servers []admin.Server
}

func showTenant(v *visit) error {
	tenants, err := v.tenants()
	if err != nil {
		return err
	}
	at := slices.IndexFunc(tenants, func(t admin.Tenant) bool { return t.ID == v.id() })
	if at < 0 {
		return admin.Errorf(admin.ErrNotFound, "there is no tenant %.64q", v.id())
	}
	page := tenantPage{Tenant: tenants[at]}
	if page.Members, err = v.agents(page.ID); err != nil {
		return err
	}
	page.Servers, err = admin.All(func(p admin.Paging) (admin.Page[admin.Server], error) { return v.admin.Servers(v.ctx, v.operator, p) })
	if err != nil {
		return err
	}
	return v.show("tenant", page.ID, page)
}

func (v *visit) grant() admin.GrantInput {
	return admin.GrantInput{Tenant: v.id(), Server: v.field("server"), EditOptions: v.edit()}
}

func grantServer(v *visit) error {
	edit, err := v.admin.GrantServer(v.ctx, v.operator, v.grant())
	return v.edited(tenantAddress(v.id()), "Granted "+v.field("server")+" to "+v.id()+".", edit, err)
}

func revokeServer(v *visit) error {
	edit, err := v.admin.RevokeServer(v.ctx, v.operator, v.grant())
	return v.edited(tenantAddress(v.id()), "Took "+v.field("server")+" from "+v.id()+".", edit, err)
}

type agentPage struct {
	admin.AgentDetail
	Keys []admin.Key
}

func showAgent(v *visit) (err error) {
	var page agentPage
	if page.AgentDetail, err = v.admin.Agent(v.ctx, v.operator, v.ref()); err != nil {
		return err
	}
	if page.Keys, err = v.keys(v.id()); err != nil {
		return err
	}
	page.Keys = slices.DeleteFunc(page.Keys, func(key admin.Key) bool { return key.Holder.Kind != identity.KindAgent })
	return v.show("agent", v.id(), page)
}

func createAgentKey(v *visit) error { return v.createKey(admin.CreateKeyInput{Agent: v.id()}) }

func createOperatorKey(v *visit) error { return v.createKey(admin.CreateKeyInput{Operator: v.id()}) }

// createKey answers the form itself, so that the secret is in no cookie and no address.
func (v *visit) createKey(in admin.CreateKeyInput) (err error) {
	if in.Note = v.field("note"); v.field("expires") != "" {
		if in.ExpiresIn, err = config.ParseDuration(v.field("expires")); err != nil {
			return admin.Errorf(admin.ErrInvalid, "%v", err)
		}
	}
	key, err := v.admin.CreateKey(v.ctx, v.operator, in)
	if err != nil {
		return err
	}
	return v.show("key", "New key", key)
}

func revokeKey(v *visit) error {
	key, err := v.admin.RevokeKey(v.ctx, v.operator, admin.Ref{ID: v.r.PathValue("key")})
	if err != nil {
		return err
	}
	address := "access"
	if holder := key.Holder; holder.Kind == identity.KindAgent && v.config.View.Agent(holder.ID) != nil {
		address = agentAddress(holder.ID)
	}
	return v.done(address, notice{Text: "Revoked key " + key.ID + ". Every instance refuses it within five seconds."})
}
