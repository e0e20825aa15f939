package api

import (
	"path"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
)

// A schema is as much of JSON Schema as the API's types need.
type schema struct {
	Ref         string             `json:"$ref,omitzero"`
	Type        string             `json:"type,omitzero"`
	Format      string             `json:"format,omitzero"`
	Encoding    string             `json:"contentEncoding,omitzero"`
	Description string             `json:"description,omitzero"`
	Enum        []string           `json:"enum,omitempty"`
	Items       *schema            `json:"items,omitzero"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Values      *schema            `json:"additionalProperties,omitzero"`
}

// schemas holds the schema of each struct, by name.
type schemas map[string]*schema

// of returns the schema of a type's JSON, and adds the structs within it to s.
func (s schemas) of(t reflect.Type) *schema {
	if special := specialSchema(t); special != nil {
		return special
	}
	switch t.Kind() {
	case reflect.Pointer:
		return s.of(t.Elem())
	case reflect.Bool:
		return &schema{Type: "boolean"}
	case reflect.Int, reflect.Int64:
		return &schema{Type: "integer"}
	case reflect.Float64:
		return &schema{Type: "number"}
	case reflect.String:
		return &schema{Type: "string"}
	case reflect.Slice, reflect.Array:
		return &schema{Type: "array", Items: s.of(t.Elem())}
	case reflect.Map:
		return &schema{Type: "object", Values: s.of(t.Elem())}
	case reflect.Struct:
		return s.object(t)
	}
	panic("api: no schema for " + t.String())
}

func specialSchema(t reflect.Type) *schema {
	switch t {
	case reflect.TypeFor[jsontext.Value]():
		return &schema{Description: "Any JSON value."}
	case reflect.TypeFor[[]byte]():
		return &schema{Type: "string", Encoding: "base64"}
	case reflect.TypeFor[time.Time]():
		return &schema{Type: "string", Format: "date-time"}
	case reflect.TypeFor[config.Duration]():
		return &schema{Type: "string", Description: "A duration, such as 45s, 1h30m or 7d."}
	case reflect.TypeFor[admin.Code]():
		codes := &schema{Type: "string"}
		for _, s := range statuses {
			codes.Enum = append(codes.Enum, string(s.code))
		}
		return codes
	}
	return nil
}

func (s schemas) object(t reflect.Type) *schema {
	name := nameOf(t)
	if s[name] == nil {
		object := &schema{Type: "object", Properties: map[string]*schema{}}
		s[name] = object
		for _, f := range fieldsOf(t, inBody) {
			if f.location != inBody {
				continue
			}
			object.Properties[f.name] = s.of(f.Type)
			if !f.optional {
				object.Required = append(object.Required, f.name)
			}
		}
	}
	return &schema{Ref: "#/components/schemas/" + name}
}

// nameOf returns a name like config.Server, or for an admin.Page of those, config.ServerPage.
func nameOf(t reflect.Type) string {
	if generic, argument, ok := strings.Cut(t.Name(), "["); ok {
		return path.Base(strings.TrimSuffix(argument, "]")) + generic
	}
	return t.String()
}
