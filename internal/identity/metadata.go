package identity

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/mcp/wire"
)

// Challenge returns the WWW-Authenticate value for a request without a
// credential to the endpoint at base+path. With no issuer it points to no
// metadata, since no sign-in could succeed.
func Challenge(view *config.View, base, path string) string {
	challenge := `Bearer realm="mcpgate"`
	if len(view.Issuers) == 0 {
		return challenge
	}
	challenge += ", resource_metadata=" + resourceMetadata(base, path)
	if scopes := advertisedScopes(view); len(scopes) > 0 {
		challenge += ", scope=" + quote(strings.Join(scopes, " "))
	}
	return challenge
}

// advertisedScopes are those of the first issuer, where clients sign in. The gateway's own authorization server asks for an issuer's scopes itself.
func advertisedScopes(view *config.View) []string {
	if view.HasFront() {
		return nil
	}
	return view.Issuers[0].Scopes
}

// Challenge returns the WWW-Authenticate value, with the reason if a credential was sent (RFC 6750, section 3.1).
func (r *Rejection) Challenge(view *config.View, base, path string) string {
	if r.Missing {
		return Challenge(view, base, path)
	}
	return Challenge(view, base, path) + `, error="invalid_token", error_description=` + quote(r.Reason)
}

// StepUpChallenge returns the WWW-Authenticate value that asks a client to get the missing scopes too (MCP, Authorization:
// Scope Challenge Handling). It is "" if the caller cannot step up to them.
func StepUpChallenge(view *config.View, caller Caller, missing []string, base, path string) string {
	issuer := caller.StepUpAt(view, missing)
	if issuer == nil {
		return ""
	}
	// A client may ask for exactly these, so they include what it has. The issuer does not know those that a mapping adds.
	held := slices.DeleteFunc(slices.Clone(caller.Scopes), func(scope string) bool {
		return slices.ContainsFunc(issuer.Mappings, func(m config.Mapping) bool { return slices.Contains(m.Scopes, scope) })
	})
	scopes := slices.Compact(slices.Sorted(slices.Values(slices.Concat(issuer.Scopes, held, missing))))
	return `Bearer realm="mcpgate", error="insufficient_scope", scope=` + quote(strings.Join(scopes, " ")) + ", resource_metadata=" + resourceMetadata(base, path)
}

func resourceMetadata(base, path string) string {
	return quote(strings.TrimSuffix(base, "/") + discovery.ResourcePath + path)
}

// quote drops what RFC 6750 does not allow in a parameter.
func quote(text string) string {
	return `"` + strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || r == '"' || r == '\\' {
			return -1
		}
		return r
	}, text) + `"`
}

// IsMetadataPath reports whether Metadata's handler should get a request.
func IsMetadataPath(path string) bool {
	document, _ := splitWellKnown(path)
	return document != ""
}

// splitWellKnown takes the well-known part out of a path, wherever it stands.
func splitWellKnown(path string) (document, rest string) {
	for _, document := range [...]string{discovery.ResourcePath, discovery.OAuthPath, discovery.OpenIDPath} {
		if before, after, ok := strings.Cut(path, document); ok && (after == "" || after[0] == '/') {
			return document, before + after
		}
	}
	return "", ""
}

// Metadata returns the handler of the well-known documents, for a client that
// reached the gateway at base. A request's path may include base's own path or not.
func (a *Authenticator) Metadata(view *config.View, base string) http.Handler {
	m := metadata{auth: a, view: view, base: strings.TrimSuffix(base, "/")}
	if u, err := url.Parse(m.base); err == nil {
		m.prefix = u.EscapedPath()
	}
	return m
}

type metadata struct {
	auth         *Authenticator
	view         *config.View
	base, prefix string
}

// AllowOrigin lets a page of one of settings.allowed_origins read the answer.
func AllowOrigin(w http.ResponseWriter, r *http.Request, view *config.View) {
	w.Header().Add("Vary", "Origin")
	if origin, allowed := r.Header.Get("Origin"), view.Settings.AllowedOrigins; origin != "" && slices.ContainsFunc(allowed, func(o string) bool { return discovery.SameURL(o, origin) }) {
		w.Header().Set("Access-Control-Allow-Origin", origin)
		w.Header().Set("Access-Control-Allow-Headers", wire.HeaderRevision+", Authorization, Content-Type")
	}
}

func (m metadata) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	AllowOrigin(w, r, m.view)
	document, rest := splitWellKnown(r.URL.EscapedPath())
	front, err := m.front(r.Context())
	switch {
	case r.Method == http.MethodOptions:
		w.WriteHeader(http.StatusNoContent)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD, OPTIONS")
		WriteProblem(w, http.StatusMethodNotAllowed, "invalid_request", "Use GET.")
	case len(m.view.Issuers) == 0:
		WriteProblem(w, http.StatusNotFound, "not_found", "This gateway has no OAuth sign-in. Send a key as a bearer token in the Authorization header.")
	case err != nil:
		WriteProblem(w, http.StatusServiceUnavailable, "temporarily_unavailable", "The address of the gateway's authorization server cannot be read now.")
	case document == discovery.ResourcePath:
		m.serveResource(r.Context(), w, rest, front)
	case document == discovery.OAuthPath && front != "" && (strings.Trim(rest, "/") == "" || strings.HasSuffix(front, strings.TrimSuffix(rest, "/"))):
		m.serveFront(w, front)
	default:
		m.serveIssuer(r.Context(), w, rest)
	}
}

// front returns the address of the gateway's own authorization server, or "" if it has none.
func (m metadata) front(ctx context.Context) (string, error) {
	if !m.view.HasFront() {
		return "", nil
	}
	return m.auth.Addresses.AuthURL(ctx, m.view)
}

// serveResource answers alike for servers that exist and those that do not, as anyone may ask.
func (m metadata) serveResource(ctx context.Context, w http.ResponseWriter, path, front string) {
	before, endpoint, _ := SplitEndpoint(path)
	if before != "" && before != m.prefix {
		WriteProblem(w, http.StatusNotFound, "not_found", "There is no MCP endpoint at that path.")
		return
	}
	var servers []string
	if front != "" {
		servers = []string{front}
	}
	for i := range m.view.Issuers {
		if issuer := &m.view.Issuers[i]; !issuer.Front {
			servers = append(servers, m.advertised(ctx, issuer))
		}
	}
	WriteJSON(w, http.StatusOK, wire.MustMarshal(struct {
		Resource string   `json:"resource"`
		Name     string   `json:"resource_name"`
		Servers  []string `json:"authorization_servers"`
		Scopes   []string `json:"scopes_supported,omitempty"`
		Methods  []string `json:"bearer_methods_supported"`
	}{m.base + endpoint, "mcpgate", servers, advertisedScopes(m.view), []string{"header"}}))
}

// advertised returns the address at which clients should read an issuer's metadata.
//
// Metadata must name the issuer whose address it was read from (RFC 8414, section 3.3),
// so a corrected copy names an address of the gateway's. A response's iss must then
// match that name (RFC 9207), so an issuer that sends iss cannot be corrected.
func (m metadata) advertised(ctx context.Context, issuer *config.Issuer) string {
	if !issuer.CorrectMetadata {
		return issuer.URL
	}
	if found, err := m.auth.provider(issuer).get(ctx, ""); err == nil && found.SendsIss {
		return found.Issuer
	}
	return m.base + aliasPath(issuer)
}

// aliasPath depends on the issuer's URL, not its place in the list: clients tie their registrations to it.
func aliasPath(issuer *config.Issuer) string {
	sum := sha256.Sum256([]byte(strings.TrimSuffix(issuer.URL, "/")))
	return "/issuers/" + hex.EncodeToString(sum[:6])
}

func (m metadata) serveIssuer(ctx context.Context, w http.ResponseWriter, path string) {
	issuer, name := m.corrected(strings.TrimSuffix(path, "/"))
	if issuer == nil {
		WriteProblem(w, http.StatusNotFound, "not_found", "No metadata is at this path. The gateway's issuers are listed at "+m.base+discovery.ResourcePath+".")
		return
	}
	found, err := m.auth.provider(issuer).get(ctx, "")
	if err != nil {
		WriteProblem(w, http.StatusServiceUnavailable, "temporarily_unavailable", "The issuer's metadata cannot be read now.")
		return
	}
	WriteJSON(w, http.StatusOK, found.document.
		Without("signed_metadata", "authorization_response_iss_parameter_supported").
		With("issuer", wire.Quote(name)).
		With("code_challenge_methods_supported", jsontext.Value(`["S256"]`)).JSON())
}

// corrected returns the issuer whose corrected metadata is at path, and the name that it has there.
func (m metadata) corrected(path string) (*config.Issuer, string) {
	for i := range m.view.Issuers {
		issuer := &m.view.Issuers[i]
		switch alias := aliasPath(issuer); {
		case !issuer.CorrectMetadata:
		case path == alias || path == m.prefix+alias:
			return issuer, m.base + alias
		case i == 0 && !m.view.HasFront() && (path == "" || path == m.prefix): // Clients of 2025-03-26 look only here.
			return issuer, m.base
		}
	}
	return nil, ""
}

// WriteProblem answers with an error as OAuth words it.
func WriteProblem(w http.ResponseWriter, status int, code, description string) {
	WriteJSON(w, status, wire.Object{}.With("error", wire.Quote(code)).With("error_description", wire.Quote(description)).JSON())
}

// WriteJSON answers an OAuth client. The answer may hold a token, so nothing may keep it.
func WriteJSON(w http.ResponseWriter, status int, body jsontext.Value) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(body) // A client that has left needs no answer.
}
