package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcpgate/internal/identity/discovery"
)

// anyTenant stands in the issuer of Microsoft Entra's metadata for /common and /organizations.
const anyTenant = "{tenantid}"

var errNoIssuer = errors.New("names no issuer")

// serverAmong returns the metadata of one of the authorization servers that the resource lists.
func (r Resource) serverAmong(ctx context.Context, listed []string) (oauthex.AuthServerMeta, error) {
	address := r.Issuer
	switch {
	case len(listed) == 0 && address == "":
		return oauthex.AuthServerMeta{}, errors.New("the server's metadata names no authorization server; set auth.issuer")
	case len(listed) > 0 && !slices.ContainsFunc(listed, func(one string) bool { return discovery.SameURL(one, r.Issuer) }):
		address = listed[max(0, slices.IndexFunc(listed, func(one string) bool { return sameOrigin(one, r.Issuer) }))]
	}
	server, err := r.serverAt(ctx, address)
	if errors.Is(err, discovery.ErrAbsent) {
		err = fmt.Errorf("the authorization server %s publishes no metadata", discovery.Display(address))
	}
	return server, err
}

// unlistedServer is for a resource without metadata, which is its own authorization server unless the operator names one.
func (r Resource) unlistedServer(ctx context.Context, origin string) (oauthex.AuthServerMeta, error) {
	server, err := r.serverAt(ctx, cmp.Or(r.Issuer, origin))
	switch {
	case r.REST && r.Issuer == "" && (errors.Is(err, discovery.ErrAbsent) || errors.Is(err, errNoIssuer)):
		return server, errors.New("the API publishes no OAuth metadata")
	case !errors.Is(err, discovery.ErrAbsent):
		return server, err
	case r.Issuer == "":
		return defaultEndpoints(origin), nil
	}
	// The origin's metadata may be all that the named issuer has.
	if server, err = r.serverAt(ctx, origin); errors.Is(err, discovery.ErrAbsent) || r.REST && errors.Is(err, errNoIssuer) {
		err = fmt.Errorf("the authorization server %s publishes no metadata", discovery.Display(r.Issuer))
	}
	return server, err
}

// serverAt returns the metadata of the authorization server that is listed at an address. It must name that
// address as its issuer (RFC 8414, section 3.3), unless it names the issuer that the operator has.
func (r Resource) serverAt(ctx context.Context, listed string) (none oauthex.AuthServerMeta, _ error) {
	addresses, err := discovery.Lenient.Addresses(listed)
	if err != nil {
		return none, err
	}
	server, _, err := discovery.First[oauthex.AuthServerMeta](ctx, r.metadataClient(), addresses)
	elsewhere := r.Issuer != "" && !discovery.SameURL(listed, r.Issuer)
	switch named := server.Issuer; {
	case elsewhere && errors.Is(err, discovery.ErrAbsent) && sameOrigin(listed, r.Issuer):
		return r.serverAt(ctx, r.Issuer)
	case err != nil:
		return none, err
	case named == "":
		return none, fmt.Errorf("the metadata of %s %w", discovery.Display(listed), errNoIssuer)
	case !elsewhere && discovery.SameURL(named, listed):
		return server, nil
	case elsewhere && discovery.SameURL(named, r.Issuer) && r.speaksForIssuer(listed, &server):
		return server, nil
	case elsewhere && (discovery.SameURL(named, r.Issuer) || strings.Contains(named, anyTenant) && sameOrigin(named, r.Issuer)):
		return r.serverAt(ctx, r.Issuer)
	case strings.Contains(named, anyTenant):
		return none, fmt.Errorf("the metadata of %s is for any tenant; set auth.issuer to %q, with your tenant's id filled in", discovery.Display(listed), printable(named))
	case elsewhere:
		return none, fmt.Errorf("the server names the authorization server %q, not %s; if that is right, set auth.issuer to it", printable(named), discovery.Display(r.Issuer))
	}
	return none, fmt.Errorf("the metadata of %s names another issuer, %q; if that is right, set auth.issuer to it", discovery.Display(listed), printable(server.Issuer))
}

// speaksForIssuer reports whether metadata from another address can stand for the issuer's own. Anyone can
// claim an issuer, so it must come from below that issuer's URL, or lead nowhere but to its origin.
func (r Resource) speaksForIssuer(listed string, server *oauthex.AuthServerMeta) bool {
	if address, err := url.Parse(listed); err == nil && covers(r.Issuer, address) && !strings.Contains(address.Path, "..") {
		return true
	}
	return !slices.ContainsFunc(endpointsOf(server), func(endpoint string) bool { return !sameOrigin(endpoint, r.Issuer) })
}

// endpointsOf returns those endpoints that the gateway uses, and the server has.
func endpointsOf(server *oauthex.AuthServerMeta) []string {
	all := []string{server.AuthorizationEndpoint, server.TokenEndpoint, server.RegistrationEndpoint, server.RevocationEndpoint}
	return slices.DeleteFunc(all, func(endpoint string) bool { return endpoint == "" })
}
