package scan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

const maxSchemaDepth = 32

// A parameter is a property at any depth of an input schema.
type parameter struct {
	name, place string
	schema      wire.Object
}

// object returns the members of v, and none if v is not an object.
func object(v jsontext.Value) wire.Object {
	members, _ := wire.ParseObject(v)
	return members
}

// array returns the elements of v, and none if v is not an array.
func array(v jsontext.Value) []jsontext.Value {
	elements, _ := wire.ParseArray(v)
	return elements
}

func has(schema wire.Object, keywords ...string) bool {
	return slices.ContainsFunc(keywords, func(keyword string) bool { return schema.Get(keyword) != nil })
}

func (t *tool) checkSchema() {
	const place = "/inputSchema"
	raw := t.definition.Get("inputSchema")
	if raw.Kind() != '{' {
		t.report(noSchema, Medium, place, "The tool has no input schema.")
		return
	}
	schema := object(raw)
	extra := schema.Get("additionalProperties")
	switch {
	case len(schema.Object("properties")) > 0, extra.Kind() == 'f', len(object(extra)) > 0,
		has(schema, "$ref", "anyOf", "oneOf", "allOf", "patternProperties", "maxProperties", "unevaluatedProperties"):
	case has(schema, "properties") && extra == nil: // how most libraries spell "no arguments"
	default:
		t.report(looseSchema, Low, place, "The schema accepts any arguments.")
	}
	t.walk(schema, schema, place, 0)
}

// walk checks the properties of schema and of all that it contains.
func (t *tool) walk(root, schema wire.Object, place string, depth int) {
	if depth > maxSchemaDepth {
		t.report(looseSchema, Medium, place, "The schema nests too deeply for its parameters to be reviewed.")
		return
	}
	for _, member := range schema {
		at := string(jsontext.Pointer(place).AppendToken(member.Name))
		switch member.Name {
		case "properties", "patternProperties", "$defs", "definitions":
			for _, child := range object(member.Value) {
				p := parameter{child.Name, string(jsontext.Pointer(at).AppendToken(child.Name)), object(child.Value)}
				if member.Name == "properties" && child.Value.Kind() != 'f' {
					t.checkParameter(root, p)
				}
				t.walk(root, p.schema, p.place, depth+1)
			}
		case "items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "then", "else":
			t.walk(root, object(member.Value), at, depth+1)
			for i, child := range array(member.Value) {
				t.walk(root, object(child), fmt.Sprint(at, "/", i), depth+1)
			}
		}
	}
}

func (t *tool) checkParameter(root wire.Object, p parameter) {
	if !has(p.schema, "type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf", "properties") {
		t.report(looseSchema, Low, p.place, "The parameter %s accepts any value.", p.name)
	}
	description := p.schema.Get("description")
	if p.schema = resolve(root, p.schema); description != nil { // One beside a reference is the parameter's own.
		p.schema = p.schema.With("description", description)
	}
	t.checkReadOnlyParameter(p)
	budget := 32
	if parts := words(p.name); len(parts) > 0 && freeText(root, p.schema, &budget) {
		t.checkFreeText(p, parts[len(parts)-1], strings.Join(parts, " "))
	}
}

func (t *tool) checkFreeText(p parameter, noun, phrase string) {
	switch {
	case slices.Contains([]string{"command", "commands", "cmd", "cmdline", "shell", "argv"}, noun), phrase == "command line":
		t.report(freeCommand, Medium, p.place, "The parameter %s takes any command.", p.name)
		if t.readOnly {
			t.report(falseReadOnly, High, p.place, "The tool is said to be read-only, but %s takes any command.", p.name)
		}
	case slices.Contains([]string{"script", "sql", "javascript", "python"}, noun), t.takesCode(p, phrase):
		t.report(freeCode, Medium, p.place, "The parameter %s takes any code.", p.name)
		if t.readOnly {
			t.report(falseReadOnly, Medium, p.place, "The tool is said to be read-only, but %s takes any code.", p.name)
		}
	case slices.Contains([]string{"url", "urls", "uri", "uris", "endpoint", "webhook", "href"}, noun),
		p.schema.Text("format") == "uri", p.schema.Text("format") == "url":
		t.report(freeURL, Low, p.place, "The parameter %s takes any URL.", p.name)
	}
}

// takesCode tells a program from a country's code, and SQL from a search query.
func (t *tool) takesCode(p parameter, phrase string) bool {
	phrase = strings.TrimSuffix(phrase, " code")
	if slices.Contains([]string{"python", "js", "javascript", "sql query"}, phrase) {
		return true
	}
	if !slices.Contains([]string{"code", "source", "expression", "query", "statement"}, phrase) {
		return false
	}
	return slices.ContainsFunc(words(t.name+" "+strings.ToLower(p.schema.Text("description"))), func(word string) bool {
		return word == "sql" || phrase != "query" && slices.Contains([]string{"run", "exec", "execute", "eval", "evaluate", "python", "javascript"}, word)
	})
}

// resolve follows a reference within the schema. Any other is never loaded.
func resolve(root, schema wire.Object) wire.Object {
	pointer, ok := strings.CutPrefix(schema.Text("$ref"), "#")
	if !ok {
		return schema
	}
	for token := range jsontext.Pointer(pointer).Tokens() {
		root = root.Object(token)
	}
	return root
}

// freeText reports whether schema admits any string, alone or in a list.
// The budget ends cycles of references.
func freeText(root, schema wire.Object, budget *int) bool {
	if *budget--; *budget < 0 {
		return true
	}
	schema = resolve(root, schema)
	if pattern := strings.Trim(schema.Text("pattern"), "^$"); has(schema, "enum", "const") || pattern != "" && pattern != ".*" && pattern != ".+" {
		return false
	}
	free := func(v jsontext.Value) bool { return freeText(root, object(v), budget) }
	if options := slices.Concat(array(schema.Get("anyOf")), array(schema.Get("oneOf"))); len(options) > 0 {
		return slices.ContainsFunc(options, free)
	}
	for _, part := range array(schema.Get("allOf")) {
		if !free(part) {
			return false
		}
	}
	kind := string(schema.Get("type"))
	return kind == "" || strings.Contains(kind, "string") || strings.Contains(kind, "array") && free(schema.Get("items"))
}

func (p parameter) choices() []string {
	var choices []string
	for _, v := range array(p.schema.Get("enum")) {
		if text, ok := wire.Unquote(v); ok {
			choices = append(choices, text)
		}
	}
	return choices
}
