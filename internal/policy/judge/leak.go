package judge

import (
	"context"
	"math"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
)

// A Leak is how a hijacked caller could send data out: where it can read untrusted text, and which of its calls then go unchecked.
type Leak struct {
	State   LeakState  `json:"state"`
	Sources []LeakPart `json:"sources,omitempty"`
	Exits   []LeakPart `json:"exits,omitempty"`
	// MoreSources and MoreExits count those that are left out.
	MoreSources int `json:"more_sources,omitzero"`
	MoreExits   int `json:"more_exits,omitzero"`
}

// A LeakState says whether a caller has both ends of a Leak.
type LeakState string

// The states.
const (
	LeakOpen     LeakState = "open"
	LeakClosed   LeakState = "closed"    // it has a source, and no unchecked exit
	LeakNoSource LeakState = "no_source" // nothing that it can use is labelled untrusted, which need not make it safe
	LeakUnknown  LeakState = "unknown"   // time ran out, or a catalog could not be read
)

// A LeakPart is a source or an exit.
type LeakPart struct {
	Kind string `json:"kind"` // tool, prompt, resource, step or sampling
	// Name is a public name, a prefix of resources, or for sampling the server's id.
	Name     string `json:"name"`
	Server   string `json:"server"`
	Workflow string `json:"workflow,omitzero"` // the public name of a step's
	Why      string `json:"why,omitzero"`      // it is an exit
}

const maxLeakParts = 50

// Leak judges the caller on /mcp, since no other endpoint gives it more. As in Compare, a tool that is withheld for now counts as served.
func (j Judge) Leak(ctx context.Context) (l Leak) {
	rules, caller := j.Access.Policy(), j.Access.Caller()
	l = findLeak(ctx, rules, j.Catalogs, caller, NewLeakEnds(rules, j.Catalogs).ofTenant(caller), math.MaxInt)
	l.MoreSources, l.MoreExits = max(0, len(l.Sources)-maxLeakParts), max(0, len(l.Exits)-maxLeakParts)
	l.Sources, l.Exits = l.Sources[:len(l.Sources)-l.MoreSources], l.Exits[:len(l.Exits)-l.MoreExits]
	return l
}

// States returns the state of each agent. It judges those who are sure to fare alike once, as far as the first source and exit.
func (e *LeakEnds) States(ctx context.Context, agents []config.Agent) []LeakState {
	rules := e.rules
	states, alike, ends := make([]LeakState, len(agents)), map[Likeness]LeakState{}, map[string]*tenantEnds{}
	for i := range agents {
		caller := identity.AgentCaller(rules.View(), &agents[i])
		key := LikenessOf(rules, caller)
		if ends[caller.Tenant] == nil {
			ends[caller.Tenant] = e.ofTenant(caller)
		}
		if alike[key] == "" {
			alike[key] = findLeak(ctx, rules, e.catalogs, caller, ends[caller.Tenant], 1).State
		}
		states[i] = alike[key]
	}
	return states
}

// findLeak looks for at most limit sources and exits.
func findLeak(ctx context.Context, rules *policy.Policy, catalogs Catalogs, caller identity.Caller, ends *tenantEnds, limit int) (l Leak) {
	s := &leakSearch{tenantEnds: ends, Judge: Judge{Access: rules.For(caller, policy.Restriction{}), Run: UnknownRun, Catalogs: catalogs, compares: true}}
	take := func(search func(context.Context, func(LeakPart) bool)) (parts []LeakPart) {
		search(ctx, func(p LeakPart) bool { parts = append(parts, p); return len(parts) < limit })
		return parts
	}
	if l.Sources = take(s.findSources); l.Sources != nil {
		l.Exits = take(s.findExits)
	}
	switch {
	case l.Exits != nil:
		l.State = LeakOpen
	case s.failed:
		l.State = LeakUnknown
	case l.Sources != nil:
		l.State = LeakClosed
	default:
		l.State = LeakNoSource
	}
	return l
}

// NeverMarks reports whether a tenant keeps marks, though nothing that it or any of its groups and agents can use is untrusted.
func NeverMarks(rules *policy.Policy, tenant string) bool {
	view := rules.View()
	if !view.Tenant(tenant).KeepsMarks() {
		return false
	}
	j := Judge{Access: rules.Widest(tenant)}
	for _, server := range j.Servers() {
		if server.HasUntrusted() && slices.ContainsFunc(append(toolsOf(j.Access, server), offersOf(j.Access, server)...), Target.IsUntrusted) {
			return false
		}
	}
	return !slices.ContainsFunc(view.Workflows, func(w config.Workflow) bool {
		givenTo := func(a *config.Agent) bool {
			return rules.For(identity.AgentCaller(view, a), policy.Restriction{}).SeesWorkflow(&w)
		}
		reads := slices.ContainsFunc(w.Steps, func(s config.Step) bool { return j.LookUp(Tool, s.Tool).IsUntrusted() })
		return reads && (j.Access.SeesWorkflow(&w) || slices.ContainsFunc(rules.Agents(tenant), givenTo))
	})
}
