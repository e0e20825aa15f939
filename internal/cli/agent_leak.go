package cli

import (
	"context"
	"fmt"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/policy/judge"
)

const toFindSources = "To see which tools look untrusted"

// showLeaks names the agents that can both read untrusted text and send data out unchecked.
func (c *cli) showLeaks(ctx context.Context) error {
	leaks, err := api.All(ctx, c.client, api.Leaks, admin.AgentQuery{})
	return c.show(leaks, err, func() {
		in := map[judge.LeakState][]admin.AgentLeak{}
		for _, leak := range leaks {
			in[leak.State] = append(in[leak.State], leak)
		}
		open, unlabelled := in[judge.LeakOpen], len(in[judge.LeakNoSource])
		switch {
		case len(leaks) == 0:
			c.out.Line("There are no agents.")
			return
		case unlabelled == len(leaks):
			c.out.Line("Nothing that an agent can use is labelled untrusted. That does not make them safe, since an unlabelled source marks nobody.")
		default:
			c.out.Line("%d of %s can read untrusted text, and then send data out unchecked.", len(open), count(len(leaks), "agent"))
		}
		if len(open) > 0 {
			table := c.out.Table("AGENT", "TENANT")
			for _, leak := range open {
				table.Row(leak.Agent, leak.Tenant)
			}
			table.Flush()
		}
		if unlabelled > 0 && unlabelled < len(leaks) {
			c.out.Line("%s can use nothing that is labelled untrusted, which need not make them safe.", count(unlabelled, "agent"))
		}
		if unknown := in[judge.LeakUnknown]; len(unknown) > 0 {
			c.warn("it could not be worked out for %s, such as %s", count(len(unknown), "agent"), unknown[0].Agent)
		}
		if len(open) > 0 {
			c.next("To see the tools that make the path", "agents show %s", open[0].Agent)
		} else if unlabelled > 0 {
			c.next(toFindSources, "scan")
		}
	})
}

func (c *cli) printLeak(detail admin.AgentDetail) {
	leak := detail.Leak
	if leak.State == "" { // from a gateway of release 0bc33ae
		return
	}
	c.out.Heading("Untrusted text")
	c.out.Line("%s", detail.LeakSummary())
	if leak.State == judge.LeakNoSource {
		c.next(toFindSources, "scan")
	}
	if leak.State != judge.LeakOpen {
		return
	}
	table := c.out.Table("END", "KIND", "NAME", "WHY")
	rows := func(end string, parts []judge.LeakPart, more int) {
		for _, p := range parts {
			table.Row(end, p.Kind, p.Name+when(p.Workflow != "", " in "+p.Workflow)+when(p.Kind == string(judge.Resource), " of "+p.Server), p.Why)
		}
		if more > 0 {
			table.Row(end, "", fmt.Sprintf("%d more", more), "")
		}
	}
	rows("source", leak.Sources, leak.MoreSources)
	rows("exit", leak.Exits, leak.MoreExits)
	table.Flush()
	if detail.Enforces() {
		c.next("Give each of these reads its destinations, or destinations: [] if it can reach nobody outside. To see what is proposed", "scan")
		return
	}
	c.next("Set after_untrusted: require_approval for tenant "+detail.Agent.Tenant+" in your file. To see what that would have held", "plan --replay 7d")
}
