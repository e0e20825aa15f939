package gateway

import (
	"bytes"
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// publish rewrites the URIs in a result that would not lead back to their server.
func (c *call) publish(ctx context.Context, server *config.Server, result wire.Object) wire.Object {
	if c.Server != "" || len(server.AllowResources) == 0 {
		return result
	}
	for _, field := range [...]string{"content", "contents", "messages"} {
		if blocks := result.Get(field); bytes.Contains(blocks, []byte(`"uri"`)) {
			if published, changed := c.publishIn(ctx, server, blocks); changed {
				result = result.With(field, published)
			}
		}
	}
	return result
}

// publishIn visits the places where MCP puts a URI: a link, a resource's
// contents, and either of them inside a block or a message.
func (c *call) publishIn(ctx context.Context, server *config.Server, value jsontext.Value) (_ jsontext.Value, changed bool) {
	if elements, err := wire.ParseArray(value); err == nil {
		for i, element := range elements {
			if published, ok := c.publishIn(ctx, server, element); ok {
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
		if public, _ := c.judge.PublicURI(ctx, server, uri); public != uri {
			return object.With("uri", wire.Quote(public)).JSON(), true
		}
	}
	for _, field := range [...]string{"resource", "content"} {
		if inner := object.Get(field); inner.Kind() == '{' {
			if published, ok := c.publishIn(ctx, server, inner); ok {
				return object.With(field, published).JSON(), true
			}
		}
	}
	return value, false
}
