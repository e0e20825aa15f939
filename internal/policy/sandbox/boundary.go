package sandbox

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// pathOpeners finds what can stand right before an absolute path, although it ends like a part of one.
var pathOpeners = sync.OnceValue(func() *regexp.Regexp {
	const wordStart = `(?:^|[^\w./~+@%-]|\\[nrt]|\[[0-9;]*m)`
	return regexp.MustCompile(`(?:` + strings.Join([]string{
		`:///?|file://localhost`,      // a URI without a host
		`\\[nrtbf]|\\u[0-9a-fA-F]{4}`, // an escape, in JSON that a result holds as text
		`(?:\x1b|\\u001[bB]|\\x1[bB]|\\033|\\e)(?:\[[0-9;?]*[A-Za-z]|\(B)`, // a terminal's colour code
		wordStart + `-{1,2}[A-Za-z]*`,                                      // an option such as -I, or a line that a diff removes
		wordStart + `[+@]`,                                                 // a line that a diff adds, or a file of arguments
		wordStart + `[ab]`,                                                 // a diff's two sides
		`%(?:0[9ADad]|2[027Cc]|3[ADad])`,                                   // a space or a delimiter within a URL
	}, "|") + `)$`)
})

// startsPath reports whether a path can begin after before.
func startsPath(before string) bool {
	const longestOpener = 48
	before = strings.TrimSuffix(before, `\`) // which then escapes the path's first slash
	last, _ := utf8.DecodeLastRuneInString(before)
	if last != '/' && !isInName(last) {
		return true
	}
	return pathOpeners().MatchString(strings.ReplaceAll(before[max(0, len(before)-longestOpener):], `\/`, "/"))
}

// endsName reports whether after begins outside a file's name. A full stop may end a sentence.
func endsName(after string) bool {
	next, _ := utf8.DecodeRuneInString(strings.TrimPrefix(after, "."))
	return !isInName(next) && !strings.HasPrefix(after, "./")
}

// isInName leaves out the scripts that put no space beside a path.
func isInName(r rune) bool {
	return (unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || strings.ContainsRune("._-~+@%", r)) &&
		(r < utf8.RuneSelf || !unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Lm))
}
