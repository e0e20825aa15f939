package judge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/uri"
	"mcpgate/internal/policy"
)

// An AccessChange is what a change of the configuration does to some callers of one tenant.
type AccessChange struct {
	Tenant string `json:"tenant"`
	// Who names agents, an issuer's tokens, and the tenant itself, which stands for a caller with every scope and no skills.
	Who    []string `json:"who"`
	Change Change   `json:"change"`
	Checks []string `json:"checks,omitempty"` // that now limit, or no longer do
	Kind   string   `json:"kind"`             // tool, workflow, step, prompt, resource or skill
	Names  []string `json:"names"`
	// More counts the names that are left out.
	More int `json:"more,omitzero"`
}

// A Change is a way in which access differs.
type Change string

// The changes.
const (
	Gains       Change = "gains"
	Loses       Change = "loses"
	NowApproval Change = "now_needs_approval"
	NoApproval  Change = "no_longer_needs_approval"
	NowLimited  Change = "now_limited" // to some arguments or URIs
	NotLimited  Change = "no_longer_limited"
)

var changeOrder = []Change{Gains, NoApproval, NotLimited, Loses, NowApproval, NowLimited}

// Sentence says it in words, with at most limit names of each sort.
func (c AccessChange) Sentence(limit int) string {
	limited := " limited by " + strings.Join(c.Checks, ", ") + " in the use of"
	does := map[Change][2]string{
		Gains: {"gains", "gain"}, Loses: {"loses", "lose"},
		NowApproval: {"now needs approval for", "now need approval for"}, NoApproval: {"no longer needs approval for", "no longer need approval for"},
		NowLimited: {"is now" + limited, "are now" + limited}, NotLimited: {"is no longer" + limited, "are no longer" + limited},
	}[c.Change][min(len(c.Who), 2)-1]
	kind := c.Kind
	if len(c.Names) > 1 || kind == string(Resource) && !strings.HasPrefix(c.Names[0], policy.OwnScheme) {
		kind += "s"
	}
	return fmt.Sprintf("%s %s the %s %s", someOf(c.Who, 0, limit), does, kind, someOf(c.Names, c.More, limit))
}

func someOf(names []string, more, limit int) string {
	if more += max(0, len(names)-limit); more > 0 {
		names = append(slices.Clone(names[:min(len(names), limit)]), fmt.Sprintf("%d more", more))
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return names[0]
}

// maxNames keeps the answer small when a server with thousands of tools is granted to many.
const maxNames = 200

// Compare says who would gain and who would lose what. A tool that is withheld for now, or not yet
// advertised, counts as served, since nothing in the configuration would then have to change.
// With a tenant, it compares only that one's callers. It ends early, with the error, when ctx does.
func Compare(ctx context.Context, before, after *config.View, catalogs Catalogs, tenant string) (changes []AccessChange, err error) {
	c := newComparison(before, after, catalogs)
	merged := map[string]int{} // the index in changes, by all but Who
	for _, group := range c.callerGroups(tenant) {
		var found []AccessChange
		if found, err = c.compare(ctx, group); cmp.Or(err, ctx.Err()) != nil {
			err = cmp.Or(err, ctx.Err())
			break
		}
		for _, change := range found {
			key := fmt.Sprintf("%q", append([]string{group.tenant, string(change.Change), change.Kind, fmt.Sprint(change.Checks)}, change.Names...))
			if _, ok := merged[key]; !ok {
				change.Tenant, change.More = group.tenant, max(0, len(change.Names)-maxNames)
				change.Names = change.Names[:len(change.Names)-change.More]
				merged[key], changes = len(changes), append(changes, change)
			}
			changes[merged[key]].Who = append(changes[merged[key]].Who, group.who...)
		}
	}
	slices.SortStableFunc(changes, func(a, b AccessChange) int {
		return cmp.Or(cmp.Compare(slices.Index(changeOrder, a.Change), slices.Index(changeOrder, b.Change)), cmp.Compare(a.Tenant, b.Tenant))
	})
	return changes, err
}

// A thing is an Item, or a skill, as it is matched between two configurations.
type thing struct{ kind, name, server string }

// A standing is a verdict, and the checks that turn on the call.
type standing struct {
	verdict   policy.Verdict
	undecided []string
}

func (s standing) usable() bool { return s.verdict != policy.Hidden && s.verdict != policy.Refused }

// compare returns the changes for one group, without Tenant and Who.
func (c *comparison) compare(ctx context.Context, group callerGroup) (changes []AccessChange, err error) {
	var verdicts [2]map[thing]standing
	servers := c.serversFor(group)
	for side := range verdicts {
		if verdicts[side], err = c.verdicts(ctx, side, group, servers); err != nil {
			return nil, err
		}
	}
	all := maps.Clone(verdicts[0])
	maps.Copy(all, verdicts[1])
	for _, t := range slices.SortedFunc(maps.Keys(all), func(a, b thing) int {
		return cmp.Or(cmp.Compare(b.kind, a.kind), cmp.Compare(a.server, b.server), cmp.Compare(a.name, b.name))
	}) {
		was, now := verdictOf(verdicts[0], t), verdictOf(verdicts[1], t)
		// The gateway's own resources only describe what comes and goes anyway.
		if t.server == config.Self && t.kind == string(Resource) && (was.verdict == policy.Hidden || now.verdict == policy.Hidden) {
			continue
		}
		for _, change := range changesBetween(was, now) {
			at := slices.IndexFunc(changes, func(c AccessChange) bool {
				return c.Change == change.Change && c.Kind == t.kind && slices.Equal(c.Checks, change.Checks)
			})
			if change.Kind = t.kind; at < 0 {
				at, changes = len(changes), append(changes, change)
			}
			changes[at].Names = append(changes[at].Names, t.describe(verdicts, change.Change))
		}
	}
	return changes, nil
}

// verdictOf gives a prefix that is not listed the verdict of one that covers it.
func verdictOf(verdicts map[thing]standing, t thing) standing {
	if found, ok := verdicts[t]; ok {
		return found
	}
	found, longest := standing{verdict: policy.Hidden}, 0
	if t.isPrefix() {
		for other, its := range verdicts {
			if other.covers(t) && len(other.name) > longest {
				found, longest = its, len(other.name)
			}
		}
	}
	return found
}

func (t thing) isPrefix() bool { return t.kind == string(Resource) && t.server != config.Self }

func (t thing) covers(other thing) bool {
	return t.isPrefix() && other.isPrefix() && t.server == other.server && t != other && uri.Under(t.name, uri.NormalPrefix(other.name))
}

// describe names a thing. Of a prefix that is gained or lost, it leaves out the parts that the caller has on both sides.
func (t thing) describe(verdicts [2]map[thing]standing, change Change) string {
	if !t.isPrefix() {
		return t.name
	}
	var except []string
	for other, its := range verdicts[map[Change]int{Gains: 0, Loses: 1}[change]] {
		if (change == Gains || change == Loses) && t.covers(other) && its.usable() {
			except = append(except, other.name)
		}
	}
	if slices.Sort(except); except != nil {
		return fmt.Sprintf("under %s of %s (but for %s)", t.name, t.server, strings.Join(except, ", "))
	}
	return fmt.Sprintf("under %s of %s", t.name, t.server)
}

func changesBetween(was, now standing) (changes []AccessChange) {
	switch {
	case !was.usable() && !now.usable():
		return nil
	case !was.usable():
		return []AccessChange{{Change: Gains}}
	case !now.usable():
		return []AccessChange{{Change: Loses}}
	case now.verdict == policy.NeedsApproval && was.verdict != now.verdict:
		changes = []AccessChange{{Change: NowApproval}}
	case was.verdict == policy.NeedsApproval && was.verdict != now.verdict:
		changes = []AccessChange{{Change: NoApproval}}
	}
	if checks := onlyIn(now.undecided, was.undecided); len(checks) > 0 {
		changes = append(changes, AccessChange{Change: NowLimited, Checks: checks})
	}
	if checks := onlyIn(was.undecided, now.undecided); len(checks) > 0 {
		changes = append(changes, AccessChange{Change: NotLimited, Checks: checks})
	}
	return changes
}

func onlyIn(these, notThose []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(these))), func(name string) bool { return slices.Contains(notThose, name) })
}

func (c *comparison) seesOnAnySide(group callerGroup, tool string) bool {
	for side, caller := range group.callers {
		if caller != nil && c.rules[side].For(*caller, policy.Restriction{}).Sees(c.rules[side].View().FindTool(tool)) {
			return true
		}
	}
	return false
}

// verdicts returns all that a group has on one side: of the named servers, and of the gateway's own.
func (c *comparison) verdicts(ctx context.Context, side int, group callerGroup, servers []string) (map[thing]standing, error) {
	verdicts := map[thing]standing{}
	if group.callers[side] == nil {
		return verdicts, nil
	}
	j := Judge{Access: c.rules[side].For(*group.callers[side], policy.Restriction{}), Catalogs: c.catalogs, compares: true}
	items, err := j.OwnItems(ctx)
	for i := 0; i < len(servers) && err == nil; i++ {
		if server := j.view().Server(servers[i]); server != nil {
			var more []Item
			more, err = j.ServerItems(ctx, server)
			items = append(items, more...)
		}
	}
	for _, item := range items {
		verdicts[thing{item.KindName(), item.Name, item.Server}] = standing{item.Verdict, item.Undecided}
		// A workflow's steps are access of their own where the caller lacks their tools.
		for i := 0; i < len(item.Targets) && item.Workflow != nil && item.Verdict != policy.Refused; i++ {
			if t := item.Targets[i]; !c.seesOnAnySide(group, t.Public) {
				verdicts[thing{kind: "step", name: fmt.Sprintf("%s (%s) of %s", item.Workflow.Steps[i].ID, t.Public, item.Name)}] = standing{verdict: policy.Allowed}
			}
		}
	}
	for _, skill := range j.Access.Skills() {
		verdicts[thing{kind: "skill", name: skill.ID}] = standing{verdict: policy.Allowed}
	}
	return verdicts, err
}
