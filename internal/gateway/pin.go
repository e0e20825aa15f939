package gateway

import (
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
)

func definitionChanged(kind kind, public string) error {
	return refusal.New(refusal.DefinitionChanged, "pin",
		"The definition of %s has changed, and it is withheld until an operator accepts the change. Use another %s, or tell the user.", public, kind)
}

// withPinnedDescription puts a prompt's pinned description in place of the one in its result. It does so whether or
// not a change is known, since a result can have the new text before any discovery has seen it.
func withPinnedDescription(result wire.Object, t target) wire.Object {
	if t.server.AcceptChanges || result.Get("description") == nil {
		return result
	}
	if pinned := t.catalog.PromptDescription(t.name); pinned != nil {
		return result.With("description", pinned)
	}
	return result.Without("description")
}
