package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/scan"
)

func (c *cli) scan() *cobra.Command {
	format, threshold := "text", scan.Never
	var options scanOptions
	var onlyProposals, accept, yes bool
	var in admin.AcceptProposalsInput
	cmd := c.withJSON(c.command("scan [ID|URL|FILE]", "Review tools, prompts and resources for signs of risk, and call no tool", `mcpgate scan github
mcpgate scan github --accept
mcpgate scan https://mcp.example.com/mcp --header 'Authorization: Bearer ${TOKEN}'
mcpgate scan tools.json --proposals
mcpgate scan https://api.example.com/openapi.json --include-tag orders
mcpgate scan tools.json --format sarif --fail-on high`,
		func(ctx context.Context, args []string) error {
			switch {
			case !accept && (yes || len(in.Seen) > 0 || in.DryRun || in.IfVersion != nil):
				return errors.New("--yes, --seen, --dry-run and --if-version apply only to --accept")
			case format == "sarif" && (accept || onlyProposals):
				return errors.New("SARIF holds only findings; use --json")
			}
			c.json = c.json || format == "json"
			switch subject, err := c.readSubject(ctx, optional(args, 0), options); {
			case err != nil:
				return err
			case accept:
				return c.acceptProposals(ctx, subject, in, yes)
			case onlyProposals:
				return c.showProposals(ctx, subject)
			default:
				return c.showFindings(ctx, subject, format, threshold)
			}
		}))
	cmd.Long = `Review the tools, prompts, resources and instructions of a configured server, of a URL, or of saved
lists or an OpenAPI document (- for standard input). Without an argument, review every configured server.

A URL is contacted from this machine, and neither it nor a file needs a gateway. A URL that answers a GET
with a document is sent nothing else. Nor is one that is named like a document, unless it answers as an
MCP server does. Any other is taken for an MCP server.

It also proposes which tools to declare untrusted, and which arguments as destinations.`
	choiceFlag(cmd, &format, "format", "the `FORMAT`", "text", "json", "sarif")
	choiceFlag(cmd, &threshold, "fail-on", "exit 2 on a finding of at least `SEVERITY`", scan.Low, scan.Medium, scan.High, scan.Never)
	cmd.Flags().StringArrayVarP(&options.headers, "header", "H", nil, "send `'NAME: VALUE'` to a URL; ${VAR} is read from the environment")
	choiceFlag(cmd, &options.as, "as", "read a URL or a file as this `KIND`, whatever it looks like", asOpenAPI, asMCP)
	narrowingFlags(cmd, &options.narrowing)
	cmd.Flags().BoolVar(&onlyProposals, "proposals", false, "print only the proposals, as YAML for your file, or as JSON")
	cmd.Flags().BoolVar(&accept, "accept", false, "show the proposals, and once you agree, declare exactly those")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "accept what is shown without asking")
	seenFlag(cmd, &in.Seen, "scan")
	editFlags(cmd, &in.EditOptions)
	cmd.MarkFlagsMutuallyExclusive("format", "json")
	cmd.MarkFlagsMutuallyExclusive("proposals", "accept", "fail-on")
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ids, _ := c.completer(c.serverIDs)(cmd, args, prefix)
		return ids, cobra.ShellCompDirectiveDefault
	}
	return cmd
}

// A scanSubject is configured servers, or lists that were read here.
type scanSubject struct {
	name     string // "" for every configured server
	isStored bool
	servers  []scan.Server
	file     string
}

func (c *cli) readSubject(ctx context.Context, name string, options scanOptions) (s scanSubject, err error) {
	s.name = name
	if isNarrowed(&options.narrowing) {
		options.as = cmp.Or(options.as, asOpenAPI)
	}
	switch info, notFile := os.Stat(name); {
	case options.as == asMCP && isNarrowed(&options.narrowing):
		err = errors.New("--include-tag and --include-path apply only to an OpenAPI document")
	case strings.Contains(name, "://"):
		s.servers, err = c.scanURL(ctx, name, options)
	case len(options.headers) > 0:
		err = errors.New("--header applies only to a URL")
	case name == "-":
		s.servers, err = c.scanFile(ctx, name, options)
	case notFile == nil && !info.IsDir(), strings.ContainsAny(name, `./\`):
		s.file = name
		s.servers, err = c.scanFile(ctx, name, options)
	case options.as != "":
		err = errors.New("--as, --include-tag and --include-path apply only to a file or a URL")
	default:
		s.isStored = true
		if err = c.dial(ctx); err == nil && name == "" {
			err = c.checkDiscovered(ctx)
		}
	}
	return s, err
}

func (c *cli) scanFile(ctx context.Context, path string, options scanOptions) (servers []scan.Server, _ error) {
	file, err := readStart(ctx, path, scan.MaxFileBytes+1)
	if err != nil {
		return nil, err
	}
	id := strings.TrimSuffix(filepath.Base(file.Name), filepath.Ext(file.Name))
	if document, ok := asDocument(file.Data); options.as == asOpenAPI || ok && options.as == "" {
		servers, err = c.scanDocument(ctx, id, document, options)
	} else {
		servers, err = scan.Read(id, bytes.NewReader(file.Data))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name, err)
	}
	return servers, nil
}

func (c *cli) showFindings(ctx context.Context, subject scanSubject, format string, threshold scan.Severity) (err error) {
	findings := scan.Review(subject.servers)
	if subject.isStored {
		findings, err = api.All(ctx, c.client, api.Scan, admin.ServerQuery{Server: subject.name})
	}
	switch {
	case err != nil:
	case format == "sarif":
		err = scan.WriteSARIF(c.out, findings, subject.file)
	case c.json:
		err = scan.WriteJSON(c.out, findings)
	default:
		if err = scan.WriteText(c.out, findings); err == nil {
			c.appendProposals(ctx, subject)
		}
	}
	if err == nil && scan.Fails(findings, threshold) {
		return errFound
	}
	return err
}

// checkDiscovered reports servers whose tools are not known, which would otherwise look clean.
func (c *cli) checkDiscovered(ctx context.Context) error {
	servers, err := api.All(ctx, c.client, api.Servers, admin.Paging{})
	var unknown []string
	for _, s := range servers {
		if s.LastDiscovery.IsZero() {
			unknown = append(unknown, s.ID)
		}
	}
	switch {
	case err != nil:
		return err
	case len(servers) == 0:
		return errors.New("the gateway has no server to review; name a URL or a file, or add one with `mcpgate servers add ID URL`")
	case len(unknown) == len(servers):
		return fmt.Errorf("no server's tools are known yet; discover them with `mcpgate servers test %s`", unknown[0])
	case len(unknown) > 0:
		c.warn("not reviewed, since their tools are not known: %s; discover them with `mcpgate servers test ID`", commas(unknown))
	}
	return nil
}
