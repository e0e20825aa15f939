package console

import (
	"slices"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy/judge"
)

func (r *request) tenants() ([]admin.Tenant, error) {
	return admin.All(func(p admin.Paging) (admin.Page[admin.Tenant], error) { return r.admin.Tenants(r.ctx, r.operator, p) })
}

func (r *request) agents(tenant string) ([]admin.Agent, error) {
	return admin.All(func(p admin.Paging) (admin.Page[admin.Agent], error) {
		return r.admin.Agents(r.ctx, r.operator, admin.AgentQuery{Tenant: tenant, Paging: p})
	})
}

type accessPage struct {
	allTenants []admin.Tenant
	Tenants    window[admin.Tenant]
	Agents     window[agentRow]
	Keys       window[admin.Key]
	// Leaking and Unlabelled count all the agents that can leak, and that can use nothing untrusted.
	Leaking, Unlabelled int
	// A role that is limited to a tenant gets none of these.
	Issuers    []string
	Operators  window[config.Operator]
	AdminToken identity.AdminTokenState
}

type agentRow struct {
	admin.Agent
	Leak judge.LeakState
}

// findLeaking is the word by which a search finds the agents that can leak.
const findLeaking = "state:can-leak"

func (a agentRow) text() string {
	if a.Leak == judge.LeakOpen {
		return agentText(a.Agent) + " " + findLeaking
	}
	return agentText(a.Agent)
}

func agentText(a admin.Agent) string {
	return strings.Join(slices.Concat([]string{a.ID, a.Tenant, a.Owner, a.Description}, a.Scopes, a.Skills), " ")
}

func tenantText(t admin.Tenant) string { return t.ID + " " + t.Description }

func keyText(k admin.Key) string {
	return k.ID + " " + k.Holder.ID + " " + k.Holder.Tenant + " " + k.Note
}

func operatorText(o config.Operator) string {
	return o.ID + " " + string(o.Role) + " " + o.Tenant + " " + o.Value
}

func (r *request) agentRows() ([]agentRow, error) {
	agents, err := r.agents("")
	if err != nil {
		return nil, err
	}
	leaks, err := admin.All(func(p admin.Paging) (admin.Page[admin.AgentLeak], error) {
		return r.admin.Leaks(r.ctx, r.operator, admin.AgentQuery{Paging: p})
	})
	states := map[string]judge.LeakState{}
	for _, leak := range leaks {
		states[leak.Agent] = leak.State
	}
	rows := make([]agentRow, len(agents))
	for i, agent := range agents {
		rows[i] = agentRow{agent, states[agent.ID]}
	}
	return rows, err
}

// NoTenant, NoAgent and NoOperator are what the forms that add one begin with.
func (p accessPage) NoTenant() tenantPage { return tenantPage{} }

func (p accessPage) NoAgent() agentPage { return agentPage{Tenants: p.allTenants} }

func (p accessPage) NoOperator() operatorPage {
	return operatorPage{Tenants: p.allTenants, Issuers: p.Issuers}
}

// LeakingAddress is that of the page with only the agents that can leak.
func (p accessPage) LeakingAddress() string {
	return "access?" + query("find", findLeaking) + "#agents"
}

func showAccess(r *request) (err error) {
	var page accessPage
	if page.allTenants, err = r.tenants(); err != nil {
		return err
	}
	agents, err := r.agentRows()
	if err != nil {
		return err
	}
	inState := map[judge.LeakState]int{}
	for _, agent := range agents {
		inState[agent.Leak]++
	}
	page.Leaking, page.Unlabelled = inState[judge.LeakOpen], inState[judge.LeakNoSource]
	keys, err := r.keys("")
	if err != nil {
		return err
	}
	keys = slices.DeleteFunc(keys, func(key admin.Key) bool { return key.State != identity.Active })
	page.Tenants = windowOf(r, "tenants", rowsPerPage, page.allTenants, tenantText)
	page.Agents, page.Keys = windowOf(r, "agents", rowsPerPage, agents, agentRow.text), windowOf(r, "keys", rowsPerPage, keys, keyText)
	if r.operator.Tenant == "" {
		operators, err := r.operators()
		if err != nil {
			return err
		}
		page.Issuers, page.Operators = r.issuers(), windowOf(r, "operators", rowsPerPage, operators, operatorText)
		if page.AdminToken, err = r.admin.AdminToken(r.ctx, r.operator); err != nil {
			return err
		}
	}
	return r.show("access", "Access", page)
}
