package cloud

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"mcpgate/internal/redact"
)

// newLogger writes masked JSON lines. Lambda filters a line by its level only if it also has a "timestamp".
func newLogger(out io.Writer) *slog.Logger {
	lines := slog.NewJSONHandler(out, &slog.HandlerOptions{ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
		if len(groups) == 0 && a.Key == slog.TimeKey && a.Value.Kind() == slog.KindTime {
			return slog.Time("timestamp", a.Value.Time().UTC().Truncate(time.Millisecond))
		}
		return a
	}})
	return slog.New(redact.Handler(withRequest{lines}))
}

// withRequest names the invocation as Lambda's own lines do, where the context tells it.
type withRequest struct{ slog.Handler }

func (h withRequest) Handle(ctx context.Context, r slog.Record) error {
	if invocation, ok := lambdacontext.FromContext(ctx); ok {
		r.AddAttrs(slog.String("requestId", invocation.AwsRequestID))
	}
	return h.Handler.Handle(ctx, r)
}

func (h withRequest) WithAttrs(attrs []slog.Attr) slog.Handler {
	return withRequest{h.Handler.WithAttrs(attrs)}
}

func (h withRequest) WithGroup(name string) slog.Handler {
	return withRequest{h.Handler.WithGroup(name)}
}
