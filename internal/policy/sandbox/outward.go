package sandbox

import (
	"bytes"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// Outward returns v with the real root replaced by the logical one, wherever it
// starts a path in a string or a name. /srv/acme is not the start of /srv/acme2.
func (m *Mapping) Outward(v jsontext.Value) jsontext.Value {
	if m == nil || m.root == "" || m.root == "/" {
		return v
	}
	var roots []spelling
	for _, spell := range spellings {
		if s := (spelling{spell(m.root), spell(m.logical), spell("/")}); !slices.Contains(roots, s) {
			roots = append(roots, s)
		}
	}
	return mapStringsAndNames(v, func(text string) string {
		for _, s := range roots {
			text = s.replace(text)
		}
		return text
	})
}

// A spelling is the two roots, and a slash, written in one way.
type spelling struct{ root, logical, slash string }

// spellings write a path plainly, as in a URI, as in JSON that a result holds as text, and as in a URL's query.
var spellings = []func(string) string{
	func(p string) string { return p }, escape, func(p string) string { return strings.ReplaceAll(p, "/", `\/`) }, url.QueryEscape,
}

// mapStringsAndNames is wire.MapStrings for member names too, since results are often keyed by path.
func mapStringsAndNames(v jsontext.Value, change func(string) string) jsontext.Value {
	decoder := jsontext.NewDecoder(bytes.NewReader(v), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	var out []byte
	copied := 0
	for err := error(nil); err == nil; {
		if decoder.PeekKind() != '"' {
			_, err = decoder.ReadToken()
			continue
		}
		var quoted jsontext.Value
		quoted, err = decoder.ReadValue()
		text, _ := wire.Unquote(quoted)
		if changed := change(text); changed != text {
			end := int(decoder.InputOffset())
			out = append(append(out, v[copied:end-len(quoted)]...), wire.Quote(changed)...)
			copied = end
		}
	}
	if out == nil {
		return v
	}
	return append(out, v[copied:]...)
}

func (s spelling) replace(text string) string {
	root, logical := s.root, s.logical
	var out strings.Builder
	copied := 0
	for at := 0; ; {
		found := strings.Index(text[at:], root)
		if found < 0 {
			break
		}
		start := at + found
		end := start + len(root)
		goesOn := strings.HasPrefix(text[end:], s.slash)
		if !startsPath(text[:start]) || !goesOn && !endsName(text[end:]) {
			at = start + 1
			continue
		}
		out.WriteString(text[copied:start])
		if logical != s.slash || !goesOn {
			out.WriteString(logical)
		}
		at, copied = end, end
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}
