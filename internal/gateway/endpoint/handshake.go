package endpoint

import (
	"context"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

func (h *Handler) initialize(ctx context.Context, x *exchange) wire.Object {
	revision := wire.Revision(x.Params.Text("protocolVersion"))
	if revision.Modern() || !slices.Contains(wire.ClientRevisions, revision) {
		revision = wire.Revision20251125
	}
	return h.describe(ctx, x).With("protocolVersion", wire.Quote(string(revision))).With("serverInfo", h.info().JSON())
}

func (h *Handler) discover(ctx context.Context, x *exchange) wire.Object {
	meta := wire.Object{{Name: wire.MetaServerInfo, Value: h.info().JSON()}}
	result := h.describe(ctx, x).With("supportedVersions", wire.MustMarshal(wire.ClientRevisions)).With("_meta", meta.JSON())
	return x.Cacheable(result, 0)
}

func (h *Handler) info() wire.Object {
	return wire.Object{{Name: "name", Value: wire.Quote(config.Self)}, {Name: "version", Value: wire.Quote(h.Version)}}
}

// describe states the endpoint's capabilities. No list is said to announce its
// changes, since that needs a held stream.
func (h *Handler) describe(ctx context.Context, x *exchange) wire.Object {
	offered := wire.Object{{Name: "tools", Value: emptyObject}}
	if x.Via != viaBroker {
		offered = offered.With("prompts", emptyObject).With("resources", emptyObject).With("completions", emptyObject)
	}
	if h.Gateway.Streams {
		offered = offered.With("logging", emptyObject)
	}
	if extensions := h.Gateway.Extensions(ctx, &x.Request); extensions != nil {
		offered = offered.With("extensions", extensions)
	}
	result := wire.Object{{Name: "capabilities", Value: offered.JSON()}}
	if instructions := h.Gateway.Instructions(ctx, &x.Request); instructions != "" {
		result = result.With("instructions", wire.Quote(instructions))
	}
	return result
}
