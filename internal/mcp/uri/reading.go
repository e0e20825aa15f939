package uri

import (
	"regexp"
	"strings"
	"sync"
)

// A Reading is one way in which an upstream may understand a URI. What is forbidden must be so in each.
type Reading int

// The readings, each more lenient than the last.
const (
	AsWritten Reading = iota
	// Folded ignores case, escapes, backslashes, and repeated or final slashes.
	Folded
	// Trimmed also ignores the parts that parsers drop.
	Trimmed
	// Hostless also ignores the host of a file.
	Hostless
)

// Equal reports whether a URI in its normal form reads as another.
func (r Reading) Equal(normal, other string) bool {
	normal, other = r.align(normal, other)
	return normal == other
}

// Like reports whether a URI in its normal form reads as one that fits a pattern, in which * is any text.
func (r Reading) Like(normal, pattern string) bool {
	normal, pattern = r.align(normal, pattern)
	parts := strings.Split(pattern, "*")
	return fits(normal, parts) || r != AsWritten && fits(normal+"/", parts)
}

// MayMeet reports whether some URI under a prefix could fit a pattern, in any reading.
func MayMeet(prefix, pattern string) bool {
	if strings.ContainsAny(prefix, "@;?#") || strings.HasPrefix(prefix, "file:") && !strings.HasPrefix(prefix, "file:///") {
		prefix, _ = cutBefore(prefix, ":") // Dropping a part may take most of it.
	}
	start, _, isOpen := strings.Cut(fold(normalPattern(pattern)), "*")
	prefix = strings.TrimRight(fold(prefix), ". ")
	return strings.HasPrefix(start, prefix) || isOpen && strings.HasPrefix(prefix, start)
}

// A droppedPart is one that some parsers leave out of a URI.
type droppedPart struct {
	from  Reading
	part  *regexp.Regexp // the first group of each match stays
	signs string         // any of which shows that a pattern is about the part
}

var droppedParts = sync.OnceValue(func() []droppedPart {
	return []droppedPart{
		{Trimmed, regexp.MustCompile(`()#.*`), ""},
		{Trimmed, regexp.MustCompile(`()\?.*`), "=&"},
		{Trimmed, regexp.MustCompile(`^([^:/]+://)[^/?]*@`), "@"},
		{Trimmed, regexp.MustCompile(`();[^/?]*`), ""},          // servlets' parameters
		{Trimmed, regexp.MustCompile(`(?:[. ]|%20)+(/|$)`), ""}, // what Windows trims from a name
		{Hostless, regexp.MustCompile(`^(file://)[^/]+`), ""},
	}
})

// align returns both as this reading has them. A pattern that spells out a dropped part is about that part, which then stays.
func (r Reading) align(normal, pattern string) (_, _ string) {
	pattern = normalPattern(pattern)
	if r == AsWritten {
		return readable(normal), readable(pattern)
	}
	normal = strings.ReplaceAll(normal, `\`, "/")
	for _, d := range droppedParts() {
		if r >= d.from && d.part.MatchString(normal) && !d.part.MatchString(pattern) && !strings.ContainsAny(pattern, d.signs) {
			normal = d.part.ReplaceAllString(normal, "$1")
		}
	}
	return fold(normal), fold(pattern)
}

func fold(text string) string {
	text, _ = decoded(text)
	text = strings.ReplaceAll(strings.ToLower(text), `\`, "/")
	if scheme, rest, ok := strings.Cut(text, ":"); ok && !strings.ContainsFunc(scheme, notInScheme) {
		text = scheme + ":/" + rest
	}
	start, path := cutBefore(text, "/")
	if path == "" {
		return text
	}
	return start + strings.TrimSuffix(withoutDots(path, true), "/")
}

// fits reports whether text is the parts with anything between them.
func fits(text string, parts []string) bool {
	text, ok := strings.CutPrefix(text, parts[0])
	if !ok || len(parts) == 1 {
		return ok && text == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(text, parts[len(parts)-1])
}
