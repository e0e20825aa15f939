package redact

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"regexp"
	"strings"
	"sync"
)

// HiddenPrefix starts what stands for a key in a URL that is shown. No URL can hold a brace.
const HiddenPrefix = "{hidden-"

// Hidden returns what is shown for a key. It differs between keys, so that a change of key shows as one.
func Hidden(key string) string {
	sum := sha256.Sum256([]byte(key))
	return HiddenPrefix + hex.EncodeToString(sum[:4]) + "}"
}

// HideURLKeys returns a URL that is fit to show.
func HideURLKeys(address string) string { return ReplaceURLKeys(address, Hidden) }

var urlInText = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`https?://[^\s"'\\]+`) })

// HideKeysInURLs is HideURLKeys for each URL in a text, or in JSON.
func HideKeysInURLs(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	return urlInText().ReplaceAllStringFunc(text, HideURLKeys)
}

// URLKeys returns the keys in a URL, as it spells them.
func URLKeys(address string) (keys []string) {
	ReplaceURLKeys(address, func(key string) string { keys = append(keys, key); return key })
	return keys
}

// ReplaceURLKeys replaces each segment of a URL's path, and each value of its query, that seems to be a key.
// It leaves references alone, and allocates nothing for a plain URL.
func ReplaceURLKeys(address string, replace func(key string) string) string {
	_, rest, _ := strings.Cut(address, "://")
	at := skip(address, len(address)-len(rest), func(c byte) bool { return c != '/' && c != '?' })
	done, copied, inQuery := "", 0, false
	for at < len(address) {
		inQuery = inQuery || address[at] == '?'
		from, inBraces := at+1, false
		at = skip(address, from, func(c byte) bool {
			inBraces = c == '{' || inBraces && c != '}'
			return inBraces || inQuery && c != '&' || !inQuery && c != '/' && c != '?'
		})
		name, value, named := strings.Cut(address[from:at], "=")
		if !named || !inQuery && !strings.Contains(name, ";") { // A segment can have a parameter, as in /mcp;key=value.
			name, value = "", address[from:at]
		}
		if URLKey(name, value) {
			done, copied = done+address[copied:at-len(value)]+replace(value), at
		}
	}
	return done + address[copied:]
}

// The least lengths of a key: under a name that hints at one, without such a name, and where its length is the only sign.
const (
	minNamedKey    = 12
	minURLKey      = 20
	minUnbrokenKey = 32
)

// URLKey reports whether a parameter's value, or with no name a segment of a path, seems to be a key.
// A bare UUID does not: it mostly names a workspace or a tenant.
func URLKey(name, value string) bool {
	if len(value) < minNamedKey || strings.ContainsAny(value, "{}") {
		return false
	}
	if decoded, err := url.PathUnescape(value); err == nil {
		value = decoded
	}
	if name != "" && CredentialName(name) && !Plain(value) {
		return true
	}
	return len(value) >= minURLKey && !isUUID(value) && (isGenerated(value) || SecretValue(value))
}

// isGenerated tells a key from names such as GetOrdersByCustomerV2: it is one long run, or keeps changing between digits and cases.
func isGenerated(text string) bool {
	changes, run := 0, 0
	for i := range len(text) {
		c := text[i]
		if run++; !isAlnum(c) {
			run = 0
		}
		if run >= minUnbrokenKey {
			return true
		}
		startsWord := isUpper(c) && skip(text, i+1, isLower) > i+2
		if run > 1 && (isDigit(c) != isDigit(text[i-1]) || isUpper(c) && isLower(text[i-1]) && !startsWord) {
			changes++
		}
	}
	return 5*changes >= len(text)
}

func isUUID(text string) bool {
	return len(text) == 36 && strings.Count(text, "-") == 4 && text[8] == '-' && text[23] == '-' && strings.Trim(text, "0123456789abcdefABCDEF-") == ""
}
