package api

import (
	"context"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/scan"
	"mcpgate/internal/audit"
	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet/announce"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/upstream/credential"
)

// WhoAmI calls [admin.Admin.WhoAmI].
func (c *Client) WhoAmI(ctx context.Context) (admin.Identity, error) {
	return call[admin.Identity](ctx, c, "WhoAmI", none{})
}

// Status calls [admin.Admin.Status].
func (c *Client) Status(ctx context.Context) (admin.Status, error) {
	return call[admin.Status](ctx, c, "Status", none{})
}

// SetSwitch calls [admin.Admin.SetSwitch].
func (c *Client) SetSwitch(ctx context.Context, in admin.SwitchInput) (config.Switch, error) {
	return call[config.Switch](ctx, c, "SetSwitch", in)
}

// Events calls [admin.Admin.Events].
func (c *Client) Events(ctx context.Context, in admin.EventQuery) (admin.Page[event.Event], error) {
	return call[admin.Page[event.Event]](ctx, c, "Events", in)
}

// Connectors calls [admin.Admin.Connectors].
func (c *Client) Connectors(ctx context.Context, in admin.Paging) (admin.Page[admin.Connector], error) {
	return call[admin.Page[admin.Connector]](ctx, c, "Connectors", in)
}

// Connector calls [admin.Admin.Connector].
func (c *Client) Connector(ctx context.Context, in admin.Ref) (admin.Connector, error) {
	return call[admin.Connector](ctx, c, "Connector", in)
}

// Export calls [admin.Admin.Export].
func (c *Client) Export(ctx context.Context) (admin.Exported, error) {
	return call[admin.Exported](ctx, c, "Export", none{})
}

// Plan calls [admin.Admin.Plan].
func (c *Client) Plan(ctx context.Context, in admin.PlanInput) (admin.Plan, error) {
	return call[admin.Plan](ctx, c, "Plan", in)
}

// Apply calls [admin.Admin.Apply].
func (c *Client) Apply(ctx context.Context, in admin.ApplyInput) (admin.Applied, error) {
	return call[admin.Applied](ctx, c, "Apply", in)
}

// Servers calls [admin.Admin.Servers].
func (c *Client) Servers(ctx context.Context, in admin.Paging) (admin.Page[admin.Server], error) {
	return call[admin.Page[admin.Server]](ctx, c, "Servers", in)
}

// AddServers calls [admin.Admin.AddServers].
func (c *Client) AddServers(ctx context.Context, in admin.AddServersInput) (admin.Edit, error) {
	return call[admin.Edit](ctx, c, "AddServers", in)
}

// Server calls [admin.Admin.Server].
func (c *Client) Server(ctx context.Context, in admin.Ref) (admin.ServerDetail, error) {
	return call[admin.ServerDetail](ctx, c, "Server", in)
}

// UpdateServer calls [admin.Admin.UpdateServer].
func (c *Client) UpdateServer(ctx context.Context, in admin.UpdateServerInput) (admin.Edit, error) {
	return call[admin.Edit](ctx, c, "UpdateServer", in)
}

// RemoveServer calls [admin.Admin.RemoveServer].
func (c *Client) RemoveServer(ctx context.Context, in admin.EditRef) (admin.Edit, error) {
	return call[admin.Edit](ctx, c, "RemoveServer", in)
}

// AcceptTools calls [admin.Admin.AcceptTools].
func (c *Client) AcceptTools(ctx context.Context, in admin.AcceptInput) (admin.Accepted, error) {
	return call[admin.Accepted](ctx, c, "AcceptTools", in)
}

// StartLogin calls [admin.Admin.StartLogin].
func (c *Client) StartLogin(ctx context.Context, in admin.Ref) (credential.Login, error) {
	return call[credential.Login](ctx, c, "StartLogin", in)
}

// Login calls [admin.Admin.Login].
func (c *Client) Login(ctx context.Context, in admin.Ref) (credential.Login, error) {
	return call[credential.Login](ctx, c, "Login", in)
}

// Tokens calls [admin.Admin.Tokens].
func (c *Client) Tokens(ctx context.Context, in admin.ServerQuery) (admin.Page[credential.Token], error) {
	return call[admin.Page[credential.Token]](ctx, c, "Tokens", in)
}

// RevokeToken calls [admin.Admin.RevokeToken].
func (c *Client) RevokeToken(ctx context.Context, in admin.TokenRef) (credential.Revocation, error) {
	return call[credential.Revocation](ctx, c, "RevokeToken", in)
}

// Scan calls [admin.Admin.Scan].
func (c *Client) Scan(ctx context.Context, in admin.ServerQuery) (admin.Page[scan.Finding], error) {
	return call[admin.Page[scan.Finding]](ctx, c, "Scan", in)
}

// Tools calls [admin.Admin.Tools].
func (c *Client) Tools(ctx context.Context, in admin.ToolQuery) (admin.Page[admin.Tool], error) {
	return call[admin.Page[admin.Tool]](ctx, c, "Tools", in)
}

// Tool calls [admin.Admin.Tool].
func (c *Client) Tool(ctx context.Context, in admin.ToolRef) (admin.ToolDetail, error) {
	return call[admin.ToolDetail](ctx, c, "Tool", in)
}

// AllowTools calls [admin.Admin.AllowTools].
func (c *Client) AllowTools(ctx context.Context, in admin.AllowInput) (admin.ToolEdit, error) {
	return call[admin.ToolEdit](ctx, c, "AllowTools", in)
}

// RevokeTools calls [admin.Admin.RevokeTools].
func (c *Client) RevokeTools(ctx context.Context, in admin.RevokeInput) (admin.ToolEdit, error) {
	return call[admin.ToolEdit](ctx, c, "RevokeTools", in)
}

// ServerState calls [admin.Admin.ServerState].
func (c *Client) ServerState(ctx context.Context, in admin.Ref) (admin.Server, error) {
	return call[admin.Server](ctx, c, "ServerState", in)
}

// EnableServer calls [admin.Admin.EnableServer].
func (c *Client) EnableServer(ctx context.Context, in admin.EditRef) (admin.Edit, error) {
	return call[admin.Edit](ctx, c, "EnableServer", in)
}

// DisableServer calls [admin.Admin.DisableServer].
func (c *Client) DisableServer(ctx context.Context, in admin.EditRef) (admin.Edit, error) {
	return call[admin.Edit](ctx, c, "DisableServer", in)
}

// TestServer calls [admin.Admin.TestServer].
func (c *Client) TestServer(ctx context.Context, in admin.Ref) (admin.Discovered, error) {
	return call[admin.Discovered](ctx, c, "TestServer", in)
}

// ResetServer calls [admin.Admin.ResetServer].
func (c *Client) ResetServer(ctx context.Context, in admin.Ref) (admin.Server, error) {
	return call[admin.Server](ctx, c, "ResetServer", in)
}

// RefreshServer calls [admin.Admin.RefreshServer].
func (c *Client) RefreshServer(ctx context.Context, in admin.Ref) (admin.Discovered, error) {
	return call[admin.Discovered](ctx, c, "RefreshServer", in)
}

// Discoveries calls [admin.Admin.Discoveries].
func (c *Client) Discoveries(ctx context.Context, in admin.DiscoveryQuery) (admin.Page[admin.Discovery], error) {
	return call[admin.Page[admin.Discovery]](ctx, c, "Discoveries", in)
}

// Announced calls [admin.Admin.Announced].
func (c *Client) Announced(ctx context.Context) (announce.Report, error) {
	return call[announce.Report](ctx, c, "Announced", none{})
}

// Sync calls [admin.Admin.Sync].
func (c *Client) Sync(ctx context.Context, in admin.SyncInput) (admin.Edit, error) {
	return call[admin.Edit](ctx, c, "Sync", in)
}

// Tenants calls [admin.Admin.Tenants].
func (c *Client) Tenants(ctx context.Context, in admin.Paging) (admin.Page[admin.Tenant], error) {
	return call[admin.Page[admin.Tenant]](ctx, c, "Tenants", in)
}

// AddTenant calls [admin.Admin.AddTenant].
func (c *Client) AddTenant(ctx context.Context, in admin.AddTenantInput) (admin.Edit, error) {
	return call[admin.Edit](ctx, c, "AddTenant", in)
}

// GrantServer calls [admin.Admin.GrantServer].
func (c *Client) GrantServer(ctx context.Context, in admin.GrantInput) (admin.Edit, error) {
	return call[admin.Edit](ctx, c, "GrantServer", in)
}

// RevokeServer calls [admin.Admin.RevokeServer].
func (c *Client) RevokeServer(ctx context.Context, in admin.GrantInput) (admin.Edit, error) {
	return call[admin.Edit](ctx, c, "RevokeServer", in)
}

// Agents calls [admin.Admin.Agents].
func (c *Client) Agents(ctx context.Context, in admin.AgentQuery) (admin.Page[admin.Agent], error) {
	return call[admin.Page[admin.Agent]](ctx, c, "Agents", in)
}

// AddAgent calls [admin.Admin.AddAgent].
func (c *Client) AddAgent(ctx context.Context, in admin.AddAgentInput) (admin.Edit, error) {
	return call[admin.Edit](ctx, c, "AddAgent", in)
}

// Agent calls [admin.Admin.Agent].
func (c *Client) Agent(ctx context.Context, in admin.Ref) (admin.AgentDetail, error) {
	return call[admin.AgentDetail](ctx, c, "Agent", in)
}

// RemoveAgent calls [admin.Admin.RemoveAgent].
func (c *Client) RemoveAgent(ctx context.Context, in admin.EditRef) (admin.Edit, error) {
	return call[admin.Edit](ctx, c, "RemoveAgent", in)
}

// Operators calls [admin.Admin.Operators].
func (c *Client) Operators(ctx context.Context, in admin.Paging) (admin.Page[config.Operator], error) {
	return call[admin.Page[config.Operator]](ctx, c, "Operators", in)
}

// AddOperator calls [admin.Admin.AddOperator].
func (c *Client) AddOperator(ctx context.Context, in admin.AddOperatorInput) (admin.Edit, error) {
	return call[admin.Edit](ctx, c, "AddOperator", in)
}

// Keys calls [admin.Admin.Keys].
func (c *Client) Keys(ctx context.Context, in admin.KeyQuery) (admin.Page[admin.Key], error) {
	return call[admin.Page[admin.Key]](ctx, c, "Keys", in)
}

// CreateKey calls [admin.Admin.CreateKey].
func (c *Client) CreateKey(ctx context.Context, in admin.CreateKeyInput) (admin.NewKey, error) {
	return call[admin.NewKey](ctx, c, "CreateKey", in)
}

// RevokeKey calls [admin.Admin.RevokeKey].
func (c *Client) RevokeKey(ctx context.Context, in admin.Ref) (admin.Key, error) {
	return call[admin.Key](ctx, c, "RevokeKey", in)
}

// RotateKey calls [admin.Admin.RotateKey].
func (c *Client) RotateKey(ctx context.Context, in admin.RotateKeyInput) (admin.NewKey, error) {
	return call[admin.NewKey](ctx, c, "RotateKey", in)
}

// AdminToken calls [admin.Admin.AdminToken].
func (c *Client) AdminToken(ctx context.Context) (identity.AdminTokenState, error) {
	return call[identity.AdminTokenState](ctx, c, "AdminToken", none{})
}

// RotateAdminToken calls [admin.Admin.RotateAdminToken].
func (c *Client) RotateAdminToken(ctx context.Context) (admin.NewAdminToken, error) {
	return call[admin.NewAdminToken](ctx, c, "RotateAdminToken", none{})
}

// DisableAdminToken calls [admin.Admin.DisableAdminToken].
func (c *Client) DisableAdminToken(ctx context.Context) (identity.AdminTokenState, error) {
	return call[identity.AdminTokenState](ctx, c, "DisableAdminToken", none{})
}

// ListSecrets calls [admin.Admin.ListSecrets].
func (c *Client) ListSecrets(ctx context.Context, in admin.Paging) (admin.Page[admin.Secret], error) {
	return call[admin.Page[admin.Secret]](ctx, c, "ListSecrets", in)
}

// SetSecret calls [admin.Admin.SetSecret].
func (c *Client) SetSecret(ctx context.Context, in admin.SetSecretInput) (admin.Secret, error) {
	return call[admin.Secret](ctx, c, "SetSecret", in)
}

// DeleteSecret calls [admin.Admin.DeleteSecret].
func (c *Client) DeleteSecret(ctx context.Context, in admin.DeleteSecretInput) (admin.Secret, error) {
	return call[admin.Secret](ctx, c, "DeleteSecret", in)
}

// ListApprovals calls [admin.Admin.ListApprovals].
func (c *Client) ListApprovals(ctx context.Context, in admin.ApprovalQuery) (admin.Page[admin.Approval], error) {
	return call[admin.Page[admin.Approval]](ctx, c, "ListApprovals", in)
}

// Approval calls [admin.Admin.Approval].
func (c *Client) Approval(ctx context.Context, in admin.Ref) (admin.Approval, error) {
	return call[admin.Approval](ctx, c, "Approval", in)
}

// Approve calls [admin.Admin.Approve].
func (c *Client) Approve(ctx context.Context, in admin.Decision) (admin.Approval, error) {
	return call[admin.Approval](ctx, c, "Approve", in)
}

// Deny calls [admin.Admin.Deny].
func (c *Client) Deny(ctx context.Context, in admin.Decision) (admin.Approval, error) {
	return call[admin.Approval](ctx, c, "Deny", in)
}

// ListRuns calls [admin.Admin.ListRuns].
func (c *Client) ListRuns(ctx context.Context, in admin.RunQuery) (admin.Page[run.Run], error) {
	return call[admin.Page[run.Run]](ctx, c, "ListRuns", in)
}

// Run calls [admin.Admin.Run].
func (c *Client) Run(ctx context.Context, in admin.RunRef) (admin.RunDetail, error) {
	return call[admin.RunDetail](ctx, c, "Run", in)
}

// ClearRun calls [admin.Admin.ClearRun].
func (c *Client) ClearRun(ctx context.Context, in admin.RunRef) (run.Run, error) {
	return call[run.Run](ctx, c, "ClearRun", in)
}

// Records calls [admin.Admin.Records].
func (c *Client) Records(ctx context.Context, in admin.RecordQuery) (audit.Page, error) {
	return call[audit.Page](ctx, c, "Records", in)
}

// Call calls [admin.Admin.Call].
func (c *Client) Call(ctx context.Context, in admin.Ref) (admin.Call, error) {
	return call[admin.Call](ctx, c, "Call", in)
}

// Verify calls [admin.Admin.Verify].
func (c *Client) Verify(ctx context.Context, in admin.VerifyInput) (audit.Verification, error) {
	return call[audit.Verification](ctx, c, "Verify", in)
}

// Seals calls [admin.Admin.Seals].
func (c *Client) Seals(ctx context.Context) (audit.Status, error) {
	return call[audit.Status](ctx, c, "Seals", none{})
}

// Rollups calls [admin.Admin.Rollups].
func (c *Client) Rollups(ctx context.Context, in admin.RollupQuery) (audit.Rollups, error) {
	return call[audit.Rollups](ctx, c, "Rollups", in)
}
