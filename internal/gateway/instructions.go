package gateway

import "context"

// Instructions returns the text for the model that the request's endpoint states in its handshake, or "".
func (g *Gateway) Instructions(_ context.Context, r *Request) string {
	if r.Via == "broker" {
		return "Find a tool with list_mcp_tools, read its schema with mcp_tool_schema, then run it with call_mcp_tool."
	}
	return ""
}
