package gatetest

import (
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Official connects go-sdk's client, which shares no code with the gateway, with c's endpoint, key and revision.
func (c Client) Official(options *mcp.ClientOptions) *mcp.ClientSession {
	c.t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "gatetest", Version: "1"}, options).Connect(c.Context,
		&mcp.StreamableClientTransport{Endpoint: c.Base + c.Path, HTTPClient: &http.Client{Transport: keyed(c.Key)}},
		&mcp.ClientSessionOptions{ProtocolVersion: string(c.Revision)})
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _ = session.Close() })
	return session
}

type keyed string

func (key keyed) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(key))
	return transport.RoundTrip(r)
}
