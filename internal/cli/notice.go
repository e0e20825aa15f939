package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/notice"
)

func (c *cli) notices() *cobra.Command {
	return group("notices", "See the notices that were not delivered, and test their destinations", c.listNotices(), c.testNotices(), c.retryNotice(), c.dismissNotices())
}

func (c *cli) listNotices() *cobra.Command {
	var query admin.NoticeQuery
	cmd := c.remote("list", "List the lost notices, and those that will be tried again", "mcpgate notices list --status lost", func(ctx context.Context, _ []string) error {
		notices, err := api.All(ctx, c.client, api.ListNotices, query)
		return list(c, notices, err, "No notice is "+cmp.Or(string(query.Status), "lost or pending")+".", "ID, STATUS, TENANT, TO, MADE, ATTEMPTS, SUMMARY, ERROR", func(n notice.Notice) []any {
			return []any{n.ID, colored(string(n.Status)), n.Tenant, n.Destination, ago(n.Created), n.Attempts, n.Summary, n.Error}
		})
	})
	cmd.Flags().StringVar((*string)(&query.Status), "status", "", "only those whose `STATUS` is lost, or pending")
	return c.tenantFilter(cmd, &query.Tenant)
}

func (c *cli) testNotices() *cobra.Command {
	return c.remote("test TENANT [DESTINATION]", "Post a test to a tenant's destinations, or to one of them", "mcpgate notices test acme", func(ctx context.Context, args []string) error {
		test, err := api.TestNotices(ctx, c.client, admin.TestNoticesInput{Tenant: args[0], Destination: optional(args, 1)})
		var failures []error
		for _, d := range test.Destinations {
			if d.Error != "" {
				failures = append(failures, fmt.Errorf("%s did not take the test: %s", d.ID, d.Error))
			}
		}
		return cmp.Or(c.show(test, err, func() {
			for _, d := range test.Destinations {
				if d.Error == "" {
					c.out.Line("%s took the test.", d.ID)
				}
			}
		}), errors.Join(failures...))
	})
}

func (c *cli) retryNotice() *cobra.Command {
	return c.remote("retry NOTICE", "Post a lost notice once more", "mcpgate notices retry ntc-260105093000-5be1c07a92d4", func(ctx context.Context, args []string) error {
		n, err := api.RetryNotice(ctx, c.client, admin.Ref{ID: args[0]})
		return c.show(n, err, func() { c.out.Line("Delivered %s to %s.", n.ID, n.Destination) })
	})
}

func (c *cli) dismissNotices() *cobra.Command {
	var all bool
	query := admin.NoticeQuery{Status: notice.Lost}
	cmd := c.remote("dismiss [NOTICE...]", "Forget lost notices", "mcpgate notices dismiss --all --tenant acme", func(ctx context.Context, ids []string) error {
		if all == (len(ids) > 0) || !all && query.Tenant != "" {
			return admin.Errorf(admin.ErrInvalid, "name the notices, or give --all, which --tenant can narrow")
		}
		if all {
			lost, err := api.All(ctx, c.client, api.ListNotices, query)
			if err != nil {
				return err
			}
			for _, n := range lost {
				ids = append(ids, n.ID)
			}
		}
		dismissed := []notice.Notice{}
		for _, id := range ids {
			n, err := api.DismissNotice(ctx, c.client, admin.Ref{ID: id})
			if err != nil {
				return fmt.Errorf("after dismissing %d of %d: %w", len(dismissed), len(ids), err)
			}
			dismissed = append(dismissed, n)
		}
		return c.show(dismissed, nil, func() { c.out.Line("Dismissed %d.", len(dismissed)) })
	})
	cmd.Flags().BoolVar(&all, "all", false, "every lost notice")
	return c.tenantFilter(cmd, &query.Tenant)
}

// printDestinations leaves out even the references to their URLs.
func (c *cli) printDestinations(destinations []config.Notice) {
	if len(destinations) == 0 {
		return
	}
	c.out.Line("")
	table := c.out.Table("NOTICES TO", "TYPE", "KINDS")
	for _, d := range destinations {
		table.Row(d.ID, d.Type, cmp.Or(when(d.Kinds == nil, "all"), commas(d.Kinds)))
	}
	table.Flush()
}
