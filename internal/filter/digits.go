package filter

import "strings"

func isDigit(c byte) bool  { return c-'0' <= 9 }
func isLetter(c byte) bool { return c|0x20-'a' <= 'z'-'a' }
func isAlnum(c byte) bool  { return isDigit(c) || isLetter(c) }

// nextDigits returns the first run of two digits or more from an offset on, or an empty range.
func nextDigits(text string, from int) (start, end int) {
	for at := from + 1; at < len(text); at += 2 {
		if !isDigit(text[at]) {
			continue
		}
		if start = at; isDigit(text[at-1]) {
			start--
		}
		if end = endOfDigits(text, at+1); end-start > 1 {
			return start, end
		}
	}
	return 0, 0
}

// mayStartNumber spares the detectors most runs of digits. A value starts with a whole number, a first group, or an IBAN's check digits.
func mayStartNumber(text string, start, end int) bool {
	if start >= 2 && isLetter(text[start-1]) {
		return isLetter(text[start-2]) && (start == 2 || !isAlnum(text[start-3]))
	}
	size := end - start
	return size == shortestNumber || size >= shortestCard || (size == 3 || size == 4) && gapAt(text, end) != ""
}

func endOfDigits(text string, at int) int {
	for at < len(text) && isDigit(text[at]) {
		at++
	}
	return at
}

// gapAt returns the space or dash at an offset, or "". Pages and word processors write those that do not break, and a query writes a space as +.
func gapAt(text string, at int) string {
	switch {
	case at >= len(text):
	case text[at] == ' ' || text[at] == '-' || text[at] == '+':
		return text[at : at+1]
	case text[at] >= 0xc2 || text[at] == '&':
		for _, gap := range [...]string{"\u00a0", "\u2009", "\u202f", "\u2011", "\u2013", "&nbsp;", "&#160;", "&#xa0;", "&#xA0;"} {
			if strings.HasPrefix(text[at:], gap) {
				return gap
			}
		}
	}
	return ""
}

func isDash(gap string) bool { return gap == "-" || gap == "\u2011" || gap == "\u2013" }

// standsAlone reports that a range is not part of a word, such as a hash, nor of a decimal. A spreadsheet's .0 is no fraction.
func standsAlone(text string, start, end int) bool {
	if start > 0 && isAlnum(text[start-1]) || end < len(text) && isAlnum(text[end]) {
		return false
	}
	if strings.HasPrefix(text[end:], ".0") && endOfDigits(text, end+1) == end+2 {
		text = text[:end]
	}
	return !isJoined(text, start, end, '.')
}

// isJoined reports whether a sign joins a range to a digit before or after it.
func isJoined(text string, start, end int, sign byte) bool {
	return start > 1 && text[start-1] == sign && isDigit(text[start-2]) || end+1 < len(text) && text[end] == sign && isDigit(text[end+1])
}
