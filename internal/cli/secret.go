package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/secret"
	"mcpgate/internal/text/charset"
)

func (c *cli) secrets() *cobra.Command {
	return group("secrets", "Store the credentials that ${secret:NAME} refers to",
		c.listSecrets(), c.completes(c.setSecret(), c.secretNames), c.completes(c.deleteSecret(), c.secretNames))
}

func (c *cli) listSecrets() *cobra.Command {
	return c.remote("list", "List the secrets, without their values", "mcpgate secrets list", func(ctx context.Context, _ []string) error {
		secrets, err := api.All(ctx, c.client, api.ListSecrets, admin.Paging{})
		return list(c, secrets, err, "No secrets. Store one with `mcpgate secrets set NAME`.", "SECRET, UPDATED, USED BY", func(s admin.Secret) []any {
			return []any{s.Name, ago(s.Updated), s.UsedBy}
		})
	})
}

var errSecretInArguments = errors.New("a secret's value is never an argument, where the shell's history would keep it; give the name alone, and type the value at the prompt or pipe it in")

func (c *cli) setSecret() *cobra.Command {
	cmd := c.remote("set NAME", "Store a secret, read from a prompt or from standard input", `mcpgate secrets set github
printenv GITHUB_TOKEN | mcpgate secrets set github
mcpgate secrets set signing-key < key.pem`,
		func(ctx context.Context, args []string) error {
			value, err := c.readSecret(ctx, args[0])
			if err != nil {
				return err
			}
			stored, err := api.SetSecret(ctx, c.client, admin.SetSecretInput{Name: args[0], Value: value})
			return c.show(stored, err, func() {
				c.out.Line("Stored secret %s%s.", stored.Name, when(len(stored.UsedBy) > 0, ", used by "+commas(stored.UsedBy)))
				if len(stored.UsedBy) == 0 {
					c.notes.Line("Refer to it as ${secret:%s}.", stored.Name)
				} else if len(stored.Users) > 0 && stored.Users[0].Server != "" {
					c.next("Next, try it", "servers test %s", stored.Users[0].Server)
				}
			})
		})
	cmd.Args = cobra.MatchAll(func(_ *cobra.Command, args []string) error {
		if len(args) > 1 || strings.Contains(optional(args, 0), "=") {
			return errSecretInArguments
		}
		return nil
	}, cmd.Args)
	return cmd
}

func (c *cli) readSecret(ctx context.Context, name string) (string, error) {
	if err := secret.CheckName(name); err != nil {
		return "", err
	}
	if interactive() {
		value, err := c.askHidden(ctx, "Value of "+name+" (not shown): ")
		return string(value), err
	}
	file, err := readFile(ctx, "-")
	if err != nil {
		return "", err
	}
	value, err := charset.ToUTF8(file.Data)
	if err != nil {
		return "", errors.New("the value is not UTF-8 text; save it as UTF-8, or encode it as base64")
	}
	return string(value), nil
}

func (c *cli) deleteSecret() *cobra.Command {
	var in admin.DeleteSecretInput
	cmd := c.remote("delete NAME", "Delete a secret", "mcpgate secrets delete github", func(ctx context.Context, args []string) error {
		in.Name = args[0]
		deleted, err := api.DeleteSecret(ctx, c.client, in)
		return c.show(deleted, err, func() { c.out.Line("Deleted secret %s.", deleted.Name) })
	})
	cmd.Flags().BoolVar(&in.Force, "force", false, "delete it even though the configuration refers to it")
	return cmd
}
