//go:build interop

package browser

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestCancellingAnExecution(t *testing.T) {
	upstream := gatetest.Notes(t, upstreamtest.Stateless)
	o := newOffice(t, `
servers: [{id: notes, url: %q, network: private, enabled: true, allow_tools: [put, delete]}]
tenants: [{id: acme, allow_servers: [notes]}]
agents: [{id: bot, tenant: acme}]
workflows: [{id: checkout, steps: [{id: order, tool: notes__put}, {id: clear, tool: notes__delete}]}]`, upstream.URL)
	bot := o.Client("bot")
	paused := bot.Call("mcpgate__checkout", "").Want(t, "approval_required")

	o.openInBoth("executions/" + paused.Result.Object("_meta").Object("mcpgate/workflow").Text("execution"))
	o.first.do(chromedp.EmulateViewport(360, 740))
	if evaluate[bool](o.first, `document.documentElement.scrollWidth > innerWidth`) {
		t.Error("the page is wider than a phone")
	}
	o.first.fill("Reason", "refunded by hand")
	o.doubleClick(o.first, "Cancel this execution")
	o.first.shows("sent twice, and acted once", "Cancelled.")
	o.second.refused("Cancel this execution", http.StatusPreconditionFailed, "was cancelled")
	assert.Contains(t, bot.Call("mcpgate__checkout", "").Want(t, "policy_denied").Text(), "These steps ran: order.", "refunded by hand")
	gatetest.WantCalls(t, upstream, 1)
}
