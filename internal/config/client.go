package config

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

// A Client is an MCP client that the operator has registered with the gateway's own authorization server.
type Client struct {
	ID           string   `json:"id"`
	Name         string   `json:"name,omitzero"` // shown on the consent page
	RedirectURIs []string `json:"redirect_uris"`
	Secret       string   `json:"secret,omitzero"` // a reference; without it the client is public
}

// SignIn limits the clients that have no entry, and how long any client stays signed in.
type SignIn struct {
	Registration Registration `json:"registration,omitzero"`
	// MetadataHosts are the only hosts whose client ID metadata documents count.
	MetadataHosts Subset `json:"metadata_hosts,omitzero"`
	// PrivateMetadataHosts count too, and may be on a private network.
	PrivateMetadataHosts []string `json:"private_metadata_hosts,omitempty"`
	// RedirectHosts are the only hosts that codes go to. localhost stands for every loopback address.
	RedirectHosts Subset `json:"redirect_hosts,omitzero"`
	// RedirectSchemes are those of installed applications, such as cursor, that codes may go to as well.
	RedirectSchemes []string `json:"redirect_schemes,omitempty"`
	GrantTTL        Duration `json:"grant_ttl,omitzero"`
}

// Registration says whether clients may register themselves.
type Registration string

// The choices for Registration.
const (
	RegistrationOpen   Registration = "open"
	RegistrationClosed Registration = "closed"
)

// Client returns the client with that id, or nil.
func (v *View) Client(id string) *Client {
	if i := slices.IndexFunc(v.Clients, func(c Client) bool { return c.ID == id }); i >= 0 {
		return &v.Clients[i]
	}
	return nil
}

// HasFront reports whether the gateway is an authorization server.
func (d *Document) HasFront() bool {
	return slices.ContainsFunc(d.Issuers, func(i Issuer) bool { return i.Front })
}

// IsLoopback reports whether a URL's host is the browser's own machine.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || host == "127.0.0.1" || host == "::1"
}

// SameLoopback reports whether two base URLs are one port of this machine. localhost and 127.0.0.1 are one place, but not one OAuth resource.
func SameLoopback(a, b string) bool {
	port := func(base string) (string, bool) {
		u, err := url.Parse(base)
		if err != nil || base != "http://"+u.Host {
			return "", false
		}
		return u.Port(), IsLoopback(u.Hostname())
	}
	portA, isA := port(a)
	portB, isB := port(b)
	return isA && isB && portA == portB
}

const maxRedirectURI = 512

// browserSchemes run in the browser, or name its files, instead of opening an application.
var browserSchemes = []string{"javascript", "data", "vbscript", "file", "blob", "about", "filesystem", "view-source", "ftp", "ws", "wss"}

// ParseRedirect reads an address that a code could safely go to (MCP authorization, "Communication Security").
func ParseRedirect(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	switch {
	case len(raw) > maxRedirectURI:
		return nil, fmt.Errorf("a redirect URI has at most %d characters", maxRedirectURI)
	case err != nil || u.Scheme == "" || u.Opaque != "" || !madeOf(raw, "-._~:/?[]@!$&'()+,;=%"):
		return nil, errors.New("a redirect URI is an absolute URI in plain ASCII, with no fragment or wildcard")
	case u.User != nil:
		return nil, errors.New("a redirect URI has no user name")
	case u.Scheme == "http" && !IsLoopback(u.Hostname()), u.Scheme == "https" && u.Hostname() == "", slices.Contains(browserSchemes, u.Scheme):
		return nil, errors.New("a redirect URI is https, or http to localhost, 127.0.0.1 or [::1], or has an application's own scheme")
	}
	return u, nil
}

// MatchesRedirect compares redirect URIs exactly, but for the port of one on loopback (RFC 8252, section 7.3).
func MatchesRedirect(registered []string, asked string) bool {
	return slices.ContainsFunc(registered, func(uri string) bool { return withoutLoopbackPort(uri) == withoutLoopbackPort(asked) })
}

func withoutLoopbackPort(uri string) string {
	u, err := ParseRedirect(uri)
	if err != nil || u.Scheme != "http" || u.Port() == "" {
		return uri
	}
	return strings.Replace(uri, u.Host, strings.TrimSuffix(u.Host, ":"+u.Port()), 1)
}

// CheckRedirect reports why a client with no entry cannot have codes sent to an address.
func (s *SignIn) CheckRedirect(raw string) error {
	u, err := ParseRedirect(raw)
	if err != nil {
		return err
	}
	if u.Scheme != "http" && u.Scheme != "https" {
		if !slices.Contains(s.RedirectSchemes, u.Scheme) {
			return fmt.Errorf("the scheme %s is not in settings.sign_in.redirect_schemes", u.Scheme)
		}
		return nil
	}
	host := strings.ToLower(u.Hostname())
	if IsLoopback(host) {
		host = "localhost"
	}
	if s.RedirectHosts != nil && !slices.Contains(s.RedirectHosts, host) {
		return fmt.Errorf("the host %s is not in settings.sign_in.redirect_hosts", host)
	}
	return nil
}

// ReadsMetadataAt reports whether a client ID metadata document at a host counts, and whether the host may be private.
func (s *SignIn) ReadsMetadataAt(host string) (reads, private bool) {
	host = strings.ToLower(host)
	private = slices.Contains(s.PrivateMetadataHosts, host)
	return private || s.MetadataHosts == nil || slices.Contains(s.MetadataHosts, host), private
}

func (c *checker) client(at Path, client *Client) {
	for i, uri := range client.RedirectURIs {
		_, err := ParseRedirect(uri)
		c.addError(at.To("redirect_uris").Item(i), err)
	}
	c.secret(at.To("secret"), client.Secret)
	if !c.doc.HasFront() {
		c.add(at, "no client can sign in, since no issuer has front: true", "set that on the company's issuer, or remove the entry")
	}
}

func (c *checker) signIn(at Path, s *SignIn) {
	c.hosts(at.To("metadata_hosts"), s.MetadataHosts)
	c.hosts(at.To("private_metadata_hosts"), s.PrivateMetadataHosts)
	c.hosts(at.To("redirect_hosts"), s.RedirectHosts)
	for i, host := range s.RedirectHosts {
		if IsLoopback(host) && host != "localhost" {
			c.add(at.To("redirect_hosts").Item(i), "every loopback address goes by one name here", `write "localhost"`)
		}
	}
	for i, scheme := range s.RedirectSchemes {
		if u, err := ParseRedirect(scheme + "://app"); err != nil || u.Scheme != scheme || scheme == "https" {
			c.add(at.To("redirect_schemes").Item(i), "expected an application's own scheme", "write it in lower case with no colon, such as cursor")
		}
	}
	if s.GrantTTL > 0 && s.GrantTTL.Std() < time.Hour {
		c.add(at.To("grant_ttl"), fmt.Sprintf("people would be signed out after %s", s.GrantTTL), "give at least 1h, with its unit, such as 30d")
	}
}

func (c *checker) hosts(list Path, hosts []string) {
	for i, host := range hosts {
		if !madeOf(host, "-._") || host != strings.ToLower(host) {
			c.add(list.Item(i), "expected a host's exact name", "write it in lower case, with no scheme, port or wildcard, such as claude.ai")
		}
	}
}
