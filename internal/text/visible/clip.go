package visible

import (
	"strings"
	"unicode/utf8"
)

// Ellipsis ends a text that was clipped.
const Ellipsis = "…"

// Cut keeps at most size bytes of s, as valid UTF-8, and does not mark the cut.
func Cut(s string, size int) string {
	return strings.ToValidUTF8(s[:min(len(s), size)], "")
}

// Clip keeps at most size bytes of s, ending between characters, and marks a cut.
func Clip(s string, size int) string {
	if len(s) <= size {
		return s
	}
	return Cut(s, size) + Ellipsis
}

// ClipWithin is Clip for a limit that the mark must fit in too.
func ClipWithin(s string, size int) string {
	if len(s) <= size {
		return s
	}
	return Clip(s, size-len(Ellipsis))
}

// ClipChars is Clip for a limit in characters.
func ClipChars(s string, count int) string {
	end := 0
	for ; count > 0 && end < len(s); count-- {
		_, size := utf8.DecodeRuneInString(s[end:])
		end += size
	}
	if end == len(s) {
		return s
	}
	return s[:end] + Ellipsis
}
