//go:build interop

// Package browser tests the console in headless Chromium.
package browser

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"mcpgate/internal/admin/console"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const (
	markup      = `<img src=x onerror=alert(1)><script>alert(2)</script>`
	destructive = `delete_<b class=planted>note</b>`
)

// TestTheFiveMinutePath takes someone new from an empty gateway to the record of a call that they approved.
func TestTheFiveMinutePath(t *testing.T) {
	g, upstream := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateful)
	define := func(name, description string) string {
		return fmt.Sprintf(`{"name":%s,"description":%s,"inputSchema":{"type":"object","properties":{"title":{"type":"string"}}}}`, wire.Quote(name), wire.Quote(description))
	}
	upstream.SetTools(define("get_note", "Reads a note."), define("share_note", "Shares a note."), define(destructive, "Deletes.\u202e "+markup))
	link, err := console.SignInLink(t.Context(), nil, g.URL, gatetest.AdminToken)
	assert.NoError(t, err)
	b := openTab(t)
	b.open(link)

	b.press("Add a server")
	b.fill("Name", "notes")
	b.fill("URL", upstream.URL)
	b.tick("It is on a private network")
	b.press("Add the server")
	b.press("Test the server")
	b.shows("advertises 3 tools", destructive)

	b.press(destructive)
	b.shows(`Deletes.\u202e `+markup, "destructive from its name", "hidden-characters", `"title"`)
	b.press("notes")
	b.tick("Select get_note")
	b.tick("Select " + destructive)
	b.press("Allow selected")
	b.press("Enable the server")
	g.RunJobs()
	b.fill("Name of the new tenant", "team")
	b.press("Create tenant and grant")
	b.fill("Name of the new agent", "helper")
	b.press("Add agent")
	b.shows("needs approval")
	b.press("Create key")
	key := evaluate[string](b, `document.getElementById("secret").textContent`)
	b.shows("claude mcp add --transport http mcpgate "+g.URL+`/mcp --header "Authorization: Bearer `+key+`"`, "Copy")

	client := gatetest.NewClient(t, g.URL, key)
	tools := slices.DeleteFunc(client.Tools(), func(name string) bool { return !strings.HasPrefix(name, "notes__") })
	if slices.Sort(tools); len(tools) != 2 || tools[1] != "notes__get_note" {
		t.Fatalf("the client sees %q", tools)
	}
	b.press("Approvals")
	b.shows("Nothing is waiting")
	arguments := `{"title":` + string(wire.Quote(markup)) + `}`
	request := client.Call(tools[0], arguments).Want(t, "approval_required").Refusal().Text("approval")

	// The open queue refreshes itself, and at once when its tab comes back into view.
	evaluate[bool](b, `document.dispatchEvent(new Event("visibilitychange"))`)
	b.do(chromedp.WaitVisible(chromedp.CSS("#queue table")))
	b.shows(markup)

	// The request's own link leads back to it through sign-in.
	b.press("Sign out")
	b.open(g.URL + "/console/approvals/" + request)
	b.fill("Operator key", gatetest.AdminToken)
	b.arrive(chromedp.KeyEvent(kb.Enter))
	b.shows("Exactly what will run", destructive, `"title": "`+markup+`"`)
	b.fill("Reason", "Checked")
	b.press("Approve this call")
	client.Call(tools[0], arguments).Want(t, "ok")
	if sent := upstream.Requests("tools/call"); len(sent) != 1 || !strings.Contains(string(sent[0].Body), arguments) {
		t.Fatalf("the server got %+v", sent)
	}

	b.press("Audit")
	b.shows("admin:approval:approve", "admin:tool:allow")
	b.tick("Filters")
	b.fill("Agent", "helper")
	b.fill("Outcome", "ok")
	b.press("Filter")
	b.press(tools[0])
	b.shows("By helper in team", markup)
	b.press(request)
	b.shows("used", "by admin", "Checked")

	b.do(chromedp.EmulateViewport(360, 740))
	for _, address := range []string{"", "servers/notes", "approvals/" + request, "audit", "access"} {
		b.open(g.URL + "/console/" + address)
		if evaluate[bool](b, `document.documentElement.scrollWidth > innerWidth`) {
			t.Errorf("/console/%s is wider than a phone", address)
		}
	}
	b.wantNoComplaints()
}
