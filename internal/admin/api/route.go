package api

import (
	"context"
	"reflect"
	"strings"
	"sync"

	"mcpgate/internal/admin"
	"mcpgate/internal/identity"
)

// routes is the whole API. A route is named after the method that serves it, and the Client's that calls it.
var routes = sync.OnceValue(func() []*route {
	type A = admin.Admin
	return []*route{
		newRoute("GET /v1/operator/whoami", "WhoAmI", bare((*A).WhoAmI), "Describe the operator, and say where the gateway is"),
		newRoute("GET /v1/operator/status", "Status", bare((*A).Status), "Report on the gateway and each server"),
		newRoute("PUT /v1/operator/switch", "SetSwitch", (*A).SetSwitch, "Turn all MCP traffic off or on"),
		newRoute("GET /v1/operator/events", "Events", (*A).Events, "List what changed in the fleet"),
		newRoute("GET /v1/connectors", "Connectors", (*A).Connectors, "List each destination's boundary, limits and breaker"),
		newRoute("GET /v1/connectors/{id}", "Connector", (*A).Connector, "Show one destination"),

		newRoute("GET /v1/config", "Export", bare((*A).Export), "Export the configuration"),
		newRoute("POST /v1/config/plan", "Plan", (*A).Plan, "Compare a file with the configuration"),
		newRoute("POST /v1/config/apply", "Apply", (*A).Apply, "Replace the configuration with a file"),

		newRoute("GET /v1/mcp/servers", "Servers", (*A).Servers, "List servers"),
		newRoute("POST /v1/mcp/servers", "AddServers", (*A).AddServers, "Add servers, disabled"),
		newRoute("GET /v1/mcp/servers/{id}", "Server", (*A).Server, "Show a server with its tools, changes and findings"),
		newRoute("PATCH /v1/mcp/servers/{id}", "UpdateServer", (*A).UpdateServer, "Change where a server is"),
		newRoute("DELETE /v1/mcp/servers/{id}", "RemoveServer", (*A).RemoveServer, "Remove a server"),
		newRoute("POST /v1/mcp/servers/{id}/accept", "AcceptTools", (*A).AcceptTools, "Accept changed definitions by their digests"),
		newRoute("POST /v1/mcp/servers/{id}/login", "StartLogin", (*A).StartLogin, "Make a link that connects a server's shared account"),
		newRoute("GET /v1/mcp/logins/{id}", "Login", (*A).Login, "Say how far a login has come"),
		newRoute("GET /v1/mcp/tokens", "Tokens", (*A).Tokens, "List stored OAuth tokens"),
		newRoute("DELETE /v1/mcp/servers/{id}/tokens/{token}", "RevokeToken", (*A).RevokeToken, "Revoke a stored OAuth token"),
		newRoute("GET /v1/mcp/findings", "Scan", (*A).Scan, "Review stored tools for signs of risk"),
		newRoute("GET /v1/mcp/tools", "Tools", (*A).Tools, "List advertised and allowlisted tools"),
		newRoute("GET /v1/mcp/tools/{name}", "Tool", (*A).Tool, "Show a tool, and what an agent's call would meet"),
		newRoute("POST /v1/mcp/allowlist/add", "AllowTools", (*A).AllowTools, "Allowlist tools"),
		newRoute("POST /v1/mcp/allowlist/remove", "RevokeTools", (*A).RevokeTools, "Take tools off their allowlists"),

		newRoute("GET /v1/mcp/proxy/{id}", "ServerState", (*A).ServerState, "Show a server's state and breaker"),
		newRoute("POST /v1/mcp/proxy/{id}/enable", "EnableServer", (*A).EnableServer, "Enable a server"),
		newRoute("POST /v1/mcp/proxy/{id}/disable", "DisableServer", (*A).DisableServer, "Disable a server and end its sessions"),
		newRoute("POST /v1/mcp/proxy/{id}/test", "TestServer", (*A).TestServer, "Discover a server, enabled or not"),
		newRoute("POST /v1/mcp/proxy/{id}/reset", "ResetServer", (*A).ResetServer, "Close a server's breaker"),

		newRoute("POST /v1/mcp/sync/{id}/refresh", "RefreshServer", (*A).RefreshServer, "Discover an enabled server again"),
		newRoute("GET /v1/mcp/sync/discoveries", "Discoveries", (*A).Discoveries, "Say which discoveries have ended"),
		newRoute("GET /v1/mcp/sync/announced", "Announced", bare((*A).Announced), "List what Cloud Map and DNS sources propose"),
		newRoute("POST /v1/mcp/sync/proposals", "Sync", (*A).Sync, "Make proposed additions, moves and removals"),

		newRoute("GET /v1/tenants", "Tenants", (*A).Tenants, "List tenants"),
		newRoute("POST /v1/tenants", "AddTenant", (*A).AddTenant, "Add a tenant"),
		newRoute("PUT /v1/tenants/{id}/servers/{server}", "GrantServer", (*A).GrantServer, "Grant a server to a tenant"),
		newRoute("DELETE /v1/tenants/{id}/servers/{server}", "RevokeServer", (*A).RevokeServer, "Take a server away from a tenant"),
		newRoute("GET /v1/agents", "Agents", (*A).Agents, "List agents"),
		newRoute("POST /v1/agents", "AddAgent", (*A).AddAgent, "Add an agent"),
		newRoute("GET /v1/agents/{id}", "Agent", (*A).Agent, "Say what an agent can do"),
		newRoute("DELETE /v1/agents/{id}", "RemoveAgent", (*A).RemoveAgent, "Remove an agent and revoke its keys"),
		newRoute("GET /v1/operators", "Operators", (*A).Operators, "List operators"),
		newRoute("POST /v1/operators", "AddOperator", (*A).AddOperator, "Add an operator"),

		newRoute("GET /v1/keys", "Keys", (*A).Keys, "List keys"),
		newRoute("POST /v1/keys", "CreateKey", (*A).CreateKey, "Create a key"),
		newRoute("POST /v1/keys/{id}/revoke", "RevokeKey", (*A).RevokeKey, "Revoke a key"),
		newRoute("POST /v1/keys/{id}/rotate", "RotateKey", (*A).RotateKey, "Rotate a key, with an overlap"),
		newRoute("GET /v1/admin-token", "AdminToken", bare((*A).AdminToken), "Say whether the admin token is on"),
		newRoute("POST /v1/admin-token/rotate", "RotateAdminToken", bare((*A).RotateAdminToken), "Replace the admin token"),
		newRoute("POST /v1/admin-token/off", "DisableAdminToken", bare((*A).DisableAdminToken), "Turn the admin token off"),
		newRoute("GET /v1/secrets", "ListSecrets", (*A).ListSecrets, "List secrets, without their values"),
		newRoute("PUT /v1/secrets/{name}", "SetSecret", (*A).SetSecret, "Store a secret"),
		newRoute("DELETE /v1/secrets/{name}", "DeleteSecret", (*A).DeleteSecret, "Delete a secret"),

		newRoute("GET /v1/approvals", "ListApprovals", (*A).ListApprovals, "List requests for approval"),
		newRoute("GET /v1/approvals/{id}", "Approval", (*A).Approval, "Show exactly what would run"),
		newRoute("POST /v1/approvals/{id}/approve", "Approve", (*A).Approve, "Approve a call"),
		newRoute("POST /v1/approvals/{id}/deny", "Deny", (*A).Deny, "Deny a call"),
		newRoute("GET /v1/runs", "ListRuns", (*A).ListRuns, "List runs, the fenced ones first"),
		newRoute("GET /v1/runs/detail", "Run", (*A).Run, "Show what a run changed, and what is uncertain"),
		newRoute("POST /v1/runs/clear", "ClearRun", (*A).ClearRun, "Lift a run's fence"),

		newRoute("GET /v1/audit/records", "Records", (*A).Records, "List or follow the audit log"),
		newRoute("GET /v1/audit/records/{id}", "Call", (*A).Call, "Show one call's records"),
		newRoute("GET /v1/audit/verification", "Verify", (*A).Verify, "Compare the audit log with its seals"),
		newRoute("GET /v1/audit/seals", "Seals", bare((*A).Seals), "Say how far sealing has come"),
		newRoute("GET /v1/audit/rollups", "Rollups", (*A).Rollups, "Count calls, errors and latency over time"),
	}
})

// A route serves one operation. Its input's fields travel in the path or a
// header where their tags say so, and otherwise in the query or the body.
type route struct {
	method, path  string
	name, summary string
	input, output reflect.Type
	run           func(context.Context, *admin.Admin, identity.Operator, any) (any, error)
}

func newRoute[In, Out any](pattern, name string, operation func(*admin.Admin, context.Context, identity.Operator, In) (Out, error), summary string) *route {
	r := &route{name: name, summary: summary, input: reflect.TypeFor[In](), output: reflect.TypeFor[Out]()}
	r.method, r.path, _ = strings.Cut(pattern, " ")
	r.run = func(ctx context.Context, a *admin.Admin, operator identity.Operator, in any) (any, error) {
		return operation(a, ctx, operator, in.(In))
	}
	return r
}

// none is the input of an operation that takes none.
type none struct{}

func bare[Out any](operation func(*admin.Admin, context.Context, identity.Operator) (Out, error)) func(*admin.Admin, context.Context, identity.Operator, none) (Out, error) {
	return func(a *admin.Admin, ctx context.Context, operator identity.Operator, _ none) (Out, error) {
		return operation(a, ctx, operator)
	}
}
