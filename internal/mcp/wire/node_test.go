package wire

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/test/assert"
)

// FuzzNode holds a Node's parts to those that the decoder finds.
func FuzzNode(f *testing.F) {
	for _, seed := range []string{`1`, ` [ ] `, `{"a":[1,{"]":"}\"\\"},[[],{}],-2e3 ,null] , "\u0061":true}`, `{"a":{"b":1},"b":[{"c":1,"c":2}]}`,
		`["` + strings.Repeat("x", 40) + `\"",1]`, `{"\ud800":1,"\ud801":2}`, `[1,]`, `{} {}`, ``} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		root, err := ParseNode(data)
		assert.Equal(t, err == nil, jsontext.Value(data).IsValid(verbatim), "validity")
		if err != nil {
			return
		}
		sameParts(t, root)
		assert.Equal(t, root.RepeatedName().Kind() == 0, jsontext.Value(data).IsValid(jsontext.AllowInvalidUTF8(true)), "distinct names")
	})
}

func sameParts(t *testing.T, n Node) {
	members, _ := ParseObject(n.Raw())
	items, _ := ParseArray(n.Raw())
	assert.Equal(t, n.Len(), len(members)+len(items), "length")
	for i, item := range n.Items() {
		assert.Equal(t, string(item.Raw()), string(items[i]), "item")
		sameParts(t, item)
	}
	for name, value := range n.Members() {
		assert.Equal(t, string(name.Text())+string(value.Raw()), members[0].Name+string(members[0].Value), "member")
		members = members[1:]
		sameParts(t, value)
	}
}

func TestARequestWithManyNamesIsAsStrict(t *testing.T) {
	var names strings.Builder
	for i := range maxNames {
		fmt.Fprintf(&names, `"%d":0,`, i)
	}
	for params, want := range map[string]string{
		`"arguments":{NAMES"a":{"b":1}}`:           "",
		`"arguments":{NAMES"\u0037":1}`:            `duplicate object member name "7"`,
		`"arguments":{NAMES"a":[{"b":1,"b":2}]}`:   `duplicate object member name "b"`,
		`"arguments":{NAMES"a":1},"arguments":{}`:  `duplicate object member name "arguments"`,
		`"arguments":{NAMES"a":1},"Arguments":{}`:  `must be spelled`,
		`"arguments":{},"_meta":{"a":{NAMES"":1}}`: "more than 50000 names outside params.arguments",
	} {
		m, failure := ParseRequest([]byte(`{"jsonrpc":"2.0","id":7,"method":"m","params":{`+strings.Replace(params, "NAMES", names.String(), 1)+`}}`), 8)
		if string(m.ID) != "7" || (failure == nil) != (want == "") || failure != nil && (failure.Code != CodeInvalidRequest || !strings.Contains(failure.Message, want)) {
			t.Errorf("%s: got id %s and %v, want %s", params, m.ID, failure, want)
		}
	}
}

func TestAbridge(t *testing.T) {
	const limit = 64 << 10
	long := strings.Repeat(`é\n`, limit)
	for _, c := range []struct{ in, start, end string }{
		{`{ "a": 1 }`, `{ "a"`, `: 1 }`},
		{`{"value":"` + long + `","more":"` + long + `","name":"password"}`, `{"value":"é\né`, `","name":"password"}`},
		{`{"a":[` + strings.Repeat(`{"":0},`, limit) + `1],"b":{"c":2}}`, `{"a":[{"":0},`, `{"":0}],"b":{"c":2}}`},
		{`{"a":"[\"` + long + `\"]"}`, `{"a":"…"}`, `{"a":"…"}`},
	} {
		got := Abridge(jsontext.Value(c.in), limit)
		if !got.IsValid() || len(got) > limit+limit/4 || !strings.HasPrefix(string(got), c.start) || !strings.HasSuffix(string(got), c.end) {
			t.Errorf("%.30s: got %d bytes, %.30s … %s", c.in, len(got), got, got[max(0, len(got)-30):])
		}
	}
}
