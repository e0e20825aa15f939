package upstream

import (
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// A Protocol is the result of detection: a server's transport and revision, and what it says of itself.
type Protocol struct {
	Transport    config.Transport `json:"transport"`
	Revision     wire.Revision    `json:"revision"`
	Stateful     bool             `json:"stateful,omitzero"` // it issues session ids over streamable HTTP
	Capabilities jsontext.Value   `json:"capabilities,omitzero"`
	Info         jsontext.Value   `json:"info,omitzero"`
	Instructions string           `json:"instructions,omitzero"`

	// Requested is the revision that the server's entry named.
	Requested config.Revision `json:"requested,omitzero"`
	// Strict is set for a server that refuses a handshake with capabilities that it does not know.
	Strict Strictness `json:"strict,omitzero"`
	// Older is how a 2026-07-28 server serves older clients, if it gives them sessions. It is sought only
	// for an entry that has a use for those.
	Older *Protocol `json:"older,omitzero"`
}

// A Strictness says what a server's handshakes must leave out.
type Strictness string

const (
	noFeatures     Strictness = "no-features" // extensions, and the members of each capability
	noCapabilities Strictness = "no-capabilities"
)

// declarable returns what of a client's capabilities a session with the server can declare.
func (p Protocol) declarable(capabilities wire.Object) (declared wire.Object) {
	switch {
	case len(capabilities) == 0 || !p.TakesCapabilities():
		return nil
	case p.Strict == "":
		return capabilities
	}
	for _, capability := range capabilities {
		declared = declared.With(capability.Name, jsontext.Value("{}"))
	}
	return declared
}

// Advertises reports whether the upstream has a capability, such as "prompts".
func (p Protocol) Advertises(capability string) bool {
	capabilities, _ := wire.ParseObject(p.Capabilities)
	kind := capabilities.Get(capability).Kind()
	return kind == '{' || kind == 't'
}

// TakesCapabilities is false of a server that is never told what a client can answer.
func (p Protocol) TakesCapabilities() bool {
	return p.Strict != noCapabilities && !p.needsHeldStream() && p.Transport != config.TransportREST
}

// HasTasks reports whether the upstream can run a tool as a task, in the way of its revision.
func (p Protocol) HasTasks() bool {
	capabilities, _ := wire.ParseObject(p.Capabilities)
	if p.Revision.Modern() {
		return capabilities.Object("extensions").Get(wire.ExtensionTasks) != nil
	}
	return capabilities.Object("tasks").Object("requests").Object("tools").Get("call") != nil
}

// For returns the protocol in which to reach the server for a client of that revision. A server that speaks both
// eras may keep state, or ask questions, in only one of them, so the client gets what it would get directly.
func (p Protocol) For(server *config.Server, client wire.Revision) Protocol {
	if p.Older != nil && !client.Modern() && wantsBothEras(server) {
		return *p.Older
	}
	return p
}

func wantsBothEras(server *config.Server) bool {
	return server.Revision == "" && (server.Session == config.SessionClient || server.AllowsQuestions())
}

// Outdated reports whether a discovery must detect the protocol anew, because the entry relies on
// something that only a handshake shows.
func (p Protocol) Outdated(server *config.Server) bool {
	return p.Requested != server.Revision || server.AllowInstructions || p.Revision.Modern() && wantsBothEras(server)
}

// setFromResult copies in the result of initialize or server/discover.
func (p *Protocol) setFromResult(revision wire.Revision, result wire.Object, info jsontext.Value) {
	p.Revision, p.Instructions = revision, result.Text("instructions")
	p.Capabilities, p.Info = result.Get("capabilities").Clone(), info.Clone()
}
