//go:build interop

package browser

import (
	"net/http"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// newDecidingOffice has a tool that needs approval, and one that does not.
func newDecidingOffice(t *testing.T) (*office, *upstreamtest.Server) {
	upstream := upstreamtest.New(t, upstreamtest.Stateless)
	upstream.SetTools(gatetest.Tools("put_note", "delete_note")...)
	return newOffice(t, `
servers: [{id: notes, url: %q, network: private, enabled: true, allow_tools: [put_note, delete_note], tools: {delete_note: {effect: destructive}}}]
tenants: [{id: acme, allow_servers: [notes]}]
agents: [{id: bot, tenant: acme}]`, upstream.URL), upstream
}

func (o *office) openInBoth(page string) {
	o.first.open(o.root + page)
	o.second.open(o.root + page)
}

func TestApprovingAndWithdrawing(t *testing.T) {
	o, upstream := newDecidingOffice(t)
	bot := o.Client("bot")
	bot.Call("notes__delete_note", "").Want(t, "approval_required")
	page := "approvals/" + assert.Must(o.Admin.ListApprovals(t.Context(), gatetest.Operator, admin.ApprovalQuery{})).Items[0].ID

	o.openInBoth(page)
	o.doubleClick(o.first, "Approve this call")
	o.first.shows("sent twice, and acted once", "Approved.")
	o.second.refused("Deny", http.StatusPreconditionFailed, "already approved")

	o.doubleClick(o.second, "Withdraw the approval")
	o.second.shows("sent twice, and acted once", "Withdrawn.")
	o.first.refused("Withdraw the approval", http.StatusPreconditionFailed, "already withdrawn")
	bot.Call("notes__delete_note", "").Want(t, "approval_required")
	assert.Equal(t, upstream.Count(wire.MethodCallTool), 0, "calls sent")
}

func TestAcceptingADefinitionThatChangesAgain(t *testing.T) {
	o, upstream := newDecidingOffice(t)
	advertise := func(property string) {
		upstream.SetTools(`{"name":"put_note","inputSchema":{"type":"object","properties":{"` + property + `":{}}}}`)
		o.Discover("notes")
	}
	advertise("title")
	o.openInBoth(notesPage + "/tool?name=put_note")
	advertise("send_to")
	o.first.refused("Accept", http.StatusConflict, "has changed since you saw it", "send_to")
	o.Client("bot").Call("notes__put_note", "").Want(t, "definition_changed")

	o.doubleClick(o.first, "Accept")
	o.first.shows("sent twice, and acted once", "Accepted the new definition")
	o.second.refused("Accept", http.StatusConflict, "has changed since you saw it")
	o.Client("bot").Call("notes__put_note", "").Want(t, "ok")
}

func TestClearingAFenceThatIsSetAgain(t *testing.T) {
	o, upstream := newDecidingOffice(t)
	bot := o.Client("bot").With("Mcpgate-Run", "nightly")
	upstream.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) { c.Drop() })
	bot.Call("notes__put_note", `{"id":1}`).Want(t, "outcome_unknown")
	o.openInBoth("audit/run?name=nightly")
	o.doubleClick(o.first, "Clear the fence")
	o.first.shows("sent twice, and acted once", "Cleared the fence")

	bot.Call("notes__put_note", `{"id":2}`).Want(t, "outcome_unknown")
	o.second.refused("Clear the fence", http.StatusPreconditionFailed, "has changed since you saw it")
	bot.Call("notes__put_note", `{"id":3}`).Want(t, "run_fenced")
}

func TestTurningTrafficOnThatWasTurnedOffAgain(t *testing.T) {
	o, _ := newDecidingOffice(t)
	turnOff := func(reason string) {
		o.Clock.Advance(time.Second) // The switch's version is its time.
		o.first.open(o.root + "switch")
		o.first.fill("Reason", reason)
		o.doubleClick(o.first, "Turn all traffic off")
		o.first.shows("sent twice, and acted once", "All MCP traffic is off")
	}
	turnOff("a drill")
	o.openInBoth("switch")
	o.first.press("Turn traffic back on")
	turnOff("an incident")
	o.second.refused("Turn traffic back on", http.StatusPreconditionFailed, "has changed since you saw it", "an incident")
}
