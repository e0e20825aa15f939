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

// Agents lists the agents, in order of id.
func (a *Admin) Agents(ctx context.Context, operator identity.Operator, q AgentQuery) (Page[Agent], error) {
	return perform(ctx, a, operator, reading("agent:list", q.Tenant), func(r *request) (none Page[Agent], _ error) {
		tenant, err := r.tenantFilter(q.Tenant)
		if err != nil {
			return none, err
		}
		entries := slices.DeleteFunc(slices.Clone(r.View.Agents), func(agent config.Agent) bool { return tenant != "" && agent.Tenant != tenant })
		page, err := paginate(entries, q.Paging, func(agent config.Agent) string { return agent.ID })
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
	rules, servers, agents := policy.New(r.View), r.servers(), make([]Agent, len(entries))
	for i, entry := range entries {
		agents[i] = Agent{Agent: entry, ActiveKeys: active[entry.ID]}
		access := accessOf(rules, &entry)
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
		served[server.ID] = slices.DeleteFunc(summary.Tools, func(name string) bool { return !allowed[name] })
	}
	return served, err
}

func accessOf(rules *policy.Policy, agent *config.Agent) policy.Access {
	return rules.For(identity.Caller{Tenant: agent.Tenant, Agent: agent.ID, Person: agent.Owner, Scopes: agent.Scopes, Skills: agent.Skills, ReadOnly: agent.ReadOnly}, policy.Restriction{})
}

// An AgentDetail is an agent, and what its call of each tool that it sees would meet.
type AgentDetail struct {
	Agent     Agent     `json:"agent"`
	Abilities []Ability `json:"abilities"`
	Workflows []string  `json:"workflows"` // public names
}

// An Ability is a tool that an agent sees.
type Ability struct {
	Tool    string         `json:"tool"` // the public name
	Server  string         `json:"server"`
	State   ToolState      `json:"state"`
	Effect  config.Effect  `json:"effect"`
	Verdict policy.Verdict `json:"verdict"` // policy's; Admin.Tool gives the reasons
}

// Agent says what an agent can do.
func (a *Admin) Agent(ctx context.Context, operator identity.Operator, ref Ref) (AgentDetail, error) {
	return perform(ctx, a, operator, reading("agent:show", ref.ID), func(r *request) (AgentDetail, error) {
		entry, err := r.agent(ref.ID)
		if err != nil {
			return AgentDetail{}, err
		}
		described, err := a.describeAgents(ctx, r, *entry)
		if err != nil {
			return AgentDetail{}, err
		}
		detail, access := AgentDetail{Agent: described[0]}, accessOf(policy.New(r.View), entry)
		for i := range r.View.Workflows {
			if workflow := &r.View.Workflows[i]; access.ListsWorkflow(workflow) {
				detail.Workflows = append(detail.Workflows, r.View.PublicName(config.Self, workflow.ID))
			}
		}
		detail.Abilities, err = a.abilities(ctx, r, access)
		return detail, err
	})
}

func (a *Admin) abilities(ctx context.Context, r *request, access policy.Access) ([]Ability, error) {
	servers := slices.DeleteFunc(r.servers(), func(s *config.Server) bool { return !access.SeesServer(s) })
	byServer := make([][]Ability, len(servers))
	err := parallel(servers, func(i int, server *config.Server) error {
		s, err := a.loadServerView(ctx, r, server)
		for _, name := range slices.Sorted(slices.Values(server.AllowTools)) {
			if access.Sees(server, name) {
				tool, verdict := s.tool(name), access.Explain(server, name, s.annotations(name)).Verdict
				byServer[i] = append(byServer[i], Ability{tool.Name, server.ID, tool.State, tool.Effect, verdict})
			}
		}
		return err
	})
	return slices.Concat(byServer...), err
}
