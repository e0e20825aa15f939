package redact

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"strings"
)

// secretParts returns what is secret in a value: the value, less its scheme, and the credentials inside it.
func secretParts(value string) []string {
	if scheme, token, _ := strings.Cut(value, " "); isScheme(scheme) && len(strings.TrimSpace(token)) >= minSecret {
		value = strings.TrimSpace(token)
	}
	parts := []string{value}
	if pair, ok := basicPair(value); ok {
		user, password, _ := strings.Cut(pair, ":")
		parts = append(append(parts, pair), loginParts(user, password)...)
	}
	if u, err := url.Parse(value); err == nil && u.Host != "" {
		parts = append(parts, urlParts(u)...)
	}
	for _, part := range parts { // An upstream echoes what it has decoded.
		if decoded, err := url.PathUnescape(part); err == nil && decoded != part {
			parts = append(parts, decoded)
		}
	}
	return parts
}

// loginParts returns the password, and the user too where a service takes its key as that.
func loginParts(user, password string) []string {
	userIsKey := len(user) >= minTokenBody && skip(user, 0, isWord) == len(user) && looksRandom(user)
	switch {
	case len(password) < minSecret, userIsKey && Plain(password): // a filler, such as api_token
		return []string{user}
	case userIsKey:
		return []string{user, password}
	case password == user && Plain(user): // Removing each "postgres" would ruin the data, and give the password away.
		return nil
	}
	return []string{password}
}

// urlParts leaves out the query's settings, such as sslmode=require.
func urlParts(u *url.URL) (parts []string) {
	if password, ok := u.User.Password(); ok {
		parts = append(loginParts(u.User.Username(), password), u.User.Username()+":"+password)
	} else if user := u.User.Username(); !Plain(user) {
		parts = append(parts, user)
	}
	for name, values := range u.Query() {
		for _, value := range values {
			if CredentialName(name) || len(value) >= minTokenBody && looksRandom(value) {
				parts = append(parts, value)
			}
		}
	}
	return parts
}

// encodingsOf returns a secret and its forms in base64. Escapes are undone while searching.
func encodingsOf(secret string) []string {
	if len(secret) < minSecret {
		return nil
	}
	all := []string{secret}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		all = append(all, encoding.EncodeToString([]byte(secret)))
		if len(secret) < minEmbedded { // So short a piece would turn up in any large image.
			continue
		}
		// Inside a longer text it may start at any of three offsets, and shares its outer characters with its neighbours.
		for offset := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, offset), secret...))
			all = append(all, encoded[(offset*8+5)/6:(offset+len(secret))*8/6])
		}
	}
	return all
}

// matchEncoded compares the start of text with a needle of which any bytes may be URL-encoded, once or
// twice: encoders disagree on which to escape. It returns how much of each agrees.
func matchEncoded(text, needle []byte) (read, matched int) {
	for ; matched < len(needle) && read < len(text); matched++ {
		want, size := needle[matched], 0
		once, escaped := percentAt(text[read:])
		twice, escapedTwice := hexAt(text[min(read+3, len(text)):])
		is := func(c byte) bool { return c == want || c == '+' && want == ' ' }
		switch {
		case want == '%' && escaped && bytes.HasPrefix(text[read:], needle[matched:]):
			return read + len(needle) - matched, len(needle) // The needle's own "%25".
		case escaped && once == '%' && escapedTwice && is(twice):
			size = len("%25XX")
		case escaped && is(once):
			size = len("%XX")
		case is(text[read]):
			size = 1
		default:
			return read, matched
		}
		read += size
	}
	return read, matched
}

// percentAt decodes a leading %XX.
func percentAt(text []byte) (byte, bool) {
	if len(text) == 0 || text[0] != '%' {
		return 0, false
	}
	return hexAt(text[1:])
}

func hexAt(text []byte) (byte, bool) {
	const digits = "0123456789abcdefABCDEF"
	if len(text) < 2 || strings.IndexByte(digits, text[0]) < 0 || strings.IndexByte(digits, text[1]) < 0 {
		return 0, false
	}
	var decoded [1]byte
	_, err := hex.Decode(decoded[:], text[:2])
	return decoded[0], err == nil
}

// byteBefore returns the byte that ends at offset at, with URL-encoding undone, or 0 at the start.
func byteBefore(text []byte, at int) byte {
	if at >= 5 && string(text[at-5:at-2]) == "%25" {
		if c, ok := hexAt(text[at-2:]); ok {
			return c
		}
	}
	if at >= 3 {
		if c, ok := percentAt(text[at-3:]); ok {
			return c
		}
	}
	if at == 0 {
		return 0
	}
	return text[at-1]
}

// hasNeedlessPercent reports a URL escape that could hide an anchor, itself or by opening another.
func hasNeedlessPercent(text []byte) bool {
	for {
		at := bytes.IndexByte(text, '%')
		if at < 0 {
			return false
		}
		if c, ok := percentAt(text[at:]); ok && (isWord(c) || c == '%') {
			return true
		}
		text = text[at+1:]
	}
}
