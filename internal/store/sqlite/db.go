// Package sqlite keeps the tables in one SQLite file, which several processes can share.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"mcpgate/internal/store"
	"mcpgate/internal/store/batch"
)

const (
	maxReaders  = 4
	openTimeout = 10 * time.Second
	sweepBatch  = 256
)

// With synchronous=NORMAL a commit is a write to the log and no fsync. It survives the process's
// crash. A power cut can lose the last commits, but cannot corrupt the file.
const writerOptions = "_pragma=synchronous(NORMAL)&_pragma=wal_autocheckpoint(8000)&_pragma=journal_size_limit(33554432)"

// A DB is an open file.
type DB struct {
	now     func() time.Time
	writers *sql.DB
	writer  *sql.Conn // its one connection, held so that a transaction stays on it
	readers *sql.DB
	// writes queues this process's writers in order of arrival. SQLite admits one at a time, and both its
	// busy handler and database/sql's pool would let an unlucky one starve.
	writes               batch.Queue[struct{}, *pendingWrite]
	begin, end           *sql.Stmt
	checkpoints          checkpointer
	config, state, audit table
}

// Open opens the file at path. It creates the file and its directory if need be, private to the user.
func Open(path string, now func() time.Time) (*DB, error) {
	db := &DB{now: now}
	if err := db.open(path); err != nil {
		_ = db.Close()
		return nil, fmt.Errorf("open the store %s: %w", path, err)
	}
	return db, nil
}

func (db *DB) open(path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if err := makePrivate(path); err != nil {
		return err
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	if db.writers, err = pool(uri.String()+"?"+writerOptions, 1); err != nil {
		return err
	}
	if db.readers, err = pool(uri.String()+"?_pragma=query_only(1)", maxReaders); err != nil {
		return err
	}
	if db.checkpoints.connection, err = pool(uri.String()+"?"+writerOptions, 1); err != nil {
		return err
	}
	ctx := context.Background()
	return retryWhileBusy(ctx, time.Now().Add(openTimeout), func() (err error) {
		if db.writer == nil {
			if db.writer, err = db.writers.Conn(ctx); err != nil {
				return err
			}
		}
		if _, err = db.writer.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil {
			return err
		}
		if db.begin, err = db.writer.PrepareContext(ctx, "BEGIN IMMEDIATE"); err != nil {
			return err
		}
		if db.end, err = db.writer.PrepareContext(ctx, "COMMIT"); err != nil {
			return err
		}
		return errors.Join(db.config.prepare(db, "config"), db.state.prepare(db, "state"), db.audit.prepare(db, "audit"))
	})
}

func pool(uri string, size int) (*sql.DB, error) {
	connections, err := sql.Open("sqlite", uri)
	if err != nil {
		return nil, err
	}
	connections.SetMaxOpenConns(size)
	connections.SetMaxIdleConns(size)
	return connections, nil
}

// makePrivate creates the file before SQLite does, which gives its log the same mode.
func makePrivate(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// Closing any descriptor of a file drops the process's locks on it, so one that exists is not opened.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err == nil {
		return file.Close()
	}
	if !errors.Is(err, os.ErrExist) {
		return err
	}
	for _, name := range []string{path, path + "-wal", path + "-shm"} {
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() && info.Mode().Perm()&0o077 != 0 {
			if err := os.Chmod(name, 0o600); err != nil {
				return err
			}
		}
	}
	return nil
}

// Tables returns the three tables.
func (db *DB) Tables() store.Tables {
	return store.Tables{Config: &db.config, State: &db.state, Audit: &db.audit}
}

// Sweep deletes expired items, in batches between which other writers go on.
func (db *DB) Sweep(ctx context.Context) error {
	return errors.Join(db.config.sweep(ctx), db.state.sweep(ctx), db.audit.sweep(ctx))
}

// Close closes the file. Operations fail afterwards.
func (db *DB) Close() error {
	err := db.checkpoints.close()
	if db.writer != nil {
		_ = db.writer.Close() // That only hands it back.
	}
	for _, connections := range []*sql.DB{db.readers, db.writers} {
		if connections != nil {
			err = errors.Join(err, connections.Close())
		}
	}
	return err
}

func exec(statement *sql.Stmt) error {
	_, err := statement.Exec()
	return err
}

// retryWhileBusy repeats attempt while another process holds the lock. SQLite's own handler backs off
// to 100 ms, and so keeps losing to a process that writes without a pause.
func retryWhileBusy(ctx context.Context, deadline time.Time, attempt func() error) error {
	for {
		err := attempt()
		if err == nil || !isBusy(err) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("another process keeps the store locked: %w", context.DeadlineExceeded)
		}
		time.Sleep(50*time.Microsecond + rand.N(500*time.Microsecond))
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

func isBusy(err error) bool {
	var failure *driver.Error
	return errors.As(err, &failure) && failure.Code()&0xff == codes.SQLITE_BUSY
}
