package file

import (
	"reflect"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// A typeSchema is the part of JSON Schema that describes the Document's types.
type typeSchema struct {
	Dialect           string                 `json:"$schema,omitzero"`
	Title             string                 `json:"title,omitzero"`
	Type              []string               `json:"type,omitempty"`
	Enum              []string               `json:"enum,omitempty"`
	Default           jsontext.Value         `json:"default,omitzero"`
	Examples          []string               `json:"examples,omitempty"`
	ExclusiveMinimum  *int                   `json:"exclusiveMinimum,omitzero"`
	Items             *typeSchema            `json:"items,omitzero"`
	Required          []string               `json:"required,omitempty"`
	Properties        map[string]*typeSchema `json:"properties,omitempty"`
	PatternProperties map[string]*typeSchema `json:"patternProperties,omitempty"`
	Additional        jsontext.Value         `json:"additionalProperties,omitzero"`
}

// JSONSchema returns a schema of the file for editors, derived from the Go
// types. It describes the spelling that Export writes; Parse forgives more.
func JSONSchema() jsontext.Value {
	// One entry of each kind that has defaults carries them into the schema.
	defaults := config.NewView(&config.Document{Servers: []config.Server{{}}, Tenants: []config.Tenant{{}}}).Document
	root := describe(reflect.ValueOf(defaults))
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "mcpgate configuration"
	root.Properties["$schema"] = &typeSchema{Type: []string{"string"}}
	root.PatternProperties = map[string]*typeSchema{"^x-": {}}
	encoded := wire.MustMarshal(root)
	_ = encoded.Indent(jsontext.WithIndent("  ")) // It is valid, so this cannot fail.
	return append(encoded, '\n')
}

// describe returns the schema of a value's type, with the value as the default.
func describe(v reflect.Value) *typeSchema {
	t := v.Type()
	switch {
	case t == reflect.TypeFor[jsontext.Value]():
		return &typeSchema{Type: []string{"object"}}
	case t.Kind() == reflect.Struct:
		s := &typeSchema{Type: []string{"object"}, Properties: map[string]*typeSchema{}, Additional: jsontext.Value("false")}
		for i, name := range config.KeyNames(t) {
			s.Properties[name] = describe(v.Field(i))
			if t.Field(i).Tag.Get("json") == name {
				s.Required = append(s.Required, name)
			}
		}
		return s
	case t.Kind() == reflect.Map:
		return &typeSchema{Type: []string{"object"}, Additional: wire.MustMarshal(describe(reflect.Zero(t.Elem())))}
	case t.Kind() == reflect.Slice && v.Len() > 0:
		return &typeSchema{Type: []string{"array"}, Items: describe(v.Index(0))}
	case t.Kind() == reflect.Slice:
		return &typeSchema{Type: []string{"array"}, Items: describe(reflect.Zero(t.Elem()))}
	}
	return describeScalar(v)
}

func describeScalar(v reflect.Value) *typeSchema {
	s := &typeSchema{Type: []string{"string"}, Enum: config.Choices(v.Type())}
	switch {
	case v.Type() == reflect.TypeFor[config.Duration]():
		s.Type, s.Examples, s.ExclusiveMinimum = []string{"string", "number"}, []string{"45s", "10m", "1h", "7d"}, new(0)
	case v.Kind() == reflect.Int:
		s.Type, s.ExclusiveMinimum = []string{"integer"}, new(0)
	case v.Kind() == reflect.Bool:
		s.Type = []string{"boolean"}
	}
	if !v.IsZero() {
		s.Default = wire.MustMarshal(v.Interface())
	}
	return s
}
