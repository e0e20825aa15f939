package gateway

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
)

// An exchange is what came of sending a call: a reply, or a failure that says whether it was sent.
type exchange struct {
	reply   *upstream.Reply
	failure *upstream.Failure
	blame   blame
}

// send sends the call, once.
func (c *call) send(ctx context.Context, p plan) exchange {
	request := c.outbound(ctx, p)
	to := upstream.Target{Server: p.Server, Protocol: p.Catalog.Protocol, Credential: p.credential, Caller: c.Caller.ID()}

	given := p.deadline.Sub(c.gateway.Now())
	limited, cancel := context.WithTimeout(ctx, given)
	defer cancel()
	reply, err := c.gateway.Upstream.Send(limited, to, request)
	if err == nil {
		return exchange{reply: reply}
	}
	if failure, ok := errors.AsType[*upstream.Failure](err); ok {
		return exchange{failure: failure, blame: c.blame(ctx, p, failure, given)}
	}
	return exchange{failure: &upstream.Failure{Kind: upstream.KindLocal, Sent: true, Err: err}} // Nothing shows that it was not.
}

// outbound builds the upstream's request from the same parse that was checked.
func (c *call) outbound(ctx context.Context, p plan) *upstream.Request {
	request := &upstream.Request{Method: c.Method, Params: c.outboundParams(p), Write: p.mayWrite(), Capabilities: c.capabilities(p.Server)}
	if c.method.nameParam != "" {
		request.Name = p.Mapped.Name
	}
	if p.Tool != nil {
		_, headers, _ := p.Tool.InputSchema() // check has seen it succeed.
		request.Header = wire.MirrorParams(headers, p.Mapped.Arguments)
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
		x, level := c.exit(p), c.logLevel(ctx, p.Catalog.Protocol)
		request.LogLevel, request.Notify = level, func(method string, params wire.Object) { x.notification(method, params, level) }
	}
	return request
}

func (c *call) outboundParams(p plan) wire.Object {
	// Tasks are not offered, and a peer that does not offer them ignores the field.
	params := withRound(c.method.outbound(c.Params.Without("task"), p), p)
	if c.meta == nil {
		return params
	}
	meta := slices.DeleteFunc(slices.Clone(c.meta), func(m wire.Member) bool { return c.isForGateway(m.Name) })
	if len(meta) == 0 {
		return params.Without("_meta")
	}
	return params.With("_meta", meta.JSON())
}

// isForGateway reports whether a key of _meta is not to be passed on.
func (c *call) isForGateway(key string) bool {
	switch key {
	case wire.MetaRevision, wire.MetaClientInfo, wire.MetaCapabilities, wire.MetaLogLevel:
		return true
	case "progressToken":
		return !c.gateway.Streams
	}
	return strings.HasPrefix(key, MetaPrefix)
}
