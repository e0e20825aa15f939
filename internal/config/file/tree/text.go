package tree

import (
	"bytes"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const (
	// oddSpaces stand in for spaces in text that was copied from a page or a chat.
	oddSpaces   = "\u00a0\u2007\u202f"
	curlyQuotes = "“”„‘’"
)

// decodeText returns a file as UTF-8, with \n at the ends of its lines.
func decodeText(data []byte) (string, error) {
	if wide := wideEncoding(data); wide != nil {
		var err error
		if data, err = wide.NewDecoder().Bytes(data); err != nil {
			return "", &Fault{Message: "the file's encoding cannot be read", Suggestion: "save it as UTF-8"}
		}
	}
	text := strings.TrimLeft(fromWindows1252(data), "\ufeff")
	text = strings.TrimRight(text, "\x00\x1a") // padding, and the end-of-file mark of DOS
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\n\ufeff", "\n").Replace(text)
	if at := strings.IndexFunc(text, func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' }); at >= 0 {
		return "", &Fault{newLocator(text).at(at), "there is a control character here", "save the file as plain UTF-8 text"}
	}
	return plainLayout(unfenced(text)), nil
}

// unfenced removes a Markdown fence around the whole text, and keeps the numbers of its lines.
func unfenced(text string) string {
	before, rest, fenced := strings.Cut(text, "```")
	_, body, _ := strings.Cut(rest, "\n")
	body, closed := strings.CutSuffix(strings.TrimRight(body, " \n"), "```")
	if !fenced || !closed || strings.TrimSpace(before) != "" {
		return text
	}
	return before + "\n" + body
}

// wideEncoding recognizes UTF-16 and UTF-32 by their mark, or else by the zero bytes of ASCII.
func wideEncoding(data []byte) encoding.Encoding {
	starts := func(mark string) bool { return bytes.HasPrefix(data, []byte(mark)) }
	switch {
	case len(data) < 2:
		return nil
	case starts("\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case starts("\xff\xfe"), data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case starts("\xfe\xff"), data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// fromWindows1252 decodes each byte that is not part of valid UTF-8, so that a file which mixes the two reads too.
func fromWindows1252(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	var out strings.Builder
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if r == utf8.RuneError && size == 1 {
			r = charmap.Windows1252.DecodeByte(data[0])
		}
		out.WriteRune(r)
		data = data[size:]
	}
	return out.String()
}

// layout matches a line's indentation, dashes and key, and the spaces at its end.
var layout = sync.OnceValue(func() *regexp.Regexp {
	const space = `[ \t` + oddSpaces + `]`
	return regexp.MustCompile(`(?m)^` + space + `*(?:-` + space + `+)*(?:(?:[\w.$-]+|"[\w.$-]*")` + space + `*:` + space + `+)?|` + space + `+$`)
})

// plainLayout replaces the no-break spaces that lay a file out, and keeps those within values.
func plainLayout(text string) string {
	if !strings.ContainsAny(text, oddSpaces) {
		return text
	}
	return layout().ReplaceAllStringFunc(text, func(match string) string {
		return strings.Map(func(r rune) rune {
			if strings.ContainsRune(oddSpaces, r) {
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

// typingAdvice names what a word processor or a web page did to a line that does not parse.
func typingAdvice(line string) string {
	switch {
	case strings.ContainsAny(line, curlyQuotes):
		return `replace the curly quotes with straight ones (")`
	case strings.ContainsAny(line, oddSpaces+"\u200b"):
		return "replace the no-break or zero-width spaces with ordinary ones"
	case strings.HasPrefix(line, "```"):
		return "remove the Markdown fence"
	}
	return ""
}
