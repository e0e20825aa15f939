package catalog

import (
	"cmp"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/uri"
	"mcpgate/internal/upstream/rest"
)

// A Type is one of the things that a server advertises. Each has its own names.
type Type string

// The types. All but tools are called offers.
const (
	Tool     Type = "tool"
	Prompt   Type = "prompt"
	Resource Type = "resource"
	Template Type = "template"
	// Instructions are the text for the model in a server's handshake.
	Instructions Type = "instructions"
)

var (
	offerTypes = []Type{Prompt, Resource, Template, Instructions}
	allTypes   = []Type{Tool, Prompt, Resource, Template, Instructions}
)

// A Ref names one of a server's definitions.
type Ref struct {
	Type Type   `json:"type"`
	Name string `json:"name"` // the upstream's name, URI or URI template
}

// Label names it for an operator, as in "prompt triage".
func (r Ref) Label() string {
	if r.Type == Instructions {
		return instructionsName
	}
	return string(r.Type) + " " + r.Name
}

// Compare orders by type, tools first, and then by name.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(slices.Index(allTypes, r.Type)-slices.Index(allTypes, other.Type), strings.Compare(r.Name, other.Name))
}

func (t Type) hasURI() bool { return t == Resource || t == Template }

// pinnedMembers are what a pin covers. Other members, such as icons, size and _meta, follow the upstream.
var pinnedMembers = map[Type][]string{
	Tool:     {"name", "title", "description", "inputSchema", "outputSchema", "annotations", rest.BindingMember},
	Prompt:   {"name", "title", "description", "arguments"},
	Resource: {"uri", "name", "title", "description", "mimeType", "annotations"},
	Template: {"uriTemplate", "name", "title", "description", "mimeType", "annotations"},

	Instructions: {instructionsName},
}

// volatileAnnotations are those of a resource that change by nature. Their validators let no text through.
var volatileAnnotations = []string{"lastModified", "priority"}

// pinned returns a test for the names that get a pin. One allowed prefix pins every resource, so that no
// spelling of a URI can be served without one.
func (t Type) pinned(server *config.Server) func(name string) bool {
	if t == Instructions {
		return func(string) bool { return server.AllowInstructions }
	}
	if t.hasURI() {
		return func(string) bool { return len(server.AllowResources) > 0 }
	}
	names := server.AllowTools
	if t == Prompt {
		names = server.AllowPrompts
	}
	allowed := make(map[string]bool, len(names))
	for _, name := range names {
		allowed[name] = true
	}
	return func(name string) bool { return allowed[name] }
}

// MayBeAllowed reports whether a change to r deserves an operator's time. It grants nothing, and errs
// toward yes: a sandbox's URIs are advertised under another root.
func (r Ref) MayBeAllowed(server *config.Server) bool {
	switch r.Type {
	case Tool:
		return slices.Contains(server.AllowTools, r.Name)
	case Prompt:
		return slices.Contains(server.AllowPrompts, r.Name)
	case Instructions:
		return server.AllowInstructions
	}
	normal, err := uri.Normal(r.Name)
	return slices.ContainsFunc(server.AllowResources, func(prefix string) bool {
		return server.Sandbox.Root != "" || err == nil && uri.Under(prefix, normal)
	})
}
