package file

import (
	"cmp"
	"encoding/json"
	"reflect"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// JSONSchema returns a schema of the file for editors, derived from the Go
// types. It describes the spelling that Export writes; Parse accepts more.
func JSONSchema() jsontext.Value {
	root, err := jsonschema.For[config.Document](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[jsontext.Value]():  {Type: "object"},
		reflect.TypeFor[int]():             {Type: "integer", ExclusiveMinimum: new(0.0)},
		reflect.TypeFor[config.Duration](): {Types: []string{"string", "number"}, ExclusiveMinimum: new(0.0), Examples: []any{"45s", "10m", "1h", "7d"}},
	}})
	if err != nil {
		panic(err) // Only a change to the Document's types can cause it.
	}
	// One entry of each kind that has defaults carries them into the schema.
	defaults := config.NewView(&config.Document{Servers: []config.Server{{}}, Tenants: []config.Tenant{{}}}).Document
	refine(root, reflect.ValueOf(defaults))
	root.Schema, root.Title = "http://json-schema.org/draft-07/schema#", "mcpgate configuration"
	root.Properties["$schema"] = &jsonschema.Schema{Types: []string{"string"}}
	root.PatternProperties = map[string]*jsonschema.Schema{"^x-": {}}
	return wire.MustMarshal(root)
}

// refine adds what the library cannot infer: choices, the defaults that v holds, and that a list is never null.
func refine(s *jsonschema.Schema, v reflect.Value) {
	if s.Type != "" || s.Items != nil {
		s.Type, s.Types = "", []string{cmp.Or(s.Type, "array")}
	}
	for _, choice := range config.Choices(v.Type()) {
		s.Enum = append(s.Enum, choice)
	}
	switch {
	case v.Kind() == reflect.Struct:
		for i, name := range s.PropertyOrder {
			refine(s.Properties[name], v.Field(i))
		}
	case s.Items != nil && v.Len() > 0:
		refine(s.Items, v.Index(0))
	case v.Kind() == reflect.Map, s.Items != nil:
		refine(cmp.Or(s.Items, s.AdditionalProperties), reflect.Zero(v.Type().Elem()))
	case !v.IsZero():
		s.Default = json.RawMessage(wire.MustMarshal(v.Interface()))
	}
}
