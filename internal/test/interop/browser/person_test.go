//go:build interop

package browser

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestFindingAPersonAndSuspendingThem(t *testing.T) {
	const file = `
servers: [{id: notes, url: %q, network: private, enabled: true, allow_tools: [get, put, delete], read_only_tools: [get]}]
tenants: [{id: acme, allow_servers: [notes]}]
agents: [{id: bot, tenant: acme, owner: pat@example.com}]
issuers: [{url: %q, network: private, tenant: acme, client_id: %s, front: true}]`
	issuer := issuertest.New(t, time.Now)
	issuer.OfferRefresh()
	o := newOffice(t, file, gatetest.Notes(t, upstreamtest.Stateless).URL, issuer.URL, issuertest.ClientID)
	issuer.SignInAs(issuertest.Claims{"sub": "u1", "email": "pat@example.com", "groups": []string{"support", markup}})
	pat := gatetest.NewClient(t, o.URL, o.Register("Desk").SignIn().AccessToken)
	o.Recorded(func() { pat.Call("notes__get", "").Want(t, "ok") })

	b, address := o.first, "people/person?id="+url.QueryEscape(issuer.URL+"#u1")
	b.open(o.root + "audit")
	b.press("pat@example.com")
	b.shows("notes__get", "Desk", markup)
	b.do(chromedp.EmulateViewport(360, 740))
	for _, address := range []string{"people", address} {
		if b.open(o.root + address); evaluate[bool](b, `document.documentElement.scrollWidth > innerWidth`) {
			t.Errorf("/console/%s is wider than a phone", address)
		}
	}

	o.openInBoth(address)
	b.tick("Suspend this person")
	b.fill("Reason", "left")
	o.doubleClick(b, "Suspend")
	b.shows("sent twice, and acted once", "This ended 1 grant.", "They are suspended.")
	pat.Call("notes__get", "").Want(t, "suspended")
	o.second.tick("Suspend this person")
	o.second.refused("Suspend", http.StatusPreconditionFailed, "has changed since you saw it")
	b.press("Restore")
	b.shows("Restored.")
}
