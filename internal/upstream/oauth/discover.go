package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcpgate/internal/egress"
	"mcpgate/internal/identity/discovery"
)

// A Resource is an MCP server that wants a token.
type Resource struct {
	URL string
	// Header is sent to the server's own origin only, for a proxy that stands in front of it.
	Header http.Header
	// Issuer, if set, is the only authorization server that may be used.
	Issuer string
	HTTP   *http.Client
	// CheckURL vets each endpoint that metadata names, also those that only a browser visits.
	CheckURL func(string) error
}

// A Discovery says where and how to get a token for a Resource.
type Discovery struct {
	// Resource is the value of the resource parameter (RFC 8707).
	Resource string
	// Scopes are those that the server's challenge asks for, or else those that its metadata lists.
	Scopes []string
	Server oauthex.AuthServerMeta
}

// Discover finds a resource's authorization server: through its protected
// resource metadata (RFC 9728), or else at its own origin, as revision
// 2025-03-26 has it. Only a document's absence leads to a fallback, never a failure.
func (r Resource) Discover(ctx context.Context) (*Discovery, error) {
	server, err := url.Parse(r.URL)
	if err != nil {
		return nil, errors.New("the server's URL is malformed")
	}
	challenge, err := r.probe(ctx)
	if err != nil {
		return nil, err
	}
	found := &Discovery{Resource: Canonical(r.URL), Scopes: challenge.Scopes}
	issuer, legacy := cmp.Or(r.Issuer, origin(server)), r.Issuer == ""
	switch metadata, err := r.resourceMetadata(ctx, server, challenge.MetadataURL); {
	case err == nil:
		if issuer, err = r.chooseIssuer(metadata.AuthorizationServers); err != nil {
			return nil, err
		}
		found.Resource, legacy = metadata.Resource, false
		if len(found.Scopes) == 0 {
			found.Scopes = Union(metadata.ScopesSupported)
		}
	case !errors.Is(err, discovery.ErrAbsent):
		return nil, err
	}
	switch found.Server, _, err = discovery.Issuer[oauthex.AuthServerMeta](ctx, r.metadataClient(), issuer); {
	case errors.Is(err, discovery.ErrAbsent) && legacy:
		found.Server = defaultEndpoints(issuer)
	case errors.Is(err, discovery.ErrAbsent):
		return nil, fmt.Errorf("the authorization server %s publishes no metadata", discovery.Display(issuer))
	case err != nil:
		return nil, err
	}
	if err := r.checkEndpoints(&found.Server); err != nil {
		return nil, err
	}
	return found, nil
}

// Canonical returns a server's URL as a resource indicator. It leaves out the query, which may hold a key.
func Canonical(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	if u.Path == "/" {
		return origin(u)
	}
	return origin(u) + u.EscapedPath()
}

func origin(u *url.URL) string { return u.Scheme + "://" + strings.ToLower(u.Host) }

func trimmedPath(u *url.URL) string { return strings.TrimRight(u.EscapedPath(), "/") }

// resourceMetadata tries the addresses in the order of MCP authorization, "Protected Resource Metadata Discovery Requirements".
func (r Resource) resourceMetadata(ctx context.Context, server *url.URL, advertised string) (oauthex.ProtectedResourceMetadata, error) {
	root := origin(server) + discovery.ResourcePath
	addresses := []string{root + trimmedPath(server), root}
	if advertised != "" {
		addresses = append([]string{advertised}, addresses...)
	}
	metadata, _, err := discovery.First[oauthex.ProtectedResourceMetadata](ctx, r.metadataClient(), addresses)
	if err == nil && !covers(metadata.Resource, server) {
		err = fmt.Errorf("the server's metadata is for the resource %q, which is not %s", printable(metadata.Resource), discovery.Display(r.URL))
	}
	return metadata, err
}

// covers reports whether resource is the server's URL or a parent of it. Were it
// anything else, the server would be handed a token that was made for another.
func covers(resource string, server *url.URL) bool {
	u, err := url.Parse(resource)
	return err == nil && u.Fragment == "" && u.User == nil && egress.SameOrigin(u, server) &&
		strings.HasPrefix(trimmedPath(server)+"/", trimmedPath(u)+"/")
}

func (r Resource) chooseIssuer(listed []string) (string, error) {
	switch {
	case r.Issuer == "" && len(listed) == 0:
		return "", errors.New("the server's metadata names no authorization server; set auth.issuer")
	case r.Issuer == "":
		return listed[0], nil
	case len(listed) > 0 && !slices.ContainsFunc(listed, func(issuer string) bool { return discovery.SameURL(issuer, r.Issuer) }):
		return "", fmt.Errorf("the server names the authorization server %s, not %s; if that is right, set auth.issuer to it",
			discovery.Display(listed[0]), discovery.Display(r.Issuer))
	}
	return r.Issuer, nil
}

func (r Resource) metadataClient() discovery.Client {
	return discovery.Client{HTTP: r.HTTP, Mode: discovery.Lenient, MaxBytes: maxReply, Header: r.headerFor}
}

func (r Resource) headerFor(address string) http.Header {
	a, errA := url.Parse(address)
	b, errB := url.Parse(r.URL)
	if errA != nil || errB != nil || !egress.SameOrigin(a, b) {
		return nil
	}
	return r.Header
}

// defaultEndpoints are those of revision 2025-03-26, which also requires PKCE.
func defaultEndpoints(origin string) oauthex.AuthServerMeta {
	return oauthex.AuthServerMeta{
		Issuer:                        origin,
		AuthorizationEndpoint:         origin + "/authorize",
		TokenEndpoint:                 origin + "/token",
		RegistrationEndpoint:          origin + "/register",
		CodeChallengeMethodsSupported: []string{"S256"},
	}
}

func (r Resource) checkEndpoints(server *oauthex.AuthServerMeta) error {
	if server.TokenEndpoint == "" {
		return fmt.Errorf("the authorization server %s has no token endpoint", discovery.Display(server.Issuer))
	}
	for _, endpoint := range []string{server.AuthorizationEndpoint, server.TokenEndpoint, server.RegistrationEndpoint, server.RevocationEndpoint} {
		if endpoint == "" {
			continue
		}
		if err := r.CheckURL(endpoint); err != nil {
			return fmt.Errorf("an endpoint of the authorization server %s: %w", discovery.Display(server.Issuer), err)
		}
	}
	return nil
}
