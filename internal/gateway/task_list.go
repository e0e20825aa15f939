package gateway

import (
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
)

// takesTasks reports whether the client may be given a task of 2025-11-25. The broker's calls end in a result.
func (l lister) takesTasks() bool { return l.Revision == wire.Revision20251125 && !l.isBroker() }

// relaysTasks reports whether a server's tasks reach the client as they are. Otherwise the gateway runs them to their end.
func (l lister) relaysTasks(protocol upstream.Protocol) bool {
	if !l.takesTasks() || protocol.Revision != wire.Revision20251125 {
		return false
	}
	capabilities, _ := wire.ParseObject(protocol.Capabilities)
	return capabilities.Object("tasks").Object("requests").Object("tools").Get("call").Kind() == '{'
}
