package console

import (
	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

func agentAddress(id string) string { return "access/agents/" + id }

type agentPage struct {
	admin.AgentDetail
	abilityWindows
	Keys    []admin.Key
	Tenants []admin.Tenant
}

// abilityWindows show what a caller can do, who may have thousands of tools.
type abilityWindows struct {
	Tools window[admin.Ability]
	Rest  window[admin.OtherAbility]
}

func (r *request) abilityWindows(tools []admin.Ability, others []admin.OtherAbility) abilityWindows {
	return abilityWindows{
		Tools: windowOf(r, "tools", toolsPerPage, tools, func(a admin.Ability) string { return a.Tool }),
		Rest:  windowOf(r, "others", toolsPerPage, others, func(a admin.OtherAbility) string { return a.Name + " " + a.Server }),
	}
}

func showAgent(r *request) (err error) {
	var page agentPage
	if page.AgentDetail, err = r.admin.Agent(r.ctx, r.operator, admin.AgentRef{ID: r.id(), Endpoint: r.field("endpoint"), Resource: r.field("resource")}); err != nil {
		return err
	}
	page.abilityWindows = r.abilityWindows(page.Abilities, page.Others)
	if page.Tenants, err = r.tenants(); err != nil {
		return err
	}
	if page.Keys, err = r.keysOf(identity.KindAgent, r.id()); err != nil {
		return err
	}
	return r.show("agent", r.id(), page)
}

func addAgent(r *request) error {
	agent := config.Agent{
		ID: r.field("id"), Tenant: r.field("tenant"), Owner: r.field("owner"), ReadOnly: r.checked("read_only"),
		Description: r.field("description"), Scopes: r.words("scopes"), MarkScope: config.MarkScope(r.field("mark_scope")),
	}
	edit, err := r.admin.AddAgent(r.ctx, r.operator, admin.AddAgentInput{Agent: agent, EditOptions: r.edit()})
	return r.edited(agentAddress(agent.ID), "Added "+agent.ID+". Now create its key.", edit, err)
}

func updateAgent(r *request) error {
	edit, err := r.admin.UpdateAgent(r.ctx, r.operator, admin.UpdateAgentInput{
		ID: r.id(), Tenant: ifEdited(r, "tenant", r.field("tenant")), Description: ifEdited(r, "description", r.field("description")),
		Owner: ifEdited(r, "owner", r.field("owner")), Scopes: ifEdited(r, "scopes", r.words("scopes")),
		ReadOnly: ifEdited(r, "read_only", r.checked("read_only")), MarkScope: ifEdited(r, "mark_scope", config.MarkScope(r.field("mark_scope"))), EditOptions: r.edit(),
	})
	return r.edited(agentAddress(r.id()), "Saved "+r.id()+".", edit, err)
}

func removeAgent(r *request) error {
	edit, err := r.admin.RemoveAgent(r.ctx, r.operator, r.editRef())
	return r.edited("access", "Removed "+r.id()+", and revoked its keys.", edit, err)
}
