package schema

import (
	"testing"

	"mcpgate/internal/test/assert"
)

func TestFind(t *testing.T) {
	const shapes = `{"type":"object","additionalProperties":true,"$defs":{"edit":{"properties":{"file":{"type":"string"},"next":{"$ref":"#/$defs/edit"}}}},
		"oneOf":[{"properties":{"either":{"type":"string"}}}],
		"properties":{"path":{"type":"string"},"maybe":{"anyOf":[{"type":"string"},{"type":"null"}]},"any":{},"count":{"type":"integer"},"a.b":{"type":"string"},
			"paths":{"type":"array","items":{"type":"string"}},"list":{"type":"array"},"ids":{"type":"array","items":{"type":"integer"}},
			"edits":{"type":"array","items":{"$ref":"#/$defs/edit"}},"options":{"type":"object"},"loose":{"properties":{"a":{}},"additionalProperties":{}},"map":{"properties":{"a":{}},"additionalProperties":{"type":"string"}}}}`
	for want, paths := range map[Presence][]string{
		Declared: {"path", "maybe", "any", "a.b", "paths", "list", "either", "edits.file", "edits.next.next.file"},
		Unlisted: {"options.url", "map.b", "loose.path", "any.thing"},
		Absent:   {"file_path", "Path", "count", "ids", "options", "path.more", "edits.path", "a"},
	} {
		for _, path := range paths {
			assert.Equal(t, assert.Must(Compile([]byte(shapes))).Find(path, true), want, path)
		}
	}
	assert.Equal(t, assert.Must(Compile([]byte(shapes))).Find("count", false), Declared, "a number")
	assert.Equal(t, assert.Must(Compile([]byte(`{"type":"object"}`))).Find("path", true), Unlisted, "an open schema")
	assert.Equal(t, assert.Must(Compile([]byte(`{"additionalProperties":false}`))).Find("path", true), Absent, "no arguments")
}

func TestWithDefaults(t *testing.T) {
	s := assert.Must(Compile([]byte(`{"$defs":{"size":{"default":9007199254740993}},"allOf":[{"properties":{"all":{"default":true}}}],"anyOf":[{"properties":{"no":{"default":1}}}],
		"properties":{"size":{"$ref":"#/$defs/size"},"none":{"default":null},"page":{"properties":{"limit":{"default":10}}},"rows":{"items":{"properties":{"n":{"default":[1.50]}}}}}}`)))
	for given, want := range map[string]string{
		`{}`: `{"all":true,"size":9007199254740993}`,
		`{"size":null,"all":false,"page":{},"rows":[{},{"n":2}]}`: `{"size":null,"all":false,"page":{"limit":10},"rows":[{"n":[1.50]},{"n":2}]}`,
	} {
		assert.Equal(t, string(s.WithDefaults([]byte(given))), want)
	}
}

func TestValidateKnownFindsOnlyCertainFaults(t *testing.T) {
	for _, c := range []struct {
		schema, arguments string
		valid             bool
	}{
		{`{"properties":{"a":{"type":"integer"},"b":{"type":"integer"}}}`, `{"a":"?","b":1}`, true},
		{`{"properties":{"a":{"type":"integer"},"b":{"type":"integer"}}}`, `{"a":"?","b":"one"}`, false},
		{`{"properties":{"a":{"type":"integer"}}}`, `{"a":"x?"}`, false},
		{`{"properties":{"a":{"type":"string","pattern":"^y"}}}`, `{"a":"?x"}`, true},
		{`{"required":["b"]}`, `{"a":"?"}`, false},
		{`{"additionalProperties":false}`, `{"a":"?"}`, false},
		{`{"if":{"properties":{"a":{"const":1}}},"then":{"required":["b"]}}`, `{"a":"?"}`, true},
		{`{"not":{"properties":{"a":{"const":1}}}}`, `{"a":"?"}`, true},
		{`{"oneOf":[{"properties":{"a":{"const":1}}},{"properties":{"a":{"const":2}}}]}`, `{"a":"?"}`, true},
		{`{"oneOf":[{"required":["b"]},{"required":["c"]}]}`, `{"a":"?"}`, false},
		{`{"properties":{"a":{"uniqueItems":true,"enum":[[1,2]]}}}`, `{"a":["?","?"]}`, true},
	} {
		err := assert.Must(Compile([]byte(c.schema))).ValidateKnown(t.Context(), []byte(c.arguments), "?")
		assert.Equal(t, err == nil, c.valid, c.schema+" "+c.arguments)
	}
}
