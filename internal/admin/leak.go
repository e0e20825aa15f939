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
		begin := func() (*judge.LeakEnds, error) { return judge.NewLeakEnds(r.policy(), a.storedCatalogs()), nil }
		return acrossPages(a, r, q.Paging, q.Tenant, begin, func(ends *judge.LeakEnds) (Page[AgentLeak], error) {
			leaks := make([]AgentLeak, len(page.Items))
			for i, state := range ends.States(ctx, page.Items) {
				leaks[i] = AgentLeak{page.Items[i].ID, page.Items[i].Tenant, state}
			}
			return Page[AgentLeak]{Items: leaks, Next: page.Next}, nil
		})
	})
}
