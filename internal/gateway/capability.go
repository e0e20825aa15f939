package gateway

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

const requiredCapabilities = "requiredCapabilities"

// capabilities returns the part of the client's capabilities that a server is told of.
func (c *call) capabilities(server *config.Server) jsontext.Value {
	declared := c.meta.Object(wire.MetaCapabilities)
	if len(declared) == 0 {
		return nil
	}
	extensions := onlyUI(declared)
	passed := slices.DeleteFunc(declared, func(m wire.Member) bool { return !c.mayUse(server, m.Name) })
	if extensions != nil {
		passed = passed.With("extensions", extensions)
	}
	return passed.JSON()
}

// mayUse reports whether a server may use one of the client's capabilities.
func (c *call) mayUse(server *config.Server, capability string) bool {
	allowed := map[string]bool{"elicitation": server.AllowElicitation, "sampling": server.AllowSampling, "roots": server.AllowRoots}
	return allowed[capability] && c.Revision.Modern()
}

func (c *call) declares(capability string) bool {
	return c.meta.Object(wire.MetaCapabilities).Get(capability) != nil
}

// withheldAnyOf reports whether a server misses a capability that the client has, and the gateway kept from it.
func (c *call) withheldAnyOf(server *config.Server, data jsontext.Value) bool {
	missing, _ := wire.ParseObject(data)
	return slices.ContainsFunc(missing.Object(requiredCapabilities), func(m wire.Member) bool {
		return c.declares(m.Name) && !c.mayUse(server, m.Name)
	})
}

// checkInputRequests refuses a request that the operator has not allowed, or that the client
// has not declared support for (MCP 2026-07-28, Multi Round-Trip Requests: Server Requirements).
func (c *call) checkInputRequests(p plan, requests wire.Object) error {
	var undeclared wire.Object
	for _, member := range requests {
		request, _ := wire.ParseObject(member.Value)
		method := request.Text("method")
		capability, _, _ := strings.Cut(method, "/")
		if !c.mayUse(p.Server, capability) {
			return inputRefused(p.Server, visible.ClipWithin(c.exit(p).quote(method), maxNameInRecord), "")
		}
		if !c.declares(capability) {
			undeclared = undeclared.With(capability, emptyObject)
		}
	}
	if undeclared == nil {
		return nil
	}
	missing := wire.Errorf(wire.CodeMissingCapability, "The server %s needs a capability that the client did not declare.", p.Server.ID)
	missing.Data = wire.Object{{Name: requiredCapabilities, Value: undeclared.JSON()}}.JSON()
	return missing
}

// inputRefused says that a server asked the client for something that it may not have. said is its own account, or "".
func inputRefused(server *config.Server, asked, said string) error {
	if said != "" {
		said = " The server said: " + visible.ClipWithin(said, maxError)
	}
	return refusal.New(refusal.UpstreamError, "server.allow_input",
		"The server %s asked for %s, which the gateway refused. Elicitation, sampling and roots need the operator's consent, "+
			"and MCP 2026-07-28 on both sides. Use another tool, or tell the user.%s", server.ID, asked, said)
}

// Extensions returns the extensions to advertise for the request's endpoint, or nil.
// MCP Apps refer to tools by their original names, so only one server's endpoint offers them.
func (g *Gateway) Extensions(ctx context.Context, r *Request) jsontext.Value {
	server := r.Snapshot.View.Server(r.Server)
	if server == nil {
		return nil
	}
	found, _, _ := g.Catalogs.Get(ctx, server)
	if found == nil {
		return nil
	}
	offered, _ := wire.ParseObject(found.Protocol.Capabilities)
	return onlyUI(offered)
}

// uiExtension is MCP Apps. It is the only extension that needs nothing of the gateway.
const uiExtension = "io.modelcontextprotocol/ui"

// onlyUI returns the extensions of a peer's capabilities that can be passed on, or nil.
func onlyUI(capabilities wire.Object) jsontext.Value {
	ui := capabilities.Object("extensions").Get(uiExtension)
	if ui == nil {
		return nil
	}
	return wire.Object{{Name: uiExtension, Value: ui}}.JSON()
}
