package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/scan"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/policy"
)

func (c *cli) tools() *cobra.Command {
	return group("tools", "Review, allow, restrict and revoke tools", c.listTools(), c.showTool(), c.allowTools(), c.setTool(), c.revokeTools(), c.acceptTools())
}

// takesToolNames adds --server to a command whose arguments are tools.
func (c *cli) takesToolNames(cmd *cobra.Command, server *string) *cobra.Command {
	c.nameFlag(cmd, server, "server", "the server's `ID`, with which a tool goes by the server's own name for it", c.serverIDs)
	return c.completes(cmd, c.toolNames(server))
}

func (c *cli) listTools() *cobra.Command {
	var query admin.ToolQuery
	cmd := c.remote("list", "List the tools that are advertised or allowlisted", "mcpgate tools list --server github\nmcpgate tools list --allowed --json",
		func(ctx context.Context, _ []string) error {
			tools, err := api.All(ctx, c.client, api.Tools, query)
			empty := cmp.Or(when(query.Allowed, "No tool is allowed yet. Choose from `mcpgate tools list`, and run `mcpgate tools allow`."),
				"No tools are known. `mcpgate servers test "+cmp.Or(query.Server, "ID")+"` discovers a server's.")
			return list(c, tools, err, empty, "TOOL, STATE, EFFECT, TENANTS, DESCRIPTION", func(t admin.Tool) []any {
				return []any{t.Name, colored(t.State), colored(t.Effect), t.GrantedTo(), toolSummary(t)}
			})
		})
	c.nameFlag(cmd, &query.Server, "server", "only those of the server `ID`", c.serverIDs)
	cmd.Flags().BoolVar(&query.Allowed, "allowed", false, "only the allowlisted ones")
	return cmd
}

// toolSummary is a tool's description, or what is wrong with it, after any method and path.
func toolSummary(t admin.Tool) string {
	warnings := slices.Concat(t.Warnings, t.Cautions)
	summary := cmp.Or(when(t.State == admin.ToolInvalid || t.State == admin.ToolUnguarded, t.Withheld), when(len(warnings) > 0, "warning: "+strings.Join(warnings, "; ")),
		when(t.Reworded, "(reworded upstream) ")+oneLine(t.Description))
	return when(t.Method != "" && summary != t.Route(), t.Route()+": ") + summary
}

func (c *cli) showTool() *cobra.Command {
	var ref admin.ToolRef
	cmd := c.remote("show NAME", "Show a tool's or a workflow's definition, what changed in it, and what an agent's call would meet",
		"mcpgate tools show github__create_issue\nmcpgate tools show github__delete_repo --agent ci\nmcpgate tools show github__delete_repo --group support --group sales",
		func(ctx context.Context, args []string) error {
			ref.Name = args[0]
			detail, err := api.Tool(ctx, c.client, ref)
			return c.show(detail, err, func() { c.printTool(detail, describeCaller(ref)) })
		})
	c.nameFlag(cmd, &ref.Agent, "agent", "explain what a call by the agent `ID` would meet", c.agentIDs)
	c.nameFlag(cmd, &ref.Tenant, "tenant", "explain that for a person of the tenant `ID`, with --agent as their profile", c.tenantIDs)
	groupsFlag(cmd, &ref.Groups)
	endpointFlag(cmd, &ref.Endpoint)
	return c.takesToolNames(cmd, &ref.Server)
}

func describeCaller(ref admin.ToolRef) string {
	if ref.Tenant == "" && len(ref.Groups) == 0 {
		return ref.Agent
	}
	return "someone" + when(ref.Tenant != "", " of "+ref.Tenant) + " in " + cmp.Or(commas(ref.Groups), "no group") + when(ref.Agent != "", " with the profile "+ref.Agent)
}

func (c *cli) printTool(detail admin.ToolDetail, caller string) {
	tool, declared, fields := detail.Tool, detail.Declaration, c.out.Table()
	fields.Field("Tool", tool.Name)
	if detail.Workflow == nil {
		fields.Field("Upstream", tool.Original+" on server "+tool.Server)
	} else {
		fields.Field("Workflow", describeSteps(detail.Workflow.Steps))
	}
	fields.Field("Request", tool.Route())
	fields.Field("Fixed", describeFixed(detail.FixedValues()))
	fields.Field("Set by the entry", detail.SetByEntry)
	fields.Field("State", colored(tool.State))
	fields.Field("Because", tool.Withheld)
	for _, warning := range slices.Concat(tool.Warnings, tool.Cautions) {
		fields.Field("Warning", warning)
	}
	for _, note := range detail.Notes {
		fields.Field("Note", note)
	}
	fields.Field("Version", tool.Digest)
	effect := colored(tool.Effect)
	effect.Value = fmt.Sprintf("%s (source: %s)", tool.Effect, tool.EffectSource)
	fields.Field("Effect", effect)
	fields.Field("Scopes", declared.Scopes)
	fields.Field("Targets", declared.Targets)
	fields.Field("Paths", declared.Paths)
	fields.Field("Not secret", declared.NotSecret)
	fields.Field("Timeout", when(declared.Timeout > 0, declared.Timeout.String()))
	fields.Field("Rate limit", describeRate(declared.RateLimit))
	fields.Field("Untrusted", cmp.Or(when(detail.Untrusted, "yes"+when(declared.Untrusted == nil, ", as its server is")), when(declared.Untrusted != nil, "no")))
	fields.Field("Destinations", cmp.Or(commas(declared.Destinations), when(declared.Destinations != nil, "none: its data stays inside")))
	fields.Field("Filters", detail.Filters)
	fields.Field("Argument filters", detail.ArgumentFilters)
	fields.Field("Skips filters", declared.SkipFilters)
	fields.Field("Tenants", tool.GrantedTo())
	fields.Field("Last call", describeUse(tool.LastCall))
	fields.Field("Last error", describeUse(tool.LastError))
	fields.Flush()

	if detail.Explanation != nil {
		c.printExplanation(detail.Explanation, "A call by "+caller)
	} else if len(detail.Definition) > 0 {
		c.out.Heading("Definition" + when(detail.Change != nil, ", as pinned"))
		c.out.Block("  ", indentJSON(detail.Definition))
		if detail.OwnDescription != "" {
			c.out.Heading("The server's own description, which clients do not get")
			c.out.Block("  ", detail.OwnDescription)
		}
	}
	c.printFindings(detail.Findings)
	if change := detail.Change; change != nil {
		printChange(c.out, *change)
		c.next("To accept exactly this version", "tools accept %s --digest %s", change.Name, change.Digest)
	}
}

func describeRate(limit config.RateLimit) string {
	return when(limit.Calls > 0, fmt.Sprintf("%s in %s", count(limit.Calls, "call"), config.Duration(limit.Period())))
}

func describeSteps(steps []config.Step) string {
	tools := make([]string, len(steps))
	for i, step := range steps {
		tools[i] = step.Tool
	}
	return strings.Join(tools, ", then ")
}

func describeUse(use audit.Use) string {
	return when(use.Call != "", fmt.Sprintf("%s, %s (call %s)%s", ago(use.Time), use.Outcome, use.Call, when(use.Error != "", ": "+use.Error)))
}

func (c *cli) printExplanation(e *policy.Explanation, of string) {
	c.out.Line("\n%s: %s", of, colored(e.Verdict))
	table := c.out.Table("CHECK", "VERDICT", "DETAIL")
	for _, line := range e.Lines {
		table.Row(line.Check, colored(line.Verdict), line.Detail)
	}
	table.Flush()
}

func (c *cli) printFindings(findings []scan.Finding) {
	if len(findings) == 0 {
		return
	}
	c.out.Heading("Findings")
	for _, f := range findings {
		c.out.Line("  %s %s: %s", colored(f.Severity), f.Rule, strings.TrimSpace(f.Message+" "+f.Remedy))
	}
}
