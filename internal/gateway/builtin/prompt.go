package builtin

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
)

// Prompts returns the caller's own prompts.
func (s Set) Prompts() (items []Item) {
	for _, p := range s.Access.OwnPrompts() {
		name, _ := s.View.OwnName(p.Public)
		items = append(items, Item{Public: p.Public, Name: name, Handler: prompt(p).render, Definition: wire.MustMarshal(struct {
			Name        string                  `json:"name"`
			Description string                  `json:"description,omitzero"`
			Arguments   []config.PromptArgument `json:"arguments,omitempty"`
		}{p.Public, p.Description, p.Arguments})})
	}
	return items
}

type prompt policy.OwnPrompt

// maxPromptArguments bounds what is filled into a prompt, whose template may repeat an argument.
const maxPromptArguments = 4 << 20

var errPromptTooLarge = wire.Errorf(wire.CodeInvalidParams, "The arguments would add more than %d MiB to the prompt.", maxPromptArguments>>20)

func (p prompt) render(_ context.Context, arguments jsontext.Value) (wire.Object, error) {
	var given map[string]string
	if wire.Unmarshal(arguments, &given) != nil {
		return nil, wire.Errorf(wire.CodeInvalidParams, "The arguments of a prompt must be strings.")
	}
	for _, argument := range p.Arguments {
		if _, ok := given[argument.Name]; argument.Required && !ok {
			return nil, wire.Errorf(wire.CodeInvalidParams, "The prompt %s needs the argument %q.", p.Public, argument.Name)
		}
	}
	text := p.Template
	if !p.IsLiteral {
		template, err := config.ParseTemplate(text)
		if err != nil {
			return nil, wire.Errorf(wire.CodeInternal, "The prompt %s cannot be read: %v", p.Public, err)
		}
		filled := 0
		text, err = template.Render(func(path []string) (string, error) {
			if filled += len(given[path[0]]); filled > maxPromptArguments {
				return "", errPromptTooLarge
			}
			return given[path[0]], nil
		})
		if err != nil {
			return nil, err
		}
	}
	result := wire.Object{{Name: "messages", Value: wire.Array([]jsontext.Value{content.UserMessage(text)})}}
	if p.Description != "" {
		result = result.With("description", wire.Quote(p.Description))
	}
	return result, nil
}

// NoCompletions answers completion/complete for a prompt or resource that has no suggestions.
func NoCompletions(context.Context, jsontext.Value) (wire.Object, error) {
	return wire.Object{{Name: "completion", Value: jsontext.Value(`{"values":[]}`)}}, nil
}
