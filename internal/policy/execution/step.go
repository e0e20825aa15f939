package execution

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// A StepState says what became of a step.
type StepState string

// The states of a step.
const (
	StepToCome  StepState = "to_come"
	StepCurrent StepState = "current" // never stored: the one that an unfinished execution is at
	StepRan     StepState = "ran"
	StepFailed  StepState = "failed" // a write that the server answered with an error
	StepLost    StepState = "lost"   // a write that got no answer
)

// A Step is one of the steps that an execution began with.
type Step struct {
	ID    string    `json:"id"`
	Tool  string    `json:"tool"`
	State StepState `json:"state"`
	// Writes means that it was no declared read when it was last tried.
	Writes bool `json:"writes,omitzero"`
	// Arguments are the definition's, and in a request for approval have what is known filled in. Very long ones are left out.
	Arguments jsontext.Value `json:"arguments,omitzero"`
	// ResolvedBy is the operator who said whether the step took effect.
	ResolvedBy string `json:"resolved_by,omitzero"`
}

// InDoubt reports whether the step was sent, and may or may not have taken effect.
func (s Step) InDoubt() bool { return s.State == StepFailed || s.State == StepLost }

func (s Step) wrote() bool { return s.Writes && (s.State == StepRan || s.InDoubt()) }

// Pin identifies a workflow's steps, however their arguments are spelled.
func Pin(flow *config.Workflow) string {
	steps := slices.Clone(flow.Steps)
	for i := range steps {
		if steps[i].Arguments == nil {
			steps[i].Arguments = jsontext.Value("{}")
		}
	}
	return Digest(wire.MustMarshal(steps))
}

// Digest is the same for the same JSON, whatever its key order, white space or escapes.
func Digest(value jsontext.Value) string {
	if canonical, err := wire.Canonical(value); err == nil {
		value = canonical
	}
	return wire.Digest(value)
}

// maxArguments bounds the arguments that are kept of all steps together, which are only ever shown.
const maxArguments = 32 << 10

// Outline returns a workflow's steps before any has run.
func Outline(flow *config.Workflow) []Step {
	steps, room := make([]Step, len(flow.Steps)), maxArguments
	for i, step := range flow.Steps {
		steps[i] = Step{ID: step.ID, Tool: step.Tool, State: StepToCome}
		if len(step.Arguments) <= room {
			steps[i].Arguments, room = step.Arguments, room-len(step.Arguments)
		}
	}
	return steps
}

// WithoutArguments returns steps with nothing in them that may be secret.
func WithoutArguments(steps []Step) []Step {
	steps = slices.Clone(steps)
	for i := range steps {
		steps[i].Arguments = nil
	}
	return steps
}

// Progress returns the steps for a person to read, with the arguments of outline, which may be nil.
func (e *Execution) Progress(outline []Step) []Step {
	steps := slices.Clone(e.Steps)
	for i := range min(len(steps), len(outline)) {
		steps[i].Arguments = outline[i].Arguments
	}
	if e.State.Unfinished() && e.Next < len(steps) && steps[e.Next].State == StepToCome {
		steps[e.Next].State = StepCurrent
	}
	return steps
}

// At returns step Next, or the zero Step if all have run.
func (e *Execution) At() Step {
	if e.Next == len(e.Steps) {
		return Step{}
	}
	return e.Steps[e.Next]
}

// Ran returns the ids of the steps that succeeded.
func (e *Execution) Ran() []string {
	ran := []string{}
	for _, step := range e.Steps[:e.Next] {
		ran = append(ran, step.ID)
	}
	return ran
}
