// Package metric turns log lines into CloudWatch metrics, in the embedded metric format.
//
// CloudWatch bills each combination of dimensions, for each hour in which it gets a value.
// So there are no dimensions, a stack has a namespace of its own, and no zero is sent.
package metric

import (
	"context"
	"log/slog"
	"time"

	"mcpgate/internal/audit"
)

// The metrics. Alarms and dashboards name them, so none is ever renamed.
const (
	CallDuration     = "CallDuration" // Its sample count is the number of calls, less the refusals.
	CallErrors       = "CallErrors"
	CallRefusals     = "CallRefusals"
	CallFaults       = "CallFaults"
	RejectedRequests = "RejectedRequests"
	OpenBreakers     = "OpenBreakers"
)

// A Log writes the lines that carry metrics.
type Log struct {
	Namespace string
	Logger    *slog.Logger
	Now       func() time.Time
}

// Call writes a call's one line. It is paid for by the byte, so the rest is left to the audit record.
func (l *Log) Call(r *audit.Record) {
	attrs := []slog.Attr{slog.String("call", r.Call), slog.String("tenant", r.Tenant), slog.String("tool", r.Tool), slog.String("outcome", r.Outcome)}
	duration := value{definition{CallDuration, "Milliseconds"}, r.DurationMS}
	var values []value
	switch r.Class() {
	case audit.Served:
		values = []value{duration}
	case audit.Failed:
		values = []value{duration, count(CallErrors, 1)}
	case audit.Refused:
		values = []value{count(CallRefusals, 1)}
	case audit.Faulted:
		values = []value{count(CallRefusals, 1), count(CallFaults, 1)}
	}
	l.write("call", values, attrs...)
}

// Rejected counts a request that had no caller.
func (l *Log) Rejected() { l.write("metric", []value{count(RejectedRequests, 1)}) }

// Breakers reports the servers whose breakers are not closed.
func (l *Log) Breakers(open []string) {
	const named = 20
	if len(open) > 0 {
		l.write("breakers open", []value{count(OpenBreakers, len(open))}, slog.Any("servers", open[:min(len(open), named)]))
	}
}

type value struct {
	definition
	amount float64
}

func count(name string, n int) value { return value{definition{name, "Count"}, float64(n)} }

// The names of these types' fields are the format's.
type (
	metadata struct {
		Timestamp         int64
		CloudWatchMetrics [1]directive
	}
	directive struct {
		Namespace  string
		Dimensions [1][0]string
		Metrics    []definition
	}
	definition struct{ Name, Unit string }
)

func (l *Log) write(message string, values []value, attrs ...slog.Attr) {
	d := directive{Namespace: l.Namespace}
	for _, v := range values {
		d.Metrics = append(d.Metrics, v.definition)
		attrs = append(attrs, slog.Float64(v.Name, v.amount))
	}
	attrs = append(attrs, slog.Any("_aws", metadata{l.Now().UnixMilli(), [1]directive{d}}))
	l.Logger.LogAttrs(context.Background(), slog.LevelInfo, message, attrs...)
}
