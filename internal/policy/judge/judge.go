// Package judge decides a call as far as the configuration and the stored catalogs can: what it names, and
// whether it may go on. The gateway judges real calls with it, and operators' explanations, plans and
// replays ask the same code. What passes by itself, such as a breaker or a rate limit, is not judged here.
package judge

import (
	"context"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/policy"
	"mcpgate/internal/upstream/catalog"
)

// A Judge judges the calls of one caller on one endpoint.
type Judge struct {
	Access   policy.Access
	Server   string // the one server that the endpoint serves, if any
	Broker   bool   // the endpoint is the broker, whose caller is a model
	Run      string
	Catalogs Catalogs

	// compares is set for Compare, which wants no reasons, and looks past a catalog that withholds the target for now.
	compares bool
}

// Catalogs gives a server's catalog, or nil if no discovery has been tried. stale reports that it could not be refreshed.
type Catalogs interface {
	Get(context.Context, *config.Server) (_ *catalog.Catalog, stale bool, _ error)
	// GetFor is Get for a call of one tool. The catalog may lack any other.
	GetFor(_ context.Context, _ *config.Server, tool string) (_ *catalog.Catalog, stale bool, _ error)
}

func (j Judge) view() *config.View { return j.Access.Policy().View() }

// An Endpoint is the part of the gateway that one path serves. The zero value is all of it.
type Endpoint struct {
	Server string // only this server, under its original names
	Skill  string // only this skill
	Broker bool   // only tools, behind the broker's three
}

// ParseEndpoint returns the endpoint at a path that has no final slash.
func ParseEndpoint(path string) (e Endpoint, ok bool) {
	const longestID = 128
	kind, id, _ := strings.Cut(strings.TrimPrefix(path, "/mcp/"), "/")
	switch kind {
	case "broker":
		e.Broker = true
	case "servers":
		e.Server = id
	case "skills":
		e.Skill = id
	}
	return e, e.Path() == path && len(id) <= longestID && !strings.Contains(e.Server+e.Skill, "/")
}

// Path is the inverse of ParseEndpoint.
func (e Endpoint) Path() string {
	switch {
	case e.Broker:
		return "/mcp/broker"
	case e.Server != "":
		return "/mcp/servers/" + e.Server
	case e.Skill != "":
		return "/mcp/skills/" + e.Skill
	}
	return "/mcp"
}

// A Kind is what a call names, in the word that its errors use.
type Kind string

// The kinds. A workflow is a tool.
const (
	Tool     Kind = "tool"
	Prompt   Kind = "prompt"
	Resource Kind = "resource"
)

// A Target is what a call names. That of a refused call holds as much as was found.
type Target struct {
	Kind Kind
	// Public is the name under which /mcp serves a tool or a prompt, or a resource's URI in its normal form.
	Public  string
	Server  *config.Server
	Name    string // the server's own name for the tool or prompt, or the URI without the gateway's qualifier
	Catalog *catalog.Catalog
	Tool    *catalog.Served // nil for a prompt or a resource
	Stale   bool            // the catalog could not be refreshed

	// Own is set if the gateway answers the call itself, and Workflow if it does so by running one.
	Own      bool
	Workflow *config.Workflow
}

// ServerID names who answers the call: an upstream, the gateway itself, or "" if that was not found.
func (t Target) ServerID() string {
	switch {
	case t.Server != nil:
		return t.Server.ID
	case t.Own:
		return config.Self
	}
	return ""
}

// IsUntrusted reports whether what the target returns can hold an outsider's text.
func (t Target) IsUntrusted() bool {
	if t.Kind != Tool {
		return t.Server != nil && t.Server.Untrusted
	}
	return t.Server != nil && t.Server.IsUntrusted(t.Name)
}

// ServedName is the name under which the endpoint serves a server's tool or prompt.
func (j Judge) ServedName(server, name string) string {
	if j.Server == server {
		return name
	}
	return j.view().PublicName(server, name)
}

// Servers returns those of which the caller may use something on the endpoint.
func (j Judge) Servers() (servers []*config.Server) {
	for _, server := range j.Access.PossibleServers() {
		if (j.Server == "" || j.Server == server.ID) && j.Access.SeesServer(server) {
			servers = append(servers, server)
		}
	}
	return servers
}
