package gateway

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
)

// An ownResource is a read-only description of a part of the caller's own tenant.
type ownResource struct {
	URI         string         `json:"uri"`
	Name        string         `json:"name"`
	Description string         `json:"description,omitzero"`
	MIMEType    string         `json:"mimeType"`
	content     jsontext.Value // nil for the status, which is counted when it is read
}

const (
	jsonType  = "application/json"
	statusURI = ownScheme + "status"
)

// ownResources are in three kinds and a status. They leave out keys, other
// agents' prompts and steps' arguments, any of which may be confidential.
func (r *Request) ownResources(access policy.Access) (agents, skills, workflows []ownResource) {
	view := r.Snapshot.View
	describe := func(kind, id, description string, content any) ownResource {
		return ownResource{ownScheme + kind + "/" + id, id, description, jsonType, wire.MustMarshal(content)}
	}
	for _, a := range view.Agents {
		if a.Tenant == r.Caller.Tenant {
			shown := config.Agent{ID: a.ID, Tenant: a.Tenant, Description: a.Description, Scopes: a.Scopes, ReadOnly: a.ReadOnly, Skills: a.Skills}
			agents = append(agents, describe("agents", a.ID, a.Description, shown))
		}
	}
	for _, s := range access.Skills() {
		shown := config.Skill{ID: s.ID, Description: s.Description, Scopes: s.Scopes, Prompts: s.Prompts}
		shown.Tools = slices.DeleteFunc(slices.Clone(s.Tools), func(public string) bool { return !r.sees(access, public) })
		skills = append(skills, describe("skills", s.ID, s.Description, shown))
	}
	for _, w := range view.Workflows {
		if access.SeesWorkflow(&w) {
			w.Steps = slices.Clone(w.Steps)
			for i := range w.Steps {
				w.Steps[i].Arguments = nil
			}
			workflows = append(workflows, describe("workflows", w.ID, w.Description, w))
		}
	}
	return agents, skills, workflows
}

// sees reports whether the caller may know of the tool or workflow with that public name.
func (r *Request) sees(access policy.Access, public string) bool {
	view := r.Snapshot.View
	if id, own := r.ownName(public); own {
		return view.Workflow(id) != nil && access.SeesWorkflow(view.Workflow(id))
	}
	server, name := view.FindTool(public)
	return server != nil && access.Sees(server, name)
}

func (r *Request) allOwnResources(access policy.Access) []ownResource {
	status := ownResource{URI: statusURI, Name: "status", Description: "How much of each kind this caller can use.", MIMEType: jsonType}
	agents, skills, workflows := r.ownResources(access)
	return slices.Concat([]ownResource{status}, agents, skills, workflows)
}

func (l lister) ownResourceEntries() (entries []Entry) {
	for _, resource := range l.allOwnResources(l.access) {
		entries = append(entries, Entry{Server: config.Self, Name: resource.URI, Definition: wire.MustMarshal(resource)})
	}
	return entries
}

func (c *call) resolveOwnResource(uri string) error {
	resources := c.allOwnResources(c.access)
	at := slices.IndexFunc(resources, func(r ownResource) bool { return r.URI == uri })
	if at < 0 || c.Method != wire.MethodReadResource {
		return c.unknown("resource", uri, "allowlist")
	}
	c.name = uri
	c.own = func(ctx context.Context) (_ *Answer, err error) {
		content := resources[at].content
		if uri == statusURI {
			if content, err = c.status(ctx); err != nil {
				return nil, err
			}
		}
		contents := wire.Object{
			{Name: "uri", Value: wire.Quote(uri)},
			{Name: "mimeType", Value: wire.Quote(jsonType)},
			{Name: "text", Value: wire.Quote(string(content))},
		}
		return c.answerWith(wire.Object{{Name: "contents", Value: wire.Array([]jsontext.Value{contents.JSON()})}}), nil
	}
	return nil
}

func (c *call) status(ctx context.Context) (jsontext.Value, error) {
	tools, failure := c.gateway.Listing(ctx, c.Request, wire.MethodListTools)
	if failure != nil {
		return nil, failure
	}
	agents, skills, workflows := c.ownResources(c.access)
	return wire.Marshal(struct {
		Tenant    string `json:"tenant"`
		Agent     string `json:"agent,omitzero"`
		Servers   int    `json:"servers"`
		Tools     int    `json:"tools"`
		Agents    int    `json:"agents"`
		Skills    int    `json:"skills"`
		Workflows int    `json:"workflows"`
	}{c.Caller.Tenant, c.Caller.Agent, len(c.Servers()), len(tools.Entries), len(agents), len(skills), len(workflows)})
}
