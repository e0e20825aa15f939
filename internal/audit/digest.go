package audit

import (
	"strings"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

const (
	digestPrefix = "sha256:"
	digestDigits = 16
)

// ShortDigest stands for a name, a URI or a destination where payloads are omitted. Like any
// text that was cut, it ends in an ellipsis, so that a replay does not take it for the name itself.
func ShortDigest(text string) string {
	if text == "" {
		return ""
	}
	return wire.Digest([]byte(text))[:len(digestPrefix)+digestDigits] + visible.Ellipsis
}

// ShortDigests returns the ShortDigest of each text.
func ShortDigests(texts []string) (digests []string) {
	for _, text := range texts {
		digests = append(digests, ShortDigest(text))
	}
	return digests
}

// IsShortDigest reports whether text has the form of a ShortDigest.
func IsShortDigest(text string) bool {
	digits, ok := strings.CutPrefix(text, digestPrefix)
	return ok && len(digits) == digestDigits+len(visible.Ellipsis) && strings.TrimLeft(digits, "0123456789abcdef") == visible.Ellipsis
}
