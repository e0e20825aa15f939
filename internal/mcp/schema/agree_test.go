package schema

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/test/assert"
)

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) some(most int, each func(i int) string) string {
	parts := make([]string, g.IntN(most+1))
	for i := range parts {
		parts[i] = each(i)
	}
	return strings.Join(parts, g.pick(",", " , "))
}

func (g generator) number() string {
	return g.pick("0", "-0", "1", "1.0", "10e-1", "2", "-2", "0.5", "0.05", "1.5", "100", "1e2", "-1E+2", "9007199254740993", "3e25", "1e-25")
}

func (g generator) value(depth int) string {
	switch kind := g.IntN(3 + 4*min(depth, 1)); kind {
	case 0:
		return g.pick("null", "true", "false")
	case 1:
		return g.number()
	case 2:
		return g.pick(`""`, `"a"`, `"\u0061"`, `"ab"`, `"é"`, `"a string that is too long to be its own key"`)
	case 3, 4:
		return "[" + g.some(4, func(int) string { return g.value(depth - 1) }) + "]"
	}
	first := g.IntN(3)
	return "{" + g.some(3, func(i int) string { return fmt.Sprintf(`"%c":%s`, 'a'+(first+i)%3, g.value(depth-1)) }) + "}"
}

// schema may refer to the root only below a keyword that moves on to a part of the value.
func (g generator) schema(depth int, moved bool) string {
	if depth == 0 || g.IntN(8) == 0 {
		if moved && g.IntN(2) == 0 {
			return `{"$ref":"#"}`
		}
		return g.pick("true", "true", "false", `{"type":"integer"}`, `{"properties":{"a":true}}`)
	}
	same, part := func() string { return g.schema(depth-1, moved) }, func() string { return g.schema(depth-1, true) }
	count := func() string { return g.pick("0", "1", "2") }
	keywords := []func() string{
		func() string {
			return `"type":` + g.pick(`"object"`, `"array"`, `"integer"`, `["string","null"]`, `["number","boolean"]`)
		},
		func() string { return `"const":` + g.value(1) },
		func() string { return `"enum":[` + g.value(1) + "," + g.value(0) + "]" },
		func() string {
			return g.pick(`"minimum":`, `"maximum":`, `"exclusiveMinimum":`, `"exclusiveMaximum":`) + g.number()
		},
		func() string {
			return `"multipleOf":` + g.pick("2", "0.5", "0.01", "3", "30", "1.5e24", "0.12345678901234567890125")
		},
		func() string {
			return g.pick(`"min`, `"max`) + g.pick("Length", "Items", "Properties") + `":` + count()
		},
		func() string {
			return g.pick(`"pattern":"^a"`, `"uniqueItems":true`, `"required":["a"]`, `"dependentRequired":{"a":["b"]}`)
		},
		func() string { return g.pick(`"allOf":[`, `"anyOf":[`, `"oneOf":[`) + same() + "," + same() + "]" },
		func() string { return `"not":` + same() },
		func() string { return `"if":` + same() + g.pick(`,"then":`, `,"else":`) + same() },
		func() string { return `"dependentSchemas":{"b":` + same() + "}" },
		func() string {
			return g.pick(`"properties":{"a":`, `"properties":{"b":`, `"patternProperties":{"[bc]":`) + part() + "}"
		},
		func() string { return g.pick(`"additionalProperties":`, `"propertyNames":`, `"items":`) + part() },
		func() string { return `"prefixItems":[` + part() + "]" },
		func() string {
			return `"contains":` + part() + g.pick("", `,"minContains":`+count(), `,"maxContains":1`)
		},
		func() string { return g.pick(`"unevaluatedProperties":`, `"unevaluatedItems":`) + part() },
	}
	order := g.Perm(len(keywords))
	return "{" + g.some(5, func(i int) string { return keywords[order[i]]() }) + "}"
}

func TestVerdictsAgreeWithTheLibrary(t *testing.T) {
	g, verdicts := generator{rand.New(rand.NewPCG(1, 2))}, map[bool]int{}
	for range 1000 {
		raw := g.schema(3, false)
		compiler := jsonschema.NewCompiler()
		assert.NoError(t, compiler.AddResource(location, assert.OK(jsonschema.UnmarshalJSON(strings.NewReader(raw)))(t)))
		theirs, ours := compiler.MustCompile(location), compile(t, raw)
		for range 30 {
			value := g.value(3)
			valid := theirs.Validate(assert.OK(jsonschema.UnmarshalJSON(strings.NewReader(value)))(t)) == nil
			err := ours.Validate(t.Context(), jsontext.Value(value))
			if (err == nil) != valid || errors.Is(err, ErrTooCostly) || strings.Contains(fmt.Sprint(err), "does not fit the schema") {
				t.Fatalf("%s against %s: got %v", value, raw, err)
			}
			verdicts[valid]++
		}
	}
	if min(verdicts[true], verdicts[false]) < 5000 {
		t.Errorf("the cases are one-sided: %v", verdicts)
	}
}

func TestLongTextMatchesAsShortTextDoes(t *testing.T) {
	g, compared := generator{rand.New(rand.NewPCG(3, 4))}, 0
	tokens := strings.Fields(`a b é - . ^ $ | * + ? {2} {1,} {01} {,2} { } ( ) (?: (?<n> (?i) (?= (?<= [ [^ ] [a-c] [\s] [^\S] [\w-] [[:alpha:]]
		\d \D \w \W \s \S \b \1 \n \t \v \. \- \] \\ \_ \u00e9 \x61 \p{L} \P{Lu} \p{Script=Greek} \A \z \Q`)
	letters := []string{"a", "a", "b", "A", "é", "α", "1", "١", "-", ".", "]", "{", "_", " ", "\n", "\r", "\v", "\u0085", "\u00a0", "\u2028", "\ufeff", "😀"}
	word := func(parts []string, most int) (text string) {
		for range g.IntN(most + 1) {
			text += g.pick(parts...)
		}
		return text
	}
	for range 10_000 {
		source := word(tokens, 5)
		backtracking, err := compileBacktracking(source, matchTimeout)
		linear := compileLinear(source)
		if err != nil || linear == nil {
			continue
		}
		compared++
		for range 30 {
			text := word(letters, 3)
			if want, err := backtracking.MatchString(text); err == nil && linear.MatchString(text) != want {
				t.Errorf("%s, as %s, on %q: want %v", source, linear, text, want)
				break
			}
		}
	}
	if compared < 3000 {
		t.Errorf("only %d patterns were compared", compared)
	}
}
