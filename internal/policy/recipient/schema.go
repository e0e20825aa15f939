package recipient

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// An argument is a place in a call's arguments. Lists are entered at every level, as in a tool's destinations.
type argument struct {
	path     []string
	required bool // no valid call leaves it out
	formats  []string
	about    string
	choices  string // its enum, as JSON
	isValue  bool   // it can be a text or an integer
	isText   bool   // it can be a text that its schema does not list
	isChoice bool   // its schema lists its values
	isOpen   bool   // it can be an object whose members the schema does not list
}

func (a argument) dotted() string { return strings.Join(a.path, ".") }

// A walk collects a schema's arguments. Its budget ends cycles of references, and bounds the work.
type walk struct {
	root      wire.Object
	arguments []argument
	budget    int
}

// argumentsIn reports false if it could not see all of them.
func argumentsIn(schema wire.Object) (_ []argument, complete bool) {
	w := walk{root: schema, budget: 2000}
	w.visit(nil, true, []wire.Object{schema})
	return w.arguments, w.budget > 0 && !takesOtherNames(schema)
}

// takesOtherNames goes by what a schema says outright, since few close their objects.
func takesOtherNames(schema wire.Object) bool {
	return schema.Get("additionalProperties").Kind() == '{' || schema.True("additionalProperties") || schema.Get("patternProperties") != nil
}

// visit adds the argument that the subschemas describe, and all within it.
func (w *walk) visit(path []string, required bool, schemas []wire.Object) {
	const maxDepth = 8
	if len(path) > maxDepth {
		w.budget = 0
	}
	var s shape
	for _, schema := range schemas {
		w.merge(&s, schema, true)
	}
	if len(path) > 0 {
		s.path, s.required = path, required && !s.nullable
		s.isValue = s.isValue || !s.typed && len(s.names) == 0
		s.isText = s.isText || s.isValue && !s.typed && !s.isChoice
		s.isChoice = s.isChoice && !s.isText
		s.isOpen = s.isOpen || len(s.names) == 0 && !s.closed && (s.isObject || !s.typed && !s.isChoice)
		w.arguments = append(w.arguments, s.argument)
	}
	for _, name := range s.names {
		if w.budget > 0 {
			w.visit(append(slices.Clip(path), name), required && !s.nullable && slices.Contains(s.needs, name), s.members[name])
		}
	}
}

// A shape is what all the subschemas of one argument say.
type shape struct {
	argument
	names, needs                      []string
	members                           map[string][]wire.Object
	typed, nullable, isObject, closed bool
}

// merge adds a subschema. always is false within one of several alternatives.
func (w *walk) merge(s *shape, schema wire.Object, always bool) {
	if w.budget--; w.budget <= 0 {
		return
	}
	kind := string(schema.Get("type"))
	is := func(name string) bool { return strings.Contains(kind, name) }
	s.typed = s.typed || kind != "" && !is("array") && kind != `"null"`
	s.isValue, s.isObject, s.nullable = s.isValue || is("string") || is("integer") || is("number"), s.isObject || is("object"), s.nullable || is("null")
	isListed := schema.Get("enum") != nil || schema.Get("const") != nil
	s.isChoice, s.isText = s.isChoice || isListed, s.isText || is("string") && !isListed
	s.choices += string(schema.Get("enum"))
	s.closed = s.closed || schema.Get("additionalProperties").Kind() == 'f'
	s.isOpen = s.isOpen || takesOtherNames(schema)
	s.formats, s.about = append(s.formats, schema.Text("format")), s.about+" "+schema.Text("description")
	for _, member := range schema.Object("properties") {
		if s.members == nil {
			s.members = map[string][]wire.Object{}
		}
		if s.members[member.Name] == nil {
			s.names = append(s.names, member.Name)
		}
		s.members[member.Name] = append(s.members[member.Name], objectOf(member.Value))
	}
	for _, name := range arrayOf(schema.Get("required")) {
		if text, _ := wire.Unquote(name); always {
			s.needs = append(s.needs, text)
		}
	}
	if reference := schema.Text("$ref"); reference != "" {
		w.merge(s, w.resolve(reference), always)
	}
	for _, keyword := range []string{"allOf", "items", "prefixItems", "anyOf", "oneOf", "then", "else"} {
		value := schema.Get(keyword)
		for _, part := range append(arrayOf(value), value) {
			if part.Kind() == '{' {
				w.merge(s, objectOf(part), always && (keyword == "allOf" || keyword == "items"))
			}
		}
	}
}

// resolve follows a reference within the schema. Any other hides arguments, and so ends the walk.
func (w *walk) resolve(reference string) wire.Object {
	pointer, isLocal := strings.CutPrefix(reference, "#")
	found := w.root
	for token := range jsontext.Pointer(pointer).Tokens() {
		found = found.Object(token)
	}
	if !isLocal || found == nil {
		w.budget = 0
	}
	return found
}

func objectOf(v jsontext.Value) wire.Object {
	members, _ := wire.ParseObject(v)
	return members
}

func arrayOf(v jsontext.Value) []jsontext.Value {
	elements, _ := wire.ParseArray(v)
	return elements
}
