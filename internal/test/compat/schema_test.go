package compat

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
)

// at follows names from a decoded JSON value, and returns the zero T if no T is there.
func at[T any](value any, names ...string) T {
	for _, name := range names {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	found, _ := value.(T)
	return found
}

func members(value any, names ...string) map[string]any { return at[map[string]any](value, names...) }

// addValue adds the type of each part of a decoded JSON value.
func (f facts) addValue(subject string, value any) {
	switch value := value.(type) {
	case map[string]any:
		f.add("%s: object", strings.TrimSpace(subject))
		for name, member := range value {
			f.addValue(subject+"."+name, member)
		}
	case []any:
		f.add("%s: array", strings.TrimSpace(subject))
		for _, element := range value {
			f.addValue(subject+"[]", element)
		}
	case string:
		f.add("%s: string", subject)
	case float64:
		f.add("%s: number", subject)
	case bool:
		f.add("%s: boolean", subject)
	}
}

// addInput adds a JSON Schema of what users send. Its references point into document.
func (f facts) addInput(subject string, schema, document any) {
	schemaReader{f, document, true}.read(subject, schema, nil)
}

// addOutput adds a JSON Schema of what users receive, where a newly required member harms nobody.
func (f facts) addOutput(subject string, schema, document any) {
	schemaReader{f, document, false}.read(subject, schema, nil)
}

// A schemaReader gives the same facts however a schema is laid out.
type schemaReader struct {
	facts
	document any
	input    bool
}

// read adds one schema. within has the references that led to it, so that a recursive one ends.
func (r schemaReader) read(subject string, schema any, within []string) {
	if ref := at[string](schema, "$ref"); ref != "" && !slices.Contains(within, ref) {
		r.read(subject, at[any](r.document, strings.Split(ref, "/")[1:]...), append(within, ref))
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		for _, branch := range at[[]any](schema, keyword) {
			r.read(subject, branch, within)
		}
	}
	name := strings.TrimSpace(subject)
	for _, kind := range append(at[[]any](schema, "type"), at[string](schema, "type")) {
		if kind != "" && kind != "null" {
			r.add("%s: %s", name, kind)
		}
	}
	for _, choice := range append(at[[]any](schema, "enum"), at[any](schema, "const")) {
		if choice != nil {
			r.add("%s: may be %v", name, choice)
		}
		if _, ok := choice.(string); ok {
			r.add("%s: string", name)
		}
	}
	for _, keyword := range []string{"format", "contentEncoding"} {
		if format := at[string](schema, keyword); format != "" {
			r.add("%s: in %s", name, format)
		}
	}
	for _, member := range at[[]any](schema, "required") {
		if r.input {
			r.add("%s%s%s", name, required, member)
		}
	}
	for _, keyword := range []string{"properties", "patternProperties"} {
		for key, member := range members(schema, keyword) {
			r.read(subject+"."+key, member, within)
			if !slices.ContainsFunc([]string{"type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"}, func(k string) bool { return at[any](member, k) != nil }) {
				r.add("%s.%s: any", subject, key)
			}
		}
	}
	for keyword, step := range map[string]string{"items": "[]", "additionalProperties": ".*"} {
		if inner := members(schema, keyword); inner != nil {
			r.read(subject+step, inner, within)
		}
	}
}

// addAdminAPI reads the OpenAPI document that the gateway serves.
func (p *program) addAdminAPI() {
	_, text := p.fetch(http.MethodGet, "/v1/openapi.json", "")
	document := p.decode(text)
	body := func(holder any) any { return at[any](holder, "content", "application/json", "schema") }
	for path, item := range members(document, "paths") {
		for method, operation := range members(item) {
			route := "api " + strings.ToUpper(method) + " " + path
			p.add("%s: operation %s", route, at[string](operation, "operationId"))
			for _, parameter := range at[[]any](operation, "parameters") {
				name := at[string](parameter, "in") + " " + at[string](parameter, "name")
				p.addInput(route+" "+name, at[any](parameter, "schema"), document)
				if at[bool](parameter, "required") {
					p.add("%s%s%s", route, required, name)
				}
			}
			if at[bool](operation, "requestBody", "required") {
				p.add("%s%sa body", route, required)
			}
			p.addInput(route+" request ", body(members(operation, "requestBody")), document)
			p.addOutput(route+" response ", body(members(operation, "responses", "200")), document)
			for name, header := range members(operation, "responses", "200", "headers") {
				p.addOutput(route+" response header "+name, at[any](header, "schema"), document)
			}
			p.addOutput("api failure ", body(members(operation, "responses", "default")), document)
		}
	}
}

func TestLayoutOfASchemaDoesNotMatter(t *testing.T) {
	want := []string{"x .list: array", "x .list[]: may be a", "x .list[]: may be b", "x .list[]: string", "x .wait: number", "x .wait: string", "x: object", "x: requires wait"}
	for _, text := range []string{
		`{"type":["object"],"required":["wait"],"properties":{"wait":{"type":["string","number"]},"list":{"type":"array","items":{"type":"string","enum":["a","b"]}}}}`,
		`{"$ref":"#/$defs/root","$defs":{"choice":{"oneOf":[{"const":"a"},{"enum":["b"]}]},"root":{"type":"object","required":["wait"],"additionalProperties":false,
			"properties":{"wait":{"anyOf":[{"type":"string"},{"type":"number"}]},"list":{"type":["null","array"],"items":{"$ref":"#/$defs/choice"}}}}}}`,
	} {
		p := &program{t: t, facts: facts{}}
		schema := p.decode([]byte(text))
		p.addInput("x ", schema, schema)
		assert.Equal(t, slices.Sorted(maps.Keys(p.facts)), want)
	}
}
