package gateway

import (
	"context"
	"errors"
	"net/http"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/upstream"
)

// interpret decides what an exchange means: a result, an error, a request for input, or a refusal.
func (c *call) interpret(ctx context.Context, p plan, exchanged exchange) response {
	if exchanged.failure != nil {
		return failed(explain(p, exchanged.failure), deliveryOf(exchanged.failure.Sent))
	}
	read := c.readResult
	if exchanged.reply.Error != nil {
		read = c.readError
	}
	res, err := read(ctx, p, exchanged.reply)
	if err != nil {
		res = failed(err, maybeRan)
	}
	res.delivery, res.source = maybeRan, exchanged.reply
	return res
}

func (c *call) readResult(ctx context.Context, p plan, reply *upstream.Reply) (_ response, err error) {
	res := response{outcome: outcome{code: audit.OutcomeOK, truncated: reply.Truncated != nil}, result: reply.Result, extra: reply.Extra}
	if res.truncated {
		if res.result, err = c.excerpt(p, reply.Truncated); err != nil {
			return res, err
		}
	}
	if c.method.kind == judge.Prompt {
		res.result = withPinnedDescription(res.result, p.target)
	}
	switch asks := res.result.Text("resultType") == "input_required"; {
	case asks && len(res.result.Object("inputRequests")) == 0 && res.result.Get("requestState") == nil:
		// As when another gateway offers its sign-in link, which is for this gateway's account and not the caller's.
		return res, refusal.New(refusal.UpstreamError, "", "The server %s asked for input, but for none that the gateway may pass on. "+
			"If it is another gateway, an operator may have to connect an account there. Tell the user.", p.Server.ID)
	case asks:
		return c.nextRound(ctx, p, res.result)
	case !res.result.True("isError"):
	case reply.RefusedMethod != "":
		return res, inputRefused(p.Server, reply.RefusedMethod, c.exit(p).quote(content.ResultText(res.result)))
	case res.truncated && IsRefusal(res.result):
		res.code = string(refusal.TooLarge)
	default:
		res.code = audit.OutcomeToolError
	}
	return res, nil
}

func (c *call) readError(ctx context.Context, p plan, reply *upstream.Reply) (response, error) {
	failure := *reply.Error
	said := func() string { return c.exit(p).quote(failure.Message) }
	switch code := failure.Code; {
	case reply.RefusedMethod != "":
		return response{}, inputRefused(p.Server, reply.RefusedMethod, said())
	case code == wire.CodeHeaderMismatch, code == wire.CodeUnsupportedRevision:
		// These concern the gateway's hop. Passed on, they would make the client renegotiate its own.
		c.gateway.Rediscover(ctx, p.Server.ID)
		return response{}, refusal.New(refusal.UpstreamError, "", "The server %s has changed, and did not run the call (%s). Try again in a minute.", p.Server.ID, said())
	case code == wire.CodeMissingCapability && (!c.Revision.Modern() || c.withheldAnyOf(p.Server, failure.Data)),
		code == wire.CodeURLElicitation && (!p.Server.AllowElicitation || c.Revision != wire.Revision20251125):
		return response{}, inputRefused(p.Server, "input from the client", said())
	case c.method.kind == judge.Resource && code == resourceNotFound(p.Catalog.Protocol.Revision):
		failure.Code = wire.CodeResourceNotFound // The exit gives it the code of the client's revision.
	}
	return response{outcome: outcome{code: audit.OutcomeRPCError}, failure: &failure, extra: reply.Extra}, nil
}

// explain turns a failed exchange into what the caller is told. The cause
// stays in the record, since it may name hosts and addresses.
func explain(p plan, f *upstream.Failure) error {
	var told *refusal.Error
	if !f.Sent && errors.As(f.Err, &told) {
		return told
	}
	id := p.Server.ID
	mayHaveWritten := f.Sent && p.mayWrite()
	gaveUp := f.Status == http.StatusBadGateway || f.Status == http.StatusGatewayTimeout // a proxy's way to say "no answer"
	switch {
	case f.RefusedMethod != "" && !mayHaveWritten:
		return inputRefused(p.Server, f.RefusedMethod, "")
	case mayHaveWritten && f.Kind == upstream.KindStatus && !gaveUp:
		told = refusal.New(refusal.UpstreamError, "", "The server %s answered with HTTP %d. %s", id, f.Status, checkFirst)
	case mayHaveWritten && f.Kind == upstream.KindTimeout:
		told = refusal.New(refusal.OutcomeUnknown, "timeout", "The call was sent to %s, but no answer came before the timeout. %s", id, checkFirst)
	case mayHaveWritten:
		told = refusal.New(refusal.OutcomeUnknown, "", "The call was sent to %s, but no readable answer came. %s", id, checkFirst)
	case f.Kind == upstream.KindCancelled:
		return context.Canceled
	case f.Kind == upstream.KindTimeout && (f.Sent || !p.mayWrite()):
		told = refusal.New(refusal.Timeout, "timeout", "The server %s did not answer before the timeout. Try again, or ask for less.", id)
	case f.Kind == upstream.KindAuth:
		told = refusal.New(refusal.UpstreamError, "", "The server %s refused the gateway's credential, so the call did not run. An operator must mend it. Tell the user.", id)
	case f.Kind == upstream.KindStatus:
		told = refusal.New(refusal.UpstreamError, "", "The server %s answered with HTTP %d. Try again later.", id, f.Status)
	case f.Kind == upstream.KindUnreadable, f.Kind == upstream.KindProtocol:
		told = refusal.New(refusal.UpstreamError, "", "The server %s sent a reply that is not valid MCP. Try again later, or tell the user.", id)
	case f.Kind == upstream.KindLocal:
		told = refusal.New(refusal.ServerUnavailable, "", "The gateway met a fault of its own on the way to the server %s, and nothing was changed. Try again later.", id)
	default:
		told = refusal.New(refusal.ServerUnavailable, "", "The server %s could not be reached, and nothing was changed. Try again later.", id)
	}
	told.Cause, told.RetryAfter = f, f.RetryAfter
	return told
}
