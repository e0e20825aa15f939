package redact

import (
	"path"
	"strings"
	"unicode"
)

// Where a secret's value ends. The text may be hostile, and whatever is hidden as part of a value is kept
// from its reader. So an approver loses at most one word to each value. A record or a log also loses the
// rest of a value whose end is certain, since a password may hold anything, unless it reads as a command.

// value hides what is given to a secret name at start, and returns how far it has read.
func (s *scanner) value(start int, ends func(byte) bool) int {
	text := s.text
	open := skip(text, start, func(c byte) bool { return c == '\\' })
	switch {
	case open == len(text), strings.HasPrefix(text[open:], "${secret:"):
		return 0
	case isQuote(text[open]):
		if to, ok := s.seek(open, func() int { return closingQuote(text, open, open-start) }); ok {
			return s.delimited(open+1, to)
		}
		start = open + 1
	case text[start] == '{' || text[start] == '[' && !strings.HasPrefix(text[start:], Marker):
		if to, ok := s.seek(start, func() int { return closingBracket(text, start) }); ok && s.hidesWhole(text[start:to]) {
			return s.hide(start, to)
		}
		return s.generatedWords(start)
	}
	if s.mark != nil {
		return s.hide(start, start+credentialLength(text[start:], ends))
	}
	return s.hide(start, s.endOfBare(start, len(text), ends))
}

// seek returns where a quote or a bracket is closed, if it is, and if it is not within an earlier one.
func (s *scanner) seek(open int, closing func() int) (to int, ok bool) {
	if open < s.searched {
		return 0, false
	}
	to = closing()
	if s.searched = to; to < 0 {
		s.searched = len(s.text)
	}
	return to, to >= 0
}

func (s *scanner) hidesWhole(value string) bool { return s.mark == nil && !readsAsCommand(value) }

// delimited hides a value that is known to end at to.
func (s *scanner) delimited(from, to int) int {
	value := s.text[from:to]
	if s.hidesWhole(value) {
		return s.hide(from, to)
	}
	if scheme, _, ok := strings.Cut(value, " "); ok && isScheme(scheme) {
		return s.word(from+len(scheme)+1, to)
	}
	from = min(to, skip(s.text, from, isSpace))
	value = strings.TrimSpace(s.text[from:to])
	first := value[:credentialLength(value, isSpace)]
	rest := strings.TrimSpace(value[len(first):])
	if strings.ContainsFunc(value, unicode.IsSpace) && !looksRandom(first) && (!looksGenerated(first) || strings.IndexAny(rest, ";&|") != 0) {
		return from // It is the first word of a command or a sentence.
	}
	return s.hide(from, from+len(first))
}

// wholeText hides the credential in a text that is all the value of a secret name.
func (s *scanner) wholeText(name string) int {
	if isHeader(name) && (isAuthScheme(s.text[:skip(s.text, 0, isWord)]) || s.parameterAt(0) > 0) {
		return s.header(name, 0)
	}
	return s.delimited(0, len(s.text))
}

// word hides the credential that starts a range.
func (s *scanner) word(from, to int) int {
	if s.mark == nil {
		return s.hide(from, s.endOfBare(from, to, isSpace))
	}
	return s.hide(from, from+credentialLength(s.text[from:to], isSpace))
}

// generatedWords hides the generated words that open a list, as in tokens: ["a1b2c3", "d4e5f6"].
func (s *scanner) generatedWords(at int) int {
	for {
		from := skip(s.text, at, func(c byte) bool { return strings.IndexByte(`["', `, c) >= 0 })
		to := skip(s.text, from, isWord)
		if !looksGenerated(s.text[from:to]) || strings.TrimSpace(s.text[at:from]) == "" {
			return at
		}
		at = s.hide(from, from+credentialLength(s.text[from:], endsBareValue))
		if at == from {
			return at
		}
	}
}

// endOfBare returns where a value without quotes ends, which is before any command that it would start.
func (s *scanner) endOfBare(from, limit int, ends func(byte) bool) int {
	to := from
	for to < limit && !ends(s.text[to]) && strings.IndexByte("`|<>", s.text[to]) < 0 && !strings.HasPrefix(s.text[to:], "$(") {
		to++
	}
	return from + len(strings.TrimRight(s.text[from:to], `\`))
}

// credentialLength returns how much of the start of text an approver can do without: one word,
// with no character that a shell or a query acts on, which is no path, call, option, URL or host.
func credentialLength(text string, ends func(byte) bool) int {
	head := text[:min(len(text), maxName)]
	head = head[:skip(head, 0, isToken68)]
	switch {
	case head == "" && text != "" && text[0] < 0x80 && text[0] != '%', strings.HasPrefix(text[len(head):], "://"):
		return 0
	case head != "" && strings.IndexByte("/.~-", head[0]) >= 0 && (len(head) < 20 || strings.Contains(head, ".") || !mixesCases(head) || !looksRandom(head)):
		return 0
	case !looksRandom(head) && (strings.HasPrefix(text[len(head):], "(") || strings.Contains(head, "/") && path.Ext(head) != ""):
		return 0 // a function that is called, or a file
	}
	for at, r := range text {
		switch rest := text[at:]; {
		case r >= 0x80:
			if !unicode.In(r, unicode.Latin, unicode.Greek, unicode.Cyrillic) { // Other scripts fit a sentence in a word.
				return at
			}
		case ends(byte(r)), !isToken68(byte(r)) && !strings.ContainsRune(":@!#%^", r):
			return at
		case strings.HasPrefix(rest, "/."), strings.HasPrefix(rest, ":/"), r == '@' && startsHost(rest[1:]):
			return at
		}
	}
	return len(text)
}

func startsHost(text string) bool {
	end := skip(text, 0, isWord)
	return end < len(text) && strings.IndexByte(".:/", text[end]) >= 0
}

// readsAsCommand reports whether a value has words, and what joins commands or gives them options and paths.
func readsAsCommand(value string) bool {
	if !strings.ContainsAny(value, " \t\n") {
		return false
	}
	for _, sign := range [...]string{"$(", "`", "&&", "|", ";", " >", " /", "://"} {
		if strings.Contains(value, sign) {
			return true
		}
	}
	_, option, _ := strings.Cut(value, " -")
	option = strings.TrimPrefix(option, "-")
	return option != "" && isAlnum(option[0])
}

// looksGenerated tells a word that may be a credential from an ordinary one, where no name says which it is.
func looksGenerated(word string) bool {
	return len(word) >= 6 && (looksRandom(word) || strings.ContainsAny(word, "0123456789") && strings.ContainsFunc(word, unicode.IsLetter))
}

func mixesCases(word string) bool {
	return strings.ContainsFunc(word, unicode.IsUpper) && strings.ContainsFunc(word, unicode.IsLower)
}

// closingQuote returns where the quote opened at open, behind that many backslashes, is closed, or -1.
func closingQuote(text string, open, escapes int) int {
	slashes := 0
	for at := open + 1; at < len(text); at++ {
		if text[at] == text[open] && slashes%(2*escapes+2) == escapes {
			return at - escapes
		}
		if slashes++; text[at] != '\\' {
			slashes = 0
		}
	}
	return -1
}

func closingBracket(text string, open int) int {
	depth := 0
	for at := open; at < len(text); at++ {
		switch text[at] {
		case '"':
			if at = closingQuote(text, at, 0); at < 0 {
				return -1
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return at + 1
			}
		}
	}
	return -1
}

func isQuote(c byte) bool        { return c == '"' || c == '\'' }
func endsBareValue(c byte) bool  { return isSpace(c) || strings.IndexByte(`"',;&}`, c) >= 0 }
func endsQueryValue(c byte) bool { return isSpace(c) || strings.IndexByte(`"'&#<>)`, c) >= 0 }
