package telemetry

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"mcpgate/internal/mcp/wire"
)

// An Operation is one request that the gateway serves or sends: its span, and its time in a histogram.
// Every method of a nil one does nothing.
type Operation struct {
	instruments *Instruments
	span        trace.Span
	histogram   metric.Float64Histogram // nil for a step
	began       time.Time

	method   string
	revision wire.Revision
	url      string // of the server that it is sent to
	call     Call
}

// A Context is W3C's trace context, as headers and _meta carry it.
type Context struct{ Traceparent, Tracestate string }

func (c Context) span() trace.SpanContext {
	carrier := propagation.MapCarrier{"traceparent": c.Traceparent, "tracestate": c.Tracestate}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

// A Request is one from a client.
type Request struct {
	Method        string // Other, if the gateway has no such method
	ID            jsontext.Value
	Revision      wire.Revision
	Session       string
	Tenant, Agent string
	Parent        Context
	HTTP          *http.Request
	Began         time.Time
}

// A Call is what the call path has learnt of an operation.
type Call struct {
	ID string
	// Name is a tool's or prompt's, and is empty unless the configuration has it.
	Name, Server  string
	Outcome, Rule string
}

// A Result is how an operation ended. The zero value is a success.
type Result struct {
	Error   *wire.Error // of which only the code is kept
	Failure string      // a word from a fixed list, for any other error
}

// ResultOf returns that of a JSON-RPC response.
func ResultOf(result wire.Object, failure *wire.Error) Result {
	if result.True("isError") {
		return Result{Failure: ToolError}
	}
	return Result{Error: failure}
}

// Serve starts the operation for a client's request.
func (t *Instruments) Serve(r Request) *Operation {
	if t == nil {
		return nil
	}
	o := &Operation{instruments: t, histogram: t.served, began: r.Began, method: r.Method, revision: r.Revision}
	if t.tracer == nil {
		return o.start(trace.SpanContext{})
	}
	options := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(overHTTP...), trace.WithAttributes(present(
		requestID(r.ID), keySession.String(r.Session), keyClientAddress.String(hostOf(r.HTTP.RemoteAddr)), keyTenant.String(r.Tenant), keyAgent.String(r.Agent))...)}
	// The parent is the one in _meta, if there is one. The HTTP request's own is then a link.
	if transport := r.HTTP.Header.Get("Traceparent"); transport != "" && transport != r.Parent.Traceparent {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: Context{Traceparent: transport}.span()}))
	}
	return o.start(r.Parent.span(), options...)
}

// Step starts the operation for one of a workflow's calls. No client sent it, so no histogram has it.
func (o *Operation) Step() *Operation {
	if o == nil {
		return nil
	}
	return (&Operation{instruments: o.instruments, began: time.Now(), method: wire.MethodCallTool}).start(o.span.SpanContext())
}

// Send starts the operation for a request to the server at a URL.
func (o *Operation) Send(method string, revision wire.Revision, url string, call Call) *Operation {
	if o == nil {
		return nil
	}
	sent := &Operation{instruments: o.instruments, histogram: o.instruments.sent, began: time.Now(), method: method, revision: revision, url: url, call: call}
	if o.instruments.tracer == nil {
		return sent.start(trace.SpanContext{})
	}
	return sent.start(o.span.SpanContext(), trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(overHTTP...))
}

func (o *Operation) start(parent trace.SpanContext, options ...trace.SpanStartOption) *Operation {
	if o.instruments.tracer == nil {
		o.span = trace.SpanFromContext(context.Background())
		return o
	}
	_, o.span = o.instruments.tracer.Start(trace.ContextWithSpanContext(context.Background(), parent), o.method,
		append(options, trace.WithTimestamp(o.began), trace.WithAttributes(keyMethod.String(o.method)))...)
	return o
}

// Context returns what makes the operation a parent, or the zero value if traces are off.
func (o *Operation) Context() Context {
	if o == nil || !o.span.SpanContext().IsValid() {
		return Context{}
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), o.span), carrier)
	return Context{carrier["traceparent"], carrier["tracestate"]}
}

// Sampled reports whether the operation's span is kept.
func (o *Operation) Sampled() bool { return o != nil && o.span.IsRecording() }

// Describe says which call the operation is, and how that ended.
func (o *Operation) Describe(call Call) {
	if o != nil {
		o.call = call
	}
}

// SetRequestID names the request that was sent.
func (o *Operation) SetRequestID(id jsontext.Value) {
	if o.Sampled() {
		o.span.SetAttributes(requestID(id))
	}
}

// End ends the operation as of the time at which it was answered.
func (o *Operation) End(result Result, at time.Time) {
	if o == nil {
		return
	}
	if o.histogram != nil {
		// The span in the context makes the measurement an exemplar.
		o.histogram.Record(trace.ContextWithSpan(context.Background(), o.span), at.Sub(o.began).Seconds(), o.instruments.series.of(o, result)...)
	}
	if !o.Sampled() {
		return
	}
	o.span.SetName(strings.TrimSpace(o.method + " " + o.call.Name))
	o.span.SetAttributes(slices.Concat(o.attributes(), errorAttributes(result, false), present(keyCall.String(o.call.ID), keyRule.String(o.call.Rule)))...)
	if result != (Result{}) {
		o.span.SetStatus(codes.Error, o.call.Outcome) // The conventions want the error's message, which may quote arguments.
	}
	o.span.End(trace.WithTimestamp(at))
}

// attributes returns those that a span and a measurement share.
func (o *Operation) attributes() []attribute.KeyValue {
	all := append(make([]attribute.KeyValue, 0, 8),
		keyMethod.String(o.method), keyRevision.String(string(o.revision)), keyServer.String(o.call.Server), keyOutcome.String(o.call.Outcome))
	switch o.method {
	case wire.MethodCallTool:
		all = append(all, keyOperation.String("execute_tool"), keyTool.String(o.call.Name))
	case wire.MethodGetPrompt:
		all = append(all, keyPrompt.String(o.call.Name))
	}
	if o.url != "" {
		all = append(all, serverAt(o.url)...)
	}
	return present(all...)
}
