package judge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/policy"
)

// An AccessChange is what a change of the configuration does to some callers of one tenant.
type AccessChange struct {
	Tenant string `json:"tenant"`
	// Who names agents, groups, an issuer's tokens, and the tenant itself, which stands for a caller with every scope and no skills.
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
	// OtherLimit is for after_untrusted alone. Its Checks are the keys that differ.
	OtherLimit Change = "limited_otherwise"
	// These two are for a tenant that keeps marks.
	NotUntrusted Change = "no_longer_untrusted"
	NowExempt    Change = "gains_destinations" // a write that had none
)

var changeOrder = []Change{Gains, NoApproval, NotLimited, NotUntrusted, NowExempt, OtherLimit, Loses, NowApproval, NowLimited}

// Sentence says it in words, with at most limit names of each sort.
func (c AccessChange) Sentence(limit int) string {
	limited := " limited by " + strings.Join(c.Checks, ", ") + " in the use of"
	changed := " after untrusted text, by a change of " + strings.Join(c.Checks, ", ") + ", in the use of"
	const exempt = " no longer always held after untrusted text, since a write gains destinations, in the use of"
	does := map[Change][2]string{
		Gains: {"gains", "gain"}, Loses: {"loses", "lose"},
		NowApproval: {"now needs approval for", "now need approval for"}, NoApproval: {"no longer needs approval for", "no longer need approval for"},
		NowLimited: {"is now" + limited, "are now" + limited}, NotLimited: {"is no longer" + limited, "are no longer" + limited},
		OtherLimit:   {"is held differently" + changed, "are held differently" + changed},
		NotUntrusted: {"is no longer marked by", "are no longer marked by"}, NowExempt: {"is" + exempt, "are" + exempt},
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
	merged := map[string]int{}                     // the index in changes, by all but Who
	for _, group := range c.callerGroups(tenant) { // Those in several groups come after each group of their tenant.
		var found []AccessChange
		if found, err = c.compare(ctx, group); cmp.Or(err, ctx.Err()) != nil {
			err = cmp.Or(err, ctx.Err())
			break
		}
		if group.who[0] == inSeveralGroups(group.tenant) {
			found = onlyTogether(found, changes, group.tenant)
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
