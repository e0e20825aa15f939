package gateway

import (
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
)

// checkSuspension refuses a suspended person, and the keys of the agents that they own. The operator's reason is not for them.
func checkSuspension(view *config.View, caller identity.Caller) error {
	switch {
	case caller.Suspension(view) == nil:
		return nil
	case caller.Subject == "":
		return refusal.New(refusal.Suspended, "agent.owner", "An operator has suspended this agent's owner. Nothing was sent. Do not try again; tell the user.")
	}
	return refusal.New(refusal.Suspended, "person", "An operator has suspended this account. Nothing was sent. Signing in again will not help; tell the user.")
}
