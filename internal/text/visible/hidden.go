package visible

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	nonJoiner  = '\u200c'
	joiner     = '\u200d'
	textStyle  = '\ufe0e'
	emojiStyle = '\ufe0f'
	blackFlag  = '\U0001f3f4'
	// maxMarks is how many marks may sit on one letter before they spill over other lines.
	maxMarks = 8
)

// flagTags are the only tag sequences that Unicode recommends: England, Scotland
// and Wales. Any other could spell a hidden message behind a flag.
var flagTags = [...]string{
	"\U000e0067\U000e0062\U000e0065\U000e006e\U000e0067\U000e007f",
	"\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
	"\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f",
}

// plainPrefix returns how many bytes of s can be shown as they are, and the size
// of the character that then needs an escape (0 at the end).
func plainPrefix(s string, multiline bool) (plain, hidden int) {
	var previous rune
	marks := 0
	for plain < len(s) {
		r, size := utf8.DecodeRuneInString(s[plain:])
		rest := s[plain+size:]
		if r >= utf8.RuneSelf && unicode.IsMark(r) {
			marks++
		} else {
			marks = 0
		}
		switch {
		case r >= ' ' && r <= '~', multiline && (r == '\n' || r == '\t'):
		case size == 1, marks > maxMarks, invisible(r) && !isShaping(previous, r, rest):
			return plain, size
		case r == blackFlag:
			size += flagLength(rest)
		}
		previous = r
		plain += size
	}
	return plain, 0
}

func flagLength(s string) int {
	for _, tags := range flagTags {
		if strings.HasPrefix(s, tags) {
			return len(tags)
		}
	}
	return 0
}

// invisible reports whether r has no visible form of its own.
func invisible(r rune) bool {
	const brailleBlank = '\u2800'
	if r == brailleBlank || unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
		return true
	}
	return !unicode.IsGraphic(r) && !isEmoji(r) && !unicode.Is(unicode.Prepended_Concatenation_Mark, r)
}

// isShaping reports whether the invisible r has its ordinary use here: it changes how its neighbours are drawn.
func isShaping(previous, r rune, rest string) bool {
	next, _ := utf8.DecodeRuneInString(rest)
	switch {
	case r == textStyle || r == emojiStyle:
		const keycap = '\u20e3'
		return isEmoji(previous) || next == keycap && strings.ContainsRune("0123456789#*", previous)
	case r == joiner && (isEmoji(previous) || previous == emojiStyle):
		return rest != "" && isEmoji(next)
	case r == joiner || r == nonJoiner:
		return usesJoiners(previous)
	case r >= '\u180b' && r <= '\u180f':
		return unicode.IsLetter(previous) && unicode.Is(unicode.Mongolian, previous)
	case r >= '\U000e0100' && r <= '\U000e011f':
		return unicode.Is(unicode.Han, previous)
	}
	return false
}

// isEmoji accepts whole blocks, so that emoji newer than Go's tables stay too.
func isEmoji(r rune) bool {
	return r >= 0x1f000 && r <= 0x1faff ||
		r >= utf8.RuneSelf && r != utf8.RuneError && (unicode.In(r, unicode.So, unicode.Sm) || strings.ContainsRune("‼⁉ℹ〰〽", r))
}

// usesJoiners reports whether r is of a script whose spelling uses the two joiners.
func usesJoiners(r rune) bool {
	return unicode.In(r, unicode.Arabic, unicode.Syriac, unicode.Nko, unicode.Mongolian, unicode.Devanagari,
		unicode.Bengali, unicode.Gurmukhi, unicode.Gujarati, unicode.Oriya, unicode.Tamil, unicode.Telugu,
		unicode.Kannada, unicode.Malayalam, unicode.Sinhala, unicode.Myanmar, unicode.Khmer)
}
