package schema

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/mcp/wire"
)

// incomparable finds what the library reads by other rules, or would take minutes over.
var incomparable = regexp.MustCompile(`(?i)pattern|format|content|\$schema|\\u|\de[+-]?\d{3}|(\$ref.*){3}`)

func FuzzVerdictsAgreeWithTheLibrary(f *testing.F) {
	f.Add(`{"properties":{"a":{"type":"integer","multipleOf":0.5,"maximum":1e2}},"required":["a"],"unevaluatedProperties":false}`, `{"a":1.0}`)
	f.Add(`{"oneOf":[{"items":{"$ref":"#"},"uniqueItems":true,"minItems":1},{"enum":[1,"é",null],"maxLength":1}]}`, `[1,["é"],10e-1]`)
	f.Fuzz(func(t *testing.T, raw, value string) {
		if incomparable.MatchString(raw+value) || !wire.IsStrict([]byte(value), 8) || !wire.IsStrict([]byte(raw), 16) || !utf8.ValidString(raw+value) {
			return
		}
		ours, err := Compile([]byte(raw))
		if err != nil || !ours.Standard() {
			return
		}
		compiler := jsonschema.NewCompiler()
		compiler.UseLoader(jsonschema.SchemeURLLoader{})
		document, _ := jsonschema.UnmarshalJSON(strings.NewReader(raw))
		_ = compiler.AddResource(location, document) // Compile then fails.
		theirs, err := compiler.Compile(location)
		if err != nil {
			return
		}
		decoded, _ := jsonschema.UnmarshalJSON(strings.NewReader(value))
		if err := ours.Validate(t.Context(), []byte(value)); !errors.Is(err, ErrTooCostly) && (err == nil) != (theirs.Validate(decoded) == nil) {
			t.Fatalf("%s against %s: got %v", value, raw, err)
		}
	})
}

func FuzzBothEnginesMatchAlike(f *testing.F) {
	f.Add(`^[\w-]+(?:\.\p{L}{2,})*$`, "a-b.é")
	f.Add(`[^\S]\u00e9|.\x61?`, "\u2028é")
	f.Fuzz(func(t *testing.T, source, text string) {
		if !utf8.ValidString(source) || !utf8.ValidString(text) || len(text) > 16 {
			return
		}
		p, err := compilePattern(source)
		if err != nil || p.regexp == nil {
			return
		}
		if linear := compileLinear(source); linear != nil {
			if want, err := p.regexp.MatchString(text); err == nil && linear.MatchString(text) != want {
				t.Fatalf("%q, as %s, on %q: want %v", source, linear, text, want)
			}
		}
	})
}

func FuzzACorrectionFitsAndIsFinal(f *testing.F) {
	const raw = `{"type":"object","required":["n"],"properties":{"n":{"type":"integer"},"on":{"type":"boolean"},"text":{"type":"string"},
		"tags":{"type":"array","items":{"anyOf":[{"type":"number"},{"$ref":"#"}]}}}}`
	f.Add(`{"n":"5","on":"True","text":7,"tags":"[\"1.5\",\"{\\\"n\\\":\\\"2\\\"}\"]","kept":"5"}`)
	f.Add(`{"n":9007199254740993,"on":null,"tags":1}`)
	s, err := Compile([]byte(raw))
	if err != nil {
		f.Fatal(err)
	}
	bounds := Bounds{Bytes: 1 << 10, Depth: 8}
	f.Fuzz(func(t *testing.T, given string) {
		if !wire.IsStrict([]byte(given), bounds.Depth) || len(given) > bounds.Bytes {
			return
		}
		corrected, err := s.Correct(t.Context(), []byte(given), "", bounds)
		if valid := s.Validate(t.Context(), []byte(given)) == nil; valid != (corrected == nil && err == nil) {
			t.Fatalf("%s became %s: %v", given, corrected, err)
		}
		if corrected == nil {
			return
		}
		before, _ := wire.ParseObject([]byte(given))
		after, _ := wire.ParseObject(corrected)
		again, err := s.Correct(t.Context(), corrected, "", bounds)
		if again != nil || err != nil || len(corrected) > bounds.Bytes || !wire.IsStrict(corrected, bounds.Depth) ||
			before != nil && string(before.Get("kept")) != string(after.Get("kept")) {
			t.Fatalf("%s became %s, and then %s: %v", given, corrected, again, err)
		}
	})
}
