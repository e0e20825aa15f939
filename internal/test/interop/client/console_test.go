//go:build interop

package client_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"testing"
	"time"

	"mcpgate/internal/host/app"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/test/interop"
)

// A stock oidc-provider gives groups only for their scope, and only from UserInfo.
func TestAGroupSignsInToTheConsole(t *testing.T) {
	g, address := gatetest.New(t, onTheWallClock), interop.FreeAddress(t)
	interop.Start(t, interop.Command(t, "node", interop.Script(t, "issuer.ts"), address.Port, address.URL(), g.URL+"/console/callback")).AwaitPort(address)
	g.Apply(`
issuers: [{url: %[1]q, network: private, client_id: console}]
operators: [{id: admins, role: admin, issuer: %[1]q, claim: groups, value: team-ada}]`, address.URL())

	client := &http.Client{Jar: assert.Must(cookiejar.New(nil))}
	signIn := func(query, person string) string {
		response, err := client.Get(g.URL + "/console/sign-in/issuer?url=" + url.QueryEscape(address.URL()) + query)
		for {
			assert.NoError(t, err)
			body := assert.Must(io.ReadAll(response.Body))
			response.Body.Close()
			if prompt := promptField.FindSubmatch(body); prompt != nil {
				response, err = client.PostForm(response.Request.URL.String(), url.Values{"prompt": {string(prompt[1])}, "login": {person}, "password": {"any"}})
			} else if logout := logoutForm.FindSubmatch(body); logout != nil {
				response, err = client.PostForm(string(logout[1]), url.Values{"xsrf": {string(logout[2])}, "logout": {"yes"}})
			} else {
				return string(body)
			}
		}
	}
	assert.Contains(t, signIn("", "bob"), "bob@example.com is not an operator", "Use another account")
	assert.Contains(t, signIn("&another=1", "ada"), "ada@example.com", "Sign out")
}

var promptField = regexp.MustCompile(`name="prompt" value="(\w+)"`)

// logoutForm is how oidc-provider ends one account's session before it begins another's.
var logoutForm = regexp.MustCompile(`(?s)action="([^"]*/session/end/confirm)".*name="xsrf" value="([^"]*)"`)

func onTheWallClock(p *app.Platform) { p.Now = time.Now }
