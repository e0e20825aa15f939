package console

import (
	"slices"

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
	Tenants []admin.Tenant
	Agents  []agentRow
	Keys    []admin.Key
	// A role that is limited to a tenant gets none of these.
	Issuers    []string
	Operators  []config.Operator
	AdminToken identity.AdminTokenState
}

type agentRow struct {
	admin.Agent
	Leak judge.LeakState
}

// CountAgents counts those in one state.
func (p accessPage) CountAgents(state judge.LeakState) (n int) {
	for _, agent := range p.Agents {
		if agent.Leak == state {
			n++
		}
	}
	return n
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

func (p accessPage) NoAgent() agentPage { return agentPage{Tenants: p.Tenants} }

func (p accessPage) NoOperator() operatorPage {
	return operatorPage{Tenants: p.Tenants, Issuers: p.Issuers}
}

func showAccess(r *request) (err error) {
	var page accessPage
	if page.Tenants, err = r.tenants(); err != nil {
		return err
	}
	if page.Agents, err = r.agentRows(); err != nil {
		return err
	}
	if page.Keys, err = r.keys(""); err != nil {
		return err
	}
	page.Keys = slices.DeleteFunc(page.Keys, func(key admin.Key) bool { return key.State != identity.Active })
	if r.operator.Tenant == "" {
		page.Issuers = r.issuers()
		if page.Operators, err = r.operators(); err != nil {
			return err
		}
		if page.AdminToken, err = r.admin.AdminToken(r.ctx, r.operator); err != nil {
			return err
		}
	}
	return r.show("access", "Access", page)
}
