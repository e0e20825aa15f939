package step

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
)

// Input returns a workflow's valid input with the defaults of its schema.
func Input(w *config.Workflow, given jsontext.Value) jsontext.Value {
	if !bytes.Contains(w.InputSchema, []byte(`"default"`)) {
		return given
	}
	compiled, err := schema.Compile(w.InputSchema)
	if err != nil {
		return given // The judge refuses such a workflow.
	}
	return compiled.WithDefaults(given)
}

var placeholder = wire.Quote(redact.Marker)

// Foresee is Arguments for a step that is yet to come, when next is the first that has not run. What is
// not known stands as redact.Marker, as it may in the input. A nil input is any that fits the workflow's schema.
// The arguments are nil if not even their names are known.
func (v Values) Foresee(w *config.Workflow, next int, step *config.Step, input jsontext.Value, limits config.Limits) (jsontext.Value, *refusal.Error) {
	assumed := Values{}
	maps.Copy(assumed, v)
	for _, path := range placeholders(step.Arguments) {
		var unknown bool
		switch {
		case path[0] != "input":
			unknown = slices.ContainsFunc(w.Steps[next:], func(s config.Step) bool { return s.ID == path[1] })
		case input != nil && !isMasked(input, path[1:]):
		case len(path) == 1, input != nil && descend(input, path[1:]) != nil, len(path) == 2 && isRequired(w, path[1]):
			unknown = true
		default:
			return nil, nil // It may be absent, and its member left out.
		}
		if unknown {
			assumed[strings.Join(path, ".")] = placeholder
		}
	}
	return assumed.Arguments(step, input, limits)
}

// isMasked reports whether a path leads to, or through, a placeholder.
func isMasked(input jsontext.Value, path []string) bool {
	for end := range len(path) + 1 {
		if bytes.Equal(descend(input, path[:end]), placeholder) {
			return true
		}
	}
	return false
}

func isRequired(w *config.Workflow, name string) bool {
	var top struct {
		Required []string `json:"required"`
	}
	return wire.Unmarshal(w.Schema(), &top) == nil && slices.Contains(top.Required, name)
}

// maxPreview bounds what is filled into one step that is only shown.
const maxPreview = 4 << 10

// Preview returns a workflow for a person to read, with the input and the results so far in place of their placeholders.
func (v Values) Preview(w *config.Workflow, input jsontext.Value) *config.Workflow {
	shown := *w
	shown.Steps = slices.Clone(w.Steps)
	for i, step := range w.Steps {
		known := Values{}
		for _, path := range placeholders(step.Arguments) {
			name := strings.Join(path, ".")
			if known[name] = v.lookUp(path, input); known[name] == nil && path[0] != "input" {
				known[name] = wire.Quote("{{" + name + "}}")
			}
		}
		if step.Arguments == nil || known.size(step.Arguments, input) > maxPreview {
			continue
		}
		if filled, err := known.fill(step.Arguments, input); err == nil {
			shown.Steps[i].Arguments = filled
		}
	}
	return &shown
}
