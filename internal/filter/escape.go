package filter

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"mcpgate/internal/redact"
)

// An escape is a range of a text that stands for one character, or for nothing. The zero escape is none.
type escape struct {
	start, end int
	r          rune
}

const nothing rune = -1

// An escaping returns the first escape of a text from an offset on.
type escaping func(text string, from int) escape

// jsonEscape reads the content of a JSON string.
func jsonEscape(text string, from int) escape {
	next := strings.IndexByte(text[from:], '\\')
	if next < 0 {
		return escape{}
	}
	at := from + next
	if at+1 < len(text) && text[at+1] == '"' { // by far the commonest, in JSON within JSON
		return escape{at, at + 2, '"'}
	}
	r, size := redact.Escape(text[at:])
	if size == 0 { // The text was cut here.
		return escape{}
	}
	return escape{at, at + size, r}
}

// nestedEscape reads a text that may hold JSON, at any depth, or URLs. Escaped quotes stay, since they show where a value ends.
func nestedEscape(text string, from int) escape {
	for at := from; at < len(text); at++ {
		switch text[at] {
		case '\\':
			last := at
			for last+1 < len(text) && text[last+1] == '\\' {
				last++
			}
			if e := slashEscape(text, last); e.end > 0 {
				return escape{at, e.end, e.r}
			}
			at = last
		case '%':
			if at+2 < len(text) && '2' <= text[at+1] && text[at+1] <= '7' {
				if c, err := strconv.ParseUint(text[at+1:at+3], 16, 8); err == nil {
					return escape{at, at + 3, rune(c)}
				}
			}
		}
	}
	return escape{}
}

func slashEscape(text string, at int) escape {
	if r, size := redact.Escape(text[at:]); size > 2 || size == 2 && r != '"' && r != '\\' {
		return escape{at, at + size, r}
	}
	return escape{}
}

// decode is undo for the escapes that start with a backslash or a percent sign, which most texts lack.
func decode(text string, next escaping) string {
	if strings.IndexByte(text, '\\') < 0 && strings.IndexByte(text, '%') < 0 {
		return text
	}
	return undo(text, next)
}

// undo returns text with its escapes undone. That is shorter, unless it has none.
func undo(text string, next escaping) string {
	e := next(text, 0)
	if e.end == 0 {
		return text
	}
	var plain strings.Builder
	plain.Grow(len(text))
	copied := 0
	for ; e.end > 0; e = next(text, copied) {
		plain.WriteString(text[copied:e.start])
		if copied = e.end; e.r != nothing {
			plain.WriteRune(e.r)
		}
	}
	plain.WriteString(text[copied:])
	return plain.String()
}

// locate turns hits in undo's result into ranges of text, which split no escape, and neither start nor end with one that stands for nothing.
func locate(text string, next escaping, hits []hit) {
	if len(hits) == 0 {
		return
	}
	// Starts are made odd, which tells them from ends and sorts them after those at the same offset.
	offsets := make([]*int, 0, 2*len(hits))
	for i := range hits {
		hits[i].start, hits[i].end = 2*hits[i].start+1, 2*hits[i].end
		offsets = append(offsets, &hits[i].start, &hits[i].end)
	}
	slices.SortFunc(offsets, func(a, b *int) int { return cmp.Compare(*a, *b) })
	shift, e := 0, next(text, 0)
	for _, offset := range offsets {
		at, isStart := *offset/2, *offset%2 == 1
		for ; e.end > 0 && (e.start < at+shift || e.start == at+shift && isStart && e.r == nothing); e = next(text, e.end) {
			if shift += e.end - e.start; e.r != nothing {
				shift -= len(string(e.r))
			}
		}
		*offset = at + shift
	}
}

// endOfString returns the offset of the quote that closes the JSON string whose content starts at start, or len(text).
func endOfString(text string, start int) int {
	for at := start; ; at++ {
		next := strings.IndexByte(text[at:], '"')
		if next < 0 {
			return len(text)
		}
		at += next
		slashes := at
		for slashes > start && text[slashes-1] == '\\' {
			slashes--
		}
		if (at-slashes)%2 == 0 {
			return at
		}
	}
}

// runeStart moves an offset back to the start of its character.
func runeStart(text string, offset int) int {
	for offset > 0 && offset < len(text) && !utf8.RuneStart(text[offset]) {
		offset--
	}
	return offset
}
