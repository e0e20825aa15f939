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

// replyReserve is how long before its request's deadline long work stops, so that it can still reply.
const replyReserve = 3 * time.Second

// untilDeadline stops yielding records, and sets cut, when ctx's deadline is near.
func untilDeadline(ctx context.Context, records iter.Seq2[audit.Record, error], cut *bool) iter.Seq2[audit.Record, error] {
	return func(yield func(audit.Record, error) bool) {
		for record, err := range records {
			if *cut = timeLeft(ctx, replyReserve) < replyReserve; *cut || !yield(record, err) {
				return
			}
		}
	}
}
