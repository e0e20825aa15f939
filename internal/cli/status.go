package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/cli/terminal"
	"mcpgate/internal/fleet"
	"mcpgate/internal/health"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
)

func (c *cli) status() *cobra.Command {
	return c.remote("status", "Show how the gateway and each server are doing", "mcpgate status\nmcpgate status --stack mcpgate-prod --json",
		func(ctx context.Context, _ []string) error {
			status, err := api.Status(ctx, c.client)
			return c.show(status, err, func() {
				c.printStatus(status)
				if status.PendingApprovals > 0 {
					c.next("To see what waits", "approvals list")
				} else {
					c.advise(ctx, "")
				}
			})
		})
}

func (c *cli) printStatus(status admin.Status) {
	fields := c.out.Table()
	fields.Field("Endpoint", cmp.Or(status.GatewayURL, c.client.URL)+"/mcp")
	fields.Field("Redirect URIs", when(status.RedirectURIs != nil, strings.Join(status.RedirectURIs, " ")+" (register these at the issuer)"))
	fields.Field("Version", status.Version)
	if s := status.Switch; s.Off {
		fields.Field("Traffic", terminal.Red.Of("off since "+byWhom(s.Time, s.By)+when(s.Reason != "", ": "+s.Reason)))
	} else {
		fields.Field("Traffic", colored("on"))
	}
	revision := status.Config
	fields.Field("Configuration", fmt.Sprintf("version %d%s%s", revision.Version,
		when(!revision.Time.IsZero(), ", "+ago(revision.Time)+" by "+revision.Author), when(revision.Edited, ", edited since the last apply")))
	fields.Field("Approvals", fmt.Sprintf("%d pending", status.PendingApprovals))
	fields.Flush()
	c.printOwnProblems(status.Problems)
	c.warnOfEach(status.Warnings)
	if len(status.Servers) == 0 {
		return
	}

	c.out.Line("")
	table := c.out.Table("SERVER", "STATE", "BREAKER", "LATENCY", "ADVERTISED", "ALLOWED", "SERVED", "DISCOVERED", "LAST ERROR").Prose()
	for _, s := range status.Servers {
		table.Row(s.ID, colored(s.State), breakerCell(s.Breaker), milliseconds(s.LatencyMS), s.Tools.Advertised, s.Tools.Allowed, s.Tools.Served, ago(s.LastDiscovery), lastError(s.LastError))
	}
	table.Flush()
	c.printConcerns(status.Servers...)
}

func (c *cli) printOwnProblems(problems []health.Problem) {
	if len(problems) > 0 {
		c.out.Heading("The gateway itself needs attention")
	}
	for _, problem := range problems {
		c.out.Line("  %s", terminal.Red.Of(problemText(problem)))
		if problem.Remedy != "" {
			c.out.Line("    %s", problem.Remedy)
		}
	}
}

func problemText(problem health.Problem) string {
	if problem.Cause == "" {
		return problem.Message
	}
	return strings.TrimSuffix(problem.Message, ".") + ": " + problem.Cause + "."
}

func breakerCell(state breaker.State) terminal.Styled {
	cell := colored(state.Phase)
	if state.Phase == breaker.Open {
		cell.Value = "open, probe " + cmp.Or(when(state.Blocks(time.Now()), "in "+roughDuration(time.Until(state.Until))), "due")
	}
	return cell
}

func lastError(problem *fleet.Problem) string {
	if problem == nil {
		return ""
	}
	return ago(problem.Time) + ": " + problem.Error()
}

func (c *cli) printConcerns(servers ...admin.Server) {
	var all []string
	for _, s := range servers {
		for _, concern := range concerns(s) {
			all = append(all, s.ID+": "+concern)
		}
	}
	if len(all) > 0 {
		c.out.Heading("Needs attention")
	}
	for _, concern := range all {
		c.out.Line("  %s", concern)
	}
	c.printHints(servers)
}

// printHints gives each hint once, since it may hold for most of a fleet.
func (c *cli) printHints(servers []admin.Server) {
	ids := map[string][]string{}
	for _, s := range servers {
		for _, hint := range s.Hints {
			ids[hint] = append(ids[hint], s.ID)
		}
	}
	if len(ids) > 0 {
		c.out.Heading("Hints")
	}
	for _, hint := range slices.Sorted(maps.Keys(ids)) {
		c.out.Line("  %s: %s", commas(ids[hint]), hint)
	}
}

// concerns lists what an operator could mend about a server, each with the way to do it.
func concerns(s admin.Server) []string {
	tools := func(names []string, format string) string {
		return when(len(names) > 0, fmt.Sprintf(format, commas(names), s.ID))
	}
	return slices.DeleteFunc(append(slices.Concat(tenantBreakerConcerns(s), guardConcerns(s.ID, s.Tools), s.Warnings),
		when(!s.Credential.OK && s.Credential.Problem != "", s.Credential.Problem+when(s.Credential.Remedy != "", "; to mend it: "+s.Credential.Remedy)),
		s.DocumentProblem,
		when(s.Enabled && s.Withdrawn != "", "no tool is served: "+s.Withdrawn),
		when(s.Enabled && s.Breaker.Phase == breaker.Open, "its breaker is open until a probe succeeds; see why with `mcpgate audit list --server "+s.ID+"`, or close it with `mcpgate servers reset "+s.ID+"`"),
		when(s.Unwatched != "", "changes to its tools are not being watched, though people's own accounts still work; run `mcpgate servers login "+s.ID+"`"),
		when(s.Slow, "it is slow: its last check took "+milliseconds(s.LatencyMS)),
		when(!s.Retry.IsZero(), "its last discovery met a fault that may pass, and is tried again "+cmp.Or(when(time.Until(s.Retry) >= time.Second, "in "+roughDuration(time.Until(s.Retry))), "shortly")),
		tools(s.Tools.Changed, "withheld, since its definition changed: %s; review with `mcpgate tools accept --server %s`"),
		tools(slices.Concat(s.Tools.Reworded, pendingNames(s, catalog.Reworded)), "reworded, and served with the pinned text: %s; review with `mcpgate tools accept --server %s`"),
		tools(pendingNames(s, catalog.Redefined), "withheld, since its arguments changed: %s; review with `mcpgate tools accept --server %s`"),
		tools(pendingNames(s, catalog.New), "new, and listed without its text: %s; review with `mcpgate tools accept --server %s`"),
		tools(s.Tools.Missing, "allowlisted, and not advertised: %s; see `mcpgate tools list --server %s`"),
		s.WhyMissing,
		tools(s.Tools.Invalid, "withheld as invalid: %s; see why with `mcpgate tools show --server %s TOOL`"),
	), func(concern string) bool { return concern == "" })
}

func guardConcerns(server string, t fleet.ToolStatus) (concerns []string) {
	const see = "%s: %s; see `mcpgate tools show --server %s TOOL`"
	if len(t.Unguarded) > 0 {
		concerns = append(concerns, fmt.Sprintf(see, "withheld, since what its entry declares does not fit its definition", commas(t.Unguarded), server))
	}
	if len(t.GuardWarnings) > 0 {
		concerns = append(concerns, fmt.Sprintf(see, "a guard, a rule or a fixed value does not fit its schema", commas(t.GuardWarnings), server))
	}
	return concerns
}

// pendingNames names the first few prompts and resources that wait with one kind of change.
func pendingNames(s admin.Server, kind catalog.ChangeKind) (names []string) {
	for _, p := range s.PendingOffers {
		if p.Kind == kind {
			names = append(names, catalog.Ref{Type: p.Type, Name: excerpt(p.Name)}.Label())
		}
	}
	if more := len(names) - maxShownChanges; more > 0 {
		return append(names[:maxShownChanges], fmt.Sprintf("and %d more", more))
	}
	return names
}
