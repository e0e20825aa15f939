//go:build released

package upgrade

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/host/app"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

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
		t.Fatal("give -binary, the path of release 0bc33ae's mcpgate")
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
