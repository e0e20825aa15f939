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
	var given config.Server
	session := config.SessionClient
	var all, update, asYAML, storeVariables, yes bool
	cmd := c.withJSON(c.command("import FILE|URL [ID...]", "Propose servers from a client's file or an OpenAPI document, and add those that you pick", `mcpgate import ~/.cursor/mcp.json            # show proposals
mcpgate import ~/.cursor/mcp.json github     # add one
mcpgate import server.json --id notes --all  # name the server of a file that is one entry
mcpgate import agent.yaml --update           # take over the file's changed allowlists
mcpgate import .vscode/mcp.json --yaml       # print entries for a configuration file
mcpgate import https://api.example.com/openapi.json --include-tag orders
mcpgate import shop.yaml --url https://api.example.com/v1 --all`,
		func(ctx context.Context, args []string) error {
			result, err := c.readImport(ctx, args[0], given)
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
			command := "import " + quote(args[0]) + importFlags(given)
			if len(args) == 1 && !all && !update && !asYAML {
				for i, p := range result.Proposals {
					if p.Server.HasOpenAPIFile() && p.Document == nil {
						result.Proposals[i].Notes = append(p.Notes, "to add or update it, the file "+namedDocument(args[0], &p.Server)+" will be read and sent to the gateway")
					}
				}
				return c.showImportable(ctx, result, command)
			}
			picked, err := pick(result.Proposals, args[1:], all || len(args) == 1, func(p importer.Proposal) []string { return []string{p.Server.ID, p.Name} })
			if err != nil {
				return err
			}
			if asYAML {
				return c.printEntries(withSession(picked, session))
			}
			if err := c.readNamedDocuments(ctx, args[0], picked, yes); err != nil {
				return err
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
For a server that the gateway has already, a changed allowlist is proposed, and --update makes the change.

An OpenAPI or Swagger document becomes one REST server, which allows nothing. A file is stored in the gateway,
and a URL is read again at each discovery. --update takes over a changed file, and other tags or paths.`
	flags := cmd.Flags()
	flags.BoolVar(&all, "all", false, "add every proposed server")
	flags.StringVar(&given.ID, "id", "", "the `ID` for the server of a file that has only one")
	flags.StringVar(&given.URL, "url", "", "the base `URL` of an OpenAPI document's API, in place of the one that it names")
	networkFlag(cmd, &given.Network)
	narrowingFlags(cmd, &given)
	flags.BoolVarP(&yes, "yes", "y", false, "read an OpenAPI document that the file names outside its folder, without asking")
	flags.BoolVar(&update, "update", false, "give servers that the gateway has already the file's allowlists or document, and add none")
	flags.BoolVar(&asYAML, "yaml", false, "print the entries instead of adding them")
	flags.BoolVar(&storeVariables, "store-variables", false, "turn each ${VAR} into a secret with its value here, as a gateway on AWS needs")
	sessionFlag(cmd, &session)
	editFlags(cmd, &options)
	cmd.MarkFlagsMutuallyExclusive("yaml", "json")
	cmd.MarkFlagsMutuallyExclusive("yaml", "update")
	return completesFiles(cmd)
}

// readImport proposes the servers of a file, or of the document at a URL. given holds the flags.
func (c *cli) readImport(ctx context.Context, name string, given config.Server) (*importer.Result, error) {
	// An empty value, as in --include-tag '', clears the list in an update.
	given.IncludeTags, given.IncludePaths = withoutEmpty(given.IncludeTags), withoutEmpty(given.IncludePaths)
	if strings.Contains(name, "://") {
		return c.importURL(ctx, name, given)
	}
	file, err := readFile(ctx, name)
	if document, ok := asDocument(file.Data); ok && (err == nil || len(document) > maxFile) {
		given.OpenAPI = file.Name
		result, err := c.importDocument(ctx, document, given)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name, err)
		}
		return result, nil
	} else if err != nil {
		return nil, err
	}
	result, err := importer.Read(file.Name, file.Data, given.ID)
	if err == nil && (given.URL != "" || given.Network != "" || isNarrowed(&given)) {
		err = fmt.Errorf("--url, --network, --include-tag and --include-path apply only to an OpenAPI document, and %s is not one", file.Name)
	}
	return result, err
}

func withoutEmpty(values []string) []string {
	return slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == "" })
}

// importFlags repeats the flags that decide what is proposed.
func importFlags(given config.Server) string {
	flags := when(given.ID != "", " --id "+given.ID) + when(given.URL != "", " --url "+quote(given.ShownURL())) + when(given.Network != "", " --network "+string(given.Network))
	for _, tag := range given.IncludeTags {
		flags += " --include-tag " + quote(tag)
	}
	for _, path := range given.IncludePaths {
		flags += " --include-path " + quote(path)
	}
	return flags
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
		table.Row(p.Server.ID, p.Server.ShownURL(), cmp.Or(p.Server.Network, config.NetworkPublic), p.Server.AllowTools, secrets)
	}
	table.Flush()
	c.printImportNotes(proposals)
	c.next("Nothing was changed. To add them all (or name the ids that you pick)", "%s --all", command)
}

func (c *cli) printImportNotes(proposals []importer.Proposal) {
	for _, p := range proposals {
		if p.API != nil {
			c.printAPI(p)
		}
		for _, note := range p.Notes {
			c.notes.Line("Note on %s: %s", p.Server.ID, note)
		}
	}
}

// withSession is for servers that are new. An entry that names its own keeps that, and a REST API has none.
func withSession(proposals []importer.Proposal, session config.SessionScope) []importer.Proposal {
	for i := range proposals {
		if server := &proposals[i].Server; !server.IsREST() {
			server.Session = cmp.Or(server.Session, session)
		}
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
			if p.Line == 0 {
				return fmt.Errorf("nothing was changed: the gateway has another server called %s; choose another id with --id", p.Server.ID)
			}
			return fmt.Errorf("nothing was changed: the gateway has another server called %s; rename the entry on line %d, or name only the others", p.Server.ID, p.Line)
		}
	}
	if err := checkToolCounts(proposals, plan.live.Document); err != nil {
		return err
	}
	secrets, err := c.secretsToStore(ctx, proposals)
	if err != nil {
		return err
	}
	// The dry run finds what would be refused before any secret or document is stored.
	in := admin.AddServersInput{Servers: serverEntries(proposals), EditOptions: admin.EditOptions{IfVersion: options.IfVersion, DryRun: true}}
	edit, err := api.AddServers(ctx, c.client, in)
	if c.printImportNotes(proposals); err == nil {
		err = c.storeDocuments(ctx, proposals, options.DryRun)
	}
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
	if err := c.showEdit(edit, err, fmt.Sprintf("Added %s, disabled", count(len(proposals), "server"))); err != nil || edit.DryRun {
		return err
	}
	c.adviseOnCredentials(proposals)
	c.advise(ctx, proposals[0].Server.ID) // A disabled server has no discovery to wait for.
	return nil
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
				c.warn("server %s refers to the stored secret %s, which a test of it will send to %s", p.Server.ID, secret.Name, p.Server.ShownURL())
			case secret.Value != "":
				secrets = append(secrets, secret)
			}
		}
	}
	return secrets, err
}
