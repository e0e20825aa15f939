package gateway

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/redact"
	"mcpgate/internal/upstream"
)

// recordIntent stores a call that may write before it is sent.
func (c *call) recordIntent(ctx context.Context, p plan) error {
	if !p.mayWrite() {
		return nil
	}
	record := c.record(p, audit.PhaseIntent)
	record.Deadline = p.deadline
	if err := c.gateway.Audit.Write(ctx, record, c.view.Settings.AuditRetention.Std()); err != nil {
		return &refusal.Error{Code: refusal.AuditUnavailable, Rule: "audit", Cause: err,
			Message: "The gateway could not record this call, so it did not send it. Try again shortly."}
	}
	return nil
}

func (c *call) recordOutcome(ctx context.Context, p plan, answer *Answer) {
	elapsed := c.gateway.Now().Sub(c.began)
	record := c.record(p, audit.PhaseOutcome)
	record.DurationMS = float64(elapsed.Microseconds()) / 1000
	record.Outcome, record.Rule, record.Sent, record.Truncated = answer.code, answer.rule, answer.delivery != notSent, answer.truncated
	if answer.workflow != nil {
		record.Execution = answer.workflow.Execution
		c.recordRun(record, answer.workflow.Run)                                // The engine names a run that the caller did not.
		record.ApprovedBy = cmp.Or(record.ApprovedBy, answer.workflow.Approver) // A workflow that resumes is not admitted again.
	}

	switch refused := answer.refusal; {
	case refused != nil:
		if refused.Approval != "" {
			record.Approval = refused.Approval
		}
		if refused.Approval != "" && !record.Sent {
			record.ApprovedBy = "" // It waits for an approval of its own, or was denied one.
		}
		if isOwnFault(refused) {
			record.Rule = cmp.Or(record.Rule, audit.RuleGateway)
		}
	case answer.Error == nil:
		record.ResultDigest, record.ResultBytes = answer.Result.Digest()
	}
	c.describe(record, p, answer)

	// On failure Write logs the whole record, which is all that can be done for a call that is over.
	_ = c.gateway.Audit.Write(ctx, record, c.view.Settings.AuditRetention.Std())
	if c.gateway.Observe != nil {
		c.gateway.Observe(record)
	}
}

// isOwnFault reports whether the gateway is the cause of what reads like a server's failure.
func isOwnFault(refused *refusal.Error) bool {
	if failure, ok := errors.AsType[*upstream.Failure](refused.Cause); ok {
		return failure.Kind == upstream.KindLocal
	}
	return refused.Code == refusal.OutcomeUnknown && refused.Cause != nil
}

// record returns what the intent and the outcome have in common.
func (c *call) record(p plan, phase audit.Phase) *audit.Record {
	r := &audit.Record{
		Call: c.id, Phase: phase, Via: c.Via, ReadOnly: c.ReadOnly,
		Tenant: c.Caller.Tenant, TenantSince: c.Caller.TenantSince, Agent: c.Caller.Agent, Person: c.Caller.Person,
		Issuer: c.Caller.Issuer, Subject: c.Caller.Subject, Key: c.Caller.Key,
		Flow: label(c.Flow), Task: label(c.Task), Subtask: label(c.Subtask), Trace: c.Traceparent,
		Server: p.ServerID(), Tool: label(p.Public), Name: label(p.Name),
		Effect: string(p.Decision.Effect), Targets: p.Decision.Targets, Approval: p.approvalID(), ApprovedBy: c.approvedBy(p),
	}
	c.recordRun(r, c.Run)
	if c.Workflow != "" && c.Skill != "" || c.Server != "" && p.Server == nil {
		r.Endpoint = label(judge.Endpoint{Server: c.Server, Skill: c.Skill}.Path())
	}
	if c.stepOf != nil {
		r.Execution = c.stepOf.Execution.ID
	}
	if c.Caller.Subject != "" {
		r.Scopes = c.Caller.Scopes
	}
	if p.Server != nil {
		r.Target = urlWithoutQuery(p.Server)
	}
	r.Action = c.method.action + ":" + r.Server
	if c.method.actionHasName && r.Server != "" {
		r.Action += ":" + r.Name
	} else if c.method.actionHasName {
		r.Action += ":" + r.Tool
	}

	r.ArgumentsDigest = c.argumentsDigest(p)
	recorded := c.recordedOf(p)
	scrubbed := p.secrets().JSON(recorded)
	r.Arguments, r.ArgumentsMasked = redact.Mask(scrubbed, c.notSecret(p.target)...)
	r.ArgumentsMasked = r.ArgumentsMasked || string(scrubbed) != string(recorded)
	if len(r.Arguments) > audit.MaxArguments || len(recorded) < len(c.argumentsOf(p)) {
		r.Arguments, r.ArgumentsCut = quoteWithin(r.Arguments, audit.MaxArguments), true
	}
	return r
}

func (c *call) recordRun(r *audit.Record, name string) {
	if name != "" {
		r.Run, r.RunID = label(name), run.ID(c.Caller, name)
	}
}

// approvedBy names the operator who approved the call, its first round, or else the workflow that it is a step of.
func (c *call) approvedBy(p plan) string {
	switch {
	case p.approval != nil:
		return p.approval.DecidedBy
	case p.round != nil:
		return p.round.ApprovedBy
	case c.stepOf != nil:
		return c.stepOf.Execution.Approver
	}
	return ""
}

// argumentsDigest is the same for the same arguments, whatever their key order.
func (c *call) argumentsDigest(p plan) string {
	arguments := c.argumentsOf(p)
	canonical, err := wire.Canonical(arguments)
	if err != nil {
		canonical = arguments
	}
	return wire.Digest(canonical)
}

// recordedOf returns as much of the arguments as is masked for the record, which keeps only their start.
func (c *call) recordedOf(p plan) jsontext.Value { return wire.Abridge(c.argumentsOf(p), maxMasked) }

// maxMasked bounds the memory that masking takes, which is up to thirty times its input.
const maxMasked = 512 << 10

// urlWithoutQuery leaves out the part of a server's URL that may hold anything.
func urlWithoutQuery(server *config.Server) string {
	target, _, _ := strings.Cut(server.URL, "?")
	return target
}
