package admin

import (
	"context"

	"mcpgate/internal/identity"
	"mcpgate/internal/policy/judge"
)

// An AgentLeak says whether an agent can both read untrusted text and send data out unchecked. Admin.Agent names the tools.
type AgentLeak struct {
	Agent  string          `json:"agent"`
	Tenant string          `json:"tenant"`
	State  judge.LeakState `json:"state"`
}

// Leaks lists that for each agent, in order of id.
func (a *Admin) Leaks(ctx context.Context, operator identity.Operator, q AgentQuery) (Page[AgentLeak], error) {
	return perform(ctx, a, operator, reading("agent:leaks", q.Tenant), func(r *request) (none Page[AgentLeak], _ error) {
		page, err := r.pageOfAgents(q)
		if err != nil {
			return none, err
		}
		ctx, cancel := withinReview(ctx)
		defer cancel()
		type read struct {
			catalogs *storedCatalogs
			exits    *judge.ReadExits
		}
		begin := func() (read, error) { return read{a.storedCatalogs(), &judge.ReadExits{}}, nil }
		return acrossPages(a, r, q.Paging, q.Tenant, begin, func(known read) (Page[AgentLeak], error) {
			leaks := make([]AgentLeak, len(page.Items))
			for i, state := range judge.LeakStates(ctx, r.policy(), known.catalogs, known.exits, page.Items) {
				leaks[i] = AgentLeak{page.Items[i].ID, page.Items[i].Tenant, state}
			}
			return Page[AgentLeak]{Items: leaks, Next: page.Next}, nil
		})
	})
}
