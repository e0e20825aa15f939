package authserver_test

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/egress/egresstest"
	"mcpgate/internal/host/app"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func (c company) register(metadata string) gatetest.OAuthReply {
	return c.PostOAuth(identity.RegisterPath, "application/json", metadata)
}

func TestRegistrationStoresNothingAndIsBounded(t *testing.T) {
	c := start(t, "")
	c.ResetCounts()
	for range 20 {
		c.Register("Editor")
	}
	_, writes := c.Counts()
	assert.Equal(t, writes, 0)

	for _, uri := range []string{
		"http://editor.test/callback", "http://localhost.evil.test/", "javascript://x/%0aalert(1)", "JavaScript:alert(1)", "data:text/html,x", "file:///etc/passwd", "cursor://app/callback",
		"https://editor.test/#x", "https://a@editor.test/", "https://*.editor.test/", "https://édit.test/", "/callback", "https:///x", "https://editor.test/" + strings.Repeat("x", 600), "",
	} {
		wantError(t, c.register(fmt.Sprintf(`{"redirect_uris":["http://localhost/callback",%q]}`, uri)), "invalid_redirect_uri", "redirect_uris[1]")
	}
	wantError(t, c.register(`{}`), "invalid_redirect_uri", "Give redirect_uris")
	wantError(t, c.register(`{"redirect_uris":[`+strings.Repeat(`"http://localhost/callback",`, 100)+`"http://localhost/"]}`), "invalid_redirect_uri", "in all")
	for _, body := range []string{`{"redirect_uris":"http://localhost/"}`, `[]`, ``, `{"logo_uri":"` + strings.Repeat("x", 40<<10) + `"}`} {
		wantError(t, c.register(body), "invalid_client_metadata", "JSON object")
	}
}

func TestAClientWithASecretMustShowIt(t *testing.T) {
	c := start(t, "")
	c.Env["IDE_SECRET"] = "a+secret/of the IDE"
	c.Reapply(gatetest.Setup{Rest: "clients: [{id: ide, name: The IDE, redirect_uris: ['http://127.0.0.1/callback'], secret: '${IDE_SECRET}'}]"})
	registered := c.register(`{"redirect_uris":["http://127.0.0.1/callback"],"token_endpoint_auth_method":"client_secret_basic"}`)
	for id, secret := range map[string]string{"ide": c.Env["IDE_SECRET"], registered.ClientID: registered.ClientSecret} {
		client := c.OAuthClient(id)
		code := client.Code()
		wantError(t, client.Exchange(code), "invalid_client", "secret")
		wantError(t, client.Exchange(code, "client_secret", secret+"x"), "invalid_client", "secret")
		refresh := wantTokens(t, client.Exchange(code, "client_secret", secret)).RefreshToken
		wantError(t, client.Refresh(refresh), "invalid_client", "secret")
		for _, password := range []string{secret, url.QueryEscape(secret)} {
			request := assert.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, c.URL+identity.TokenPath, strings.NewReader("grant_type=refresh_token&refresh_token="+refresh)))
			request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			request.SetBasicAuth(id, password)
			response, err := http.DefaultClient.Do(request)
			assert.NoError(t, err)
			assert.NoError(t, response.Body.Close())
			assert.Equal(t, response.Status+" "+response.Header.Get("Cache-Control"), "200 OK no-store")
		}
	}
	ide := c.OAuthClient("ide")
	assert.Contains(t, ide.Browser.Open(ide.Link()).Body, "The IDE", "an admin of this gateway has registered")
}

func TestOperatorsLimitClients(t *testing.T) {
	c := start(t, "")
	client := c.Register("Editor")
	limit := func(limits string) {
		c.Reapply(gatetest.Setup{Rest: "clients: [{id: ide, redirect_uris: ['http://127.0.0.1/callback']}]\nsettings: {sign_in: {" + limits + "}}"})
	}
	for limits, reason := range map[string]string{"registration: closed": "registration is closed", "redirect_hosts: [editor.test]": "redirect_hosts", "redirect_hosts: []": "redirect_hosts"} {
		limit("")
		idle, tokens := client.SignIn(), client.SignIn()
		limit(limits)
		c.wantSignedOut(tokens.AccessToken, reason)
		wantError(t, client.Refresh(tokens.RefreshToken), "invalid_grant", reason)
		assert.Contains(t, string(wire.MustMarshal(c.grants())), `"blocked":"its client is not allowed`)
		limit("")
		c.call(idle.AccessToken).Want(t, "ok")
		c.wantSignedOut(tokens.AccessToken, "has ended")
		limit(limits)
		wantPage(t, client.Browser.Open(client.Link()), reason)
		assert.Equal(t, c.register(`{"redirect_uris":["http://localhost/callback"]}`).ClientID, "")
		c.call(c.OAuthClient("ide").SignIn().AccessToken).Want(t, "ok")
	}
	limit("registration: closed, metadata_hosts: []")
	metadata := c.get("/.well-known/oauth-authorization-server")
	assert.Equal(t, metadata.Text("registration_endpoint")+string(metadata.Get("client_id_metadata_document_supported")), "false")

	limit("redirect_hosts: [localhost], redirect_schemes: [cursor]")
	app := c.OAuthClient(c.register(`{"redirect_uris":["cursor://app/callback?v=1","http://[::1]/callback"]}`).ClientID)
	page := app.Browser.Open(app.Link("redirect_uri", "cursor://app/callback?v=1"))
	assert.Contains(t, page.Body, "opens cursor links")
	assert.Contains(t, app.Browser.Submit(page, "").Header.Get("Location"), "cursor://app/callback?v=1&code=")
	app.Code("redirect_uri", "http://[::1]:7/callback")
}

func TestClientIDMetadataDocuments(t *testing.T) {
	authority := egresstest.NewAuthority(t)
	var fetches atomic.Int32
	host := authority.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fetches.Add(1)
		id, rest := "https://"+r.Host+r.URL.Path, `"client_name":"Editor"`
		switch r.URL.Path {
		case "/another":
			id = "https://editor.test/client.json"
		case "/moved":
			http.Redirect(w, r, "/client.json", http.StatusTemporaryRedirect)
			return
		case "/missing":
			w.WriteHeader(http.StatusNotFound)
		case "/nameless":
			rest = `"logo_uri":"x"`
		case "/large":
			rest += `,"logo_uri":"` + strings.Repeat("x", 16<<10) + `"`
		case "/secret":
			rest += `,"token_endpoint_auth_method":"client_secret_post"`
		case "/uncached":
			w.Header().Set("Cache-Control", "max-age=60, no-store")
		default:
			w.Header().Set("Cache-Control", "public, max-age=86400")
		}
		fmt.Fprintf(w, `{"client_id":%q,"redirect_uris":["http://127.0.0.1/callback","javascript://x/"],%s}`, id, rest)
	}))
	c := start(t, "", func(p *app.Platform) {
		p.Guard.Roots = x509.NewCertPool()
		p.Guard.Roots.AppendCertsFromPEM([]byte(authority.PEM))
	})
	client := c.OAuthClient(host.URL + "/client.json")
	refused := func(id, text string) {
		t.Helper()
		wantPage(t, client.Browser.Open(client.Link("client_id", id)), text)
	}
	refused(client.ID, "at a public address")
	c.Reapply(gatetest.Setup{Rest: "settings: {sign_in: {metadata_hosts: [editor.test]}}"})
	refused(client.ID, "settings.sign_in.metadata_hosts")

	c.Reapply(gatetest.Setup{Rest: "settings: {sign_in: {metadata_hosts: [], private_metadata_hosts: [127.0.0.1]}}"})
	for _, id := range []string{host.URL, host.URL + "/", host.URL + "/a/../client.json", host.URL + "/client.json#", strings.Replace(client.ID, "//", "//editor.test@", 1), strings.Replace(client.ID, "https", "http", 1)} {
		refused(id, "must be https")
	}
	assert.Equal(t, fetches.Load(), 0)

	assert.Contains(t, client.Browser.Open(client.Link()).Body, "Editor", "as described by <strong>"+strings.TrimPrefix(host.URL, "https://"))
	tokens := wantTokens(t, client.Refresh(client.SignIn().RefreshToken))
	c.call(tokens.AccessToken).Want(t, "ok")
	wantPage(t, client.Browser.Open(client.Link("redirect_uri", "javascript://x/")), "cannot sign in here")
	wantPage(t, client.Browser.Open(client.Link("redirect_uri", "http://127.0.0.1/other")), "not exactly")
	assert.Equal(t, fetches.Load(), 1)
	c.Clock.Advance(time.Hour)
	client.Code()
	c.OAuthClient(host.URL + "/uncached").Code() // for the page, and for the form
	assert.Equal(t, fetches.Load(), 4)

	for path, text := range map[string]string{
		"/another": "exactly its own URL", "/moved": "could not be read", "/missing": "could not be read", "/large": "could not be read", "/nameless": "client_name", "/secret": "token_endpoint_auth_method",
	} {
		refused(host.URL+path, text)
	}
	c.Reapply(gatetest.Setup{})
	refused(client.ID, "at a public address") // not from the cache either
}
