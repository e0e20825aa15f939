package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/cli/terminal"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream"
)

func (c *cli) servers() *cobra.Command {
	named := []*cobra.Command{
		c.showServer(), c.testServer(), c.enableServer(), c.disableServer(), c.refreshServer(),
		c.resetServer(), c.updateServer(), c.removeServer(), c.login(),
	}
	for _, cmd := range named {
		c.completes(cmd, c.serverIDs)
	}
	return group("servers", "Add, test, enable and inspect upstream servers",
		slices.Concat([]*cobra.Command{c.listServers(), c.addServer()}, named, []*cobra.Command{c.tokens()})...)
}

func (c *cli) listServers() *cobra.Command {
	return c.remote("list", "List the servers", "mcpgate servers list", func(ctx context.Context, _ []string) error {
		servers, err := api.All(ctx, c.client, api.Servers, admin.Paging{})
		return list(c, servers, err, "No servers yet. Add one with `mcpgate servers add ID URL`, or bring a client's with `mcpgate import FILE`.",
			"SERVER, STATE, SERVED, TENANTS, URL, DESCRIPTION", func(s admin.Server) []any {
				return []any{s.ID, colored(s.State), fmt.Sprintf("%d/%d", s.Tools.Served, s.Tools.Advertised), s.Tenants, s.URL + when(s.OpenAPI != "", " (REST)"), oneLine(s.Description)}
			})
	})
}

func (c *cli) showServer() *cobra.Command {
	return c.remote("show ID", "Show all that is known of a server, without contacting it", "mcpgate servers show github",
		func(ctx context.Context, args []string) error {
			detail, err := api.Server(ctx, c.client, admin.Ref{ID: args[0]})
			return c.show(detail, err, func() {
				c.printServer(detail)
				c.printOffers(detail.Tools, detail.Prompts, detail.Resources)
				c.printOfferChanges(detail.OfferChanges)
				for _, skipped := range detail.Skipped {
					c.warn("left out: %s", skipped)
				}
				c.printConcerns(detail.Server)
				if len(detail.Findings) > 0 {
					c.next("The scanner has "+count(len(detail.Findings), "finding")+", and may have more beside other servers", "scan %s", detail.Server.ID)
				}
			})
		})
}

func (c *cli) printServer(detail admin.ServerDetail) {
	s, fields := detail.Server, c.out.Table()
	fields.Field("Server", s.ID)
	fields.Field("Description", oneLine(s.Description))
	fields.Field("URL", s.URL)
	fields.Field("Network", s.Network)
	fields.Field("Origin", s.Origin)
	if s.OpenAPI == "" {
		fields.Field("Protocol", describeProtocol(detail.Protocol))
	} else {
		printREST(fields, detail)
	}
	fields.Field("Auth", s.Auth)
	if entry := detail.Entry; entry != nil {
		fields.Field("Headers", slices.Sorted(maps.Keys(entry.Headers)))
		fields.Field("Query secrets", slices.Sorted(maps.Keys(entry.Query)))
		fields.Field("Limits", fmt.Sprintf("%s and %d bytes a call", entry.Timeout, entry.MaxResponseBytes))
		fields.Field("Session", when(!entry.IsREST(), "one for each "+string(cmp.Or(entry.Session, config.SessionCaller))))
		fields.Field("Revision", entry.Revision)
		fields.Field("Arguments", cmp.Or(entry.CheckArguments, config.CheckStrict))
		fields.Field("Instructions", when(entry.AllowInstructions, "allowed"))
		fields.Field("Assertion", when(entry.CallerAssertion, "aud "+entry.Target()))
		fields.Field("Untrusted", when(entry.Untrusted, "yes"))
		fields.Field("Filters", entry.Filters)
		fields.Field("Argument filters", entry.ArgumentFilters)
		fields.Field("Own descriptions", detail.Redescribed())
	}
	fields.Field("State", colored(s.State))
	fields.Field("Enabled", byWhom(s.EnabledAt, s.EnabledBy))
	fields.Field("Breaker", breakerCell(s.Breaker))
	fields.Field("Latency", milliseconds(s.LatencyMS))
	fields.Field("Discovered", ago(s.LastDiscovery))
	fields.Field("Last error", lastError(s.LastError))
	fields.Field("Tenants", s.Tenants)
	fields.Flush()
}

func printREST(fields *terminal.Table, detail admin.ServerDetail) {
	fields.Field("Protocol", "REST")
	if detail.API != nil {
		fields.Field("API", detail.API.String())
	}
	fields.Field("Document", detail.Server.OpenAPI)
	if entry := detail.Entry; entry != nil {
		fields.Field("Digest", entry.OpenAPIDigest)
		fields.Field("Only tags", entry.IncludeTags)
		fields.Field("Only paths", entry.IncludePaths)
		fields.Field("Fixed", describeFixed(config.FixedValues(entry.Fixed)))
		fields.Field("Health check", admin.DescribeHealthCheck(entry))
		fields.Field("Reply headers", entry.ReplyHeaders)
	}
}

func describeFixed(values wire.Object) (each []string) {
	for _, m := range values {
		each = append(each, m.Name+cmp.Or(when(m.Value.Kind() == 'n', " is never sent"), " = "+visible.JSON(string(m.Value))))
	}
	return each
}

func describeProtocol(p *upstream.Protocol) string {
	if p == nil || p.Transport == config.TransportREST {
		return ""
	}
	return fmt.Sprintf("MCP %s over %s%s", p.Revision, p.Transport, when(p.Stateful, ", with sessions"))
}

// printOffers uses the server's own names for its tools.
func (c *cli) printOffers(tools []admin.Tool, prompts, resources []admin.Offer) {
	if len(tools) > 0 {
		c.out.Line("")
		table := c.out.Table("TOOL", "STATE", "EFFECT", "DESCRIPTION").Prose()
		for _, tool := range tools {
			table.Row(tool.Original, colored(tool.State), colored(tool.Effect), toolSummary(tool))
		}
		table.Flush()
	}
	offers := func(heading string, offers []admin.Offer) {
		if len(offers) == 0 {
			return
		}
		c.out.Line("")
		table := c.out.Table(heading, "STATE")
		for _, offer := range offers {
			table.Row(offer.Name, colored(cmp.Or(offer.Pending.Word(), when(!offer.Allowed, "not_")+"allowed")))
		}
		table.Flush()
	}
	offers("PROMPT", prompts)
	offers("RESOURCE", resources)
}

func (c *cli) testServer() *cobra.Command {
	return c.remote("test ID", "Discover a server, enabled or not, and call no tool", "mcpgate servers test github",
		func(ctx context.Context, args []string) error {
			found, err := c.discover(ctx, api.TestServer, args[0])
			return c.show(found, err, func() {
				c.printDiscovered(found)
				c.printOffers(found.Tools, found.Prompts, found.Resources)
				c.warnOfEach(found.Warnings)
				c.advise(ctx, found.Server)
			})
		})
}

func (c *cli) refreshServer() *cobra.Command {
	return c.remote("refresh ID", "Discover an enabled server again, and say what changed", "mcpgate servers refresh github",
		func(ctx context.Context, args []string) error {
			found, err := c.discover(ctx, api.RefreshServer, args[0])
			if err == nil && found.Queued {
				err = c.awaitRefresh(ctx, found)
			}
			return c.show(found, err, func() {
				if !found.Queued {
					c.printDiscovered(found)
				}
				if server, err := api.ServerState(ctx, c.client, admin.Ref{ID: found.Server}); err == nil {
					c.printConcerns(server)
				}
			})
		})
}

func (c *cli) discover(ctx context.Context, operation api.Operation[admin.Ref, admin.Discovered], id string) (admin.Discovered, error) {
	c.notes.Progress("Contacting %s…", id)
	defer c.notes.EndProgress()
	return operation(ctx, c.client, admin.Ref{ID: id})
}

// awaitRefresh waits for a queued discovery. If that fails, so does the command, as with an immediate one.
func (c *cli) awaitRefresh(ctx context.Context, queued admin.Discovered) error {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	c.notes.Progress("Discovering %s…", queued.Server)
	var ended admin.Discovery
	if err := c.client.Await(ctx, []string{queued.Server}, queued.Time, func(d admin.Discovery) { ended = d }); err != nil {
		return err
	}
	if ended.State != admin.DiscoveryDone {
		return fmt.Errorf("server %s was not discovered: %s", queued.Server, ended.Problem)
	}
	c.printDiscovery(ended)
	return nil
}

func (c *cli) printDiscovered(found admin.Discovered) {
	advertised := slices.DeleteFunc(slices.Clone(found.Tools), func(t admin.Tool) bool { return !t.Advertised })
	answered := found.Server + " answered" + when(found.LatencyMS > 0, " in "+milliseconds(found.LatencyMS))
	if found.API == nil {
		c.out.Line("%s with %s: %s.", answered, count(len(advertised), "tool"), describeProtocol(found.Protocol))
	} else {
		c.out.Line("%s. It is a REST API (%s), and its document gives %s.", answered, found.API.String(), found.Operations())
	}
	changes := c.out.Table()
	if len(found.Changes.Added) < len(advertised) { // At the first discovery all are new.
		changes.Field("New", found.Changes.Added)
	}
	changes.Field("Gone", found.Changes.Removed)
	changes.Field("Changed", found.Changes.Modified)
	changes.Flush()
}

func (c *cli) resetServer() *cobra.Command {
	return c.remote("reset ID", "Close a server's breaker, and its tenants', now", "mcpgate servers reset github", func(ctx context.Context, args []string) error {
		server, err := api.ResetServer(ctx, c.client, admin.Ref{ID: args[0]})
		return c.show(server, err, func() {
			c.out.Line("The breaker of %s is %s. %s", server.ID, colored(server.Breaker.Phase), server.AfterReset())
		})
	})
}
