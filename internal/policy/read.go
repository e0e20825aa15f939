package policy

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/config/rule"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
)

// DecideRead judges prompts/get, resources/read or completion/complete, which are
// declared reads. name is the upstream's own name for the prompt, or the URI or URI template.
func (a Access) DecideRead(server *config.Server, method, name string, arguments jsontext.Value) Decision {
	return a.decideRead(server, method, name, arguments, nil)
}

func (a Access) decideRead(server *config.Server, method, name string, arguments jsontext.Value, unknown unknownFunc) Decision {
	request := rule.Request{Name: name, Arguments: arguments, Unknown: unknown}
	switch {
	case (method == wire.MethodGetPrompt || method == wire.MethodComplete) && a.SeesPrompt(server, name):
		request.Action, request.Resource = rule.ActionGetPrompt, rule.Entity{Type: rule.TypePrompt, ID: a.policy.view.PublicName(server.ID, name)}
	case (method == wire.MethodReadResource || method == wire.MethodComplete) && a.SeesResource(server, name):
		request.Action, request.Resource = rule.ActionReadResource, rule.Entity{Type: rule.TypeResource, ID: name}
	default:
		return notVisible()
	}
	if request.Server = server.ID; method == wire.MethodComplete {
		request.Action = rule.ActionComplete
	}
	d := Decision{
		Effect: config.EffectRead, DeclaredRead: true, Timeout: server.Timeout.Std(),
		Approval: a.tenantApproval(config.EffectRead), Limits: a.withCallerLimits(nil),
	}
	a.applyRules(&d, &request)
	if method == wire.MethodComplete && d.Approval != "" {
		// Nobody can approve each keystroke, and a completion reveals what a read would.
		d.Refusal = cmp.Or(d.Refusal, refusal.New(refusal.PolicyDenied, d.Approval,
			"Completions are not available where reading needs approval. Give the value in full."))
		d.Approval = ""
	}
	return d
}

// DecideWorkflow judges the start of a workflow by what skills say of the workflow
// itself: scopes, approval, rate limits and a timeout, which is zero if none is set.
// Each step is then judged by Decide.
func (a Access) DecideWorkflow(w *config.Workflow) Decision {
	if !a.SeesWorkflow(w) {
		return notVisible()
	}
	self := a.workflowTool(w)
	required := a.requirementsOf(self)
	d := Decision{
		Effect: cmp.Or(required.effect, config.EffectRead), DeclaredRead: required.declaredRead,
		Refusal: a.checkCaller(self, required), Approval: required.approval, Limits: required.limits, Timeout: required.timeout,
	}
	if !d.DeclaredRead {
		d.Approval = cmp.Or(d.Approval, a.tenantApproval(d.Effect))
	}
	// A workflow that is sure to be refused halfway should not start.
	for _, step := range w.Steps {
		t := a.find(a.policy.view.FindTool(step.Tool))
		d.Refusal = cmp.Or(d.Refusal, a.checkCaller(t, a.requirementsOf(t)))
	}
	return d
}
