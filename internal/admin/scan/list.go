package scan

import (
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/catalog"
)

// A List is one of the lists that a server may have.
type List struct {
	Type       catalog.Type
	Capability string // that a server advertises it by
	Method     string
	Field      string // the array in the result
	key        string // the member that names an entry
}

// Lists are all that is reviewed, but for the instructions.
var Lists = []List{
	{catalog.Tool, "tools", wire.MethodListTools, "tools", "name"},
	{catalog.Prompt, "prompts", wire.MethodListPrompts, "prompts", "name"},
	{catalog.Resource, "resources", wire.MethodListResources, "resources", "uri"},
	{catalog.Template, "resources", wire.MethodListTemplates, "resourceTemplates", "uriTemplate"},
}

// Add adds definitions of one type.
func (s *Server) Add(of catalog.Type, definitions ...jsontext.Value) {
	list := s.list(of)
	*list = append(*list, definitions...)
}

func (s *Server) list(of catalog.Type) *[]jsontext.Value {
	switch of {
	case catalog.Prompt:
		return &s.Prompts
	case catalog.Resource:
		return &s.Resources
	case catalog.Template:
		return &s.Templates
	case catalog.Instructions:
		return &s.Instructions
	}
	return &s.Tools
}
