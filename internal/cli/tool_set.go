package cli

import (
	"context"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
)

const effectInferred config.Effect = "inferred"

func (c *cli) setTool() *cobra.Command {
	var in admin.SetToolInput
	var readOnly bool
	var cmd *cobra.Command
	cmd = c.editing("set NAME", "Declare a tool's effect, scopes, timeout or description, or that it is read-only, or undo that", `mcpgate tools set github__get_issue --read-only
mcpgate tools set github__merge --effect destructive --scope repo:admin --timeout 20s
mcpgate tools set github__merge --read-only=false --effect inferred --scope '' --timeout 0`,
		func(ctx context.Context, args []string, options admin.EditOptions) error {
			in.Name, in.EditOptions = args[0], options
			flags := cmd.Flags()
			if flags.Changed("read-only") {
				in.ReadOnly = &readOnly
			}
			if in.Effect == effectInferred {
				in.Effect, in.Clear = "", append(in.Clear, "effect")
			}
			if flags.Changed("scope") && len(in.Scopes) == 0 {
				in.Clear = append(in.Clear, "scopes")
			}
			if flags.Changed("timeout") && in.Timeout == 0 {
				in.Clear = append(in.Clear, "timeout")
			}
			if flags.Changed("description") && in.Description == "" {
				in.Clear = append(in.Clear, "description")
			}
			edit, err := api.SetTool(ctx, c.client, in)
			return c.editedTools(ctx, edit, err, "Updated")
		})
	cmd.Long = "Change what is declared about a tool. What is not named stays as it is.\nA tool that is not allowed can be restricted, ready for when it is."
	flags := cmd.Flags()
	flags.BoolVar(&readOnly, "read-only", false, "declare that the tool changes nothing; --read-only=false undoes it")
	choiceFlag(cmd, &in.Effect, "effect", "the most that a call can do, as an `EFFECT`", config.EffectRead, config.EffectWrite, config.EffectDestructive, effectInferred)
	flags.StringSliceVar(&in.Scopes, "scope", nil, "each `SCOPE` that a caller needs, in place of those before; '' for none")
	durationFlag(cmd, &in.Timeout, "timeout", "end a call after `DURATION`; 0 for the server's timeout")
	flags.StringVar(&in.Description, "description", "", "the `TEXT` that clients get in place of the server's description; '' for the server's")
	seenFlag(cmd, &in.Seen, "tools show")
	cmd.MarkFlagsOneRequired("read-only", "effect", "scope", "timeout", "description")
	return c.takesToolNames(cmd, &in.Server)
}
