package approval

import (
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
	"mcpgate/internal/test/assert"
)

func TestWhatIsUndecidedIsNotCovered(t *testing.T) {
	view := config.NewView(&config.Document{
		Servers: []config.Server{{ID: "notes", Enabled: true, AllowTools: []string{"delete"}}},
		Tenants: []config.Tenant{{ID: "acme", AllowServers: []string{"notes"}, ConfirmOwnCalls: true, AfterUntrusted: config.ContainRequireApproval}},
		Rules:   []config.Rule{{ID: "big", Action: config.RuleRequireApproval, Cedar: `forbid (principal, action, resource) when { context.arguments.n > 1 };`}},
	})
	covered := func(mark policy.Mark, unknown policy.Unknown) [2]bool {
		access := policy.New(view).For(identity.Caller{Tenant: "acme"}, policy.Restriction{}).WithMark(mark)
		d := access.Decide(policy.Call{Server: view.Server("notes"), Tool: "delete", Arguments: []byte(`{"n":1}`), Unknown: unknown})
		call := Call{HeldBy: d.HeldBy()}
		return [2]bool{ConfirmationCovers(view, "acme", call.HeldBy), call.scopes() != scopes{}}
	}
	assert.Equal(t, covered(policy.Unmarked, nil), [2]bool{true, true})
	assert.Equal(t, covered(policy.UnknownMark, nil), [2]bool{})
	assert.Equal(t, covered(policy.Unmarked, policy.AllUnknown), [2]bool{})
}
