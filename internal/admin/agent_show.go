package admin

import (
	"context"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/judge"
)

// An AgentRef names an agent, and what to say of it.
type AgentRef struct {
	ID string `json:"-" path:"id"`
	// Endpoint is the path that its calls would use, by default /mcp.
	Endpoint string `json:"endpoint,omitzero"`
	// Resource asks what its read of that URI would meet.
	Resource string `json:"resource,omitzero"`
}

// An AgentDetail is an agent, and what its use of each thing that it sees on one endpoint would meet.
type AgentDetail struct {
	Agent     Agent     `json:"agent"`
	Endpoint  string    `json:"endpoint"`
	Endpoints []string  `json:"endpoints"` // all that it has
	Abilities []Ability `json:"abilities"`
	Workflows []string  `json:"workflows"` // the public names of those in its list of tools
	// Others are its workflows, prompts and resources.
	Others []OtherAbility `json:"others"`
	// Leak is how it could send data out after reading untrusted text, on any endpoint, under its tenant's AfterUntrusted.
	Leak           judge.Leak         `json:"leak"`
	AfterUntrusted config.Containment `json:"after_untrusted"`
	// Explanation is of the resource that was asked about.
	Explanation *policy.Explanation `json:"explanation,omitzero"`
}

// LeakSummary says Leak's state in words.
func (d AgentDetail) LeakSummary() string {
	switch d.Leak.State {
	case judge.LeakOpen:
		const open = "It can read untrusted text, and then send data out unchecked."
		if d.Enforces() {
			return open + " after_untrusted holds a declared read only if it has destinations."
		}
		if d.AfterUntrusted == config.ContainObserve {
			return open + " Its tenant's after_untrusted is observe, which holds nothing."
		}
		return open + " Its tenant's after_untrusted is allow."
	case judge.LeakClosed:
		return "It can read untrusted text. Each declared way out is then checked, or it has none."
	case judge.LeakNoSource:
		return "Nothing that it can use is labelled untrusted. That does not make it safe, since an unlabelled source marks nobody."
	}
	return "Whether it can send data out after reading untrusted text could not be worked out."
}

// Enforces reports whether the agent's tenant holds a marked caller's calls.
func (d AgentDetail) Enforces() bool {
	return d.AfterUntrusted == config.ContainRequireApproval || d.AfterUntrusted == config.ContainForbid
}

// An Ability is a tool that an agent sees.
type Ability struct {
	Tool     string         `json:"tool"` // the public name
	Server   string         `json:"server"`
	State    ToolState      `json:"state"`
	Effect   config.Effect  `json:"effect"`
	Verdict  policy.Verdict `json:"verdict"`
	Because  string         `json:"because,omitzero"` // unless it is allowed; Admin.Tool gives all the checks
	Warnings []string       `json:"warnings,omitempty"`
	Grant    string         `json:"grant,omitzero"` // what gives it the tool
}

// An OtherAbility is a workflow, a prompt or some resources that an agent sees.
type OtherAbility struct {
	Kind string `json:"kind"` // workflow, prompt or resource
	// Name is as the endpoint serves it. For resources it is a prefix, or the URI of one of the gateway's own.
	Name    string         `json:"name"`
	Server  string         `json:"server"`
	Verdict policy.Verdict `json:"verdict"`
	Because string         `json:"because,omitzero"`
}

// Agent says what an agent can do.
func (a *Admin) Agent(ctx context.Context, operator identity.Operator, ref AgentRef) (AgentDetail, error) {
	return perform(ctx, a, operator, reading("agent:show", ref.ID), func(r *request) (detail AgentDetail, _ error) {
		x, err := a.explainer(ctx, r, ref.ID, ref.Endpoint)
		if err != nil {
			return detail, err
		}
		entry := *r.View.Agent(ref.ID)
		holdings, err := a.holdingsOf(ctx, r, entry.Tenant)
		if err != nil {
			return detail, err
		}
		detail = AgentDetail{Agent: r.describeAgents(holdings, entry)[0], Endpoint: x.endpoint.Path(), Endpoints: x.endpoints()}
		for i := range r.View.Workflows {
			if workflow := &r.View.Workflows[i]; x.Server == "" && x.Access.ListsWorkflow(workflow) {
				detail.Workflows = append(detail.Workflows, r.View.PublicName(config.Self, workflow.ID))
			}
		}
		if err = x.addAbilities(ctx, &detail); err == nil && ref.Resource != "" {
			detail.Explanation, err = x.explain(ctx, judge.Resource, ref.Resource)
		}
		ctx, cancel := withinReview(ctx)
		defer cancel()
		detail.Leak, detail.AfterUntrusted = x.Leak(ctx), r.View.Tenant(detail.Agent.Tenant).AfterUntrusted
		return detail, err
	})
}

func (x explainer) addAbilities(ctx context.Context, detail *AgentDetail) error {
	servers := slices.SortedFunc(slices.Values(x.Servers()), func(a, b *config.Server) int { return strings.Compare(a.ID, b.ID) })
	byServer := make([][]judge.Item, len(servers))
	err := parallel(servers, func(i int, server *config.Server) (err error) {
		byServer[i], err = x.ServerItems(ctx, server)
		return err
	})
	if err != nil {
		return err
	}
	own, err := x.OwnItems(ctx)
	for _, item := range slices.Concat(append(byServer, summarizeOwnResources(own))...) {
		e, because := x.withState(item.Explanation), ""
		if e.Verdict != policy.Allowed {
			because = e.Because().String()
		}
		switch {
		case item.Kind == judge.Tool && item.Server != config.Self:
			t := item.Targets[0]
			tool := x.r.serverView(t.Server, t.Catalog).tool(t.Name)
			detail.Abilities = append(detail.Abilities, Ability{tool.Name, tool.Server, tool.State, tool.Effect, e.Verdict, because, tool.Warnings, grantIn(e)})
		case item.Kind == judge.Tool || !x.endpoint.Broker:
			detail.Others = append(detail.Others, OtherAbility{item.KindName(), item.Name, item.Server, e.Verdict, because})
		}
	}
	slices.SortStableFunc(detail.Others, func(a, b OtherAbility) int {
		order := []string{"workflow", "prompt", "resource"}
		return slices.Index(order, a.Kind) - slices.Index(order, b.Kind)
	})
	return err
}

func grantIn(e *policy.Explanation) string {
	if at := slices.IndexFunc(e.Lines, func(l policy.Line) bool { return l.Check == "grant" }); at >= 0 {
		return e.Lines[at].Detail
	}
	return ""
}

// summarizeOwnResources puts one prefix in place of the gateway's own resources, unless a rule tells them apart.
func summarizeOwnResources(items []judge.Item) []judge.Item {
	first := slices.IndexFunc(items, func(item judge.Item) bool { return item.Kind == judge.Resource })
	if first < 0 || slices.ContainsFunc(items[first:], func(item judge.Item) bool { return item.Verdict != items[first].Verdict }) {
		return items
	}
	items[first].Name = policy.OwnScheme
	return items[:first+1]
}
