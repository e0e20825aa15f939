package uri

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// unescape decodes the escapes of the bytes that pass the test, and writes the others in capitals.
// It leaves a malformed escape as it is, as lenient decoders do.
func unescape(text string, decodes func(byte) bool) string {
	if !strings.Contains(text, "%") {
		return text
	}
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] != '%' || i+2 >= len(text) {
			out = append(out, text[i])
			continue
		}
		switch value, err := strconv.ParseUint(text[i+1:i+3], 16, 8); {
		case err != nil:
			out = append(out, '%')
		case decodes(byte(value)):
			out, i = append(out, byte(value)), i+2
		default:
			out, i = append(out, strings.ToUpper(text[i:i+3])...), i+2
		}
	}
	return string(out)
}

func normalEscapes(text string) string {
	return unescape(text, func(b byte) bool { return isUnreserved(rune(b)) })
}

// readable also decodes spaces and what is not ASCII. Servers differ in which spelling of
// those they take, so Normal keeps the caller's, and comparisons look through it.
func readable(text string) string {
	return norm.NFC.String(unescape(text, func(b byte) bool { return b == ' ' || b >= utf8.RuneSelf || isUnreserved(rune(b)) }))
}

// maxDecodings is more layers of percent-encoding than any honest URI has.
const maxDecodings = 4

// decoded returns text as the most eager decoder would leave it, or false if it has too many layers.
func decoded(text string) (_ string, ok bool) {
	for range maxDecodings {
		next := unescape(norm.NFKC.String(text), func(byte) bool { return true })
		if next == text {
			return text, true
		}
		text = next
	}
	return text, false
}

// leavesPath finds a ".." segment or a control character, however it is encoded. Windows splits at a
// backslash too, and servlets at a semicolon. Overlong UTF-8 has been read as dots and slashes.
func leavesPath(text string) bool {
	plain, ok := decoded(text)
	if !ok || !utf8.ValidString(plain) || strings.ContainsFunc(plain, unicode.IsControl) {
		return true
	}
	for segment := range strings.FieldsFuncSeq(plain, func(r rune) bool { return strings.ContainsRune(`/\;?#=`, r) }) {
		if strings.TrimSpace(segment) == ".." {
			return true
		}
	}
	return false
}
