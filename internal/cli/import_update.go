package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/cli/importer"
	"mcpgate/internal/config"
	"mcpgate/internal/host/local"
)

// An importPlan is a file's proposals, set against the live configuration.
type importPlan struct {
	live    admin.Exported
	fresh   []importer.Proposal // for servers that the gateway lacks
	known   []importer.Proposal
	updates []importer.Update // for those of known that differ
}

func (c *cli) planImport(ctx context.Context, proposals []importer.Proposal) (plan importPlan, err error) {
	if err := c.dial(ctx); err != nil {
		return plan, err
	}
	if plan.live, err = api.Export(ctx, c.client); err != nil {
		return plan, err
	}
	servers := plan.live.Document.Servers
	for _, p := range proposals {
		at := slices.IndexFunc(servers, func(s config.Server) bool {
			return s.ID == p.Server.ID && (s.URL == p.Server.URL || s.URL == p.ShownURL)
		})
		if at < 0 {
			plan.fresh = append(plan.fresh, p)
			continue
		}
		plan.known = append(plan.known, p)
		if u := p.Compare(&servers[at]); len(u.Changes)+len(u.Others) > 0 {
			plan.updates = append(plan.updates, u)
		}
	}
	return plan, nil
}

const lookTimeout = 10 * time.Second

// updatesIfReachable is for a look at a file, which needs no gateway.
func (c *cli) updatesIfReachable(ctx context.Context, proposals []importer.Proposal) []importer.Update {
	if len(proposals) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	plan, err := c.planImport(ctx, proposals)
	if err != nil && !errors.Is(err, local.ErrNotRunning) {
		c.warn("the file was not compared with the gateway: %v", err)
	}
	return plan.updates
}

// proposeUpdates shows updates, and says how to make them. command is the import with its file and the flags that decide what is proposed.
func (c *cli) proposeUpdates(updates []importer.Update, command string) {
	if c.printUpdates(updates) {
		c.next("To make the changes to what is allowed", "%s --update", command)
	}
}

// printUpdates reports whether there is anything that --update would change.
func (c *cli) printUpdates(updates []importer.Update) (changes bool) {
	for _, u := range updates {
		for _, change := range u.Changes {
			verb := "add"
			if changes = true; change.Key == "tools" {
				verb = "set"
			} else if change.Key == "openapi" {
				c.notes.Line("Change to %s: replace its OpenAPI document with %s", u.Server, commas(change.Added))
				continue
			}
			if len(change.Added) > 0 {
				c.notes.Line("Change to %s: %s %s in %s", u.Server, verb, commas(change.Added), change.Key)
			}
			if len(change.Removed) > 0 {
				c.notes.Line("Change to %s: remove %s from %s", u.Server, commas(change.Removed), change.Key)
			}
		}
		if len(u.Others) > 0 {
			c.notes.Line("Note on %s: the file also differs in %s, which an import does not change; use `mcpgate servers update` or `mcpgate apply`", u.Server, commas(u.Others))
		}
	}
	return changes
}

func (c *cli) updateImported(ctx context.Context, plan importPlan, options admin.EditOptions) error {
	for _, p := range plan.fresh {
		c.notes.Line("Skipped %s: the gateway has no server of that id and URL, and --update adds none", p.Server.ID)
	}
	c.printImportNotes(plan.known)
	if !c.printUpdates(plan.updates) {
		return c.show(admin.Edit{}, nil, func() { c.out.Line("Nothing to change.") })
	}
	in := admin.ReplaceAllowlistsInput{EditOptions: options}
	if in.IfVersion == nil { // The lists were made from this version's.
		in.IfVersion = &plan.live.Version
	}
	for _, u := range plan.updates {
		if len(u.Changes) > 0 {
			in.Allowlists = append(in.Allowlists, u.Allowlist)
		}
	}
	if err := c.storeChangedDocuments(ctx, plan, in); err != nil {
		return err
	}
	edit, err := api.ReplaceAllowlists(ctx, c.client, in)
	return c.edited(ctx, edit, err, "Updated "+count(len(in.Allowlists), "server"), in.Allowlists[0].Server)
}

// storeChangedDocuments stores nothing for an edit that would be refused.
func (c *cli) storeChangedDocuments(ctx context.Context, plan importPlan, in admin.ReplaceAllowlistsInput) error {
	var changed []importer.Proposal
	for _, p := range plan.known {
		at := slices.IndexFunc(in.Allowlists, func(list admin.Allowlist) bool { return list.Server == p.Server.ID && list.Operations != nil })
		if at >= 0 {
			p.Server.IncludeTags, p.Server.IncludePaths = in.Allowlists[at].Operations.IncludeTags, in.Allowlists[at].Operations.IncludePaths
			changed = append(changed, p)
		}
	}
	if err := checkToolCounts(changed, plan.live.Document); err != nil || changed == nil {
		return err
	}
	dryRun := in.DryRun
	in.DryRun = true
	if _, err := api.ReplaceAllowlists(ctx, c.client, in); err != nil {
		return err
	}
	return c.storeDocuments(ctx, changed, dryRun)
}
