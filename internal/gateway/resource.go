package gateway

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/builtin"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/upstream/catalog"
)

// qualifiedPrefix starts mcpgate://servers/<id>/<uri>, which stands for a URI that two servers claim.
const qualifiedPrefix = builtin.Scheme + "servers/"

// A router decides which of a caller's servers a resource URI belongs to.
type router struct {
	*Request
	access   policy.Access
	catalogs *catalog.Cache
}

func (c *call) router() router { return router{c.Request, c.access, c.gateway.Catalogs} }

// route returns the server that a client's URI leads to, and the URI as that
// server knows it. The server is nil if there is none, or more than one.
func (r router) route(ctx context.Context, public string) (*config.Server, string, error) {
	view := r.Snapshot.View
	id, uri := r.Server, public
	if rest, ok := strings.CutPrefix(public, qualifiedPrefix); ok && id == "" {
		id, uri, _ = strings.Cut(rest, "/")
	}
	if id != "" {
		if server := view.Server(id); server != nil && r.access.SeesResource(server, uri) {
			return server, uri, nil
		}
		return nil, uri, nil
	}

	var allowed []*config.Server
	for i := range view.Servers {
		if server := &view.Servers[i]; r.access.SeesResource(server, uri) {
			allowed = append(allowed, server)
		}
	}
	if len(allowed) == 1 {
		return allowed[0], uri, nil
	}
	server, err := r.strongestClaim(ctx, allowed, uri)
	return server, uri, err
}

// strongestClaim settles overlapping allowlists by what the servers advertise.
func (r router) strongestClaim(ctx context.Context, servers []*config.Server, uri string) (winner *config.Server, err error) {
	best := unclaimed
	for _, server := range servers {
		found, _, err := r.catalogs.Get(ctx, server)
		if err != nil {
			return nil, err
		}
		if claim := claimOn(found, uri); claim > best {
			winner, best = server, claim
		} else if claim == best {
			winner = nil
		}
	}
	return winner, nil
}

type resourceClaim int

const (
	unclaimed resourceClaim = iota
	fitsTemplate
	advertised
)

func claimOn(found *catalog.Catalog, uri string) resourceClaim {
	named := func(e catalog.Entry) bool { return e.Name == uri }
	fits := func(e catalog.Entry) bool {
		literal, _, _ := strings.Cut(e.Name, "{")
		return strings.HasPrefix(uri, literal)
	}
	switch {
	case found == nil:
		return unclaimed
	case slices.ContainsFunc(found.Resources, named):
		return advertised
	case slices.ContainsFunc(found.Templates, fits):
		return fitsTemplate
	}
	return unclaimed
}

// publicURI returns the URI by which the client can read one of a server's resources.
func (r router) publicURI(ctx context.Context, server *config.Server, uri string) string {
	if r.Server != "" || !r.access.SeesResource(server, uri) {
		return uri
	}
	if owner, _, _ := r.route(ctx, uri); owner == server && !strings.HasPrefix(uri, builtin.Scheme) {
		return uri
	}
	return qualifiedPrefix + server.ID + "/" + uri
}

// publish rewrites the URIs in a result that would not lead back to their server.
func (r router) publish(ctx context.Context, server *config.Server, result wire.Object) wire.Object {
	if r.Server != "" || len(server.AllowResources) == 0 {
		return result
	}
	for _, field := range [...]string{"content", "contents", "messages"} {
		if blocks := result.Get(field); bytes.Contains(blocks, []byte(`"uri"`)) {
			if published, changed := r.publishIn(ctx, server, blocks); changed {
				result = result.With(field, published)
			}
		}
	}
	return result
}

// publishIn visits the places where MCP puts a URI: a link, a resource's
// contents, and either of them inside a block or a message.
func (r router) publishIn(ctx context.Context, server *config.Server, value jsontext.Value) (_ jsontext.Value, changed bool) {
	if elements, err := wire.ParseArray(value); err == nil {
		for i, element := range elements {
			if published, ok := r.publishIn(ctx, server, element); ok {
				elements[i], changed = published, true
			}
		}
		if changed {
			value = wire.Array(elements)
		}
		return value, changed
	}
	object, _ := wire.ParseObject(value)
	if uri := object.Text("uri"); uri != "" {
		if public := r.publicURI(ctx, server, uri); public != uri {
			return object.With("uri", wire.Quote(public)).JSON(), true
		}
	}
	for _, field := range [...]string{"resource", "content"} {
		if inner := object.Get(field); inner.Kind() == '{' {
			if published, ok := r.publishIn(ctx, server, inner); ok {
				return object.With(field, published).JSON(), true
			}
		}
	}
	return value, false
}
