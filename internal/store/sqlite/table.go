package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"mcpgate/internal/store"
)

// The table keeps its rowid: without one, a value over 1 KB would take a page of its own.
const schema = `CREATE TABLE IF NOT EXISTS {table} (
	pk TEXT NOT NULL, sk TEXT NOT NULL, ttl INTEGER NOT NULL, format INTEGER NOT NULL,
	version TEXT NOT NULL, counter INTEGER, value BLOB, PRIMARY KEY (pk, sk))`

// Every statement takes the time as ?1 and the partition as ?2.
const (
	live      = `(ttl = 0 OR ttl > ?1)`
	selection = `SELECT sk, ttl, format, version, coalesce(CAST(counter AS TEXT), value) FROM {table} WHERE pk = ?2`
	between   = selection + ` AND sk BETWEEN ?3 AND ?4 AND (` + live + ` OR ` + sampled + `) ORDER BY sk`
	replace   = `ttl = ?4, format = ?5, version = ?6, counter = NULL, value = ?7`
	upsert    = `INSERT INTO {table} VALUES (?2, ?3, ?4, ?5, ?6, NULL, ?7) ON CONFLICT DO UPDATE SET ` + replace
	increment = `INSERT INTO {table} VALUES (?2, ?3, ?4, ?5, ?6, ?7, NULL) ON CONFLICT DO UPDATE SET
		counter = ?7 + iif(` + live + `, coalesce(counter, 0), 0), ttl = ?4, format = ?5, version = ?6, value = NULL
		WHERE format <= ?5 OR NOT ` + live + ` RETURNING counter`
	removal = `DELETE FROM {table} WHERE pk = ?2 AND sk = ?3`
)

type table struct {
	db   *DB
	name string

	get, ascending, descending                       *sql.Stmt
	put, putAbsent, putVersion, add, del, delVersion *sql.Stmt
}

type preparer interface {
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

func (t *table) prepare(db *DB, name string) error {
	t.db, t.name = db, name
	_, err := db.writer.ExecContext(context.Background(), t.sql(schema))
	prepare := func(on preparer, text string) (statement *sql.Stmt) {
		if err == nil {
			statement, err = on.PrepareContext(context.Background(), t.sql(text))
		}
		return statement
	}
	t.get = prepare(db.readers, selection+` AND sk = ?3 AND `+live)
	t.ascending = prepare(db.readers, between+` LIMIT ?5`)
	t.descending = prepare(db.readers, between+` DESC LIMIT ?5`)
	t.put = prepare(db.writer, upsert)
	t.putAbsent = prepare(db.writer, upsert+` WHERE NOT `+live)
	t.putVersion = prepare(db.writer, `UPDATE {table} SET `+replace+` WHERE pk = ?2 AND sk = ?3 AND version = ?8 AND `+live)
	t.add = prepare(db.writer, increment)
	t.del = prepare(db.writer, removal)
	t.delVersion = prepare(db.writer, removal+` AND version = ?4 AND `+live)
	return err
}

func (t *table) sql(text string) string { return strings.ReplaceAll(text, "{table}", t.name) }

func (t *table) Put(ctx context.Context, item store.Item, cond store.Condition) (store.Version, error) {
	if err := item.Check(); err != nil {
		return "", err
	}
	version := store.NewVersion()
	statement := t.put
	args := []any{t.db.now().Unix(), item.Partition, item.Sort, store.ExpirySeconds(item.Expires), int64(store.Format), string(version), item.Value}
	if cond == store.IfAbsent {
		statement = t.putAbsent
	} else if cond.Checked {
		statement, args = t.putVersion, append(args, string(cond.Version))
	}
	if err := t.change(ctx, statement, cond, args...); err != nil {
		return "", err
	}
	return version, nil
}

func (t *table) Delete(ctx context.Context, key store.Key, cond store.Condition) error {
	if err := key.Check(); err != nil {
		return err
	}
	now := t.db.now().Unix()
	if !cond.Checked {
		return t.change(ctx, t.del, cond, now, key.Partition, key.Sort)
	}
	if cond != store.IfAbsent {
		return t.change(ctx, t.delVersion, cond, now, key.Partition, key.Sort, string(cond.Version))
	}
	switch _, err := t.Get(ctx, key); {
	case errors.Is(err, store.ErrNotFound):
		return nil
	case err != nil:
		return err
	}
	return store.ErrConflict
}

// change runs a statement that touches no row if its condition does not hold.
func (t *table) change(ctx context.Context, statement *sql.Stmt, cond store.Condition, args ...any) error {
	var changed int64
	err := t.db.write(ctx, func() error {
		result, err := statement.Exec(args...)
		if err == nil {
			changed, err = result.RowsAffected()
		}
		return err
	})
	if err == nil && changed == 0 && cond.Checked {
		return store.ErrConflict
	}
	return t.wrap(err)
}

func (t *table) Add(ctx context.Context, key store.Key, delta int64, expires time.Time) (sum int64, err error) {
	if err := key.Check(); err != nil {
		return 0, err
	}
	err = t.db.write(ctx, func() error {
		rows, err := t.add.Query(t.db.now().Unix(), key.Partition, key.Sort, store.ExpirySeconds(expires), store.Format, string(store.NewVersion()), delta)
		if err != nil {
			return err
		}
		defer rows.Close()
		// Only the step past the last row commits, and so only it can tell of a full disk.
		outcome := store.ErrFormat
		for rows.Next() {
			outcome = rows.Scan(&sum)
		}
		if err := rows.Err(); err != nil {
			return err
		}
		return outcome
	})
	return sum, t.wrap(err)
}

func (t *table) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("table %s: %w", t.name, err)
}
