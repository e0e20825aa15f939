package cli

import (
	"context"
	"errors"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/scan"
	"mcpgate/internal/cli/terminal"
)

// proposals returns the subject's. Only those of configured servers have a version, and can be accepted.
func (c *cli) proposals(ctx context.Context, subject scanSubject) (found admin.Proposals, _ error) {
	if subject.isStored {
		return api.Proposals(ctx, c.client, admin.ProposalQuery{Server: subject.name})
	}
	for _, server := range subject.servers {
		proposals, undecided := scan.Propose(server)
		found.Proposals, found.Undecided = append(found.Proposals, proposals...), append(found.Undecided, undecided...)
	}
	return found, nil
}

// showProposals prints only them, so that the output is YAML or JSON.
func (c *cli) showProposals(ctx context.Context, subject scanSubject) error {
	found, err := c.proposals(ctx, subject)
	return c.show(found, err, func() {
		if len(found.Proposals) == 0 {
			c.notes.Line(noProposals)
		} else {
			c.printYAML(scan.ProposalsYAML(found.Proposals))
		}
		c.adviseOnProposals(subject, found)
	})
}

const noProposals = "Nothing to propose. Names do not show every untrusted source, so look for others."

// appendProposals follows the findings. It cannot fail the scan, since a gateway of an earlier release has none.
func (c *cli) appendProposals(ctx context.Context, subject scanSubject) {
	found, err := c.proposals(ctx, subject)
	if err != nil {
		c.warn("the proposals for untrusted and destinations could not be read: %v", err)
	} else if len(found.Proposals) > 0 {
		printProposals(c.out, found)
	}
	c.adviseOnProposals(subject, found)
}

func printProposals(w *terminal.Writer, found admin.Proposals) {
	w.Heading("Proposed from the server's own words, so check each")
	w.Block("", scan.ProposalsYAML(found.Proposals))
}

func (c *cli) printUndecided(found admin.Proposals) {
	if len(found.Undecided) > 0 {
		c.notes.Heading("No destinations are proposed for these, so decide yourself")
	}
	for _, u := range found.Undecided {
		c.notes.Line("  %s of %s: %s", excerpt(u.Tool), excerpt(u.Server), u.Reason)
	}
}

func (c *cli) adviseOnProposals(subject scanSubject, found admin.Proposals) {
	if c.printUndecided(found); len(found.Proposals) == 0 {
		return
	}
	if !subject.isStored {
		c.notes.Line("\nAdd these lines to the server's entry in your file, for the tools in its allow_tools.")
		return
	}
	c.warnOfMoreProposals(found)
	c.next("Add these lines to your file, or to accept exactly these", "scan %s--accept --seen %s", when(subject.name != "", subject.name+" "), found.Version)
}

func (c *cli) warnOfMoreProposals(found admin.Proposals) {
	if found.More > 0 {
		c.warn("%s will follow once these are declared", count(found.More, "more proposal"))
	}
}

// acceptProposals shows the proposals and asks, unless in names the version that was seen.
func (c *cli) acceptProposals(ctx context.Context, subject scanSubject, in admin.AcceptProposalsInput, yes bool) error {
	if !subject.isStored {
		return errors.New("--accept applies only to a configured server; for a file or a URL, paste what --proposals prints into your configuration")
	}
	if in.Server = subject.name; len(in.Seen) == 0 {
		found, err := c.proposals(ctx, subject)
		if c.printUndecided(found); err != nil || len(found.Proposals) == 0 {
			return c.show(admin.ProposalEdit{}, err, func() { c.out.Line(noProposals) })
		}
		printProposals(c.notes, found)
		c.warnOfMoreProposals(found)
		if in.Seen = (admin.Seen{found.Version}); !yes && !in.DryRun {
			if err := c.confirm(ctx, "Accept "+count(len(found.Proposals), "proposal")+"?", "to accept what is shown above, repeat the command with --seen "+found.Version); err != nil {
				return err
			}
		}
	}
	edit, err := api.AcceptProposals(ctx, c.client, in)
	return c.show(edit, err, func() {
		if c.printEdit(edit.Edit, "Accepted "+count(len(edit.Accepted), "proposal")); edit.Changed && !edit.DryRun {
			c.next("Labels hold nothing until a tenant sets after_untrusted. To see which agents need it", "agents show")
		}
	})
}
