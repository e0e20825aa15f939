package sandbox

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// Outward returns v with the real root replaced by the logical one, wherever it
// starts a path in a string or a name. /srv/acme is not the start of /srv/acme2.
func (m *Mapping) Outward(v jsontext.Value) jsontext.Value {
	if m == nil || m.root == "" || m.root == "/" {
		return v
	}
	escaped := escape(m.root)
	return mapStringsAndNames(v, func(text string) string {
		text = replaceRoot(text, m.root, m.logical)
		if escaped != m.root {
			text = replaceRoot(text, escaped, escape(m.logical))
		}
		return text
	})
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

func replaceRoot(text, root, logical string) string {
	var out strings.Builder
	copied := 0
	for at := 0; ; {
		found := strings.Index(text[at:], root)
		if found < 0 {
			break
		}
		start := at + found
		end := start + len(root)
		if !startsPath(text[:start]) || !endsName(text[end:]) {
			at = start + 1
			continue
		}
		out.WriteString(text[copied:start])
		if logical != "/" || !strings.HasPrefix(text[end:], "/") {
			out.WriteString(logical)
		}
		at, copied = end, end
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}

// startsPath reports whether a path can begin after before. Results often hold
// JSON as text, in which a line break is still a backslash and a letter.
func startsPath(before string) bool {
	for _, opener := range []string{"file://", "file://localhost", `\n`, `\t`} {
		if strings.HasSuffix(before, opener) {
			return true
		}
	}
	last, _ := utf8.DecodeLastRuneInString(before)
	return last != '/' && !isInName(last)
}

// endsName reports whether after begins outside a file's name. A full stop may end a sentence.
func endsName(after string) bool {
	next, _ := utf8.DecodeRuneInString(strings.TrimPrefix(after, "."))
	return !isInName(next) && !strings.HasPrefix(after, "./")
}

func isInName(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || strings.ContainsRune("._-~+@%", r)
}
