package gateway

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
)

// An ownPrompt is a skill's prompt or the agent's system prompt.
type ownPrompt struct {
	public string
	config.Prompt
	literal bool // the text has no placeholders
}

// ownPrompts returns the caller's: mcpgate__system, and mcpgate__<skill>__<name>.
func (r *Request) ownPrompts(access policy.Access) (prompts []ownPrompt) {
	view := r.Snapshot.View
	if agent := view.Agent(r.Caller.Agent); agent != nil && agent.SystemPrompt != "" {
		system := config.Prompt{Name: "system", Description: "The system prompt of the agent " + agent.ID + ".", Template: agent.SystemPrompt}
		prompts = append(prompts, ownPrompt{view.PublicName(config.Self, system.Name), system, true})
	}
	for _, skill := range access.Skills() {
		for _, prompt := range skill.Prompts {
			name := skill.ID + view.Settings.ToolSeparator + prompt.Name
			prompts = append(prompts, ownPrompt{view.PublicName(config.Self, name), prompt, false})
		}
	}
	return prompts
}

func (l lister) ownPromptEntries() (entries []Entry) {
	for _, prompt := range l.ownPrompts(l.access) {
		entries = append(entries, Entry{Server: config.Self, Name: prompt.Name, Definition: wire.MustMarshal(struct {
			Name        string                  `json:"name"`
			Description string                  `json:"description,omitzero"`
			Arguments   []config.PromptArgument `json:"arguments,omitempty"`
		}{prompt.public, prompt.Description, prompt.Arguments})})
	}
	return entries
}

func (c *call) resolveOwnPrompt(public string) error {
	prompts := c.ownPrompts(c.access)
	at := slices.IndexFunc(prompts, func(p ownPrompt) bool { return p.public == public })
	if at < 0 {
		return c.unknown("prompt", public, "allowlist")
	}
	c.name, _ = c.ownName(public)
	c.own = func(context.Context) (*Answer, error) { return c.renderPrompt(prompts[at]) }
	return nil
}

func (c *call) renderPrompt(prompt ownPrompt) (*Answer, error) {
	var given map[string]string
	if wire.Unmarshal(c.arguments, &given) != nil {
		return nil, wire.Errorf(wire.CodeInvalidParams, "The arguments of a prompt must be strings.")
	}
	for _, argument := range prompt.Arguments {
		if _, ok := given[argument.Name]; argument.Required && !ok {
			return nil, wire.Errorf(wire.CodeInvalidParams, "The prompt %s needs the argument %q.", prompt.public, argument.Name)
		}
	}
	text := prompt.Template
	if !prompt.literal {
		template, err := config.ParseTemplate(text)
		if err != nil {
			return nil, wire.Errorf(wire.CodeInternal, "The prompt %s cannot be read: %v", prompt.public, err)
		}
		text, _ = template.Render(func(path []string) (string, error) { return given[path[0]], nil })
	}
	result := wire.Object{{Name: "messages", Value: wire.Array([]jsontext.Value{userMessage(text)})}}
	if prompt.Description != "" {
		result = result.With("description", wire.Quote(prompt.Description))
	}
	return c.answerWith(result), nil
}
