package me

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/config"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/upstream/catalog"
)

// serverTools are the tools that the person has of one server, or their workflows.
type serverTools struct {
	ID    string
	Count int
	Tools []tool // nil if there was no room for them
	Open  bool
}

type tool struct {
	Name, Description string
	Route             string // the method and the path of a REST API's tool
	Approval          policy.Need
	Refused           bool // whatever its arguments, by a rule or for want of a target scope
	Scopes            bool // it needs some that this sign-in did not show
}

// Always and Sometimes say how often its calls wait for approval.
func (t tool) Always() bool    { return t.Approval == policy.Always }
func (t tool) Sometimes() bool { return t.Approval == policy.Sometimes }

const (
	// maxTools keeps the page small. A server's own page has all of its tools.
	maxTools       = 500
	maxOpen        = 20
	maxDescription = 160
)

// tools lists what a client would. Why something is refused is for operators, as it can quote a rule.
func (r *request) tools(ctx context.Context, held policy.Access) ([]serverTools, error) {
	// A client may have asked for scopes that the page's sign-in did not.
	caller := r.caller
	caller.Scopes = held.Policy().Scopes()
	if profile := r.view.Agent(caller.Agent); profile != nil {
		caller.Scopes = profile.Scopes
	}
	l := lister{held: held, Judge: judge.Judge{Access: held.Policy().For(caller, policy.Restriction{}), Run: judge.UnknownRun, Catalogs: catalog.NewCache(r.Admin.Fleet.Catalogs, r.Admin.Now)}}

	servers, asked, room := l.Servers(), r.URL.Query().Get("server"), maxTools
	slices.SortFunc(servers, func(a, b *config.Server) int { return strings.Compare(a.ID, b.ID) })
	all := make([]serverTools, len(servers))
	var reads errgroup.Group
	reads.SetLimit(readsAtOnce)
	for i, server := range servers {
		names := slices.DeleteFunc(slices.Sorted(slices.Values(server.AllowTools)), func(name string) bool { return !l.Access.Lists(server, name) })
		all[i] = serverTools{ID: server.ID, Count: len(names), Open: server.ID == asked}
		if server.ID == asked || len(names) <= room {
			room -= min(room, len(names))
			reads.Go(func() (err error) {
				all[i].Tools, err = l.toolsOf(ctx, server, names)
				all[i].Count = len(all[i].Tools)
				return err
			})
		}
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	flows, err := l.workflows(ctx)
	all = slices.DeleteFunc(append(all, serverTools{ID: "Workflows", Count: len(flows), Tools: flows}), func(s serverTools) bool { return s.Count == 0 })
	for i := range all {
		all[i].Open = all[i].Open || maxTools-room <= maxOpen
	}
	return all, err
}

// A lister judges with every scope that the person could have.
type lister struct {
	judge.Judge
	held policy.Access // with those that they are known to have
}

func (l lister) toolsOf(ctx context.Context, server *config.Server, names []string) (tools []tool, _ error) {
	for _, name := range names {
		public := l.ServedName(server.ID, name)
		e, err := l.Explain(ctx, judge.Tool, public)
		if err != nil {
			return nil, err
		}
		served := e.Targets[0].Tool
		if served == nil || e.Verdict == policy.Hidden || served.AppOnly { // It is withheld for now, or is not for models.
			continue
		}
		_, need := l.Access.Preview(server, name, served.Annotations)
		description := strings.Join(strings.Fields(served.Presented(server).Text("description")), " ")
		method, path := served.Route()
		route := shown(strings.TrimSpace(method+" "+path), maxDescription)
		if description == method+" "+path { // An operation with no text has that for its description.
			description = ""
		}
		tools = append(tools, tool{shown(public, maxName), shown(description, maxDescription), route, need, e.Verdict == policy.Refused, lacksScopes(l.held.Decide(policy.Call{Server: server, Tool: name, Unknown: policy.AllUnknown}))})
	}
	return tools, nil
}

func (l lister) workflows(ctx context.Context) (tools []tool, _ error) {
	view := l.Access.Policy().View()
	for i := range view.Workflows {
		w := &view.Workflows[i]
		if !l.Access.ListsWorkflow(w) {
			continue
		}
		t := tool{Name: view.PublicName(config.Self, w.ID), Description: shown(w.Description, maxDescription), Scopes: lacksScopes(l.held.DecideWorkflow(w))}
		e, err := l.Explain(ctx, judge.Tool, t.Name)
		if err != nil {
			return nil, err
		}
		if t.Refused = e.Verdict == policy.Refused || e.Verdict == policy.Hidden; e.Verdict == policy.NeedsApproval {
			t.Approval = policy.Always
		}
		for _, step := range e.Targets {
			_, need := l.Access.InWorkflow(w).Preview(step.Server, step.Name, nil)
			t.Approval = max(t.Approval, need)
		}
		tools = append(tools, t)
	}
	return tools, nil
}

func lacksScopes(d policy.Decision) bool { return d.Refusal != nil && len(d.Refusal.Scopes) > 0 }
