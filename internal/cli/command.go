package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, SuggestionsMinimumDistance: 2, DisableFlagsInUseLine: true,
		// Left to itself, cobra answers a mistyped subcommand with help and success.
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if like := cmd.SuggestionsFor(args[0]); len(like) > 0 {
				return fmt.Errorf("there is no command %q; did you mean %s?", args[0], strings.Join(like, " or "))
			}
			return fmt.Errorf("there is no command %q", args[0])
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

// An action is the body of a command.
type action func(ctx context.Context, args []string) error

// command returns a command whose usage line also says how many arguments it
// takes: NAME is required, [NAME] is optional, and ... repeats.
func (c *cli) command(use, short, example string, run action) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Example: "  " + strings.ReplaceAll(example, "\n", "\n  "),
		Args: checkArguments, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			c.started = true
			return run(cmd.Context(), args)
		},
	}
}

// checkArguments never quotes an argument: a stray one may be a secret.
func checkArguments(cmd *cobra.Command, args []string) error {
	wanted := strings.Fields(cmd.Use)[1:]
	if len(args) < len(wanted) && !strings.HasPrefix(wanted[len(args)], "[") {
		return fmt.Errorf("%s is missing", strings.TrimSuffix(wanted[len(args)], "..."))
	}
	if len(args) > len(wanted) && !strings.Contains(cmd.Use, "...") {
		return fmt.Errorf("too many arguments for `%s %s`", cmd.Parent().CommandPath(), cmd.Use)
	}
	return nil
}

// remote returns a command that uses the admin API, and takes --json.
func (c *cli) remote(use, short, example string, run action) *cobra.Command {
	return c.withJSON(c.command(use, short, example, c.connected(run)))
}

func (c *cli) connected(run action) action {
	return func(ctx context.Context, args []string) error {
		if err := c.dial(ctx); err != nil {
			return err
		}
		return run(ctx, args)
	}
}

func (c *cli) withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&c.json, "json", false, "print the result as JSON")
	return cmd
}

// optional returns an argument, or "" if it was left out.
func optional(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}
