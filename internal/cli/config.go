package cli

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
)

//go:embed starter.yaml
var starterFile []byte

// fileFlag lets a command take its file as an argument or with -f.
func fileFlag(cmd *cobra.Command, path *string) *cobra.Command {
	cmd.Flags().StringVarP(path, "file", "f", defaultFile, "the configuration `FILE`, or - for standard input")
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && cmd.Flags().Changed("file") {
			return errors.New("name one file, as an argument or with -f")
		} else if len(args) > 0 {
			*path = args[0]
		}
		return nil
	}
	return completesFiles(cmd)
}

func (c *cli) initialize() *cobra.Command {
	var path string
	cmd := fileFlag(c.command("init [FILE]", "Write a configuration file to start from", "mcpgate init\nmcpgate init gateways/prod.yaml",
		func(context.Context, []string) error {
			if path == "-" {
				_, err := c.out.Write(starterFile)
				return err
			}
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s exists, and was left as it is", path)
			} else if err != nil {
				return err
			}
			_, err = file.Write(starterFile)
			if err := errors.Join(err, file.Close()); err != nil {
				return err
			}
			c.out.Line("Wrote %s.", path)
			if c.target.stack != "" {
				c.next("Next, put your own server in it, and apply it", "apply -f %s", quote(path))
			} else {
				c.next("Next, put your own server in it, and start a gateway", "serve --config %s", quote(path))
			}
			return nil
		}), &path)
	cmd.Flag("file").Usage = "the `FILE` to write, or - for standard output"
	return cmd
}

func (c *cli) validate() *cobra.Command {
	var path string
	return fileFlag(c.withJSON(c.command("validate [FILE]", "Check a configuration file, offline and without secrets", "mcpgate validate\nmcpgate validate -f prod.yaml --json",
		func(ctx context.Context, _ []string) error {
			file, doc, err := readConfiguration(ctx, path)
			var uploads openAPIUploads
			if err == nil {
				uploads, err = c.readOpenAPIUploads(ctx, path, file, doc)
			}
			if err == nil {
				c.warnIfTooLargeForAWS(file)
				c.warnOfOpenAPIFiles(uploads)
				c.warnOfEach(admin.FileWarnings(doc))
			}
			if problems, invalid := errors.AsType[config.Problems](err); c.json && (invalid || err == nil) {
				return errors.Join(c.printJSON(problems), err)
			} else if err != nil {
				return err
			}
			c.out.Line("%s is valid: %s, %s, %s.", file.Name, count(len(doc.Servers), "server"), count(len(doc.Tenants), "tenant"), count(len(doc.Agents), "agent"))
			return nil
		})), &path)
}

func (c *cli) export() *cobra.Command {
	return c.remote("export", "Print the live configuration, which holds no secret", "mcpgate export > mcpgate.yaml",
		func(ctx context.Context, _ []string) error {
			exported, err := api.Export(ctx, c.client)
			return c.show(exported.Document, err, func() { c.printYAML(exported.YAML) })
		})
}

func (c *cli) schema() *cobra.Command {
	return c.command("schema", "Print the configuration's JSON Schema, for editors", "mcpgate schema > mcpgate.schema.json",
		func(context.Context, []string) error { return c.printJSON(configfile.JSONSchema()) })
}
