package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
)

const effectInferred config.Effect = "inferred"

func (c *cli) setTool() *cobra.Command {
	var in admin.SetToolInput
	var readOnly, staysInside bool
	var untrusted string
	var destinations, filters, argumentFilters, skipFilters, fixed []string
	var cmd *cobra.Command
	cmd = c.editing("set NAME", "Declare that a tool is read-only or untrusted, or its effect, scopes, destinations and more, or undo that", `mcpgate tools set github__get_issue --read-only
mcpgate tools set github__merge --effect destructive --scope repo:admin --timeout 20s
mcpgate tools set mail__send_email --destination to,cc,bcc
mcpgate tools set mail__save_draft --stays-inside --untrusted=false
mcpgate tools set shop__listOrders --fixed per_page=50 --fixed sort=null
mcpgate tools set github__merge --read-only=false --effect inferred --scope '' --timeout 0`,
		func(ctx context.Context, args []string, options admin.EditOptions) (err error) {
			in.Name, in.EditOptions = args[0], options
			if in.Fixed, err = parseFixed(fixed); err != nil {
				return err
			}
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
			if untrusted == "inherit" {
				in.Clear = append(in.Clear, "untrusted")
			} else {
				in.Untrusted = ifGiven(cmd, "untrusted", untrusted == "true")
			}
			// An empty value undeclares them. An unset variable must not exempt a write.
			if staysInside || len(destinations) > 0 {
				in.Destinations = append(config.Destinations{}, destinations...)
			} else if flags.Changed("destination") {
				in.Clear = append(in.Clear, "destinations")
			} else if flags.Changed("stays-inside") {
				return errors.New("to undo --stays-inside, give --destination ''")
			}
			in.Filters, in.ArgumentFilters, in.SkipFilters = ifGiven(cmd, "filter", filters), ifGiven(cmd, "argument-filter", argumentFilters), ifGiven(cmd, "skip-filter", skipFilters)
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
	choiceFlag(cmd, &untrusted, "untrusted", "whether what it returns can hold an outsider's text, where inherit follows its server, as `WORD`", "true", "false", "inherit")
	flags.Lookup("untrusted").NoOptDefVal = "true"
	flags.StringSliceVar(&destinations, "destination", nil, "each `ARGUMENT` that says where data goes, in place of those before; '' to declare nothing")
	flags.BoolVar(&staysInside, "stays-inside", false, "declare that it has no destinations, since its data stays inside")
	filterFlags(cmd, &filters, &argumentFilters)
	flags.StringSliceVar(&skipFilters, "skip-filter", nil, "leave out each filter `ID` of the server's, on results and on arguments, in place of those before; '' for none")
	fixedFlag(cmd, &fixed)
	removeFixedFlag(cmd, &in.RemoveFixed)
	cmd.MarkFlagsMutuallyExclusive("destination", "stays-inside")
	seenFlag(cmd, &in.Seen, "tools show")
	cmd.MarkFlagsOneRequired("read-only", "effect", "scope", "timeout", "description", "untrusted", "destination", "stays-inside", "filter", "argument-filter", "skip-filter", "fixed", "remove-fixed")
	return c.takesToolNames(cmd, &in.Server)
}
