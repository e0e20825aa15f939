package policy

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
)

// A Report says how a proposed configuration would treat recorded calls.
type Report struct {
	Calls     int `json:"calls"`
	Unchanged int `json:"unchanged"`

	NowRefused           []Group `json:"now_refused"`
	NewlyAllowed         []Group `json:"newly_allowed"`
	NowNeedApproval      []Group `json:"now_need_approval"`
	NoLongerNeedApproval []Group `json:"no_longer_need_approval"`
	// Unjudged are the calls with a masked or cut argument that a proposed check needs.
	Unjudged []Group `json:"unjudged"`

	UnusedGrants []UnusedGrant `json:"unused_grants"`
}

// A Group is the calls of one agent to one tool that change for one reason.
type Group struct {
	Tenant string `json:"tenant"`
	Agent  string `json:"agent"`
	Tool   string `json:"tool"` // a public name, or for anything but a tool the record's action
	Rule   string `json:"rule"` // that now applies, or no longer does
	Calls  int    `json:"calls"`
	// Examples are the ids of the first few.
	Examples []string `json:"examples"`
}

// An UnusedGrant is the tools of a server that a tenant would have, and has no allowed call to.
type UnusedGrant struct {
	Tenant string   `json:"tenant"`
	Server string   `json:"server"`
	Tools  []string `json:"tools"` // public names
}

// Annotations returns those of a tool's pinned definition, or nil.
type Annotations func(server, tool string) jsontext.Value

// Replay judges records, one for each call, against both configurations. It keeps
// no record in memory. Rate limits, fences and schemas are not replayed.
//
// If annotations is nil, what they did to a call's effect is worked out from its record.
func Replay(live, proposed *config.View, annotations Annotations, records iter.Seq2[audit.Record, error]) (Report, error) {
	r := replay{live: New(live), proposed: New(proposed), annotations: annotations, groups: map[groupKey]int{}, used: map[[2]string]bool{}}
	for record, err := range records {
		if err != nil {
			return Report{}, err
		}
		if strings.HasPrefix(record.Action, "mcp:") && record.Server != config.Self {
			r.add(&record)
		}
	}
	for _, groups := range [][]Group{r.NowRefused, r.NewlyAllowed, r.NowNeedApproval, r.NoLongerNeedApproval, r.Unjudged} {
		slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(b.Calls, a.Calls) })
	}
	r.findUnused()
	return r.Report, nil
}

type replay struct {
	Report
	live, proposed *Policy
	annotations    Annotations
	groups         map[groupKey]int   // the index in its list
	used           map[[2]string]bool // by tenant and public name
}

type groupKey struct {
	list                      *[]Group
	tenant, agent, tool, rule string
}

// A judgement is a Decision, reduced to what a Report compares.
type judgement struct {
	verdict Verdict
	rule    string
}

func (r *replay) add(record *audit.Record) {
	r.Calls++
	before, after := r.judge(r.live, record), r.judge(r.proposed, record)
	if before.verdict == Depends {
		before = recordedJudgement(record)
	}
	switch {
	case after.verdict == before.verdict:
		r.Unchanged++
	case after.verdict == Depends:
		r.count(&r.Unjudged, record, after.rule)
	case after.verdict == Refused:
		r.count(&r.NowRefused, record, after.rule)
	case before.verdict == Refused:
		r.count(&r.NewlyAllowed, record, before.rule)
	case after.verdict == NeedsApproval:
		r.count(&r.NowNeedApproval, record, after.rule)
	default:
		r.count(&r.NoLongerNeedApproval, record, before.rule)
	}
}

// recordedJudgement returns how policy treated the call when it still had the arguments.
func recordedJudgement(record *audit.Record) judgement {
	switch code := refusal.Code(record.Outcome); {
	case code == refusal.PolicyDenied || code == refusal.OutOfScope || record.Outcome == audit.OutcomeNotFound:
		return judgement{Refused, record.Rule}
	case record.Approval != "":
		return judgement{NeedsApproval, record.Rule}
	}
	return judgement{verdict: Allowed}
}

const maxExamples = 3

func (r *replay) count(list *[]Group, record *audit.Record, rule string) {
	key := groupKey{list, record.Tenant, record.Agent, record.Tool, rule}
	if kindOf(record) != "call" {
		key.tool = record.Action
	}
	at, ok := r.groups[key]
	if !ok {
		at, r.groups[key] = len(*list), len(*list)
		*list = append(*list, Group{Tenant: key.tenant, Agent: key.agent, Tool: key.tool, Rule: rule})
	}
	group := &(*list)[at]
	if group.Calls++; group.Calls <= maxExamples {
		group.Examples = append(group.Examples, record.Call)
	}
}

func kindOf(record *audit.Record) string {
	kind, _, _ := strings.Cut(strings.TrimPrefix(record.Action, "mcp:"), ":")
	return kind
}

func (r *replay) judge(p *Policy, record *audit.Record) judgement {
	caller, removed := callerOf(p.view, record)
	if removed != "" {
		return judgement{Refused, removed}
	}
	restriction := Restriction{ReadOnly: record.ReadOnly}
	if skill, ok := strings.CutPrefix(record.Via, "skill:"); ok {
		restriction.Skill = skill
	}
	switch d := r.decide(p.For(caller, restriction), record); {
	case d.Refusal != nil:
		return judgement{Refused, d.Refusal.Rule}
	case len(d.skippedChecks) > 0:
		return judgement{Depends, d.skippedChecks[0]}
	case d.Approval != "":
		return judgement{NeedsApproval, d.Approval}
	}
	return judgement{verdict: Allowed}
}

// callerOf returns who the record's caller would be under view, or what it would lack to sign in.
func callerOf(view *config.View, record *audit.Record) (caller identity.Caller, removed string) {
	caller = identity.Caller{Tenant: record.Tenant, Agent: record.Agent, Issuer: record.Issuer, Subject: record.Subject, Person: record.Person}
	if record.Subject != "" {
		sameIssuer := func(i config.Issuer) bool {
			return discovery.SameURL(i.URL, record.Issuer)
		}
		if !slices.ContainsFunc(view.Issuers, sameIssuer) {
			return caller, "issuers"
		}
		caller.Scopes = slices.Clone(record.Scopes)
		if record.Agent == "" {
			return caller, ""
		}
	}
	agent := view.Agent(record.Agent)
	if agent == nil {
		return caller, "agents"
	}
	caller.Tenant, caller.Skills, caller.ReadOnly = agent.Tenant, agent.Skills, agent.ReadOnly
	if record.Subject == "" {
		caller.Person, caller.Scopes = agent.Owner, agent.Scopes
	} else { // A profile bounds a token's scopes.
		caller.Scopes = slices.DeleteFunc(caller.Scopes, func(scope string) bool { return !slices.Contains(agent.Scopes, scope) })
	}
	return caller, ""
}

func (r *replay) decide(a Access, record *audit.Record) Decision {
	var unknown unknownFunc
	if record.ArgumentsCut {
		unknown = allUnknown
	} else if record.ArgumentsMasked {
		unknown = maskedUnknown
	}
	view := a.policy.view
	server, name := view.Server(record.Server), record.Name
	switch kindOf(record) {
	case "read":
		return a.decideRead(server, wire.MethodReadResource, name, record.Arguments, unknown)
	case "complete":
		return a.decideRead(server, wire.MethodComplete, name, record.Arguments, unknown)
	case "prompt":
		if server == nil || name == "" {
			server, name = view.FindPrompt(record.Tool)
		}
		return a.decideRead(server, wire.MethodGetPrompt, name, record.Arguments, unknown)
	}
	if server == nil || name == "" { // The name was unknown when it was called.
		if server, name = view.FindTool(record.Tool); server == nil {
			return notVisible()
		}
	}
	d := a.decide(Call{Server: server, Tool: name, Annotations: r.annotationsOf(server.ID, name, record), Arguments: record.Arguments}, unknown)
	if a.policy == r.proposed && d.Refusal == nil {
		r.used[[2]string{a.caller.Tenant, view.PublicName(server.ID, name)}] = true
	}
	return d
}

func (r *replay) annotationsOf(server, name string, record *audit.Record) jsontext.Value {
	if r.annotations != nil {
		return r.annotations(server, name)
	}
	if was := r.live.view.Server(server); was != nil {
		if _, source := Classify(was, name, nil); source != SourceName {
			return nil // The operator had declared the recorded effect.
		}
	}
	switch config.Effect(record.Effect) {
	case config.EffectDestructive:
		return jsontext.Value(`{"destructiveHint":true}`)
	case config.EffectWrite:
		return jsontext.Value(`{"readOnlyHint":false}`)
	}
	return nil
}

func (r *replay) findUnused() {
	view := r.proposed.view
	for _, tenant := range view.Tenants {
		access := r.proposed.For(identity.Caller{Tenant: tenant.ID}, Restriction{})
		for i := range view.Servers {
			unused := UnusedGrant{Tenant: tenant.ID, Server: view.Servers[i].ID}
			for _, name := range view.Servers[i].AllowTools {
				if t := access.find(&view.Servers[i], name); t != nil && !r.used[[2]string{tenant.ID, t.public}] {
					unused.Tools = append(unused.Tools, t.public)
				}
			}
			if len(unused.Tools) > 0 {
				r.UnusedGrants = append(r.UnusedGrants, unused)
			}
		}
	}
}
