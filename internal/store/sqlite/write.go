package sqlite

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mcpgate/internal/store"
)

// A pendingWrite is a statement that may be run again after a rollback.
type pendingWrite struct {
	ctx       context.Context
	deadline  time.Time
	statement func() error
	err       error
}

var errUnwritten = errors.New("the batch was not finished")

// write runs one statement, and returns once that is committed. Statements that had to wait share a commit.
// Only the wait has a timeout: a statement takes microseconds, and one that could be interrupted would cost a goroutine.
func (db *DB) write(ctx context.Context, statement func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := &pendingWrite{ctx, time.Now().Add(store.Timeout), statement, errUnwritten}
	if err := db.writes.Do(ctx, struct{}{}, w, store.Timeout, db.commit); err != nil {
		return fmt.Errorf("waiting for other writers: %w", err)
	}
	return w.err
}

func (db *DB) commit(writes []*pendingWrite) {
	defer db.checkpoints.count(len(writes))
	shared := len(writes) > 1 && db.commitTogether(writes) == nil
	for _, w := range writes {
		if w.err = nil; !shared { // By itself, each gets its own error.
			w.err = retryWhileBusy(w.ctx, w.deadline, w.statement)
		}
	}
}

// commitTogether stores all of the writes, or none.
func (db *DB) commitTogether(writes []*pendingWrite) error {
	err := retryWhileBusy(writes[0].ctx, writes[0].deadline, func() error { return exec(db.begin) })
	if err != nil {
		return err
	}
	for _, w := range writes {
		if err = w.statement(); err != nil {
			break
		}
	}
	if err == nil {
		err = exec(db.end)
	}
	if err != nil {
		_, _ = db.writer.ExecContext(context.Background(), "ROLLBACK") // It fails if the error has ended the transaction already.
	}
	return err
}
