package openapi_test

import (
	"encoding/binary"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/openapi"
	"mcpgate/internal/upstream/rest"
	"mcpgate/internal/upstream/rest/resttest"
)

const (
	v2  = "swagger: '2.0'\n"
	v30 = "openapi: 3.0.3\n"
	v31 = "openapi: 3.1.0\n"
)

func compile(t testing.TB, document string) *rest.API {
	t.Helper()
	return assert.OK(openapi.Compile(t.Context(), []byte(document), &config.Server{}, 5000))(t)
}

// first returns the definition of a document's first tool.
func first(t testing.TB, document string) wire.Object {
	t.Helper()
	tool := compile(t, document).Tools[0]
	assert.Equal(t, tool.Withheld, "")
	return assert.Must(wire.ParseObject(tool.Definition))
}

func names(api *rest.API) (all []string) {
	for _, tool := range api.Tools {
		all = append(all, tool.Name)
	}
	return all
}

func TestNames(t *testing.T) {
	paths := []string{
		`  /orders/{id}: {get: {}, put: {operationId: " issues/create "}, post: {operationId: 404}}`,
		`  /a-b: {get: {}, put: {operationId: twice}}`,
		`  /a_b: {get: {}, post: {operationId: twice}}`,
		`  /taken: {get: {}, put: {operationId: get_taken}, post: {operationId: "all*"}}`,
		`  /: {get: {}}`,
	}
	want := map[string]string{}
	for _, tool := range compile(t, v30+"paths:\n"+strings.Join(paths, "\n")).Tools {
		want[tool.Method+" "+tool.Path] = tool.Name
	}
	assert.Equal(t, want, map[string]string{
		"GET /orders/{id}": "get_orders_by_id", "PUT /orders/{id}": "issues/create", "POST /orders/{id}": "404",
		"GET /a-b": "get_a_b_" + wire.Digest([]byte("GET /a-b"))[7:15], "GET /a_b": "get_a_b_" + wire.Digest([]byte("GET /a_b"))[7:15],
		"PUT /a-b": "put_a_b", "POST /a_b": "post_a_b", "GET /": "get",
		"GET /taken": "get_taken_" + wire.Digest([]byte("GET /taken"))[7:15], "PUT /taken": "get_taken", "POST /taken": "post_taken",
	})

	slices.Reverse(paths)
	narrowed := assert.OK(openapi.Compile(t.Context(), []byte(v30+"paths:\n"+strings.Join(paths, "\n")), &config.Server{IncludePaths: []string{"/a-b"}}, 10))(t)
	assert.Strings(t, names(narrowed), want["GET /a-b"], want["PUT /a-b"])
}

func TestNarrowing(t *testing.T) {
	for _, c := range []struct{ tags, paths, want string }{
		{"Billing", "", "invoice"},
		{"", "/orders/{order}/", "getOrder cancelOrder invoice"},
		{"orders", "/orders/{id}", "getOrder cancelOrder"},
		{"billing typo", "/", `invoice ["typo" of include_tags, which no operation has]`},
		{"", "/order", `include_tags and include_paths leave none of the document's operations; "/order" of include_paths, which no operation has`},
		{"", "", "the document has 5 operations, and settings.limits.tools_per_server is 4; narrow it with include_tags or include_paths"},
	} {
		api, err := openapi.Compile(t.Context(), []byte(resttest.Shop), &config.Server{IncludeTags: strings.Fields(c.tags), IncludePaths: strings.Fields(c.paths)}, 4)
		got := fmt.Sprint(err)
		if err == nil {
			got = strings.TrimSuffix(fmt.Sprint(strings.Join(names(api), " "), " ", api.Notes), " []")
		}
		assert.Equal(t, got, c.want)
	}
}

func TestAnOperationIsWithheldAlone(t *testing.T) {
	site := resttest.New(t, "{}")
	body := func(mediaType, schema string) string {
		return fmt.Sprintf(`/x: {post: {requestBody: {content: {%s: {schema: %s}}}}}`, mediaType, schema)
	}
	for operation, reason := range map[string]string{
		body("application/json", `{properties: {a: {$ref: "`+site.URL+`/openapi.yaml#/A"}}}`): "another document",
		body("application/json", `{$ref: "file:///etc/passwd"}`):                              "another document",
		body("application/json", `{items: {$ref: "#/components/schemas/Gone"}}`):              "not in the document",
		body("application/json", `{$ref: "#/components/schemas/Loop"}`):                       "in a circle",
		body("application/json", `{$ref: "#/components/schemas/Self"}`):                       "defined by itself",
		body("application/json", `{items: {$dynamicRef: "#a"}}`):                              "$dynamicRef",
		body("application/json", `{items: {$ref: "#anchor"}}`):                                "a JSON Pointer",
		body("application/xml", `{type: object, properties: {a: {}}}`):                        `its body is "application/xml"`,
		body("multipart/mixed", `{}`):                                                         `its body is "multipart/mixed"`,
		`/x: {get: {parameters: [{$ref: "other.yaml#/p"}]}}`:                                  "another document",
		`/x: {get: {parameters: oops}}`:                                                       "not a list",
		`/x: {get: {parameters: [{in: query}]}}`:                                              "lacks its name",
		`/x: {get: {parameters: [{name: a, in: body}]}}`:                                      `"body" is not a location`,
		`/x: {get: {parameters: [{name: a, in: query, required: maybe}]}}`:                    "required has a value of the wrong type",
		`/x: {get: {parameters: [{name: a, in: header, style: form}]}}`:                       `the style "form" is not defined for the header`,
		`/x: {get: {parameters: [{name: "a\r\nb", in: header}]}}`:                             "cannot be the name of a header",
		`/x: {trace: {}}`:                        "TRACE",
		`/../admin: {get: {}}`:                   "does not lie under",
		`/a/%2e%2E/b: {get: {}}`:                 "does not lie under",
		`"@evil.example/": {get: {}}`:            "does not lie under",
		`//evil.example/x: {get: {}}`:            "does not lie under",
		`"/x?key=1": {get: {}}`:                  "has a query",
		`"/x/{a": {get: {}}`:                     "a brace",
		strings.Repeat("/a", 40) + ": {get: {}}": "32 segments",
	} {
		api := compile(t, v31+"paths:\n  "+operation+`
  /fine: {get: {}}
components:
  schemas: {Loop: {$ref: "#/components/schemas/Loop"}, Self: {allOf: [{$ref: "#/components/schemas/Self"}]}}`)
		assert.Contains(t, api.Tools[0].Withheld, reason)
		assert.Equal(t, api.Tools[1].Withheld, "", operation)
	}
	api := compile(t, v30+`paths: {/far: {$ref: "`+site.URL+`/openapi.yaml"}, /fine: {get: {}}}`)
	assert.Contains(t, api.Notes[0], `the path "/far"`, "another document")
	assert.Strings(t, site.TakeLines())
	assert.Contains(t, compile(t, v2+`paths: {/x: {get: {parameters: [{name: a, in: query, type: array, items: {type: array}}]}}}`).Tools[0].Withheld, "a list of lists")
}

func TestABrokenDocumentIsExplained(t *testing.T) {
	aliases := v30 + "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range 8 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	for document, cause := range map[string]string{
		"":                                     "empty",
		"<!DOCTYPE html><title>Docs</title>":   "a web page",
		`{"detail":"Not Found"}`:               "no openapi or swagger key",
		`[1]`:                                  "no openapi or swagger key",
		`{"swaggerVersion":"1.2"}`:             "another version",
		"openapi: 4.0.0":                       "another version",
		v30 + "info: {}":                       "no operations",
		v30 + "paths: [a]":                     "no operations",
		`{"openapi":"3.0.0","paths":{"/a":{"g`: "the file ends too early",
		v30 + "paths:\n\t/a: {}":               "line 3: invalid YAML",
		v30 + "info: caf\xe9":                  "line 2: this is not UTF-8",
		strings.Repeat("[", 300) + strings.Repeat("]", 300): "nested more than",
		aliases: "aliases",
		v30 + "a: [" + strings.Repeat("1,", 2<<20) + "]": "too many values",
		strings.Repeat(" ", rest.MaxDocumentBytes+1):     "larger than 32 MiB",
	} {
		_, err := openapi.Compile(t.Context(), []byte(document), &config.Server{}, 10)
		assert.Contains(t, fmt.Sprint(err), cause)
	}
}

func TestADocumentReadsTheSameHoweverItWasSaved(t *testing.T) {
	const asJSON = `{"openapi": "3.0.0", "paths": {"/café": {"get": {"summary": "Café", "responses": {"200": {"content": {"text/csv": {}}}},
		"parameters": [{"name": "n", "in": "query", "schema": {"enum": [9007199254740993, 1.10, "0123"]}}]}}}}`
	const asYAML = "openapi: 3.0\nx-n: &n {enum: [9007199254740993, 1.10, 0123]}\npaths:\n  /café:\n    get:\n      summary: Café\n" +
		"      responses: {200: {content: {text/csv: {}}}}\n      parameters: [{name: n, in: query, schema: {<<: *n}}]\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(asYAML)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	want := string(first(t, asJSON).JSON())
	assert.Contains(t, want, `"enum":[9007199254740993,1.10,"0123"]`, `"path":"/caf%C3%A9"`, `"accept":"text/csv"`)
	for _, document := range []string{asYAML, "\ufeff" + asJSON, "// saved\n" + asJSON, "---\n" + strings.ReplaceAll(asYAML, "\n", "\r\n"), string(wide)} {
		assert.Equal(t, string(first(t, document).JSON()), want)
	}
}

func TestReferencesCannotMultiplyTheWork(t *testing.T) {
	doubling := func(keyword string) string {
		document := v30 + `paths: {/x: {post: {requestBody: {content: {application/json: {schema: {$ref: "#/s0"}}}}}}}` + "\ns60: {type: string}\n"
		for i := range 60 {
			document += fmt.Sprintf("s%d: "+keyword+"\n", i, fmt.Sprintf(`{$ref: "#/s%d"}`, i+1))
		}
		return document
	}
	definition := first(t, doubling(`{properties: {a: %[2]s, b: %[2]s}}`))
	if size := len(definition.JSON()); size > 10_000 {
		t.Errorf("the definition has %d bytes", size)
	}
	assert.Contains(t, compile(t, doubling(`{allOf: [%[2]s, %[2]s]}`)).Tools[0].Withheld, "too long a chain")
}

func FuzzCompile(f *testing.F) {
	f.Add(resttest.Shop, `{"id":"a/b","tag":["x"],"item":"tea"}`)
	f.Add(v2+`paths: {"/f/{p}": {post: {parameters: [{name: f, in: formData, type: file}, {name: l, in: query, type: array, collectionFormat: tsv}]}}}`, `{"p":1,"f":{"base64":"AA"},"l":[1,2]}`)
	f.Add(v31+`paths: {"/{p}": {put: {parameters: [{name: p, in: path, style: matrix}, {name: o, in: query, style: deepObject}],
  requestBody: {content: {application/json: {schema: {$ref: "#/n"}}}}}}}`+"\nn: {nullable: true, properties: {n: {$ref: '#/n'}}}", `{"p":{"a":1},"o":{"a":[1]},"n":{}}`)
	f.Fuzz(func(t *testing.T, document, arguments string) {
		api, err := openapi.Compile(t.Context(), []byte(document), &config.Server{}, 100)
		if err != nil {
			return
		}
		for _, tool := range api.Tools {
			if tool.Withheld != "" {
				continue
			}
			definition := assert.OK(wire.ParseObject(tool.Definition))(t)
			_, _ = schema.Compile(definition.Get("inputSchema")) // Discovery withholds one that does not compile.
			operation := assert.OK(rest.NewOperation(definition.Get(rest.BindingMember), definition.Get(rest.ContextMember), &config.Server{}, tool.Name))(t)
			request, err := operation.Request([]byte(arguments))
			if err != nil {
				continue
			}
			u := assert.OK(url.Parse("https://api.example/v1" + request.Path + "?" + request.Query))(t)
			if u.EscapedPath() != "/v1"+request.Path || u.Fragment != "" || strings.Count(request.Path, "/") != strings.Count(operation.Path, "/") ||
				!strings.HasPrefix(path.Clean(u.Path)+"/", "/v1/") {
				t.Errorf("%s became %s", operation.Path, request.Path)
			}
		}
	})
}
