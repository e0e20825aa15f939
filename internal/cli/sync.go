package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet/registry"
)

const registryTokenVariable = "MCPGATE_REGISTRY_TOKEN"

func (c *cli) sync() *cobra.Command {
	var client registry.Client
	var search string
	var sources, all, confirm bool
	cmd := c.editing("sync [ID...]", "Compare an MCP Registry with the fleet, and make the changes that you pick", `mcpgate sync --search github             # show proposals
mcpgate sync --search github github      # make one of them
mcpgate sync --registry https://registry.example.com --all
mcpgate sync --sources                   # what Cloud Map and DNS announce`,
		func(ctx context.Context, args []string, options admin.EditOptions) (err error) {
			var comparison registry.Comparison
			if sources {
				comparison, err = c.compareSources(ctx)
			} else {
				comparison, err = c.compareRegistry(ctx, client, search)
			}
			for _, w := range comparison.Withdrawn {
				c.warn("server %s is %s in the registry, as %s; look for its successor, or remove it", w.Server, w.Status, w.Name)
			}
			if err != nil || len(args) == 0 && !all || all && len(comparison.Proposals) == 0 {
				return c.show(comparison, err, func() { c.printComparison(comparison) })
			}
			picked, err := pick(comparison.Proposals, args, all, func(p registry.Proposal) []string { return []string{p.Server.ID, p.Server.Origin} })
			if err != nil {
				return err
			}
			edit, err := api.Sync(ctx, c.client, admin.SyncInput{Proposals: picked, Confirm: confirm, EditOptions: options})
			if err == nil && !c.json && !edit.DryRun {
				c.printProposals(picked)
			}
			kept := when(picked[0].Change != registry.Remove, picked[0].Server.ID)
			return c.edited(ctx, edit, err, "Made "+count(len(picked), "change"), kept)
		})
	cmd.Long = `Propose additions, changed URLs and removals. Name proposals by id or origin to make them.
What is added is disabled, and allows no tool.

The registry is read from this machine, with MCPGATE_REGISTRY_TOKEN if that is set.`
	flags := cmd.Flags()
	flags.StringVar(&client.URL, "registry", registry.OfficialURL, "the registry's `URL`")
	flags.StringVar(&search, "search", "", "only servers whose name contains `TEXT`")
	flags.BoolVar(&sources, "sources", false, "compare the configuration's Cloud Map and DNS sources instead")
	flags.BoolVar(&all, "all", false, "make every proposed change")
	networkFlag(cmd, &client.Network)
	confirmFlag(cmd, &confirm)
	for _, name := range []string{"registry", "search", "network"} {
		cmd.MarkFlagsMutuallyExclusive("sources", name)
	}
	return cmd
}

// pick returns the proposals that were named, or all of them.
func pick[T any](proposals []T, picks []string, all bool, names func(T) []string) ([]T, error) {
	if all && len(picks) > 0 {
		return nil, errors.New("name what you pick, or give --all, but not both")
	}
	for _, name := range picks {
		if !slices.ContainsFunc(proposals, func(p T) bool { return slices.Contains(names(p), name) }) {
			return nil, fmt.Errorf("nothing is proposed under the name %q; leave the names out to see the proposals", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(proposals), func(p T) bool {
		return !all && !slices.ContainsFunc(names(p), func(name string) bool { return slices.Contains(picks, name) })
	}), nil
}

func (c *cli) compareRegistry(ctx context.Context, client registry.Client, search string) (registry.Comparison, error) {
	live, err := api.Export(ctx, c.client)
	if err != nil {
		return registry.Comparison{}, err
	}
	guard, err := newGuard()
	if err != nil {
		return registry.Comparison{}, err
	}
	client.HTTP, client.Token = guard.Client(true), getenv(registryTokenVariable)
	client.Progress = func(entries int) { c.notes.Progress("Reading the registry: %d entries…", entries) }
	client.Progress(0)
	defer c.notes.EndProgress()
	listing, err := client.List(ctx, search)
	return registry.Compare(config.NewView(live.Document), listing), err
}

func (c *cli) compareSources(ctx context.Context) (registry.Comparison, error) {
	report, err := api.Announced(ctx, c.client)
	if err == nil && len(report.Sources) == 0 {
		err = errors.New("the configuration has no sources; add a cloud-map or dns-srv entry under `sources`")
	}
	for _, source := range report.Sources {
		if source.Error != "" || source.Checked.IsZero() {
			c.warn("source %s: %s", source.ID, cmp.Or(source.Error, "it has not been read yet"))
		}
	}
	return report.Comparison, err
}

func (c *cli) printComparison(comparison registry.Comparison) {
	c.printProposals(comparison.Proposals)
	const few = 10 // The public registry has thousands that only run as a command.
	for _, skipped := range comparison.Skipped[:min(len(comparison.Skipped), few)] {
		c.notes.Line("Skipped %s: %s", skipped.Name, skipped.Reason)
	}
	if more := len(comparison.Skipped) - few; more > 0 {
		c.notes.Line("Skipped %d more, which --json lists.", more)
	}
	if len(comparison.Proposals) > 0 {
		c.notes.Line("\nNothing was changed. Repeat the command with the ids that you pick, or with --all.")
	}
}

func (c *cli) printProposals(proposals []registry.Proposal) {
	if len(proposals) == 0 {
		c.out.Line("Nothing to propose.")
		return
	}
	table := c.out.Table("CHANGE", "ID", "URL", "ORIGIN", "NOTE").Prose()
	for _, p := range proposals {
		note := strings.TrimSpace(when(p.OldURL != "", "was "+p.OldURL+" ") + p.Note)
		table.Row(p.Change, p.Server.ID, p.Server.URL, p.Server.Origin, cmp.Or(note, p.Server.Description))
	}
	table.Flush()
}
