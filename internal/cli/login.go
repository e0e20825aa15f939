package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/upstream/credential"
)

func (c *cli) login() *cobra.Command {
	var onlyPrint bool
	cmd := c.remote("login ID", "Connect the account that the gateway uses at an OAuth server", "mcpgate servers login tracker\nmcpgate servers login tracker --print",
		func(ctx context.Context, args []string) error {
			login, err := api.StartLogin(ctx, c.client, admin.Ref{ID: args[0]})
			if err != nil || onlyPrint {
				return c.show(login, err, func() { c.out.Line("%s", login.Link) })
			}
			c.notes.Line("Sign in at this link, which works once, for whoever holds it:\n  %s", login.Link)
			c.browse(login.Link)
			login, err = c.awaitLogin(ctx, login)
			return c.show(login, err, func() {
				c.out.Line("Connected %s.", login.Server)
				if login.Warning != "" {
					c.warn("%s", login.Warning)
				}
				c.advise(ctx, login.Server)
			})
		})
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "only print the link: open no browser, and do not wait")
	return cmd
}

func (c *cli) awaitLogin(ctx context.Context, login credential.Login) (_ credential.Login, err error) {
	defer c.notes.EndProgress()
	for wait := 100 * time.Millisecond; !login.State.Final(); wait = min(2*wait, time.Second) {
		c.notes.Progress("Waiting for the sign-in; the link expires %s…", ago(login.Expires))
		if err := sleep(ctx, wait); err != nil {
			return login, err
		}
		if login, err = api.Login(ctx, c.client, admin.Ref{ID: login.ID}); err != nil {
			return login, err
		}
	}
	if login.State != credential.LoginDone {
		return login, fmt.Errorf("server %s is not connected: %s", login.Server, cmp.Or(login.Problem, "the link expired"))
	}
	return login, nil
}
