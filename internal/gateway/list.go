package gateway

import (
	"bytes"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/policy/sandbox"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/upstream/catalog"
)

// List serves the four list methods from the stored catalogs. It never asks an upstream.
// The result's first member has no value: the page is to be written in its place.
func (g *Gateway) List(ctx context.Context, r *Request) (wire.Object, *ListPage, *wire.Error) {
	listing, failure := g.Listing(ctx, r, r.Method)
	if failure != nil {
		return nil, nil, failure
	}
	start, ok := listing.startOf(r.Params.Text("cursor"))
	if !ok {
		return nil, nil, badCursor()
	}
	if err := g.markListing(ctx, r, listing); err != nil {
		return nil, nil, g.unavailable(err)
	}
	result := wire.Object{{Name: listMethods[r.Method].field}}
	page, next := listing.pageFrom(start)
	if next != "" {
		result = result.With("nextCursor", wire.Quote(next))
	}
	return r.Cacheable(result, cache.Fresh.Milliseconds()), page, nil
}

// MCP, Pagination: Error Handling
func badCursor() *wire.Error {
	return wire.Errorf(wire.CodeInvalidParams, "The cursor is not valid. List again from the start.")
}

// Listing returns all that a list method would show the request.
func (g *Gateway) Listing(ctx context.Context, r *Request, method string) (*Listing, *wire.Error) {
	return g.listing(ctx, r, listMethods[method])
}

func (g *Gateway) listing(ctx context.Context, r *Request, method *listMethod) (*Listing, *wire.Error) {
	heads, _, err := g.Catalogs.Heads(ctx)
	if err != nil {
		return nil, g.unavailable(err)
	}
	l := lister{r, g.judge(r), g.Catalogs, method, heads}
	key := listKey{method: method.field, access: l.judge.Access.Key(), server: r.Server, modern: r.Revision.Modern(), apps: l.mayHaveApps(), tasks: r.Revision.Modern() && r.HasTasks()}
	if l.method.byRun && l.hasRunDirectories() {
		key.run = r.Run
	}
	listing, err := g.lists.get(r.Snapshot.View, heads, key, func() (*Listing, error) { return l.build(context.WithoutCancel(ctx)) })
	if err != nil {
		return nil, g.unavailable(err)
	}
	return listing, nil
}

// A lister builds one Listing.
type lister struct {
	*Request
	judge    judge.Judge
	catalogs *catalog.Cache
	method   *listMethod
	heads    *catalog.Heads
}

const catalogsAtOnce = 16

func (l lister) build(ctx context.Context) (*Listing, error) {
	servers := l.servers()
	sections := make([]section, len(servers))
	var group errgroup.Group
	group.SetLimit(catalogsAtOnce)
	for i, server := range servers {
		group.Go(func() error {
			found, err := l.catalogs.Load(ctx, l.heads, server)
			if err == nil && found != nil && found.Withdrawn(server) == "" {
				sections[i] = newSection(l.method.entries(l, ctx, server, found), found)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	listing := newListing(sections)
	if l.method.builtins != nil {
		listing.add(newSection(l.method.builtins(l, listing.Entries), nil))
	}
	return listing, nil
}

// servers returns the servers that may add to the list, so that no other's catalog is loaded.
func (l lister) servers() []*config.Server {
	return slices.DeleteFunc(l.judge.Servers(), func(s *config.Server) bool { return len(l.method.allowlist(s)) == 0 })
}

func (l lister) hasRunDirectories() bool {
	servers := l.Snapshot.View.Servers
	for i := range servers {
		if sandbox.NeedsRun(&servers[i]) && len(servers[i].AllowResources) > 0 {
			return true
		}
	}
	return false
}

// mayHaveApps is false of a client that would show its model the tools that are only for an MCP App.
func (l lister) mayHaveApps() bool {
	return !l.isBroker() && (l.Capabilities == nil || l.Capabilities.Object("extensions").Get(wire.ExtensionApps) != nil)
}

func (l lister) tools(_ context.Context, server *config.Server, found *catalog.Catalog) []Entry {
	entries := make([]Entry, 0, len(server.AllowTools))
	apps, tasks := l.mayHaveApps(), l.Revision.Modern() && l.relaysTasks(found.Protocol)
	for _, tool := range found.Tools() {
		if l.judge.Lists(server, tool) && (apps || !tool.AppOnly) {
			entries = append(entries, l.toolEntry(server, tool, tasks))
		}
	}
	return entries
}

func (l lister) prompts(_ context.Context, server *config.Server, found *catalog.Catalog) (entries []Entry) {
	for _, prompt := range found.Prompts {
		if l.judge.Access.SeesPrompt(server, prompt.Name) {
			entries = append(entries, renamed(server, prompt, "name", l.judge.ServedName(server.ID, prompt.Name)))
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

// withPublicURIs lists resources under the URIs that lead the caller to them. Those in its sandbox get their logical ones.
func (l lister) withPublicURIs(ctx context.Context, server *config.Server, resources []catalog.Entry, field string) (entries []Entry) {
	paths := l.judge.Sandbox(server)
	for _, resource := range resources {
		logical, _ := wire.Unquote(paths.Outward(wire.Quote(resource.Name)))
		if logical != resource.Name {
			if public, ok := l.judge.PublicURI(ctx, server, logical); ok {
				resource.Definition = paths.Outward(resource.Definition)
				entries = append(entries, renamed(server, resource, field, public))
				continue
			}
		}
		if public, ok := l.judge.PublicURI(ctx, server, resource.Name); ok && (field != "uri" || !sandbox.Shadows(server, resource.Name)) {
			entries = append(entries, renamed(server, resource, field, public))
		}
	}
	return entries
}

func (l lister) toolEntry(server *config.Server, tool *catalog.Served, needsTasks bool) Entry {
	definition := tool.Presented(server)
	if tool.TaskSupport() == catalog.TaskRequired && !needsTasks { // The gateway runs it to its end for any other client.
		definition = definition.With("execution", definition.Object("execution").With("taskSupport", wire.Quote(catalog.TaskOptional)).JSON())
	}
	// Before 2026-07-28 an output schema must be of an object, and some clients reject the whole list otherwise.
	if !l.Revision.Modern() && definition.Object("outputSchema").Text("type") != "object" {
		definition = definition.Without("outputSchema")
	}
	effect, need := l.judge.Access.Preview(server, tool.Name, tool.Annotations)
	entry := Entry{Server: server.ID, Name: tool.Name, Definition: definition.JSON(), Effect: effect, Approval: need}
	if entry.stored = bytes.Equal(entry.Definition, tool.Definition); entry.stored {
		entry.Definition = tool.Definition
	}
	if public := l.judge.ServedName(server.ID, tool.Name); public != tool.Name {
		at := slices.IndexFunc(definition, func(m wire.Member) bool { return m.Name == "name" }) // Without one it would be withheld.
		entry.nameEnd = len(definition[:at+1].JSON()) - len("}")
		entry.nameStart, entry.servedName = entry.nameEnd-len(definition[at].Value), wire.Quote(public)
	}
	return entry
}

func renamed(server *config.Server, entry catalog.Entry, field, public string) Entry {
	definition := entry.Definition
	if public != entry.Name {
		object, _ := wire.ParseObject(definition)
		definition = object.With(field, wire.Quote(public)).JSON()
	}
	return Entry{Server: server.ID, Name: entry.Name, Definition: definition, untrusted: server.Untrusted && entry.Unreviewed}
}
