// Package telemetry describes requests as spans and metrics, by OpenTelemetry's semantic conventions for MCP.
// It holds only the API. Each host chooses where they go.
//
// Nothing that it is given may hold arguments or results, and a metric's attributes hold nothing that a caller chooses.
package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"

	"mcpgate/internal/release"
)

// Scope is the name of the gateway's tracer and meter.
const Scope = "mcpgate"

// Instruments start operations. Nil ones start nil operations, which cost nothing.
type Instruments struct {
	tracer         trace.Tracer // nil without traces
	served, sent   metric.Float64Histogram
	callsCompleted metric.Int64Counter
	series         seriesCache
}

// New returns instruments for the providers, either of which may be nil.
func New(traces trace.TracerProvider, metrics metric.MeterProvider) (*Instruments, error) {
	t := &Instruments{}
	if traces != nil {
		t.tracer = traces.Tracer(Scope, trace.WithInstrumentationVersion(release.Version))
	}
	if metrics == nil {
		metrics = noop.NewMeterProvider()
	}
	meter := Meter(metrics)
	seconds, buckets := metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300)
	var errs [3]error
	t.served, errs[0] = meter.Float64Histogram("mcp.server.operation.duration", seconds, buckets,
		metric.WithDescription("Time from a client's request to its answer."))
	t.sent, errs[1] = meter.Float64Histogram("mcp.client.operation.duration", seconds, buckets,
		metric.WithDescription("Time from a request to an upstream server to its answer."))
	t.callsCompleted, errs[2] = meter.Int64Counter("mcpgate.calls", metric.WithUnit("{call}"),
		metric.WithDescription("Calls whose outcome was recorded, refusals and workflows' steps included."))
	return t, errors.Join(errs[:]...)
}

// Meter returns the gateway's meter, for a host's own metrics.
func Meter(metrics metric.MeterProvider) metric.Meter {
	return metrics.Meter(Scope, metric.WithInstrumentationVersion(release.Version))
}

// Count counts a call that has ended. It has few attributes, so it stays exact when a histogram has reached its limit of series.
func (t *Instruments) Count(server, outcome string) { t.count(server, outcome, 1) }

// Expect starts a count at zero.
func (t *Instruments) Expect(server, outcome string) { t.count(server, outcome, 0) }

func (t *Instruments) count(server, outcome string, n int64) {
	if t != nil {
		t.callsCompleted.Add(context.Background(), n, metric.WithAttributes(present(keyServer.String(server), keyOutcome.String(outcome))...))
	}
}

// present leaves out the attributes that are empty strings.
func present(all ...attribute.KeyValue) []attribute.KeyValue {
	kept := all[:0]
	for _, a := range all {
		if a.Value.Type() != attribute.STRING || a.Value.AsString() != "" {
			kept = append(kept, a)
		}
	}
	return kept
}

// VariableSecret names the stored secret that holds a collector's headers on Lambda, whose environment is no place for them.
const VariableSecret = "MCPGATE_OTLP_SECRET"
