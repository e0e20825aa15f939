package cli

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/cli/terminal"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/text/visible"
)

func (c *cli) approvals() *cobra.Command {
	return group("approvals", "Approve or deny the calls that wait", c.listApprovals(),
		c.completes(c.showApproval(), c.pendingApprovalIDs), c.completes(c.approve(), c.pendingApprovalIDs), c.completes(c.deny(), c.pendingApprovalIDs),
		c.completes(c.withdraw(), c.unusedApprovalIDs), c.extensions())
}

func (c *cli) unusedApprovalIDs(ctx context.Context) ([]string, error) {
	page, err := api.ListApprovals(ctx, c.client, admin.ApprovalQuery{Status: approval.Approved})
	return namesOf(page, err, func(a admin.Approval) string { return a.ID })
}

func (c *cli) listApprovals() *cobra.Command {
	const anyStatus = "all"
	status, tenant := approval.Pending, ""
	cmd := c.remote("list", "List the requests that wait, the latest first", "mcpgate approvals list\nmcpgate approvals list --status all --tenant acme",
		func(ctx context.Context, _ []string) error {
			query := admin.ApprovalQuery{Tenant: tenant, Status: approval.Status(when(status != anyStatus, string(status)))}
			requests, err := api.All(ctx, c.client, api.ListApprovals, query)
			err = list(c, requests, err, cmp.Or(when(status == approval.Pending, "No call is waiting for approval."), "No such requests."),
				"ID, STATUS, ASKED, CALLER, TOOL, ARGUMENTS", func(a admin.Approval) []any {
					return []any{a.ID, colored(a.State() + when(a.Obstacle != "", ", cannot run") + when(a.CoveredBy != "", ", covered")), ago(a.Created), caller(a.Tenant, a.Agent, a.Person), a.Tool, approvalExcerpt(a)}
				})
			if len(requests) > 0 && !c.json && status == approval.Pending {
				c.next("Next, see exactly what would run", "approvals show %s", requests[0].ID)
			}
			return err
		})
	choiceFlag(cmd, &status, "status", "only those with `STATUS`", approval.Pending, approval.Approved, approval.Denied, approval.Used, approval.Expired, anyStatus)
	return c.tenantFilter(cmd, &tenant)
}

func approvalExcerpt(a admin.Approval) string {
	text := visible.JSON(string(a.Arguments))
	if a.Answers != nil {
		text = "a model's answer: " + visible.JSON(string(a.Answers))
	}
	if a.Hold != nil && len(a.Hold.Destinations) > 0 {
		text = "to " + commas(spelledOut(a.Hold.Destinations)) + ": " + text
	}
	return excerpt(when(len(a.Marks) > 0, "(after untrusted text) ") + text)
}

func (c *cli) showApproval() *cobra.Command {
	return c.remote("show ID", "Show exactly what would run", "mcpgate approvals show ID", func(ctx context.Context, args []string) error {
		request, err := api.Approval(ctx, c.client, admin.Ref{ID: args[0]})
		return c.show(request, err, func() { c.printApproval(request) })
	})
}

func (c *cli) printApproval(a admin.Approval) {
	fields := c.out.Table()
	fields.Field("Approval", a.ID)
	fields.Field("Status", colored(a.State()+when(a.CoveredBy != "", ", covered by the extension of "+a.CoveredBy)))
	fields.Field("Version", a.Version)
	fields.Field("Caller", caller(a.Tenant, a.Agent, a.Person))
	fields.Field("Run", a.Run)
	fields.Field("Workflow", a.Workflow+when(a.Step != "", ", step "+a.Step))
	fields.Field("Execution", a.Execution)
	fields.Field("Tool", a.Tool)
	fields.Field("Upstream name", a.Name)
	fields.Field("Effect", colored(a.Effect))
	fields.Field("Target", a.Target)
	fields.Field("Request", a.Route)
	fields.Field("Fixed", string(a.Fixed))
	fields.Field("Rule", cmp.Or(commas(a.HeldBy), a.Rule))
	if a.Hold != nil {
		fields.Field("Risk", terminal.Yellow.Of(describeHold(a.Hold.Reason)))
		fields.Field("Not trusted", terminal.Red.Of(commas(spelledOut(a.Hold.Destinations))+when(a.Hold.More, ", and more: see the arguments")))
	}
	fields.Field("Asked", localTime(a.Created))
	fields.Field("Expires", when(a.Ended == "" && a.Status != approval.Used, ago(a.Expires)))
	fields.Field("Decided", byWhom(a.Decided, a.DecidedBy)+when(a.DecidedByCaller, " (the caller)"))
	fields.Field("Extension", describeExtension(a.Extension))
	fields.Field("Reason", a.Reason)
	if w := a.Withdrawal; w != nil {
		fields.Field("Withdrawn", byWhom(w.Time, w.By)+when(w.Reason != "", ": "+w.Reason))
	}
	fields.Field("Used", when(a.UsedBy != "", localTime(a.UsedAt)+" by call "+a.UsedBy))
	fields.Field("Outcome", a.Outcome)
	fields.Flush()
	if a.Answers != nil {
		c.out.Heading("The model's answers, which the server gets if you approve")
		c.out.Block("  ", indentJSON(a.Answers))
	}
	c.out.Heading("Arguments" + when(a.Answers != nil, " of the call in which it asked"))
	c.out.Block("  ", cmp.Or(indentJSON(a.Arguments), "none"))
	c.printSteps(a.Steps)
	c.printReads(a.Recent, a.Marks...)
	c.warnOfApproval(a)
	switch {
	case a.Status == approval.Approved:
		c.next("To take it back before it is used", "approvals withdraw %s --seen %s", a.ID, a.Version)
	case a.Status != approval.Pending:
	case a.Obstacle != "":
		c.next("To tell the caller", "approvals deny %s --seen %s", a.ID, a.Version)
	case a.CoveredBy != "":
		c.warn("this call needs no approval any more: it runs when its caller repeats it, unless it is denied or that extension ends")
		c.next("To hold it", "approvals deny %s --seen %s", a.ID, a.Version)
	case a.Own:
		c.warn("this call is your own, so another operator must approve it")
	default:
		c.next("To let it run once (or deny, with --reason)", "approvals approve %s --seen %s", a.ID, a.Version)
	}
	if a.Extension.Revocable(time.Now()) {
		c.next("To end its extension", "approvals extensions revoke %s", a.ID)
	}
}

func (c *cli) warnOfApproval(a admin.Approval) {
	if len(a.Masked)+len(a.Markers) > 0 {
		c.warn("something that looks like a secret is hidden from you in: %s%s",
			cmp.Or(commas(a.Masked), "its name")+when(a.Answers != nil, ", or the answers"), when(len(a.Markers) > 0, "; the masks are "+commas(a.Markers)))
	}
	if a.MasksMayHideMore() {
		c.warn("the masks' lengths are not known, and one can cover the rest of a command; deny the request unless you know the call")
	}
	if len(a.Filtered) > 0 {
		c.warn("values were taken out by the filters (%s), and the server gets [REDACTED] in their place", commas(a.Filtered))
	}
	if a.Imitation {
		c.warn("the caller wrote text that looks like a masked value, and the server gets it just as it reads")
	}
	for _, read := range a.ReadSince {
		c.warn("after it chose these arguments, the caller read untrusted text from %s %s", read.Source(), ago(read.Time))
	}
	if e := a.Earlier; e != nil {
		c.warn("the last request for the same call was %s by %s %s%s", e.Verb(), e.By, ago(e.Time), when(e.Reason != "", ": "+e.Reason))
	}
	c.warnOfEach(a.OtherExtensions.Warnings())
	if a.Obstacle != "" {
		c.warn("this call can no longer run, because %s", a.Obstacle)
	}
}

func (c *cli) approve() *cobra.Command {
	var cmd *cobra.Command
	var extend admin.ExtendInput
	approve := func(ctx context.Context, client *api.Client, in admin.Decision) (admin.Approval, error) {
		if extend.Decision = in; cmd.Flags().Changed("for") || extend.ThisRun {
			return api.Extend(ctx, client, extend)
		}
		return api.Approve(ctx, client, in)
	}
	cmd = c.decision("approve ID", "Let a call run once, when its caller repeats it", `mcpgate approvals approve ID --reason "planned clean-up"`+"\nmcpgate approvals approve ID --for 1h --this-run",
		approve, func(a admin.Approval) {
			if e := a.Extension; e != nil {
				c.out.Line("Approved the call of %s to %s, and its other calls of that tool%s%s, whatever their arguments. The extension ends %s.",
					caller(a.Tenant, a.Agent, a.Person), a.Tool, when(a.Step != "", " as step "+a.Step+" of workflow "+a.Workflow), when(e.ThisRun, " in run "+a.Run), ago(e.Until))
				c.warnOfEach(a.OtherExtensions.Warnings())
				c.next("To end it sooner", "approvals extensions revoke %s", a.ID)
				return
			}
			if a.Answers != nil {
				c.out.Line("Approved the answers. Server %s gets them once, if the caller repeats the call and gives exactly these; the approval expires %s.", a.Server, ago(a.Expires))
				return
			}
			c.out.Line("Approved the call of %s to %s. It runs once, when the caller repeats it; the approval expires %s.", caller(a.Tenant, a.Agent, a.Person), a.Tool, ago(a.Expires))
			c.next("To see whether it ran", "audit list --tool %s", a.Tool)
		})
	cmd.Flags().Func("for", "also let the caller's other calls of the tool run, for `DURATION`", func(text string) error {
		if _, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil { // Whoever writes 60 here means minutes.
			return errors.New("give its unit, such as 30m or 1h")
		}
		return extend.For.UnmarshalText([]byte(text))
	})
	cmd.Flags().BoolVar(&extend.ThisRun, "this-run", false, "with --for, only those in the request's run")
	return cmd
}

func (c *cli) deny() *cobra.Command {
	return c.decision("deny ID", "Refuse a call", `mcpgate approvals deny ID --reason "that is the production repository"`,
		api.Deny, func(a admin.Approval) {
			c.out.Line("Denied the call of %s to %s. The denial ends %s, and the same call then asks again.", caller(a.Tenant, a.Agent, a.Person), a.Tool, ago(a.Expires))
		})
}

func (c *cli) withdraw() *cobra.Command {
	return c.decision("withdraw ID", "Take back an approval that has not been used", `mcpgate approvals withdraw ID --reason "approved by mistake"`,
		api.Withdraw, func(a admin.Approval) {
			c.out.Line("Withdrew the approval. The call of %s to %s has not run%s.%s", caller(a.Tenant, a.Agent, a.Person), a.Tool, when(len(a.OtherExtensions) == 0, ", and needs a new one"),
				when(a.Extension != nil, " Its extension has ended too, and may have covered other calls."))
			c.warnOfEach(a.OtherExtensions.Warnings())
		})
}

func (c *cli) decision(use, short, example string, decide api.Operation[admin.Decision, admin.Approval], text func(admin.Approval)) *cobra.Command {
	var in admin.Decision
	cmd := c.remote(use, short, example, func(ctx context.Context, args []string) error {
		in.ID = args[0]
		decided, err := decide(ctx, c.client, in)
		return c.show(decided, err, func() { text(decided) })
	})
	reasonFlag(cmd, &in.Reason)
	seenFlag(cmd, &in.Seen, "approvals show")
	return cmd
}

func reasonFlag(cmd *cobra.Command, reason *string) {
	cmd.Flags().StringVar(reason, "reason", "", "the `TEXT` that is recorded, and told to the caller word for word")
}
