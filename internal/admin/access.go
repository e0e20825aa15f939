package admin

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/judge"
)

// longestReview bounds what an edit waits for, since disabling a server must work on a bad day too.
const longestReview = 5 * time.Second

func withinReview(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, timeLeft(ctx, 2*longestReview)/2)
}

// longestPlanReview is longestReview for a file that is only looked at. A new rule has every caller judged for every tool.
const longestPlanReview = 30 * time.Second

// AccessPartialWarning is what to tell an operator of an edit with AccessPartial.
const AccessPartialWarning = "not all gains and losses of access could be worked out; see `mcpgate agents show`"

// reviewAccess adds to an edit who would gain and who would lose what, and the guards that it would leave without effect.
func (a *Admin) reviewAccess(ctx context.Context, r *request, proposed *policy.Policy, limit time.Duration, result *Edit) {
	ctx, cancel := context.WithTimeout(ctx, timeLeft(ctx, 2*limit)/2)
	defer cancel()
	next, catalogs := proposed.View(), a.storedCatalogs()
	var err error
	if result.Access, err = judge.Compare(ctx, r.View, next, catalogs, r.operator.Tenant); err == nil && !r.limited() {
		err = warnOfNewGuardFaults(ctx, r.policy(), proposed, catalogs, result)
	}
	result.AccessPartial = err != nil
	for _, skill := range next.Skills {
		_, was := r.View.LastSkillTenants(skill.ID)
		if tenants, is := next.LastSkillTenants(skill.ID); is && !was && !r.limited() {
			result.Warnings = append(result.Warnings, fmt.Sprintf("no agent holds skill %s any more, and it stays with %s; "+
				"a new deployment of the same file would open it, so give it tenants there", skill.ID, cmp.Or(strings.Join(tenants, ", "), "no tenant")))
		}
	}
}

// nextView returns the view that a document would have once it is saved.
func (r *request) nextView(doc *config.Document) *config.View {
	doc = doc.Clone()
	doc.Normalize()
	return r.Next(doc)
}

func warnOfNewGuardFaults(ctx context.Context, before, after *policy.Policy, catalogs judge.Catalogs, result *Edit) error {
	sameRules := reflect.DeepEqual(before.View().Rules, after.View().Rules)
	for i := range after.View().Servers {
		server := &after.View().Servers[i]
		was := before.View().Server(server.ID)
		if was == nil || sameRules && reflect.DeepEqual(was, server) {
			continue
		}
		known, err := guardFaults(ctx, before, was, catalogs)
		if err != nil {
			return err
		}
		faults, err := guardFaults(ctx, after, server, catalogs)
		if err != nil {
			return err
		}
		for _, fault := range faults {
			if !slices.Contains(known, fault) {
				result.Warnings = append(result.Warnings, after.View().PublicName(server.ID, fault.tool)+fault.String())
			}
		}
	}
	return nil
}
