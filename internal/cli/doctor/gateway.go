package doctor

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcpgate/internal/identity"
	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/mcp/wire"
)

const mendPublicURL = "Set settings.public_url to the address that clients use."

func (e *exam) checkURL() bool {
	u, err := url.Parse(strings.TrimSpace(e.URL))
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		e.add("url", Failure, "Give one like https://gateway.example.com.", "The address is not an http or https URL without credentials or a query.")
		return false
	}
	base, path, found := identity.SplitEndpoint(u.EscapedPath())
	if !found {
		path = "/mcp"
	}
	e.base = u.Scheme + "://" + u.Host + base
	e.endpoint = e.base + strings.TrimSuffix(path, "/")
	if address, _ := netip.ParseAddr(u.Hostname()); u.Scheme == "http" && u.Hostname() != "localhost" && !address.IsLoopback() {
		e.add("url", Warning, "Put the gateway behind https.", "%s is plain http: keys travel unencrypted, and OAuth clients refuse it.", e.base)
	}
	return true
}

// checkHealth reports whether anything answered.
func (e *exam) checkHealth(ctx context.Context) bool {
	r, err := e.get(ctx, e.base+"/healthz")
	if err != nil {
		e.add("health", Failure, "Check the address (the gateway's, not the admin API's), and that the gateway is running.", "%v", err)
	} else {
		e.ok("health", "%s answers.", e.base)
	}
	return r.status != 0
}

// knock sends a request with no credential.
func (e *exam) knock(ctx context.Context, origin string) (reply, error) {
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if origin != "" {
		header.Set("Origin", origin)
	}
	return e.send(ctx, http.MethodPost, e.endpoint, `{"jsonrpc":"2.0","id":1,"method":"ping"}`, header)
}

// A challenge is what a 401 says about signing in.
type challenge struct {
	header   string // the name that it came under; "" if there was none
	metadata string // its resource_metadata
}

func (c challenge) reachesClients() bool { return strings.EqualFold(c.header, "WWW-Authenticate") }

func (e *exam) checkChallenge(ctx context.Context) (c challenge) {
	r, err := e.knock(ctx, "")
	if err != nil {
		e.add("challenge", Failure, "Check that the front door passes POST requests on.", "%v", err)
		return c
	}
	if r.status != http.StatusUnauthorized {
		e.add("challenge", Failure, "Check that "+e.endpoint+" reaches the gateway with no other authentication in front, and read the gateway's log.",
			"A request with no credential got %d, not 401.", r.status)
		return c
	}
	for name, values := range r.header {
		if !strings.HasSuffix(strings.ToLower(name), "www-authenticate") || c.reachesClients() {
			continue
		}
		parsed, _ := oauthex.ParseWWWAuthenticate(values) // Clients ignore what they cannot parse.
		for _, p := range parsed {
			if strings.EqualFold(p.Scheme, "Bearer") {
				c = challenge{name, p.Params["resource_metadata"]}
			}
		}
	}
	switch {
	case c.reachesClients():
		e.ok("challenge", "A request with no credential gets 401 and a Bearer challenge.")
	case c.header != "":
		e.ok("challenge", "A request with no credential gets 401. The front door renames the challenge to %s, so clients use the well-known paths.", c.header)
	default:
		e.add("challenge", Warning, "Let WWW-Authenticate through the proxy in front.", "The 401 has no Bearer challenge. Only clients that try the well-known paths can sign in.")
	}
	return c
}

// checkResource reads the RFC 9728 metadata, and returns its issuers.
func (e *exam) checkResource(ctx context.Context, c challenge) []string {
	standard := discovery.WellKnown(e.endpoint, discovery.ResourcePath)
	address := standard
	if c.metadata != "" && c.reachesClients() {
		address = c.metadata
	}
	r, err := e.get(ctx, address)
	if r.status == http.StatusNotFound && c.metadata == "" {
		e.add("metadata", Skipped, "", "No OAuth sign-in is offered, so clients need a key. An entry under issuers would offer it.")
		return nil
	}
	var document oauthex.ProtectedResourceMetadata
	if err == nil {
		err = wire.Unmarshal(r.body, &document)
	}
	switch {
	case err != nil:
		e.add("metadata", Failure, mendPublicURL+" Route "+standard+" to the gateway.", "The resource metadata cannot be read: %v", err)
	case document.Resource != e.endpoint:
		e.add("metadata", Failure, mendPublicURL, "The metadata's resource is %q, and clients want %s.", document.Resource, e.endpoint)
	case len(document.AuthorizationServers) == 0:
		e.add("metadata", Failure, "Add an entry under issuers.", "The metadata names no authorization server.")
	default:
		e.ok("metadata", "The resource is %s.", document.Resource)
	}
	if err == nil && address != standard {
		if _, err := e.get(ctx, standard); err != nil {
			e.add("metadata", Warning, "Route "+standard+" to the gateway.", "Clients that ignore the challenge find no metadata: %v", err)
		}
	}
	return document.AuthorizationServers
}

func (e *exam) checkCORS(ctx context.Context, origin string) {
	const remedy = "List the origin in settings.allowed_origins, and let the front door pass OPTIONS requests and CORS headers on."
	origin = strings.TrimSuffix(origin, "/")
	allows := func(r reply) bool { return lists(r.header, "Access-Control-Allow-Origin", origin) }
	preflight, err := e.send(ctx, http.MethodOptions, e.endpoint, "", http.Header{
		"Origin": {origin}, "Access-Control-Request-Method": {"POST"}, "Access-Control-Request-Headers": {"authorization, content-type, mcp-protocol-version"},
	})
	if err != nil || preflight.status/100 != 2 || !allows(preflight) || !lists(preflight.header, "Access-Control-Allow-Headers", "authorization") {
		e.add("cors", Failure, remedy, "A browser at %s may not send requests with a credential.", origin)
		return
	}
	if r, err := e.knock(ctx, origin); err != nil || !allows(r) {
		e.add("cors", Failure, remedy, "A browser at %s may not read the 401.", origin)
		return
	}
	r, _ := e.send(ctx, http.MethodGet, discovery.WellKnown(e.endpoint, discovery.ResourcePath), "", http.Header{"Origin": {origin}})
	if r.status == http.StatusOK && !allows(r) { // checkResource has reported any other status.
		e.add("cors", Failure, remedy, "A browser at %s may not read the resource metadata.", origin)
		return
	}
	e.ok("cors", "A browser at %s is let in.", origin)
}

// lists reports whether a header's list holds want. Only for an origin does * do: it never covers Authorization.
func lists(header http.Header, name, want string) bool {
	for value := range strings.SplitSeq(strings.Join(header.Values(name), ","), ",") {
		if value = strings.TrimSpace(value); strings.EqualFold(value, want) || value == "*" && name == "Access-Control-Allow-Origin" {
			return true
		}
	}
	return false
}
