package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/cli/importer"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
)

func (c *cli) importServers() *cobra.Command {
	var options admin.EditOptions
	var id string
	session := config.SessionClient
	var all, update, asYAML, storeVariables bool
	cmd := c.withJSON(c.command("import FILE [ID...]", "Propose servers from a client's or a framework's file, and add those that you pick", `mcpgate import ~/.cursor/mcp.json            # show proposals
mcpgate import ~/.cursor/mcp.json github     # add one
mcpgate import server.json --id notes --all  # name the server of a file that is one entry
mcpgate import agent.yaml --update           # take over the file's changed allowlists
mcpgate import .vscode/mcp.json --yaml       # print entries for a configuration file`,
		func(ctx context.Context, args []string) error {
			file, err := readFile(ctx, args[0])
			if err != nil {
				return err
			}
			result, err := importer.Read(file.Name, file.Data, id)
			if err != nil {
				return err
			}
			for i := range result.Proposals {
				if storeVariables {
					result.Proposals[i].VariablesToSecrets(os.LookupEnv)
				}
			}
			for _, skipped := range result.Skipped {
				c.notes.Line("Skipped %s (line %d): %s", skipped.Name, skipped.Line, skipped.Reason)
			}
			for _, note := range result.Notes {
				c.notes.Line("Note: %s", note)
			}
			command := "import " + quote(args[0]) + when(id != "", " --id "+id)
			if len(args) == 1 && !all && !update && !asYAML {
				return c.showImportable(ctx, result, command)
			}
			picked, err := pick(result.Proposals, args[1:], all || len(args) == 1, func(p importer.Proposal) []string { return []string{p.Server.ID, p.Name} })
			if err != nil {
				return err
			}
			if asYAML {
				return c.printEntries(withSession(picked, session))
			}
			plan, err := c.planImport(ctx, picked)
			if err != nil {
				return err
			}
			if update {
				return c.updateImported(ctx, plan, options)
			}
			plan.fresh = withSession(plan.fresh, session)
			return c.addImported(ctx, plan, command, options)
		}))
	cmd.Long = `Read the MCP configuration of Claude, Codex, Cursor, Gemini CLI, OpenCode, VS Code, another client or an agent framework.
What is added is disabled, and a credential in the file becomes a stored secret.
For a server that the gateway has already, a changed allowlist is proposed, and --update makes the change.`
	flags := cmd.Flags()
	flags.BoolVar(&all, "all", false, "add every proposed server")
	flags.StringVar(&id, "id", "", "the `ID` for the server of a file that has only one")
	flags.BoolVar(&update, "update", false, "give servers that the gateway has already the file's allowlists, and add none")
	flags.BoolVar(&asYAML, "yaml", false, "print the entries instead of adding them")
	flags.BoolVar(&storeVariables, "store-variables", false, "turn each ${VAR} into a secret with its value here, as a gateway on AWS needs")
	sessionFlag(cmd, &session)
	editFlags(cmd, &options)
	cmd.MarkFlagsMutuallyExclusive("yaml", "json")
	cmd.MarkFlagsMutuallyExclusive("yaml", "update")
	return completesFiles(cmd)
}

func (c *cli) showImportable(ctx context.Context, result *importer.Result, command string) error {
	shown := struct {
		*importer.Result
		Updates []importer.Update `json:"updates,omitempty"`
	}{result, c.updatesIfReachable(ctx, result.Proposals)}
	return c.show(shown, nil, func() {
		c.printImportable(result.Proposals, command)
		c.proposeUpdates(shown.Updates, command)
	})
}

func (c *cli) printImportable(proposals []importer.Proposal, command string) {
	if len(proposals) == 0 {
		c.out.Line("The file has no server that can be reached over HTTP.")
		return
	}
	table := c.out.Table("ID", "URL", "NETWORK", "TOOLS", "SECRETS")
	for _, p := range proposals {
		var secrets []string
		for _, secret := range p.Secrets {
			secrets = append(secrets, secret.Name+when(secret.Value == "", " (to be set)"))
		}
		table.Row(p.Server.ID, p.Server.URL, cmp.Or(p.Server.Network, config.NetworkPublic), p.Server.AllowTools, secrets)
	}
	table.Flush()
	c.printImportNotes(proposals)
	c.next("Nothing was changed. To add them all (or name the ids that you pick)", "%s --all", command)
}

func (c *cli) printImportNotes(proposals []importer.Proposal) {
	for _, p := range proposals {
		for _, note := range p.Notes {
			c.notes.Line("Note on %s: %s", p.Server.ID, note)
		}
	}
}

// withSession is for servers that are new. An entry that names its own keeps that.
func withSession(proposals []importer.Proposal, session config.SessionScope) []importer.Proposal {
	for i := range proposals {
		proposals[i].Server.Session = cmp.Or(proposals[i].Server.Session, session)
	}
	return proposals
}

func serverEntries(proposals []importer.Proposal) []config.Server {
	servers := make([]config.Server, len(proposals))
	for i, p := range proposals {
		servers[i] = p.Server
	}
	return servers
}

func (c *cli) printEntries(proposals []importer.Proposal) error {
	text, err := configfile.Export(&config.Document{Servers: serverEntries(proposals)})
	if err != nil {
		return err
	}
	c.printYAML(string(text))
	c.printImportNotes(proposals)
	for _, p := range proposals {
		for _, secret := range p.Secrets {
			c.notes.Line("Server %s needs `mcpgate secrets set %s`.", p.Server.ID, secret.Name)
		}
	}
	return nil
}

func (c *cli) addImported(ctx context.Context, plan importPlan, command string, options admin.EditOptions) error {
	for _, p := range plan.known {
		c.notes.Line("Skipped %s: the gateway has it already", p.Server.ID)
	}
	c.proposeUpdates(plan.updates, command)
	proposals := plan.fresh
	if len(proposals) == 0 {
		return c.show(admin.Edit{}, nil, func() { c.out.Line("Nothing to add.") })
	}
	for _, p := range proposals {
		if slices.ContainsFunc(plan.live.Document.Servers, func(s config.Server) bool { return strings.EqualFold(s.ID, p.Server.ID) }) {
			return fmt.Errorf("nothing was changed: the gateway has another server called %s; rename the entry on line %d, or name only the others", p.Server.ID, p.Line)
		}
	}
	secrets, err := c.secretsToStore(ctx, proposals)
	if err != nil {
		return err
	}
	// The dry run finds what would be refused before any secret is stored.
	in := admin.AddServersInput{Servers: serverEntries(proposals), EditOptions: admin.EditOptions{IfVersion: options.IfVersion, DryRun: true}}
	edit, err := api.AddServers(ctx, c.client, in)
	if err == nil && !options.DryRun {
		for _, secret := range secrets {
			if _, err := api.SetSecret(ctx, c.client, admin.SetSecretInput{Name: secret.Name, Value: secret.Value}); err != nil {
				return err
			}
			c.notes.Line("Stored secret %s.", secret.Name)
		}
		in.EditOptions = options
		edit, err = api.AddServers(ctx, c.client, in)
	}
	c.printImportNotes(proposals)
	return c.edited(ctx, edit, err, fmt.Sprintf("Added %s, disabled", count(len(proposals), "server")), proposals[0].Server.ID)
}

// secretsToStore returns the values that the file has. It refuses to replace a stored secret, and warns if a new server refers to one.
func (c *cli) secretsToStore(ctx context.Context, proposals []importer.Proposal) (secrets []importer.Secret, _ error) {
	stored, err := api.All(ctx, c.client, api.ListSecrets, admin.Paging{})
	for _, p := range proposals {
		for _, secret := range p.Secrets {
			switch exists := slices.ContainsFunc(stored, func(s admin.Secret) bool { return s.Name == secret.Name }); {
			case exists && secret.Value != "":
				return nil, fmt.Errorf("nothing was changed: server %s would replace the stored secret %s; if that is meant, first run `mcpgate secrets delete %[2]s`", p.Server.ID, secret.Name)
			case exists:
				c.warn("server %s refers to the stored secret %s, which a test of it will send to %s", p.Server.ID, secret.Name, p.Server.URL)
			case secret.Value != "":
				secrets = append(secrets, secret)
			}
		}
	}
	return secrets, err
}
