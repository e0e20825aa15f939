package redact

import (
	"strings"
	"unicode"
)

// minKeyLine is less than any line of a PEM block but its last.
const minKeyLine = 40

// privateKeys hides the secret PEM blocks. One that was cut, or has other text within it, loses only its lines of base64.
func (s *scanner) privateKeys() {
	const begin, end, dashes = "-----BEGIN ", "-----END ", "-----"
	text := s.text
	for at := 0; ; {
		found := strings.Index(text[at:], begin)
		if found < 0 {
			return
		}
		start := at + found
		at = start + len(begin)
		label := text[at:skip(text, at, func(c byte) bool { return isUpper(c) || isDigit(c) || c == ' ' })]
		if strings.Contains(label, "CERTIFICATE") || strings.Contains(label, "PUBLIC") || strings.Contains(label, "SIGN") {
			continue
		}
		from := at + len(label)
		body, _, closed := strings.Cut(text[from:], end)
		at = from + len(body)
		if last := end + label + dashes; closed && strings.HasPrefix(text[at:], last) && s.hidesWhole(body) {
			at = s.hide(start, at+len(last))
		} else {
			s.keyLines(skip(text, from, func(c byte) bool { return c == '-' }), at)
		}
	}
}

// keyLines hides each run of full lines of base64, with the short line that ends it.
func (s *scanner) keyLines(at, limit int) {
	text := s.text[:limit]
	from, to := 0, 0 // the run so far
	for mayEnd := true; at < limit; {
		start := endOfLineBreaks(text, at)
		end := skip(text, start, isBase64)
		for strings.HasPrefix(text[end:], `\/`) {
			end = skip(text, end+1, isBase64)
		}
		line := text[start:end]
		full := len(line) >= minKeyLine && mixesCases(line)
		last := mayEnd && (strings.ContainsFunc(line, unicode.IsUpper) || strings.HasSuffix(line, "=")) && endOfLineBreaks(text, end) == limit
		if full || last {
			if from == to {
				from = start
			}
			to = end
		} else {
			s.hide(from, to)
			from = to
		}
		at, mayEnd = max(end, start+1), full
	}
	s.hide(from, to)
}

// endOfLineBreaks steps over white space, which may be escaped.
func endOfLineBreaks(text string, at int) int {
	for {
		at = skip(text, at, isSpace)
		letter := skip(text, at, func(c byte) bool { return c == '\\' })
		switch {
		case letter < len(text) && letter > at && (text[letter] == 'n' || text[letter] == 'r'):
			at = letter + 1
		case letter > at+1:
			return letter - 1
		default:
			return at
		}
	}
}

func isBase64(c byte) bool { return isAlnum(c) || c == '+' || c == '/' || c == '=' }
