package schema

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

func compile(t testing.TB, raw string) *Schema {
	t.Helper()
	s, err := Compile(jsontext.Value(raw))
	if err != nil {
		t.Fatalf("%.200s: %v", raw, err)
	}
	return s
}

func TestValidate(t *testing.T) {
	const draft7, draft4 = `"$schema":"http://json-schema.org/draft-07/schema#",`, `"$schema":"http://json-schema.org/draft-04/schema#",`
	for _, c := range []struct{ name, schema, good, bad, want string }{
		{"fields", `{"properties":{"a":{"items":{"properties":{"b":{"type":"integer"}}}}},"required":["a","c"],"additionalProperties":{"const":1}}`,
			`{"a":[],"c":1.0}`, `{"a":[{"b":"private"}],"d":"private"}`, "a[0].b: expected integer, got string; c: is required; d: expected 1"},
		{"unknown field", `{"additionalProperties":false}`, ``, `{"a\u001b":1}`, "a\uFFFD: is not a known field"},
		{"enum", `{"enum":["a",2,null]}`, `2.0`, `"private"`, `arguments: expected one of "a", 2, null`},
		{"optional", `{"anyOf":[{"type":"string","maxLength":1},{"type":"null"}]}`, `null`, `"private"`, "arguments: expected a length of at most 1"},
		{"types", `{"anyOf":[{"type":"string"},{"type":"null"}]}`, `""`, `1`, "arguments: expected null or string"},
		{"forms", `{"oneOf":[{"required":["a"]},{"required":["b"]}]}`, `{"a":1}`, `{}`, "arguments: fits no allowed form: (a: is required) or (b: is required)"},
		{"definitions", `{"properties":{"a":{"$ref":"#/definitions/a"}},"definitions":{"a":{"type":["string","null"]}}}`, `{"a":null}`, `{"a":1}`, "a: expected null or string, got number"},
		{"recursive", `{"$ref":"#/$defs/n","$defs":{"n":{"properties":{"next":{"$ref":"#/$defs/n"},"no":false,"any":true}}}}`, `{"next":{"any":1}}`, `{"next":{"no":1}}`, "next.no: is not allowed"},
		{"2020-12 by default", `{"prefixItems":[{"type":"string"}],"items":false}`, `["a"]`, `["a",1]`, "1: is not allowed"},
		{"draft 7 ignores what stands by a $ref", `{` + draft7 + `"properties":{"a":{"$ref":"#/definitions/a","minimum":5}},"definitions":{"a":{"type":"number"}}}`, `{"a":1}`, `{"a":""}`, "a: expected number, got string"},
		{"draft 4", `{` + draft4 + `"minimum":1,"exclusiveMinimum":true,"required":[]}`, `2`, `1`, "arguments: expected more than 1"},
		{"draft 4 unstated", `{"maximum":1.5,"exclusiveMaximum":true,"minimum":0,"exclusiveMinimum":false}`, `0`, `1.5`, "arguments: expected less than 1.5"},
		{"draft 4 anchor", `{"$ref":"#a","definitions":{"a":{"id":"#a","type":"null"}}}`, `null`, `1`, "arguments: expected null, got number"},
		{"draft 7 tuple unstated", `{"items":[{"const":1}],"additionalItems":false}`, `[1]`, `[1,2]`, "arguments: has too many items, by 1"},
		{"draft 7 dependencies unstated", `{"dependencies":{"a":["b"]}}`, `{}`, `{"a":1}`, "b: is required with a"},
		{"draft 3 required", `{"properties":{"a":{"required":true},"b":{"required":false}}}`, `{"a":1}`, `{}`, "a: is required"},
		{"formats annotate", `{` + draft7 + `"format":"email","type":"string"}`, `"x"`, `1`, "arguments: expected string, got number"},
		{"lookahead", `{"pattern":"^(?!\\.).+$"}`, `"a"`, `".private"`, `arguments: expected a string that matches ^(?!\.).+$`},
		{"$ is the very end", `{"pattern":"^a$"}`, `"a"`, `"a\n"`, "arguments: expected a string that matches ^a$"},
		{"digits are ASCII", `{"pattern":"^\\d\\_$"}`, `"1_"`, `"١_"`, `arguments: expected a string that matches ^\d\_$`},
		{"Unicode properties", `{"pattern":"^\\p{Letter}\\p{Script=Greek}$"}`, `"éα"`, `"éa"`, `arguments: expected a string that matches ^\p{Letter}\p{Script=Greek}$`},
		{"big integers", `{"maximum":9007199254740992}`, `9007199254740992`, `9007199254740993`, "arguments: expected at most 9007199254740992"},
		{"decimals", `{"multipleOf":0.01}`, `19.99`, `0.001`, "arguments: expected a multiple of 0.01"},
		{"huge exponents", `{"maximum":10,"exclusiveMinimum":0}`, `1e-99999999999999999999`, `1e999999999`, "arguments: expected at most 10"},
		{"huge counts", `{"maxLength":18446744073709551616,"minLength":2}`, `"\ud800b"`, `"a"`, "arguments: expected a length of at least 2"},
		{"long numbers", `{"multipleOf":3,"minimum":1e400}`, strings.Repeat("9", 500), strings.Repeat("9", 399), "arguments: expected at least 1" + strings.Repeat("0", 119) + "…"},
		{"the meant form", `{"anyOf":[{"properties":{"op":{"const":"not"}},"required":["a"]},{"properties":{"op":{"const":"eq"}},"required":["b"]}]}`,
			`{"op":"eq","b":1}`, `{"op":"eq"}`, "b: is required"},
		{"names", `{"items":{"propertyNames":{"maxLength":1}}}`, `[{"a":1}]`, `[{"ab":1}]`, "0.ab: is not an allowed name"},
		{"the meta-schema", `{"$ref":"https://json-schema.org/draft/2020-12/schema"}`, `{"items":{}}`, `{"items":{"minItems":-1}}`, "items.minItems: expected at least 0"},
		{"dynamic references", `{"$ref":"list","$defs":{"a/ %":{"$dynamicAnchor":"x","type":"string"},"list":{"$id":"list","items":{"$dynamicRef":"#x"},"$defs":{"x":{"$dynamicAnchor":"x"}}}}}`,
			`[""]`, `[1]`, "0: expected string, got number"},
		{"recursive references", `{"$schema":"https://json-schema.org/draft/2019-09/schema","$recursiveAnchor":true,"$ref":"tree","maxItems":1,"$defs":{"t":{"$id":"tree","$recursiveAnchor":true,"items":{"$recursiveRef":"#"}}}}`,
			`[[1]]`, `[[1,2]]`, "0: expected 1 or fewer items"},
		{"duplicates", `{}`, `{}`, `{"a":1,"a":2}`, "the arguments cannot be checked: an object has the same name twice"},
		{"bad JSON", `{}`, `{}`, `{"a":private}`, "the arguments cannot be checked: not valid JSON"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := compile(t, c.schema)
			if err := s.Validate(t.Context(), jsontext.Value(c.good)); err != nil {
				t.Errorf("%s: %v", c.good, err)
			}
			if err := s.Validate(t.Context(), jsontext.Value(c.bad)); err == nil || err.Error() != c.want {
				t.Errorf("got  %v\nwant %s", err, c.want)
			}
		})
	}
}

func TestBadSchemas(t *testing.T) {
	for raw, want := range map[string]string{
		`{"properties":{"a":{"type":"int"}}}`:    `properties.a.type: expected one of "array"`,
		`{"pattern":"("}`:                        "pattern: expected a valid regex",
		`{"$schema":"https://example.com/mine"}`: "is not supported",
		`{"$ref":"#/$defs/gone"}`:                "not found",
		`{"not":{"$ref":"#"}}`:                   "in a loop",
		`{"maximum":1e999999999}`:                "more than 400 digits",
		`null`:                                   "not a valid JSON Schema",
		`{} {}`:                                  "not valid JSON",
		``:                                       "not valid JSON",
		strings.Repeat(`{"not":`, 5000):          "nested more than",
		`{"allOf":[` + strings.Repeat(`{},`, 5e4):                                                   "too complex",
		strings.Repeat(`{"not":`, 99) + `{}` + strings.Repeat(`}`, 99):                              "more than 64 deep",
		`{"properties":{"` + strings.Repeat("n", 1e5) + `":{"allOf":[` + strings.Repeat(`{},`, 999): "too complex",
	} {
		if _, err := Compile(jsontext.Value(raw)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %s", raw, err, want)
		}
	}
}

func TestReferencesAreNeverLoaded(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a reference was fetched") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "schema.json")
	assert.NoError(t, os.WriteFile(file, []byte(`{}`), 0o600))
	for _, ref := range []string{server.URL, "file://" + file, file, "schema.json"} {
		if _, err := Compile(jsontext.Value(`{"$ref":"` + ref + `"}`)); err == nil || !strings.Contains(err.Error(), "never loaded") {
			t.Errorf("%s: %v", ref, err)
		}
	}
}

func TestMessagesAreBounded(t *testing.T) {
	s := compile(t, `{"items":{"enum":["`+strings.Repeat("x", 1e4)+`"]}}`)
	if err := s.Validate(t.Context(), jsontext.Value(`[`+strings.Repeat(`1,`, 999)+`1]`)); err == nil || len(err.Error()) > 2000 || !strings.HasSuffix(err.Error(), "and more") {
		t.Errorf("got %v", err)
	}
}

const small = `{"type":"object","properties":{"owner":{"type":"string"},"number":{"type":"integer","minimum":1},"state":{"enum":["open","closed"]}},"required":["owner"]}`

func TestConcurrentChecks(t *testing.T) {
	s := compile(t, small)
	var group sync.WaitGroup
	for i := range 16 {
		group.Go(func() {
			for range 50 {
				if err := s.Validate(t.Context(), fmt.Appendf(nil, `{"owner":"a","number":%d}`, i%2)); (err == nil) != (i%2 == 1) {
					t.Errorf("number %d: %v", i%2, err)
				}
			}
		})
	}
	group.Wait()
}

func TestParamHeaders(t *testing.T) {
	got, err := ParamHeaders(jsontext.Value(`{"properties":{"a":{"properties":{"b":{"type":["integer","null"],"x-mcp-header":"B"}}},
		"x-mcp-header":{"type":"string","x-mcp-he\u0061der":"Region","default":{"x-mcp-header":""}}}}`))
	if diff := cmp.Diff([]wire.ParamHeader{{Name: "B", Path: []string{"a", "b"}}, {Name: "Region", Path: []string{"x-mcp-header"}}}, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	const marked = `{"type":"string","x-mcp-header":"A"}`
	for raw, want := range map[string]string{
		marked:                     "reached through",
		`{"items":` + marked + `}`: "reached through",
		`{"$defs":{"a":{"properties":{"a":` + marked + `}}}}`:                          "reached through",
		`{"properties":{"a":{"type":"number","x-mcp-header":"A"}}}`:                    "must be on a string",
		`{"properties":{"a":{"type":"string","x-mcp-header":"A\r\nB"}}}`:               "not a valid header name",
		`{"properties":{"a":` + marked + `,"b":{"type":"string","x-mcp-header":"a"}}}`: "repeats",
	} {
		if _, err := ParamHeaders(jsontext.Value(raw)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", raw, err, want)
		}
	}
}

func BenchmarkValidate(b *testing.B) {
	s, arguments := compile(b, small), jsontext.Value(`{"owner":"acme","number":42,"state":"open"}`)
	b.ReportAllocs()
	for b.Loop() {
		if err := s.Validate(b.Context(), arguments); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkCompile(b *testing.B) {
	for b.Loop() {
		compile(b, small)
	}
}
