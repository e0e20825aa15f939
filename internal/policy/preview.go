package policy

import (
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/config/rule"
)

// A Need is how often the calls of a tool wait for approval. A greater Need is a stronger one.
type Need int

// The needs. Sometimes means that it depends on the arguments, or on what the caller has read.
const (
	Never Need = iota
	Sometimes
	Always
)

// Preview returns a tool's effect for this caller and its need of approval, before the arguments are known.
func (a Access) Preview(server *config.Server, name string, annotations jsontext.Value) (config.Effect, Need) {
	t := a.find(server, name)
	if t == nil {
		return config.EffectWrite, Never
	}
	d := a.baseDecision(Call{Server: server, Tool: name, Annotations: annotations}, t, a.requirementsOf(t))
	if d.Approval != "" {
		return d.Effect, Always
	}
	need := Never
	if a.grant.AfterUntrusted == config.ContainRequireApproval && (carriesData(&d, t) || server.AllowSampling) {
		need = Sometimes
	}
	request := a.withCaller(toolRequest(server, t, nil, AllUnknown), &d)
	for _, r := range a.policy.rules() {
		if r.Action != config.RuleRequireApproval {
			continue
		}
		if matched, err := r.matches(request); matched && err == nil {
			return d.Effect, Always
		} else if errors.Is(err, rule.ErrUnknown) {
			need = Sometimes
		}
	}
	return d.Effect, need
}

// MoreSevere returns the effect that can do more.
func MoreSevere(a, b config.Effect) config.Effect {
	if severity(b) > severity(a) {
		return b
	}
	return a
}
