package gateway

import "mcpgate/internal/mcp/wire"

// withPinnedDescription keeps a prompt's result from carrying the new text while that waits for review.
// At other times the result's description is the server's to choose, like its messages.
func withPinnedDescription(result wire.Object, t target) wire.Object {
	pinned, reworded := t.Catalog.RewordedPrompt(t.Name)
	switch {
	case !reworded || result.Get("description") == nil:
		return result
	case pinned == nil:
		return result.Without("description")
	}
	return result.With("description", pinned)
}
