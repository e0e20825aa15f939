package identity_test

import (
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

func TestANameThatIsUsedAgainIsAnotherCaller(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		s := &config.Store{Table: base.ConfigTable, Now: base.Clock.Now}
		var live *config.Live
		save := func(agentsTenant string, tenants ...string) {
			doc := &config.Document{}
			for _, id := range tenants {
				doc.Tenants = append(doc.Tenants, config.Tenant{ID: id})
			}
			if agentsTenant != "" {
				doc.Agents = []config.Agent{{ID: "ci@1", Tenant: agentsTenant}}
			}
			assert.Must(s.Save(t.Context(), live, doc, "root", false))
			live = assert.Must(s.Load(t.Context(), nil))
		}
		ids := []string{"acme~1/ci@1~1", "acme~1/ci@1~4", "beta~2/ci@1~5", "acme~1//https://login.example#1", "acme/ci@1"}
		want := func(current ...bool) {
			t.Helper()
			for i, id := range ids {
				if identity.Current(live.View, id) != current[i] {
					t.Errorf("at version %d, Current(%s) is not %t", live.Version, id, current[i])
				}
			}
		}
		save("acme", "acme")
		save("acme", "acme", "beta")
		want(true, false, false, true, false)
		save("", "acme", "beta")
		want(false, false, false, true, false)
		save("acme", "acme", "beta")
		want(false, true, false, true, false)
		save("beta", "beta")
		save("beta", "acme", "beta")
		want(false, false, true, false, false)
		live.View = config.NewView(&config.Document{Tenants: live.Document.Tenants, Agents: []config.Agent{{ID: "ci@1", Tenant: "acme"}}})
		want(false, false, false, false, true)
	})
}
