package admin

import (
	"context"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/judge"
)

// An Agent is an agent's entry, and what it can do.
type Agent struct {
	config.Agent
	ActiveKeys int `json:"active_keys"`
	// Tools counts the tools that it is served now, which leaves out the withheld ones. Admin.Agent names them.
	Tools int `json:"tools"`
}

// An AgentQuery selects agents.
type AgentQuery struct {
	Tenant string `json:"tenant,omitzero"`
	Paging
}

func (r *request) pageOfAgents(q AgentQuery) (none Page[config.Agent], _ error) {
	tenant, err := r.tenantFilter(q.Tenant)
	if err != nil {
		return none, err
	}
	var entries []*config.Agent
	for i := range r.View.Agents {
		if agent := &r.View.Agents[i]; tenant == "" || agent.Tenant == tenant {
			entries = append(entries, agent)
		}
	}
	page, err := paginate(entries, q.Paging, func(agent *config.Agent) string { return agent.ID })
	agents := make([]config.Agent, len(page.Items))
	for i, agent := range page.Items {
		agents[i] = *agent
	}
	return Page[config.Agent]{Items: agents, Next: page.Next}, err
}

// Agents lists the agents, in order of id.
func (a *Admin) Agents(ctx context.Context, operator identity.Operator, q AgentQuery) (Page[Agent], error) {
	return perform(ctx, a, operator, reading("agent:list", q.Tenant), func(r *request) (none Page[Agent], _ error) {
		page, err := r.pageOfAgents(q)
		if err != nil {
			return none, err
		}
		find := func() (agentHoldings, error) { return a.holdingsOf(ctx, r, q.Tenant) }
		return acrossPages(a, r, q.Paging, q.Tenant, find, func(holdings agentHoldings) (Page[Agent], error) {
			return Page[Agent]{Items: r.describeAgents(holdings, page.Items...), Next: page.Next}, nil
		})
	})
}

// agentHoldings are what the store adds to agents' entries.
type agentHoldings struct {
	served     map[string][]string // see servedTools
	activeKeys map[string]int      // by agent
}

// holdingsOf returns those of one tenant's agents, or with "" of all that the operator covers.
func (a *Admin) holdingsOf(ctx context.Context, r *request, tenant string) (h agentHoldings, err error) {
	servers := r.policy().GrantedServers(tenant)
	if tenant == "" {
		servers = r.servers()
	}
	if h.served, err = a.servedTools(ctx, r, servers); err != nil {
		return h, err
	}
	keys, err := a.keys().In(r.View).List(ctx)
	h.activeKeys = map[string]int{}
	for _, key := range keys {
		if key.Holder.Kind == identity.KindAgent && key.Holder.In(r.View) && key.State(a.Now()) == identity.Active {
			h.activeKeys[key.Holder.ID]++
		}
	}
	return h, err
}

func (r *request) describeAgents(h agentHoldings, entries ...config.Agent) []Agent {
	rules, agents, counts := r.policy(), make([]Agent, len(entries)), map[judge.Likeness]int{}
	for i := range entries {
		caller := identity.AgentCaller(r.View, &entries[i])
		likeness := judge.LikenessOf(rules, caller)
		if _, counted := counts[likeness]; !counted {
			counts[likeness] = h.countTools(rules.For(caller, policy.Restriction{}))
		}
		agents[i] = Agent{Agent: entries[i], ActiveKeys: h.activeKeys[entries[i].ID], Tools: counts[likeness]}
	}
	return agents
}

func (h agentHoldings) countTools(access policy.Access) (count int) {
	for _, server := range access.PossibleServers() {
		for _, name := range h.served[server.ID] {
			if access.Lists(server, name) {
				count++
			}
		}
	}
	return count
}

// servedTools returns each server's allowlisted tools, less those that are withheld, withdrawn or not advertised.
func (a *Admin) servedTools(ctx context.Context, r *request, servers []*config.Server) (map[string][]string, error) {
	heads, err := a.Fleet.Catalogs.Heads(ctx, "", "")
	if err != nil {
		return nil, err
	}
	faults, err := a.guardFaultsByServer(ctx, r, servers, heads)
	if err != nil {
		return nil, err
	}
	summaries, err := a.Fleet.Catalogs.Summaries(ctx, heads)
	served := map[string][]string{}
	for _, server := range servers {
		if heads[server.ID].Withdrawn(server) != "" {
			continue
		}
		summary, allowed := summaries[server.ID], map[string]bool{}
		for _, name := range server.AllowTools {
			allowed[name] = !slices.Contains(summary.Changed, name) && !slices.Contains(summary.Invalid, name)
		}
		for _, fault := range faults[server.ID] {
			allowed[fault.tool] = allowed[fault.tool] && !fault.withholds
		}
		served[server.ID] = slices.DeleteFunc(summary.Tools, func(name string) bool { return !allowed[name] })
	}
	return served, err
}
