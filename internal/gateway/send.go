package gateway

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
)

// send makes the one upstream request, and turns whatever comes of it into an answer.
func (c *call) send(ctx context.Context) *Answer {
	g := c.gateway
	request := c.outbound(ctx)
	target := upstream.Target{Server: c.server, Protocol: c.catalog.Protocol, Credential: c.credential, Caller: c.Caller.ID()}

	timed, cancel := context.WithTimeout(ctx, c.deadline.Sub(g.Now()))
	defer cancel()
	var err error
	if c.reply, err = g.Upstream.Send(timed, target, request); err != nil {
		if !errors.As(err, &c.failure) {
			c.failure = &upstream.Failure{Kind: upstream.KindLocal, Sent: true, Err: err}
		}
		answer := c.refuse(c.explain(c.failure))
		answer.Sent = c.failure.Sent
		return answer
	}

	answer, err := c.shape(context.WithoutCancel(ctx), c.reply)
	if err != nil {
		answer = c.refuse(err)
	}
	answer.Sent = true
	return answer
}

// outbound builds the upstream's request from the same parse that was checked.
func (c *call) outbound(ctx context.Context) *upstream.Request {
	request := &upstream.Request{
		Method:       c.Method,
		Params:       c.outboundParams(),
		Name:         c.name,
		Header:       wire.MirrorParams(c.paramHeaders, c.mapped),
		Write:        c.mayWrite(),
		Capabilities: c.capabilities(),
	}
	switch c.Method {
	case wire.MethodComplete:
		request.Name = ""
	case wire.MethodReadResource:
		request.Name = c.mappedURI
	}
	if c.Traceparent != "" {
		if request.Header == nil {
			request.Header = http.Header{}
		}
		request.Header.Set("Traceparent", c.Traceparent)
		if c.Tracestate != "" {
			request.Header.Set("Tracestate", c.Tracestate)
		}
	}
	if c.Notify != nil {
		request.LogLevel = c.logLevel(ctx)
		request.Notify = func(method string, params wire.Object) { c.relay(method, params, request.LogLevel) }
	}
	return request
}

func (c *call) outboundParams() wire.Object {
	// Tasks are not offered, and a peer that does not offer them ignores the field.
	params := c.Params.Without("task")
	switch c.Method {
	case wire.MethodReadResource:
		params = params.With("uri", wire.Quote(c.mappedURI))
	case wire.MethodComplete:
		ref, field := params.Object("ref"), "uri"
		if ref.Text("type") == "ref/prompt" {
			field = "name"
		}
		// Rebuilt, so that nothing but the checked name can say what is meant.
		ref = wire.Object{{Name: "type", Value: ref.Get("type")}, {Name: field, Value: wire.Quote(c.name)}}
		params = params.With("ref", ref.JSON())
	default:
		params = params.With("name", wire.Quote(c.name))
		if c.tool != nil || params.Get("arguments") != nil {
			params = params.With("arguments", c.mapped)
		}
	}
	params = c.withRound(params)

	if c.meta == nil {
		return params
	}
	meta := slices.DeleteFunc(slices.Clone(c.meta), func(m wire.Member) bool { return c.staysHere(m.Name) })
	if len(meta) == 0 {
		return params.Without("_meta")
	}
	return params.With("_meta", meta.JSON())
}

// staysHere reports whether a key of _meta is for the gateway rather than the upstream.
func (c *call) staysHere(key string) bool {
	switch key {
	case wire.MetaRevision, wire.MetaClientInfo, wire.MetaCapabilities, wire.MetaLogLevel:
		return true
	case "progressToken":
		return !c.gateway.Streams
	}
	return strings.HasPrefix(key, MetaPrefix)
}

// explain turns a failed exchange into what the caller is told. The cause
// stays in the record, since it may name hosts and addresses.
func (c *call) explain(f *upstream.Failure) error {
	var told *refusal.Error
	if !f.Sent && errors.As(f.Err, &told) {
		return told
	}
	id := c.server.ID
	mayHaveWritten := f.Sent && c.mayWrite()
	const checkFirst = "It may or may not have taken effect. Check with a read, or ask the user, before you repeat it."
	gaveUp := f.Status == http.StatusBadGateway || f.Status == http.StatusGatewayTimeout // a proxy's way to say "no answer"
	switch {
	case f.Refused != "" && !mayHaveWritten:
		return c.needsInput(f.Refused, "")
	case mayHaveWritten && f.Kind == upstream.KindStatus && !gaveUp:
		told = refusal.New(refusal.UpstreamError, "", "The server %s answered with HTTP %d. %s", id, f.Status, checkFirst)
	case mayHaveWritten && f.Kind == upstream.KindTimeout:
		told = refusal.New(refusal.OutcomeUnknown, "timeout", "The call was sent to %s, but no answer came before the timeout. %s", id, checkFirst)
	case mayHaveWritten:
		told = refusal.New(refusal.OutcomeUnknown, "", "The call was sent to %s, but no readable answer came. %s", id, checkFirst)
	case f.Kind == upstream.KindCancelled:
		return context.Canceled
	case f.Kind == upstream.KindTimeout && (f.Sent || !c.mayWrite()):
		told = refusal.New(refusal.Timeout, "timeout", "The server %s did not answer before the timeout. Try again, or ask for less.", id)
	case f.Kind == upstream.KindAuth:
		told = refusal.New(refusal.UpstreamError, "", "The server %s refused the gateway's credential, so the call did not run. An operator must mend it. Tell the user.", id)
	case f.Kind == upstream.KindStatus:
		told = refusal.New(refusal.UpstreamError, "", "The server %s answered with HTTP %d. Try again later.", id, f.Status)
	case f.Kind == upstream.KindUnreadable, f.Kind == upstream.KindProtocol:
		told = refusal.New(refusal.UpstreamError, "", "The server %s sent a reply that is not valid MCP. Try again later, or tell the user.", id)
	default:
		told = refusal.New(refusal.ServerUnavailable, "", "The server %s could not be reached, and nothing was changed. Try again later.", id)
	}
	told.Cause, told.RetryAfter = f, f.RetryAfter
	return told
}

// rejectedUnrun reports whether an upstream's error says that it never started the call.
func rejectedUnrun(err *wire.Error) bool {
	return err != nil && slices.Contains([]int64{
		wire.CodeParse, wire.CodeInvalidRequest, wire.CodeMethodNotFound, wire.CodeInvalidParams,
		wire.CodeHeaderMismatch, wire.CodeMissingCapability, wire.CodeUnsupportedRevision,
	}, err.Code)
}

// outcomeOf names how an upstream's result ended.
func outcomeOf(result wire.Object) string {
	if result.True("isError") {
		return audit.OutcomeToolError
	}
	return audit.OutcomeOK
}
