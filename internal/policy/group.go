package policy

import (
	"fmt"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
)

// CheckGroups names, in a replay, the groups of a person that their record does not tell.
const CheckGroups = "groups"

// groupGrants holds the names of a tenant's groups, by what they are granted.
type groupGrants struct {
	servers, tools, workflows map[string][]string
	names                     []string // sorted
	named                     []string // those and the ones that rules name, sorted
}

func (p *Policy) groupGrantsOf(tenant *config.Tenant) groupGrants {
	g := groupGrants{map[string][]string{}, map[string][]string{}, map[string][]string{}, tenant.GroupNames(), nil}
	for _, group := range tenant.Groups {
		add := func(to map[string][]string, granted []string) {
			for _, name := range granted {
				to[name] = append(to[name], group.Name)
			}
		}
		add(g.servers, group.AllowServers)
		add(g.tools, group.AllowTools)
		add(g.workflows, group.AllowWorkflows)
	}
	g.named = slices.Compact(slices.Sorted(slices.Values(slices.Concat(g.names, p.ruleGroups()))))
	return g
}

func groupsInRules(rules []compiledRule) (names []string) {
	for _, r := range rules {
		if r.err == nil {
			names = append(names, r.cedar.Groups()...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// NamedGroups returns the groups that a tenant or a rule names, sorted. The slice is shared.
func (p *Policy) NamedGroups(tenant string) []string {
	if g := p.grant(tenant); g != nil {
		return g.groups.named
	}
	return nil
}

// Widest returns the access of someone who has all that a tenant grants to anyone.
func (p *Policy) Widest(tenant string) Access {
	a := p.For(identity.Caller{Tenant: tenant}, Restriction{})
	if a.grant != nil {
		a.caller.Groups = a.grant.groups.names
	}
	return a
}

func has(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}

// hasGrantOf reports whether the caller has what is granted to a group.
func (a Access) hasGrantOf(group string) bool {
	return has(a.caller.Groups, group) || a.atMost && a.mayBeIn(group)
}

// groupAmong returns the first of some groups whose grants the caller has, or "".
func (a Access) groupAmong(groups []string) string {
	for _, group := range groups {
		if a.hasGrantOf(group) {
			return group
		}
	}
	return ""
}

// groupsAmong returns all of some groups whose grants the caller has.
func (a Access) groupsAmong(groups []string) (in []string) {
	for _, group := range groups {
		if a.hasGrantOf(group) {
			in = append(in, group)
		}
	}
	return in
}

// listedBy returns the caller's groups that bear on a list, which also says what needs approval. It leaves out the others, so that people share lists.
func (a Access) listedBy() []string {
	if a.grant == nil || len(a.caller.Groups) == 0 {
		return nil
	}
	if slices.ContainsFunc(a.policy.rules(), func(r compiledRule) bool {
		return r.err == nil && r.Action == config.RuleRequireApproval && r.cedar.ReadsAllGroups()
	}) {
		return []string{wire.Digest(fmt.Appendf(nil, "%q", a.caller.Groups))}
	}
	return a.groupsAmong(a.grant.groups.named)
}

// Membership returns what is stored of the caller's groups, with whatever will be judged again in their absence.
func (a Access) Membership() config.Membership {
	if a.caller.Subject == "" || a.grant == nil || len(a.grant.groups.named) == 0 {
		return config.Membership{}
	}
	return a.policy.view.Membership(a.groupsAmong(a.grant.groups.named))
}

// Recalling returns the access of a person of whose groups only m is known. It has the grants of m's groups,
// and a rule that needs to know of another is undecided.
func (a Access) Recalling(m config.Membership) Access {
	a.caller.Groups, a.recalled, a.groupsVersion = m.Groups, true, m.GroupsVersion
	return a
}

// AtMost returns a recalled access that also has the grants of each group that the person may have been in, and whether there is any.
func (a Access) AtMost() (_ Access, differs bool) {
	a.atMost = a.recalled && a.grant != nil && slices.ContainsFunc(a.grant.groups.names, a.mayBeIn)
	return a, a.atMost
}

// mayBeIn reports whether a recalled person's Membership leaves a group open, because nothing named it then.
func (a Access) mayBeIn(group string) bool {
	view := a.policy.view
	return !has(a.caller.Groups, group) &&
		(a.grant == nil || !has(a.grant.groups.names, group) || !view.NamedSince(a.grant.ID, group, a.groupsVersion)) &&
		(!has(a.policy.ruleGroups(), group) || !view.NamedSince("", group, a.groupsVersion))
}

// holderOf names who gives the caller something: the tenant if own is set, and otherwise the first of the groups that they are in. It is "" if none does.
func (a Access) holderOf(own bool, groups []string) string {
	if own {
		return "tenant " + a.grant.ID
	}
	if group := a.groupAmong(groups); group != "" {
		return "group " + group + " of tenant " + a.grant.ID
	}
	return ""
}
