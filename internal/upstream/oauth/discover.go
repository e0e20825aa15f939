package oauth

import (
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
	"mcpgate/internal/redact"
)

// A Resource is a server that wants a token.
type Resource struct {
	URL string
	// REST marks an API that speaks no MCP. Any request to its URL could run an operation, so only well-known addresses are read.
	REST bool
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
	var challenge Challenge
	if !r.REST {
		if challenge, err = r.probe(ctx); err != nil {
			return nil, err
		}
	}
	found := &Discovery{Resource: Canonical(r.URL), Scopes: challenge.Scopes}
	switch metadata, err := r.resourceMetadata(ctx, server, challenge.MetadataURL); {
	case err == nil:
		if found.Resource = metadata.Resource[0]; len(found.Scopes) == 0 {
			found.Scopes = Union(strings.Fields(strings.Join(metadata.Scopes, " ")))
		}
		if found.Server, err = r.serverAmong(ctx, metadata.Servers); err != nil {
			return nil, err
		}
	case errors.Is(err, discovery.ErrAbsent):
		if found.Server, err = r.unlistedServer(ctx, origin(server)); err != nil {
			return nil, err
		}
	default:
		return nil, err
	}
	if err := r.checkEndpoints(&found.Server); err != nil {
		return nil, err
	}
	return found, nil
}

// Configured stands in for the discovery of an authorization server whose endpoints an operator has given. issuer may be "".
func Configured(issuer, authorizeURL, tokenURL, resource string) *Discovery {
	return &Discovery{Resource: resource, Server: oauthex.AuthServerMeta{
		Issuer:                        issuer,
		AuthorizationEndpoint:         authorizeURL,
		TokenEndpoint:                 tokenURL,
		CodeChallengeMethodsSupported: []string{"S256"},
	}}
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

// protectedResource is what the gateway reads of RFC 9728's document. Some servers list several resources, or one server without a list.
type protectedResource struct {
	Resource stringList `json:"resource"`
	Servers  stringList `json:"authorization_servers"`
	Scopes   stringList `json:"scopes_supported"`
}

// resourceMetadata tries the addresses in the order of MCP authorization, "Protected Resource Metadata Discovery Requirements".
// It leaves one resource in the document.
func (r Resource) resourceMetadata(ctx context.Context, server *url.URL, advertised string) (protectedResource, error) {
	root := origin(server) + discovery.ResourcePath
	addresses := []string{root + trimmedPath(server), root}
	if advertised != "" {
		addresses = append([]string{advertised}, addresses...)
	}
	metadata, _, err := discovery.First[protectedResource](ctx, r.metadataClient(), addresses)
	if err != nil {
		return metadata, err
	}
	if r.REST && !slices.ContainsFunc(metadata.Resource, func(resource string) bool { return strings.Contains(resource, "://") }) {
		return metadata, discovery.ErrAbsent // Some APIs answer every path with JSON of their own.
	}
	at := slices.IndexFunc(metadata.Resource, func(resource string) bool { return covers(resource, server) })
	if at < 0 {
		return metadata, fmt.Errorf("the server's metadata is for the resource %q, which is not %s", printable(redact.HideURLKeys(strings.Join(metadata.Resource, " "))), discovery.Display(r.URL))
	}
	metadata.Resource = metadata.Resource[at : at+1]
	return metadata, nil
}

// covers reports whether resource is the server's URL or a parent of it. Were it
// anything else, the server would be handed a token that was made for another.
func covers(resource string, server *url.URL) bool {
	u, err := url.Parse(resource)
	return err == nil && u.Fragment == "" && u.User == nil && egress.SameOrigin(u, server) &&
		strings.HasPrefix(trimmedPath(server)+"/", trimmedPath(u)+"/")
}

func (r Resource) metadataClient() discovery.Client {
	return discovery.Client{HTTP: r.HTTP, Mode: discovery.Lenient, MaxBytes: maxReply, Header: r.headerFor}
}

func (r Resource) headerFor(address string) http.Header {
	if !sameOrigin(address, r.URL) {
		return nil
	}
	return r.Header
}

func sameOrigin(a, b string) bool {
	first, errA := url.Parse(a)
	second, errB := url.Parse(b)
	return errA == nil && errB == nil && egress.SameOrigin(first, second)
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
	for _, endpoint := range endpointsOf(server) {
		if err := r.CheckURL(endpoint); err != nil {
			return fmt.Errorf("an endpoint of the authorization server %s: %w", discovery.Display(server.Issuer), err)
		}
	}
	return nil
}
