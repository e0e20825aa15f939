// Package console serves the operators' pages under /console/. They are rendered
// on the server from what package admin returns, so roles and audit are those of the API.
package console

import (
	"html/template"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity/browser"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// Path is where the console is, below the admin API's base URL.
const Path = "/console/"

const contentPolicy = "style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'self'; require-trusted-types-for 'script'"

type console struct {
	admin *admin.Admin
	box   *secret.Box
	state store.Table
	site  *browser.Site[*request]
	pages []string // the patterns of the pages that forms come from

	templates    func() *template.Template
	assetVersion func() string
	live         atomic.Pointer[config.Live]
}

// A handler shows a page, or changes something.
type handler func(*request) error

// Handler serves Path. Whoever has the key of box can forge a session, so the gateway function must not.
// state holds the sign-in links that are unspent, the sessions that were ended early, and the forms that were sent.
func Handler(operations *admin.Admin, box *secret.Box, state store.Table) http.Handler {
	c := &console{admin: operations, box: box, state: state, templates: sync.OnceValue(parseTemplates), assetVersion: sync.OnceValue(digestAssets)}
	site := &browser.Site[*request]{Policy: contentPolicy, MaxBody: maxRequest, TrustBase: true, Prepare: c.prepare, Fail: (*request).showFailure}
	route := func(method, path string, h handler) { site.Handle(method+" "+Path+path, withForm(h)) }
	page := func(path string, show handler) {
		route("GET", path, signedIn(show))
		c.pages = append(c.pages, "GET "+Path+path)
	}
	post := func(path string, h handler) {
		route("POST", path, h)
		if !slices.Contains(c.pages, "GET "+Path+path) { // A browser stays at the address of a form that was refused.
			route("GET", path, func(r *request) error { return r.goTo(r.pageAbove()) })
		}
	}
	action := func(path string, do handler) { post(path, signedIn(orBackToPage(once(do)))) }
	upload := func(path string, do handler) { post(path, draining(signedIn(withUpload(orBackToPage(once(do)))))) }
	c.site = site

	site.Mux.HandleFunc("GET "+Path+"assets/{name}", c.serveAsset)
	site.Mux.HandleFunc("GET /console", func(w http.ResponseWriter, _ *http.Request) { browser.Redirect(w, "console/") })
	site.Mux.HandleFunc("POST "+Path+linkPath, c.issueLink)
	route("GET", "sign-in", showSignIn)
	route("POST", "sign-in", orBackTo(showSignIn, signInWithKey))
	route("GET", "sign-in/issuer", orBackTo(showSignIn, leaveForIssuer))
	route("GET", callbackPath, orBackTo(showSignIn, returnFromIssuer))
	route("GET", enterPath, orBackTo(showSignIn, signInWithLink))
	route("POST", "sign-out", signedIn(signOut))

	page("{$}", showFleet)
	page("switch", showSwitch)
	action("switch", setSwitch)
	page("add-server", showAddServer)
	upload("add-server", addServer)
	page("servers/{id}", showServer)
	page("servers/{id}/tool", showTool)
	upload("servers/{id}/document", changeDocument)
	for verb, do := range map[string]handler{
		"test": testServer, "enable": enableServer, "disable": disableServer, "reset": resetServer, "remove": removeServer,
		"login": startLogin, "revoke-login": revokeLogin, "move": moveServer, "secret": replaceSecret, "declare": declareTool,
		"credential": changeCredential, "header": putHeader, "remove-header": removeHeader, "settings": changeSettings, "describe": describeTool,
		"allow": allowTools, "declare-reads": allowTools, "revoke": revokeTools, "accept": acceptTool, "grant": grantToTenant,
	} {
		action("servers/{id}/"+verb, do)
	}

	page("proposals", showProposals)
	action("proposals/accept", acceptProposals)

	page(secretsAddress, showSecrets)
	action(secretsAddress+"/delete", deleteSecret)

	page(noticesAddress, showNotices)
	action(noticesAddress+"/test", testNotice)
	action(noticesAddress+"/retry", retryNotice)
	action(noticesAddress+"/dismiss", dismissNotice)

	page("approvals", showApprovals)
	page("approvals/{id}", showApproval)
	action("approvals/{id}/approve", approve)
	action("approvals/{id}/deny", deny)
	action("approvals/{id}/withdraw", withdraw)
	action("approvals/{id}/extend", extend)
	page("approvals/extensions", showExtensions)
	action("approvals/{id}/revoke", revokeExtension)

	page("marks", showMarks)
	page("marks/{id}", showMark)
	action("marks/{id}/clear", clearMark)

	page("executions", showExecutions)
	page("executions/{id}", showExecution)
	action("executions/{id}/cancel", cancelExecution)
	action("executions/{id}/took-effect", resolveExecution(true))
	action("executions/{id}/no-effect", resolveExecution(false))

	page("audit", showAudit)
	page("audit/calls/{id}", showCall)
	page("audit/runs", showRuns)
	page("audit/run", showRun)
	action("audit/run", clearRun)
	page("audit/seals", showSeals)
	action("audit/seals", verifySeals)

	page("people", showPeople)
	page("people/person", showPerson)
	action("people/person/suspend", suspendPerson)
	action("people/person/restore", restorePerson)
	action("people/person/sign-out", signOutPerson)

	page("access", showAccess)
	action("access/tenants", addTenant)
	action("access/agents", addAgent)
	action("access/operators", addOperator)
	action("access/keys/{key}/revoke", revokeKey)
	page("access/tenants/{id}", showTenant)
	action("access/tenants/{id}/grant", grantServer)
	action("access/tenants/{id}/revoke", revokeServer)
	action("access/tenants/{id}/revoke-tool", revokeToolOfTenant)
	action("access/tenants/{id}/update", updateTenant)
	action("access/tenants/{id}/remove", removeTenant)
	page("access/operators/{id}", showOperator)
	action("access/operators/{id}/keys", createOperatorKey)
	action("access/operators/{id}/update", updateOperator)
	action("access/operators/{id}/remove", removeOperator)
	page("access/agents/{id}", showAgent)
	action("access/agents/{id}/update", updateAgent)
	action("access/agents/{id}/keys", createAgentKey)
	action("access/agents/{id}/remove", removeAgent)

	site.Handle(Path, withForm(signedIn(func(*request) error { return admin.Errorf(admin.ErrNotFound, "there is no such page") })))
	return site
}
