package cli

import (
	"context"
	"slices"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
)

// advise suggests the next step from an empty gateway to a working client: for
// one server, or without an id for the gateway. It is only a hint, so errors are ignored.
func (c *cli) advise(ctx context.Context, id string) {
	if c.json {
		return
	}
	tenants, err := api.Tenants(ctx, c.client, admin.Paging{})
	if err != nil {
		return
	}
	server, err := c.serverToAdviseOn(ctx, id)
	if err != nil {
		return
	}
	if !c.adviseOnServer(server, tenants.Items) {
		c.adviseOnAccess(ctx, server.Tenants)
	}
}

// serverToAdviseOn prefers a server that is in use, since then the others are off by choice.
func (c *cli) serverToAdviseOn(ctx context.Context, id string) (admin.Server, error) {
	if id != "" {
		return api.ServerState(ctx, c.client, admin.Ref{ID: id})
	}
	page, err := api.Servers(ctx, c.client, admin.Paging{})
	if err != nil || len(page.Items) == 0 {
		return admin.Server{}, err
	}
	inUse := slices.IndexFunc(page.Items, func(s admin.Server) bool { return s.Enabled && len(s.Tenants) > 0 })
	return page.Items[max(inUse, 0)], nil
}

func (c *cli) adviseOnServer(s admin.Server, tenants []admin.Tenant) bool {
	remedy, isCommand := strings.CutPrefix(s.Credential.Remedy, "mcpgate ")
	switch {
	case s.ID == "":
		c.next("Next, add a server", "servers add ID URL")
	case !s.Credential.OK && isCommand:
		c.next("Next, give the server its credential", "%s", strings.ReplaceAll(remedy, "; mcpgate ", c.target.flags()+"; mcpgate "))
	case s.LastDiscovery.IsZero():
		c.next("Next, see what it offers (no tool is called)", "servers test %s", s.ID)
	case s.Tools.Allowed == 0 && s.Tools.Advertised > 0:
		c.next("Next, allow the tools that you want (`mcpgate scan "+s.ID+"` reviews them)", "tools allow --server %s TOOL...", s.ID)
	case !s.Enabled:
		c.next("Next, turn the server on", "servers enable %s", s.ID)
	case len(tenants) == 0:
		c.next("Next, add a tenant: a group of callers that may use the server", "tenants add team --server %s", s.ID)
	case len(s.Tenants) == 0:
		c.next("Next, let a tenant use the server", "tenants grant %s %s", tenants[0].ID, s.ID)
	default:
		return false
	}
	return true
}

func (c *cli) adviseOnAccess(ctx context.Context, tenants []string) {
	agents, err := api.All(ctx, c.client, api.Agents, admin.AgentQuery{})
	agents = slices.DeleteFunc(agents, func(a admin.Agent) bool { return !slices.Contains(tenants, a.Tenant) })
	switch {
	case err != nil || slices.ContainsFunc(agents, func(a admin.Agent) bool { return a.ActiveKeys > 0 }):
	case len(agents) == 0:
		c.adviseAgent(tenants[0])
	default:
		c.adviseConnect(agents[0].ID)
	}
}

func (c *cli) adviseAgent(tenant string) {
	c.next("Next, add an agent: a caller that holds a key", "agents add assistant --tenant %s", tenant)
}

func (c *cli) adviseConnect(agent string) {
	c.next("Next, make it a key and set up a client (or codex, gemini, cursor, vscode, claude-desktop, generic)", "connect claude-code --agent %s", agent)
}
