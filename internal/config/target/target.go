package target

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A Target is a host name, or a range of one or more addresses.
type Target struct {
	name      string
	addresses netip.Prefix
}

func (t Target) String() string {
	switch {
	case t.name != "":
		return t.name
	case t.addresses.IsSingleIP():
		return t.addresses.Addr().String()
	}
	return t.addresses.String()
}

var (
	errCharacter = errors.New("holds a space, a control character or a backslash")
	errUserinfo  = errors.New("has a user name before its host")
	errScheme    = errors.New("has a scheme that is not known to name a network host")
	errPort      = errors.New("has a port that is not a number from 1 to 65535")
	errRange     = errors.New("has a slash, but is neither a CIDR range nor a URL with a scheme")
	errAddress   = errors.New("is not an address in its ordinary spelling")
	errName      = errors.New("is not a host name")
	errUnicode   = errors.New("has a host that is not ASCII (an international name needs its xn-- form)")
)

// In other schemes, such as file and jar, the host is not where the request goes.
var schemes = []string{
	"http", "https", "ws", "wss", "ftp", "ftps", "sftp", "ssh", "git", "tcp", "udp", "tls",
	"grpc", "grpcs", "smb", "ldap", "ldaps", "smtp", "smtps", "imap", "imaps", "rdp", "vnc", "telnet",
}

// Parse reads a URL, a host with or without a port, an address or a CIDR range.
// The upstream's parser is unknown, so whatever parsers disagree on is refused.
func Parse(text string) (Target, error) {
	if strings.ContainsFunc(text, func(r rune) bool { return r == '\\' || r == ' ' || !unicode.IsPrint(r) }) {
		return Target{}, errCharacter
	}
	if scheme, rest, ok := strings.Cut(text, "://"); ok {
		return parseURL(scheme, rest)
	}
	if strings.Contains(text, "@") {
		return Target{}, errUserinfo
	}
	if _, err := netip.ParseAddr(text); err == nil || strings.Contains(text, "/") {
		return parseBare(text)
	}
	return parseAuthority(text)
}

func parseURL(scheme, rest string) (Target, error) {
	if !slices.Contains(schemes, strings.ToLower(scheme)) {
		return Target{}, errScheme
	}
	// Some parsers end the authority only at a slash, and read a#@b as the host b.
	authority, _, _ := strings.Cut(rest, "/")
	if strings.Contains(authority, "@") {
		return Target{}, errUserinfo
	}
	if end := strings.IndexAny(authority, "?#"); end >= 0 {
		authority = authority[:end]
	}
	return parseAuthority(authority)
}

// parseAuthority reads a host and an optional port.
func parseAuthority(text string) (Target, error) {
	if !strings.Contains(text, ":") || strings.HasSuffix(text, "]") {
		text += ":1"
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil || strings.HasPrefix(text, "[") != strings.Contains(host, ":") {
		return Target{}, errName
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return Target{}, errPort
	}
	return parseBare(host)
}

// parseBare reads a name, an address or a range, with nothing around it.
func parseBare(text string) (Target, error) {
	if strings.Contains(text, "/") {
		// To a port scanner, example.com/8 is sixteen million hosts.
		prefix, err := netip.ParsePrefix(text)
		if err != nil || prefix.Addr().Is4In6() {
			return Target{}, errRange
		}
		return Target{addresses: prefix.Masked()}, nil
	}
	if address, err := netip.ParseAddr(text); err == nil {
		if address.Is4In6() || address.Zone() != "" {
			return Target{}, errAddress
		}
		return Target{addresses: netip.PrefixFrom(address, address.BitLen())}, nil
	}
	name, err := parseName(text)
	return Target{name: name}, err
}

func parseName(text string) (string, error) {
	// This comes before lower-casing, which turns the Kelvin sign into k.
	if strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		return "", errUnicode
	}
	name := strings.ToLower(strings.TrimSuffix(text, "."))
	labels := strings.Split(name, ".")
	if len(name) > 253 || slices.ContainsFunc(labels, isBadLabel) {
		return "", errName
	}
	// Resolvers read 2130706433, 0x7f.1 and 010.0.0.1 as addresses.
	if last := labels[len(labels)-1]; last[0] >= '0' && last[0] <= '9' {
		return "", errAddress
	}
	return name, nil
}

func isBadLabel(label string) bool {
	return label == "" || len(label) > 63 || label[0] == '-' || strings.ContainsFunc(label, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_'
	})
}
