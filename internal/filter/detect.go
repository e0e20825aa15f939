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
	{kind: config.DetectSecret, find: redact.FindCredentials},
	{kind: config.DetectCard, atDigits: cardAt},
	{kind: config.DetectIBAN, atDigits: ibanAt},
	{kind: config.DetectSSN, atDigits: ssnAt, find: findSSNColumns},
	{kind: config.DetectEmail, find: findEmails},
}

// No detector finds a value in a text that is shorter than these.
const (
	shortestValue  = len("a@b.cd")
	shortestNumber = len("123456789")
)

// The longest parts of an address (RFC 5321, section 4.5.3.1).
const (
	maxLocal  = 64
	maxDomain = 255
)

func findEmails(text, _ string, signs redact.Signs, found func(start, end int)) {
	for from := 0; signs.Has('@'); {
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
