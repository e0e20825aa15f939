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
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
)

// A thing is an Item, or a skill, as it is matched between two configurations.
type thing struct{ kind, name, server string }

// A standing is a verdict, and the checks that turn on the call.
type standing struct {
	verdict    policy.Verdict
	undecided  []string
	terms      map[string]string // on which after_untrusted holds it, by the configuration's keys
	targets    []Target
	keepsMarks bool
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
	for other, its := range map[Change]map[thing]standing{Gains: verdicts[0], Loses: verdicts[1]}[change] {
		if t.covers(other) && its.usable() {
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
	differ := slices.DeleteFunc(slices.Sorted(maps.Keys(now.terms)), func(key string) bool { return was.terms[key] == "" || was.terms[key] == now.terms[key] })
	if now.keepsMarks && anyTarget(was, now, func(was, now Target) bool { return was.IsUntrusted() && !now.IsUntrusted() }) {
		changes = append(changes, AccessChange{Change: NotUntrusted})
	}
	if now.keepsMarks && anyTarget(was, now, gainsDestinations) {
		changes, differ = append(changes, AccessChange{Change: NowExempt}), onlyIn(differ, []string{"destinations"})
	}
	if len(differ) > 0 {
		changes = append(changes, AccessChange{Change: OtherLimit, Checks: differ})
	}
	return changes
}

// anyTarget reports whether changed holds for a target that an item has on both sides.
func anyTarget(was, now standing, changed func(was, now Target) bool) bool {
	return slices.ContainsFunc(was.targets, func(a Target) bool {
		return slices.ContainsFunc(now.targets, func(b Target) bool {
			return a.Server != nil && b.Server != nil && (a.Kind == Resource || a.Public == b.Public) && changed(a, b)
		})
	})
}

func gainsDestinations(was, now Target) bool {
	return now.Kind == Tool && was.Server.Tools[was.Name].Destinations == nil && now.Server.Tools[now.Name].Destinations != nil &&
		!slices.Contains(was.Server.ReadOnlyTools, was.Name) && !slices.Contains(now.Server.ReadOnlyTools, now.Name)
}

// termsOf returns what decides whether after_untrusted holds an item, if it may. trusted stands for the tenant's list.
func (j Judge) termsOf(item Item, trusted string) map[string]string {
	if !slices.Contains(item.Undecided, policy.RuleUntrusted) {
		return nil
	}
	caller := j.Access.Caller()
	tenant, agent := j.view().Tenant(caller.Tenant), cmp.Or(j.view().Agent(caller.Agent), &config.Agent{})
	terms := map[string]string{"after_untrusted": string(tenant.AfterUntrusted), "mark_ttl": tenant.MarkTTL.String(), "mark_scope": fmt.Sprint(agent.MarkScope == config.MarkRun)}
	for _, t := range item.Targets {
		if t.Server == nil {
			continue
		}
		declared := t.Server.Tools[t.Name].Destinations
		terms["destinations"] += fmt.Sprintf("%t%q", declared == nil, slices.Sorted(slices.Values(declared)))
		if declared != nil || t.Kind == Resource {
			terms["trusted_destinations"] = trusted
		}
	}
	return terms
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
	if err != nil {
		return nil, err
	}
	byServer := make([][]Item, len(servers))
	err = inParallel(ctx, len(servers), func(i int) (err error) {
		if server := j.view().Server(servers[i]); server != nil {
			byServer[i], err = j.ServerItems(ctx, server)
		}
		return err
	})
	items = slices.Concat(append(byServer, items)...)
	trusted := wire.Digest(wire.MustMarshal(slices.Sorted(slices.Values(j.view().Tenant(group.tenant).TrustedDestinations))))
	for _, item := range items {
		verdicts[thing{item.KindName(), item.Name, item.Server}] = standing{item.Verdict, item.Undecided, j.termsOf(item, trusted), item.Targets, j.Access.KeepsMarks()}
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
