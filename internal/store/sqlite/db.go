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
)

const (
	maxReaders  = 4
	openTimeout = 10 * time.Second
	sweepBatch  = 256
)

// With synchronous=NORMAL a commit is a write to the log and no fsync. It survives the process's
// crash. A power cut can lose the last commits, but cannot corrupt the file.
const writerOptions = "_pragma=synchronous(NORMAL)&_pragma=wal_autocheckpoint(4000)&_pragma=journal_size_limit(33554432)"

// A DB is an open file.
type DB struct {
	now     func() time.Time
	writer  *sql.DB
	readers *sql.DB
	// writeLock queues this process's writers in order of arrival. SQLite admits one at a time, and both its
	// busy handler and database/sql's pool would let an unlucky one starve.
	writeLock            chan struct{}
	config, state, audit table
}

// Open opens the file at path. It creates the file and its directory if need be, private to the user.
func Open(path string, now func() time.Time) (*DB, error) {
	db := &DB{now: now, writeLock: make(chan struct{}, 1)}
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
	if db.writer, err = pool(uri.String()+"?"+writerOptions, 1); err != nil {
		return err
	}
	if db.readers, err = pool(uri.String()+"?_pragma=query_only(1)", maxReaders); err != nil {
		return err
	}
	return retryWhileBusy(context.Background(), time.Now().Add(openTimeout), func() error {
		if _, err := db.writer.Exec("PRAGMA journal_mode = WAL"); err != nil {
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
func (db *DB) Close() (err error) {
	for _, connections := range []*sql.DB{db.readers, db.writer} {
		if connections != nil {
			err = errors.Join(err, connections.Close())
		}
	}
	return err
}

// write runs one statement under writeLock. Only the wait has a timeout: a statement takes microseconds, and
// one that could be interrupted would cost a goroutine.
func (db *DB) write(ctx context.Context, statement func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	deadline := time.Now().Add(store.Timeout)
	select {
	case db.writeLock <- struct{}{}:
	default:
		select {
		case db.writeLock <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(store.Timeout):
			return fmt.Errorf("waiting for other writers: %w", context.DeadlineExceeded)
		}
	}
	defer func() { <-db.writeLock }()
	return retryWhileBusy(ctx, deadline, statement)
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
