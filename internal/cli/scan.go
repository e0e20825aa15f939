package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/scan"
)

func (c *cli) scan() *cobra.Command {
	format, threshold := "text", scan.Never
	var headers []string
	cmd := c.withJSON(c.command("scan [ID|URL|FILE]", "Review tools, prompts and resources for signs of risk, and call no tool", `mcpgate scan github
mcpgate scan https://mcp.example.com/mcp --header 'Authorization: Bearer ${TOKEN}'
mcpgate scan tools.json --format sarif --fail-on high`,
		func(ctx context.Context, args []string) error {
			findings, file, err := c.findings(ctx, optional(args, 0), headers)
			switch {
			case err != nil:
			case format == "sarif":
				err = scan.WriteSARIF(c.out, findings, file)
			case format == "json" || c.json:
				err = scan.WriteJSON(c.out, findings)
			default:
				err = scan.WriteText(c.out, findings)
			}
			if err == nil && scan.Fails(findings, threshold) {
				return errFound
			}
			return err
		}))
	cmd.Long = `Review the tools, prompts, resources and instructions of a configured server, of a URL, or of saved
lists (- for standard input). Without an argument, review every configured server.

A URL is contacted from this machine, and neither it nor a file needs a gateway.`
	choiceFlag(cmd, &format, "format", "the `FORMAT`", "text", "json", "sarif")
	choiceFlag(cmd, &threshold, "fail-on", "exit 2 on a finding of at least `SEVERITY`", scan.Low, scan.Medium, scan.High, scan.Never)
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "send `'NAME: VALUE'` to a URL; ${VAR} is read from the environment")
	cmd.MarkFlagsMutuallyExclusive("format", "json")
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ids, _ := c.completer(c.serverIDs)(cmd, args, prefix)
		return ids, cobra.ShellCompDirectiveDefault
	}
	return cmd
}

// findings reviews what subject names, and if that is a file, also returns its path.
func (c *cli) findings(ctx context.Context, subject string, headers []string) (_ []scan.Finding, file string, err error) {
	var servers []scan.Server
	switch info, notFile := os.Stat(subject); {
	case strings.Contains(subject, "://"):
		servers, err = c.fetchLists(ctx, subject, headers)
	case len(headers) > 0:
		err = errors.New("--header applies only to a URL")
	case subject == "-":
		var input admin.File
		if input, err = readStart(ctx, subject, scan.MaxFileBytes+1); err == nil {
			servers, err = scan.Read(input.Name, bytes.NewReader(input.Data))
		}
	case notFile == nil && !info.IsDir(), strings.ContainsAny(subject, `./\`):
		file = subject
		servers, err = scan.ReadFile(subject)
	default:
		findings, err := c.storedFindings(ctx, subject)
		return findings, "", err
	}
	return scan.Review(servers), file, err
}

func (c *cli) storedFindings(ctx context.Context, server string) ([]scan.Finding, error) {
	if err := c.dial(ctx); err != nil {
		return nil, err
	}
	if server == "" {
		if err := c.checkDiscovered(ctx); err != nil {
			return nil, err
		}
	}
	return api.All(ctx, c.client, api.Scan, admin.ServerQuery{Server: server})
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
