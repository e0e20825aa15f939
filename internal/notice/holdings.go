package notice

import (
	"slices"

	"mcpgate/internal/config"
)

// holdings are what any caller of one tenant may use: by a server's id, the upstream's names of its tools.
type holdings map[string]map[string]bool

func holdingsOf(view *config.View, tenant *config.Tenant) holdings {
	servers, tools, workflows := slices.Clone(tenant.AllowServers), slices.Clone(tenant.AllowTools), slices.Clone(tenant.AllowWorkflows)
	for _, group := range tenant.Groups {
		servers, tools, workflows = append(servers, group.AllowServers...), append(tools, group.AllowTools...), append(workflows, group.AllowWorkflows...)
	}
	for _, agent := range view.Agents {
		if agent.Tenant != tenant.ID {
			continue
		}
		workflows = append(workflows, agent.AllowWorkflows...)
		for _, id := range agent.Skills {
			if skill := view.Skill(id); skill != nil {
				workflows = append(workflows, skill.AllowWorkflows...)
			}
		}
	}
	for _, id := range workflows {
		if w := view.Workflow(id); w != nil && w.IsOpenTo(tenant.ID) {
			for _, step := range w.Steps {
				tools = append(tools, step.Tool)
			}
		}
	}
	h := holdings{}
	for _, id := range servers {
		if server := view.Server(id); server != nil {
			h.add(id, server.AllowTools...)
		}
	}
	for _, public := range tools {
		if server, name := view.FindTool(public); server != nil {
			h.add(server.ID, name)
		}
	}
	return h
}

func (h holdings) add(server string, tools ...string) {
	if h[server] == nil {
		h[server] = map[string]bool{}
	}
	for _, tool := range tools {
		h[server][tool] = true
	}
}

func (h holdings) covers(item Item) bool {
	tools, ok := h[item.Server]
	return ok && (item.Tool == "" || tools[item.Tool])
}
