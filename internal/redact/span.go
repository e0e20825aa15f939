// Package redact keeps credentials out of what leaves the gateway. Secrets
// removes known credentials from what clients get. Mask hides whatever looks
// like one from records, logs, pages and events.
package redact

import (
	"cmp"
	"slices"
)

// Marker stands where a secret was.
const Marker = "[REDACTED]"

const quotedMarker = `"` + Marker + `"`

// A span is a range of bytes, and what replaces it.
type span struct {
	start, end int
	with       string
}

// replace returns a copy of text with the spans replaced. Spans that overlap
// become the first of them, and of two alike, the one that shows less.
func replace[T ~string | ~[]byte](text T, spans []span) []byte {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end, len(a.with)-len(b.with)) })
	out := make([]byte, 0, len(text)+len(quotedMarker))
	copied := 0
	for _, s := range spans {
		if s.start >= copied {
			out = append(append(out, text[copied:s.start]...), s.with...)
		}
		copied = max(copied, s.end)
	}
	return append(out, text[copied:]...)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
func isAlnum(c byte) bool { return isLower(c) || isUpper(c) || isDigit(c) }
func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }
func isBlank(c byte) bool { return c == ' ' || c == '\t' }

// isWord reports the bytes that names and most tokens are made of. No JSON encoder needs to escape them.
func isWord(c byte) bool { return wordBytes[c] }

// wordBytes is a table because the branches of a comparison are mispredicted all through a hash or an id.
var wordBytes = func() (is [256]bool) {
	for c := range is {
		is[c] = isAlnum(byte(c)) || c == '_' || c == '-'
	}
	return is
}()

// skip returns the offset of the first byte from at on that does not match.
func skip[T ~string | ~[]byte](text T, at int, matches func(byte) bool) int {
	for at < len(text) && matches(text[at]) {
		at++
	}
	return at
}
