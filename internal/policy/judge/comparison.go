package judge

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
)

// A comparison is two configurations. It finds the callers and servers that can differ between them, since
// judging every tool for every agent would make each small edit of a large configuration slow.
type comparison struct {
	rules    [2]*policy.Policy // before, and after
	catalogs Catalogs

	changed    map[string]bool // the ids of the servers whose entries differ
	sameForAll bool            // nothing differs that bears on every server
	sameOwn    bool            // nor on the gateway's own items
}

func newComparison(before, after *config.View, catalogs Catalogs) *comparison {
	c := &comparison{rules: [2]*policy.Policy{policy.New(before), policy.New(after)}, catalogs: catalogs, changed: map[string]bool{}}
	for i := range before.Servers {
		if id := before.Servers[i].ID; !reflect.DeepEqual(before.Server(id), after.Server(id)) {
			c.changed[id] = true
		}
	}
	for i := range after.Servers {
		if id := after.Servers[i].ID; before.Server(id) == nil {
			c.changed[id] = true
		}
	}
	c.sameForAll = reflect.DeepEqual(before.Settings, after.Settings) && reflect.DeepEqual(before.Rules, after.Rules) && reflect.DeepEqual(before.Skills, after.Skills)
	c.sameOwn = reflect.DeepEqual(before.Workflows, after.Workflows) && reflect.DeepEqual(before.SkillTenants(), after.SkillTenants())
	return c
}

// A callerGroup is callers of one tenant who are sure to fare alike.
type callerGroup struct {
	tenant  string
	who     []string
	callers [2]*identity.Caller // of the first of them; nil on a side that lacks it
	entries [2]string           // all that policy reads of it
}

// callerGroups leaves out those for whom nothing can differ.
func (c *comparison) callerGroups(tenant string) (groups []callerGroup) {
	callers := [2]map[[2]string]identity.Caller{callersOf(c.rules[0]), callersOf(c.rules[1])}
	c.addMembers(callers[0])
	c.addMembers(callers[1])
	all := maps.Clone(callers[0])
	maps.Copy(all, callers[1])
	index := map[[3]string]int{}
	for _, key := range slices.SortedFunc(maps.Keys(all), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		group := callerGroup{tenant: key[0]}
		for side := range callers {
			if caller, ok := callers[side][key]; ok {
				group.callers[side], group.entries[side] = &caller, entryOf(c.rules[side].View(), caller, c.rules[0].SinglesOut(caller.Agent) || c.rules[1].SinglesOut(caller.Agent))
			}
		}
		if tenant != "" && tenant != group.tenant || c.sameOwn && c.sameForAll && len(c.changed) == 0 && group.entries[0] == group.entries[1] && reflect.DeepEqual(c.tenantOf(group, 0), c.tenantOf(group, 1)) {
			continue
		}
		alike := [3]string{group.tenant, group.entries[0], group.entries[1]}
		if _, ok := index[alike]; !ok {
			index[alike], groups = len(groups), append(groups, group)
		}
		groups[index[alike]].who = append(groups[index[alike]].who, key[1])
	}
	return groups
}

// callersOf returns each agent, each tenant, and the tokens of each issuer and mapping, by tenant and name.
func callersOf(rules *policy.Policy) map[[2]string]identity.Caller {
	view, callers := rules.View(), map[[2]string]identity.Caller{}
	for _, tenant := range view.Tenants {
		callers[[2]string{tenant.ID, "tenant " + tenant.ID}] = identity.Caller{Tenant: tenant.ID, Scopes: rules.Scopes()}
	}
	for i := range view.Agents {
		agent := &view.Agents[i]
		callers[[2]string{agent.Tenant, "agent " + agent.ID}] = identity.AgentCaller(view, agent)
	}
	for _, issuer := range view.Issuers {
		for _, m := range append(slices.Clone(issuer.Mappings), config.Mapping{}) {
			name := "a token of " + issuer.URL
			if m.Claim != "" {
				name += fmt.Sprintf(" with %s %s", m.Claim, m.Value)
			}
			if m.Tenant+m.Agent == "" {
				m.Tenant, m.Agent = issuer.Tenant, issuer.Agent
			}
			if caller, err := (identity.Caller{Issuer: issuer.URL}).PlacedBy(view, m); err == nil {
				callers[[2]string{caller.Tenant, name}] = caller
			}
		}
	}
	return callers
}

// A Likeness is equal for callers who are sure to fare alike under one policy.
type Likeness struct{ tenant, entry string }

// LikenessOf returns a caller's.
func LikenessOf(rules *policy.Policy, caller identity.Caller) Likeness {
	return Likeness{caller.Tenant, entryOf(rules.View(), caller, rules.SinglesOut(caller.Agent))}
}

// entryOf is equal for callers of one tenant who fare alike.
func entryOf(view *config.View, caller identity.Caller, singledOut bool) string {
	agent := *cmp.Or(view.Agent(caller.Agent), &config.Agent{})
	if !singledOut {
		caller.Agent, caller.Person = "", ""
	}
	return fmt.Sprintf("%q %q %q %q %q %q %q %t %t %t", caller.Agent, caller.Person, caller.Issuer, caller.Groups, caller.Scopes, caller.Skills, agent.AllowWorkflows, caller.ReadOnly, agent.SystemPrompt != "", agent.MarkScope == config.MarkRun)
}

// serversFor returns the ids of the servers of which a group may have something else than before.
func (c *comparison) serversFor(group callerGroup) []string {
	if group.who[0] == inSeveralGroups(group.tenant) {
		return nil
	}
	var granted []string
	for _, server := range slices.Concat(c.rules[0].GrantedServers(group.tenant), c.rules[1].GrantedServers(group.tenant)) {
		granted = append(granted, server.ID)
	}
	was, now := c.tenantOf(group, 0), c.tenantOf(group, 1)
	if !c.sameForAll || group.entries[0] != group.entries[1] || was.RequireApproval != now.RequireApproval || !slices.Equal(was.TargetScope, now.TargetScope) || !sameContainment(was, now) {
		return union(granted)
	}
	ids := slices.Concat(slices.DeleteFunc(granted, func(id string) bool { return !c.changed[id] }), inOnlyOne(was.AllowServers, now.AllowServers))
	for _, public := range inOnlyOne(was.AllowTools, now.AllowTools) {
		if server, _ := c.rules[1].View().FindTool(public); server != nil { // Otherwise its server has changed too.
			ids = append(ids, server.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func sameContainment(a, b *config.Tenant) bool {
	return !a.KeepsMarks() && !b.KeepsMarks() || a.AfterUntrusted == b.AfterUntrusted && a.MarkTTL == b.MarkTTL && slices.Equal(a.TrustedDestinations, b.TrustedDestinations)
}

func inOnlyOne(a, b []string) (names []string) {
	count := make(map[string]int, len(a))
	for _, name := range slices.Concat(a, b) {
		count[name]++
	}
	maps.DeleteFunc(count, func(_ string, n int) bool { return n != 1 })
	return slices.Collect(maps.Keys(count))
}
