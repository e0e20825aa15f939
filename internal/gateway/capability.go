package gateway

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
)

// A questionKind is something that a server can ask of a client.
type questionKind struct {
	method, capability string
	features           []string // the members of the capability that are passed on
	stem               string   // by which a server's error speaks of it
	allowed            func(*config.Server) bool
}

// Roots have no listChanged: the client's notification would reach none of its upstream sessions.
var questionKinds = []questionKind{
	{wire.MethodElicit, "elicitation", []string{"form", "url"}, "elicit", func(s *config.Server) bool { return s.AllowElicitation }},
	{wire.MethodListRoots, "roots", nil, "roots", func(s *config.Server) bool { return s.AllowRoots }},
	{wire.MethodSample, "sampling", []string{"context", "tools"}, "sampling", func(s *config.Server) bool { return s.AllowSampling }},
}

// kindOfMethod returns nil for a method that is no question.
func kindOfMethod(method string) *questionKind {
	if at := slices.IndexFunc(questionKinds, func(k questionKind) bool { return k.method == method }); at >= 0 {
		return &questionKinds[at]
	}
	return nil
}

// knownCapabilities returns what the gateway acts on of a handshake's capabilities. That is small, and equal for clients that are alike.
func knownCapabilities(declared wire.Object) (known wire.Object) {
	for _, kind := range questionKinds {
		if declared.Get(kind.capability).Kind() != '{' {
			continue
		}
		var features wire.Object
		for _, feature := range kind.features {
			if declared.Object(kind.capability).Get(feature) != nil {
				features = features.With(feature, emptyObject)
			}
		}
		known = known.With(kind.capability, features.JSON())
	}
	if declared.Object("extensions").Get(wire.ExtensionApps) != nil {
		known = withExtension(known, wire.ExtensionApps, emptyObject)
	}
	return known
}

func withExtension(capabilities wire.Object, name string, settings jsontext.Value) wire.Object {
	return capabilities.With("extensions", capabilities.Object("extensions").With(name, settings).JSON())
}

// capabilitiesFor returns the part of the client's capabilities that a server is told of.
func (c *call) capabilitiesFor(server *config.Server, protocol upstream.Protocol) (passed wire.Object) {
	if len(c.Capabilities) == 0 {
		return nil
	}
	for i := range questionKinds {
		kind := &questionKinds[i]
		if declared := c.Capabilities.Get(kind.capability); declared != nil && kind.allowed(server) && c.obstacle(server, protocol) == "" {
			passed = passed.With(kind.capability, declared)
		}
	}
	if !protocol.Revision.Modern() {
		return passed
	}
	extensions := c.Capabilities.Object("extensions")
	if apps := extensions.Get(wire.ExtensionApps); apps != nil && c.Revision.Modern() {
		passed = withExtension(passed, wire.ExtensionApps, apps)
	}
	if tasks := extensions.Get(wire.ExtensionTasks); tasks != nil && c.relaysTasks(protocol) {
		passed = withExtension(passed, wire.ExtensionTasks, tasks)
	}
	return passed
}

// lacks returns what the client would have to declare to be asked this question, or nil (MCP, Elicitation and Sampling: Capabilities).
func (c *call) lacks(kind *questionKind, params wire.Object) jsontext.Value {
	declared, feature := c.Capabilities.Object(kind.capability), ""
	switch {
	case kind.method == wire.MethodElicit && params.Text("mode") == "url":
		feature = "url"
	case kind.method == wire.MethodElicit && declared.Get("url") != nil: // A client that names no mode has forms.
		feature = "form"
	case kind.method == wire.MethodSample && params.Get("tools").Kind() == '[':
		feature = "tools"
	}
	switch {
	case feature != "" && declared.Get(feature) == nil:
		return wire.Object{{Name: feature, Value: emptyObject}}.JSON()
	case c.Capabilities.Get(kind.capability) == nil:
		return emptyObject
	}
	return nil
}

const requiredCapabilities = "requiredCapabilities"

// missingCapabilities returns those that an error says the request lacked.
func missingCapabilities(failure *wire.Error) wire.Object {
	if failure == nil || failure.Code != wire.CodeMissingCapability {
		return nil
	}
	data, _ := wire.ParseObject(failure.Data)
	return data.Object(requiredCapabilities)
}

func requiresTasks(failure *wire.Error) bool {
	return missingCapabilities(failure).Object("extensions").Get(wire.ExtensionTasks) != nil
}

func missingCapability(required wire.Object, format string, args ...any) *wire.Error {
	missing := wire.Errorf(wire.CodeMissingCapability, format, args...)
	missing.Data = wire.Object{{Name: requiredCapabilities, Value: required.JSON()}}.JSON()
	return missing
}

// WithExtensions adds to an endpoint's capabilities those that depend on its servers. MCP Apps refer to tools by their
// original names, so only one server's endpoint offers them. Any other offers tasks without reading a catalog.
func (g *Gateway) WithExtensions(ctx context.Context, r *Request, offered wire.Object) wire.Object {
	hasTasks := r.Server == ""
	if server := r.Snapshot.View.Server(r.Server); server != nil && !server.IsREST() {
		if found, _, _ := g.Catalogs.Get(ctx, server); found != nil {
			capabilities, _ := wire.ParseObject(found.Protocol.Capabilities)
			if apps := capabilities.Object("extensions").Get(wire.ExtensionApps); apps != nil {
				offered = withExtension(offered, wire.ExtensionApps, apps)
			}
			hasTasks = offersTasks(found.Protocol) && (!r.Revision.Modern() || r.relaysTasks(found.Protocol))
		}
	}
	switch {
	case !hasTasks || !r.HasTasks():
		return offered
	case r.Revision.Modern():
		return withExtension(offered, wire.ExtensionTasks, emptyObject)
	}
	return offered.With("tasks", jsontext.Value(`{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}`))
}
