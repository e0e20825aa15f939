package search

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// eachWord yields the words of text as they are spelt. A camelCase word comes in
// parts and also whole, so that "youtube" finds "YouTube". Text in a script with
// no spaces comes as single characters and overlapping pairs.
func eachWord(text string, yield func(word string)) {
	text = norm.NFKC.String(text)
	start, pair := -1, -1
	for i, r := range text {
		dense := unspaced(r)
		if !dense && (unicode.IsLetter(r) || unicode.IsDigit(r) || r >= utf8.RuneSelf && unicode.IsMark(r)) {
			if start < 0 {
				start = i
			}
			pair = -1
			continue
		}
		if start >= 0 {
			eachPart(text[start:i], yield)
			start = -1
		}
		if !dense {
			pair = -1
			continue
		}
		end := i + utf8.RuneLen(r)
		yield(text[i:end])
		if pair >= 0 {
			yield(text[pair:end])
		}
		pair = i
	}
	if start >= 0 {
		eachPart(text[start:], yield)
	}
}

func unspaced(r rune) bool {
	return r >= 0xe00 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana,
		unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

func eachPart(word string, yield func(string)) {
	start := 0
	var previous rune
	for i, r := range word {
		if i > 0 && unicode.IsUpper(r) && (!unicode.IsUpper(previous) || endsAcronym(word[i+utf8.RuneLen(r):])) {
			yield(word[start:i])
			start = i
		}
		previous = r
	}
	if start > 0 {
		yield(word[start:])
	}
	yield(word)
}

// endsAcronym looks at what follows a capital: HTTPServer splits, and URLs does not.
func endsAcronym(rest string) bool {
	return len(rest) >= 2 && unicode.IsLower(rune(rest[0])) && unicode.IsLower(rune(rest[1]))
}

// stem folds case and English inflection, so that create, creates and creating meet.
func stem(word string) string {
	w := strings.ToLower(word)
	if len(w) <= 3 {
		return w
	}
	switch {
	case len(w) > 4 && (strings.HasSuffix(w, "ies") || strings.HasSuffix(w, "ied")):
		return w[:len(w)-3] + "y"
	case !strings.HasSuffix(w, "ss") && !strings.HasSuffix(w, "us") && w != "news":
		w = strings.TrimSuffix(w, "s")
	}
	for _, suffix := range [...]string{"ing", "ed", "e"} {
		root, ok := strings.CutSuffix(w, suffix)
		n := len(root)
		if !ok || n < 3 || root == "not" || !strings.ContainsAny(root, "aeiouy") {
			continue
		}
		if suffix != "e" && n > 3 && root[n-1] == root[n-2] && strings.Contains("bgmnprt", root[n-1:]) {
			return root[:n-1]
		}
		return root
	}
	return w
}

// filler reports whether a stem says little about which tool is wanted.
func filler(term string) bool {
	switch term {
	case "a", "an", "the", "of", "to", "in", "on", "at", "by", "for", "from", "with", "and", "or", "as",
		"is", "are", "it", "thi", "that", "i", "me", "my", "you", "do", "can", "should", "how", "what":
		return true
	}
	return false
}
