package schema

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// respellToken splits a pattern into what respell may change, other escapes, and single characters.
var respellToken = regexp.MustCompile(`(?s)\\[pP]\{[\w=]+\}|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\(\?P<|\(\?P=\w+\)|\\.|.`)

// respell writes out what the engine knows only in another spelling: Unicode properties, a character
// given as two surrogates, and Python's named groups.
func respell(source string) string {
	inClass := false
	return respellToken.ReplaceAllStringFunc(source, func(token string) string {
		switch {
		case token == "[", token == "]":
			inClass = token == "["
		case len(token) <= len(`\p`):
		case token[1] == 'p', token[1] == 'P':
			return respellProperty(token, inClass)
		case token[1] == 'u':
			high, _ := strconv.ParseUint(token[2:6], 16, 16)
			low, _ := strconv.ParseUint(token[8:], 16, 16)
			return string(utf16.DecodeRune(rune(high), rune(low)))
		case inClass:
		case token == "(?P<":
			return "(?<"
		case strings.HasPrefix(token, "(?P="):
			return `\k<` + token[len("(?P="):len(token)-1] + ">"
		}
		return token
	})
}

func respellProperty(token string, inClass bool) string {
	name, negated := token[len(`\p{`):len(token)-1], token[1] == 'P'
	for _, prefix := range [...]string{"Script=", "sc=", "General_Category=", "gc="} {
		name = strings.TrimPrefix(name, prefix)
	}
	switch members := propertyMembers[name]; {
	case members == "", inClass && negated:
		return token[:len(`\p{`)] + cmp.Or(unicode.CategoryAliases[name], name) + "}"
	case inClass:
		return members
	case negated:
		return "[^" + members + "]"
	default:
		return "[" + members + "]"
	}
}

// What other engines have, and ECMAScript would take for plain text.
var (
	foreignEscape  = regexp.MustCompile(`^\\(?:[QhR]|[xN]\{|U[[:xdigit:]]{8})`)
	foreignInClass = regexp.MustCompile(`^(?:\[:\^?[a-z]+:\]|(?:&&|--)\[)`) // a POSIX class, or an operation on sets
	foreignOutside = regexp.MustCompile(`^(?:\[\^?\][^\[\\]*\]|\{,\d+\})`)  // a class that starts with "]", or a count without its minimum
)

func isForeign(source string) bool {
	inClass := false
	for _, at := range patternToken.FindAllStringIndex(source, -1) {
		token, rest := source[at[0]:at[1]], source[at[0]:]
		if foreignEscape.MatchString(rest) || inClass && foreignInClass.MatchString(rest) || !inClass && foreignOutside.MatchString(rest) {
			return true
		}
		inClass = token == "[" || inClass && token != "]"
	}
	return false
}
