package gateway_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// loseReply has the next write to a kind of partition be made, and reported as failed.
func loseReply(g *gatetest.Gate, prefix string) {
	var lost atomic.Bool
	g.StateTable.Lose(func(op storetest.Op, key store.Key) error {
		if op.Writes() && strings.HasPrefix(key.Partition, prefix) && !lost.Swap(true) {
			return storetest.ErrDown
		}
		return nil
	})
}

func TestACallGivesBackClaimsWhoseRepliesWereLost(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		s := asking(t, "elicitation/create", 1)
		client := gatetest.Setup{Server: asks}.Apply(g, s).Modern(canDoAll)
		g.Decide(client.Call("notes__delete", "").Refusal().Text("approval"), true, "")

		loseReply(g, "approval#request")
		client.Call("notes__delete", "").Want(t, "audit_unavailable")
		first := client.Call("notes__delete", "").Want(t, "input_required")

		loseReply(g, "round#")
		retry(client, "notes__delete", "{}", first).Want(t, "audit_unavailable")
		retry(client, "notes__delete", "{}", first).Want(t, "ok")
		gatetest.WantCalls(t, s, 2)
	})
}

func TestAWorkflowGivesBackClaimsWhoseRepliesWereLost(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		s := gatetest.Notes(t, upstreamtest.Stateless)
		client := gatetest.Setup{Agent: "skills: [s]", Rest: `
skills: [{id: s, tools: [mcpgate__w, notes__put], overrides: {mcpgate__w: {require_approval: true}}}]
workflows: [{id: w, steps: [{id: only, tool: notes__put}]}]`}.Apply(g, s)
		g.Decide(client.Call("mcpgate__w", "").Refusal().Text("approval"), true, "")
		for _, claim := range []string{"execution#exe", "execution#index", "approval#request"} {
			loseReply(g, claim)
			client.Call("mcpgate__w", "").Want(t, "audit_unavailable")
		}
		client.Call("mcpgate__w", "").Want(t, "ok")
		gatetest.WantCalls(t, s, 1)
	})
}
