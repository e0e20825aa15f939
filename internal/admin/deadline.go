package admin

import (
	"context"
	"iter"
	"time"

	"mcpgate/internal/audit"
)

// timeLeft returns how long ctx has, at most limit.
func timeLeft(ctx context.Context, limit time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(limit, time.Until(deadline))
	}
	return limit
}

// replyTime is what long work leaves of its request's time, to answer in.
const replyTime = 3 * time.Second

// inTime ends records early, and says so, rather than miss ctx's deadline.
func inTime(ctx context.Context, records iter.Seq2[audit.Record, error], cut *bool) iter.Seq2[audit.Record, error] {
	return func(yield func(audit.Record, error) bool) {
		for record, err := range records {
			if *cut = timeLeft(ctx, replyTime) < replyTime; *cut || !yield(record, err) {
				return
			}
		}
	}
}
