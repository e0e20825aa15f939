//go:build interop

package browser

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"golang.org/x/oauth2"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/test/interop"
	"mcpgate/internal/upstream/upstreamtest"
)

const withFront = `
servers: [{id: notes, url: %q, network: private, enabled: true, allow_tools: [get], read_only_tools: [get]}]
tenants: [{id: helpdesk, allow_servers: [notes]}]
issuers:
  - {url: %q, network: private, front: true, client_id: mcpgate, client_secret: "${PROVIDER_SECRET}", mappings: [{claim: groups, value: support, tenant: helpdesk}]}
`

const nameWithMarkup = `<img src=x onerror=alert(1)><b class="planted">Desk</b>`

// A nativeClient has registered itself, and listens on loopback. Its page at /forge posts its own query to the consent form's address.
type nativeClient struct {
	oauth2.Config
	url, verifier string
}

func newNativeClient(t *testing.T, gateway string) *nativeClient {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		if r.URL.Path != "/forge" {
			fmt.Fprint(w, `<p id="back">Back at the client.`)
			return
		}
		fmt.Fprintf(w, `<form method="post" action="%s/oauth/authorize"><button>Win a prize</button>`, gateway)
		for name, values := range r.URL.Query() {
			fmt.Fprintf(w, `<input type="hidden" name="%s" value="%s">`, html.EscapeString(name), html.EscapeString(values[0]))
		}
	}))
	t.Cleanup(server.Close)
	metadata := `{"client_name":` + string(wire.Quote(nameWithMarkup)) + `,"redirect_uris":["http://127.0.0.1/callback"]}`
	response, err := http.Post(gateway+"/oauth/register", "application/json", strings.NewReader(metadata))
	assert.NoError(t, err)
	defer response.Body.Close()
	var registered gatetest.OAuthReply
	assert.NoError(t, wire.Unmarshal(assert.Must(io.ReadAll(response.Body)), &registered))
	return &nativeClient{oauth2.Config{
		ClientID: registered.ClientID, RedirectURL: server.URL + "/callback",
		Endpoint: oauth2.Endpoint{AuthURL: gateway + "/oauth/authorize", TokenURL: gateway + "/oauth/token", AuthStyle: oauth2.AuthStyleInParams},
	}, server.URL, oauth2.GenerateVerifier()}
}

func (c *nativeClient) link(state string) string {
	return c.AuthCodeURL(state, oauth2.S256ChallengeOption(c.verifier))
}

// pressUntil presses a button, and waits through any redirects and refreshes for a page with an element.
func (b *tab) pressUntil(label, selector string) {
	b.t.Helper()
	b.do(chromedp.Click(b.find("a, button", label)), chromedp.WaitReady(chromedp.CSS(selector)))
}

// answer presses a button that leads back to the client, and returns what the client is told.
func (b *tab) answer(label string) url.Values {
	b.t.Helper()
	b.pressUntil(label, "#back")
	return assert.Must(url.Parse(evaluate[string](b, `location.href`))).Query()
}

func TestConsent(t *testing.T) {
	address := interop.FreeAddress(t)
	provider := interop.StartProvider(t, address.URL())
	provider.SetGroups("ada", "support")
	gateway := interop.Serve(t, address, fmt.Sprintf(withFront, gatetest.Notes(t, upstreamtest.Stateless).URL, provider.URL))
	client, b := newNativeClient(t, gateway.URL), openTab(t)

	// The name is text, and the page fits.
	b.open(client.link("first"))
	b.shows(nameWithMarkup, "Nobody has checked that name", client.RedirectURL, gateway.URL+"/mcp")
	for _, width := range []int64{360, 1280} {
		b.do(chromedp.EmulateViewport(width, 740))
		if evaluate[bool](b, `document.documentElement.scrollWidth > document.documentElement.clientWidth`) {
			t.Errorf("the page overflows at %d pixels", width)
		}
	}
	b.wantNoComplaints()

	// Another origin cannot send the form, even with its token. From another port the browser would add the cookie, too.
	form := evaluate[string](b, `new URLSearchParams(new FormData(document.forms[0])).toString()`)
	for _, site := range []string{client.url, strings.Replace(client.url, "127.0.0.1", "localhost", 1)} {
		b.open(site + "/forge?" + form)
		b.refused("Win a prize", http.StatusForbidden, "sent from another site")
	}

	b.open(client.link("denied"))
	told := b.answer("Deny")
	assert.Strings(t, []string{told.Get("error"), told.Get("code"), told.Get("state"), told.Get("iss")}, "access_denied", "", "denied", gateway.URL)

	// The person can also give up at the provider.
	b.open(client.link("cancelled"))
	b.pressUntil("Allow", "[name=login]")
	b.pressUntil("[ Cancel ]", "[role=alert]")
	b.shows("declined the sign-in")
	told = b.answer("Continue to")
	assert.Strings(t, []string{told.Get("error"), told.Get("state")}, "access_denied", "cancelled")

	// The second time the provider knows the browser, and the gateway asks all the same.
	for _, state := range []string{"first", "again"} {
		b.open(client.link(state))
		if state == "first" {
			b.pressUntil("Allow", "[name=login]")
			b.do(chromedp.SendKeys(chromedp.CSS("[name=login]"), "ada"), chromedp.SendKeys(chromedp.CSS("[name=password]"), "any"))
			b.pressUntil("Sign-in", "[value=consent]")
		} else {
			b.pressUntil("Allow", "[value=consent]")
		}
		told = b.answer("Continue")
		assert.Strings(t, []string{told.Get("state"), told.Get("iss")}, state, gateway.URL)
		token := assert.OK(client.Exchange(t.Context(), told.Get("code"), oauth2.VerifierOption(client.verifier)))(t)
		gatetest.NewClient(t, gateway.URL, token.AccessToken).Call("notes__get", `{}`).Want(t, "ok")
	}
	gateway.AwaitRecords(t, interop.Record{Tenant: "helpdesk", Person: "ada@example.com", Tool: "notes__get", Outcome: "ok"})
}
