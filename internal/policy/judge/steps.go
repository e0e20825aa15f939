package judge

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/step"
)

// A StepRuling is how one step of a workflow would fare.
type StepRuling struct {
	Step      *config.Step
	Target    Target
	Decision  policy.Decision
	Arguments jsontext.Value // nil unless all of them are known
	Err       error          // what would stop it; with ErrWithdrawn, Decision still holds policy's
}

// Steps judges a workflow's steps from next on, as far as its input and the results so far decide them.
// The input may have redact.Marker for what is not known. Nil stands for any that fits the workflow's schema.
func (j Judge) Steps(ctx context.Context, w *config.Workflow, next int, input jsontext.Value, values step.Values) []StepRuling {
	j.Access, j.Broker = j.Access.InWorkflow(w), false // The steps are an operator's choice, and not a model's.
	rulings := make([]StepRuling, len(w.Steps)-next)
	for i := range rulings {
		r := &rulings[i]
		r.Step = &w.Steps[next+i]
		arguments, refused := values.Foresee(w, next, r.Step, input, j.view().Settings.Limits)
		call := Call{Arguments: arguments, Unknown: policy.Masked}
		if arguments == nil {
			call.Unknown = policy.AllUnknown
		}
		var ruling Ruling
		if r.Target, ruling, r.Err = j.try(ctx, Tool, r.Step.Tool, call); r.Err == nil && refused != nil {
			r.Err = refused
		}
		if r.Decision = ruling.Decision; !call.Unknown(arguments) {
			if r.Arguments = arguments; ruling.Corrected != nil {
				r.Arguments = ruling.Corrected
			}
		}
		if r.Target.IsUntrusted() {
			j.Access = j.Access.WithMark(policy.Marked)
		}
	}
	return rulings
}

// Try is Resolve and Decide, for a call that is not being made.
func (j Judge) Try(ctx context.Context, kind Kind, name string, call Call) (Target, policy.Decision, error) {
	t, r, err := j.try(ctx, kind, name, call)
	return t, r.Decision, err
}

func (j Judge) try(ctx context.Context, kind Kind, name string, call Call) (Target, Ruling, error) {
	t, err := j.Resolve(ctx, kind, name)
	return j.decideResolved(ctx, t, err, call)
}

func (j Judge) decideResolved(ctx context.Context, t Target, err error, call Call) (Target, Ruling, error) {
	if stopped, _ := outcomeOf(policy.Decision{}, err); j.compares && stopped.verdict == policy.Refused {
		t, err = assumeServed(t)
	}
	if err != nil && !errors.Is(err, ErrWithdrawn) {
		return t, Ruling{}, err
	}
	r, refused := j.Decide(ctx, t, call)
	if j.compares {
		r.Decision.Undecided = slices.DeleteFunc(r.Decision.Undecided, func(check string) bool { return check == checkCatalog })
	}
	return t, r, cmp.Or(refused, err)
}

// assumeServed takes the definition that is stored, if there is one. Only a guard still withholds it, since that is the configuration's doing.
func assumeServed(t Target) (Target, error) {
	if t.Kind != Tool || t.Catalog == nil || t.Catalog.Tool(t.Name) == nil || t.Catalog.Tool(t.Name).Invalid != "" {
		return t, nil
	}
	if t.Tool = t.Catalog.Tool(t.Name).For(t.Server); Unguarded(t.Server, t.Tool) != "" {
		return t, &NotFoundError{t.Kind, t.Public, ruleGuard}
	}
	return t, nil
}
