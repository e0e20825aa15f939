// Package uri gives a resource's URI one normal form, and compares it with prefixes and patterns.
// The upstream's parser is unknown, so it changes only what all parsers agree on.
package uri

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// ErrAmbiguous marks a URI that parsers would take for different resources.
var ErrAmbiguous = errors.New("the URI can be read in more than one way")

// defaultPorts holds the schemes whose hosts the URL Standard parses.
var defaultPorts = map[string]string{"http": "80", "https": "443", "ws": "80", "wss": "443", "ftp": "21"}

// Normal returns the normal form of a URI or a URI template (RFC 3986, section 6.2.2).
func Normal(text string) (string, error) {
	scheme, rest, ok := strings.Cut(text, ":")
	if !ok || scheme == "" || strings.ContainsFunc(scheme, notInScheme) || leavesPath(rest) {
		return "", ErrAmbiguous
	}
	scheme, rest = strings.ToLower(scheme), normalEscapes(rest)
	if normalEscapes(rest) != rest { // as %%32e, which has become an escape
		return "", ErrAmbiguous
	}
	rest, hasHost := strings.CutPrefix(rest, "//")
	var host string
	if hasHost {
		host, rest = cutBefore(rest, "/?#")
	}
	path, tail := cutBefore(rest, "?#")

	switch port, isWeb := defaultPorts[scheme]; {
	case isWeb:
		if host, ok = normalHost(host, port); !ok {
			return "", ErrAmbiguous
		}
	case scheme == "file" && !hasHost && strings.HasPrefix(path, `/\`): // Some take that for the start of a host.
		return "", ErrAmbiguous
	case scheme == "file":
		if hasHost = hasHost || strings.HasPrefix(path, "/"); strings.EqualFold(host, "localhost") {
			host = ""
		}
	}
	if strings.HasPrefix(path, "/") {
		// Elsewhere an empty segment can mean something: a key in a bucket, or a URL within a URI.
		path = withoutDots(path, scheme == "file" || !hasHost)
	}
	if hasHost {
		host = "//" + host
	}
	return scheme + ":" + host + path + tail, nil
}

func notInScheme(r rune) bool { return !isUnreserved(r) && r != '+' }

func isUnreserved(r rune) bool {
	return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-._~", r))
}

func isNotASCII(r rune) bool { return r >= utf8.RuneSelf }

func cutBefore(text, delimiters string) (before, rest string) {
	if at := strings.IndexAny(text, delimiters); at >= 0 {
		return text[:at], text[at:]
	}
	return text, ""
}

// normalHost writes a name in ASCII, and refuses an escaped one or another spelling of an address.
func normalHost(authority, defaultPort string) (_ string, ok bool) {
	at := strings.LastIndexByte(authority, '@') + 1
	user, host, port := authority[:at], strings.ToLower(authority[at:]), ""
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host, port = host[:colon], host[colon+1:]
	}
	if strings.ContainsFunc(host, isNotASCII) {
		var err error
		if host, err = idna.New(idna.MapForLookup(), idna.StrictDomainName(false)).ToASCII(host); err != nil {
			return "", false
		}
	}
	if host = strings.TrimSuffix(host, "."); host == "" || strings.HasSuffix(host, ".") || strings.Contains(authority, `\`) ||
		strings.ContainsAny(host+port, `% /\?#@`) || strings.ContainsFunc(port, isNotASCII) {
		return "", false
	}
	if literal, isIPv6 := strings.CutPrefix(host, "["); isIPv6 {
		address, err := netip.ParseAddr(strings.TrimSuffix(literal, "]"))
		if err != nil || !address.Is6() || address.Is4In6() {
			return "", false
		}
		host = "[" + address.String() + "]"
	} else if last := host[strings.LastIndexByte(host, '.')+1:]; strings.HasPrefix(last, "0x") || strings.Trim(last, "0123456789") == "" {
		if _, err := netip.ParseAddr(host); err != nil {
			return "", false
		}
	} else if strings.Contains(host, ":") {
		return "", false
	}
	for len(port) > 1 && port[0] == '0' {
		port = port[1:]
	}
	if port != "" && port != defaultPort {
		host += ":" + port
	}
	return user + host, true
}

// withoutDots removes the "." segments of an absolute path, and with emptyToo the empty ones.
func withoutDots(path string, emptyToo bool) string {
	if !strings.Contains(path, "/.") && !strings.Contains(path, "//") {
		return path
	}
	segments := strings.Split(path[1:], "/")
	last := segments[len(segments)-1]
	if last == "." {
		last = ""
	}
	segments = slices.DeleteFunc(segments[:len(segments)-1], func(s string) bool { return s == "." || s == "" && emptyToo })
	return "/" + strings.Join(append(segments, last), "/")
}
