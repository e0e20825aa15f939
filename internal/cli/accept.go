package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/cli/terminal"
	"mcpgate/internal/upstream/catalog"
)

func (c *cli) acceptTools() *cobra.Command {
	var server, digest string
	var of catalog.Type
	var yes bool
	cmd := c.remote("accept [NAME]", "Accept the changed definition of a tool, a prompt or a resource, or all of a server's", `mcpgate tools accept github__create_issue
mcpgate tools accept github__create_issue --digest DIGEST    # as "tools show" printed it
mcpgate tools accept --server github --type prompt triage
mcpgate tools accept --server github --type instructions
mcpgate tools accept --server github`,
		func(ctx context.Context, args []string) error {
			if len(args) == 0 && (server == "" || digest != "" && of != catalog.Instructions) {
				return errors.New("name a tool, or give --server alone for all of a server's")
			}
			changes, err := c.changes(ctx, server, of, optional(args, 0))
			if err != nil || len(changes) == 0 {
				return c.show(admin.Accepted{}, err, func() { c.out.Line("Nothing differs from its pin.") })
			}
			if digest == "" {
				if err := c.review(ctx, changes, yes); err != nil {
					return err
				}
			}
			in := admin.AcceptInput{Server: changes[0].Server}
			for _, change := range changes {
				in.Add(typeOf(change), change.Original, cmp.Or(digest, change.Digest))
			}
			accepted, err := api.AcceptTools(ctx, c.client, in)
			return c.show(accepted, err, func() {
				for _, change := range changes {
					c.out.Line("Accepted the new definition of %s.", changeName(change))
				}
				c.warnOfEach(accepted.Warnings)
			})
		})
	cmd.Long = `Show how definitions differ from their pins, and once you agree, pin exactly the versions shown.
If the server changes one again meanwhile, nothing is accepted.

NAME is a tool's, unless --type says otherwise. Without NAME, all of the server's changes
are shown, or those of one --type.`
	choiceFlag(cmd, &of, "type", "the `TYPE` of definition", catalog.Tool, catalog.Prompt, catalog.Resource, catalog.Template, catalog.Instructions)
	cmd.Flags().StringVar(&digest, "digest", "", "accept the version with `DIGEST` without asking, and no other")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "accept what is shown without asking")
	return c.takesToolNames(cmd, &server)
}

// changes returns one definition's change, or without a name all of a server's.
func (c *cli) changes(ctx context.Context, server string, of catalog.Type, name string) ([]admin.Change, error) {
	if name == "" || cmp.Or(of, catalog.Tool) != catalog.Tool {
		return c.serverChanges(ctx, server, of, name)
	}
	detail, err := api.Tool(ctx, c.client, admin.ToolRef{Name: name, Server: server})
	if detail.Change == nil {
		return nil, err
	}
	return []admin.Change{*detail.Change}, err
}

func (c *cli) serverChanges(ctx context.Context, server string, of catalog.Type, name string) ([]admin.Change, error) {
	if server == "" {
		return nil, fmt.Errorf("give --server, and the server's own name for the %s", of)
	}
	detail, err := api.Server(ctx, c.client, admin.Ref{ID: server})
	if err != nil {
		return nil, err
	}
	named := func(o admin.Offer) bool { return o.Type == of && o.Name == name }
	if name != "" && of != catalog.Instructions && !slices.ContainsFunc(slices.Concat(detail.Prompts, detail.Resources), named) {
		return nil, fmt.Errorf("server %s has no %s %.128q; see `mcpgate servers show %[1]s`", server, of, name)
	}
	return slices.DeleteFunc(slices.Concat(detail.Changes, detail.OfferChanges), func(change admin.Change) bool {
		return of != "" && typeOf(change) != of || name != "" && change.Original != name
	}), nil
}

// typeOf allows for a gateway of release 0bc33ae, whose changes are all of tools and do not say so.
func typeOf(change admin.Change) catalog.Type { return cmp.Or(change.Type, catalog.Tool) }

func (c *cli) review(ctx context.Context, changes []admin.Change, yes bool) error {
	for _, change := range changes {
		printChange(c.notes, change)
	}
	if yes {
		return nil
	}
	instead := "to accept what is shown above, repeat the command with --yes"
	if len(changes) == 1 {
		instead = "to accept the version above, repeat the command with --digest " + changes[0].Digest
	}
	return c.confirm(ctx, "Accept "+count(len(changes), "definition")+"?", instead)
}

func changeName(change admin.Change) string {
	switch typeOf(change) {
	case catalog.Tool:
		return change.Name
	case catalog.Instructions:
		return "the instructions of " + change.Server
	}
	return string(change.Type) + " " + change.Name
}

func printChange(w *terminal.Writer, change admin.Change) {
	w.Heading(changeName(change) + cmp.Or(
		when(change.Withheld, " has changed, and is withheld"),
		when(change.Type == catalog.Instructions, " have changed, and are served as they were pinned"),
		when(change.New, " is new, and is listed without its text"),
		" was reworded, and is served with the pinned text"))
	w.Diff(change.Diff)
	for _, warning := range change.Warnings {
		w.Line("%s %s", terminal.Yellow.Of("warning:"), warning)
	}
}

// maxShownChanges keeps a server's summary readable when thousands of its resources are new.
const maxShownChanges = 10

func (c *cli) printOfferChanges(changes []admin.Change) {
	for _, change := range changes[:min(len(changes), maxShownChanges)] {
		printChange(c.out, change)
		c.next("To accept exactly this version", "tools accept --server %s --type %s %s --digest %s", change.Server, change.Type, quote(change.Original), change.Digest)
	}
	if more := len(changes) - maxShownChanges; more > 0 {
		c.next("To review these and "+count(more, "more change"), "tools accept --server %s", changes[0].Server)
	}
}
