package wire

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
)

// Most Go upstreams read with encoding/json, which matches names in any case and takes the last of
// two. Whatever the gateway accepts and sends on, that parser must see the call that was checked.
func FuzzLenientParserSeesTheCheckedCall(f *testing.F) {
	for _, params := range []string{`"name":"a","arguments":{"b":1e9}`, `"name":"a","Name":"b"`, `"n\u0061me":"a","argumentſ":{}`, `"name":"\ud800"`} {
		f.Add([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{` + params + `}}`))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		checked, refused := ParseRequest(data, 16)
		if refused != nil || checked.Method == "" {
			return
		}
		var seen struct {
			Method string
			Params struct{ Name, Arguments json.RawMessage }
		}
		sent := checked.Append(nil)
		if err := json.Unmarshal(sent, &seen); err != nil {
			t.Fatalf("%q was sent as %q: %v", data, sent, err)
		}
		if seen.Method != checked.Method || !bytes.Equal(seen.Params.Name, checked.Params.Get("name")) ||
			!bytes.Equal(seen.Params.Arguments, checked.Params.Get("arguments")) {
			t.Fatalf("%q reads as %q", sent, seen)
		}
	})
}

// An approval is bound to the canonical form, so that must mean what the arguments meant.
func FuzzCanonicalKeepsTheMeaning(f *testing.F) {
	f.Add([]byte(`{"b":[1.0,9007199254740993,{"z":null,"\u0061":"\u00e9\/"}], "a":"\ud800"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if !IsStrict(data, 16) {
			return
		}
		canonical, err := Canonical(data)
		if err != nil || !reflect.DeepEqual(meaning(t, data), meaning(t, canonical)) {
			t.Fatalf("%q became %q, %v", data, canonical, err)
		}
	})
}

func meaning(t *testing.T, text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return value
}

// Wherever a reply is cut, what is kept is valid JSON and holds nothing that was not sent.
func FuzzRepair(f *testing.F) {
	f.Add([]byte(`{"a":[12,"é\ud83d\ude00\n",{"b":true}],"c":{}}`), uint16(20))
	f.Fuzz(func(t *testing.T, data []byte, at uint16) {
		start := data[:int(at)%(len(data)+1)]
		repaired, open := Repair(bytes.Clone(start))
		if repaired == nil {
			return
		}
		kept := bytes.TrimSuffix(repaired[:len(repaired)-open], []byte(`"`))
		if !repaired.IsValid(verbatim) || !bytes.HasPrefix(start, kept) {
			t.Fatalf("%q became %q", start, repaired)
		}
	})
}
