package builtin

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
)

// Resources returns the caller's own resources. They leave out keys, other tenants, other agents'
// prompts and steps' arguments, any of which may be confidential.
func (s Set) Resources() (items []Item) {
	for _, r := range s.Access.OwnResources() {
		switch a, skill, flow := r.Agent, r.Skill, r.Workflow; {
		case a != nil:
			items = append(items, describe(r.URI, a.ID, a.Description, func() config.Agent {
				return config.Agent{ID: a.ID, Tenant: a.Tenant, Description: a.Description, Scopes: a.Scopes, ReadOnly: a.ReadOnly, Skills: a.Skills}
			}))
		case skill != nil:
			items = append(items, describe(r.URI, skill.ID, skill.Description, func() config.Skill {
				tools := slices.DeleteFunc(s.View.SkillTools(skill), func(public string) bool { return !s.sees(public) })
				return config.Skill{ID: skill.ID, Description: skill.Description, Tools: tools, Scopes: skill.Scopes, Prompts: skill.Prompts}
			}))
		case flow != nil:
			items = append(items, describe(r.URI, flow.ID, flow.Description, func() config.Workflow {
				shown := config.Workflow{ID: flow.ID, Description: flow.Description, InputSchema: flow.InputSchema}
				for _, step := range flow.Steps {
					shown.Steps = append(shown.Steps, config.Step{ID: step.ID, Tool: step.Tool})
				}
				return shown
			}))
		default:
			items = append(items, jsonResource(r.URI, "status", "How much of each kind this caller can use.", s.status))
		}
	}
	return items
}

// sees reports whether the caller may know of the tool or workflow with that public name.
func (s Set) sees(public string) bool {
	if id, own := s.View.OwnName(public); own {
		flow := s.View.Workflow(id)
		return flow != nil && s.Access.SeesWorkflow(flow)
	}
	server, name := s.View.FindTool(public)
	return server != nil && s.Access.Sees(server, name)
}

func (s Set) status(ctx context.Context) (jsontext.Value, error) {
	servers, tools, err := s.Count(ctx)
	if err != nil {
		return nil, err
	}
	count := map[string]int{}
	for _, r := range s.Access.OwnResources() {
		kind, _, _ := strings.Cut(strings.TrimPrefix(r.URI, policy.OwnScheme), "/")
		count[kind]++
	}
	return wire.Marshal(struct {
		Tenant    string `json:"tenant"`
		Agent     string `json:"agent,omitzero"`
		Servers   int    `json:"servers"`
		Tools     int    `json:"tools"`
		Agents    int    `json:"agents"`
		Skills    int    `json:"skills"`
		Workflows int    `json:"workflows"`
	}{s.Caller.Tenant, s.Caller.Agent, servers, tools, count["agents"], count["skills"], count["workflows"]})
}

func describe[T any](uri, id, description string, shown func() T) Item {
	return jsonResource(uri, id, description, func(context.Context) (jsontext.Value, error) { return wire.Marshal(shown()) })
}

func jsonResource(uri, name, description string, read func(context.Context) (jsontext.Value, error)) Item {
	const mimeType = "application/json"
	definition := wire.MustMarshal(struct {
		URI         string `json:"uri"`
		Name        string `json:"name"`
		Description string `json:"description,omitzero"`
		MIMEType    string `json:"mimeType"`
	}{uri, name, description, mimeType})
	return Item{Public: uri, Name: uri, Definition: definition, Handler: func(ctx context.Context, _ jsontext.Value) (wire.Object, error) {
		text, err := read(ctx)
		if err != nil {
			return nil, err
		}
		contents := wire.Object{
			{Name: "uri", Value: wire.Quote(uri)},
			{Name: "mimeType", Value: wire.Quote(mimeType)},
			{Name: "text", Value: wire.Quote(string(text))},
		}
		return wire.Object{{Name: "contents", Value: wire.Array([]jsontext.Value{contents.JSON()})}}, nil
	}}
}
