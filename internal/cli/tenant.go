package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
)

func (c *cli) tenants() *cobra.Command {
	return group("tenants", "Group callers, and grant them servers", c.listTenants(), c.addTenant(), c.completes(c.showTenant(), c.tenantIDs),
		c.completes(c.tenantAccess(), c.tenantIDs), c.completes(c.updateTenant(), c.tenantIDs), c.completes(c.removeTenant(), c.tenantIDs),
		c.completes(c.grantServer(), c.tenantIDs, c.serverIDs), c.completes(c.revokeServer(), c.tenantIDs, c.serverIDs))
}

func (c *cli) listTenants() *cobra.Command {
	return c.remote("list", "List the tenants", "mcpgate tenants list", func(ctx context.Context, _ []string) error {
		tenants, err := api.All(ctx, c.client, api.Tenants, admin.Paging{})
		return list(c, tenants, err, "No tenants yet. Add one with `mcpgate tenants add ID`.", "TENANT, APPROVAL, AGENTS, SERVERS, TOOLS", func(t admin.Tenant) []any {
			approval := string(t.RequireApproval) + when(t.KeepsMarks(), " (after_untrusted: "+string(t.AfterUntrusted)+")")
			return []any{t.ID, approval, len(t.Agents), t.AllowServers, t.AllowTools}
		})
	})
}

func (c *cli) showTenant() *cobra.Command {
	return c.remote("show ID", "Show a tenant's grants and what holds its calls", "mcpgate tenants show acme", func(ctx context.Context, args []string) error {
		tenants, err := api.All(ctx, c.client, api.Tenants, admin.Paging{})
		if err != nil {
			return err
		}
		at := slices.IndexFunc(tenants, func(t admin.Tenant) bool { return t.ID == args[0] })
		if at < 0 {
			return admin.Errorf(admin.ErrNotFound, "there is no tenant %.64q; see `mcpgate tenants list`", args[0])
		}
		return c.show(tenants[at], nil, func() { c.printTenant(tenants[at]) })
	})
}

func (c *cli) printTenant(t admin.Tenant) {
	fields := c.out.Table()
	fields.Field("Tenant", t.ID)
	fields.Field("Description", oneLine(t.Description))
	fields.Field("Agents", t.Agents)
	fields.Field("Servers", t.AllowServers)
	fields.Field("Tools", t.AllowTools)
	fields.Field("Workflows", t.AllowWorkflows)
	fields.Field("Needs approval", t.RequireApproval)
	fields.Field("Self-approval", when(t.AllowSelfApproval, "permitted"))
	fields.Field("Own calls", when(t.ConfirmOwnCalls, "people can confirm theirs"))
	fields.Field("Longest extension", cmp.Or(when(t.LongestExtension() == 0, "none"), t.LongestExtension().String()))
	fields.Field("Target scope", t.TargetScope)
	fields.Field("Rate limit", describeRate(t.RateLimit))
	fields.Field("Each person's limit", describeRate(t.PersonRateLimit))
	fields.Field("After untrusted", t.AfterUntrusted)
	fields.Field("Marks last", when(t.KeepsMarks(), t.MarkTTL.String()))
	fields.Field("Trusted destinations", t.TrustedDestinations)
	fields.Field("Audit payloads", t.AuditPayloads)
	fields.Flush()
	c.printGroups(t.Groups)
	c.printDestinations(t.Notices)
	c.warnOfEach(t.Warnings)
	if t.AfterUntrusted == config.ContainObserve {
		c.next("To see what would have been held", "audit list --held --tenant %s", t.ID)
	}
}

func (c *cli) addTenant() *cobra.Command {
	var tenant config.Tenant
	cmd := c.editing("add ID", "Add a tenant", "mcpgate tenants add acme --server github\nmcpgate tenants add interns --require-approval write",
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			tenant.ID = args[0]
			edit, err := api.AddTenant(ctx, c.client, admin.AddTenantInput{Tenant: tenant, EditOptions: options})
			return c.show(edit, err, func() {
				if c.printEdit(edit, "Added tenant "+tenant.ID); edit.DryRun {
					return
				}
				if len(tenant.AllowServers) == 0 {
					c.next("Next, let it use a server", "tenants grant %s SERVER", tenant.ID)
				} else {
					c.adviseAgent(tenant.ID)
				}
			})
		})
	cmd.Flags().StringSliceVar(&tenant.AllowServers, "server", nil, "grant all that the server `ID` allowlists")
	completeFlag(cmd, "server", c.completer(c.serverIDs))
	return tenantFlags(cmd, &tenant)
}

func (c *cli) updateTenant() (cmd *cobra.Command) {
	var tenant config.Tenant
	var revoke []string
	cmd = c.editing("update ID", "Correct a tenant; what you leave out stays", "mcpgate tenants update acme --require-approval write\nmcpgate tenants update acme --revoke-tool github__create_issue",
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			edit, err := api.UpdateTenant(ctx, c.client, admin.UpdateTenantInput{
				ID: args[0], Description: ifGiven(cmd, "description", tenant.Description), RequireApproval: ifGiven(cmd, "require-approval", tenant.RequireApproval),
				AllowWorkflows: ifGiven(cmd, "workflow", tenant.AllowWorkflows), RevokeTools: revoke, EditOptions: options,
				AfterUntrusted: ifGiven(cmd, "after-untrusted", tenant.AfterUntrusted), TrustedDestinations: ifGiven(cmd, "trusted-destination", tenant.TrustedDestinations),
				ConfirmOwnCalls: ifGiven(cmd, "confirm-own-calls", tenant.ConfirmOwnCalls), MaxExtension: tenant.MaxExtension,
				MarkTTL: ifGiven(cmd, "mark-ttl", tenant.MarkTTL), AuditPayloads: ifGiven(cmd, "audit-payloads", tenant.AuditPayloads),
			})
			return c.show(edit, err, func() {
				if c.printEdit(edit, "Updated tenant "+args[0]); !edit.DryRun && tenant.AfterUntrusted == config.ContainObserve {
					c.next("Once its agents have worked, see what would have been held", "audit list --held --tenant %s", args[0])
				}
			})
		})
	cmd.Long = "Correct a tenant. What you leave out stays, and --workflow and --trusted-destination replace all that it has."
	cmd.Flags().StringSliceVar(&revoke, "revoke-tool", nil, "take away the tool `NAME`, which was granted by name to it or to its groups")
	return tenantFlags(cmd, &tenant)
}

func (c *cli) removeTenant() *cobra.Command {
	return c.editingByID("remove ID", "Remove a tenant that has no agents or operators left", "mcpgate tenants remove interns", api.RemoveTenant, "Removed tenant")
}

func tenantFlags(cmd *cobra.Command, tenant *config.Tenant) *cobra.Command {
	cmd.Flags().StringVar(&tenant.Description, "description", "", "who they are, as `TEXT`")
	workflowFlag(cmd, &tenant.AllowWorkflows)
	choiceFlag(cmd, &tenant.RequireApproval, "require-approval", "the mildest `CLASS` of call that waits for an operator", config.ApproveDestructive, config.ApproveWrite, config.ApproveAll, config.ApproveNone)
	cmd.Flags().BoolVar(&tenant.ConfirmOwnCalls, "confirm-own-calls", false, "let people confirm their own calls, after a fresh sign-in")
	cmd.Flags().Func("max-extension", "let an approver extend an approval for up to `DURATION`; 0 for not at all", func(text string) error {
		tenant.MaxExtension = new(config.Duration)
		return tenant.MaxExtension.UnmarshalText([]byte(text))
	})
	choiceFlag(cmd, &tenant.AfterUntrusted, "after-untrusted", "the `RULE` for calls that could carry data out, once their caller has read untrusted text",
		"", config.ContainAllow, config.ContainObserve, config.ContainRequireApproval, config.ContainForbid)
	cmd.Flags().StringSliceVar(&tenant.TrustedDestinations, "trusted-destination", nil, "exempt calls to `DESTINATION`, such as @acme.com or docs.acme.com, from that rule")
	durationFlag(cmd, &tenant.MarkTTL, "mark-ttl", "keep a caller marked for `DURATION` after such a read; 0 for the default")
	choiceFlag(cmd, &tenant.AuditPayloads, "audit-payloads", "the `PAYLOADS` in its records, where none keeps digests only", "", config.PayloadsMasked, config.PayloadsNone)
	return cmd
}

func (c *cli) grantServer() *cobra.Command {
	var in admin.GrantInput
	cmd := c.editing("grant TENANT SERVER", "Give a tenant all that a server allowlists, now and later", "mcpgate tenants grant acme github\nmcpgate tenants grant acme mail --group support",
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			in.Tenant, in.Server, in.EditOptions = args[0], args[1], options
			edit, err := api.GrantServer(ctx, c.client, in)
			done := fmt.Sprintf("Granted server %s to %s", in.Server, in.Holder())
			if in.Group == "" {
				return c.edited(ctx, edit, err, done, in.Server)
			}
			return c.show(edit, err, func() {
				if c.printEdit(edit, done); !edit.DryRun {
					c.next("To see what its people have", "tenants access %s --group %s", in.Tenant, quote(in.Group))
				}
			})
		})
	cmd.Flags().Var((*oneGroup)(&in.Group), "group", "give it only to the people in the group `NAME`")
	return cmd
}

func (c *cli) revokeServer() *cobra.Command {
	var in admin.GrantInput
	cmd := c.editing("revoke TENANT SERVER", "Take a server, and any of its tools, from a tenant and its groups", "mcpgate tenants revoke acme github\nmcpgate tenants revoke acme mail --group support",
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			in.Tenant, in.Server, in.EditOptions = args[0], args[1], options
			edit, err := api.RevokeServer(ctx, c.client, in)
			return c.showEdit(edit, err, fmt.Sprintf("Took server %s from %s", in.Server, in.Holder()))
		})
	cmd.Flags().Var((*oneGroup)(&in.Group), "group", "take it only from the group `NAME`")
	return cmd
}

func (c *cli) tenantFilter(cmd *cobra.Command, tenant *string) *cobra.Command {
	c.nameFlag(cmd, tenant, "tenant", "only those of the tenant `ID`", c.tenantIDs)
	return cmd
}
