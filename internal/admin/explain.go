package admin

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
)

// storedCatalogs reads each server's catalog once for one operation.
type storedCatalogs struct {
	store  *catalog.Store
	heads  map[string]catalog.Head // nil if they are yet to be read
	loaded sync.Map                // a server's id to the function that gives its catalog
}

func (a *Admin) storedCatalogs() *storedCatalogs { return &storedCatalogs{store: a.Fleet.Catalogs} }

// catalogsAt is storedCatalogs for an operation that has read the heads.
func (a *Admin) catalogsAt(heads map[string]catalog.Head) *storedCatalogs {
	return &storedCatalogs{store: a.Fleet.Catalogs, heads: heads}
}

func (s *storedCatalogs) Get(ctx context.Context, server *config.Server) (*catalog.Catalog, bool, error) {
	stored, ok := s.loaded.Load(server.ID)
	if !ok {
		stored, _ = s.loaded.LoadOrStore(server.ID, sync.OnceValues(func() (*catalog.Catalog, error) {
			if s.heads != nil {
				return s.store.Open(ctx, s.heads[server.ID])
			}
			return s.store.Get(ctx, server.ID)
		}))
	}
	load, _ := stored.(func() (*catalog.Catalog, error))
	found, err := load()
	return found, false, err
}

func (s *storedCatalogs) GetFor(ctx context.Context, server *config.Server, _ string) (*catalog.Catalog, bool, error) {
	return s.Get(ctx, server)
}

// An explainer is the gateway's own judge for one caller on one endpoint, with the present state that a call meets beyond it.
type explainer struct {
	judge.Judge
	endpoint judge.Endpoint
	a        *Admin
	r        *request
	breakers map[string]breaker.Breakers
}

func (a *Admin) explainer(ctx context.Context, r *request, agentID, path string) (x explainer, err error) {
	agent, err := r.agent(agentID)
	if err != nil {
		return x, err
	}
	return a.explainerOfCaller(ctx, r, identity.AgentCaller(r.View, agent), path)
}

// explainerAs is for an agent, or if a tenant or a group is named, for a person with that agent as their profile.
func (a *Admin) explainerAs(ctx context.Context, r *request, tenant, agent string, groups []string, path string) (explainer, error) {
	if tenant == "" && len(groups) == 0 {
		return a.explainer(ctx, r, agent, path)
	}
	caller, err := r.someone(tenant, agent, groups)
	if err != nil {
		return explainer{}, err
	}
	return a.explainerOfCaller(ctx, r, caller, path)
}

func (a *Admin) explainerOfCaller(ctx context.Context, r *request, caller identity.Caller, path string) (x explainer, err error) {
	endpoint, ok := judge.ParseEndpoint(strings.TrimSuffix(cmp.Or(path, "/mcp"), "/"))
	if !ok {
		return x, Errorf(ErrInvalid, "%.64q is not an endpoint; write /mcp, /mcp/broker, /mcp/servers/ID or /mcp/skills/ID", path)
	}
	access := r.policy().For(caller, policy.Restriction{Skill: endpoint.Skill})
	x = explainer{Judge: judge.Judge{Access: access, Server: endpoint.Server, Broker: endpoint.Broker, Catalogs: a.storedCatalogs()}, endpoint: endpoint, a: a, r: r}
	x.breakers, err = a.Fleet.Breakers.List(ctx, r.View)
	return x, err
}

// explain says what a call of a name on the endpoint would meet now.
func (x explainer) explain(ctx context.Context, kind judge.Kind, name string) (*policy.Explanation, error) {
	if x.endpoint.Broker && kind != judge.Tool {
		return hiddenBy("the broker serves only tools"), nil
	}
	e, err := x.Explain(ctx, kind, name)
	return x.withState(e), err
}

func hiddenBy(why string) *policy.Explanation {
	var e policy.Explanation
	e.Add("endpoint", policy.Hidden, "%s", why)
	return &e
}

func (x explainer) withState(e judge.Explanation) *policy.Explanation {
	if x.r.Off.Off {
		e.Add("switch", policy.Refused, "all MCP traffic is turned off")
	}
	if caller := x.Access.Caller(); caller.Suspension(x.r.View) != nil {
		e.Add("suspension", policy.Refused, "%s is suspended", cmp.Or(caller.Person, "the person"))
	}
	for _, t := range e.Targets {
		if t.Server == nil {
			continue
		}
		if t.Tool != nil && t.Tool.Operation != nil && len(e.Targets) == 1 && e.Verdict != policy.Hidden {
			e.Add("request", policy.Allowed, "%s %s", t.Tool.Operation.Method, t.Tool.Operation.Path)
		}
		if why := heldBack(x.breakers[t.Server.ID], x.Access.Caller().Tenant, t, x.a.Now()); why != "" {
			e.Add("breaker", policy.Refused, "%s: %s", refusal.CircuitOpen, why)
		}
	}
	return &e.Explanation
}

// explainTool is explain for a server's tool, by the server's own name for it.
func (x explainer) explainTool(ctx context.Context, server *config.Server, name string) (*policy.Explanation, error) {
	if x.Server != "" && x.Server != server.ID {
		return hiddenBy("it serves only server " + x.Server), nil
	}
	return x.explain(ctx, judge.Tool, x.ServedName(server.ID, name))
}

// endpoints returns the paths of those that the agent has. Each of the others answers 404.
func (x explainer) endpoints() []string {
	whole := judge.Judge{Access: x.r.policy().For(x.Access.Caller(), policy.Restriction{})}
	paths := []string{judge.Endpoint{}.Path(), judge.Endpoint{Broker: true}.Path()}
	for _, server := range whole.Servers() {
		paths = append(paths, judge.Endpoint{Server: server.ID}.Path())
	}
	for _, skill := range whole.Access.Skills() {
		paths = append(paths, judge.Endpoint{Skill: skill.ID}.Path())
	}
	return paths
}
