//go:build interop

package browser

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/rest/resttest"
	"mcpgate/internal/upstream/upstreamtest"
)

const notesPage = "servers/notes"

var longToolName = "get_" + strings.Repeat("VeryLong", 14)

func newNotesOffice(t *testing.T) *office {
	upstream := upstreamtest.New(t, upstreamtest.Stateless)
	upstream.SetTools(gatetest.Tools("get_note", "put_note", longToolName)...)
	return newOffice(t, `
servers: [{id: notes, url: %q, network: private, enabled: true, allow_tools: [get_note, put_note], read_only_tools: [get_note]}]
tenants: [{id: acme, allow_servers: [notes]}]
agents: [{id: bot, tenant: acme}]`, upstream.URL)
}

func (o *office) notes() *config.Server {
	return assert.Must(o.Config.Load(o.Context(), nil)).View.Server("notes")
}

func (o *office) secretValues() (values []string) {
	for _, info := range assert.Must(o.Secrets.Vault.List(o.Context())) {
		values = append(values, assert.Must(o.Secrets.Vault.Get(o.Context(), info.Name)))
	}
	return values
}

func TestCredentialJobs(t *testing.T) {
	o := newNotesOffice(t)
	for b, token := range map[*tab]string{o.first: "Bearer one", o.second: "two"} {
		b.open(o.root + notesPage + "?open=credential")
		b.tick("With a token")
		b.fill("Token", token)
	}
	o.doubleClick(o.first, "Save the credential")
	o.first.shows("sent twice, and acted once")
	o.second.refused("Save the credential", http.StatusPreconditionFailed, "This replaces the header Authorization", "is deleted")
	assert.Strings(t, o.secretValues(), "one")

	o.second.fill("Token", "two") // A credential is never sent back to the page.
	o.second.press("Save the credential")
	assert.Strings(t, o.secretValues(), "two")

	o.run(job{notesPage, "Change its headers", func(b *tab) { b.fill("Header name", "X-Team"); b.fill("Header value", "blue") }, "Set the header", "Set the header X-Team"})
	o.run(job{notesPage, "Remove the server", nil, "Remove notes", "was deleted"})
	assert.Strings(t, o.secretValues())
}

func TestToolJobs(t *testing.T) {
	o := newNotesOffice(t)
	const page = notesPage + "/tool?name=get_note"
	o.run(job{page, "", func(b *tab) { b.tick("It is read-only"); b.fill("Scopes", "notes.read") }, "Save the declarations", "Saved the declarations"})
	assert.Equal(t, fmt.Sprint(o.notes().ReadOnlyTools, o.notes().Tools["get_note"].Scopes), "[] [notes.read]")
	o.run(job{page, "", nil, "Revoke", "Revoked 1 tool"})
	o.run(job{page, "", nil, "Allow", "Allowed 1 tool"})
	o.Client("bot").Call("notes__get_note", "").Want(t, "scope_missing")
}

func TestDeletingASecretThatHasGainedAUse(t *testing.T) {
	o := newNotesOffice(t)
	assert.Must(o.Admin.SetSecret(t.Context(), gatetest.Operator, admin.SetSecretInput{Name: "spare", Value: "one"}))
	o.first.open(o.root + "access/secrets")
	o.first.tick("Delete spare")
	o.second.open(o.root + notesPage)
	o.second.tick("Change its headers")
	o.second.fill("Header name", "X-Spare")
	o.second.fill("Header value", "${secret:spare}")
	o.second.press("Set the header")

	o.first.refused("Delete for good", http.StatusPreconditionFailed, "has changed since you saw it")
	o.first.tick("Delete spare")
	o.first.shows("This stops server notes from working")
	o.doubleClick(o.first, "Delete for good")
	o.first.shows("sent twice, and acted once", "Deleted the secret spare")
	assert.Strings(t, o.secretValues())
}

// addShop adds a REST API from a file, and narrows it.
func addShop(o *office) {
	b, api, file := o.first, resttest.New(o, ""), filepath.Join(o.TempDir(), "shop.yaml")
	document := strings.NewReplacer("title: Shop", "title: '<img src=x onerror=alert(1) class=planted>'", "/invoice", "/"+longToolName).Replace(resttest.Shop)
	assert.NoError(o, os.WriteFile(file, []byte(document), 0o600))
	choose := func() { b.do(chromedp.SetUploadFiles(b.find("input", "Or a file"), []string{file})) }
	b.open(o.root + "add-server")
	b.fill("Name", "shop")
	b.tick("A REST API")
	b.fill("URL", api.URL+"/v1")
	b.fill("Only these tags", "billing")
	choose()
	b.refused("Add the server", http.StatusBadRequest, "choose shop.yaml again")
	b.tick("It is on a private network")
	choose()
	o.doubleClick(b, "Add the server")
	b.shows("sent twice, and acted once", "Added shop")
	b.press("Test the server")
	b.shows("its document gives 1 tool", "<img src=x", "GET /orders/{id}/get_VeryLong")
	o.run(job{"servers/shop", "Change its document", func(b *tab) { b.fill("Only under these paths", "/orders") }, "Save the document", "Saved the document"})
}

func TestTheServerPageRefreshesAroundWhatIsTyped(t *testing.T) {
	o := newNotesOffice(t)
	b := o.first
	b.open(o.root + notesPage)
	b.tick("Select put_note")
	b.tick("Change its settings")
	b.fill("Description", "half typed")
	b.do(chromedp.Click(chromedp.CSS("footer")))
	o.second.open(o.root + notesPage)
	o.second.press("Disable")

	evaluate[bool](b, `document.dispatchEvent(new Event("visibilitychange"))`)
	b.do(chromedp.WaitVisible(chromedp.CSS(`#status [formaction$="/enable"]`)))
	assert.Equal(t, evaluate[string](b, `document.querySelector("[name=tool]:checked").value + ", " + document.querySelector("[name=description]").value`), "put_note, half typed")
	b.refused("Revoke selected", http.StatusPreconditionFailed, "has changed since you saw it")
	b.press("Revoke selected")
	b.shows("Revoked 1 tool")

	o.second.wantNoComplaints()

	addShop(o)
	for _, width := range []int64{1280, 360} {
		b.do(chromedp.EmulateViewport(width, 740))
		for _, address := range []string{notesPage + "?open=credential", notesPage + "/tool?name=" + longToolName, "servers/shop?open=document", "servers/shop/tool?name=invoice"} {
			b.open(o.root + address)
			if evaluate[bool](b, `[document.documentElement, ...document.querySelectorAll(".card")].some(e => e.scrollWidth > e.clientWidth)`) {
				t.Errorf("/console/%s overflows at %d pixels", address, width)
			}
		}
	}
}
