package destination

import (
	"html"
	"slices"
	"strings"
	"unicode"
)

// untrustedLinks adds to found the links in a text that could lead to a host outside the set.
func (s Set) untrustedLinks(found []string, text string) []string {
	found = s.scan(found, text)
	if rendered := html.UnescapeString(text); rendered != text { // In a page, &#47; is a slash.
		found = s.scan(found, rendered)
	}
	return found
}

// maxAuthority bounds what is read after the start of each link but a text's first, so that the work follows the text's size.
const maxAuthority = 512

func (s Set) scan(found []string, text string) []string {
	for at, limit := 0, len(text); at < len(text) && len(found) < MaxNamed; {
		start, host := nextLink(text, at)
		if host < 0 {
			break
		}
		rest := text[host:min(len(text), host+limit)]
		end := indexOrEnd(rest, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("-_.:", r) })
		if rest[0] == '[' {
			end = strings.IndexByte(rest, ']') + 1
		}
		name := strings.TrimRight(rest[:end], ".:_-") // which end a sentence, or emphasis
		tail, closed := tailOf(rest[len(name):], text[:start])
		if !s.hasHost(name) || !closed && host+limit < len(text) || changesHost(tail) {
			found = note(found, text[start:host]+rest[:indexOrEnd(rest, func(r rune) bool { return r == '/' || unicode.IsSpace(r) })])
		}
		at, limit = host+max(1, end), maxAuthority
	}
	return found
}

// nextLink returns where the next link starts, and where its host does, or -1. Besides scheme://host, //host and www.host,
// it finds what a browser reads as those: any run of slashes and backslashes, even none after a web scheme (WHATWG URL, URL parsing).
func nextLink(text string, from int) (start, host int) {
	for i := from; i < len(text); i++ {
		afterWord := i > 0 && isAlphanumeric(rune(text[i-1]))
		switch c := text[i]; {
		case (c == 'w' || c == 'W') && !afterWord && hasPrefixFold(text[i:], "www.") && startsHost(text[i+len("www."):]):
			return i, i
		case c != ':' && c != '/' && c != '\\':
			continue
		}
		scheme, run := "", i
		if text[i] == ':' {
			scheme, run = text[len(strings.TrimRightFunc(text[from:i], isAlphanumeric))+from:i], i+1
		}
		host, slashes := skipSlashes(text, run)
		if isLink(strings.ToLower(scheme), text[run:host], slashes, afterWord && text[i] != ':', text[host:]) {
			return i - len(scheme), host
		}
		i = max(i, host-1)
	}
	return -1, -1
}

// skipSlashes returns the end of a run of slashes and backslashes, and their number. A browser drops tabs and line breaks among them.
func skipSlashes(text string, from int) (end, slashes int) {
	end = from
	for i := from; i < len(text) && strings.IndexByte("/\\\t\r\n", text[i]) >= 0; i++ {
		if text[i] == '/' || text[i] == '\\' {
			end, slashes = i+1, slashes+1
		}
	}
	if rest := strings.TrimLeft(text[end:], "\t\r\n"); slashes > 0 && startsDottedHost(rest) {
		end = len(text) - len(rest)
	}
	return end, slashes
}

func isLink(scheme, run string, slashes int, afterWord bool, rest string) bool {
	switch {
	case !startsHost(rest), scheme == "file" && run == "///":
		return false
	case slices.Contains([]string{"http", "https", "ws", "wss", "ftp"}, scheme):
		return slashes > 0 || startsDottedHost(rest) || '0' <= rest[0] && rest[0] <= '9'
	case slashes < 2:
		return false
	case strings.Count(run, "/") < 2: // as in a regular expression or a Windows path
		return !afterWord && len(scheme) != 1 && startsDottedHost(rest)
	}
	return !afterWord || startsDottedHost(rest) // Base64 has slashes, and no dots.
}

// startsHost is true of whatever could be a host, or the user before one.
func startsHost(text string) bool {
	for _, r := range text {
		return !unicode.IsSpace(r) && !strings.ContainsRune("<>?#|^]/", r) &&
			(!strings.ContainsRune("\"'`),;*=-", r) || strings.ContainsAny(word(text), "@."))
	}
	return false
}

func startsDottedHost(text string) bool {
	return strings.ContainsAny(strings.TrimRight(word(text), "."), ".。．｡%@[")
}

// word returns the start of a text, as far as white space or a slash.
func word(text string) string {
	text = text[:min(len(text), maxAuthority)]
	return text[:indexOrEnd(text, func(r rune) bool { return r == '/' || r == '\\' || unicode.IsSpace(r) })]
}

// tailOf returns what follows a host as far as some parser would still read the authority, and whether that end was found.
// White space ends a link, unless the link is in quotes or brackets, or starts the text, which may all be one URL.
func tailOf(rest, before string) (tail string, closed bool) {
	ends := func(r rune) bool { return r == ' ' || r == '\t' || r == '\r' || r == '\n' }
	if before = strings.TrimRightFunc(before, unicode.IsSpace); before == "" {
		ends = func(rune) bool { return false }
	} else if closer, ok := map[byte]rune{'"': '"', '\'': '\'', '<': '>'}[before[len(before)-1]]; ok && strings.ContainsRune(rest, closer) {
		quoted := strings.IndexRune(rest, closer)
		if slash := strings.IndexByte(rest[:quoted], '/'); slash >= 0 {
			return rest[:slash], true
		}
		tail, closed = tailOf(rest[quoted:], "-")
		return rest[:quoted] + tail, closed
	}
	end := indexOrEnd(rest, func(r rune) bool { return r == '/' || ends(r) })
	return rest[:end], end < len(rest)
}

// changesHost reports whether some parser could read a host's tail as more of the name, or as the real host after a user's name.
func changesHost(tail string) bool {
	if strings.Contains(tail, "@") {
		return true
	}
	var newLabel bool
	for i, r := range tail {
		switch {
		case strings.ContainsRune(" ?#<>[]|^", r): // No host has these.
			return false
		case isAlphanumeric(r) && (newLabel || strings.Trim(tail[:i], "\t\r\n\\") == "" && startsDottedHost(tail[i:])):
			return true
		case r > unicode.MaxASCII && !unicode.IsPunct(r) && !unicode.IsSpace(r): // It may be mapped to a letter, or to nothing.
			return true
		case r == '.' || r == '%' || r > unicode.MaxASCII:
			newLabel = true
		}
	}
	return false
}

func indexOrEnd(text string, f func(rune) bool) int {
	if at := strings.IndexFunc(text, f); at >= 0 {
		return at
	}
	return len(text)
}
