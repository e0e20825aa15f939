package gateway

import (
	"context"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
)

// Bounds on a record's text. A typical record then fits the one kilobyte that a store write is billed by.
const (
	maxNameInRecord = 256
	maxSummary      = 200
	maxError        = 500
)

// recordIntent stores a call that may write before it is sent.
func (c *call) recordIntent(ctx context.Context) error {
	if !c.mayWrite() {
		return nil
	}
	record := c.record(audit.PhaseIntent)
	record.Deadline = c.deadline
	if err := c.gateway.Audit.Write(ctx, record, c.view.Settings.AuditRetention.Std()); err != nil {
		return &refusal.Error{Code: refusal.AuditUnavailable, Rule: "audit", Cause: err,
			Message: "The gateway could not record this call, so it did not send it. Try again shortly."}
	}
	return nil
}

func (c *call) recordOutcome(ctx context.Context, answer *Answer) {
	elapsed := c.gateway.Now().Sub(c.began)
	record := c.record(audit.PhaseOutcome)
	record.DurationMS = float64(elapsed.Microseconds()) / 1000
	record.Outcome, record.Rule, record.Sent, record.Truncated = answer.Outcome, answer.rule, answer.Sent, answer.Truncated

	switch refused := answer.Refusal; {
	case refused != nil:
		record.Error = refused.Message
		if refused.Cause != nil {
			record.Error = refused.Cause.Error()
		}
		if refused.Approval != "" {
			record.Approval = refused.Approval
		}
	case answer.Error != nil:
		record.Error = answer.Error.Error()
	default:
		record.ResultDigest, record.ResultBytes = answer.Result.Digest()
		record.Summary = summarize(answer.Result)
		if answer.Outcome == audit.OutcomeToolError {
			record.Error = record.Summary
		}
	}
	record.Error = masked(c.secrets().Text(record.Error), maxError)
	c.hideEchoes(record)

	// On failure Write logs the whole record, which is all that can be done for a call that is over.
	_ = c.gateway.Audit.Write(ctx, record, c.view.Settings.AuditRetention.Std())
	c.gateway.Observe(record)
}

// record returns what the intent and the outcome have in common.
func (c *call) record(phase audit.Phase) *audit.Record {
	label := func(text string) string { return masked(text, maxNameInRecord) }
	r := &audit.Record{
		Call: c.id, Phase: phase, Via: c.Via, ReadOnly: c.ReadOnly,
		Tenant: c.Caller.Tenant, Agent: c.Caller.Agent, Person: c.Caller.Person,
		Issuer: c.Caller.Issuer, Subject: c.Caller.Subject, Key: c.Caller.Key,
		Run: label(c.Run), Flow: label(c.Flow), Task: label(c.Task), Subtask: label(c.Subtask), Trace: c.Traceparent,
		Tool: label(c.publicTool()), Name: label(c.name), Effect: string(c.decision.Effect), Targets: c.decision.Targets,
	}
	if c.Caller.Subject != "" {
		r.Scopes = c.Caller.Scopes
	}
	switch {
	case c.server != nil:
		r.Server, r.Target = c.server.ID, targetOf(c.server)
	case c.own != nil:
		r.Server = config.Self
	}
	r.Action = action(c.Method, r)

	switch {
	case c.approval != nil:
		r.Approval = c.approval.ID
	case c.round != nil:
		r.Approval = c.round.Approval
	}

	r.ArgumentsDigest = c.argumentsDigest()
	scrubbed := c.secrets().JSON(c.arguments)
	r.Arguments, r.ArgumentsMasked = redact.Mask(scrubbed)
	r.ArgumentsMasked = r.ArgumentsMasked || string(scrubbed) != string(c.arguments)
	if len(r.Arguments) > audit.MaxArguments {
		r.Arguments, r.ArgumentsCut = quoteWithin(r.Arguments, audit.MaxArguments), true
	}
	return r
}

func action(method string, r *audit.Record) string {
	name := r.Name
	if r.Server == "" {
		name = r.Tool
	}
	switch method {
	case wire.MethodCallTool:
		return "mcp:call:" + r.Server + ":" + name
	case wire.MethodGetPrompt:
		return "mcp:prompt:" + r.Server + ":" + name
	case wire.MethodReadResource:
		return "mcp:read:" + r.Server
	}
	return "mcp:complete:" + r.Server
}

// publicTool is the name under which /mcp serves what was called, whichever endpoint was used.
func (c *call) publicTool() string {
	named, isResource := c.Params, c.Method == wire.MethodReadResource
	if c.Method == wire.MethodComplete {
		named = c.Params.Object("ref")
		isResource = named.Text("type") == "ref/resource"
	}
	switch {
	case isResource:
		return named.Text("uri")
	case c.server != nil:
		return c.view.PublicName(c.server.ID, c.name)
	}
	return named.Text("name")
}

// argumentsDigest is the same for the same arguments, whatever their key order.
func (c *call) argumentsDigest() string {
	canonical, err := wire.Canonical(c.arguments)
	if err != nil {
		canonical = c.arguments
	}
	return wire.Digest(canonical)
}

// targetOf returns the server's URL without its query, which may hold anything.
func targetOf(server *config.Server) string {
	target, _, _ := strings.Cut(server.URL, "?")
	return target
}

// quoteWithin returns the start of a JSON text as a JSON string of at most limit bytes.
func quoteWithin(text jsontext.Value, limit int) jsontext.Value {
	for keep := limit; ; {
		quoted := wire.Quote(clip(string(text[:min(len(text), keep+1)]), keep))
		if len(quoted) <= limit {
			return quoted
		}
		keep = min(keep-1, keep*limit/len(quoted))
	}
}

// summarize returns the masked start of a result, without reading all of a large one.
func summarize(result wire.Object) string {
	const enough = 2048
	for _, field := range [...]string{"content", "structuredContent", "contents", "messages", "completion", "inputRequests"} {
		start := result.Get(field)
		if len(start) > enough {
			start, _ = wire.Repair(start[:enough])
		}
		if len(start) <= len("[]") {
			continue
		}
		start, _ = redact.Mask(start)
		if field == "content" {
			if text := ResultText(wire.Object{{Name: field, Value: start}}); text != "" {
				return clip(text, maxSummary)
			}
		}
		return clip(string(start), maxSummary)
	}
	return ""
}
