package registry

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

// The limits on what is kept of one entry.
const (
	maxName        = 256
	maxDescription = 500
	maxURL         = 1024
	maxRemotes     = 8
	maxHeaders     = 8
)

// readEntry takes what it can from an item, so that one odd entry does not
// spoil a listing. One that cannot be read at all has no Name.
func readEntry(raw jsontext.Value) (entry Entry, latest bool) {
	item, _ := wire.ParseObject(raw)
	server, official := item.Object("server"), item.Object("_meta").Object("io.modelcontextprotocol.registry/official")
	if name := server.Text("name"); len(name) <= maxName {
		entry = Entry{Name: strings.ToValidUTF8(name, "\ufffd"), Label: label(name)}
	}
	entry.Description = ShortLine(server.Text("description"))
	entry.Status = Status(ShortLine(official.Text("status")))
	remotes, _ := wire.ParseArray(server.Get("remotes"))
	for _, raw := range remotes[:min(len(remotes), maxRemotes)] {
		if remote, ok := readRemote(raw); ok {
			entry.Remotes = append(entry.Remotes, remote)
		}
	}
	// Streamable HTTP, which sorts after SSE, is the better transport.
	slices.SortStableFunc(entry.Remotes, func(a, b Remote) int { return cmp.Compare(b.Transport, a.Transport) })
	return entry, official.Get("isLatest").Kind() != 'f'
}

func readRemote(raw jsontext.Value) (Remote, bool) {
	object, _ := wire.ParseObject(raw)
	transport, known := config.ParseEnum[config.Transport](object.Text("type"))
	remote := Remote{URL: object.Text("url"), Transport: transport}
	headers, _ := wire.ParseArray(object.Get("headers"))
	for _, raw := range headers[:min(len(headers), maxHeaders)] {
		header, _ := wire.ParseObject(raw)
		if name := header.Text("name"); len(name) <= maxName && config.CheckHeader(name, "value") == nil {
			remote.Headers = append(remote.Headers, name)
		}
	}
	return remote, known && len(remote.URL) <= maxURL
}

// label returns the distinctive part of a name: notes of io.github.acme/notes-mcp, and acme of com.acme/mcp.
func label(name string) string {
	namespace, last, _ := strings.Cut(name, "/")
	words := slices.DeleteFunc(strings.Split(last, "-"), func(word string) bool {
		return slices.Contains([]string{"mcp", "server", "remote"}, strings.ToLower(word))
	})
	return cmp.Or(strings.Join(words, "-"), namespace[strings.LastIndexByte(namespace, '.')+1:])
}

// ShortLine returns outside text as one line of valid UTF-8, short enough for an Entry.
func ShortLine(text string) string {
	return visible.Cut(strings.Join(strings.Fields(text), " "), maxDescription)
}
