package cli

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/run"
)

const completionTimeout = 3 * time.Second

// names lists the words that could stand somewhere in a command.
type names func(context.Context) ([]string, error)

// completer asks the gateway, and offers nothing if that fails.
func (c *cli) completer(source names) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		c.notes.Out = io.Discard
		var words []string
		if c.dial(ctx) == nil {
			words, _ = source(ctx)
		}
		// Shells differ in how they treat special characters, so offer only plain words.
		return slices.DeleteFunc(words, func(word string) bool {
			return !strings.HasPrefix(word, prefix) || quote(word) != word || slices.Contains(args, word)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

// completes gives each of a command's arguments its source, in order. A repeated argument keeps the last source.
func (c *cli) completes(cmd *cobra.Command, sources ...names) *cobra.Command {
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(sources) && !strings.Contains(cmd.Use, "...") {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return c.completer(sources[min(len(args), len(sources)-1)])(cmd, args, prefix)
	}
	return cmd
}

func completesFiles(cmd *cobra.Command) *cobra.Command {
	cmd.ValidArgsFunction = nil
	return cmd
}

// nameFlag adds a flag that names something at the gateway.
func (c *cli) nameFlag(cmd *cobra.Command, value *string, name, usage string, source names) {
	cmd.Flags().StringVar(value, name, "", usage)
	completeFlag(cmd, name, c.completer(source))
}

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err) // The flag's name is misspelt.
	}
}

func namesOf[T any](page admin.Page[T], err error, name func(T) string) ([]string, error) {
	words := make([]string, len(page.Items))
	for i, item := range page.Items {
		words[i] = name(item)
	}
	return words, err
}

var largestPage = admin.Paging{Limit: admin.MaxLimit}

func (c *cli) serverIDs(ctx context.Context) ([]string, error) {
	page, err := api.Servers(ctx, c.client, largestPage)
	return namesOf(page, err, func(s admin.Server) string { return s.ID })
}

func (c *cli) tenantIDs(ctx context.Context) ([]string, error) {
	page, err := api.Tenants(ctx, c.client, largestPage)
	return namesOf(page, err, func(t admin.Tenant) string { return t.ID })
}

func (c *cli) operatorIDs(ctx context.Context) ([]string, error) {
	page, err := api.Operators(ctx, c.client, largestPage)
	return namesOf(page, err, func(o config.Operator) string { return o.ID })
}

func (c *cli) agentIDs(ctx context.Context) ([]string, error) {
	tenants, err := api.All(ctx, c.client, api.Tenants, admin.Paging{})
	var ids []string
	for _, tenant := range tenants {
		ids = append(ids, tenant.Agents...)
	}
	slices.Sort(ids)
	return ids, err
}

// toolNames gives public names, or once --server is typed, that server's own.
func (c *cli) toolNames(server *string) names {
	return func(ctx context.Context) ([]string, error) {
		tools, err := api.All(ctx, c.client, api.Tools, admin.ToolQuery{Server: *server})
		return namesOf(admin.Page[admin.Tool]{Items: tools}, err, func(t admin.Tool) string {
			if *server != "" {
				return t.Original
			}
			return t.Name
		})
	}
}

func (c *cli) activeKeyIDs(ctx context.Context) ([]string, error) {
	keys, err := api.All(ctx, c.client, api.Keys, admin.KeyQuery{})
	return namesOf(admin.Page[admin.Key]{Items: keys}, err, func(k admin.Key) string { return when(k.State == identity.Active, k.ID) })
}

func (c *cli) secretNames(ctx context.Context) ([]string, error) {
	page, err := api.ListSecrets(ctx, c.client, largestPage)
	return namesOf(page, err, func(s admin.Secret) string { return s.Name })
}

func (c *cli) pendingApprovalIDs(ctx context.Context) ([]string, error) {
	page, err := api.ListApprovals(ctx, c.client, admin.ApprovalQuery{Status: approval.Pending})
	return namesOf(page, err, func(a admin.Approval) string { return a.ID })
}

func (c *cli) runNames(ctx context.Context) ([]string, error) {
	page, err := api.ListRuns(ctx, c.client, admin.RunQuery{})
	return namesOf(page, err, func(r run.Run) string { return r.Name })
}
