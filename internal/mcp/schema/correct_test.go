package schema

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/test/assert"
)

var roomy = Bounds{Bytes: 1 << 20, Depth: 100}

func TestCorrect(t *testing.T) {
	const refused, leftOut = "refused", "left out"
	type spellings = map[string]string // what is sent, and what it becomes; "" if it stays
	for argument, cases := range map[string]spellings{
		`{"type":"integer"}`: {
			`5`: "", `5.0`: "", `"5"`: `5`, `" 5\n"`: `5`, `"5.0"`: `5`, `"+05"`: `5`, `"-1_000"`: `-1000`, `"1e3"`: `1000`, `"\u0035"`: `5`, `true`: `1`,
			`"9007199254740993"`: `9007199254740993`, `null`: leftOut, `""`: leftOut, `"null"`: leftOut, `"None"`: leftOut,
			`"5.5"`: refused, `"1,000"`: refused, `"0x10"`: refused, `"5 apples"`: refused, `"."`: refused, `"NaN"`: refused, `[5]`: refused, `"[5]"`: refused,
		},
		`{"type":"number","maximum":9}`:                                 {`"1.10"`: `1.10`, `".5"`: `0.5`, `"5."`: `5`, `"5.0"`: `5.0`, `"10"`: refused, `"-Infinity"`: refused},
		`{"type":"boolean"}`:                                            {`"true"`: `true`, `"False"`: `false`, `"YES"`: `true`, `"off"`: `false`, `"1"`: `true`, `0`: `false`, `2`: refused, `"maybe"`: refused},
		`{"type":"string"}`:                                             {`"5"`: "", `"null"`: "", `""`: "", `"[1]"`: "", `1.10`: `"1.10"`, `true`: `"true"`, `null`: leftOut, `{"a":1}`: refused},
		`{"type":"string","pattern":"^/"}`:                              {`""`: refused, `"null"`: refused, `null`: leftOut},
		`{"type":"string","enum":["a","2"]}`:                            {`2`: `"2"`, `""`: leftOut, `"A"`: refused},
		`{"enum":[1,2]}`:                                                {`"2"`: `2`, `"3"`: refused},
		`{"type":["integer","boolean"]}`:                                {`"2"`: `2`, `"no"`: `false`, `"1"`: refused},
		`{"type":["string","boolean"]}`:                                 {`"true"`: "", `1`: refused},
		`{"type":["integer","null"]}`:                                   {`null`: "", `"null"`: `null`, `""`: refused},
		`{"anyOf":[{"type":"integer"},{"type":"null"}],"default":null}`: {`"5"`: `5`, `"5.0"`: `5`, `""`: `null`},
		`{"allOf":[{"$ref":"#/$defs/id"},{"minimum":3}]}`:               {`"3"`: `3`, `"2"`: refused},
		`{"type":"array","items":{"type":"string"}}`: {
			`"a"`: `["a"]`, `5`: `["5"]`, `"[\"a\", \"b\"]"`: `["a", "b"]`, `[1,"b"]`: `["1","b"]`, `"null"`: leftOut,
			`"a,b"`: refused, `"['a']"`: refused, `"[\"a\""`: refused, `[null]`: refused,
		},
		`{"type":"array","items":{"type":"array"}}`:                                        {`[1,2]`: refused, `["[1]"]`: `[[1]]`},
		`{"type":"array","prefixItems":[{"type":"string"}],"items":{"$ref":"#/$defs/id"}}`: {`[1,"2"]`: `["1",2]`},
		`{"oneOf":[{"$ref":"#/$defs/id"},{"type":"array","items":{"$ref":"#/$defs/id"}}]}`: {`"5"`: `5`, `"[\"5\"]"`: `[5]`},
		`{"type":"array","items":{"$ref":"#"}}`:                                            {`{"v":null}`: `[{}]`, `"{\"v\":\"[]\"}"`: `[{"v":[]}]`},
		`{"type":"object","additionalProperties":{"$ref":"#/$defs/id"}}`: {
			`{"a":"1", "\u0062" : 2.0}`: `{"a":1,"\u0062":2.0}`, `" {\"a\":\"1\"}"`: `{"a":1}`,
			`{"a":null}`: refused, `"{\"a\":1,\"a\":2}"`: refused, `"{\"a\":1} {}"`: refused,
		},
		`{"type":"object","patternProperties":{"^n":{"type":"number"}},"additionalProperties":false}`: {`{"n":"1"}`: `{"n":1}`, `{"m":null}`: refused},
		`{"properties":{"a":{"type":"null"},"b":{"$ref":"#/$defs/id"},"c":{"$ref":"#/$defs/id"},"d":{"$ref":"#/$defs/id"}},"required":["c"]}`: {
			`{"b":null,"c":"1","d":null}`: `{"c":1}`, `{"a":null,"b":null,"c":1}`: `{"a":null,"c":1}`, `{"c":null}`: refused,
		},
		`{"oneOf":[{"properties":{"k":{"const":1},"x":{"type":"string"}}},{"properties":{"k":{"const":2},"x":{"type":"integer"}}}]}`: {
			`{"k":2,"x":"5"}`: `{"k":2,"x":5}`, `{"k":"1","x":5}`: `{"k":1,"x":"5"}`,
		},
		`{"anyOf":[{"properties":{"x":{"type":"integer"},"y":{"type":"string"}}},{"properties":{"x":{"type":"string"},"y":{"type":"integer"}}}]}`: {
			`{"x":"5","y":"6"}`: refused, `{"x":"5","y":"a"}`: `{"x":5,"y":"a"}`,
		},
		`{"if":{"required":["a"]},"then":{"properties":{"b":{"type":"integer"}}}}`: {`{"a":0,"b":"1"}`: `{"a":0,"b":1}`, `{"b":"1"}`: ""},
		`{"properties":{"a":{"default":"css"},"b":{"default":2},"c":{"default":3},"d":{}},"required":["a","b","d"]}`: {
			`{"d":0}`: `{"d":0,"a":"css","b":2}`, `{"a":1,"b":1,"d":0}`: "", `{}`: refused,
		},
		`{"type":"array","items":{"type":"integer"},"uniqueItems":true}`: {`[1,"1"]`: refused},
	} {
		s := compile(t, `{"type":"object","properties":{"v":`+argument+`},"$defs":{"id":{"type":"integer"}}}`)
		for sent, want := range cases {
			corrected, err := s.Correct(t.Context(), jsontext.Value(`{"v":`+sent+`}`), "", roomy)
			got := strings.TrimSuffix(strings.TrimPrefix(string(corrected), `{"v":`), "}")
			switch {
			case errors.Is(err, ErrTooCostly):
				got = err.Error()
			case err != nil:
				got = refused
			case string(corrected) == "{}":
				got = leftOut
			}
			assert.Equal(t, got, want, sent+" for "+argument)
		}
	}
}

func TestCorrectNamesTheFaultsThatRemain(t *testing.T) {
	s := compile(t, `{"properties":{"n":{"type":"integer"},"o":{"type":"object","properties":{"m":{"type":"integer"}}}}}`)
	_, err := s.Correct(t.Context(), jsontext.Value(`{"n":"5","o":"{\"m\":\"private\"}"}`), "", roomy)
	assert.Equal(t, fmt.Sprint(err), "o.m: expected integer, got string")

	corrected, err := s.Correct(t.Context(), jsontext.Value(`{"n":"?0","o":{"m":"1"}}`), "?", roomy)
	assert.Equal(t, fmt.Sprint(string(corrected), err), `{"n":"?","o":{"m":1}}<nil>`, "with a part that is not known")
}

func TestCorrectIsBounded(t *testing.T) {
	lists := compile(t, `{"properties":{"v":{"type":"array","items":{"type":["array","boolean"]}}}}`)
	for arguments, want := range map[string]string{
		`{"v":"[[[]]]"}`:              "<nil>",
		`{"v":"[[[[]]]]"}`:            "expected array, got string",
		`{"v":` + list(30, "0") + `}`: "would be over 100 bytes",
	} {
		_, err := lists.Correct(t.Context(), jsontext.Value(arguments), "", Bounds{Bytes: 100, Depth: 4})
		assert.Contains(t, fmt.Sprint(err), want)
	}

	for _, combine := range []string{"anyOf", "oneOf"} {
		corrected, err := compile(t, filterSchema(combine, "")).Correct(t.Context(), jsontext.Value(filter(45, `"7"`)), "", roomy)
		assert.Equal(t, fmt.Sprint(string(corrected), err), filter(45, "7")+"<nil>")
	}

	choices := strings.Repeat(`{"anyOf":[{"properties":{"a":{"type":"null"}}},{"required":["b"]}]},`, 40)
	if _, err := compile(t, `{"allOf":[`+choices+`{}]}`).Correct(t.Context(), jsontext.Value(`{"a":1}`), "", roomy); !errors.Is(err, ErrTooCostly) {
		t.Errorf("with 2^40 forms: %v", err)
	}
}

func TestCorrectAgreesWithValidate(t *testing.T) {
	g, changed := generator{rand.New(rand.NewPCG(5, 6))}, 0
	for range 600 {
		raw := g.schema(3, false)
		s, err := Compile(jsontext.Value(raw))
		if err != nil {
			continue
		}
		for range 20 {
			value := jsontext.Value(g.value(3))
			corrected, err := s.Correct(t.Context(), value, "", roomy)
			if corrected != nil {
				changed++
			}
			wasValid := s.Validate(t.Context(), value) == nil
			if wasValid != (corrected == nil && err == nil) || errors.Is(err, ErrTooCostly) || corrected != nil && s.Validate(t.Context(), corrected) != nil {
				t.Fatalf("%s against %s: got %s", value, raw, cmp.Or(string(corrected), fmt.Sprint(err)))
			}
		}
	}
	if changed < 50 {
		t.Errorf("only %d values were corrected", changed)
	}
}
