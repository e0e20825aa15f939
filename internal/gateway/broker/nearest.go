package broker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
)

const (
	maxNearest = 5
	maxServers = 20
)

// hasServer reports whether a server exists for the caller, even if it has no tool to list just now.
func hasServer(r *gateway.Request, id string) bool {
	return id == config.Self || r.Access().SeesServer(r.Snapshot.View.Server(id))
}

// unknown explains a server or a tool that the caller does not have. It reads only what the caller
// may see, so the words are the same for a hidden name as for one that does not exist.
func (b *Broker) unknown(ctx context.Context, r *gateway.Request, given arguments) *refusal.Error {
	var entries []gateway.Entry
	var tools []int
	if listing, failure := b.Gateway.Listing(ctx, r, wire.MethodListTools); failure == nil { // The name is wrong even with the store down.
		entries, tools = listing.Entries, nearestTools(r.Snapshot.View, listing, given)
	}
	message := fmt.Sprintf("The server %.64q has no tool %.128q that you can use.", given.Server, given.Tool)
	if !hasServer(r, given.Server) {
		message = fmt.Sprintf("There is no server %.64q that you can use.", given.Server) + adviseServer(given.Server, entries)
	}
	if len(tools) > 0 {
		names := make([]string, len(tools))
		for i, at := range tools {
			names[i] = fmt.Sprintf(`{"server": %s, "tool": %s}`, wire.Quote(entries[at].Server), wire.Quote(entries[at].Name))
		}
		message += " The nearest tools are " + strings.Join(names, ", ") + "."
	}
	return refusal.New(refusal.InvalidArguments, "allowlist", "%s Search with %s.", message, toolList)
}

func adviseServer(wrong string, entries []gateway.Entry) string {
	servers := make([]string, len(entries))
	for i, entry := range entries {
		servers[i] = entry.Server
	}
	servers = slices.Compact(servers)
	switch meant := config.Closest(wrong, servers); {
	case meant != "":
		return fmt.Sprintf(" Did you mean %q?", meant)
	case len(servers) > maxServers:
		return fmt.Sprintf(" You have %s and %d more.", strings.Join(servers[:maxServers], ", "), len(servers)-maxServers)
	case len(servers) > 0:
		return " You have " + strings.Join(servers, ", ") + "."
	}
	return ""
}

// nearestTools returns positions in the listing: the nearest in spelling, and then the best by a search
// for the name's words. Of each kind, those on the server that was named come first.
func nearestTools(view *config.View, listing *gateway.Listing, given arguments) (nearest []int) {
	if given.Tool == "" {
		return nil
	}
	add := func(at int) {
		if len(nearest) < maxNearest && !slices.Contains(nearest, at) {
			nearest = append(nearest, at)
		}
	}
	scopes := []func(int) bool{
		func(at int) bool { return strings.EqualFold(listing.Entries[at].Server, given.Server) },
		func(int) bool { return true },
	}
	for _, within := range scopes {
		var spellings []string
		var owners []int
		for at, entry := range listing.Entries {
			if within(at) {
				spellings, owners = append(spellings, entry.Name, view.PublicName(entry.Server, entry.Name)), append(owners, at, at)
			}
		}
		meant := config.Closest(given.Tool, spellings)
		for i, spelling := range spellings {
			if spelling == meant {
				add(owners[i])
			}
		}
	}
	for _, within := range scopes {
		for _, at := range listing.Search(shorten(given.Tool, queryChars), within) {
			add(at)
		}
	}
	return nearest
}
