package upgrade

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/admin"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// The first set has the workflow tidy, paused at an approved step. The other states are made from that item.
func TestAReleasesWorkflowGoesOn(t *testing.T) {
	const tidy, input = "mcpgate__tidy", `{"name":"paused"}`
	first := readSet(t, slices.Min(setPaths(t)))
	at := slices.IndexFunc(first.items, func(i item) bool { return strings.HasPrefix(i.Partition, inherited) })
	paused := assert.OK(wire.ParseObject(first.items[at].JSON))(t)
	open := func(t *testing.T, changes string) (*routedGate, gatetest.Client) {
		s, progress := set{first.facts, slices.Clone(first.items)}, paused
		for _, member := range assert.OK(wire.ParseObject(jsontext.Value(changes)))(t) {
			progress = progress.With(member.Name, member.Value)
		}
		s.items[at].JSON = progress.JSON()
		clock := clockAt(s.Time)
		g := newRoutedGate(t, s.onSQLite(t, filepath.Join(t.TempDir(), "mcpgate.db"), clock.Now), clock)
		bot := gatetest.NewClient(t, g.URL, s.Key)
		bot.Call("notes__get", "").Want(t, "ok") // The upstream rejects the stored session once.
		g.notes.Reset()
		return g, bot
	}

	t.Run("paused", func(t *testing.T) {
		g, bot := open(t, "{}")
		requests := assert.OK(g.Admin.ListApprovals(t.Context(), gatetest.Operator, admin.ApprovalQuery{}))(t).Items
		step := requests[slices.IndexFunc(requests, func(a admin.Approval) bool { return a.Run == paused.Text("run") })]
		assert.Contains(t, bot.Call("mcpgate__approval_status", `{"id":"`+step.ID+`"}`).Text(), "the call to "+tidy)
		// Wherever its inheriting is cut short, the next repeat goes on with it.
		for _, partition := range []string{"execution#exe", "execution#index", "approval#request"} {
			g.StateTable.Fail(func(op storetest.Op, key store.Key) error {
				return map[bool]error{true: storetest.ErrDown}[op.Writes() && strings.HasPrefix(key.Partition, partition)]
			})
			bot.Call(tidy, input).Want(t, "audit_unavailable")
			g.FailStore(nil)
		}
		resumed := bot.With("Mcpgate-Run", paused.Text("run")).Call(tidy, input).Want(t, "ok")
		assert.Equal(t, resumed.Text(), `{"found":"paused"}`)
		gatetest.WantCalls(t, g.notes, 1)

		g.Clock.Advance(2 * time.Minute)
		assert.Contains(t, bot.Call(tidy, input).Want(t, "approval_required").Text(), "These steps ran: find.")
		gatetest.WantCalls(t, g.notes, 2)
	})
	for name, test := range map[string]struct{ changes, outcome, says string }{
		"unanswered": {`{"holder":"OLD","unknown":true,"deadline":"2026-01-15T11:00:00Z"}`, "outcome_unknown", "lost at step drop"},
		"crashed":    {`{"holder":"OLD","deadline":"2026-01-15T10:01:00Z"}`, "outcome_unknown", "lost at step drop"},
		"running":    {`{"holder":"OLD","deadline":"2026-01-15T11:00:00Z"}`, "policy_denied", "running step drop"},
		"just ended": {`{"next":2,"ended":true,"repeated":true,"expires":"2026-01-15T10:07:30Z"}`, "policy_denied", "just ended"},
	} {
		t.Run(name, func(t *testing.T) {
			g, bot := open(t, test.changes)
			for range 2 {
				assert.Contains(t, bot.Call(tidy, input).Want(t, test.outcome).Text(), "These steps ran: find", test.says)
			}
			gatetest.WantCalls(t, g.notes, 0)
		})
	}
}
