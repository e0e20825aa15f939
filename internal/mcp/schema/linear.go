package schema

import (
	"regexp"
	"strings"
)

// The sets that ECMAScript and package regexp spell or define differently.
const (
	spaces    = `\t-\r \x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}`
	nonSpaces = `\x00-\x08\x0e-\x1f!-\x{9f}\x{a1}-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}\x{2030}-\x{205e}` +
		`\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`
)

// patternToken splits a pattern into escapes and single characters.
var patternToken = regexp.MustCompile(`(?s)\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\[pP]\{\w+\}|\\.|.`)

// compileLinear returns the pattern for package regexp, which matches in linear time and fixed memory.
// It returns nil for one that looks around, refers back, or has anything else that the two might read differently.
func compileLinear(source string) *regexp.Regexp {
	var out strings.Builder
	source, inClass := respell(source), false
	for _, at := range patternToken.FindAllStringIndex(source, -1) {
		token, rest := source[at[0]:at[1]], source[at[1]:]
		switch {
		case token[0] == '\\':
			if token = linearEscape(token, inClass); token == "" || inClass && isSet(source[at[0]:]) && startsRange(rest) {
				return nil
			}
		case inClass && token == "[", inClass && token == "-" && isSet(rest):
			return nil
		case inClass:
			inClass = token != "]"
		case token == "[":
			if inClass = true; strings.HasPrefix(strings.TrimPrefix(rest, "^"), "]") {
				return nil
			}
		case token == "(" && strings.HasPrefix(rest, "?") && !strings.HasPrefix(rest, "?:") && !strings.HasPrefix(rest, "?<"),
			token == "{" && paddedCount.MatchString(rest):
			return nil
		case token == ".":
			token = `[^\n\r]`
		}
		out.WriteString(token)
	}
	compiled, _ := regexp.Compile(out.String())
	return compiled
}

// paddedCount finds a count with a leading zero, which package regexp takes for text.
var paddedCount = regexp.MustCompile(`^(\d+,)?0\d`)

func isSet(text string) bool {
	return len(text) > 1 && text[0] == '\\' && strings.IndexByte("dDwWsSpP", text[1]) >= 0
}

func startsRange(rest string) bool {
	return strings.HasPrefix(rest, "-") && !strings.HasPrefix(rest, "-]")
}

// linearEscape respells an escape, or returns "".
func linearEscape(token string, inClass bool) string {
	set := func(members string) string {
		if inClass {
			return members
		}
		return "[" + members + "]"
	}
	switch {
	case token == `\s`:
		return set(spaces)
	case token == `\S`:
		return set(nonSpaces)
	case len(token) == len(`\u0000`) && token[1] == 'u':
		return `\x{` + token[2:] + `}`
	case len(token) > 2 && strings.IndexByte("xpP", token[1]) >= 0,
		len(token) == 2 && strings.IndexByte("dDwWfnrtv !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~", token[1]) >= 0:
		return token
	}
	return ""
}
