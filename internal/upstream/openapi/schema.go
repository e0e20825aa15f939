package openapi

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/rest"
)

var errSelfReference = errors.New("a schema is defined by itself, or by too long a chain of others")

// A translator turns the schemas of one operation into JSON Schema 2020-12 that needs nothing of the document.
// It goes over them twice: first with every reference kept, to count their uses.
type translator struct {
	*document
	files    bool // the body is multipart or a file
	counting bool
	uses     map[string]int
	// kept are the references that stay, in order. names has theirs in $defs.
	kept  []string
	names map[string]string
	err   error
}

// A place is where a schema stands.
type place struct {
	depth int
	// readOnly are the properties that the other schemas of the same object mark so.
	readOnly []string
}

const (
	// Deeper than this a reference is kept, so that the tool stays within limits.json_depth.
	maxInlineDepth = 12
	// A schema this short is repeated, which is easier to read than a reference.
	maxRepeatedBytes = 300
	maxExampleBytes  = 200
)

// translate returns the schema of each input, and the $defs that they share.
func (d *document) translate(inputs []*input, files bool) (schemas []wire.Object, defs wire.Object, _ error) {
	t := &translator{document: d, files: files, uses: map[string]int{}}
	for _, t.counting = range []bool{true, false} {
		schemas, defs, t.kept, t.names = nil, nil, nil, map[string]string{}
		for _, in := range inputs {
			schemas = append(schemas, annotated(t.schema(in.schema, place{}), in.about))
		}
		for i := 0; i < len(t.kept) && t.err == nil; i++ {
			target, _ := t.lookUp(t.kept[i]) // It has been found before.
			defs = append(defs, wire.Member{Name: t.names[t.kept[i]], Value: t.schema(target, place{}).JSON()})
		}
	}
	return schemas, defs, t.err
}

func (t *translator) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

var (
	jsonNull  = jsontext.Value("null")
	emptyJSON = jsontext.Value("{}")
)

// schema writes true and false as objects too, which more clients take.
func (t *translator) schema(value jsontext.Value, at place) (out wire.Object) {
	if t.fail(t.spend(len(value))); at.depth > maxDepth {
		t.fail(errSelfReference)
	}
	members := object(value)
	switch {
	case t.err != nil:
		return nil
	case value.Kind() == 'f':
		return wire.Object{{Name: "not", Value: emptyJSON}}
	case members.Get("$dynamicRef") != nil:
		t.fail(errors.New("a schema uses $dynamicRef"))
	case t.files && isBinary(members):
		out, members = object(jsontext.Value(rest.FileSchema)), members.Without("example", "examples", "default")
	case members.Get("$ref").Kind() == '"':
		out = t.reference(members, at)
	default:
		out = t.keywords(members, at)
	}
	if members.True("nullable") || members.True("x-nullable") {
		out = nullable(out)
	}
	return annotated(out, members)
}

// annotated adds what tells a model about a value, and constrains nothing.
func annotated(out, members wire.Object) wire.Object {
	for _, m := range members {
		switch kind := m.Value.Kind(); {
		case (m.Name == "title" || m.Name == "description") && kind == '"' && len(m.Value) > len(`""`), m.Name == "default", m.Name == "deprecated" && kind == 't':
			out = out.With(m.Name, m.Value)
		case len(m.Value) > maxExampleBytes:
		case m.Name == "example":
			out = out.With("examples", wire.Array([]jsontext.Value{m.Value}))
		case m.Name == "examples" && kind == '[':
			out = out.With(m.Name, m.Value)
		}
	}
	return out
}

func (t *translator) reference(members wire.Object, at place) (out wire.Object) {
	ref := members.Text("$ref")
	target, err := t.lookUp(ref)
	if t.fail(err); err != nil {
		return nil
	}
	var beside wire.Object
	if !t.legacy { // Before 3.1, the keywords beside a reference are ignored.
		at.readOnly = t.readOnlyNames(members.JSON(), at.readOnly)
		beside = t.keywords(members, at)
	}
	if t.counting {
		t.uses[ref]++
	}
	isShort := len(target) <= maxRepeatedBytes && !strings.Contains(string(target), "$ref")
	own := t.readOnlyNames(target, nil)
	// The copy in $defs could not leave out a property that only this place marks as read-only.
	differs := slices.ContainsFunc(at.readOnly, func(name string) bool { return !slices.Contains(own, name) })
	if at.depth < maxInlineDepth && (isShort || !t.counting && (t.uses[ref] == 1 || differs && at.depth < maxInlineDepth/3)) {
		out = t.schema(target, place{at.depth + 1, at.readOnly})
	} else {
		out = wire.Object{{Name: "$ref", Value: wire.Quote("#/$defs/" + t.keep(ref))}}
	}
	if len(beside) == 0 {
		return out
	}
	return beside.With("allOf", wire.Array(append(array(beside.Get("allOf")), out.JSON())))
}

// keep returns the name in $defs of a reference's target.
func (t *translator) keep(ref string) string {
	if t.names[ref] == "" {
		base := identifier(path.Base(ref))
		name, taken := base, slices.Collect(maps.Values(t.names))
		for n := 2; name == "" || slices.Contains(taken, name); n++ {
			name = base + "_" + strconv.Itoa(n)
		}
		if t.names[ref], t.kept = name, append(t.kept, ref); len(t.kept) > maxFields {
			t.fail(fmt.Errorf("its schemas refer to more than %d others", maxFields))
		}
	}
	return t.names[ref]
}

// keywords returns those that constrain a value. Any that JSON Schema lacks is dropped, and so is every extension.
func (t *translator) keywords(members wire.Object, at place) (out wire.Object) {
	same, inner := place{at.depth + 1, t.readOnlyNames(members.Without("$ref").JSON(), at.readOnly)}, place{depth: at.depth + 1}
	for _, m := range members {
		name, value := m.Name, m.Value
		switch name {
		case "type", "enum", "const", "format", "pattern", "multipleOf", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems",
			"minContains", "maxContains", "minProperties", "maxProperties", "dependentRequired", "contentEncoding", "contentMediaType":
		case "minimum", "maximum":
			if exclusive := "exclusiveM" + name[1:]; members.True(exclusive) {
				name = exclusive
			}
		case "exclusiveMinimum", "exclusiveMaximum":
			value = ofKind(value, '0')
		case "required":
			value = required(value, same.readOnly)
		case "properties":
			value = t.named(object(value).Without(same.readOnly...), inner)
		case "patternProperties", "dependentSchemas":
			value = t.named(object(value), inner)
		case "items", "prefixItems":
			if value.Kind() == '[' {
				name, value = "prefixItems", t.each(value, inner)
			} else {
				value = t.schema(value, inner).JSON()
			}
		case "additionalProperties", "unevaluatedProperties", "unevaluatedItems", "contains", "propertyNames", "not", "if", "then", "else":
			if kind := value.Kind(); kind != 't' && kind != 'f' {
				value = t.schema(value, inner).JSON()
			}
		case "allOf":
			value = t.each(value, same)
		case "anyOf", "oneOf":
			name, value = t.choice(members, name, same)
		default:
			continue
		}
		if value != nil && (value.Kind() != 'n' || name == "const") {
			out = out.With(name, value)
		}
	}
	return mended(out)
}

// mended reads a slip as it was meant.
func mended(schema wire.Object) wire.Object {
	values := array(schema.Get("enum"))
	switch kind := schema.Text("type"); {
	case kind == "file":
		return schema.With("type", wire.Quote("string"))
	case kind == "array" && len(values) > 0 && !slices.ContainsFunc(values, func(v jsontext.Value) bool { return v.Kind() == '[' }): // as flask-restx writes it
		return schema.Without("enum").With("items", schema.Object("items").With("enum", schema.Get("enum")).JSON())
	}
	return schema
}

func ofKind(value jsontext.Value, kind jsontext.Kind) jsontext.Value {
	if value.Kind() != kind {
		return nil
	}
	return value
}

// required also drops the "required": true that many documents have in a property.
func required(list jsontext.Value, readOnly []string) jsontext.Value {
	var names []string
	for _, name := range texts(list) {
		if !slices.Contains(readOnly, name) && !slices.Contains(names, name) && len(names) < maxFields {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return wire.MustMarshal(names)
}

func (t *translator) named(schemas wire.Object, at place) jsontext.Value {
	out := make(wire.Object, len(schemas))
	for i, m := range schemas {
		out[i] = wire.Member{Name: m.Name, Value: t.schema(m.Value, at).JSON()}
	}
	return out.JSON()
}

func (t *translator) each(schemas jsontext.Value, at place) jsontext.Value {
	items := array(schemas)
	for i, item := range items {
		items[i] = t.schema(item, at).JSON()
	}
	if len(items) == 0 {
		return nil
	}
	return wire.Array(items)
}

// choice translates an anyOf or a oneOf. An API with a discriminator chooses by that alone, so several branches may fit.
func (t *translator) choice(members wire.Object, keyword string, at place) (string, jsontext.Value) {
	discriminator, branches := members.Object("discriminator"), array(members.Get(keyword))
	property := discriminator.Text("propertyName")
	switch {
	case members.Get("anyOf") != nil && members.Get("oneOf") != nil, len(branches) == 0, property == "" && !slices.ContainsFunc(branches, t.losesDistinction):
		return keyword, t.each(members.Get(keyword), at)
	case property == "":
		return "anyOf", t.each(members.Get(keyword), at)
	}
	for i, branch := range branches {
		branches[i] = t.schema(branch, at).JSON()
		if selector := t.selector(discriminator, branch); selector != nil {
			selects := wire.Object{{Name: property, Value: selector.JSON()}}
			branches[i] = wire.Object{{Name: "properties", Value: selects.JSON()}, {Name: "allOf", Value: wire.Array(branches[i : i+1])}}.JSON()
		}
	}
	return "anyOf", wire.Array(branches)
}

// selector says which values of a discriminator choose a branch, or is nil. Without a mapping the branch's name should,
// but many APIs have other values, so it is only an example.
func (t *translator) selector(discriminator wire.Object, branch jsontext.Value) wire.Object {
	ref := object(branch).Text("$ref")
	if ref == "" {
		return nil
	}
	var values []string
	for _, m := range discriminator.Object("mapping") {
		if to := scalar(m.Value); to == ref || to == path.Base(ref) {
			values = append(values, m.Name)
		}
	}
	if len(values) > 0 {
		return wire.Object{{Name: "enum", Value: wire.MustMarshal(values)}}
	}
	f, _ := t.fieldsOf(branch) // Its translation reports an error.
	if own, _ := t.resolve(f.properties.Get(discriminator.Text("propertyName"))); own.Get("enum") != nil || own.Get("const") != nil {
		return nil
	}
	return wire.Object{{Name: "examples", Value: wire.MustMarshal([]string{path.Base(ref)})}}
}

// nullable lets a schema take null too.
func nullable(out wire.Object) wire.Object {
	if slices.ContainsFunc(out, func(m wire.Member) bool {
		return slices.Contains([]string{"$ref", "allOf", "anyOf", "oneOf", "not", "if", "const"}, m.Name)
	}) {
		return wire.Object{{Name: "anyOf", Value: wire.Array([]jsontext.Value{out.JSON(), jsontext.Value(`{"type":"null"}`)})}}
	}
	if types := typesOf(out); len(types) > 0 && !slices.Contains(types, "null") {
		out = out.With("type", wire.MustMarshal(append(types, "null")))
	}
	if values := array(out.Get("enum")); len(values) > 0 && !slices.ContainsFunc(values, func(v jsontext.Value) bool { return v.Kind() == 'n' }) {
		out = out.With("enum", wire.Array(append(values, jsonNull)))
	}
	return out
}
