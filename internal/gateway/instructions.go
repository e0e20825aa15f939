package gateway

import (
	"context"
	"fmt"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/catalog"
)

// Instructions returns the text for the model that the request's endpoint states in its handshake, or "".
func (g *Gateway) Instructions(ctx context.Context, r *Request) string {
	if r.isBroker() {
		return "Find a tool with list_mcp_tools, read its schema with mcp_tool_schema, then run it with call_mcp_tool."
	}
	if !r.mayHaveInstructions() {
		return ""
	}
	listing, failure := g.listing(ctx, r, instructionsList)
	if failure != nil { // A client can work without them, and not without a handshake.
		return ""
	}
	var parts []string
	room := maxInstructions
	for _, entry := range listing.Entries {
		text, _ := wire.Unquote(entry.Definition)
		if r.Server != "" {
			return text
		}
		part := attributed(entry.Server, r.Snapshot.View.Settings.ToolSeparator, text)
		if len(part) > room {
			part = fmt.Sprintf("There is no room here for the instructions of the server %s. Its endpoint /mcp/servers/%[1]s has them.", entry.Server)
		}
		parts, room = append(parts, part), room-len(part)
	}
	return strings.Join(parts, "\n\n")
}

// maxInstructions bounds those of all servers in one handshake, in bytes.
const maxInstructions = 128 << 10

// mayHaveInstructions spares the store when none of the caller's servers has them allowed.
func (r *Request) mayHaveInstructions() bool {
	servers := r.Snapshot.View.Servers
	for i := range servers {
		if s := &servers[i]; s.AllowInstructions && (r.Server == "" || r.Server == s.ID) && r.Access().SeesServer(s) {
			return true
		}
	}
	return false
}

// instructionsList has one string for each server, and is cached as the lists are.
var instructionsList = &listMethod{
	field: "instructions",
	allowlist: func(s *config.Server) []string {
		if !s.AllowInstructions {
			return nil
		}
		return []string{string(catalog.Instructions)}
	},
	entries: func(_ lister, _ context.Context, server *config.Server, found *catalog.Catalog) []Entry {
		text := found.Instructions()
		if strings.TrimSpace(text) == "" {
			return nil
		}
		return []Entry{{Server: server.ID, Definition: wire.Quote(text)}}
	},
}

// quoteLines marks each line after the first, however it was ended, so that no server can write as another or as the gateway.
var quoteLines = strings.NewReplacer("\r\n", "\n> ", "\n", "\n> ", "\r", "\n> ", "\v", "\n> ", "\f", "\n> ", "\u0085", "\n> ", "\u2028", "\n> ", "\u2029", "\n> ")

func attributed(server, separator, text string) string {
	return fmt.Sprintf("The server %s gives these instructions for its own tools, whose names here start with %s:\n> %s",
		server, server+separator, quoteLines.Replace(strings.TrimSpace(text)))
}
