package file

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

// fullFile uses every key, and is written as Export writes it.
func fullFile(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("../testdata/full.yaml")
	assert.NoError(t, err)
	return string(data)
}

func mustParse(t testing.TB, text string) *config.Document {
	t.Helper()
	doc, err := Parse("gate.yaml", []byte(text), config.Environment{})
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return doc
}

func problemsOf(t *testing.T, text string, env config.Environment) config.Problems {
	t.Helper()
	doc, err := Parse("gate.yaml", []byte(text), env)
	problems, ok := errors.AsType[config.Problems](err)
	if !ok || doc != nil {
		t.Fatalf("got %v and no problems for:\n%s", err, text)
	}
	return problems
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := mustParse(t, fullFile(t))
	asJSON := wire.MustMarshal(want)
	assert.NoError(t, asJSON.Indent(jsontext.WithIndent("\t")))
	encode := func(e encoding.Encoding) func(string) string {
		return func(text string) string {
			encoded, err := e.NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
			assert.NoError(t, err)
			return encoded
		}
	}
	for name, save := range map[string]func(string) string{
		"as it is":        strings.TrimSpace,
		"UTF-8 with BOM":  encode(unicode.UTF8BOM),
		"UTF-16LE":        encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE":        encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"bare UTF-16LE":   encode(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)),
		"bare UTF-16BE":   encode(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)),
		"UTF-32":          encode(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)),
		"Windows-1252":    encode(charmap.Windows1252),
		"CR":              strings.NewReplacer("\n", "\r").Replace,
		"no-break spaces": strings.NewReplacer("  ", "\u00a0\u00a0", "url: ", "url:\u00a0", `url": `, "url\":\u00a0").Replace,
		"Markdown fence":  func(text string) string { return "```yaml\n" + text + "\n```\n" },
		"end of file":     func(text string) string { return text + "\x1a" },
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, mustParse(t, save(fullFile(t))), want)
			assert.Equal(t, mustParse(t, save(string(asJSON))), want)
		})
	}
}

func TestSpellings(t *testing.T) {
	for text, want := range map[string]config.Server{
		`enabled: yes, allow_query: On, allow_roots: "true", allow_sampling: off`: {Enabled: true, AllowQuery: true, AllowRoots: true},
		`transport: Streamable_HTTP, network: PRIVATE`:                            {Transport: config.TransportStreamable, Network: config.NetworkPrivate},
		`transport: http`:                                    {Transport: config.TransportStreamable},
		`transport: “sse”`:                                   {Transport: config.TransportSSE},
		`auth: {type: Authorization_Code}`:                   {Auth: config.Auth{Type: config.AuthAuthorizationCode}},
		`timeout: 45`:                                        {Timeout: config.Duration(45 * time.Second)},
		`timeout: "1.5"`:                                     {Timeout: config.Duration(1500 * time.Millisecond)},
		`timeout: 2 Minutes`:                                 {Timeout: config.Duration(2 * time.Minute)},
		`max_response_bytes: "1024"`:                         {MaxResponseBytes: 1024},
		`max_response_bytes: "1,048,576"`:                    {MaxResponseBytes: 1 << 20},
		`max_response_bytes: 1.5 MiB`:                        {MaxResponseBytes: 3 << 19},
		`max_response_bytes: 010`:                            {MaxResponseBytes: 10},
		`auth: {type: authorization-code, client_id: " a "}`: {Auth: config.Auth{Type: config.AuthAuthorizationCode, ClientID: "a"}},
		`allow_tools: one`:                                   {AllowTools: []string{"one"}},
		`allow_tools: [007, 1e3, 1.10, no]`:                  {AllowTools: []string{"007", "1e3", "1.10", "no"}},
		`allow_tools: ~, headers: , auth: `:                  {},
		`description: “a” or “b”`:                            {Description: "“a” or “b”"},
		"description: 10\u00a0kg\tor so":                     {Description: "10\u00a0kg\tor so"},
		`headers: {X-Version: 2024-01-01}`:                   {Headers: map[string]string{"X-Version": "2024-01-01"}},
		`headers: {X-Note: "$${not_a_name"}`:                 {Headers: map[string]string{"X-Note": "$${not_a_name"}},

		`allow_tools: [a], tools: {a: {effect: destructive, scopes: [repo:admin]}}`: {
			AllowTools: []string{"a"}, Tools: map[string]config.Tool{"a": {Effect: config.EffectDestructive, Scopes: []string{"repo:admin"}}},
		},
	} {
		want.ID, want.URL = "0123", "https://example.com"
		assert.Equal(t, mustParse(t, "servers: [{id: 0123, url: https://example.com, "+text+"}]").Servers[0], want)
	}
}

func TestAnchorsAndMergeKeys(t *testing.T) {
	doc := mustParse(t, `
$schema: ./schema.json
x-slow: &slow {timeout: 90s, enabled: true}
x-fast: &fast {timeout: 5s, description: fast}
servers:
  - {id: a, url: &url https://example.com, enabled: false, <<: [*slow, *fast]}
  - {<<: *fast, id: b, url: *url}
  -
---
`)
	assert.Equal(t, doc.Servers, []config.Server{
		{ID: "a", URL: "https://example.com", Timeout: config.Duration(90 * time.Second), Description: "fast"},
		{ID: "b", URL: "https://example.com", Timeout: config.Duration(5 * time.Second), Description: "fast"},
	})
}

func TestRawJSONKeepsItsDigits(t *testing.T) {
	const want = `{"z":123456789012345678901234567890,"a":[1.10,1e400,-0,"7",null,true,"no"]}`
	for _, spelling := range []string{want, "'" + want + "'", `{z: 123456789012345678901234567890, a: [1.10, 1e400, -0, "7", ~, True, no]}`} {
		doc := mustParse(t, oneServer+"workflows: [{id: w, steps: [{id: s, tool: a__get, arguments: "+spelling+"}]}]")
		assert.Equal(t, string(doc.Workflows[0].Steps[0].Arguments), want)
	}
}

func TestOriginalNamesAreMadePublic(t *testing.T) {
	doc := mustParse(t, `
servers: [{id: a, url: https://example.com, allow_tools: [x.y, x_y, x__y]}]
tenants: [{id: t, allow_tools: [a__x.y, a__x_y, a__x__y]}]
skills: [{id: s, tools: a__x.y, overrides: {a__x.y: {require_approval: true}}}]
workflows: [{id: w, steps: [{id: s, tool: a__x.y}]}]`)
	public := config.NewView(doc).PublicName("a", "x.y")
	assert.Equal(t, doc.Tenants[0].AllowTools, []string{public, "a__x_y", "a__x__y"})
	assert.Equal(t, doc.Skills[0], config.Skill{ID: "s", Tools: []string{public}, Overrides: map[string]config.ToolOverride{public: {RequireApproval: true}}})
	assert.Equal(t, doc.Workflows[0].Steps[0].Tool, public)
}

func TestAllProblemsComeAtOnce(t *testing.T) {
	got := problemsOf(t, `tenants:
  - id: acme
    allow_tools: [github__get_isue]
servers:
  - id: github
    url: https://example.com/mcp
    timeout: soon
    alow_tools: [get_issue]
    read_only_tools:
      - get_issue
      - delete_repo
  - id: files
    command: npx
agents:
  - id: ci
`, config.Environment{})
	assert.Equal(t, got.Error(), `gate.yaml:3:19: tenants[acme].allow_tools[0]: tenant "acme" names "github__get_isue", but "get_isue" is not in the allow_tools of server "github"; did you mean "github__get_issue"?
gate.yaml:7:5: servers[github].timeout: expected a duration, such as 45s, 10m, 1h or 7d
gate.yaml:8:5: servers[github]: unknown key "alow_tools"; did you mean "allow_tools"?
gate.yaml:11:9: servers[github].read_only_tools[1]: "delete_repo" is not in the allow_tools of server "github"; add it there, or remove it here
gate.yaml:13:5: servers[files]: mcpgate does not start commands or stdio servers; put it behind HTTP with a bridge such as mcp-proxy or supergateway, and give the bridge's url with network: private
gate.yaml:15:5: agents[ci].tenant: is required`)
}

func TestUnreadableFiles(t *testing.T) {
	bomb := "x-0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	const start = "servers:\n  - id: a\n    url: https://example.com\n"
	for _, c := range []struct {
		text string
		line int // 0 for any
		want string
	}{
		{"", 1, "the file is empty"},
		{"\ufeff# only a comment\n---\n", 1, "the file is empty"},
		{"[]", 1, "expected keys with values"},
		{start + "\tenabled: true\n", 4, "indented with a tab"},
		{start + "    enabled: true\n   timeout: 5\n    network: public\n", 5, "check the indentation"},
		{start + "    description: \"open\n    enabled: true\n", 4, "invalid YAML"},
		{start + "    allow_tools: [*]\n", 4, "no wildcards"},
		{start + "    allow_tools:\n      - a\n       - b\n      - c - d\n", 5, "line the dashes up"},
		{start + "    allow_tools:\n      -a\n      -b", 5, "a dash and a space"},
		{start + "    allow_tools: [a]\n    tools:\n      a:\n        targets: url\n          - host\n", 7, "joins this line and the next"},
		{start + "    headers: {Authorization: Bearer ${secret:a}}\n", 4, "put quotes around"},
		{start + "    description: {{name}}\n", 4, "put the value in quotes"},
		{start + "    description: “a: b”\n", 4, "curly quotes"},
		{start + "    description: !Ref Name\n", 4, "tags are not supported"},
		{start + "    url: https://example.org\n", 4, "already given on line 3"},
		{start + "---\ntenants: []\n", 5, "second YAML document"},
		{start + "\x01", 4, "control character"},
		{"{\n  \"servers\": []\n  \"tenants\": []\n}", 3, "missing comma"},
		{"{\n  “servers”: []\n}", 2, "curly quotes"},
		{"{\n  \"servers\": [\n", 2, "ends too early"},
		{"{\"servers\": [],\n\"servers\": []}", 2, "already given on line 1"},
		{"x-a: &a [*a]", 1, "nested more than"},
		{strings.Repeat("[", 100_000), 1, "nested more than"},
		{bomb, 0, "aliases are expanded"},
	} {
		got := problemsOf(t, c.text, config.Environment{})
		if len(got) != 1 || c.line != 0 && got[0].Line != c.line || !strings.Contains(got.Error(), c.want) {
			t.Errorf("%.80q:\n got %v\nwant line %d, %q", c.text, got, c.line, c.want)
		}
	}
}

// FuzzParse holds that every input gives problems with lines, or a document that survives Export.
func FuzzParse(f *testing.F) {
	f.Add(fullFile(f))
	f.Add(string(wire.MustMarshal(mustParse(f, fullFile(f)))))
	f.Add("x-a: &a {id: a, url: 'https://a.example'}\nservers: [{<<: *a, description: “é”}]")
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := Parse("f", []byte(text), config.Environment{})
		if err != nil {
			if problems, _ := errors.AsType[config.Problems](err); len(problems) == 0 || problems[0].Line < 1 {
				t.Fatalf("no line in %v", err)
			}
			return
		}
		assert.Equal(t, mustParse(t, exportText(doc)), doc)
	})
}

func TestOnlyTheFirstFaultsOfAFileGetTheNearestName(t *testing.T) {
	text := "tenants: [{id: acme}]\nagents:\n"
	for n := range 200 {
		text += fmt.Sprintf("  - {id: a%d, tenant: acne}\n", n)
	}
	problems := problemsOf(t, text, config.Environment{})
	assert.Equal(t, []string{problems[0].Nearest, problems[199].Nearest}, []string{"acme", ""})
}
