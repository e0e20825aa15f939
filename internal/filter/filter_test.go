package filter_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/filter"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

func defined(f config.Filter) filter.Set {
	f.ID = "mine"
	return filter.NewLibrary([]config.Filter{f}, filter.Network{}).Set([]string{f.ID})
}

func TestValuesAreFoundHoweverJSONSpellsThem(t *testing.T) {
	for json, want := range map[string]string{
		`{ "a" : "\u00e9\/ pat\u0040example.com\n\ud83d\ude00\ud800", "n": 1.50e+3 }`:          `{ "a" : "\u00e9\/ [REDACTED]\n\ud83d\ude00\ud800", "n": 1.50e+3 }`,
		`["\u0034111 1111 1111 111\u0031", "x\n123-45-6789"]`:                                  `["[REDACTED]", "x\n[REDACTED]"]`,
		`{"pat@example.com":{"card":4111111111111111,"id":4111111111111112}}`:                  `{"[REDACTED]":{"card":"[REDACTED]","id":4111111111111112}}`,
		`{"ssn":123456789,"id":123456789,"api_key":["abc123def456"]}`:                          `{"ssn":"[REDACTED]","id":123456789,"api_key":["[REDACTED]"]}`,
		`"{\"to\":\"Pat\\n\\u003cpat\\u0040example.com\\u003e\\npat@example.com\"}"`:           `"{\"to\":\"Pat\\n\\u003c[REDACTED]\\u003e\\n[REDACTED]\"}"`,
		`"{\"a\": 4111111111111111, \"b\": \"4111111111111111\", \"c\":[4242424242424242.0]}"`: `"{\"a\": \"[REDACTED]\", \"b\": \"[REDACTED]\", \"c\":[\"[REDACTED]\"]}"`,
		`"[\"[\\\"a\\\\n4111111111111111\\\"]\"]"`:                                             `"[\"[\\\"a\\\\n[REDACTED]\\\"]\"]"`,
		`"postgres:\/\/app:hunter2@db"`:                                                        `"postgres:\/\/app:[REDACTED]@db"`,
	} {
		assert.Equal(t, redacted(t, builtIn.Set(config.Detectors), json, filter.Data), want)
	}
}

func TestFindingsCountEachValueOnce(t *testing.T) {
	_, found, err := builtIn.Set([]string{"email", "card"}).Apply(t.Context(), []byte(`["a@b.de\\n c@d.de", 4111111111111111, "a@b.de"]`), filter.Data, filter.Subject{})
	assert.NoError(t, err)
	assert.Equal(t, fmt.Sprint(found), "[{email email 3} {card card 1}]")
}

func TestAPatternThatMatchesAnythingLeavesTheProtocolWhole(t *testing.T) {
	const r = `"[REDACTED]"`
	for shape, messages := range map[*filter.Shape][]string{
		filter.Result: {
			`{"resultType":"complete","isError":false,"content":[{"type":"text","text":$,"annotations":{"audience":["user"],"priority":0.5}},` +
				`{"type":"image","data":"aGVsbG8=","mimeType":"image/png"}],"structuredContent":{$:$},"_meta":{"mcpgate/truncated":{"max_response_bytes":9},$:$}}`,
			`{"description":$,"messages":[{"role":"user","content":{"type":"text","text":$}}],"ttlMs":0,"cacheScope":"private"}`,
			`{"completion":{"values":[$,$],"total":2,"hasMore":true}}`,
			`{"task":{"taskId":"t1","status":"working","statusMessage":$,"createdAt":"2026-12-31T00:00:00Z","ttl":60000,"pollInterval":5}}`,
			`{"resultType":"input_required","requestState":"s","inputRequests":{"k":{"method":"elicitation/create","params":{"mode":"form","message":$,` +
				`"requestedSchema":{"type":"object","properties":{$:{"type":"string","minLength":1,"title":$}},"required":[$]}}}}}`,
		},
		filter.Params: {
			`{"progressToken":7,"progress":1,"total":2,"message":$,"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"t1"}}}`,
			`{"level":"info","logger":$,"data":{$:$}}`,
			`{"messages":[{"role":"user","content":[{"type":"text","text":$}]}],"maxTokens":5,"systemPrompt":$}`,
		},
		filter.Reply: {`{"extra":{$:$},"error":{"code":-32000,"message":$,"data":{$:$}}}`},
		filter.Form:  {`{"action":"accept","content":{$:$}}`},
	} {
		for _, message := range messages {
			// Data is data even where it has the protocol's names.
			got := redacted(t, defined(config.Filter{Pattern: "(?s).+"}), strings.ReplaceAll(message, "$", `"type"`), shape)
			assert.Equal(t, got, strings.ReplaceAll(message, "$", r))
		}
	}
}

func TestAURIStaysOne(t *testing.T) {
	const links = `{"content":[{"type":"resource_link","uri":"%s"},{"type":"resource","resource":{"uri":"%s"}}]}`
	given := fmt.Sprintf(links, "mailto:pat@example.com", "https://crm.example/?q=pat%40example.com")
	assert.Equal(t, redacted(t, builtIn.Set([]string{"email"}), given, filter.Result), fmt.Sprintf(links, "mailto:REDACTED", "https://crm.example/?q=REDACTED"))
	assert.Equal(t, redacted(t, defined(config.Filter{Pattern: ".+"}), given, filter.Result), fmt.Sprintf(links, "about:REDACTED", "about:REDACTED"))
}

func TestABlobIsFilteredIfItIsText(t *testing.T) {
	contents := func(file string) string {
		return `{"contents":[{"uri":"file:///a","blob":"` + base64.StdEncoding.EncodeToString([]byte(file)) + `"}]}`
	}
	for file, want := range map[string]string{
		"name,mail\nPat,pat@example.com\n": "name,mail\nPat,[REDACTED]\n",
		`{"n":4111111111111111}`:           `{"n":"[REDACTED]"}`,
		"\x89PNG pat@example.com":          "\x89PNG pat@example.com",
	} {
		assert.Equal(t, redacted(t, builtIn.Set(config.Detectors), contents(file), filter.Result), contents(want))
	}
}

func TestABlobThatIsDeclaredTextKeepsItsEncoding(t *testing.T) {
	file := func(text string) string {
		return base64.StdEncoding.EncodeToString([]byte("Ren\xe9,\x80," + text + ",\xff"))
	}
	for contents, want := range map[string]string{
		`{"contents":[{"mimeType":"text/csv; charset=latin1","blob":"%s"}]}`:                "[REDACTED]",
		`{"contents":[{"blob":"%s","_meta":{},"mimeType":"application/atom+xml"}]}`:         "[REDACTED]",
		`{"contents":[{"mimeType":"text/csv"},{"blob":"%s","mimeType":"application/pdf"}]}`: "4111111111111111",
	} {
		assert.Equal(t, redacted(t, builtIn.Set(config.Detectors), fmt.Sprintf(contents, file("4111111111111111")), filter.Result), fmt.Sprintf(contents, file(want)))
	}
}

func TestAQuestionsChoicesAreNotRedacted(t *testing.T) {
	all := builtIn.Set(config.Detectors)
	for _, field := range []string{`"enum":["x","a@b.de"]`, `"oneOf":[{"const":"a@b.de"}]`, `"default":4111111111111111`, `"items":{"enum":["a@b.de"]}`} {
		question := []byte(`{"requestedSchema":{"properties":{"to":{` + field + `}}}}`)
		if _, _, err := all.Apply(t.Context(), question, filter.Params, filter.Subject{}); !errors.Is(err, filter.ErrChoice) {
			t.Errorf("%s: got %v", field, err)
		}
		masked, _ := all.Mask(question, filter.Params)
		assert.Contains(t, string(masked), "[REDACTED]")
	}
}

func TestWhatCannotBeRedactedIsStopped(t *testing.T) {
	for _, c := range []struct {
		set  filter.Set
		json string
		want error
	}{
		{defined(config.Filter{Detect: []string{"card"}, Action: config.FilterBlock}), `["4111111111111111"]`, filter.ErrBlocked},
		{defined(config.Filter{Detect: []string{"email"}}), `{"a":{"pat@example.com":1,"lee@example.com":2}}`, filter.ErrSameNames},
		{defined(config.Filter{Pattern: "x"}), `"` + strings.Repeat("x", 100_001) + `"`, filter.ErrTooMany},
	} {
		out, _, err := c.set.Apply(t.Context(), []byte(c.json), filter.Data, filter.Subject{})
		if stopped, _ := errors.AsType[*filter.Error](err); out != nil || !errors.Is(err, c.want) || stopped.Filter != "mine" {
			t.Errorf("got %.40s and %v, want %v", out, err, c.want)
		}
	}
}

func TestAFilterOfALaterVersionPassesNothing(t *testing.T) {
	for _, set := range []filter.Set{builtIn.Set([]string{"phone"}), defined(config.Filter{Detect: []string{"card", "phone"}}), defined(config.Filter{}), defined(config.Filter{Pattern: "("})} {
		if out, _, err := set.Apply(t.Context(), []byte(`{}`), filter.Data, filter.Subject{}); out != nil || err == nil {
			t.Errorf("got %s and %v", out, err)
		}
	}
}

func TestNoCutLeavesAPartOfAValue(t *testing.T) {
	all := builtIn.Set(config.Detectors)
	values := `Pay 4111 1111 1111 1111 or DE89 3704 0044 0532 0130 00\n\u00e9 zora\u0040quux.example, ` + githubToken + ` 123-45-6789. `
	whole := `{"text":"` + strings.Repeat(values, 4)
	for size := len(`{"text":"`); size < len(whole); size++ {
		repaired, _ := wire.Repair(all.BeforeCut([]byte(whole[:size])))
		assert.NotContains(t, redacted(t, all, string(repaired), filter.Data), "41", "DE8", "zo", "ghp", "12")
	}
	assert.Contains(t, string(all.BeforeCut([]byte(whole))), values)
}

func FuzzRedactionChangesNothingElse(f *testing.F) {
	for _, texts := range samples {
		for _, text := range texts[:4] {
			f.Add([]byte(`{"k": [`+string(wire.Quote(text))+`, 4111111111111111]}`), uint8(0))
		}
	}
	f.Add([]byte(`{"a\u0031":"\ud83d\ude001\\u0031%31\\\"1\ud800","b":"[1, 21.5,\"1\"]"}`), uint8(1))
	sets := []filter.Set{builtIn.Set(config.Detectors), defined(config.Filter{Pattern: `1|é+|\\.|"`}), defined(config.Filter{Pattern: `(?s)[^a]{2}`})}
	marker := regexp.MustCompile(`(\\?")?\[REDACTED\](\\?")?`)
	f.Fuzz(func(t *testing.T, json []byte, which uint8) {
		lenient := []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}
		set := sets[int(which)%len(sets)]
		set.BeforeCut(json)
		if !jsontext.Value(json).IsValid(lenient...) {
			return
		}
		out, found, err := set.Apply(t.Context(), json, filter.Data, filter.Subject{})
		if errors.Is(err, filter.ErrSameNames) {
			return
		}
		if err != nil || !out.IsValid(lenient...) || found == nil && string(out) != string(json) {
			t.Fatalf("%s became %s: %v", json, out, err)
		}
		rest, kept := string(json), marker.Split(string(out), -1)
		if !strings.HasPrefix(rest, kept[0]) || !strings.HasSuffix(rest, kept[len(kept)-1]) {
			t.Fatalf("%s became %s", json, out)
		}
		for _, part := range kept {
			var ok bool
			if _, rest, ok = strings.Cut(rest, part); !ok {
				t.Fatalf("%s became %s, which has %q", json, out, part)
			}
		}
	})
}

// Splicing the samples reaches the ends of texts, and the joins between values, far sooner than random bytes do.
func TestSplicedSamplesStayValid(t *testing.T) {
	var texts []string
	for _, detector := range config.Detectors {
		texts = append(texts, samples[detector]...)
	}
	random, all := rand.New(rand.NewPCG(3, 4)), builtIn.Set(config.Detectors)
	for range 30_000 {
		var text string
		for range 1 + random.IntN(4) {
			piece := []rune(strings.NewReplacer("«", "", "»", "").Replace(texts[random.IntN(len(texts))]))
			from := random.IntN(len(piece)) * random.IntN(2)
			text += string(piece[from:from+random.IntN(len(piece)-from+1)]) + [...]string{"", "", " ", ".", `\`, `\n`, `"`, "%", "=", ":", "\u00a0"}[random.IntN(11)]
		}
		json := wire.Quote(text)
		all.BeforeCut(json[:random.IntN(len(json))])
		if out := redacted(t, all, string(json), filter.Data); !jsontext.Value(out).IsValid() {
			t.Fatalf("%s became %s", json, out)
		}
	}
}
