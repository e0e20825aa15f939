package judge

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/policy"
)

// A Report says how a proposed configuration would treat recorded calls.
type Report struct {
	Calls     int `json:"calls"`
	Unchanged int `json:"unchanged"`

	NowRefused           []Group `json:"now_refused"`
	NewlyAllowed         []Group `json:"newly_allowed"`
	NowNeedApproval      []Group `json:"now_need_approval"`
	NoLongerNeedApproval []Group `json:"no_longer_need_approval"`
	// Unjudged are the calls for which a proposed check needs what is not known: a masked or cut
	// argument, a group that nothing named at the time, a catalog that is yet to be discovered, or the results of a workflow's new steps.
	Unjudged []Group `json:"unjudged"`

	UnusedGrants []UnusedGrant `json:"unused_grants"`
	// AfterUntrusted is set if a tenant of either configuration keeps marks.
	AfterUntrusted *Holds `json:"after_untrusted,omitzero"`
}

// A Group is the calls of one agent to one tool that change for one reason.
type Group struct {
	Tenant string `json:"tenant"`
	Agent  string `json:"agent"`
	Tool   string `json:"tool"` // a public name, or for anything but a tool the record's action
	Rule   string `json:"rule"` // that now applies, or no longer does
	Calls  int    `json:"calls"`
	// Reason and Observed are set in Holds.
	Reason   policy.HoldReason `json:"reason,omitzero"`
	Observed bool              `json:"observed,omitzero"`
	// Examples are the ids of the first few.
	Examples []string `json:"examples"`
}

// An UnusedGrant is the tools of a server that a tenant or any of its groups would have, and has no allowed call to.
type UnusedGrant struct {
	Tenant string   `json:"tenant"`
	Server string   `json:"server"`
	Tools  []string `json:"tools"` // public names
}

// Records reads the audit log.
type Records func(audit.Filter) iter.Seq2[audit.Record, error]

// Replay judges the calls since a time against both configurations. It keeps no record in memory. It takes the latest
// calls first, unless either keeps marks: then it takes the oldest, and starts with the reads whose marks would still last.
func Replay(ctx context.Context, live, proposed *config.View, catalogs Catalogs, since time.Time, records Records) (Report, error) {
	r := replay{since: since, groups: map[groupKey]int{}, used: map[[2]string]bool{}, destinations: map[[2]string]int{}}
	r.live = replaySide{rules: policy.New(live), catalogs: catalogs}
	r.live.live = r.live.rules
	r.proposed = replaySide{rules: policy.New(proposed), live: r.live.rules, catalogs: catalogs}
	filter := audit.Filter{Since: since, Action: "mcp:"}
	if longest := longestMark(live, proposed); longest > 0 {
		filter, r.AfterUntrusted = audit.Filter{Since: since.Add(-longest), OldestFirst: true, Renewals: true}, &Holds{}
	}
	for record, err := range records(filter) {
		if call, ok := recordedCall(&record, live); err == nil && ok {
			err = r.add(ctx, call)
		}
		if err != nil {
			return Report{}, err
		}
	}
	lists := [][]Group{r.NowRefused, r.NewlyAllowed, r.NowNeedApproval, r.NoLongerNeedApproval, r.Unjudged}
	if holds := r.AfterUntrusted; holds != nil {
		lists, holds.Destinations = append(lists, holds.Groups, holds.Unjudged), r.frequentDestinations()
		for _, tenant := range proposed.Tenants {
			if NeverMarks(r.proposed.rules, tenant.ID) {
				holds.Unlabelled = append(holds.Unlabelled, tenant.ID)
			}
		}
	}
	for _, groups := range lists {
		slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(b.Calls, a.Calls) })
	}
	r.findUnused()
	return r.Report, nil
}

type replay struct {
	Report
	since          time.Time
	live, proposed replaySide
	groups         map[groupKey]int   // the index in its list
	used           map[[2]string]bool // by tenant and public name
	destinations   map[[2]string]int  // the held calls, by tenant and destination
}

type groupKey struct {
	list                      *[]Group
	tenant, agent, tool, rule string
	reason                    policy.HoldReason
}

func (r *replay) add(ctx context.Context, call recorded) error {
	call.onlyMarks = call.Time.Before(r.since) || call.Outcome == "" || call.Parent != "" && !call.isSample()
	if r.AfterUntrusted != nil {
		r.AfterUntrusted.Until = call.Time
	}
	if call.onlyMarks && !call.isDelivered() {
		return nil
	}
	before, err := r.live.judge(ctx, call)
	if err != nil {
		return err
	}
	after, err := r.proposed.judge(ctx, call)
	if err != nil || call.onlyMarks {
		return err
	}
	if r.AfterUntrusted != nil {
		r.countHold(call, before, after)
	}
	if call.Parent == "" {
		r.compare(call, before, after)
	}
	return nil
}

func (r *replay) compare(call recorded, before, after judgement) {
	r.Calls++
	if after.verdict != policy.Refused {
		r.used[[2]string{call.Tenant, call.Tool}] = true
	}
	if was := recordedOutcome(call.Record); before.verdict == policy.Depends || before.ifStepsHold && was.verdict == policy.Refused {
		before = was
	}
	// The steps that were never reached have no records, and one that turns on a result may still need an approval.
	if after.ifStepsHold && (before.verdict == policy.Refused || before.verdict == policy.NeedsApproval && after.verdict == policy.Allowed) {
		after.outcome = outcome{policy.Depends, checkSteps}
	}
	switch {
	case after.verdict == before.verdict:
		r.Unchanged++
	case after.verdict == policy.Depends:
		r.count(&r.Unjudged, call, after.rule)
	case after.verdict == policy.Refused:
		r.count(&r.NowRefused, call, after.rule)
	case before.verdict == policy.Refused:
		r.count(&r.NewlyAllowed, call, before.rule)
	case after.verdict == policy.NeedsApproval:
		r.count(&r.NowNeedApproval, call, after.rule)
	default:
		r.count(&r.NoLongerNeedApproval, call, before.rule)
	}
}

// recordedOutcome returns how the call fared when all of it was known.
func recordedOutcome(record *audit.Record) judgement {
	switch code := refusal.Code(record.Outcome); {
	case code == refusal.PolicyDenied || code == refusal.OutOfScope || record.Outcome == audit.OutcomeNotFound:
		return judgement{outcome: outcome{policy.Refused, record.Rule}}
	case record.Approval != "":
		return judgement{outcome: outcome{policy.NeedsApproval, record.Rule}}
	}
	return judgement{outcome: outcome{verdict: policy.Allowed}}
}

const maxExamples = 3

func (r *replay) count(list *[]Group, call recorded, rule string) {
	r.countAs(list, call, Group{Rule: rule})
}

// countAs adds a call to the group of its agent and tool that is like this one.
func (r *replay) countAs(list *[]Group, call recorded, like Group) {
	key := groupKey{list, call.Tenant, call.Agent, call.Tool, like.Rule, like.Reason}
	if !strings.HasPrefix(call.Action, "mcp:call:") && (call.Parent == "" || call.kind != Tool) {
		key.tool = call.Action
	}
	at, ok := r.groups[key]
	if !ok {
		at, r.groups[key] = len(*list), len(*list)
		like.Tenant, like.Agent, like.Tool = key.tenant, key.agent, key.tool
		*list = append(*list, like)
	}
	group := &(*list)[at]
	if group.Calls++; group.Calls <= maxExamples {
		group.Examples = append(group.Examples, call.Call)
	}
}

func (r *replay) findUnused() {
	view := r.proposed.rules.View()
	for _, tenant := range view.Tenants {
		access := r.proposed.rules.Widest(tenant.ID)
		for _, server := range access.PossibleServers() {
			unused := UnusedGrant{Tenant: tenant.ID, Server: server.ID}
			for _, name := range server.AllowTools {
				if public := view.PublicName(server.ID, name); access.Sees(server, name) && !r.used[[2]string{tenant.ID, public}] {
					unused.Tools = append(unused.Tools, public)
				}
			}
			if len(unused.Tools) > 0 {
				r.UnusedGrants = append(r.UnusedGrants, unused)
			}
		}
	}
}
