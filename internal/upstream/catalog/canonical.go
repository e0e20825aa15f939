package catalog

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// A canonicalForm normalizes a definition for digesting, with or without its descriptive text.
type canonicalForm bool

const (
	withText    canonicalForm = true
	withoutText canonicalForm = false
)

func (f canonicalForm) digest(of Type, definition wire.Object) string {
	return canonicalDigest(f.definition(of, definition))
}

func canonicalDigest(v jsontext.Value) string { return wire.Digest(canonical(v)) }

func canonical(v jsontext.Value) jsontext.Value {
	if sorted, err := wire.Canonical(v); err == nil {
		return sorted
	}
	return v
}

// definition returns the members that a pin covers.
func (f canonicalForm) definition(of Type, members wire.Object) jsontext.Value {
	var out wire.Object
	if of.hasURI() {
		members = withVolatileAnnotations(members, nil)
	}
	for _, m := range members {
		switch {
		case !slices.Contains(pinnedMembers[of], m.Name):
			continue
		case m.Name == "inputSchema", m.Name == "outputSchema":
			m.Value = f.schema(m.Value)
		case m.Name == "annotations" && of == Tool:
			m.Value = f.annotations(m.Value)
		case m.Name == "arguments":
			m.Value = f.arguments(m.Value)
		case m.Name == "title", m.Name == "description", of == Instructions:
			if f == withoutText {
				continue
			}
		}
		if m.Value != nil {
			out = append(out, m)
		}
	}
	return out.JSON()
}

// arguments orders a prompt's arguments by name, which is how they are passed, and returns nil if there are none.
func (f canonicalForm) arguments(v jsontext.Value) jsontext.Value {
	elements, _ := wire.ParseArray(v)
	if len(elements) == 0 {
		return nil
	}
	arguments := make([]wire.Object, len(elements))
	for i, element := range elements {
		members, _ := wire.ParseObject(element)
		arguments[i] = slices.DeleteFunc(members, func(m wire.Member) bool {
			if m.Name == "required" {
				return m.Value.Kind() == 'f'
			}
			return m.Name != "name" && f == withoutText
		})
	}
	slices.SortStableFunc(arguments, func(a, b wire.Object) int { return strings.Compare(a.Text("name"), b.Text("name")) })
	for i, argument := range arguments {
		elements[i] = argument.JSON()
	}
	return wire.Array(elements)
}

// annotations leaves out the hints that have their default value (MCP 2026-07-28, Schema Reference,
// "ToolAnnotations"), and returns nil if nothing remains.
func (f canonicalForm) annotations(v jsontext.Value) jsontext.Value {
	members, err := wire.ParseObject(v)
	if err != nil {
		return v
	}
	members = slices.DeleteFunc(members, func(m wire.Member) bool {
		switch m.Name {
		case "readOnlyHint", "idempotentHint":
			return m.Value.Kind() == 'f'
		case "destructiveHint", "openWorldHint":
			return m.Value.Kind() == 't'
		}
		return m.Name == "title" && f == withoutText
	})
	if len(members) == 0 {
		return nil
	}
	return members.JSON()
}

// schema descends only through keywords that hold schemas. So a property that is
// named "description", or a "title" inside a const, stays the constraint that it is.
func (f canonicalForm) schema(v jsontext.Value) jsontext.Value {
	if elements, err := wire.ParseArray(v); err == nil {
		for i := range elements {
			elements[i] = f.schema(elements[i])
		}
		return wire.Array(elements)
	}
	members, err := wire.ParseObject(v)
	if err != nil {
		return v
	}
	out := members[:0]
	for _, m := range members {
		switch m.Name {
		case "title", "description", "$comment", "examples":
			if f == withoutText {
				continue
			}
		case "required", "enum", "type":
			m.Value = sortedSet(m.Value)
		case "properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies":
			m.Value = f.schemasByName(m.Value)
		case "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties",
			"unevaluatedProperties", "propertyNames", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema":
			m.Value = f.schema(m.Value)
		}
		out = append(out, m)
	}
	return out.JSON()
}

func (f canonicalForm) schemasByName(v jsontext.Value) jsontext.Value {
	members, err := wire.ParseObject(v)
	if err != nil {
		return v
	}
	for i := range members {
		members[i].Value = f.schema(members[i].Value)
	}
	return members.JSON()
}

// sortedSet orders an array whose order means nothing. Servers that build one from a set shuffle it at each start.
func sortedSet(v jsontext.Value) jsontext.Value {
	elements, err := wire.ParseArray(canonical(v))
	if err != nil {
		return v
	}
	slices.SortFunc(elements, func(a, b jsontext.Value) int { return bytes.Compare(a, b) })
	return wire.Array(elements)
}

// formatForReview returns the canonical form, indented. Characters that a terminal
// would hide or obey are escaped, so a reviewer sees all that they accept.
func formatForReview(of Type, definition jsontext.Value) string {
	members, _ := wire.ParseObject(definition)
	indented := canonical(withText.definition(of, members))
	if of == Instructions { // They can be pages long, and a difference goes by lines.
		indented = jsontext.Value(members.Text(instructionsName))
	} else {
		_ = indented.Indent(jsontext.WithIndent("  ")) // On failure it stays on one line.
	}
	var out strings.Builder
	for _, r := range string(indented) {
		if r == '\n' || unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String() + "\n"
}
