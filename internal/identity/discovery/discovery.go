// Package discovery reads what issuers and protected resources publish under
// /.well-known/. It caches nothing.
//
// go-sdk's reader is not used, because its address rules would refuse an issuer on a private network.
package discovery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/text/visible"
)

// The well-known paths.
const (
	OAuthPath    = "/.well-known/oauth-authorization-server" // RFC 8414, section 3
	OpenIDPath   = "/.well-known/openid-configuration"       // OpenID Connect Discovery, section 4
	ResourcePath = "/.well-known/oauth-protected-resource"   // RFC 9728
)

// ErrAbsent matches the error for an address that answered, and has no document.
var ErrAbsent = errors.New("no such document")

type absentError struct{ error }

func (absentError) Is(target error) bool { return target == ErrAbsent }

// A Mode says which addresses are tried, and what leads from one to the next.
// No single mode would do, since an issuer may serve different documents at them.
type Mode int

const (
	// OpenID is for checking tokens and signing people in. OpenID Connect's document comes first,
	// since an RFC 8414 one may lack jwks_uri and the openid scope. Only a 404 leads on, so an outage cannot swap the two.
	OpenID Mode = iota
	// Strict follows MCP's order, and only a 4xx leads on.
	Strict
	// Lenient follows MCP's order, and any failure leads on. A page that is not JSON
	// counts as absent, since many sites answer every path with their front page.
	Lenient
)

// absent reports whether a status other than 200 says that there is no document.
func (m Mode) absent(status int) bool {
	switch m {
	case OpenID:
		return status == http.StatusNotFound
	case Strict:
		return status/100 == 4
	}
	return status < http.StatusInternalServerError && status != http.StatusTooManyRequests
}

// Addresses returns where to look for an issuer's metadata, in order.
func (m Mode) Addresses(issuer string) ([]string, error) {
	u, err := url.Parse(issuer)
	if err != nil || u.Host == "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("%q is not an issuer's URL", Display(issuer))
	}
	base := u.Scheme + "://" + u.Host + u.EscapedPath()
	if m == Lenient {
		base = strings.TrimRight(base, "/")
	}
	appended := strings.TrimSuffix(base, "/") + OpenIDPath // OpenID Connect Discovery, section 4.1
	if m == OpenID {
		return []string{appended, WellKnown(base, OAuthPath)}, nil
	}
	// MCP authorization, "Authorization Server Metadata Discovery", after RFC 8414, section 5.
	addresses := []string{WellKnown(base, OAuthPath), WellKnown(base, OpenIDPath), appended}
	if m == Lenient {
		addresses = append(addresses, base+OAuthPath) // No rule puts it there, but servers do.
	}
	return addresses, nil
}

// WellKnown puts a well-known path between an address's host and its own path, less a final slash (RFC 8414, section 3.1).
func WellKnown(address, path string) string {
	u, err := url.Parse(address)
	if err != nil {
		return address
	}
	return u.Scheme + "://" + u.Host + path + strings.TrimSuffix(u.EscapedPath(), "/")
}

// SameURL compares two issuers or audiences exactly, but for a final slash: both
// spellings have the same metadata addresses, and real servers mix them.
func SameURL(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

// A Client fetches documents.
type Client struct {
	// HTTP should come from package egress, which insists on https and refuses forbidden addresses.
	HTTP     *http.Client
	Mode     Mode
	MaxBytes int
	// Header, if set, returns the headers to send to an address.
	Header func(address string) http.Header
}

// Issuer returns an issuer's metadata, decoded and as it was served.
func Issuer[T any](ctx context.Context, c Client, issuer string) (none T, _ []byte, _ error) {
	addresses, err := c.Mode.Addresses(issuer)
	if err != nil {
		return none, nil, err
	}
	metadata, body, err := First[T](ctx, c, addresses)
	if err != nil {
		return none, nil, err
	}
	// RFC 8414, section 3.3, and OpenID Connect Discovery, section 4.3.
	members, _ := wire.ParseObject(body) // Anything but an object names no issuer.
	if named := members.Text("issuer"); !SameURL(named, issuer) {
		return none, nil, fmt.Errorf("the metadata of %s names another issuer, %.200q", Display(issuer), named)
	}
	return metadata, body, nil
}

// First returns the first document that one of the addresses holds, decoded and
// as it was served. Its error matches ErrAbsent only if none of them has one.
func First[T any](ctx context.Context, c Client, addresses []string) (none T, _ []byte, failure error) {
	for i, address := range addresses {
		if slices.Contains(addresses[:i], address) {
			continue
		}
		var document T
		body, err := c.Get(ctx, address)
		if err == nil {
			if wire.Unmarshal(body, &document) == nil {
				return document, body, nil
			}
			err = fmt.Errorf("%s holds malformed metadata", Display(address))
		}
		if failure == nil || errors.Is(failure, ErrAbsent) {
			failure = err
		}
		if c.Mode != Lenient && !errors.Is(err, ErrAbsent) {
			break
		}
	}
	return none, nil, failure
}

// Get returns the document at one address.
func (c Client) Get(ctx context.Context, address string) ([]byte, error) {
	status, body, err := c.send(ctx, address)
	switch {
	case err != nil:
		return nil, Unreachable(address, err)
	case status != http.StatusOK: // RFC 8414, section 3.2
		if err = fmt.Errorf("%s answered %d", Display(address), status); c.Mode.absent(status) {
			err = absentError{err}
		}
		return nil, err
	case c.Mode == Lenient && (len(body) > c.MaxBytes || !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{"))):
		return nil, ErrAbsent
	case len(body) > c.MaxBytes:
		return nil, fmt.Errorf("%s is larger than %d bytes", Display(address), c.MaxBytes)
	}
	return body, nil
}

func (c Client) send(ctx context.Context, address string) (status int, body []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, nil, errors.New("it cannot be requested") // The parser's error quotes the address.
	}
	if c.Header != nil {
		maps.Copy(request.Header, c.Header(address))
	}
	request.Header.Set("Accept", "application/json")
	response, err := c.HTTP.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		body, err = io.ReadAll(io.LimitReader(response.Body, int64(c.MaxBytes)+1))
	}
	return response.StatusCode, body, err
}

// Unreachable returns the error for a request that failed. It drops net/http's own mention of the URL, whose query may hold a key.
func Unreachable(address string, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return fmt.Errorf("%s: %w", Display(address), err)
}

// Display returns a URL as an error may show it: short, without its query, and with any key in its path hidden.
func Display(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "a malformed URL"
	}
	return visible.Clip(redact.HideURLKeys((&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()), 200)
}
