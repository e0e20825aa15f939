package gateway

import (
	"fmt"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
)

// isHopError reports whether a server has refused the gateway's own headers or revision. Before 2026-07-28
// these codes were a server's to give, so there they count only from one that has since moved on.
func isHopError(failure *wire.Error, server wire.Revision) bool {
	if server.Modern() {
		return failure.Code == wire.CodeHeaderMismatch || failure.Code == wire.CodeUnsupportedRevision
	}
	data, _ := wire.ParseObject(failure.Data)
	return failure.Code == wire.CodeUnsupportedRevision && data.Get("supported") != nil
}

// translateError returns a server's error with a code that means the same to the client. A reserved
// code that would mean something else there, or nothing, becomes an internal error that names it (MCP 2026-07-28, Overview: Error Codes).
func (c *call) translateError(failure wire.Error, server wire.Revision) *wire.Error {
	const firstReserved, lastReserved = -32768, -32020
	switch code := failure.Code; {
	case c.method.kind == judge.Resource && (code == resourceNotFound(server) || code == wire.CodeResourceNotFound):
		failure.Code = wire.CodeResourceNotFound // The exit gives it the code of the client's revision.
	case !server.Modern() && !c.Revision.Modern(), isStandardCode(code), missingCapabilities(&failure) != nil,
		code == wire.CodeURLElicitation && c.Revision == wire.Revision20251125:
	case code >= firstReserved && code <= lastReserved, code == wire.CodeResourceNotFound && c.Revision.Modern():
		failure.Code, failure.Message = wire.CodeInternal, fmt.Sprintf("%s (the server's code was %d)", failure.Message, code)
	}
	return &failure
}

func isStandardCode(code int64) bool {
	return code == wire.CodeParse || code >= wire.CodeInternal && code <= wire.CodeInvalidRequest
}

// resourceNotFound returns the error code, which MCP 2026-07-28 changed (Resources: Error Handling).
func resourceNotFound(revision wire.Revision) int64 {
	if revision.Modern() {
		return wire.CodeInvalidParams
	}
	return wire.CodeResourceNotFound
}

// neverStarted reports whether an upstream's error says that it did not start the call.
func neverStarted(failure *wire.Error, server wire.Revision) bool {
	return failure != nil && (isStandardCode(failure.Code) && failure.Code != wire.CodeInternal ||
		isHopError(failure, server) || failure.Code == wire.CodeMissingCapability && server.Modern() || requiresTasks(failure))
}
