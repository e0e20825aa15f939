// Package step makes the arguments of a workflow's steps from its input and the earlier results. It does no I/O.
package step

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
)

// Values holds the parts of earlier results that later steps refer to, by placeholder.
// Only these are stored, since whole results can be large.
type Values map[string]jsontext.Value

// A Result is what a step's call returned.
type Result struct {
	Members wire.Object
	Text    string // of its content
}

// Keep notes what the later steps want of one step's result, and reports whether they want anything.
func (v Values) Keep(later []config.Step, stepID string, result Result) (wanted bool) {
	for _, step := range later {
		for _, path := range placeholders(step.Arguments) {
			if len(path) >= 2 && path[0] == "steps" && path[1] == stepID {
				wanted = true
				if value := result.at(path[2:]); value != nil {
					v[strings.Join(path, ".")] = value
				}
			}
		}
	}
	return wanted
}

// HasFrom reports whether anything of a step's result is kept.
func (v Values) HasFrom(stepID string) bool {
	for placeholder := range v {
		if strings.HasPrefix(placeholder+".", "steps."+stepID+".") {
			return true
		}
	}
	return false
}

// placeholders returns the path of each placeholder in a step's arguments.
func placeholders(arguments jsontext.Value) (paths [][]string) {
	wire.MapStrings(arguments, func(text string) string {
		template, _ := config.ParseTemplate(text)
		for _, part := range template {
			if part.Path != nil {
				paths = append(paths, part.Path)
			}
		}
		return text
	})
	return paths
}

// at looks a path up in the structured content, then in the text read as JSON,
// then in the result itself. "text" is the text, unless one of those has such a field.
func (r Result) at(path []string) jsontext.Value {
	roots := []jsontext.Value{r.Members.Get("structuredContent")}
	if text := jsontext.Value(strings.TrimSpace(r.Text)); text.IsValid() {
		roots = append(roots, text)
	}
	if len(path) == 0 {
		roots = append(roots, wire.Quote(r.Text))
	}
	for _, root := range append(roots, r.Members.With("text", wire.Quote(r.Text)).JSON()) {
		if value := descend(root, path); value != nil {
			return value
		}
	}
	return nil
}

func descend(value jsontext.Value, path []string) jsontext.Value {
	if len(path) == 0 {
		return value
	}
	node, _ := wire.ParseNode(value)
	for _, name := range path {
		if index, err := strconv.Atoi(name); err == nil && node.Kind() == '[' {
			node = node.Item(index)
		} else {
			node = node.Get(name)
		}
	}
	return node.Raw()
}

func (v Values) lookUp(path []string, input jsontext.Value) jsontext.Value {
	if value, ok := v[strings.Join(path, ".")]; ok || path[0] != "input" {
		return value
	}
	return descend(input, path[1:])
}

// Arguments returns those of a step, or why they cannot be made.
func (v Values) Arguments(step *config.Step, input jsontext.Value, limits config.Limits) (jsontext.Value, *refusal.Error) {
	if size := v.size(step.Arguments, input); size > limits.RequestBytes {
		return nil, refusal.New(refusal.TooLarge, "limits.request_bytes", "Its arguments would hold %d bytes, and a request may have %d.", size, limits.RequestBytes)
	}
	arguments, err := v.fill(step.Arguments, input)
	if err == nil && !wire.IsStrict(arguments, limits.JSONDepth) { // An earlier result has not had a request's strict parse.
		err = errors.New("they would repeat a name, or be nested too deeply")
	}
	if err != nil {
		return nil, refusal.New(refusal.InvalidArguments, "workflow.arguments", "Its arguments could not be made: %v.", err)
	}
	return arguments, nil
}

// size returns the length of all that fill would put in, which may be the input many times over.
func (v Values) size(arguments, input jsontext.Value) (size int) {
	for _, path := range placeholders(arguments) {
		size += len(v.lookUp(path, input))
	}
	return size
}

// errOptional marks a placeholder for an input that was not given.
var errOptional = errors.New("was not given")

// fill returns a step's arguments with their placeholders filled in. A string
// that is one placeholder takes the value's own type, and a member that is one
// placeholder for an input that was not given is left out.
func (v Values) fill(template, input jsontext.Value) (jsontext.Value, error) {
	switch template.Kind() {
	case 0:
		return jsontext.Value("{}"), nil
	case '{':
		members, err := wire.ParseObject(template)
		filled := wire.Object{}
		for _, member := range members {
			leaf := member.Value.Kind() == '"'
			member.Value, err = v.fill(member.Value, input)
			if leaf && errors.Is(err, errOptional) {
				err = nil
				continue
			}
			if err != nil {
				break
			}
			filled = append(filled, member)
		}
		return filled.JSON(), err
	case '[':
		elements, err := wire.ParseArray(template)
		for i := 0; err == nil && i < len(elements); i++ {
			elements[i], err = v.fill(elements[i], input)
		}
		return wire.Array(elements), err
	case '"':
		return v.fillString(template, input)
	}
	return template, nil
}

func (v Values) fillString(quoted, input jsontext.Value) (jsontext.Value, error) {
	text, _ := wire.Unquote(quoted)
	template, err := config.ParseTemplate(text)
	if err != nil {
		return nil, err
	}
	if path := template.Whole(); path != nil {
		if value := v.lookUp(path, input); value != nil {
			return value, nil
		}
		if path[0] == "input" {
			return nil, fmt.Errorf("%s %w", strings.Join(path, "."), errOptional)
		}
	}
	text, err = template.Render(func(path []string) (string, error) {
		value := v.lookUp(path, input)
		if value == nil {
			return "", fmt.Errorf("there is no %s", strings.Join(path, "."))
		}
		if text, ok := wire.Unquote(value); ok {
			return text, nil
		}
		return string(value), nil
	})
	return wire.Quote(text), err
}
