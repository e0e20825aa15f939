package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/policy/judge"
)

func (c *cli) plan() *cobra.Command {
	var path string
	var in admin.PlanInput
	cmd := c.withJSON(c.command("plan [FILE]", "Show what applying a file would change", "mcpgate plan -f mcpgate.yaml\nmcpgate plan -f mcpgate.yaml --replay 7d",
		func(ctx context.Context, _ []string) error {
			if err := c.readToPlan(ctx, path, &in); err != nil {
				return err
			}
			if err := c.dial(ctx); err != nil {
				return err
			}
			c.notes.Progress("Comparing…")
			plan, err := api.Plan(ctx, c.client, in)
			c.notes.EndProgress()
			if err := c.show(plan, err, func() { c.printPlan(plan, path) }); err != nil || !plan.Changed {
				return err
			}
			return errFound
		}))
	cmd.Long = "Compare a file with the live configuration, and change nothing.\n\nThe exit code is 0 for no change, 1 for an error and 2 for changes."
	durationFlag(cmd, &in.Replay, "replay", "also judge the recorded calls of the last `DURATION`, such as 7d, against the file")
	return fileFlag(cmd, &path)
}

// readToPlan works without the keys' variables, since a pull request's check should not have them.
func (c *cli) readToPlan(ctx context.Context, path string, in *admin.PlanInput) error {
	file, doc, err := readConfiguration(ctx, path)
	if err != nil {
		return err
	}
	uploads, err := c.readOpenAPIUploads(ctx, path, file, doc)
	if err != nil {
		return err
	}
	c.warnOfWhatIsLeftOut(uploads)
	in.File, in.OpenAPIDigests = file, uploads.digests()
	in.Keys, err = admin.KeyHashes(doc, getenv)
	if problems, ok := errors.AsType[config.Problems](err); ok {
		c.warn("keys are not compared: %s: %s", problems[0].Path, problems[0].Message)
		return nil
	}
	return err
}

func (c *cli) printPlan(plan admin.Plan, path string) {
	c.out.Diff(plan.Diff)
	c.printKeyChanges(plan.Keys)
	if !plan.Changed {
		c.out.Line("No changes: the file matches version %d.", plan.Version)
	}
	c.printAccess(c.out, plan.Access, plan.AccessPartial)
	discards := plan.Diff != "" && plan.Edits != ""
	if discards {
		c.out.Heading("Edits since the last apply, which the file would replace")
		c.out.Diff(plan.Edits)
	}
	if plan.Replay != nil {
		c.printReplay(plan.Replay)
	}
	if plan.ReplayPartial && plan.Replay.AfterUntrusted != nil {
		c.warn("time ran out, so calls after %s were not replayed, and a grant shown as unused may have been used; choose a shorter period", plan.Replay.AfterUntrusted.Until.Format(time.RFC3339))
	} else if plan.ReplayPartial {
		c.warn("time ran out, so only the latest calls were replayed; a grant shown as unused may have been used earlier")
	}
	for _, key := range plan.Keys.Dead {
		c.warn("the file's key for %s was revoked or rotated, and would stay so", key.Holder)
	}
	c.warnOfEach(plan.Warnings)
	c.warnOfExposures(plan.Exposures)
	if plan.Changed {
		c.next("To make these changes", "apply -f %s%s", quote(path), when(discards, " --force"))
	}
}

func (c *cli) printReplay(report *judge.Report) {
	c.out.Line("\nReplayed %s: %d would fare the same.", count(report.Calls, "call"), report.Unchanged)
	for _, section := range []struct {
		title  string
		groups []judge.Group
	}{
		{"Would now be refused", report.NowRefused},
		{"Would now be allowed", report.NewlyAllowed},
		{"Would now need approval", report.NowNeedApproval},
		{"Would no longer need approval", report.NoLongerNeedApproval},
		{"Cannot be judged, since an argument, a group, a catalog or a step's result is not known", report.Unjudged},
	} {
		if len(section.groups) == 0 {
			continue
		}
		c.out.Heading(section.title)
		table := c.out.Table("CALLS", "TENANT", "AGENT", "TOOL", "RULE", "EXAMPLE")
		for _, g := range section.groups {
			table.Row(g.Calls, g.Tenant, g.Agent, g.Tool, g.Rule, g.Examples[:min(len(g.Examples), 1)])
		}
		table.Flush()
	}
	if report.AfterUntrusted != nil {
		c.printHolds(report.AfterUntrusted)
	}
	if len(report.UnusedGrants) > 0 {
		c.out.Heading("Granted, and never used")
		table := c.out.Table("TENANT", "SERVER", "TOOLS")
		for _, grant := range report.UnusedGrants {
			table.Row(grant.Tenant, grant.Server, grant.Tools)
		}
		table.Flush()
	}
}

func (c *cli) printHolds(holds *judge.Holds) {
	c.out.Heading("After untrusted text")
	c.out.Line("With the file, %s would have marked a caller, and the rule would have held %d. With the live configuration it would have held %d.", count(holds.Reads, "call"), holds.Held, holds.HeldLive)
	for _, tenant := range holds.Unlabelled {
		c.out.Line("It holds nothing for tenant %s, because the file labels nothing that it can use as untrusted.", tenant)
	}
	if holds.Reads+holds.Held == 0 {
		c.out.Line("Only a source that is labelled untrusted marks a caller. `mcpgate scan` proposes labels.")
	}
	if len(holds.Groups)+len(holds.Unjudged) > 0 {
		table := c.out.Table("CALLS", "TENANT", "AGENT", "TOOL", "WHY", "EXAMPLE")
		for _, g := range holds.Groups {
			table.Row(g.Calls, g.Tenant, g.Agent, g.Tool, string(g.Reason)+when(g.Observed, " (only observed)"), g.Examples[0])
		}
		for _, g := range holds.Unjudged {
			table.Row(g.Calls, g.Tenant, g.Agent, g.Tool, "cannot be judged, and is not counted", g.Examples[0])
		}
		table.Flush()
	}
	if len(holds.Destinations) > 0 {
		c.out.Heading("Most frequent destinations that are not trusted")
		table := c.out.Table("CALLS", "TENANT", "DESTINATION")
		for _, d := range holds.Destinations {
			table.Row(d.Calls, d.Tenant, d.Destination)
		}
		table.Flush()
		c.out.Line("Add to trusted_destinations only those that you know: a planted instruction may have chosen one.")
	}
}
