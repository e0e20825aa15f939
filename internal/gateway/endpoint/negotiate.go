package endpoint

import (
	"cmp"
	"net/http"
	"slices"

	"mcpgate/internal/gateway"
	"mcpgate/internal/mcp/wire"
)

// negotiate settles the request's revision. From 2026-07-28 on, the body states
// it too, and the headers must agree with the body (MCP, Streamable HTTP: Request Metadata).
func negotiate(r *gateway.Request, header http.Header, meta wire.Object) *wire.Error {
	sent, stated := wire.Revision(header.Get(wire.HeaderRevision)), wire.Revision(meta.Text(wire.MetaRevision))
	if stated != "" && stated != sent {
		return wire.HeaderMismatch("MCP-Protocol-Version", "the version in _meta")
	}
	r.Revision = cmp.Or(sent, r.Session.Revision, wire.Revision20250326) // which had no such header
	if r.Method == methodInitialize && stated == "" {
		r.Revision = wire.Revision20251125 // The handshake's own params decide.
	}
	if offered := revisionsFor(r); !slices.Contains(offered, r.Revision) {
		failure := wire.Errorf(wire.CodeUnsupportedRevision, "Unsupported protocol version")
		failure.Data = wire.Object{
			{Name: "supported", Value: wire.MustMarshal(offered)},
			{Name: "requested", Value: wire.Quote(string(sent))},
		}.JSON()
		return failure
	}
	if !r.Revision.Modern() {
		if r.Session.ID != "" {
			r.Capabilities, _ = wire.ParseObject(r.Session.Capabilities)
		}
		return nil
	}

	if stated == "" || meta.Get(wire.MetaCapabilities).Kind() != '{' {
		return wire.Errorf(wire.CodeInvalidParams, "_meta must hold %s and %s", wire.MetaRevision, wire.MetaCapabilities)
	}
	if !mirrors(header, wire.HeaderMethod, r.Method) {
		return wire.HeaderMismatch(wire.HeaderMethod, "the method")
	}
	if field := gateway.NameParam(r.Method); field != "" && !mirrors(header, wire.HeaderName, r.Params.Text(field)) {
		return wire.HeaderMismatch(wire.HeaderName, "params."+field)
	}
	r.Header, r.Capabilities = header, meta.Object(wire.MetaCapabilities)
	if meta.Get(wire.MetaLogLevel) != nil {
		return gateway.CheckLogLevel(meta.Text(wire.MetaLogLevel))
	}
	return nil
}

// revisionsFor returns those that the request's endpoint offers. That of a server which is held to an older
// one offers only those, so that a client falls back to where it can be asked questions.
func revisionsFor(r *gateway.Request) []wire.Revision {
	if server := r.Snapshot.View.Server(r.Server); server != nil && server.Revision.Older() && len(r.Servers()) > 0 {
		return wire.OlderRevisions
	}
	return wire.Revisions
}

func mirrors(header http.Header, name, want string) bool {
	values := header[name]
	if len(values) != 1 {
		return false
	}
	got, ok := wire.DecodeHeader(values[0])
	return ok && got == want
}
