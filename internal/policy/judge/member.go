package judge

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// addMembers adds to one side's callers a person for each group that either side names, so that a new group gains only
// what its tenant lacks. There is one more for each profile that tokens map to, since its skills narrow a group's grants too.
func (c *comparison) addMembers(callers map[[2]string]identity.Caller) {
	for key, caller := range maps.Clone(callers) {
		isTenant, isProfile := key[1] == "tenant "+caller.Tenant, caller.Issuer != "" && caller.Agent != ""
		if !isTenant && !isProfile {
			continue
		}
		named := union(c.rules[0].NamedGroups(caller.Tenant), c.rules[1].NamedGroups(caller.Tenant))
		for _, group := range named {
			name := "group " + group + " of " + caller.Tenant
			if caller.Groups = []string{group}; isProfile {
				name = key[1] + " in group " + group
			}
			callers[[2]string{caller.Tenant, name}] = caller
		}
		if caller.Groups = union(c.granting(0, caller.Tenant), c.granting(1, caller.Tenant)); isTenant && len(caller.Groups) > 1 {
			callers[[2]string{caller.Tenant, inSeveralGroups(caller.Tenant)}] = caller
		}
	}
}

func (c *comparison) granting(side int, tenant string) []string {
	return cmp.Or(c.rules[side].View().Tenant(tenant), &config.Tenant{}).GroupNames()
}

func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// inSeveralGroups names the caller who is in all of a tenant's groups. It sorts after each of them, and after the tenant.
func inSeveralGroups(tenant string) string { return "tenant " + tenant + " in several groups" }

// onlyTogether returns the changes to workflows that no single group has: those whose steps' tools come from several.
func onlyTogether(found, others []AccessChange, tenant string) (changes []AccessChange) {
	for _, change := range found {
		for _, other := range others {
			if other.Tenant == tenant && other.Change == change.Change && other.Kind == change.Kind && slices.ContainsFunc(other.Who, isTenantOrGroup) {
				change.Names = onlyIn(change.Names, other.Names)
			}
		}
		if change.Kind == "workflow" && len(change.Names) > 0 {
			changes = append(changes, change)
		}
	}
	return changes
}

func isTenantOrGroup(who string) bool {
	return strings.HasPrefix(who, "tenant ") || strings.HasPrefix(who, "group ")
}

// tenantOf returns the tenant of some callers on one side, with the grants of their groups as its own, or nil.
func (c *comparison) tenantOf(group callerGroup, side int) *config.Tenant {
	entry, caller := c.rules[side].View().Tenant(group.tenant), group.callers[side]
	if entry == nil || caller == nil || len(entry.Groups) == 0 {
		return entry
	}
	t := *entry
	t.Groups = nil
	for _, g := range entry.Groups {
		if _, in := slices.BinarySearch(caller.Groups, g.Name); in {
			t.AllowServers, t.AllowTools, t.AllowWorkflows = union(t.AllowServers, g.AllowServers), union(t.AllowTools, g.AllowTools), union(t.AllowWorkflows, g.AllowWorkflows)
		}
	}
	return &t
}
