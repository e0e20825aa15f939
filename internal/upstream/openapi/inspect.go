package openapi

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// These look into a schema as the document has it. They pass over a broken reference, which its translation reports.

// maxLook bounds how far they follow one.
const maxLook = 8

func typesOf(schema wire.Object) []string {
	if single := schema.Text("type"); single != "" {
		return []string{single}
	}
	return texts(schema.Get("type"))
}

func branchesOf(schema wire.Object) []jsontext.Value {
	return slices.Concat(array(schema.Get("allOf")), array(schema.Get("anyOf")), array(schema.Get("oneOf")))
}

// possibleTypes returns those that a schema, its branches or its items name.
func (d *document) possibleTypes(schema jsontext.Value, depth int) []string {
	members, err := d.resolve(schema)
	if err != nil || len(members) == 0 || depth > maxLook {
		return nil
	}
	types := typesOf(members)
	for _, branch := range append(branchesOf(members), members.Get("items")) {
		types = append(types, d.possibleTypes(branch, depth+1)...)
	}
	return types
}

// losesDistinction reports whether a branch of a oneOf may differ from the others only in what a tool does not check:
// a format, or a read-only property.
func (d *document) losesDistinction(branch jsontext.Value) bool {
	members, _ := d.resolve(branch)
	return members.Get("format") != nil && slices.Contains(typesOf(members), "string") || len(d.readOnlyNames(branch, nil)) > 0
}

// isBinary reports whether a schema itself is that of a file, in any version's words.
func isBinary(schema wire.Object) bool {
	return schema.Text("type") == "file" || schema.Text("format") == "binary" && schema.Text("type") != "array" ||
		schema.Get("contentMediaType") != nil && schema.Get("contentEncoding") == nil && schema.Get("contentSchema") == nil
}

// isFile reports whether a value is a file or a list of them, or may be.
func (d *document) isFile(schema jsontext.Value, depth int) bool {
	members, err := d.resolve(schema)
	if err != nil || len(members) == 0 || depth > maxLook {
		return false
	}
	inner := append(branchesOf(members), members.Get("items"))
	return isBinary(members) || slices.ContainsFunc(inner, func(schema jsontext.Value) bool { return d.isFile(schema, depth+1) })
}

// isReadOnly reports whether a property is for replies alone.
func (d *document) isReadOnly(schema jsontext.Value, depth int) bool {
	members, err := d.resolve(schema)
	return err == nil && depth <= maxLook && (members.True("readOnly") ||
		members.Get("readOnly") == nil && slices.ContainsFunc(array(members.Get("allOf")), func(schema jsontext.Value) bool { return d.isReadOnly(schema, depth+1) }))
}

// readOnlyNames returns known, and the read-only properties of an object's schema and of its allOf.
func (d *document) readOnlyNames(schema jsontext.Value, known []string) []string {
	names := slices.Clone(known)
	var visit func(schema jsontext.Value, depth int)
	visit = func(schema jsontext.Value, depth int) {
		members, err := d.resolve(schema)
		if err != nil || depth > maxLook {
			return
		}
		for _, property := range members.Object("properties") {
			if len(names) < maxFields && d.isReadOnly(property.Value, 0) && !slices.Contains(names, property.Name) {
				names = append(names, property.Name)
			}
		}
		for _, branch := range array(members.Get("allOf")) {
			visit(branch, depth+1)
		}
	}
	visit(schema, 0)
	return names
}
