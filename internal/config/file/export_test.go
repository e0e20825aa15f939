package file

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/config/file/tree"
	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

func TestExportWritesTheSample(t *testing.T) {
	assert.Equal(t, exportText(mustParse(t, fullFile(t))), fullFile(t))
	assert.Equal(t, mustParse(t, exportText(&config.Document{})), &config.Document{})
}

// keysUsed maps each key of the types in doc, as Type.key, to whether doc gives it a value.
func keysUsed(doc *config.Document) map[string]bool {
	used := map[string]bool{}
	var walk func(v reflect.Value)
	walk = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Struct:
			for i, key := range config.KeyNames(v.Type()) {
				name := v.Type().Name() + "." + key
				used[name] = used[name] || !v.Field(i).IsZero()
				walk(v.Field(i))
			}
		case reflect.Slice, reflect.Map:
			for _, item := range v.Seq2() {
				walk(item)
			}
		}
	}
	walk(reflect.ValueOf(*doc))
	return used
}

func TestSampleUsesEveryKey(t *testing.T) {
	for name, ok := range keysUsed(mustParse(t, fullFile(t))) {
		if !ok {
			t.Errorf("testdata/full.yaml does not use %s", name)
		}
	}
}

func awkwardText(random *rand.Rand) string {
	pieces := []string{
		"a", "é", "😀", " ", "\n", "\n", "\t", "\r", ":", ": ", "#", " #", "-", "- ", "'", `"`, `\`, "[", "]", "}", ",", "*", "&", "!", "|", ">", "%", "@", "`", "?",
		"<<", "---", "...", "~", "null", "no", "true", "007", "1e999", "0x1F", "1_0", ".inf", "2024-01-01", "12:30", "=", "“", "”", "‘", "’", "\u00a0", "\u2028", "\u0085", "\ufeff", "\x00", "\x7f",
	}
	var text string
	for range 1 + random.IntN(4) {
		text += pieces[random.IntN(len(pieces))]
	}
	return text
}

func TestExportRoundTrips(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() string { return awkwardText(random) }
	for range 500 {
		doc := mustParse(t, steps("{id: s, tool: a__get}"))
		doc.Servers[0].Description, doc.Workflows[0].Description = text(), text()
		doc.Servers[0].Timeout = config.Duration(1 + random.Int64N(int64(100*24*time.Hour))>>random.IntN(50))
		doc.Settings.AuditRetention = config.Duration(time.Duration(1+random.IntN(1000)) * time.Hour)
		doc.Workflows[0].Steps[0].Arguments = wire.MustMarshal(map[string]any{
			text(): text(), "list": []any{text(), text(), random.Uint64()}, "flat": map[string]any{text(): text()}, "empty": []any{[]any{}, map[string]any{}, nil, ""},
		})
		assert.Equal(t, mustParse(t, exportText(doc)), doc)
	}
}

func TestDiff(t *testing.T) {
	before := mustParse(t, fullFile(t))
	after := before.Clone()
	assert.Equal(t, Diff(before, after), "")
	after.Servers[0].Headers["Authorization"] = "Bearer ${secret:new}"
	after.Servers[0].Tools["delete_repo"].Scopes[0] = "none"
	for _, want := range []string{"-      Authorization: Bearer ${secret:github}\n+      Authorization: Bearer ${secret:new}\n", "+        scopes: [none]\n"} {
		if got := Diff(before, after); !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestJSONSchema(t *testing.T) {
	compiled, err := schema.Compile(JSONSchema())
	assert.NoError(t, err)
	for text, valid := range map[string]bool{
		fullFile(t): true,
		"$schema: a\nx-b: 1\n" + server("timeout: 45"):      true,
		server("alow_tools: [a]"):                           false,
		server("transport: stdio"):                          false,
		server("tools: {a: {effect: none}}"):                false,
		server("max_response_bytes: 0"):                     false,
		server("allow_tools: null"):                         false,
		server("timeout: 0"):                                false,
		"workflows: [{id: w, steps: [], input_schema: []}]": false,
		"agents: [{id: a}]":                                 false,
	} {
		root, err := tree.Read([]byte(text), toUTF8)
		assert.NoError(t, err)
		value, _ := root.JSON()
		if err := compiled.Validate(t.Context(), value); (err == nil) != valid {
			t.Errorf("%.60s: %v", text, err)
		}
	}
}

func TestJSONSchemaGivesDefaults(t *testing.T) {
	root, err := wire.ParseObject(JSONSchema())
	assert.NoError(t, err)
	server := root.Object("properties").Object("servers").Object("items").Object("properties")
	assert.Equal(t, server.Object("timeout").Text("default"), "45s")
}
