package wire_test

import (
	"bytes"
	"testing"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

func TestRepair(t *testing.T) {
	for start, want := range map[string]struct {
		json string
		open int
	}{
		``:                         {``, 0},
		`"abc`:                     {``, 0},
		`{`:                        {`{}`, 1},
		`{"a":1,"na`:               {`{"a":1}`, 1},
		`{"a":1,"b":`:              {`{"a":1}`, 1},
		`{"a":[1,23`:               {`{"a":[1]}`, 2},
		`{"a":[1,2.`:               {`{"a":[1]}`, 2},
		`{"a":tru`:                 {`{}`, 1},
		`{"a":[{"b":"te`:           {`{"a":[{"b":"te"}]}`, 3},
		`["x","a\`:                 {`["x","a"]`, 1},
		`["a\u00`:                  {`["a"]`, 1},
		`["a\ud83d`:                {`["a"]`, 1},
		`["a\ud83d\ude0`:           {`["a"]`, 1},
		"[\"a\xf0\x9f\x98":         {`["a"]`, 1},
		`{"a":9007199254740993} x`: {`{"a":9007199254740993}`, 0},
	} {
		if got, open := wire.Repair([]byte(start)); string(got) != want.json || open != want.open {
			t.Errorf("%s gives %s, %d; want %s, %d", start, got, open, want.json, want.open)
		}
	}
}

// Wherever a text is cut, what is kept is valid, is a start of the text, and does not shrink.
func TestRepairOfEveryCut(t *testing.T) {
	const text = `{ "a\"{": [1, -2.5e+10, true, null, [], {}], "s" : "é😀\ud83d\ude00\\\"\n]",` + "\r\n" + `"o": {"p": [{"q": ""}, "r"]}}`
	longest := 0
	for end := 1; end <= len(text); end++ {
		input := []byte(text)
		repaired, open := wire.Repair(input[:end])
		kept := bytes.TrimSuffix(repaired[:len(repaired)-open], []byte(`"`))
		if !repaired.IsValid() || !bytes.HasPrefix(input, kept) || len(kept) < longest || string(input) != text {
			t.Fatalf("%s gives %s", text[:end], repaired)
		}
		longest = len(kept)
	}
	if longest != len(text) {
		t.Errorf("only %d of %d bytes of the whole text were kept", longest, len(text))
	}
}

func TestObjectDigestIsThatOfItsEncoding(t *testing.T) {
	for _, text := range []string{`{}`, `{"a":1}`, `{ "\ud800" : [ 9007199254740993 ], "a":1, "a":"é" }`} {
		parsed, err := wire.ParseObject([]byte(text))
		assert.NoError(t, err)
		for _, object := range []wire.Object{parsed, parsed.With("needs \"escapes\"\n", wire.Int(1))} {
			if digest, size := object.Digest(); digest != wire.Digest(object.JSON()) || size != len(object.JSON()) {
				t.Errorf("%s: %s, %d", object.JSON(), digest, size)
			}
		}
	}
}
