package admin

import (
	"context"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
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

func (r *request) pageOfAgents(q AgentQuery) (Page[config.Agent], error) {
	tenant, err := r.tenantFilter(q.Tenant)
	if err != nil {
		return Page[config.Agent]{}, err
	}
	entries := slices.DeleteFunc(slices.Clone(r.View.Agents), func(agent config.Agent) bool { return tenant != "" && agent.Tenant != tenant })
	return paginate(entries, q.Paging, func(agent config.Agent) string { return agent.ID })
}

// Agents lists the agents, in order of id.
func (a *Admin) Agents(ctx context.Context, operator identity.Operator, q AgentQuery) (Page[Agent], error) {
	return perform(ctx, a, operator, reading("agent:list", q.Tenant), func(r *request) (none Page[Agent], _ error) {
		page, err := r.pageOfAgents(q)
		if err != nil {
			return none, err
		}
		agents, err := a.describeAgents(ctx, r, page.Items...)
		return Page[Agent]{Items: agents, Next: page.Next}, err
	})
}

func (a *Admin) describeAgents(ctx context.Context, r *request, entries ...config.Agent) ([]Agent, error) {
	served, err := a.servedTools(ctx, r)
	if err != nil {
		return nil, err
	}
	keys, err := a.keys().In(r.View).List(ctx)
	active := map[string]int{}
	for _, key := range keys {
		if key.Holder.Kind == identity.KindAgent && key.Holder.In(r.View) && key.State(a.Now()) == identity.Active {
			active[key.Holder.ID]++
		}
	}
	servers, agents := r.servers(), make([]Agent, len(entries))
	for i, entry := range entries {
		agents[i] = Agent{Agent: entry, ActiveKeys: active[entry.ID]}
		access := r.policy().For(identity.AgentCaller(r.View, &entry), policy.Restriction{})
		for _, server := range servers {
			for _, name := range served[server.ID] {
				if access.Lists(server, name) {
					agents[i].Tools++
				}
			}
		}
	}
	return agents, err
}

// servedTools returns each server's allowlisted tools, less those that are withheld, withdrawn or not advertised.
func (a *Admin) servedTools(ctx context.Context, r *request) (map[string][]string, error) {
	heads, err := a.Fleet.Catalogs.Heads(ctx, "", "")
	if err != nil {
		return nil, err
	}
	faults, err := a.guardFaultsByServer(ctx, r)
	if err != nil {
		return nil, err
	}
	summaries, err := a.Fleet.Catalogs.Summaries(ctx, heads)
	served := map[string][]string{}
	for _, server := range r.servers() {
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
