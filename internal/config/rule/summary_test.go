package rule

import (
	"strings"
	"testing"
)

// White space makes a list or an object large, and must change no outcome.
func TestLargeArgumentsAreJudgedAsSmallOnes(t *testing.T) {
	values := []string{`[]`, `{}`, `[1]`, `[1.0,"x",1,null]`, `["1"]`, `[[1,2],{"k":1}]`, `[[2,1,1]]`, `{"k":1}`, `{"k":[1],"n":null}`, `{"K":1}`,
		`[1e999]`, `[0.99999999999999999999]`, `1`}
	pad := strings.NewReplacer("[", "["+strings.Repeat(" ", maxConverted), "{", "{"+strings.Repeat(" ", maxConverted))
	for _, condition := range []string{
		`$.a == $.b`, `$.a != [1]`, `$.a == {k: 1}`, `$.a.contains(1)`, `$.a.contains("x")`, `$.a.contains($.b)`, `$.a.contains([1, 2])`,
		`$.a.containsAll($.b)`, `$.a.containsAny($.b)`, `[1, "x"].containsAll($.a)`, `[[1], {k: 1}].contains($.a)`, `$.a.isEmpty()`,
		`[$.a] == [$.b, $.a]`, `{v: $.a} == {v: $.b}`, `[$.a].contains($.b)`, `$.a like "*"`, `$.a > 0`,
		`(if principal.agent == "ci" then $.a else $.b) has k`, `(if principal.agent == "ci" then $.a else $.b) has n`, `{v: $.a}.v.k == $.b`,
	} {
		for _, a := range values {
			for i, b := range values {
				if i > 0 && !strings.Contains(condition, "$.b") {
					break
				}
				judge := func(a, b string) string { return outcome(t, when(condition), refund(`{"a":`+a+`,"b":`+b+`}`)) }
				want := judge(a, b)
				if one, both := judge(pad.Replace(a), b), judge(pad.Replace(a), pad.Replace(b)); one != want || both != want {
					t.Errorf("%s with %s and %s: got %s and %s, want %s", condition, a, b, one, both, want)
				}
			}
		}
	}
}
