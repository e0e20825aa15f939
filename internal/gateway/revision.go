package gateway

import (
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/wire"
)

// Complete gives a result what MCP 2026-07-28 asks of all: a resultType (Base Protocol: Result Responses),
// and the name of who answers, which is the gateway.
func (r *Request) Complete(result wire.Object) wire.Object {
	if !r.Revision.Modern() {
		return result
	}
	if result.Get("resultType") == nil {
		result = result.With("resultType", quotedComplete)
	}
	return content.WithMeta(result, wire.MetaServerInfo, r.ServerInfo)
}

// Cacheable is Complete for results that must say how they may be cached (Caching: Cacheable Results).
// Every answer depends on who asked, so none may be shared.
func (r *Request) Cacheable(result wire.Object, ttlMS int64) wire.Object {
	if !r.Revision.Modern() {
		return result
	}
	if result.Get("ttlMs") == nil {
		result = result.With("ttlMs", wire.Int(ttlMS))
	}
	return r.Complete(result).With("cacheScope", scopePrivate)
}

var (
	quotedComplete = wire.Quote(resultComplete)
	scopePrivate   = jsontext.Value(`"private"`)
)

// downgrade restates a result of 2026-07-28 for a client of an earlier revision.
func downgrade(result wire.Object) wire.Object {
	result = content.WithoutMeta(result.Without("resultType", "ttlMs", "cacheScope"), wire.MetaServerInfo)
	// Those allow only an object as structured content. Other values go as text.
	if structured := result.Get("structuredContent"); structured != nil && structured.Kind() != '{' {
		result = result.Without("structuredContent")
		if blocks, _ := wire.ParseArray(result.Get("content")); len(blocks) == 0 {
			result = result.With("content", wire.Array([]jsontext.Value{content.TextBlock(string(structured))}))
		}
	}
	return result
}
