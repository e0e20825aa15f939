package uri

import "strings"

// Under reports whether a URI in its normal form starts with a prefix, and stays there however the upstream reads it.
func Under(prefix, normal string) bool {
	prefix = readable(NormalPrefix(prefix))
	rest, ok := strings.CutPrefix(readable(normal), prefix)
	return ok && prefix != "" && !extendsHost(prefix, rest)
}

// NormalPrefix is Normal for a prefix. It keeps one that ends within a segment, such as file:///home/., from losing that end.
func NormalPrefix(prefix string) string {
	if endsInHost(prefix) {
		return normalPattern(prefix)
	}
	return strings.TrimSuffix(normalPattern(prefix+"*"), "*")
}

// normalPattern leaves alone what is no URI, such as *.env.
func normalPattern(pattern string) string {
	if normal, err := Normal(pattern); err == nil {
		return normal
	}
	return pattern
}

func endsInHost(prefix string) bool {
	_, host, ok := strings.Cut(prefix, "://")
	return ok && host != "" && !strings.ContainsAny(host, "/?#")
}

// extendsHost catches https://example.com.evil.test and https://example.com@evil.test
// under the prefix https://example.com.
func extendsHost(prefix, rest string) bool {
	if !endsInHost(prefix) || rest == "" {
		return false
	}
	authority, _, _ := strings.Cut(rest, "/")
	return !strings.ContainsAny(rest[:1], "/?#{") || strings.Contains(authority, "@")
}

// Same reports whether a URI, in any spelling, has that normal form.
func Same(spelling, normal string) bool {
	other, err := Normal(spelling)
	return err == nil && readable(other) == readable(normal)
}

// LeavesHostOpen reports whether a prefix covers web addresses at any host, as https:// does.
func LeavesHostOpen(prefix string) bool {
	scheme := strings.TrimRight(prefix, "/")
	return strings.EqualFold(scheme, "http:") || strings.EqualFold(scheme, "https:")
}
