package tree

import (
	"regexp"
	"strings"
	"sync"
)

const (
	// noBreakSpaces stand in for spaces in text that was copied from a page or a chat.
	noBreakSpaces = "\u00a0\u2007\u202f"
	curlyQuotes   = "“”„‘’"
)

// clean undoes what editors and pasting do to a text, and ends its lines with \n.
func clean(text string) (string, error) {
	text = strings.TrimLeft(text, "\ufeff")
	text = strings.TrimRight(text, "\x00\x1a") // padding, and the end-of-file mark of DOS
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\n\ufeff", "\n").Replace(text)
	if at := strings.IndexFunc(text, func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' }); at >= 0 {
		return "", &Error{newLocator(text).at(at), "there is a control character here", "save the file as plain UTF-8 text"}
	}
	return replaceLayoutSpaces(trimFence(text)), nil
}

// trimFence removes a Markdown fence around the whole text, and keeps the numbers of its lines.
func trimFence(text string) string {
	before, rest, fenced := strings.Cut(text, "```")
	_, body, _ := strings.Cut(rest, "\n")
	body, closed := strings.CutSuffix(strings.TrimRight(body, " \n"), "```")
	if !fenced || !closed || strings.TrimSpace(before) != "" {
		return text
	}
	return before + "\n" + body
}

// layout matches a line's indentation, dashes and key, and the spaces at its end.
var layout = sync.OnceValue(func() *regexp.Regexp {
	const space = `[ \t` + noBreakSpaces + `]`
	return regexp.MustCompile(`(?m)^` + space + `*(?:-` + space + `+)*(?:(?:[\w.$-]+|"[\w.$-]*")` + space + `*:` + space + `+)?|` + space + `+$`)
})

// replaceLayoutSpaces replaces the no-break spaces that lay a file out, and keeps those within values.
func replaceLayoutSpaces(text string) string {
	if !strings.ContainsAny(text, noBreakSpaces) {
		return text
	}
	return layout().ReplaceAllStringFunc(text, func(match string) string {
		return strings.Map(func(r rune) rune {
			if strings.ContainsRune(noBreakSpaces, r) {
				return ' '
			}
			return r
		}, match)
	})
}

// A locator turns rising byte offsets into positions.
type locator struct {
	text   string
	offset int
	Position
}

func newLocator(text string) *locator { return &locator{text: text, Position: Position{1, 1}} }

func (l *locator) at(offset int) Position {
	for _, r := range l.text[l.offset:offset] {
		if l.Column++; r == '\n' {
			l.Position = Position{l.Line + 1, 1}
		}
	}
	l.offset = offset
	return l.Position
}

// pasteAdvice names what a word processor or a web page did to a line that does not parse.
func pasteAdvice(line string) string {
	switch {
	case strings.ContainsAny(line, curlyQuotes):
		return `replace the curly quotes with straight ones (")`
	case strings.ContainsAny(line, noBreakSpaces+"\u200b"):
		return "replace the no-break or zero-width spaces with ordinary ones"
	case strings.HasPrefix(line, "```"):
		return "remove the Markdown fence"
	}
	return ""
}
