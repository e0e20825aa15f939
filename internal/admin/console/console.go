// Package console serves the operators' pages under /console/. They are rendered
// on the server from what package admin returns, so roles and audit are those of the API.
//
// The gateway function imports this package, so nothing at package level may refer to a template or an asset.
package console

import (
	"html/template"
	"net/http"
	"sync"
	"sync/atomic"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// Path is where the console is, below the admin API's base URL.
const Path = "/console/"

// contentPolicy has no comma, since some front doors split headers there.
const contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'"

type console struct {
	admin *admin.Admin
	box   *secret.Box
	state store.Table

	templates    func() *template.Template
	assetVersion func() string
	live         atomic.Pointer[config.Live]
}

// A step shows a page, or changes something.
type step func(*visit) error

// Handler serves Path. Whoever has the key of box can forge a session, so the gateway function must not.
// state holds the sign-in links that are unspent, and the sessions that were ended early.
func Handler(operations *admin.Admin, box *secret.Box, state store.Table) http.Handler {
	c := &console{admin: operations, box: box, state: state, templates: sync.OnceValue(parseTemplates), assetVersion: sync.OnceValue(digestAssets)}
	mux := http.NewServeMux()
	open := func(method, path string, s step) { mux.Handle(method+" "+Path+path, c.serve(s)) }
	page := func(path string, show step) { open("GET", path, signedIn(show)) }
	action := func(path string, do, from step) { open("POST", path, signedIn(orBackTo(from, do))) }

	mux.HandleFunc("GET "+Path+"assets/{name}", c.serveAsset)
	mux.HandleFunc("GET /console", func(w http.ResponseWriter, _ *http.Request) { seeOther(w, "console/") })
	mux.HandleFunc("POST "+Path+linkPath, c.issueLink)
	open("GET", "sign-in", showSignIn)
	open("POST", "sign-in", orBackTo(showSignIn, signInWithKey))
	open("GET", "sign-in/issuer", orBackTo(showSignIn, leaveForIssuer))
	open("GET", callbackPath, orBackTo(showSignIn, returnFromIssuer))
	open("GET", enterPath, orBackTo(showSignIn, signInWithLink))
	open("POST", "sign-out", signedIn(signOut))

	page("{$}", showFleet)
	page("switch", showSwitch)
	action("switch", setSwitch, showSwitch)
	page("add-server", showAddServer)
	action("add-server", addServer, showAddServer)
	page("servers/{id}", showServer)
	page("servers/{id}/tool", showTool)
	for verb, do := range map[string]step{
		"test": testServer, "enable": enableServer, "disable": disableServer, "reset": resetServer, "remove": removeServer,
		"login": startLogin, "move": moveServer, "secret": setSecret,
		"allow": allowTools, "revoke": revokeTools, "accept": acceptTool, "grant": grantToTenant,
	} {
		action("servers/{id}/"+verb, do, showServer)
	}

	page("approvals", showApprovals)
	page("approvals/{id}", showApproval)
	action("approvals/{id}/approve", approve, showApproval)
	action("approvals/{id}/deny", deny, showApproval)

	page("audit", showAudit)
	page("audit/calls/{id}", showCall)
	page("audit/runs", showRuns)
	page("audit/run", showRun)
	action("audit/run", clearRun, showRun)
	page("audit/seals", showSeals)
	action("audit/seals", verifySeals, showSeals)

	page("access", showAccess)
	action("access/tenants", addTenant, showAccess)
	action("access/agents", addAgent, showAccess)
	action("access/operators", addOperator, showAccess)
	action("access/operators/{id}/keys", createOperatorKey, showAccess)
	action("access/keys/{key}/revoke", revokeKey, showAccess)
	page("access/tenants/{id}", showTenant)
	action("access/tenants/{id}/grant", grantServer, showTenant)
	action("access/tenants/{id}/revoke", revokeServer, showTenant)
	page("access/agents/{id}", showAgent)
	action("access/agents/{id}/keys", createAgentKey, showAgent)
	action("access/agents/{id}/remove", removeAgent, showAgent)

	mux.Handle(Path, c.serve(signedIn(func(*visit) error { return admin.Errorf(admin.ErrNotFound, "there is no such page") })))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cache-Control", "no-store")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin") // With no-referrer, a form's Origin would be null.
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("X-Robots-Tag", "noindex")
		mux.ServeHTTP(w, r)
	})
}

// seeOther keeps a relative address relative, which http.Redirect does not: a proxy may have taken a prefix off the path.
func seeOther(w http.ResponseWriter, address string) {
	w.Header().Set("Location", address)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(http.StatusSeeOther)
	_, _ = w.Write([]byte("See other.\n")) // A streamed reply with no body can hang.
}
