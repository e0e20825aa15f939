package policy

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/rate"
	"mcpgate/internal/policy/sandbox"
)

// A Call is a call of a tool, by the upstream's own name for it.
type Call struct {
	Server      *config.Server
	Tool        string
	Annotations jsontext.Value // of the pinned definition
	Arguments   jsontext.Value
	Unknown     Unknown
}

// A Decision says whether a call may go on, and under which approval, rate limits and timeout.
type Decision struct {
	Effect config.Effect
	Source Source
	// DeclaredRead is set for a tool in read_only_tools, which needs no intent record or run marker. Without
	// it, treat a read as a write.
	DeclaredRead bool
	Refusal      *refusal.Error // nil if the call may go on
	Approval     string         // the first rule that asks for one; "" if none does
	Approvals    []string       // every rule that does
	Targets      []string       // the hosts that the arguments name
	Limits       []rate.Limit   // narrowest first
	Timeout      time.Duration
	Hold         *Hold // set if after_untrusted holds the call, or would

	// Undecided names the checks that need something that is not known. A live call has none.
	Undecided []string
}

// Verdict says how the call fares.
func (d *Decision) Verdict() Verdict {
	switch {
	case d.Refusal != nil && d.Refusal.Rule == RuleGrant:
		return Hidden
	case d.Refusal != nil:
		return Refused
	case d.Approval != "":
		return NeedsApproval
	case len(d.Undecided) > 0:
		return Depends
	}
	return Allowed
}

// requireApproval adds the rules that ask for approval, and passes over "".
func (d *Decision) requireApproval(rules ...string) {
	for _, rule := range rules {
		if rule != "" {
			d.Approval, d.Approvals = cmp.Or(d.Approval, rule), append(d.Approvals, rule)
		}
	}
}

// HeldBy returns all that asks for approval, and all that might.
func (d *Decision) HeldBy() []string { return slices.Concat(d.Approvals, d.Undecided) }

// RuleLevel is the rule of a call that its tenant's approval level holds.
const RuleLevel = "tenant.require_approval"

// checkedEffect is the effect that approval levels and rules go by.
func (d *Decision) checkedEffect() config.Effect {
	if !d.DeclaredRead && severity(d.Effect) == 0 {
		return config.EffectWrite
	}
	return d.Effect
}

// RuleGrant is the rule of a call to something that the caller does not see.
const RuleGrant = "tenant.grant"

// RuleAllowInput is the rule of a call whose server asked what could not be asked. Its refusal may quote the server.
const RuleAllowInput = "server.allow_input"

// notVisible refuses a call that Sees should have stopped.
func notVisible() Decision {
	return Decision{Effect: config.EffectWrite, Refusal: refusal.New(refusal.PolicyDenied, RuleGrant,
		"Nothing of that name is available to you. List what is, and choose from that.")}
}

// Decide judges a call of a tool.
func (a Access) Decide(call Call) Decision {
	t := a.find(call.Server, call.Tool)
	if t == nil {
		return notVisible()
	}
	required := a.requirementsOf(t)
	d := a.baseDecision(call, t, required)
	if d.Refusal = a.checkCaller(t, required); d.Refusal != nil {
		return d
	}
	if d.Refusal = a.checkTargets(&d, t, call.Arguments, call.Unknown); d.Refusal != nil {
		return d
	}
	arguments, unknown := checkPaths(&d, call, t)
	if d.Refusal == nil && len(a.policy.view.Rules) > 0 {
		a.applyRules(&d, toolRequest(call.Server, t, arguments, unknown))
	}
	if d.Refusal == nil && carriesData(&d, t) {
		a.contain(&d, func() (*Hold, bool) { return a.holdOf(&d, t, call) })
	}
	return d
}

// baseDecision returns the part of a decision that does not depend on the arguments.
func (a Access) baseDecision(call Call, t *tool, required requirements) Decision {
	d := Decision{Effect: config.EffectRead, Source: SourceReadOnlyTools, DeclaredRead: required.declaredRead}
	if !t.declaredRead {
		d.Effect, d.Source = Classify(call.Server, t.name, call.Annotations)
	}
	if severity(required.effect) > severity(d.Effect) {
		d.Effect, d.Source = required.effect, SourceSkill
	}
	d.requireApproval(a.tenantApproval(d.checkedEffect()), required.approval)
	d.Timeout = shorter(cmp.Or(t.Timeout, call.Server.Timeout).Std(), required.timeout)
	if t.RateLimit.Calls > 0 {
		required.limits = append(required.limits, a.limit(t.RateLimit, "tool#"+t.public, "tool.rate_limit", "this tool"))
	}
	d.Limits = a.withCallerLimits(required.limits)
	return d
}

func (a Access) tenantApproval(effect config.Effect) string {
	threshold := 0 // "all", and any level that is not known
	switch a.grant.RequireApproval {
	case config.ApproveNone:
		return ""
	case config.ApproveDestructive:
		threshold = severity(config.EffectDestructive)
	case config.ApproveWrite:
		threshold = severity(config.EffectWrite)
	}
	if severity(effect) >= threshold {
		return RuleLevel
	}
	return ""
}

// withCallerLimits returns the person's limit, the agent's, which all who have it as a profile share, the tool's,
// which its whole tenant shares, and the tenant's: narrowest first.
func (a Access) withCallerLimits(ofTool []rate.Limit) (limits []rate.Limit) {
	if a.grant.PersonRateLimit.Calls > 0 && a.caller.Subject != "" {
		person := wire.Digest([]byte(config.PersonID(a.caller.Issuer, a.caller.Subject))) // A subject can outgrow a key.
		limits = append(limits, a.limit(a.grant.PersonRateLimit, "person#"+person, "tenant.person_rate_limit", "each person"))
	}
	if agent := a.policy.view.Agent(a.caller.Agent); agent != nil && agent.RateLimit.Calls > 0 {
		limits = append(limits, a.limit(agent.RateLimit, "agent#"+a.caller.AgentID(), "agent.rate_limit", "this agent"))
	}
	limits = append(limits, ofTool...)
	if a.grant.RateLimit.Calls > 0 {
		limits = append(limits, a.limit(a.grant.RateLimit, "all", "tenant.rate_limit", "this tenant"))
	}
	return limits
}

func (a Access) limit(limit config.RateLimit, key, rule, of string) rate.Limit {
	return rate.Limit{Key: a.caller.TenantID() + "#" + key, Rule: rule, Of: of, Calls: limit.Calls, Per: limit.Period()}
}

func (a Access) checkCaller(t *tool, required requirements) *refusal.Error {
	if a.readOnly && !required.declaredRead {
		if a.caller.ReadOnly {
			return refusal.New(refusal.ReadOnly, "agent.read_only",
				"This agent is read-only, and %s is not declared read-only. Use a tool from your list, or tell the user that this needs an agent that may write.", t.public)
		}
		return refusal.New(refusal.ReadOnly, "request.read_only",
			"This request is read-only, and %s is not declared read-only. Use a tool from your list, or tell the user that this needs a connection that may write.", t.public)
	}
	missing := a.missingScopes(required.scopes)
	if len(missing) == 0 {
		return nil
	}
	cause := "tool.scopes"
	if len(a.missingScopes(t.Scopes)) == 0 {
		cause = "skill.scopes"
	}
	refused := refusal.New(refusal.ScopeMissing, cause,
		"%s needs scopes that you lack: %s. Repeating the call will not help; ask the user or an operator for them.", t.public, strings.Join(missing, ", "))
	refused.Scopes = missing
	return refused
}

const ruleTargets = "tenant.target_scope"

func (a Access) checkTargets(d *Decision, t *tool, arguments jsontext.Value, unknown Unknown) *refusal.Error {
	if len(t.Targets) == 0 {
		return nil
	}
	if len(a.grant.TargetScope) == 0 {
		return refusal.New(refusal.OutOfScope, ruleTargets,
			"%s aims at a host, and no host is in scope for you. Ask an operator to set your tenant's target_scope.", t.public)
	}
	if unknown.anyAt(arguments, t.Targets) {
		d.Undecided = append(d.Undecided, ruleTargets)
		return nil
	}
	var err error
	if d.Targets, err = a.grant.scope.Check(arguments, t.Targets); err != nil {
		return refusal.New(refusal.OutOfScope, ruleTargets,
			"The call was not sent: %v. Name a target in scope as a plain URL, host or address, or ask an operator to widen the scope. In scope: %s.",
			err, joinFirst(a.grant.TargetScope, 10))
	}
	return nil
}

func joinFirst(entries []string, limit int) string {
	if len(entries) > limit {
		return strings.Join(entries[:limit], ", ") + " and more"
	}
	return strings.Join(entries, ", ")
}

// checkPaths refuses a path that leaves the sandbox, and returns the arguments
// as rules should see them, with each path normalized.
func checkPaths(d *Decision, call Call, t *tool) (jsontext.Value, Unknown) {
	unknown := call.Unknown
	if len(t.Paths) == 0 || call.Server.Sandbox.Root == "" {
		return call.Arguments, unknown
	}
	if unknown.anyAt(call.Arguments, t.Paths) {
		d.Undecided = append(d.Undecided, sandbox.RulePaths)
		return nil, AllUnknown
	}
	arguments, err := sandbox.NormalizePaths(call.Server, call.Arguments, t.Paths)
	d.Refusal, _ = errors.AsType[*refusal.Error](err)
	return arguments, unknown
}
