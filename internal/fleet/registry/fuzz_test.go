package registry

import (
	"strings"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

func FuzzAPageGivesBoundedEntries(f *testing.F) {
	f.Add([]byte(`{"servers":[{"server":{"name":"io.github.acme/notes-mcp","description":"Two\nlines","remotes":[{"type":"sse","url":"https://a.test/{x}","headers":[{"name":"X-Key"}]}]},` +
		`"_meta":{"io.modelcontextprotocol.registry/official":{"status":"active","isLatest":true}}},7],"metadata":{"nextCursor":"n"}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		p, err := readPage(body)
		if err != nil {
			return
		}
		if _, err := wire.Marshal(p.entries); err != nil { // A listing is sent to the gateway.
			t.Fatalf("%q: %v", body, err)
		}
		for _, e := range p.entries {
			if strings.ContainsAny(e.Description+string(e.Status), "\r\n") || len(e.Remotes) > maxRemotes || len(e.Name) > maxName {
				t.Fatalf("%q gives %+v", body, e)
			}
			for _, remote := range e.Remotes {
				if remote.Transport == config.TransportREST || strings.ContainsAny(strings.Join(remote.Headers, ""), ": \r\n") {
					t.Fatalf("%q gives %+v", body, remote)
				}
			}
		}
	})
}
