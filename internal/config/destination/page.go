package destination

import (
	"html"
	"iter"
	"regexp"
	"strings"
	"sync"
)

var entity = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`&(?:#\d+|#[xX][[:xdigit:]]+|\w+);?`) })

// inAttribute gives the characters that an entity stands for the effect that they have in a URL. None ends the attribute that holds it.
var inAttribute = strings.NewReplacer("\t", "", "\r", "", "\n", "", "\f", "!", " ", "!", `"`, "!", "'", "!", "<", "!", ">", "!")

// withoutEntities returns a text as a page would have it, where &#47; is a slash.
func withoutEntities(text string) string {
	if !strings.Contains(text, "&") {
		return text
	}
	return entity().ReplaceAllStringFunc(text, func(name string) string {
		if name[1] == '#' { // A browser needs no semicolon after one digit, and package html does.
			name = strings.TrimSuffix(name, ";") + ";"
		}
		return inAttribute.Replace(html.UnescapeString(name))
	})
}

// browserLinks yields the links that white space hides from prose. It does not end one that is a whole
// text, or is in quotes or angle brackets, as in href="https://docs.acme.com @evil.test".
func browserLinks(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, delimiters := range [...]string{"", `"`, "'", "<>"} {
			if delimiters != "" && !strings.ContainsAny(text, delimiters) {
				continue
			}
			for value := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(delimiters, r) }) {
				if link := asBrowserReads(value); link != "" && !yield(link) {
					return
				}
			}
		}
	}
}

var (
	webLink = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?i:(?:https?|wss?|ftp):[/\\]*|[/\\]{2,})([^/]+)`) })
	dropped = strings.NewReplacer("\t", "", "\r", "", "\n", "")
	escaped = strings.NewReplacer(" ", "%20", "\v", "%0B", "\f", "%0C")
)

// asBrowserReads returns a link as far as its host, or "". A browser drops tabs and line breaks, and escapes spaces in a user's name.
func asBrowserReads(value string) string {
	value = strings.TrimFunc(value, func(r rune) bool { return r <= ' ' })
	if value == "" || strings.IndexByte(`hHwWfF/\`, value[0]) < 0 || !strings.ContainsAny(value, " \t\r\n\v\f") {
		return ""
	}
	link := webLink().FindStringSubmatch(dropped.Replace(value))
	switch {
	case link == nil:
		return ""
	case strings.Contains(link[1], "@"):
		return escaped.Replace(link[0])
	case strings.Contains(link[1][:indexOrEnd(link[1], func(r rune) bool { return strings.ContainsRune(`?#\`, r) })], " "): // No host has a space.
		return ""
	}
	return link[0]
}
