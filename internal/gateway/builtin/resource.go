package builtin

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// Scheme starts the URIs of the gateway's own resources.
const Scheme = config.Self + "://"

// Resources returns a status, and a description of each agent, skill and workflow of the caller's.
// They leave out keys, other agents' prompts and steps' arguments, any of which may be confidential.
func (s Set) Resources() []Item {
	status := jsonResource("status", "status", "How much of each kind this caller can use.", s.status)
	return slices.Concat([]Item{status}, s.agents(), s.skills(), s.workflows())
}

func (s Set) agents() (items []Item) {
	for _, a := range s.View.Agents {
		if a.Tenant == s.Caller.Tenant {
			shown := config.Agent{ID: a.ID, Tenant: a.Tenant, Description: a.Description, Scopes: a.Scopes, ReadOnly: a.ReadOnly, Skills: a.Skills}
			items = append(items, describe("agents", a.ID, a.Description, shown))
		}
	}
	return items
}

func (s Set) skills() (items []Item) {
	for _, skill := range s.Access.Skills() {
		shown := config.Skill{ID: skill.ID, Description: skill.Description, Scopes: skill.Scopes, Prompts: skill.Prompts}
		shown.Tools = slices.DeleteFunc(slices.Clone(skill.Tools), func(public string) bool { return !s.sees(public) })
		items = append(items, describe("skills", skill.ID, skill.Description, shown))
	}
	return items
}

func (s Set) workflows() (items []Item) {
	for _, flow := range s.View.Workflows {
		if s.Access.SeesWorkflow(&flow) {
			flow.Steps = slices.Clone(flow.Steps)
			for i := range flow.Steps {
				flow.Steps[i].Arguments = nil
			}
			items = append(items, describe("workflows", flow.ID, flow.Description, flow))
		}
	}
	return items
}

// sees reports whether the caller may know of the tool or workflow with that public name.
func (s Set) sees(public string) bool {
	if id, own := Name(s.View, public); own {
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
	return wire.Marshal(struct {
		Tenant    string `json:"tenant"`
		Agent     string `json:"agent,omitzero"`
		Servers   int    `json:"servers"`
		Tools     int    `json:"tools"`
		Agents    int    `json:"agents"`
		Skills    int    `json:"skills"`
		Workflows int    `json:"workflows"`
	}{s.Caller.Tenant, s.Caller.Agent, servers, tools, len(s.agents()), len(s.skills()), len(s.workflows())})
}

func describe[T any](kind, id, description string, shown T) Item {
	return jsonResource(kind+"/"+id, id, description, func(context.Context) (jsontext.Value, error) { return wire.Marshal(shown) })
}

func jsonResource(path, name, description string, read func(context.Context) (jsontext.Value, error)) Item {
	const mimeType = "application/json"
	uri := Scheme + path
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
