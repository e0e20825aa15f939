package policy

import (
	"encoding/hex"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// maxDecodings is more layers of percent-encoding than any honest URI has.
const maxDecodings = 4

// underPrefix reports whether uri starts with prefix, and stays there however the upstream reads it.
func underPrefix(prefix, uri string) bool {
	rest, ok := strings.CutPrefix(uri, prefix)
	if !ok || prefix == "" || extendsHost(prefix, rest) {
		return false
	}
	// The prefix may end within a segment, so its last one is read with the rest.
	rest = prefix[strings.LastIndexByte(prefix, '/')+1:] + rest
	for range maxDecodings {
		rest = norm.NFKC.String(rest)
		if strings.ContainsFunc(rest, unicode.IsControl) || hasDotDot(rest) {
			return false
		}
		decoded := percentDecode(rest)
		if decoded == rest {
			return true
		}
		rest = decoded
	}
	return false
}

// extendsHost catches https://example.com.evil.test and https://example.com@evil.test
// under the prefix https://example.com.
func extendsHost(prefix, rest string) bool {
	_, host, ok := strings.Cut(prefix, "://")
	if !ok || host == "" || strings.ContainsAny(host, "/?#") || rest == "" {
		return false
	}
	authority, _, _ := strings.Cut(rest, "/")
	return !strings.ContainsAny(rest[:1], "/?#{") || strings.Contains(authority, "@")
}

// hasDotDot finds a ".." segment. Windows splits at a backslash too, and servlets at a semicolon.
func hasDotDot(text string) bool {
	for segment := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(`/\;?#=`, r) }) {
		if strings.TrimSpace(segment) == ".." {
			return true
		}
	}
	return false
}

// percentDecode leaves a malformed escape as it is, as lenient decoders do.
func percentDecode(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+2 < len(text) {
			if decoded, err := hex.AppendDecode(out, []byte(text[i+1:i+3])); err == nil {
				out, i = decoded, i+2
				continue
			}
		}
		out = append(out, text[i])
	}
	// Overlong UTF-8 has been read as dots and slashes, so bytes that are not UTF-8 stand for a control character.
	return strings.ToValidUTF8(string(out), "\x00")
}
