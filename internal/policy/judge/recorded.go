package judge

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/step"
	"mcpgate/internal/redact"
	"mcpgate/internal/text/visible"
)

// A recorded call is the request that an audit record shows.
type recorded struct {
	*audit.Record
	endpoint Endpoint
	workflow string // that it is a step of
	kind     Kind
	name     string // as the endpoint was asked for it
	call     Call
}

// recordedCall returns false for a record of anything that no configuration bears on.
func recordedCall(record *audit.Record) (c recorded, ok bool) {
	action, ok := strings.CutPrefix(record.Action, "mcp:")
	action, _, _ = strings.Cut(action, ":")
	c = recorded{Record: record, kind: Tool, name: record.Tool, call: Call{Arguments: record.Arguments, Completion: action == "complete"}}
	switch {
	case action == "read", c.call.Completion && strings.Contains(record.Tool, ":"):
		c.kind = Resource
	case action != "call":
		c.kind = Prompt
	}
	switch via, id, _ := strings.Cut(record.Via, ":"); via {
	case "workflow":
		c.workflow = id
	case "broker":
		c.endpoint.Broker = true
	case "skill":
		c.endpoint.Skill = id
	case "server":
		c.endpoint.Server = record.Server
	}
	if endpoint, known := ParseEndpoint(record.Endpoint); known {
		c.endpoint = endpoint
	}
	if c.endpoint.Server != "" && c.kind != Resource {
		c.name = cmp.Or(record.Name, c.name)
	}
	switch {
	case record.ArgumentsCut:
		c.call.Unknown = policy.AllUnknown
	case record.ArgumentsMasked || strings.Contains(record.Run, UnknownRun):
		c.call.Unknown = policy.Masked
	case record.Arguments == nil:
		c.call.Arguments = []byte("{}")
	}
	isWorkflow := strings.HasPrefix(record.Tool, config.Self) && record.Name != config.ApprovalStatus && record.Name != record.Tool
	return c, ok && (record.Server != config.Self || c.kind != Tool || isWorkflow)
}

// A judgement is Allowed, NeedsApproval, Refused, or Depends where that cannot be told.
type judgement struct {
	outcome
	ifStepsHold bool // it leaves what turns on a workflow's results to the records of the steps
}

const checkSteps = "workflow.steps"

// judge says how the call would fare under rules. Its record was made under about the same as live.
func (c recorded) judge(ctx context.Context, rules, live *policy.Policy, catalogs Catalogs) (judgement, error) {
	view := rules.View()
	caller, removed := c.caller(view)
	if removed != "" {
		return judgement{outcome: outcome{policy.Refused, removed}}, nil
	}
	if strings.Contains(c.name, redact.Marker) || strings.HasSuffix(c.name, visible.Ellipsis) {
		return judgement{outcome: outcome{policy.Depends, "name"}}, nil
	}
	j := Judge{Access: rules.For(caller, policy.Restriction{ReadOnly: c.ReadOnly, Skill: c.endpoint.Skill}), Server: c.endpoint.Server, Broker: c.endpoint.Broker, Run: c.Run, Catalogs: catalogs}
	if flow := view.Workflow(c.workflow); c.workflow != "" {
		if !j.Access.SeesWorkflow(flow) {
			return judgement{outcome: outcome{policy.Refused, "workflow:" + c.workflow}}, nil
		}
		if !sameSteps(flow, live.View().Workflow(flow.ID)) {
			return judgement{outcome: outcome{policy.Depends, checkSteps}}, nil // It may be made with other arguments, or not at all.
		}
		j.Access = j.Access.InWorkflow(flow)
	}
	t, d, err := j.Try(ctx, c.kind, c.name, c.call)
	ruled, err := replayed(d, err)
	if err != nil || t.Workflow == nil || ruled.verdict == policy.Refused {
		return judgement{outcome: ruled}, err
	}
	return c.judgeSteps(ctx, j, t.Workflow, ruled, sameSteps(t.Workflow, live.View().Workflow(t.Name)))
}

// judgeSteps gives a workflow the worst verdict of its start and its steps.
func (c recorded) judgeSteps(ctx context.Context, j Judge, w *config.Workflow, start outcome, haveRecords bool) (judgement, error) {
	var input []byte
	if !c.ArgumentsCut {
		input = step.Input(w, c.call.Arguments)
	}
	j.Run = cmp.Or(j.Run, w.ID) // Its execution would be given one.
	worst, unsure := judgement{outcome: start}, ""
	for _, r := range j.Steps(ctx, w, 0, input, nil) {
		if len(r.Decision.Undecided) > 0 && haveRecords && !errors.Is(r.Err, ErrWithdrawn) {
			worst.ifStepsHold, r.Decision.Undecided = true, nil
		}
		switch ruled, err := replayed(r.Decision, r.Err); {
		case err != nil || ruled.verdict == policy.Refused:
			return judgement{outcome: ruled}, err
		case ruled.verdict == policy.Depends:
			unsure = cmp.Or(unsure, ruled.rule)
		case worst.verdict == policy.Allowed:
			worst.outcome = ruled
		}
	}
	if unsure != "" {
		worst.outcome = outcome{policy.Depends, unsure}
	}
	return worst, nil
}

// replayed is outcomeOf in a Report's terms.
func replayed(d policy.Decision, err error) (outcome, error) {
	ruled, err := outcomeOf(d, err)
	switch {
	case ruled.rule == RuleAllowlist:
		ruled = outcome{policy.Refused, policy.RuleGrant}
	case ruled.verdict == policy.Hidden:
		ruled.verdict = policy.Refused
	case ruled.rule == ruleWithdrawn: // A discovery may well end that.
		ruled = outcome{policy.Depends, checkCatalog}
	case ruled.verdict != policy.Refused && len(d.Undecided) > 0:
		ruled = outcome{policy.Depends, d.Undecided[0]}
	}
	return ruled, err
}

func sameSteps(a, b *config.Workflow) bool { return b != nil && reflect.DeepEqual(a.Steps, b.Steps) }

// caller returns who the record's caller would be under view, or what it would lack to sign in.
func (c recorded) caller(view *config.View) (_ identity.Caller, removed string) {
	agent := view.Agent(c.Agent)
	switch {
	case c.Subject != "" && !slices.ContainsFunc(view.Issuers, func(i config.Issuer) bool { return discovery.SameURL(i.URL, c.Issuer) }):
		return identity.Caller{}, "issuers"
	case agent == nil && (c.Agent != "" || c.Subject == ""):
		return identity.Caller{}, "agents"
	case c.Subject == "" && agent.Tenant != c.Tenant: // In another tenant it is a new agent, with other keys.
		return identity.Caller{}, "agents"
	case c.Subject == "":
		return identity.AgentCaller(view, agent), ""
	}
	placed := config.Mapping{Agent: c.Agent}
	if agent == nil {
		placed.Tenant = c.Tenant
	}
	caller, err := identity.Caller{Issuer: c.Issuer, Subject: c.Subject, Person: c.Person, Scopes: c.Scopes}.PlacedBy(view, placed)
	if err != nil {
		return caller, policy.RuleGrant
	}
	return caller, ""
}
