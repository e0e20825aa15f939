package upgrade

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/host/app"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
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

const workflowConfiguration = `
servers:
  - id: notes
    url: %s
    network: private
    enabled: true
    allow_tools: [put, delete]
    sandbox: {root: "/srv/{run}"}
    tools: {delete: {paths: [path]}}
tenants: [{id: acme, allow_servers: [notes]}]
agents: [{id: bot, tenant: acme, skills: [shop]}]
skills: [{id: shop, tools: [notes__put, notes__delete, mcpgate__checkout, mcpgate__guarded], overrides: {mcpgate__guarded: {require_approval: true}}}]
workflows:
  - id: checkout
    steps:
      - {id: order, tool: notes__put, arguments: {cart: "{{input.cart}}"}}
      - {id: clear, tool: notes__delete, arguments: {path: "{{steps.order.cart}}"}}
  - {id: guarded, steps: [{id: only, tool: notes__put}]}
`

// No data folder has a workflow, so this takes the release's binary itself.
func TestAReleasedBinarysWorkflowsGoOn(t *testing.T) {
	if *binaryFlag == "" {
		t.Skip("give -binary")
	}
	data, notes := t.TempDir(), gatetest.Notes(t, upstreamtest.Stateless)
	old := serve(t, *binaryFlag, data)
	old.run(fmt.Sprintf(workflowConfiguration, notes.URL), "apply", "-f", "-")
	key, _ := old.makeKeys("bot")
	bot := gatetest.NewClient(t, old.url, key)
	checkout := func(cart, run string) gatetest.Reply {
		return bot.With("Mcpgate-Run", run).Call("mcpgate__checkout", `{"cart":"`+cart+`"}`)
	}
	asked := func(reply gatetest.Reply) string {
		return reply.Want(t, "approval_required").Refusal().Text("approval")
	}
	pending := asked(checkout("pending", ""))
	old.run("", "approvals", "approve", asked(checkout("approved", "nightly")))
	old.run("", "approvals", "approve", asked(bot.Call("mcpgate__guarded", "")))
	notes.Handle(wire.MethodCallTool, (*upstreamtest.Call).Drop)
	checkout("lost", "").Want(t, "outcome_unknown")
	notes.Handle(wire.MethodCallTool, nil)
	assert.NoError(t, old.server.Process.Signal(os.Interrupt))
	assert.NoError(t, old.server.Wait())
	notes.Reset()

	clock := storetest.NewClock()
	g := gatetest.On(t, openSQLite(t, filepath.Join(data, "mcpgate.db"), clock.Now), clock, func(p *app.Platform) {
		p.EncryptionKey = func(context.Context) ([]byte, error) { return []byte(readKey(t, data, "encryption.key")), nil }
	})
	bot = bot.On(g)
	assert.Equal(t, asked(checkout("pending", "")), pending)
	shows(t, assert.OK(api.Approve(t.Context(), g.API(gatetest.AdminToken), admin.Decision{ID: pending}))(t), `"workflow":"checkout"`, `"state":"ran"`)
	checkout("pending", "").Want(t, "ok")
	checkout("approved", "nightly").Want(t, "ok")
	checkout("lost", "").Want(t, "outcome_unknown")
	bot.Call("mcpgate__guarded", "").Want(t, "ok")
	gatetest.WantCalls(t, notes, 3)

	// After a rollback, the release sends nothing of what has been inherited.
	bot = gatetest.NewClient(t, serve(t, *binaryFlag, data).url, key)
	checkout("pending", "").Want(t, "outcome_unknown")
	gatetest.WantCalls(t, notes, 3)
}
