package egress

import (
	"cmp"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// CheckURL refuses a URL for whatever can be seen without using the network. The error quotes at most its
// host and port. A nil Guard is a local one.
func (g *Guard) CheckURL(raw string, private bool) error {
	if g == nil {
		g = new(Guard)
	}
	u, err := url.Parse(raw)
	if err != nil {
		return refuse("the URL is malformed; write one like https://mcp.example.com/mcp")
	}
	return g.checkURL(u, private)
}

func (g *Guard) checkURL(u *url.URL, private bool) error {
	switch {
	case u.Scheme != "https" && u.Scheme != "http":
		return refuse("the URL must start with https://, or with http:// on a private network")
	case u.User != nil: // RFC 9110, section 4.2.4
		return refuse("the URL holds a user name or password; send credentials in a header")
	case u.Hostname() == "":
		return refuse("the URL has no host")
	}
	port, err := parsePort(portOf(u))
	if err != nil {
		return err
	}
	if err := g.checkHost(u.Hostname(), port, private); err != nil {
		return err
	}
	if u.Scheme == "http" && !private {
		return refuse("plain http is not encrypted; use https, or set network: private")
	}
	return nil
}

func (g *Guard) checkHost(host string, port uint16, private bool) error {
	if addr, err := netip.ParseAddr(host); err == nil {
		return g.checkAddress(host, addr, port, private)
	}
	if strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII }) {
		// Such a name may fold to an address, as full-width digits do.
		return refuse("the host %+q is not ASCII; write it in its xn-- form", host)
	}
	name := strings.ToLower(strings.TrimRight(host, "."))
	switch name {
	case "metadata.google.internal", "metadata.goog", "metadata.tencentyun.com", "instance-data", "instance-data.ec2.internal":
		return refuse("%s is %s, which is never allowed", host, metadata)
	}
	switch last := name[strings.LastIndexByte(name, '.')+1:]; {
	case last == "localhost":
		return g.checkAddress(host, netip.IPv6Loopback(), port, private)
	case isNumber(last) || strings.Contains(name, ":"):
		// Resolvers disagree on what 2130706433, 0x7f.1 and 0177.0.0.1 mean.
		return refuse("%q is neither a name nor an address in the usual form, such as 192.0.2.1", host)
	}
	return nil
}

func isNumber(label string) bool {
	if digits, ok := strings.CutPrefix(label, "0x"); ok {
		return strings.Trim(digits, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, refuse("the port must be from 1 to 65535")
	}
	return uint16(port), nil
}

func portOf(u *url.URL) string {
	if u.Scheme == "http" {
		return cmp.Or(u.Port(), "80")
	}
	return cmp.Or(u.Port(), "443")
}

// SameOrigin reports whether two URLs have the same scheme, host and port (RFC 9110, section 4.3.1).
func SameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && portOf(a) == portOf(b)
}
