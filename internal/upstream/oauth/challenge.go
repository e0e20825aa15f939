package oauth

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcpgate/internal/identity/discovery"
)

// Bounds on the scopes that a server can make the gateway store and ask for.
const (
	maxScopes      = 128
	maxScopeLength = 256
)

// A Challenge is what a server says when it refuses a bearer token.
type Challenge struct {
	MetadataURL       string
	Scopes            []string
	InsufficientScope bool
}

// ParseChallenge reads the Bearer challenge among a response's headers.
func ParseChallenge(header http.Header) Challenge {
	// AWS's front doors rename the header.
	for _, value := range slices.Concat(header.Values("WWW-Authenticate"), header.Values("X-Amzn-Remapped-WWW-Authenticate")) {
		challenges, _ := oauthex.ParseWWWAuthenticate([]string{value}) // A malformed one is ignored.
		for _, c := range challenges {
			if c.Scheme == "bearer" {
				return Challenge{
					MetadataURL:       c.Params["resource_metadata"],
					Scopes:            Union(strings.Fields(c.Params["scope"])),
					InsufficientScope: c.Params["error"] == "insufficient_scope",
				}
			}
		}
	}
	return Challenge{}
}

// Union merges lists of scopes in order, without repeats or malformed ones.
func Union(lists ...[]string) []string {
	var union []string
	for _, scope := range slices.Concat(lists...) {
		malformed := strings.ContainsFunc(scope, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' })
		if scope != "" && len(scope) <= maxScopeLength && !malformed && len(union) < maxScopes && !slices.Contains(union, scope) {
			union = append(union, scope)
		}
	}
	return union
}

// Missing returns the wanted scopes that are not held.
func Missing(wanted, held []string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(scope string) bool { return slices.Contains(held, scope) })
}

// The probe lists tools, because some servers let the handshake through without a token.
const (
	probeRevision = "2026-07-28"
	probeBody     = `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"_meta":{` +
		`"io.modelcontextprotocol/protocolVersion":"` + probeRevision + `","io.modelcontextprotocol/clientCapabilities":{}}}}`
)

// probe asks the server, without a token, for its challenge.
func (r Resource) probe(ctx context.Context) (Challenge, error) {
	request, err := newRequest(ctx, http.MethodPost, r.URL, probeBody, r.Header)
	if err != nil {
		return Challenge{}, err
	}
	request.Header.Set("Accept", "application/json, text/event-stream")
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Mcp-Protocol-Version", probeRevision)
	request.Header.Set("Mcp-Method", "tools/list")
	status, challenge, err := r.challenge(request)
	if status != http.StatusNotFound && status != http.StatusMethodNotAllowed {
		return challenge, err
	}
	// A legacy SSE endpoint takes only GET.
	if request, err = newRequest(ctx, http.MethodGet, r.URL, "", r.Header); err != nil {
		return Challenge{}, err
	}
	request.Header.Set("Accept", "text/event-stream")
	_, challenge, err = r.challenge(request)
	return challenge, err
}

func (r Resource) challenge(request *http.Request) (int, Challenge, error) {
	response, err := r.HTTP.Do(request)
	if err != nil {
		return 0, Challenge{}, discovery.Unreachable(r.URL, err)
	}
	defer response.Body.Close()
	return response.StatusCode, ParseChallenge(response.Header), nil
}
