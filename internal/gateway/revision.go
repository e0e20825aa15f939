package gateway

import (
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/wire"
)

// Complete gives a finished result the resultType that MCP 2026-07-28 requires (Base Protocol: Result Responses).
func (r *Request) Complete(result wire.Object) wire.Object {
	if r.Revision.Modern() && result.Get("resultType") == nil {
		return result.With("resultType", resultComplete)
	}
	return result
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
	resultComplete = jsontext.Value(`"complete"`)
	scopePrivate   = jsontext.Value(`"private"`)
)

// downgrade restates a result of 2026-07-28 for a client of an earlier revision.
func downgrade(result wire.Object) wire.Object {
	result = result.Without("resultType", "ttlMs", "cacheScope")
	// Those allow only an object as structured content. Other values go as text.
	if structured := result.Get("structuredContent"); structured != nil && structured.Kind() != '{' {
		result = result.Without("structuredContent")
		if blocks, _ := wire.ParseArray(result.Get("content")); len(blocks) == 0 {
			result = result.With("content", wire.Array([]jsontext.Value{content.TextBlock(string(structured))}))
		}
	}
	return result
}

// resourceNotFound returns the error code, which MCP 2026-07-28 changed (Resources: Error Handling).
func resourceNotFound(revision wire.Revision) int64 {
	if revision.Modern() {
		return wire.CodeInvalidParams
	}
	return wire.CodeResourceNotFound
}
