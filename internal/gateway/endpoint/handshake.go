package endpoint

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway"
	"mcpgate/internal/mcp/wire"
)

func (h *Handler) initialize(ctx context.Context, x *exchange) wire.Object {
	if wanted := wire.Revision(x.Params.Text("protocolVersion")); slices.Contains(wire.OlderRevisions, wanted) {
		x.Revision = wanted
	}
	x.Capabilities = x.Params.Object("capabilities")
	if id := h.Gateway.StartClientSession(ctx, &x.Request, x.Revision, x.Capabilities); id != "" {
		x.out.w.Header().Set(wire.HeaderSession, id)
	}
	return h.describe(ctx, x).With("protocolVersion", wire.Quote(string(x.Revision))).With("serverInfo", x.ServerInfo)
}

func (h *Handler) discover(ctx context.Context, x *exchange) wire.Object {
	return x.Cacheable(h.describe(ctx, x).With("supportedVersions", wire.MustMarshal(wire.Revisions)), 0)
}

func (h *Handler) serverInfo() jsontext.Value {
	h.infoOnce.Do(func() {
		h.info = wire.Object{{Name: "name", Value: wire.Quote(config.Self)}, {Name: "version", Value: wire.Quote(h.Version)}}.JSON()
	})
	return h.info
}

// describe states the endpoint's capabilities. No list is said to announce its
// changes, since that needs a held stream.
func (h *Handler) describe(ctx context.Context, x *exchange) wire.Object {
	offered := wire.Object{{Name: "tools", Value: emptyObject}}
	if x.Via != gateway.ViaBroker {
		offered = offered.With("prompts", emptyObject).With("resources", emptyObject).With("completions", emptyObject)
	}
	if h.Gateway.Streams {
		offered = offered.With("logging", emptyObject)
	}
	result := wire.Object{{Name: "capabilities", Value: h.Gateway.WithExtensions(ctx, &x.Request, offered).JSON()}}
	if instructions := h.Gateway.Instructions(ctx, &x.Request); instructions != "" {
		result = result.With("instructions", wire.Quote(instructions))
	}
	return result
}
