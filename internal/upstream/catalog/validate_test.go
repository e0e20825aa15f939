package catalog_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/catalog"
)

func TestDefinitionsKeepTheirBytes(t *testing.T) {
	sc := newCatalog(t, "t")
	definition := `{"x-new":[1.0,1e3,null],"name":"t","title":"\u00e9 <b> \ud800","inputSchema":{"type":"object","definitions":{"n":{"$ref":"#/definitions/m"},"m":{"properties":{"next":{"$ref":"#/definitions/m"}}}},` +
		`"properties":{"any":true,"id":{"type":["integer","null"],"maximum":9007199254740993,"default":null},"region":{"type":"string","x-mcp-header":"Region"}}},` +
		`"outputSchema":{"type":"array"},"_meta":{"n":9007199254740993}}`
	for range 2 {
		sc.discover(definition)
		sc.serves("t", definition)
	}
	compiled, headers, err := sc.tool("t").InputSchema()
	assert.NoError(sc, err)
	if len(headers) != 1 || compiled.Validate(t.Context(), jsontext.Value(`{"id":"x"}`)) == nil {
		t.Errorf("the headers are %v, or a bad argument passed", headers)
	}
}

func TestNullOptionalMembersAreDropped(t *testing.T) {
	sc := newCatalog(t)
	sc.discover(tool("a", `, "annotations": null, "title": null, "outputSchema": null, "icons": null, "_meta": null`),
		tool("b", `,"annotations":{"title":null,"readOnlyHint":true,"destructiveHint":null,"mine":null}`))
	sc.serves("a", tool("a", ""))
	sc.serves("b", tool("b", `,"annotations":{"readOnlyHint":true,"mine":null}`))
	if got := string(sc.tool("b").Annotations); got != `{"readOnlyHint":true,"mine":null}` {
		t.Errorf("the annotations are %s", got)
	}
}

func TestABadToolAloneIsWithheld(t *testing.T) {
	input := func(members string) string { return `{"name":"bad","inputSchema":{"type":"object",` + members + `}}` }
	sc := newCatalog(t, "good", "bad")
	sc.limits.SchemaBytes = 1000
	for _, c := range []struct{ definition, reason string }{
		{`7`, "no name"},
		{`{"name":7,"inputSchema":{"type":"object"}}`, "no name"},
		{tool(strings.Repeat("n", 600), ""), "name is longer"},
		{`{"name":"bad"}`, "inputSchema is missing"},
		{`{"name":"bad","inputSchema":{"type":"array"}}`, `"type": "object"`},
		{input(`"properties":{"n":{"type":"int"}}`), "inputSchema: "},
		{input(`"properties":{"n":{"$ref":"other.json"}}`), "inputSchema: "},
		{input(`"properties":{"n":{"type":"string","x-mcp-header":"a b"}}`), "x-mcp-header"},
		{input(`"description":"` + strings.Repeat("x ", 600) + `"`), "schema_bytes is 1000"},
		{input(`"type":"object"`), "repeated member"},
		{tool("bad", `,"description":"`+strings.Repeat("x ", 3000)+`"`), "over 4000 bytes"},
		{tool("bad", `,"x":`+strings.Repeat("[", 200)+strings.Repeat("]", 200)), "nested deeper"},
		{tool("bad", `,"outputSchema":{"type":"int"}`), "outputSchema: "},
		{tool("bad", `,"description":["x"]`), "description must be a string"},
		{tool("bad", `,"annotations":[]`), "annotations must be an object"},
		{tool("bad", `,"annotations":{"readOnlyHint":"true"}`), "readOnlyHint must be true or false"},
		{tool("bad", `,"icons":[{"sizes":[]}]`), "icons [0] src is missing"},
		{tool("bad", `,"execution":{"taskSupport":"maybe"}`), "taskSupport must be one of"},
	} {
		sc.discover(tool("good", ""), c.definition)
		sc.serves("good", tool("good", ""))
		bad := sc.catalog().Tools()[1]
		if _, _, err := bad.InputSchema(); !strings.Contains(bad.Invalid, c.reason) || bad.Pinned || err == nil {
			t.Errorf("%.80s: invalid %q, pinned %v; want %q", c.definition, bad.Invalid, bad.Pinned, c.reason)
		}
	}
}

func TestRepeatedNames(t *testing.T) {
	sc := newCatalog(t)
	tools := []string{tool("same", ""), tool("twin", ""), tool("same", ""), tool("twin", `,"title":"x"`), tool("twin", "")}
	changes := sc.discover(tools...)
	sc.serves("same", tool("same", ""))
	if len(sc.catalog().Tools()) != 2 || sc.tool("twin").Invalid == "" || len(changes.Pins) != 1 || changes.Pins[0].Kind != catalog.Invalid {
		t.Errorf("twin is %+v after %+v", sc.tool("twin"), changes)
	}
	if again := sc.discover(tools...); again.Catalog || len(again.Pins) != 0 {
		t.Errorf("reported twice: %+v", again)
	}
}

func TestOtherEntries(t *testing.T) {
	sc := newCatalog(t)
	_, err := sc.begin().Commit(t.Context(), catalog.Listing{
		Prompts:   raw(`{"name":"p","arguments":[{"name":"x","required":null}],"n":9007199254740993}`, `{"name":"p"}`, `{"name":"q","arguments":{}}`),
		Resources: raw(`{"uri":"a://r","name":"r","size":null}`, `{"uri":"a://nameless"}`, `{"uri":"a://s","name":"s","annotations":{"priority":2}}`),
		Templates: raw(`{"uriTemplate":"a://{id}","name":"t"}`),
	}, sc.limits)
	assert.NoError(sc, err)
	c := sc.catalog()
	var got []string
	for _, e := range slices.Concat(c.Prompts, c.Resources, c.Templates) {
		got = append(got, e.Name+" "+string(e.Definition))
	}
	want := []string{`p {"name":"p","arguments":[{"name":"x"}],"n":9007199254740993}`, `a://r {"uri":"a://r","name":"r"}`, `a://{id} {"uriTemplate":"a://{id}","name":"t"}`}
	if !slices.Equal(got, want) || len(c.Skipped) != 3 {
		t.Errorf("kept %q, skipped %q", got, c.Skipped)
	}
}
