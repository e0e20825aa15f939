//go:build unix

package growth

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// An agent of a tenant that has every server, and an agent, a tenant and a server like most.
var wideAgent, someAgent, someTenant, someServer = agentID(0), agentID(200), tenantID(20), serverID(20)

func init() {
	tool := someServer + "__" + toolName(0)
	operations = append(operations, []operation{
		{"Access page", page("access")},
		{"Access page, a search", page("access?find=" + someTenant)},
		{"Access page, on a new instance", onNewInstance(page("access"))},
		{"tenant's page", page("access/tenants/" + someTenant)},
		{"tenant's page, explaining every tool", page("access/tenants/" + tenantID(0) + "?in=leads")},
		{"agent's page", page("access/agents/" + someAgent)},
		{"agent's page, with every tool", page("access/agents/" + wideAgent)},
		{"server's page", page("servers/" + someServer)},
		{"tool's page", page("servers/" + someServer + "/tool?name=" + toolName(0) + "&agent=" + someAgent)},
		{"Fleet page, without records", page("")},
		{"Proposals page", page("proposals")},
		{"Secrets page", page("access/secrets")},
		{"Notices page", page("access/notices")},
		{"Marks page", page("marks")},
		{"Executions page", page("executions")},
		{"Approvals page", withApprovals(page("approvals"))},
		{"People page", withPeople(page("people"))},
		{"person's page, with every tool", withPeople(page("people/person?id=" + url.QueryEscape(personName(0))))},
		{"own page, with every tool", ownPage},

		{"status", command("status")},
		{"status, on a new instance", onNewInstance(command("status"))},
		{"doctor", command("doctor")},
		{"servers list", command("servers", "list")},
		{"servers show", command("servers", "show", someServer)},
		{"servers tokens", command("servers", "tokens")},
		{"tools list", command("tools", "list")},
		{"tools show, explaining a call", command("tools", "show", tool, "--agent", someAgent)},
		{"tenants list", command("tenants", "list")},
		{"tenants access, with every tool", command("tenants", "access", tenantID(0))},
		{"agents list", command("agents", "list")},
		{"agents show", command("agents", "show", someAgent)},
		{"agents show, with every tool", command("agents", "show", wideAgent)},
		{"agents show, every leak", command("agents", "show")},
		{"keys list", command("keys", "list")},
		{"people list", withPeople(command("people", "list"))},
		{"approvals list", withApprovals(command("approvals", "list"))},
		{"marks list", withMarks(command("marks", "list"))},
		{"events", command("events")},
		{"scan", command("scan")},
		{"export", command("export")},

		{"connectors", request(api.Connectors, admin.Paging{})},
		{"discoveries", request(api.Discoveries, admin.DiscoveryQuery{})},
		{"a server's findings", request(api.Scan, admin.ServerQuery{Server: someServer})},
		{"create and revoke a key", createAndRevokeKey},
	}...)
}

func personName(n int) string { return fmt.Sprintf("p%04d@example.com", n) }

func (f *fixture) person(n int) issuertest.Claims {
	return issuertest.Claims{"sub": fmt.Sprint("subject-", n), "email": personName(n), "tenant": tenantID(n / agentsPerTenant)}
}

// withPeople has as many people call as there are agents.
func withPeople(prepare func(*fixture) func()) func(*fixture) func() {
	return func(f *fixture) func() {
		f.once("people", func() {
			for n := range f.agents() {
				gatetest.NewClient(f.TB, f.URL, f.issuer.Token(f.URL+"/mcp", f.person(n))).Send("ping", "").Want(f, "ok")
			}
		})
		return prepare(f)
	}
}

// withApprovals has a call wait for each tenant.
func withApprovals(prepare func(*fixture) func()) func(*fixture) func() {
	return func(f *fixture) func() {
		f.once("approvals", func() {
			for n := range f.tenants() {
				f.agent(n*agentsPerTenant).Call(serverID(n)+"__"+heldTool, "").Want(f, "approval_required")
			}
		})
		return prepare(f)
	}
}

// withMarks has each agent of the tenants that keep marks read untrusted text.
func withMarks(prepare func(*fixture) func()) func(*fixture) func() {
	return func(f *fixture) func() {
		f.once("marks", func() {
			for n := range f.agents() {
				tenant := n / agentsPerTenant
				if untrusted := (tenant + serversPerTenant - 1) / serversPerTenant * serversPerTenant; tenant%2 == 1 && f.document.Agents[n].Skills == nil {
					f.agent(n).Call(serverID(untrusted%f.servers())+"__"+toolName(0), "").Want(f, "ok")
				}
			}
		})
		return prepare(f)
	}
}

func ownPage(f *fixture) func() {
	f.issuer.SignInAs(f.person(0))
	browser := &http.Client{Transport: plain, Jar: assert.OK(cookiejar.New(nil))(f)}
	f.read(browser.Get(f.URL + config.OwnPagePath + "sign-in?issuer=" + url.QueryEscape(f.issuer.URL)))
	return func() { f.read(browser.Get(f.door + config.OwnPagePath)) }
}

func createAndRevokeKey(f *fixture) func() {
	return func() {
		created := assert.OK(api.CreateKey(f.Context(), f.client(), admin.CreateKeyInput{Agent: someAgent}))(f)
		assert.OK(api.RevokeKey(f.Context(), f.client(), admin.Ref{ID: created.Key.ID}))(f)
	}
}
