package wire

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestRequestSurvivesARoundTrip(t *testing.T) {
	const request = `{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call",` +
		`"params":{"name":"a","arguments":{"n":9007199254740993,"f":1.50e3,"s":"\ud800 \u00e9"},"\udc00":[],"future":null},"extra":1}`
	m, err := ParseRequest([]byte(request), 128)
	if err != nil {
		t.Fatal(err)
	}
	if got := string(m.Append(nil)); got != request {
		t.Errorf("got  %s\nwant %s", got, request)
	}
}

func TestErrorKeepsUnknownFields(t *testing.T) {
	const reply = `{"jsonrpc":"2.0","id":"a","error":{"code":-1,"message":"no","data":{"n":9007199254740993},"hint":1.0}}`
	m, err := ParseReply([]byte(reply))
	if got := string(m.Append(nil)); err != nil || got != reply {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestParseRequestRefuses(t *testing.T) {
	call := func(params string) string {
		return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` + params + `}`
	}
	for name, test := range map[string]struct {
		request string
		code    int64
		says    string
	}{
		"empty":              {``, CodeParse, "EOF"},
		"cut short":          {`{"jsonrpc":"2.0"`, CodeParse, "EOF"},
		"trailing text":      {call(`{}`) + `{}`, CodeParse, "follows"},
		"not an object":      {`7`, CodeInvalidRequest, "not a JSON object"},
		"no version":         {`{"id":1,"method":"ping"}`, CodeInvalidRequest, "jsonrpc"},
		"null id":            {`{"jsonrpc":"2.0","id":null,"method":"ping"}`, CodeInvalidRequest, "id must"},
		"array params":       {call(`[]`), CodeInvalidRequest, "params must"},
		"duplicate method":   {`{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/call"}`, CodeInvalidRequest, "duplicate"},
		"Method":             {`{"jsonrpc":"2.0","id":1,"method":"ping","Method":"tools/call"}`, CodeInvalidRequest, `"Method"`},
		"duplicate name":     {call(`{"name":"a","n\u0061me":"b"}`), CodeInvalidRequest, "duplicate"},
		"name beside Name":   {call(`{"name":"a","Name":"b"}`), CodeInvalidRequest, `"Name"`},
		"Arguments alone":    {call(`{"name":"a","Arguments":{}}`), CodeInvalidRequest, `"Arguments"`},
		"long s":             {call(`{"name":"a","argumentſ":{}}`), CodeInvalidRequest, "arguments"},
		"unknown look-alike": {call(`{"x":1,"X":2}`), CodeInvalidRequest, "only by case"},
		"duplicate argument": {call(`{"arguments":{"a":{"b":1,"b":2}}}`), CodeInvalidRequest, "duplicate"},
		"too deep":           {call(`{"a":` + strings.Repeat("[", 127) + strings.Repeat("]", 127) + `}`), CodeInvalidRequest, "deeper than 128"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := ParseRequest([]byte(test.request), 128)
			if err == nil || err.Code != test.code || !strings.Contains(err.Message, test.says) {
				t.Errorf("got %v, want code %d and %q", err, test.code, test.says)
			}
		})
	}
}

func TestCanonical(t *testing.T) {
	for input, want := range map[string]string{
		` { "b" : [ 1.0, {"z":1,"y":2} ], "\u0061" : "\u00e9\/" } `: `{"a":"é/","b":[1.0,{"y":2,"z":1}]}`,
		`9007199254740993`:    `9007199254740993`,
		`["\ud800","\ud801"]`: `["\ud800","\ud801"]`,
		`{"a":{},"b":[]}`:     `{"a":{},"b":[]}`,
	} {
		if got, err := Canonical([]byte(input)); err != nil || string(got) != want {
			t.Errorf("Canonical(%s) = %s, %v; want %s", input, got, err, want)
		}
	}
}

func TestMapStringsLeavesNamesAndOtherBytes(t *testing.T) {
	got := MapStrings([]byte(`{"a" : "a", "b":["\u0061","\ud800\"",1.0]}`), func(s string) string {
		return strings.ReplaceAll(s, "a", `"`)
	})
	if want := `{"a" : "\"", "b":["\"","\ud800\"",1.0]}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestParamHeaders(t *testing.T) {
	params := []ParamHeader{{"Region", []string{"where", "region"}}, {"Count", []string{"count"}}, {"Note", []string{"note"}}}
	arguments := jsontext.Value(`{"where":{"region":" 世界"},"count":42.0,"note":null}`)
	header := MirrorParams(params, arguments)
	if len(header) != 2 || header.Get("Mcp-Param-Region") != "=?base64?IOS4lueVjA==?=" || header.Get("Mcp-Param-Count") != "42" {
		t.Fatalf("mirrored %v", header)
	}
	if err := CheckParams(params, arguments, header); err != nil {
		t.Error(err)
	}
	for name, change := range map[string]func(http.Header){
		"missing":    func(h http.Header) { h.Del("Mcp-Param-Count") },
		"different":  func(h http.Header) { h.Set("Mcp-Param-Count", "43") },
		"repeated":   func(h http.Header) { h.Add("Mcp-Param-Count", "43") },
		"unexpected": func(h http.Header) { h.Set("Mcp-Param-Note", "x") },
		"bad base64": func(h http.Header) { h.Set("Mcp-Param-Region", "=?base64?!?=") },
	} {
		changed := header.Clone()
		change(changed)
		if err := CheckParams(params, arguments, changed); err == nil || err.Code != CodeHeaderMismatch {
			t.Errorf("%s header: got %v", name, err)
		}
	}
}

// What is checked is what is sent: an accepted request reads the same after it is written again.
func FuzzParseRequest(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"b":[1e9,"\ud800"]}}}`))
	f.Add([]byte(`{"jsonrpc":"2.0","id":"x","error":{"code":1,"message":"m"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		original := bytes.Clone(data)
		first, err := ParseRequest(data, 16)
		if !bytes.Equal(data, original) {
			t.Fatal("the parse changed its input")
		}
		if err != nil || first.Method == "" {
			return
		}
		written := first.Append(nil)
		second, err := ParseRequest(written, 16)
		if err != nil || !bytes.Equal(second.Append(nil), written) {
			t.Fatalf("%s read back as %s, %v", written, second.Append(nil), err)
		}
		canonical, failure := Canonical(written)
		if again, _ := Canonical(canonical); failure != nil || !bytes.Equal(again, canonical) {
			t.Fatalf("the canonical form of %s is not stable: %v", written, failure)
		}
	})
}
