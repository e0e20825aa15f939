package builtin

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/wire"
)

// Prompts returns mcpgate__system, the agent's system prompt, and mcpgate__<skill>__<name> for each prompt of a skill.
func (s Set) Prompts() (items []Item) {
	if agent := s.View.Agent(s.Caller.Agent); agent != nil && agent.SystemPrompt != "" {
		system := config.Prompt{Description: "The system prompt of the agent " + agent.ID + ".", Template: agent.SystemPrompt}
		items = append(items, s.promptItem("system", prompt{Prompt: system, literal: true}))
	}
	for _, skill := range s.Access.Skills() {
		for _, p := range skill.Prompts {
			items = append(items, s.promptItem(skill.ID+s.View.Settings.ToolSeparator+p.Name, prompt{Prompt: p}))
		}
	}
	return items
}

type prompt struct {
	config.Prompt
	public  string
	literal bool // the text has no placeholders
}

func (s Set) promptItem(name string, p prompt) Item {
	p.public = s.View.PublicName(config.Self, name)
	name, _ = Name(s.View, p.public) // A long one is recorded as it is served, shortened.
	return Item{Public: p.public, Name: name, Handler: p.render, Definition: wire.MustMarshal(struct {
		Name        string                  `json:"name"`
		Description string                  `json:"description,omitzero"`
		Arguments   []config.PromptArgument `json:"arguments,omitempty"`
	}{p.public, p.Description, p.Arguments})}
}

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
			return nil, wire.Errorf(wire.CodeInvalidParams, "The prompt %s needs the argument %q.", p.public, argument.Name)
		}
	}
	text := p.Template
	if !p.literal {
		template, err := config.ParseTemplate(text)
		if err != nil {
			return nil, wire.Errorf(wire.CodeInternal, "The prompt %s cannot be read: %v", p.public, err)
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
