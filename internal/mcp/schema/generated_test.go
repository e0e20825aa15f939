package schema

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

// zodEmoji is the pattern that zod 4.6 publishes for z.emoji().
const zodEmoji = `^(?=[\s\S]*[\p{Extended_Pictographic}\p{Regional_Indicator}\u20E3])[\p{Extended_Pictographic}\p{Emoji_Component}]+$`

func TestPatternsOfRealServers(t *testing.T) {
	for _, c := range []struct{ pattern, good, bad string }{ // Without a bad text, it is left to the server.
		{zodEmoji, "👩🏽‍💻🇩🇪1️⃣", "1"},
		{`^(\p{Extended_Pictographic}|\p{Emoji_Component})+$`, "❤️", "a"},
		{`^\P{Extended_Pictographic}+$`, "a", "😀"},
		{`^(?P<year>\d{4})-(?P=year)$`, "2026-2026", "2026-2027"},
		{`^[(?P<]\(?P<$`, "PP<", "P<"},
		{`^[\uD83D\uDE00-\uD83D\uDE4F]$`, "😁", "🚀"},
		{`^\p{Currency_Symbol}\p{ASCII}\p{Any}$`, "€5é", "€éé"},
		{`\Aabc\z`, "abc", "abcd"},
		{`\Aabc\Z`, "abc", "abcd"},
		{`(?i)^abc$`, "ABC", "ab"},
		{`^\\h[^]$`, `\hx`, "h"},
		{`^[a-z]--[a-z]&&[\]\[]$`, "a--b&&]", "a-b"},
		{`^\p{Script_Extensions=Han}+$`, "火", ""},
		{`^\p{Alphabetic}+$`, "é", ""},
		{`^[[:alpha:]]+$`, "abc", ""},
		{`^[\w&&[^a]]$`, "b", ""},
		{`^\x{1F600}\U0001F600$`, "😀😀", ""},
		{`^\Qa.b\E$`, "a.b", ""},
		{`^[]a]$`, "]", ""},
		{`^a{,3}$`, "aa", ""},
		{`^a++b$`, "aab", ""},
		{`(?a)^\w$`, "a", ""},
	} {
		s := compile(t, `{"pattern":`+string(wire.Quote(c.pattern))+`}`)
		if err := s.Validate(t.Context(), wire.Quote(c.good)); err != nil {
			t.Errorf("%q: %v", c.good, err)
		}
		assert.Equal(t, len(s.UnreadPatterns()) == 1, c.bad == "", c.pattern+" is unread")
		assert.Equal(t, s.Validate(t.Context(), wire.Quote(c.bad)) == nil, c.bad == "", c.pattern+" takes "+c.bad)
	}
}

func TestSchemasOfRealGenerators(t *testing.T) {
	const draft7 = `"$schema":"http://json-schema.org/draft-07/schema#",`
	for _, c := range []struct{ schema, good, bad string }{
		{`{"type":"number","maximum":null}`, `1e9`, `""`},
		{`{` + draft7 + `"enum":["a","a",{}]}`, `"a"`, `"b"`},
		{`{"type":"array","prefixItems":[],"items":false}`, `[]`, `[1]`},
		{`{` + draft7 + `"items":[],"additionalItems":false}`, `[]`, `[1]`},
		{`{"properties":{"a":{"anyOf":[]}}}`, `{}`, `{"a":1}`},
		{`{"examples":{"a":1},"deprecated":"use b","description":null,"required":["a","a"]}`, `{"a":1}`, `{}`},
		{`{"properties":{"title":{"type":"string","examples":"x"}}}`, `{"title":""}`, `{"title":1}`},
		{`{"patternProperties":{"^(?P<a>x)":{"type":"integer"}}}`, `{"x":1}`, `{"x":""}`},
		{`{"type":"string","not":{"pattern":"\\p{Emoji}"}}`, `"a"`, `1`},
		{`{"type":"object","patternProperties":{"^\\p{Emoji}":{"type":"number"}}}`, `{"a":""}`, `1`},
	} {
		s := compile(t, c.schema)
		if err := s.Validate(t.Context(), jsontext.Value(c.good)); err != nil || s.Validate(t.Context(), jsontext.Value(c.bad)) == nil || s.Standard() {
			t.Errorf("%s: %v, standard: %v", c.schema, err, s.Standard())
		}
	}
	assert.Equal(t, compile(t, small).Standard(), true)
}
