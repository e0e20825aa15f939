package doctor

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/internal/egress"
)

// checkTools connects and lists with the official client.
func (e *exam) checkTools(ctx context.Context) {
	if e.Key == "" {
		e.add("connect", Skipped, "", "No key was given, so no tools were listed.")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	gateway, _ := url.Parse(e.base) // checkURL built it.
	client := *e.Client
	client.Transport = bearer{e.Key, gateway, cmp.Or(e.Client.Transport, http.DefaultTransport)}
	transport := &mcp.StreamableClientTransport{Endpoint: e.endpoint, HTTPClient: &client, MaxRetries: -1, DisableStandaloneSSE: true}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "mcpgate-doctor", Version: "1"}, nil).Connect(ctx, transport, nil)
	if err != nil {
		e.add("connect", Failure, "Use an agent's key, from `mcpgate keys create AGENT`, and check that the front door passes Authorization on.",
			"The client could not connect: %v", err)
		return
	}
	defer session.Close()
	e.ok("connect", "Connected with revision %s.", session.InitializeResult().ProtocolVersion)

	count := 0
	for _, err := range session.Tools(ctx, nil) {
		if err != nil {
			e.add("tools", Failure, "Run `mcpgate status`, and read the gateway's log.", "tools/list failed: %v", err)
			return
		}
		count++
	}
	if count == 0 {
		e.add("tools", Warning, "Enable a server, allow its tools with `mcpgate tools allow`, and grant them to the key's tenant.", "This key sees no tools.")
		return
	}
	e.ok("tools", "Tools that this key sees: %d.", count)
}

// bearer adds the key to requests for the gateway, and to no others.
type bearer struct {
	key     string
	gateway *url.URL
	next    http.RoundTripper
}

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	if egress.SameOrigin(r.URL, b.gateway) {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+b.key)
	}
	return b.next.RoundTrip(r)
}
