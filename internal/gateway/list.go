package gateway

import (
	"context"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/builtin"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/upstream/catalog"
)

// List serves the four list methods from the stored catalogs. It never asks an upstream.
func (g *Gateway) List(ctx context.Context, r *Request) (wire.Object, *wire.Error) {
	listing, failure := g.Listing(ctx, r, r.Method)
	if failure != nil {
		return nil, failure
	}
	page := 0
	if cursor := r.Params.Text("cursor"); cursor != "" {
		var err error
		if page, err = strconv.Atoi(cursor); err != nil || page < 0 || page >= len(listing.pages) {
			// MCP, Pagination: Error Handling
			return nil, wire.Errorf(wire.CodeInvalidParams, "The cursor is not valid. List again from the start.")
		}
	}
	result := wire.Object{{Name: listMethods[r.Method].field, Value: listing.pages[page]}}
	if page+1 < len(listing.pages) {
		result = result.With("nextCursor", wire.Quote(strconv.Itoa(page+1)))
	}
	return r.Cacheable(result, cache.Fresh.Milliseconds()), nil
}

// Listing returns all that a list method would show the request.
func (g *Gateway) Listing(ctx context.Context, r *Request, method string) (*Listing, *wire.Error) {
	heads, _, err := g.Catalogs.Heads(ctx)
	if err != nil {
		return nil, g.unavailable(err)
	}
	l := lister{router{r, r.Access(), g.Catalogs}, listMethods[method], heads}
	key := listKey{method: method, access: l.access.Key(), server: r.Server, modern: r.Revision.Modern()}
	listing, err := g.lists.get(r.Snapshot.View, heads, key, func() (*Listing, error) { return l.build(context.WithoutCancel(ctx)) })
	if err != nil {
		return nil, g.unavailable(err)
	}
	return listing, nil
}

// A lister builds one Listing.
type lister struct {
	router
	method *listMethod
	heads  *catalog.Heads
}

const catalogsAtOnce = 16

func (l lister) build(ctx context.Context) (*Listing, error) {
	servers := l.servers()
	byServer := make([][]Entry, len(servers))
	var group errgroup.Group
	group.SetLimit(catalogsAtOnce)
	for i, server := range servers {
		group.Go(func() error {
			found, err := l.catalogs.Load(ctx, l.heads, server)
			if err == nil && found != nil && found.Withdrawn(server) == "" {
				byServer[i] = l.method.entries(l, ctx, server, found)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	entries := slices.Concat(byServer...)
	if l.method.builtins != nil {
		entries = append(entries, l.method.builtins(l, entries)...)
	}
	return newListing(entries), nil
}

// servers returns the servers that may add to the list, so that no other's catalog is loaded.
func (l lister) servers() []*config.Server {
	return slices.DeleteFunc(l.Servers(), func(s *config.Server) bool { return len(l.method.allowlist(s)) == 0 })
}

// Servers returns the servers of which the request may use something.
func (r *Request) Servers() []*config.Server {
	access, view := r.Access(), r.Snapshot.View
	var servers []*config.Server
	for i := range view.Servers {
		if server := &view.Servers[i]; r.reaches(server.ID) && access.SeesServer(server) {
			servers = append(servers, server)
		}
	}
	return servers
}

func (l lister) tools(_ context.Context, server *config.Server, found *catalog.Catalog) (entries []Entry) {
	for _, tool := range found.Tools() {
		// Under its original name, an upstream's tool must not pass for the gateway's.
		_, reserved := builtin.Name(l.Snapshot.View, tool.Name)
		if !tool.Withheld() && l.access.Lists(server, tool.Name) && (!reserved || l.Server == "") {
			entries = append(entries, l.toolEntry(server, tool))
		}
	}
	return entries
}

func (l lister) prompts(_ context.Context, server *config.Server, found *catalog.Catalog) (entries []Entry) {
	for _, prompt := range found.Prompts {
		if l.access.SeesPrompt(server, prompt.Name) {
			entries = append(entries, renamed(server, prompt, "name", l.servedName(server.ID, prompt.Name)))
		}
	}
	return entries
}

func (l lister) resources(ctx context.Context, server *config.Server, found *catalog.Catalog) []Entry {
	return l.withPublicURIs(ctx, server, found.Resources, "uri")
}

func (l lister) templates(ctx context.Context, server *config.Server, found *catalog.Catalog) []Entry {
	return l.withPublicURIs(ctx, server, found.Templates, "uriTemplate")
}

func (l lister) withPublicURIs(ctx context.Context, server *config.Server, resources []catalog.Entry, field string) (entries []Entry) {
	for _, resource := range resources {
		if l.access.SeesResource(server, resource.Name) {
			entries = append(entries, renamed(server, resource, field, l.publicURI(ctx, server, resource.Name)))
		}
	}
	return entries
}

func (l lister) toolEntry(server *config.Server, tool *catalog.Served) Entry {
	definition, _ := wire.ParseObject(tool.Definition)
	if public := l.servedName(server.ID, tool.Name); public != tool.Name {
		definition = definition.With("name", wire.Quote(public))
	}
	// Before 2026-07-28 an output schema must be of an object, and some clients reject the whole list otherwise.
	if !l.Revision.Modern() && definition.Object("outputSchema").Text("type") != "object" {
		definition = definition.Without("outputSchema")
	}
	effect, need := l.access.Preview(server, tool.Name, tool.Annotations)
	return Entry{Server: server.ID, Name: tool.Name, Definition: definition.JSON(), Effect: effect, Approval: need}
}

func renamed(server *config.Server, entry catalog.Entry, field, public string) Entry {
	definition := entry.Definition
	if public != entry.Name {
		object, _ := wire.ParseObject(definition)
		definition = object.With(field, wire.Quote(public)).JSON()
	}
	return Entry{Server: server.ID, Name: entry.Name, Definition: definition}
}
