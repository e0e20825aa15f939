// Package wire reads and writes MCP's JSON-RPC messages as raw JSON, so that
// numbers keep their digits and unknown fields survive.
package wire

import (
	"bytes"
	"iter"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// verbatim keeps raw values as they came. JavaScript peers send lone
// surrogates, which the default options would refuse or replace.
var verbatim = json.JoinOptions(
	jsontext.AllowInvalidUTF8(true),
	jsontext.AllowDuplicateNames(true),
	jsontext.PreserveRawStrings(true),
	json.Deterministic(true),
)

// Marshal encodes v, leaving the strings and numbers of raw values untouched.
func Marshal(v any) (jsontext.Value, error) { return json.Marshal(v, verbatim) }

// MustMarshal is Marshal for values whose type cannot fail to encode.
func MustMarshal(v any) jsontext.Value {
	encoded, err := Marshal(v)
	if err != nil {
		panic(err)
	}
	return encoded
}

// Unmarshal decodes what Marshal wrote. Names are case-sensitive, and unknown ones are ignored.
func Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v, verbatim) }

// Quote returns s as a JSON string, with U+FFFD for invalid UTF-8.
func Quote(s string) jsontext.Value { return appendQuoted(make([]byte, 0, len(s)+2), s) }

func appendQuoted(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // The error only reports the replacement.
	return dst
}

// Unquote returns the text of a JSON string, and false for any other value.
func Unquote(v jsontext.Value) (string, bool) {
	if len(v) < 2 || v[0] != '"' {
		return "", false
	}
	if bytes.IndexByte(v, '\\') < 0 {
		return string(v[1 : len(v)-1]), true
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(v)), v) // As in appendQuoted.
	return string(text), true
}

// Int returns n as a JSON number.
func Int(n int64) jsontext.Value { return strconv.AppendInt(nil, n, 10) }

// Array joins raw values into a JSON array.
func Array(values []jsontext.Value) jsontext.Value {
	size := 2
	for _, v := range values {
		size += len(v) + 1
	}
	out := append(make([]byte, 0, size), '[')
	for i, v := range values {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, v...)
	}
	return append(out, ']')
}

// MapStrings returns valid JSON v with each string value replaced by what
// change returns for it. Member names, and strings that change leaves alone,
// keep their bytes.
func MapStrings(v jsontext.Value, change func(string) string) jsontext.Value {
	var out []byte
	copied := 0
	for at := 0; ; {
		start := bytes.IndexByte(v[at:], '"')
		if start < 0 {
			break
		}
		start += at
		at = endOfString(v, start)
		if rest := bytes.TrimLeft(v[at:], " \t\r\n"); len(rest) > 0 && rest[0] == ':' {
			continue
		}
		text, _ := Unquote(v[start:at])
		if changed := change(text); changed != text {
			out = appendQuoted(append(out, v[copied:start]...), changed)
			copied = at
		}
	}
	if out == nil {
		return v
	}
	return append(out, v[copied:]...)
}

// Strings yields what each string in valid JSON v says, member names included.
func Strings(v jsontext.Value) iter.Seq[string] {
	return func(yield func(string) bool) {
		for start := bytes.IndexByte(v, '"'); start >= 0; start = bytes.IndexByte(v, '"') {
			end := endOfString(v, start)
			if text, _ := Unquote(v[start:end]); !yield(text) {
				return
			}
			v = v[end:]
		}
	}
}

// endOfString returns the offset just past the string that opens at start.
func endOfString(v []byte, start int) int {
	for i := start + 1; i < len(v); i++ {
		if i-start == 32 { // A long string is searched faster, up to its first escape.
			if quote := bytes.IndexByte(v[i:], '"'); quote >= 0 && bytes.IndexByte(v[i:i+quote], '\\') < 0 {
				return i + quote + 1
			}
		}
		switch v[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(v)
}
