package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
)

func (c *cli) allowTools() *cobra.Command {
	var in admin.AllowInput
	var yes bool
	cmd := c.editing("allow [NAME...]", "Allowlist tools, by exact name", `mcpgate tools allow github__get_issue github__create_issue
mcpgate tools allow --server github get_issue --read-only --tenant acme
mcpgate tools allow --server github --effect read
mcpgate tools allow --server github --all --declare-reads
mcpgate tools allow --server github --all --yes`,
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			in.Tools, in.EditOptions = args, options
			in.All = in.All || len(args) == 0 && in.Server != "" && in.Effect == ""
			if len(args) == 0 && in.Server == "" || len(args) > 0 && (in.All || in.Effect != "") {
				return errors.New("name the tools, or else give --server with --all or --effect")
			}
			if (len(args) == 0 || in.DeclareReads) && !in.DryRun {
				if err := c.previewAllow(ctx, &in, yes); err != nil {
					return err
				}
			}
			edit, err := api.AllowTools(ctx, c.client, in)
			return c.editedTools(ctx, edit, err, "Allowed")
		})
	cmd.Long = `Add tools to their servers' allowlists.

--all and --effect are not wildcards. They show the tools that the server has
now, and once you agree, exactly those names are written out.

A tool is checked as a write until you declare it read-only. --declare-reads shows
which tools seem to change nothing, and declares those once you agree.`
	flags := cmd.Flags()
	flags.BoolVar(&in.All, "all", false, "all of the server's tools, after a preview")
	choiceFlag(cmd, &in.Effect, "effect", "the server's tools of one `EFFECT`, after a preview", config.EffectRead, config.EffectWrite, config.EffectDestructive)
	flags.BoolVarP(&yes, "yes", "y", false, "take the preview without asking")
	flags.BoolVar(&in.ReadOnly, "read-only", false, "also declare that the tools change nothing")
	flags.BoolVar(&in.DeclareReads, "declare-reads", false, "also declare the likely reads among the tools read-only, after a preview")
	c.nameFlag(cmd, &in.Tenant, "tenant", "also grant the tools to the tenant `ID`", c.tenantIDs)
	seenFlag(cmd, &in.Seen, "tools show")
	cmd.MarkFlagsMutuallyExclusive("all", "effect")
	cmd.MarkFlagsMutuallyExclusive("read-only", "declare-reads")
	return c.takesToolNames(cmd, &in.Server)
}

// previewAllow ties the edit to the names and definitions that were shown, so that nothing which appears meanwhile gets in.
func (c *cli) previewAllow(ctx context.Context, in *admin.AllowInput, yes bool) error {
	preview, err := c.dryRunAllow(ctx, *in)
	if err != nil {
		return err
	}
	if len(preview.Tools) == 0 {
		return fmt.Errorf("there is nothing to allow: %s", commas(preview.Warnings))
	}
	var seen admin.Seen
	var names []string
	reads := slices.DeleteFunc(preview.LikelyReads, func(read admin.LikelyRead) bool { return read.Disputed || !in.DeclareReads })
	table := c.notes.Table("TOOL", "EFFECT", "DESCRIPTION").Prose()
	for _, tool := range preview.Tools {
		effect := colored(tool.Effect)
		if slices.ContainsFunc(reads, func(read admin.LikelyRead) bool { return read.Name == tool.Name }) {
			effect = colored("read-only")
		}
		table.Row(tool.Name, effect, toolSummary(tool))
		names, seen = append(names, tool.Original), append(seen, tool.Digest)
	}
	table.Flush()
	for _, read := range reads {
		if read.Doubt != "" {
			c.warn("%s: %s", read.Name, read.Doubt)
		}
	}
	if len(in.Tools) == 0 {
		in.Tools = names
	}
	in.All, in.Effect, in.IfVersion, in.Seen = false, "", &preview.Version, seen
	// The edit by name cannot warn of the tools that the preview left out, so print the warnings that it lacks.
	byName, err := c.dryRunAllow(ctx, *in)
	if err != nil {
		return err
	}
	c.warnOfEach(slices.DeleteFunc(preview.Warnings, func(w string) bool { return slices.Contains(byName.Warnings, w) }))
	if yes || !preview.Changed && len(reads) == 0 {
		return nil
	}
	tools, declared := count(len(names), "tool"), when(in.DeclareReads, fmt.Sprintf(" and declare %d read-only", len(reads)))
	return c.confirm(ctx, "Allow "+tools+declared+"?", "to allow the "+tools+" above"+declared+", repeat the command with --yes")
}

// dryRunAllow declares no reads, so that its result lists them.
func (c *cli) dryRunAllow(ctx context.Context, in admin.AllowInput) (admin.ToolEdit, error) {
	in.DryRun, in.DeclareReads = true, false
	return api.AllowTools(ctx, c.client, in)
}

func (c *cli) editedTools(ctx context.Context, edit admin.ToolEdit, err error, did string) error {
	names := make([]string, len(edit.Tools))
	for i, tool := range edit.Tools {
		names[i] = tool.Name
	}
	if err := c.show(edit, err, func() { c.printEdit(edit.Edit, did+" "+commas(names)) }); err != nil || edit.DryRun {
		return err
	}
	if err := c.await(ctx, edit.Discoveries, edit.Time, discoveryTimeout); err != nil {
		return err
	}
	if len(edit.Tools) > 0 && edit.Tools[0].Allowed {
		c.offerReads(edit.LikelyReads)
		c.advise(ctx, edit.Tools[0].Server)
	}
	return nil
}

// offerReads prints the commands that declare likely reads. It asks nothing, since a script may run at a terminal.
func (c *cli) offerReads(reads []admin.LikelyRead) {
	var likely, disputed []string
	for _, read := range reads {
		if read.Disputed {
			disputed = append(disputed, quote(read.Name))
		} else {
			likely = append(likely, quote(read.Name))
		}
	}
	if len(likely) > 0 && !c.json {
		c.next("These look like reads, and are checked as writes until declared. To review and declare them", "tools allow --declare-reads %s", strings.Join(likely, " "))
	}
	if len(disputed) > 0 && !c.json {
		c.next("These may be reads too, but their names, annotations or text say otherwise (`mcpgate tools show` has these). To declare them all the same", "tools allow --read-only %s", strings.Join(disputed, " "))
	}
}

func (c *cli) revokeTools() *cobra.Command {
	var in admin.RevokeInput
	cmd := c.editing("revoke [NAME...]", "Take tools off their allowlists", "mcpgate tools revoke github__delete_repo\nmcpgate tools revoke --server github --all",
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			in.Tools, in.EditOptions = args, options
			edit, err := api.RevokeTools(ctx, c.client, in)
			return c.editedTools(ctx, edit, err, "Revoked")
		})
	cmd.Flags().BoolVar(&in.All, "all", false, "all of the server's tools")
	return c.takesToolNames(cmd, &in.Server)
}
