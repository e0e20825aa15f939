package metric_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/host/lambda/metric"
	"mcpgate/internal/redact"
)

func TestLines(t *testing.T) {
	const (
		call     = `"msg":"call","call":"c1","tenant":"acme","tool":"notes__get","outcome":%q,`
		took     = `"CallDuration":1.5,`
		duration = `{"Name":"CallDuration","Unit":"Milliseconds"}`
	)
	calling := func(outcome string) func(*metric.Log) {
		return func(l *metric.Log) {
			l.Call(&audit.Record{Call: "c1", Tenant: "acme", Tool: "notes__get", Outcome: outcome, DurationMS: 1.5, Summary: "not logged"})
		}
	}
	count := func(name string) string { return `{"Name":"` + name + `","Unit":"Count"}` }
	for _, c := range []struct {
		act             func(*metric.Log)
		fields, metrics string
	}{
		{calling("ok"), fmt.Sprintf(call, "ok") + took, duration},
		{calling("timeout"), fmt.Sprintf(call, "timeout") + took + `"CallErrors":1,`, duration + "," + count("CallErrors")},
		{calling("read_only"), fmt.Sprintf(call, "read_only") + `"CallRefusals":1,`, count("CallRefusals")},
		{calling("audit_unavailable"), fmt.Sprintf(call, "audit_unavailable") + `"CallRefusals":1,"CallFaults":1,`, count("CallRefusals") + "," + count("CallFaults")},
		{(*metric.Log).Rejected, `"msg":"metric","RejectedRequests":1,`, count("RejectedRequests")},
		{func(l *metric.Log) { l.Breakers([]string{"a", "b"}) }, `"msg":"breakers open","servers":["a","b"],"OpenBreakers":2,`, count("OpenBreakers")},
	} {
		var out bytes.Buffer
		c.act(&metric.Log{
			Namespace: "mcpgate/test", Logger: slog.New(redact.Handler(slog.NewJSONHandler(&out, nil))),
			Now: func() time.Time { return time.UnixMilli(1700000000123) },
		})
		want := `"level":"INFO",` + c.fields +
			`"_aws":{"Timestamp":1700000000123,"CloudWatchMetrics":[{"Namespace":"mcpgate/test","Dimensions":[[]],"Metrics":[` + c.metrics + "]}]}}\n"
		if !strings.HasSuffix(out.String(), want) {
			t.Errorf("got  %swant %s", &out, want)
		}
	}
}
