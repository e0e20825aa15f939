package policy

import (
	"cmp"
	"slices"

	"mcpgate/internal/config"
)

// These look-ups spare a question about one tenant or one server a look at all the others.
// They are in the order of the document, and their slices are shared.

// GrantedServers returns the servers, enabled or not, of which a tenant or any of its groups was granted anything.
func (p *Policy) GrantedServers(id string) []*config.Server {
	tenant := p.view.Tenant(id)
	if tenant == nil {
		return nil
	}
	return memo(&p.granted, tenant, func() (servers []*config.Server) {
		for given := range tenant.Grants() {
			for _, id := range *given.Servers {
				servers = append(servers, p.view.Server(id))
			}
			for _, public := range *given.Tools {
				server, _ := p.view.FindTool(public)
				servers = append(servers, server)
			}
		}
		servers = slices.DeleteFunc(servers, func(s *config.Server) bool { return s == nil })
		positions := p.positions()
		slices.SortFunc(servers, func(a, b *config.Server) int { return cmp.Compare(positions[a], positions[b]) })
		return slices.Clip(slices.Compact(servers))
	})
}

func serverPositions(view *config.View) map[*config.Server]int {
	positions := make(map[*config.Server]int, len(view.Servers))
	for i := range view.Servers {
		positions[&view.Servers[i]] = i
	}
	return positions
}

// Grantees returns the tenants among whose GrantedServers a server is.
func (p *Policy) Grantees(server string) []*config.Tenant { return p.grantees()[server] }

func (p *Policy) indexGrantees() map[string][]*config.Tenant {
	grantees := map[string][]*config.Tenant{}
	for i := range p.view.Tenants {
		tenant := &p.view.Tenants[i]
		for _, server := range p.GrantedServers(tenant.ID) {
			grantees[server.ID] = append(grantees[server.ID], tenant)
		}
	}
	return grantees
}

// Agents returns a tenant's agents.
func (p *Policy) Agents(tenant string) []*config.Agent { return p.agents()[tenant] }

func agentsByTenant(view *config.View) map[string][]*config.Agent {
	agents := map[string][]*config.Agent{}
	for i := range view.Agents {
		agent := &view.Agents[i]
		agents[agent.Tenant] = append(agents[agent.Tenant], agent)
	}
	return agents
}

// PossibleServers returns the only servers of which anything can exist for the caller.
func (a Access) PossibleServers() []*config.Server {
	if a.steps == nil {
		return a.policy.GrantedServers(a.caller.Tenant)
	}
	servers := make([]*config.Server, len(a.policy.view.Servers))
	for i := range servers {
		servers[i] = &a.policy.view.Servers[i]
	}
	return servers
}
