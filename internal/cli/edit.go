package cli

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/cli/terminal"
	"mcpgate/internal/policy/judge"
)

// discoveryTimeout allows for a queue, a cold start and a slow server.
const discoveryTimeout = 2 * time.Minute

// editing returns a command that changes the configuration.
func (c *cli) editing(use, short, example string, run func(context.Context, []string, admin.EditOptions) error) *cobra.Command {
	var options admin.EditOptions
	cmd := c.remote(use, short, example, func(ctx context.Context, args []string) error { return run(ctx, args, options) })
	editFlags(cmd, &options)
	return cmd
}

// editingByID returns a command that makes one edit of the thing that its argument names.
func (c *cli) editingByID(use, short, example string, operation api.Operation[admin.EditRef, admin.Edit], did string) *cobra.Command {
	return c.editing(use, short, example, func(ctx context.Context, args []string, options admin.EditOptions) error {
		edit, err := operation(ctx, c.client, admin.EditRef{ID: args[0], EditOptions: options})
		return c.showEdit(edit, err, did+" "+args[0])
	})
}

func editFlags(cmd *cobra.Command, options *admin.EditOptions) {
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "show the change, and do not make it")
	cmd.Flags().Func("if-version", "fail unless the configuration is at version `N`", func(text string) error {
		version, err := strconv.Atoi(text)
		if options.IfVersion = &version; err != nil {
			return errors.New("write the number that `mcpgate status` shows")
		}
		return nil
	})
}

// edited reports an edit, waits for the discoveries that it queued, and says what to do next about a server, if any is named.
func (c *cli) edited(ctx context.Context, edit admin.Edit, err error, did, server string) error {
	if err := c.showEdit(edit, err, did); err != nil || edit.DryRun {
		return err
	}
	if err := c.await(ctx, edit.Discoveries, edit.Time, discoveryTimeout); err != nil {
		return err
	}
	c.advise(ctx, server)
	return nil
}

func (c *cli) showEdit(edit admin.Edit, err error, did string) error {
	return c.show(edit, err, func() { c.printEdit(edit, did) })
}

func (c *cli) printEdit(edit admin.Edit, did string) {
	switch {
	case !edit.Changed:
		c.out.Line("Nothing to change.")
	case edit.DryRun:
		c.out.Diff(edit.Diff)
		c.printAccess(c.out, edit.Access, edit.AccessPartial)
		c.warnOfExposures(edit.Exposures)
		c.notes.Line("This was a dry run, so nothing was changed.")
	default:
		c.out.Line("%s.", did)
		c.printAccess(c.notes, edit.Access, edit.AccessPartial)
	}
	c.warnOfEach(edit.Warnings)
}

// printAccess says who gains and who loses what. The JSON has the names that it leaves out.
func (c *cli) printAccess(w *terminal.Writer, changes []judge.AccessChange, partial bool) {
	const namesInALine = 8
	if len(changes) > 0 {
		w.Heading("Access")
	}
	for _, change := range changes {
		w.Line("  %s", change.Sentence(namesInALine))
	}
	if partial {
		c.warn("%s", admin.AccessPartialWarning)
	}
}

func (c *cli) warnOfExposures(exposures []string) {
	for _, exposure := range exposures {
		c.warn("%s; this needs --confirm", exposure)
	}
}

// await shows discoveries as they end. One that fails is a warning: the change that asked for it stands.
func (c *cli) await(ctx context.Context, servers []string, since time.Time, limit time.Duration) error {
	if len(servers) == 0 || limit == 0 {
		return nil
	}
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	left := len(servers)
	progress := func() {
		c.notes.Progress("Discovering: %d of %s done…", len(servers)-left, count(len(servers), "server"))
	}
	progress()
	err := c.client.Await(waiting, servers, since, func(d admin.Discovery) {
		c.printDiscovery(d)
		left--
		progress()
	})
	if err != nil && ctx.Err() == nil {
		c.warn("the change is live, but %s had not answered yet (%v); see `mcpgate status`", count(left, "server"), err)
		return nil
	}
	return err
}

func (c *cli) printDiscovery(d admin.Discovery) {
	if d.State == admin.DiscoveryFailed {
		c.warn("server %s is not discovered: %s", d.Server, d.Problem)
		return
	}
	c.notes.Line("Discovered %s: %s, %d served.", d.Server, count(d.Tools.Advertised, "tool"), d.Tools.Served)
	c.warnOfMissingTools(d)
	c.warnOfEach(d.Warnings)
	for _, concern := range guardConcerns(d.Server, d.Tools) {
		c.warn("server %s: %s", d.Server, concern)
	}
}

func (c *cli) warnOfMissingTools(d admin.Discovery) {
	if len(d.Tools.Missing) > 0 {
		c.warn("server %s does not advertise these allowlisted tools: %s", d.Server, commas(d.Tools.Missing))
	}
}

func confirmFlag(cmd *cobra.Command, confirm *bool) {
	cmd.Flags().BoolVar(confirm, "confirm", false, "let a server's credential go to its new origin")
}

// seenFlag lets a command name the version that the command shownBy printed.
func seenFlag(cmd *cobra.Command, seen *admin.Seen, shownBy string) {
	cmd.Flags().Func("seen", "act only on the `VERSION` that \""+shownBy+"\" printed, and fail if that has changed", func(version string) error {
		if version = strings.TrimSpace(version); version == "" { // An unset variable must not turn the check off.
			return errors.New("the version is empty")
		}
		*seen = append(*seen, version)
		return nil
	})
}
