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
func (c *checker) checkTools(ctx context.Context) {
	if c.Key == "" {
		c.add("connect", Skipped, "", "No key was given, so no tools were listed.")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	gateway, _ := url.Parse(c.base) // checkURL built it.
	client := *c.Client
	client.Transport = bearer{c.Key, gateway, cmp.Or(c.Client.Transport, http.DefaultTransport)}
	transport := &mcp.StreamableClientTransport{Endpoint: c.endpoint, HTTPClient: &client, MaxRetries: -1, DisableStandaloneSSE: true}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "mcpgate-doctor", Version: "1"}, nil).Connect(ctx, transport, nil)
	if err != nil {
		c.add("connect", Failure, "Use an agent's key, from `mcpgate keys create AGENT`, and check that the front door passes Authorization on.",
			"The client could not connect: %v", err)
		return
	}
	defer session.Close()
	c.ok("connect", "Connected with revision %s.", session.InitializeResult().ProtocolVersion)

	count := 0
	for _, err := range session.Tools(ctx, nil) {
		if err != nil {
			c.add("tools", Failure, "Run `mcpgate status`, and read the gateway's log.", "tools/list failed: %v", err)
			return
		}
		count++
	}
	if count == 0 {
		c.add("tools", Warning, "Enable a server, allow its tools with `mcpgate tools allow`, and grant them to the key's tenant.", "This key sees no tools.")
		return
	}
	c.ok("tools", "Tools that this key sees: %d.", count)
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
