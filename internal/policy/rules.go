package policy

import (
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/config/rule"
	"mcpgate/internal/mcp/refusal"
)

// A compiledRule that did not parse keeps its error, and refuses every call.
type compiledRule struct {
	config.Rule
	cedar *rule.Rule
	err   error
}

func compileRules(view *config.View) []compiledRule {
	rules := make([]compiledRule, len(view.Rules))
	for i, r := range view.Rules {
		rules[i].Rule = r
		rules[i].cedar, rules[i].err = rule.Parse(r.Cedar)
	}
	return rules
}

// A RuleUse is the arguments that one policy of a rule reads.
type RuleUse struct {
	Rule      string
	Arguments []string // as dotted paths
	IsShared  bool     // the policy names other tools too
}

// ArgumentsInRules returns the uses of the policies that name a tool, by its public name or its server's own.
func (p *Policy) ArgumentsInRules(server, name string) (uses []RuleUse) {
	for _, r := range p.rules() {
		if r.err != nil {
			continue
		}
		for _, use := range r.cedar.Uses() {
			if len(use.Arguments) == 0 {
				continue
			}
			byOwnName := slices.Contains(use.Names, name) && (use.Servers == nil || slices.Contains(use.Servers, server))
			if byOwnName || slices.Contains(use.Tools, p.view.PublicName(server, name)) {
				uses = append(uses, RuleUse{r.ID, use.Arguments, len(use.Tools)+len(use.Names) > 1})
			}
		}
	}
	return uses
}

// SinglesOut reports whether a rule may treat an agent unlike another with the same entry.
func (p *Policy) SinglesOut(agent string) bool {
	return slices.ContainsFunc(p.rules(), func(r compiledRule) bool {
		return r.err == nil && (r.cedar.IsPersonal() || slices.Contains(r.cedar.Entities(), rule.Entity{Type: rule.TypeAgent, ID: agent}))
	})
}

func (r *compiledRule) matches(request *rule.Request) (bool, error) {
	if r.err != nil {
		return false, r.err
	}
	return r.cedar.Matches(request)
}

// turnsOn says what it takes to tell whether the rule matches.
func (r *compiledRule) turnsOn() string {
	if r.cedar.ReadsMark() {
		return "depending on the caller's mark or the arguments"
	}
	return "for some arguments"
}

func toolRequest(server *config.Server, t *tool, arguments jsontext.Value, unknown Unknown) *rule.Request {
	return &rule.Request{
		Action: rule.ActionCall, Resource: rule.Entity{Type: rule.TypeTool, ID: t.public},
		Server: server.ID, Name: t.name, Arguments: arguments, Unknown: unknown,
	}
}

// withCaller adds the caller and the effect to a request.
func (a Access) withCaller(request *rule.Request, d *Decision) *rule.Request {
	request.Tenant, request.Agent, request.Person = a.caller.Tenant, a.caller.Agent, a.caller.Person
	request.Issuer, request.Subject, request.Scopes = a.caller.Issuer, a.caller.Subject, a.caller.Scopes
	if request.Groups = a.caller.Groups; a.recalled {
		request.MayBeIn = a.mayBeIn
	} else if a.caller.GroupsUnknown {
		request.MayBeIn = func(string) bool { return true }
	}
	request.Effect, request.Marked = string(d.checkedEffect()), a.knownMark()
	return request
}

// WithUnknownScopes returns the access of a token that may have had any scope. No rule that reads them is taken to match.
func (a Access) WithUnknownScopes() Access {
	a.caller.Scopes, a.scopesUnknown = a.policy.Scopes(), true
	return a
}

// applyRules evaluates every rule, since one that forbids outweighs one that asks for approval.
func (a Access) applyRules(d *Decision, request *rule.Request) {
	a.withCaller(request, d)
	rules := a.policy.rules()
	for i := range rules {
		r := &rules[i]
		switch matched, err := r.matches(request); {
		case a.scopesUnknown && r.err == nil && r.cedar.ReadsScopes() && (matched || err != nil):
			d.Undecided = append(d.Undecided, "rule:"+r.ID)
		case errors.Is(err, rule.ErrUnknownGroup) && !a.recalled:
			d.Refusal = refusal.New(refusal.PolicyDenied, "rule:"+r.ID,
				"The rule %s turns on the user's groups, which neither this token nor its issuer tells, so the call was not sent. Tell the user to sign in for a token that has them.", r.ID)
			return
		case errors.Is(err, rule.ErrUnknownGroup):
			d.Undecided = append(d.Undecided, CheckGroups)
		case errors.Is(err, rule.ErrUnknown):
			d.Undecided = append(d.Undecided, "rule:"+r.ID)
		case err != nil:
			d.Refusal = r.errorRefusal(err)
			return
		case matched && r.Action == config.RuleRequireApproval:
			d.requireApproval("rule:" + r.ID)
		case matched:
			d.Refusal = r.forbiddenRefusal()
			return
		}
	}
}

func (r *compiledRule) forbiddenRefusal() *refusal.Error {
	reason := "."
	if message := strings.TrimSpace(r.Message); message != "" {
		reason = ": " + strings.TrimSuffix(message, ".") + "."
	}
	return refusal.New(refusal.PolicyDenied, "rule:"+r.ID,
		"The rule %s forbids this call%s Do not repeat it or work around it; tell the user.", r.ID, reason)
}

func (r *compiledRule) errorRefusal(err error) *refusal.Error {
	refused := refusal.New(refusal.PolicyDenied, "rule:"+r.ID,
		"The rule %s could not be checked, so the call was not sent: %v. Correct the arguments, or ask an operator to correct the rule.", r.ID, err)
	if r.err != nil { // Its error quotes the rule, which is not the caller's to read.
		refused.Message = "The rule " + r.ID + " is faulty, so no call can be sent. Ask an operator to correct it."
	}
	refused.Cause = err
	return refused
}
