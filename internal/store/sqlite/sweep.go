package sqlite

import (
	"context"
	"database/sql"
	"time"

	"mcpgate/internal/store"
)

// sweep looks for expired rows on a reading connection, so that it holds the write lock only to
// delete. An index on the expiry would spare the search, and slow every insert.
func (t *table) sweep(ctx context.Context) error {
	find := t.sql(`SELECT json_group_array(rowid), max(rowid) FROM
		(SELECT rowid FROM {table} WHERE rowid > ?2 AND NOT ` + live + ` ORDER BY rowid LIMIT ?3)`)
	remove := t.sql(`DELETE FROM {table} WHERE rowid IN (SELECT value FROM json_each(?2)) AND NOT ` + live)
	now := t.db.now().Unix()
	var last sql.NullInt64
	for {
		var rows string
		err := retryWhileBusy(ctx, time.Now().Add(store.Timeout), func() error {
			return t.db.readers.QueryRowContext(ctx, find, now, last.Int64, sweepBatch).Scan(&rows, &last)
		})
		if err != nil || !last.Valid {
			return t.wrap(err)
		}
		err = t.db.write(ctx, func() error {
			_, err := t.db.writer.ExecContext(context.WithoutCancel(ctx), remove, now, rows)
			return err
		})
		if err != nil {
			return t.wrap(err)
		}
	}
}
