package argument

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func upper(text string) (string, error) { return strings.ToUpper(text), nil }

func TestRewrite(t *testing.T) {
	for _, c := range []struct{ path, in, want string }{
		{"a", `{"a":"x","b":"y"}`, `{"a":"X","b":"y"}`},
		{"a", `{"b":"y"}`, `{"b":"y"}`},
		{"a", `{"a":null}`, `{"a":null}`},
		{"a", `{"\u0061":["x",["y"],null]}`, `{"\u0061":["X",["Y"],null]}`},
		{"a.b", `{"a":[{"b":"x"},{"c":"y"},{"b":["z"]}]}`, `{"a":[{"b":"X"},{"c":"y"},{"b":["Z"]}]}`},
		{"a.b", `{"a.b":"x","a":{"b":"y"}}`, `{"a.b":"X","a":{"b":"Y"}}`},
		{"a", `{"n":9007199254740993,"s":"\ud800","a":"x"}`, `{"n":9007199254740993,"s":"\ud800","a":"X"}`},
		{"a.b", ` { "a" : {"b":"y"} , "a.b":"x" }`, `{ "a" : {"b":"Y"} , "a.b":"X" }`},
		{"a", ``, ``},
	} {
		if got, err := Rewrite(jsontext.Value(c.in), c.path, upper); err != nil || string(got) != c.want {
			t.Errorf("%s in %s: got %s, %v; want %s", c.path, c.in, got, err, c.want)
		}
	}
}

func TestRewriteAddsOnlySoMuch(t *testing.T) {
	longer := func(text string) (string, error) { return strings.Repeat("/", 1<<20) + text, nil }
	if _, err := Rewrite(jsontext.Value(`{"a":["1","2","3","4","5"]}`), "a", longer); !errors.Is(err, ErrTooLong) {
		t.Errorf("got %v", err)
	}
}

func TestRewriteRefusesWhatAnUpstreamMightReadDifferently(t *testing.T) {
	for _, c := range []struct {
		path, in string
		want     error
	}{
		{"url", `{"URL":"x"}`, ErrAmbiguous},
		{"url", `{"url":"x","Url":"y"}`, ErrAmbiguous},
		{"url", `{"url":null,"url":"y"}`, ErrAmbiguous},
		{"hosts", `{"hoſtſ":"x"}`, ErrAmbiguous},
		{"a.b", `{"A":{"b":"x"}}`, ErrAmbiguous},
		{"a.b", `{"a":[{"B":"x"}]}`, ErrAmbiguous},
		{"a", `{"a":7}`, errShape},
		{"a", `{"a":[true]}`, errShape},
		{"a", `{"a":{"host":"x"}}`, errShape},
		{"a.b", `{"a":"{\"b\":\"x\"}"}`, errShape},
	} {
		if _, err := Rewrite(jsontext.Value(c.in), c.path, upper); !errors.Is(err, c.want) {
			t.Errorf("%s in %s: got %v, want %v", c.path, c.in, err, c.want)
		}
	}
}
