package console_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/oauth/oauthtest"
)

func TestRevokingALoginSaysFirstWhatFollows(t *testing.T) {
	g := gatetest.New(t)
	server := httptest.NewServer(oauthtest.Start(t, g.Clock.Now).Protect(http.NotFoundHandler()))
	defer server.Close()
	g.Apply(`servers: [{id: docs, url: %q, network: private, auth: {type: authorization-code, per_user: true}}]`, server.URL+"/mcp")
	login := assert.Must(g.Admin.StartLogin(t.Context(), gatetest.Operator, admin.Ref{ID: "docs"}))
	connecttest.NewBrowser(t).Connect(login.Link, "")

	page := signIn(t, g.URL, gatetest.AdminToken).get("servers/docs").want(200, "changes to the tools of docs are not watched")
	page.submit("servers/docs/revoke-login").want(200, "Revoked the login.", "No operator has logged in")
}
