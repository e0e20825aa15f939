package filter

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"mcpgate/internal/config"
	"mcpgate/internal/redact"
)

// Each detector takes time in proportion to its text, whatever that holds.
var detectors = []finder{
	{config.DetectSecret, len("hunter22"), redact.FindCredentials},
	{config.DetectCard, shortestCard, findCards},
	{config.DetectIBAN, shortestIBAN, findIBANs},
	{config.DetectSSN, ssnDigits, findSSNs},
	{config.DetectEmail, len("a@b.cd"), findEmails},
}

const ssnDigits = 9

// findSSNs takes 123-45-6789 anywhere. Other spellings are too common, and need a label.
func findSSNs(text, name string, found func(start, end int)) {
	for start, end := nextDigits(text, 0, 3); start < end; start, end = nextDigits(text, end, 3) {
		digits, gap := text[start:end], ""
		if len(digits) == 3 {
			gap = gapAt(text, end)
			group := end + len(gap)
			serial := group + 2 + len(gap)
			if gap == "" || endOfDigits(text, group) != group+2 || gapAt(text, group+2) != gap || endOfDigits(text, serial) != serial+4 {
				continue
			}
			digits, end = digits+text[group:group+2]+text[serial:serial+4], serial+4
		}
		if len(digits) != ssnDigits || !standsAlone(text, start, end) || isJoined(text, start, end, '-') {
			continue
		}
		// The Social Security Administration never assigns these.
		if area := digits[:3]; area == "000" || area == "666" || area[0] == '9' || digits[3:5] == "00" || digits[5:] == "0000" {
			continue
		}
		const reach = len(`social security number is: "`)
		if isDash(gap) || isSSNLabel(name) || isSSNLabel(text[max(0, start-reach):start]) {
			found(start, end)
		}
	}
}

func isSSNLabel(text string) bool {
	for at := 0; at+3 <= len(text); at++ {
		if text[at]|0x20 != 's' {
			continue
		}
		startsWord := at == 0 || !isLetter(text[at-1]) || text[at] == 'S' && text[at-1] >= 'a'
		if startsWord && (hasPrefixFold(text[at:], "ssn") || hasPrefixFold(text[at:], "social") && strings.Contains(strings.ToLower(text[at:]), "sec")) {
			return true
		}
	}
	return false
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

// The longest parts of an address (RFC 5321, section 4.5.3.1).
const (
	maxLocal  = 64
	maxDomain = 255
)

func findEmails(text, _ string, found func(start, end int)) {
	for from := 0; ; {
		next := strings.IndexByte(text[from:], '@')
		if next < 0 {
			return
		}
		sign := from + next
		before := text[max(from, sign-maxLocal):sign]
		from = sign + 1
		domain := domainAt(text[from:min(len(text), from+maxDomain)])
		if domain == "" {
			continue
		}
		local := strings.TrimLeft(before[len(strings.TrimRightFunc(before, isLocal)):], ".'-+%")
		if local != "" && local != "git" && !isPassword(before[:len(before)-len(local)]) {
			found(sign-len(local), from+len(domain))
		}
	}
}

// domainAt returns the domain that text starts with, or "". Its last label is a word, so that pkg@1.2.3 has none.
func domainAt(text string) string {
	if end := strings.IndexFunc(text, func(r rune) bool { return !isAlphabetic(r) && r != '.' && r != '-' }); end >= 0 {
		text = text[:end]
	}
	text, _, _ = strings.Cut(text, "..")
	for dot := strings.LastIndexByte(text, '.'); dot > 0; dot = strings.LastIndexByte(text, '.') {
		last := text[dot+1:]
		if !strings.HasPrefix(last, "xn--") {
			last, _, _ = strings.Cut(last, "-")
		}
		switch last {
		case "png", "jpg", "jpeg", "gif", "svg", "webp": // logo@2x.png
		default:
			if len(last) >= 2 && !isDigit(last[0]) {
				return text[:dot+1+len(last)]
			}
		}
		text = text[:dot]
	}
	return ""
}

// isPassword reports whether what follows a text is the password of a URL.
func isPassword(before string) bool {
	user, ok := strings.CutSuffix(before, ":")
	return ok && strings.HasSuffix(strings.TrimRightFunc(user, isLocal), "://")
}

func isLocal(r rune) bool {
	return isAlphabetic(r) || r == '.' || r == '_' || r == '-' || r == '+' || r == '%' || r == '\''
}

// isAlphabetic leaves out the scripts that put no space between an address and the words around it.
func isAlphabetic(r rune) bool {
	if r < utf8.RuneSelf {
		return isAlnum(byte(r))
	}
	return unicode.In(r, unicode.Latin, unicode.Greek, unicode.Cyrillic, unicode.Mn)
}
