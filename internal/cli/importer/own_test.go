package importer

import (
	"reflect"
	"testing"

	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/test/assert"
)

func entryWith(t *testing.T, keys string) Proposal {
	t.Helper()
	result := read(t, "mcp_servers: {a: {url: https://example.com, "+keys+"}}")
	if len(result.Proposals) != 1 {
		t.Fatalf("%s gave %+v", keys, result)
	}
	return result.Proposals[0]
}

func TestEveryOwnKeyIsKept(t *testing.T) {
	text := sample(t, "own.yaml")
	want := assert.OK(configfile.Parse("own.yaml", []byte(text), config.Environment{}))(t).Servers
	for i, key := range config.KeyNames(reflect.TypeFor[config.Server]()) {
		if key != "enabled" && reflect.ValueOf(want[0]).Field(i).IsZero() && reflect.ValueOf(want[3]).Field(i).IsZero() {
			t.Errorf("own.yaml needs the key %s", key)
		}
	}
	want[1].Origin, want[2].Origin, want[3].Origin = "import:f", "import:f", "import:f"
	got := read(t, text)
	for i, server := range want {
		assert.Equal(t, got.Proposals[i].Server, server)
	}
	assert.Strings(t, got.Proposals[0].Notes)
	assert.Contains(t, got.Notes[0], "left out: tenants;")
}

func TestOwnKeysAsOthersSpellThem(t *testing.T) {
	got := entryWith(t, `allowedTools: "a, b", readOnlyTools: "a, b", Max-Response-Bytes: 4096, query: {key: hunter2}`)
	assert.Strings(t, got.Server.ReadOnlyTools, "a", "b")
	assert.Equal(t, got.Server.MaxResponseBytes, 4096)
	assert.Equal(t, got.Secrets, []Secret{{"a.key", "hunter2"}})
	assert.Strings(t, got.Notes)
}

func TestAFilterOfTheGatewaysOwnIsKept(t *testing.T) {
	got := entryWith(t, `filters: [card, badge], allow_tools: [a], tools: {a: {argument_filters: [dlp]}}`)
	assert.Strings(t, append(got.Server.Filters, got.Server.Tools["a"].ArgumentFilters...), "card", "badge", "dlp")
	assert.Strings(t, got.Notes)
}

func TestAnAuthBlockThatIsAHeader(t *testing.T) {
	for auth, want := range map[string]map[string]string{
		`{header: X-API-Key, secret_ref: k}`:                   {"X-API-Key": "${secret:k}"},
		`{type: api_key, header: X-Who, value: hunter2}`:       {"X-Who": "${secret:a.x-who}"},
		`{type: bearer, token: hunter2}`:                       {"Authorization": "Bearer ${secret:a.authorization}"},
		`{header: Authorization, scheme: Token, env: API_KEY}`: {"Authorization": "Token ${API_KEY}"},
	} {
		got := entryWith(t, "auth: "+auth)
		assert.Equal(t, got.Server.Headers, want)
		assert.Strings(t, got.Notes)
	}
}

func TestAToolWhoseRestrictionIsLeftOutIsNotAllowed(t *testing.T) {
	for _, keys := range []string{
		`tools: {b: {effect: sometimes}}`,
		`tools: {b: {efect: destructive}}`,
		`tools: {b: {effect: write}}, read_only_tools: [b]`,
		`tools: {b: {paths: [path]}}, sandbox: {root: relative}`,
	} {
		got := entryWith(t, "allow_tools: [a, b], "+keys)
		assert.Strings(t, append(got.Server.AllowTools, got.Server.ReadOnlyTools...), "a")
		assert.Contains(t, got.Notes[len(got.Notes)-1], "the tool is not allowed either")
	}
}

func TestAnUnknownKeyOfAToolIsNamed(t *testing.T) {
	got := entryWith(t, "allow_tools: [a], tools: {a: {approval_mode: ask}}")
	assert.Strings(t, got.Server.AllowTools, "a")
	assert.Contains(t, got.Notes[0], ": tools.a.approval_mode")
}

func TestOnlyAListThatTheFileGivesIsChanged(t *testing.T) {
	live := &config.Server{ID: "a", URL: "https://example.com", AllowTools: []string{"x", "y"}, ReadOnlyTools: []string{"x"}}
	for keys, want := range map[string][]Change{
		`timeout: 5s`:           nil,
		`allow_tools: [y, x]`:   nil,
		`allow_tools: ["*", z]`: {{Key: "allow_tools", Added: []string{"z"}}},
		`allow_tools: []`:       {{Key: "allow_tools", Removed: []string{"x", "y"}}},
		`read_only_tools: []`:   {{Key: "read_only_tools", Removed: []string{"x"}}},
	} {
		assert.Equal(t, entryWith(t, keys).Compare(live).Changes, want)
	}
}
