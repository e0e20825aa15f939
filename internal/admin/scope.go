package admin

import (
	"slices"
	"strings"

	"mcpgate/internal/config"
)

// A grant is what one tenant has of one server, for all its callers or for any group.
type grant struct {
	whole  bool
	tools  map[string]bool     // by the upstream's names
	groups map[string][]string // that have each of the tools that not all its callers have
}

func grantOf(view *config.View, tenant *config.Tenant, server *config.Server) (g grant) {
	if tenant == nil {
		return g
	}
	for given := range tenant.Grants() {
		names, whole := toolsGiven(view, given, server)
		if g.whole = g.whole || whole; g.tools == nil && len(names) > 0 {
			g.tools, g.groups = map[string]bool{}, map[string][]string{}
		}
		for _, name := range names {
			if given.Group != "" && (!g.tools[name] || g.groups[name] != nil) {
				g.groups[name] = append(g.groups[name], given.Group)
			}
			g.tools[name] = true
		}
	}
	return g
}

// toolsGiven returns the upstream's names of the tools that one grant has of a server.
func toolsGiven(view *config.View, given config.Grant, server *config.Server) (names []string, whole bool) {
	if slices.Contains(*given.Servers, server.ID) {
		return server.AllowTools, true
	}
	for _, public := range *given.Tools {
		if !strings.HasPrefix(public, server.ID) {
			continue
		}
		if owner, name := view.FindTool(public); owner != nil && owner.ID == server.ID {
			names = append(names, name)
		}
	}
	return names, false
}

func (g grant) any() bool { return g.whole || len(g.tools) > 0 }

// grant returns what a limited operator's tenant has of a server.
func (r *request) grant(server *config.Server) grant {
	return grantOf(r.View, r.View.Tenant(r.operator.Tenant), server)
}

func (r *request) sees(server *config.Server) bool {
	return server != nil && (!r.limited() || r.grant(server).any())
}

// seesTool returns a test for the tools of a server that the operator may know of.
func (r *request) seesTool(server *config.Server) func(name string) bool {
	if !r.limited() {
		return func(string) bool { return true }
	}
	tools := r.grant(server).tools
	return func(name string) bool { return tools[name] }
}

// servers returns those that the operator sees, in order of id.
func (r *request) servers() []*config.Server {
	var servers []*config.Server
	for i := range r.View.Servers {
		if server := &r.View.Servers[i]; r.sees(server) {
			servers = append(servers, server)
		}
	}
	slices.SortFunc(servers, func(a, b *config.Server) int { return strings.Compare(a.ID, b.ID) })
	return servers
}

// server returns the server that an operation is about, and names it in the audit record.
func (r *request) server(id string) (*config.Server, error) {
	server := r.View.Server(id)
	if !r.sees(server) {
		return nil, Errorf(ErrNotFound, "there is no server %.64q; see `mcpgate servers list`", id)
	}
	r.record.Server = id
	return server, nil
}

// serverOrAll returns the one server with that id, or without an id all that the operator sees.
func (r *request) serverOrAll(id string) ([]*config.Server, error) {
	if id == "" {
		return r.servers(), nil
	}
	server, err := r.server(id)
	return []*config.Server{server}, err
}

// tenants returns those that the operator covers.
func (r *request) tenants() (tenants []*config.Tenant) {
	for i := range r.View.Tenants {
		if tenant := &r.View.Tenants[i]; r.operator.Covers(tenant.ID) {
			tenants = append(tenants, tenant)
		}
	}
	return tenants
}

// grantees returns those of them that were granted anything of a server.
func (r *request) grantees(server *config.Server) []*config.Tenant {
	return slices.DeleteFunc(slices.Clone(r.policy().Grantees(server.ID)), func(t *config.Tenant) bool { return !r.operator.Covers(t.ID) })
}

// tenantFilter returns the tenant that a listing is confined to, or "" for none.
func (r *request) tenantFilter(asked string) (string, error) {
	if asked == "" {
		return r.operator.Tenant, nil
	}
	if !r.operator.Covers(asked) {
		return "", Errorf(ErrForbidden, "your role is limited to tenant %s", r.operator.Tenant)
	}
	return asked, nil
}

// acrossTenants gathers what find gives for one tenant, or with "" for all that the operator covers.
func acrossTenants[T any](r *request, tenant string, find func(tenant string) ([]T, error)) ([]T, error) {
	tenant, err := r.tenantFilter(tenant)
	if err != nil {
		return nil, err
	}
	tenants := r.tenants()
	if tenant != "" {
		only, err := r.tenant(tenant)
		if err != nil {
			return nil, err
		}
		tenants = []*config.Tenant{only}
	}
	found := make([][]T, len(tenants))
	err = parallel(tenants, func(i int, tenant *config.Tenant) (err error) {
		found[i], err = find(tenant.ID)
		return err
	})
	return slices.Concat(found...), err
}

func (r *request) tenant(id string) (*config.Tenant, error) {
	tenant := r.View.Tenant(id)
	if tenant == nil || !r.operator.Covers(id) {
		return nil, Errorf(ErrNotFound, "there is no tenant %.64q", id)
	}
	return tenant, nil
}

func (r *request) agent(id string) (*config.Agent, error) {
	agent := r.View.Agent(id)
	if agent == nil || !r.operator.Covers(agent.Tenant) {
		return nil, Errorf(ErrNotFound, "there is no agent %.64q", id)
	}
	return agent, nil
}
