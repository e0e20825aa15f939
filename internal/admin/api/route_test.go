package api_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet/registry"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// An operation is a route, who may use it, and an input with which it succeeds.
type operation struct {
	id     string
	role   config.Role // the least that may
	reach  reach
	action string // in its record; "" for a read
	in     any
}

type reach bool

const (
	anyTenant  reach = false // a role that is limited to a tenant may use it too
	allTenants reach = true
)

// operations lists every route, in an order in which each succeeds. What belongs to a tenant is acme's.
func (w *world) operations() []operation {
	const auditor, operator, administrator = config.RoleAuditor, config.RoleOperator, config.RoleAdmin
	shared, edited := admin.Ref{ID: "shared"}, admin.EditRef{ID: "globex-crm"}
	change := assert.OK(api.Tool(w.t.Context(), w.root, admin.ToolRef{Name: "shared__put_note"}))(w.t).Change
	added := config.Server{ID: "added", URL: "http://127.0.0.1:1/mcp", Network: config.NetworkPrivate}
	listed := added
	listed.ID, listed.Origin = "listed", "registry:listed"
	return []operation{
		{"WhoAmI", auditor, anyTenant, "", nil},
		{"Status", auditor, anyTenant, "", nil},
		{"Events", auditor, anyTenant, "", admin.EventQuery{Since: w.Clock.Now().Add(-time.Hour)}},
		{"Connectors", auditor, anyTenant, "", admin.Paging{}},
		{"Connector", auditor, anyTenant, "", shared},
		{"Servers", auditor, anyTenant, "", admin.Paging{}},
		{"Server", auditor, anyTenant, "", shared},
		{"ServerState", auditor, anyTenant, "", shared},
		{"Discoveries", auditor, anyTenant, "", admin.DiscoveryQuery{}},
		{"Tokens", auditor, anyTenant, "", admin.ServerQuery{}},
		{"Scan", auditor, anyTenant, "", admin.ServerQuery{}},
		{"Tools", auditor, anyTenant, "", admin.ToolQuery{}},
		{"Tool", auditor, anyTenant, "", admin.ToolRef{Name: "shared__put_note", Agent: "acme-bot"}},
		{"Tenants", auditor, anyTenant, "", admin.Paging{}},
		{"Agents", auditor, anyTenant, "", admin.AgentQuery{}},
		{"Agent", auditor, anyTenant, "", admin.Ref{ID: "acme-bot"}},
		{"Keys", auditor, anyTenant, "", admin.KeyQuery{}},
		{"ListApprovals", auditor, anyTenant, "", admin.ApprovalQuery{}},
		{"Approval", auditor, anyTenant, "", admin.Ref{ID: w.acme.approvals[0]}},
		{"ListRuns", auditor, anyTenant, "", admin.RunQuery{}},
		{"Run", auditor, anyTenant, "", admin.RunRef{Run: "acme-run"}},
		{"Records", auditor, anyTenant, "", admin.RecordQuery{}},
		{"Call", auditor, anyTenant, "", admin.Ref{ID: w.acme.call}},
		{"Seals", auditor, anyTenant, "", nil},
		{"Rollups", auditor, anyTenant, "", admin.RollupQuery{Detail: true}},

		{"Export", auditor, allTenants, "", nil},
		{"Plan", auditor, allTenants, "", admin.PlanInput{File: file("servers: []").File, Replay: config.Duration(time.Hour)}},
		{"Login", auditor, allTenants, "", admin.Ref{ID: w.login}},
		{"Announced", auditor, allTenants, "", nil},
		{"Operators", auditor, allTenants, "", admin.Paging{}},
		{"AdminToken", auditor, allTenants, "", nil},
		{"ListSecrets", auditor, allTenants, "", admin.Paging{}},
		{"Verify", auditor, allTenants, "", admin.VerifyInput{}},

		{"TestServer", operator, anyTenant, "server:test", shared},
		{"RefreshServer", operator, anyTenant, "server:refresh", shared},
		{"ResetServer", operator, anyTenant, "server:reset", shared},
		{"Approve", operator, anyTenant, "approval:approve", admin.Decision{ID: w.acme.approvals[0]}},
		{"Deny", operator, anyTenant, "approval:deny", admin.Decision{ID: w.acme.approvals[1], Reason: "no"}},
		{"ClearRun", operator, anyTenant, "run:clear", admin.RunRef{Run: "acme-run"}},
		{"SetSwitch", operator, allTenants, "switch:on", admin.SwitchInput{Off: new(false)}},

		{"Apply", administrator, allTenants, "config:apply", w.file},
		{"AddServers", administrator, allTenants, "server:add", admin.AddServersInput{Servers: []config.Server{added}}},
		{"UpdateServer", administrator, allTenants, "server:update", admin.UpdateServerInput{ID: "globex-crm", Description: "Leads"}},
		{"DisableServer", administrator, allTenants, "server:disable", edited},
		{"EnableServer", administrator, allTenants, "server:enable", edited},
		{"RemoveServer", administrator, allTenants, "server:remove", edited},
		{"Sync", administrator, allTenants, "server:sync", admin.SyncInput{Proposals: []registry.Proposal{{Change: registry.Add, Server: listed}}}},
		{"StartLogin", administrator, allTenants, "server:login", admin.Ref{ID: "mail"}},
		{"AcceptTools", administrator, allTenants, "tool:accept", admin.AcceptInput{Server: "shared", Digests: map[string]string{change.Original: change.Digest}}},
		{"AllowTools", administrator, allTenants, "tool:allow", admin.AllowInput{Tools: []string{"shared__spare"}}},
		{"RevokeTools", administrator, allTenants, "tool:revoke", admin.RevokeInput{Tools: []string{"shared__spare"}}},
		{"AddTenant", administrator, allTenants, "tenant:add", admin.AddTenantInput{Tenant: config.Tenant{ID: "initech"}}},
		{"GrantServer", administrator, allTenants, "tenant:grant", admin.GrantInput{Tenant: "initech", Server: "shared"}},
		{"RevokeServer", administrator, allTenants, "tenant:revoke", admin.GrantInput{Tenant: "initech", Server: "shared"}},
		{"AddOperator", administrator, allTenants, "operator:add", admin.AddOperatorInput{Operator: config.Operator{ID: "new", Role: auditor}}},
		{"SetSecret", administrator, allTenants, "secret:set", admin.SetSecretInput{Name: "spare", Value: "a value"}},
		{"DeleteSecret", administrator, allTenants, "secret:delete", admin.DeleteSecretInput{Name: "spare"}},

		{"AddAgent", administrator, anyTenant, "agent:add", admin.AddAgentInput{Agent: config.Agent{ID: "acme-new", Tenant: "acme"}}},
		{"CreateKey", administrator, anyTenant, "key:create", admin.CreateKeyInput{Agent: "acme-new", ExpiresIn: config.Duration(time.Hour)}},
		{"RemoveAgent", administrator, anyTenant, "agent:remove", admin.EditRef{ID: "acme-new"}},
		{"RevokeToken", administrator, anyTenant, "token:revoke", admin.TokenRef{Server: "mail", Token: w.acme.token}},
		{"RotateKey", administrator, anyTenant, "key:rotate", admin.RotateKeyInput{ID: w.acme.key, Overlap: config.Duration(time.Hour)}},
		{"RevokeKey", administrator, anyTenant, "key:revoke", admin.Ref{ID: w.acme.key}},

		{"RotateAdminToken", administrator, allTenants, "admin-token:rotate", nil},
		{"DisableAdminToken", administrator, allTenants, "admin-token:off", nil},
	}
}

// TestEveryRoute runs once with roles over all tenants, and once with roles that are limited to acme.
func TestEveryRoute(t *testing.T) {
	t.Parallel()
	for _, prefix := range []string{"all-", "acme-"} {
		t.Run(prefix+"roles", func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, gatetest.New(t))
			operations := w.operations()
			w.root = w.as("all-admin") // The admin token is about to end.
			documented := []string{}
			for _, p := range readContract().promises {
				documented = append(documented, p.ID)
			}
			tested := each(operations, func(op operation) string { return op.id })
			assert.Equal(t, slices.Sorted(slices.Values(tested)), slices.Sorted(slices.Values(documented)), "operations tested")

			for _, op := range operations {
				w.checkRefusals(op, prefix)
				name := prefix + string(op.role)
				if op.reach == allTenants {
					name = "all-" + string(op.role)
				}
				if op.action == "" {
					w.checkRead(op, name)
				} else {
					w.checkChange(op, name)
				}
			}
		})
	}
}

// try wants an operation to end with a code, or nil, and to write nothing but records.
func (w *world) try(op operation, who string, client *api.Client, code error) {
	w.t.Helper()
	w.ResetCounts()
	if err := invoke(w.t, client, op.id, op.in); !errors.Is(err, code) {
		w.t.Errorf("%s by %s: got %v, want %v", op.id, who, err, code)
	}
	if writes := w.ConfigTable.Writes() + w.StateTable.Writes(); writes > 0 {
		w.t.Errorf("%s by %s made %d writes", op.id, who, writes)
	}
}

func (w *world) checkRefusals(op operation, prefix string) {
	w.try(op, "nobody", w.with(""), admin.ErrUnauthenticated)
	w.try(op, "an agent", w.with(w.globex.agent.Key), admin.ErrUnauthenticated)
	for i, role := range roles {
		if name := prefix + string(role); i < slices.Index(roles, op.role) || prefix == "acme-" && op.reach == allTenants {
			w.try(op, name, w.as(name), admin.ErrForbidden)
			assert.Equal(w.t, w.AuditTable.Writes(), 1, "records of the refusal of "+op.id)
		}
	}
}

func (w *world) checkRead(op operation, name string) {
	w.heard()
	w.try(op, name, w.as(name), nil)
	assert.Equal(w.t, w.AuditTable.Writes(), 0, "records of "+op.id)
	w.checkDiscretion(name)
}

func (w *world) checkChange(op operation, name string) {
	t := w.t
	w.AuditTable.Fail(storetest.Down)
	w.try(op, name+" with the audit log down", w.as(name), admin.ErrUnaudited)
	w.AuditTable.Fail(nil)

	w.heard()
	if err := invoke(t, w.as(name), op.id, op.in); err != nil {
		t.Errorf("%s by %s: %v", op.id, name, err)
	}
	w.checkDiscretion(name)
	record := w.lastChange()
	assert.Equal(t, []string{record.Action, record.Operator, record.Outcome}, []string{"admin:" + op.action, name, audit.OutcomeOK}, "record of "+op.id)
	if record.Summary == "" {
		t.Errorf("the record of %s does not say what was done", op.id)
	}
	records := assert.OK(api.Call(t.Context(), w.root, admin.Ref{ID: record.Call}))(t).Records
	assert.Equal(t, each(records, func(r audit.Record) audit.Phase { return r.Phase }), []audit.Phase{audit.PhaseIntent, audit.PhaseOutcome}, "phases of "+op.id)
}

func (w *world) checkDiscretion(name string) {
	w.t.Helper()
	heard := w.heard()
	assert.NotContains(w.t, heard, "the-shared-credential", keyOf(""), w.acme.agent.Key)
	if name[:5] == "acme-" {
		assert.NotContains(w.t, heard, "globex", "initech", w.globex.key, w.globex.call, w.globex.token)
	}
}
