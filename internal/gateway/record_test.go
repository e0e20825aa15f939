package gateway_test

import (
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// wantApprovers checks the intent and the outcome of each call that was sent, by its tool.
func wantApprovers(t *testing.T, g *gatetest.Gate, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, row := range g.Records() {
		for _, record := range assert.Must(g.Audit.Call(t.Context(), row.Call)) {
			if row.Sent {
				got[record.Tool] = record.ApprovedBy
				assert.Equal(t, record.ApprovedBy, want[record.Tool], record.Tool)
			}
		}
	}
	assert.Equal(t, got, want)
}

func TestTheRecordsOfEveryRoundNameTheApprover(t *testing.T) {
	t.Parallel()
	g := gatetest.New(t)
	client := gatetest.Setup{Server: asks}.Apply(g, asking(t, "elicitation/create", 1)).Modern(canDoAll)
	g.Decide(client.Call("notes__delete", "").Want(t, "approval_required").Refusal().Text("approval"), true, "")
	retry(client, "notes__delete", "{}", client.Call("notes__delete", "").Want(t, "input_required")).Want(t, "ok")
	wantApprovers(t, g, map[string]string{"notes__delete": "tester"})
}

func TestAWorkflowsStepsNameTheirApprover(t *testing.T) {
	t.Parallel()
	g, _, client := gatetest.Setup{Agent: "skills: [tidy]", Rest: `
skills:
  - {id: tidy, tools: [mcpgate__move, notes__get, notes__put, notes__delete], overrides: {mcpgate__move: {require_approval: true}}}
workflows:
  - {id: move, steps: [{id: a, tool: notes__get}, {id: b, tool: notes__delete}, {id: c, tool: notes__put}]}
`}.Start(t)
	ask := func() string {
		return client.Call("mcpgate__move", "").Want(t, "approval_required").Refusal().Text("approval")
	}
	g.Decide(ask(), true, "")
	second := gatetest.Operator
	second.Name = "second"
	assert.Must(g.Gateway.Approvals.Decide(t.Context(), ask(), second, true, "", assert.Must(g.Config.Load(t.Context(), nil)).View))
	client.Call("mcpgate__move", "").Want(t, "ok")
	wantApprovers(t, g, map[string]string{"mcpgate__move": "tester", "notes__get": "tester", "notes__delete": "second", "notes__put": "tester"})
}

func TestCallsWhileSwitchedOffAreNoErrorsOfTheServer(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		client := gatetest.Setup{}.Apply(g, gatetest.Notes(t, upstreamtest.Stateless))
		assert.Must(g.Admin.SetSwitch(t.Context(), gatetest.Operator, admin.SwitchInput{Off: new(true)}))
		client.Call("notes__get", "").Want(t, "server_unavailable")
		g.Settle()
		for range 2 { // unsealed, then sealed
			rollups := assert.Must(g.Admin.Rollups(t.Context(), gatetest.Operator, admin.RollupQuery{Detail: true}))
			assert.Equal(t, rollups.Sum().Servers["notes"], audit.Stats{Calls: 1, Refusals: 1})
			assert.Equal(t, assert.Must(g.Sealer.Tools(t.Context(), "notes"))["get"].LastError, audit.Use{})
			g.Clock.Advance(time.Hour)
			assert.Must(g.Seal(t.Context()))
		}
	})
}

func TestAFaultOfTheGatewaysStoreIsNoErrorOfTheServer(t *testing.T) {
	t.Parallel()
	g := gatetest.New(t)
	client := gatetest.Setup{}.Apply(g, gatetest.Notes(t, upstreamtest.Stateful))
	g.StateTable.Fail(func(_ storetest.Op, key store.Key) error {
		if strings.HasPrefix(key.Partition, "session") {
			return storetest.ErrDown
		}
		return nil
	})
	record := g.Recorded(func() { client.Call("notes__put", "") })
	assert.Equal(t, audit.StatsOf(&record), audit.Stats{Calls: 1, Refusals: 1, Faults: 1}, record.Outcome, record.Rule)
}
