package schema

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/test/assert"
)

// filterSchema has five operators, each of which holds more filters. Which one is meant shows only after those.
func filterSchema(combine, beside string) string {
	var forms []string
	for _, operator := range []string{"and", "or", "nor", "xor", "not"} {
		forms = append(forms, `{"type":"object","properties":{"args":{"items":{"$ref":"#"}},"op":{"const":"`+operator+`"}},"required":["op"]}`)
	}
	return `{"` + combine + `":[` + strings.Join(forms, ",") + `,{"type":"integer"}]` + beside + `}`
}

func filter(depth int, leaf string) string {
	return strings.Repeat(`{"args":[`, depth) + leaf + strings.Repeat(`],"op":"not"}`, depth)
}

func list(count int, item string) string { return "[" + strings.Repeat(item+",", count-1) + item + "]" }

// steps returns the work of a check, which must end with the verdict given.
func steps(t *testing.T, s *Schema, arguments string, valid bool) int {
	t.Helper()
	spent, err := s.validate(t.Context(), jsontext.Value(arguments), "")
	if (err == nil) != valid || errors.Is(err, ErrTooCostly) {
		t.Fatalf("%.60s: got %v", arguments, err)
	}
	return spent
}

func TestWorkFollowsTheDepth(t *testing.T) {
	const args = `{"properties":{"args":{"items":{"$ref":"#"}},"op":true}}`
	for name, raw := range map[string]string{
		"anyOf":       filterSchema("anyOf", ""),
		"oneOf":       filterSchema("oneOf", ""),
		"unevaluated": filterSchema("anyOf", `,"unevaluatedProperties":false`),
		"allOf":       `{"type":["object","integer"],"allOf":[` + args + `,` + args + `]}`,
		"if":          `{"type":["object","integer"],"if":` + args + `,"then":` + args + `,"else":` + args + `}`,
		"not":         `{"type":["object","integer"],"not":{"not":` + args + `},"dependentSchemas":{"op":` + args + `}}`,
		"contains":    `{"type":["object","integer"],"properties":{"args":{"contains":{"$ref":"#"},"unevaluatedItems":{"$ref":"#"}}}}`,
		"dynamic":     strings.ReplaceAll(filterSchema("anyOf", `,"$dynamicAnchor":"f"`), `"$ref":"#"`, `"$dynamicRef":"#f"`),
	} {
		t.Run(name, func(t *testing.T) {
			s := compile(t, raw)
			for leaf, valid := range map[string]bool{"1": true, `"x"`: false} {
				shallow, deep := steps(t, s, filter(30, leaf), valid), steps(t, s, filter(60, leaf), valid)
				if deep > 3*shallow || deep > 20_000 {
					t.Errorf("%d steps at 30 deep, and %d at 60", shallow, deep)
				}
				assert.Equal(t, steps(t, s, filter(60, leaf), valid), deep, "the steps of a second check")
			}
		})
	}
}

func TestAFaultDeepInAFilterIsNamed(t *testing.T) {
	err := compile(t, filterSchema("anyOf", "")).Validate(t.Context(), jsontext.Value(filter(3, `"x"`)))
	assert.Equal(t, fmt.Sprint(err), "args[0].args[0].args[0]: expected integer or object", "the error")
}

func TestWorkFollowsTheSchema(t *testing.T) {
	var defs strings.Builder // d0 stands for 2^25 subschemas.
	for i := range 25 {
		fmt.Fprintf(&defs, `"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]},`, i, i+1)
	}
	s := compile(t, `{"$ref":"#/$defs/d0","unevaluatedProperties":false,"$defs":{`+defs.String()+`"d25":{"type":"object"}}}`)
	for arguments, valid := range map[string]bool{`{}`: true, `{"a":1}`: false, `1`: false} {
		if spent := steps(t, s, arguments, valid); spent > 20_000 {
			t.Errorf("%s took %d steps", arguments, spent)
		}
	}
}

func TestLargeArgumentsPass(t *testing.T) {
	distinct := make([]string, 20_000)
	for i := range distinct {
		distinct[i] = fmt.Sprintf(`{"a":%d.5}`, i)
	}
	for name, c := range map[string][2]string{
		"integers":     {`{"items":{"type":"integer","minimum":0}}`, list(200_000, "7")},
		"unique items": {`{"uniqueItems":true,"items":{"additionalProperties":{"multipleOf":0.25}}}`, "[" + strings.Join(distinct, ",") + "]"},
		// Each of these lists has more verdicts than are kept.
		"filters":             {filterSchema("anyOf", ""), filter(20, filter(5, strings.Repeat(filter(40, "1")+",", 500)+"1")+","+filter(5, strings.Repeat(filter(40, "1")+",", 500)+"1"))},
		"a repeated group":    {`{"pattern":"^(?:[A-Za-z0-9+/]{4})*$"}`, `"` + strings.Repeat("abcd", 100_000) + `"`},
		"a look at long text": {`{"pattern":"^(?!\\.)[a-z]+$"}`, `"` + strings.Repeat("abcd", 200_000) + `"`},
	} {
		t.Run(name, func(t *testing.T) {
			if spent := steps(t, compile(t, c[0]), c[1], true); spent > 16*len(c[1]) {
				t.Errorf("%d bytes took %d steps", len(c[1]), spent)
			}
		})
	}
}

func TestAMillionFaultsAreNotAllSought(t *testing.T) {
	if spent := steps(t, compile(t, `{"items":{"type":"null"}}`), list(1_000_000, "0"), false); spent > 10*maxFound {
		t.Errorf("it took %d steps", spent)
	}
}

func TestACheckThatGivesUpHasNoVerdict(t *testing.T) {
	for want, c := range map[string][2]string{
		"steps":                {`{"not":{"items":{"allOf":` + list(1000, `{"minimum":0}`) + `}}}`, list(5000, "1")},
		"takes too long":       {`{"not":{"pattern":"^(a+)+$"}}`, `"` + strings.Repeat("a", 60) + `private"`},
		"at most 131072 bytes": {`{"pattern":"^((?!x).)*$"}`, `"` + strings.Repeat("private", 30_000) + `"`},
		"more than 400 digits": {`{"multipleOf":1234567890123456789012}`, strings.Repeat("9", 500)},
		"more than 512 deep":   {`{}`, strings.Repeat("[", 600) + strings.Repeat("]", 600)},
	} {
		err := compile(t, c[0]).Validate(t.Context(), jsontext.Value(c[1]))
		if !errors.Is(err, ErrTooCostly) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "private") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestACheckEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for raw, arguments := range map[string]string{`{"items":{}}`: list(100_000, "1"), `{"not":{"pattern":"b$"}}`: `"` + strings.Repeat("a", 5000) + `b"`} {
		if err := compile(t, raw).Validate(ctx, jsontext.Value(arguments)); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", raw, err)
		}
	}
}
