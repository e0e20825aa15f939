package destination

import (
	"slices"
	"strings"
	"unicode"
)

// untrustedLinks adds to found the links in a text that could lead to a host outside the set, as prose, as part of a page, or within a URL.
func (s Set) untrustedLinks(found []string, text string) []string {
	for i, reading := range [...]string{text, withoutEntities(text), inQuery.Replace(text)} {
		if i > 0 && reading == text {
			continue
		}
		found = s.inProse(found, reading)
		for link := range browserLinks(reading) {
			found = s.inProse(found, link)
		}
	}
	return found
}

// inQuery undoes the escapes of a link that another redirects to.
var inQuery = strings.NewReplacer("%3A", ":", "%3a", ":", "%2F", "/", "%2f", "/")

// maxAuthority bounds what is read after the start of each link, so that the work follows the text's size.
const maxAuthority = 512

// inProse is untrustedLinks where white space ends a link.
func (s Set) inProse(found []string, text string) []string {
	for at := 0; len(found) < MaxNamed; {
		start, host := nextLink(text, at)
		if host < 0 {
			break
		}
		authority := authorityOf(text[host:])
		end := indexOrEnd(authority, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("-_.:", r) })
		if authority[0] == '[' {
			end = strings.IndexByte(authority, ']') + 1
		}
		name := strings.TrimRight(authority[:end], ".:_-") // which end a sentence, or emphasis
		if !s.hasHost(name) || len(authority) == maxAuthority || changesHost(authority[len(name):]) {
			found = note(found, text[start:host]+authority)
		}
		at = host + max(1, end)
	}
	return found
}

// nextLink returns where the next link starts, and where its host does, or -1.
func nextLink(text string, from int) (start, host int) {
	for i := from; i < len(text); i++ {
		afterWord := i > 0 && isAlphanumeric(rune(text[i-1]))
		scheme, slashes := "", i
		switch text[i] {
		case 'w', 'W':
			if !afterWord && hasPrefixFold(text[i:], "www.") && startsHost(text[i+len("www."):]) {
				return i, i
			}
			continue
		case ':':
			scheme, slashes, afterWord = text[from+len(strings.TrimRightFunc(text[from:i], isAlphanumeric)):i], i+1, false
		case '/', '\\':
		default:
			continue
		}
		host = len(text) - len(strings.TrimLeft(text[slashes:], `/\`))
		if isLink(scheme, text[slashes:host], text[host:], afterWord) {
			return i - len(scheme), host
		}
		i = max(i, host-1)
	}
	return -1, -1
}

// isLink takes what a browser does for two slashes: any run of slashes and backslashes, even none after a web scheme (WHATWG URL, URL parsing).
// The odder spellings count only before something like a domain, since base64, paths and regular expressions have them too.
func isLink(scheme, slashes, rest string, afterWord bool) bool {
	switch {
	case isWebScheme(scheme):
		return startsHost(rest) && (slashes != "" || startsDomain(rest) || '0' <= rest[0] && rest[0] <= '9')
	case len(slashes) < 2, !startsHost(rest), slashes == "///" && strings.EqualFold(scheme, "file"):
		return false
	case strings.Count(slashes, "/") < 2:
		return !afterWord && len(scheme) != 1 && startsDomain(rest)
	}
	return !afterWord || startsDomain(rest)
}

func isWebScheme(scheme string) bool {
	return slices.ContainsFunc([]string{"http", "https", "ws", "wss", "ftp"}, func(web string) bool { return strings.EqualFold(scheme, web) })
}

// authorityOf returns the start of a text, as far as white space or a slash. Some parsers end an authority at nothing else.
func authorityOf(text string) string {
	text = text[:min(len(text), maxAuthority)]
	return text[:indexOrEnd(text, func(r rune) bool { return r == '/' || r == ' ' || '\t' <= r && r <= '\r' })]
}

// startsHost is true of whatever could be a host, or the user's name before one.
func startsHost(text string) bool {
	authority := authorityOf(text)
	switch {
	case authority == "":
		return false
	case strings.Contains(authority, "@") || len(authority) == maxAuthority:
		return true
	}
	return strings.IndexByte(endsHost, authority[0]) < 0 && (strings.IndexByte("\"'`),;*=-", authority[0]) < 0 || startsDomain(text))
}

func startsDomain(text string) bool {
	authority := authorityOf(text)
	host, _, _ := strings.Cut(authority, `\`)
	return strings.ContainsAny(strings.TrimRight(host, "."), ".。．｡%@[") || len(host) == maxAuthority
}

// endsHost holds characters that no host has.
const endsHost = `?#<>]|^`

// changesHost reports whether some parser could read what follows a host as more of its name, or as the real host after a user's name.
func changesHost(tail string) bool {
	if strings.Contains(tail, "@") {
		return true
	}
	var newLabel bool
	for _, r := range tail {
		switch {
		case strings.ContainsRune(endsHost, r):
			return false
		case newLabel && isAlphanumeric(r), r > unicode.MaxASCII && !unicode.IsPunct(r) && r != '\u00a0': // It may be mapped to a letter, or to nothing.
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
