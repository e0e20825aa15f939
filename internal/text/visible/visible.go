// Package visible makes untrusted text safe to show in a terminal or a page.
// Characters that would be invisible, or would act on the display, become escapes
// such as \x1b and \u202e. It does not escape HTML: a template still must.
package visible

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// A Run is a piece of text that is either unchanged or all escapes.
type Run struct {
	Text    string
	Escaped bool
}

// Line returns s for display on one line: line breaks and tabs are escaped too.
func Line(s string) string { return join(s, false) }

// Text returns s for display on several lines. Line feeds and tabs stay, and
// CRLF becomes a line feed.
func Text(s string) string { return join(s, true) }

// Runs returns Text(s) in pieces, so that a page can highlight the escapes and
// a reader can tell them from text that merely looks like one.
func Runs(s string) []Run { return split(s, true) }

// LineRuns is Runs for Line(s).
func LineRuns(s string) []Run { return split(s, false) }

func join(s string, multiline bool) string {
	if n, _ := plainPrefix(s, multiline); n == len(s) {
		return s
	}
	var b strings.Builder
	for _, run := range split(s, multiline) {
		b.WriteString(run.Text)
	}
	return b.String()
}

func split(s string, multiline bool) []Run {
	if multiline {
		s = strings.ReplaceAll(s, "\r\n", "\n")
	}
	var runs []Run
	var escapes strings.Builder
	flush := func() {
		if escapes.Len() > 0 {
			runs = append(runs, Run{Text: escapes.String(), Escaped: true})
			escapes.Reset()
		}
	}
	for s != "" {
		plain, hidden := plainPrefix(s, multiline)
		if plain > 0 {
			flush()
			runs = append(runs, Run{Text: s[:plain]})
		}
		if hidden > 0 {
			escapes.WriteString(escape(s[plain : plain+hidden]))
		}
		s = s[plain+hidden:]
	}
	flush()
	return runs
}

// escape spells one character, or one byte of invalid UTF-8, as Go would.
func escape(char string) string {
	r, size := utf8.DecodeRuneInString(char)
	switch {
	case r == '\n':
		return `\n`
	case r == '\r':
		return `\r`
	case r == '\t':
		return `\t`
	case size == 1:
		return fmt.Sprintf(`\x%02x`, char[0])
	case r <= 0xffff:
		return fmt.Sprintf(`\u%04x`, r)
	}
	return fmt.Sprintf(`\U%08x`, r)
}
