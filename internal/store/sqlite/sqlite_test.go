package sqlite_test

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/sqlite"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

const writerVariable = "SQLITE_TEST_WRITER"

var counter = store.Key{Partition: "p", Sort: "n"}

// TestMain doubles as another process, which counts and prints each sum until it is killed.
func TestMain(m *testing.M) {
	path := os.Getenv(writerVariable)
	if path == "" {
		os.Exit(m.Run())
	}
	db, err := sqlite.Open(path, time.Now)
	for err == nil {
		var sum int64
		if sum, err = db.Tables().State.Add(context.Background(), counter, 1, time.Time{}); err == nil {
			_, err = fmt.Println(sum)
		}
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

func open(t *testing.T, path string, now func() time.Time) *sqlite.DB {
	t.Helper()
	db, err := sqlite.Open(path, now)
	assert.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

// openRaw returns the store, and the same file as another program sees it.
func openRaw(t *testing.T, now func() time.Time) (*sqlite.DB, *sql.DB) {
	path := filepath.Join(t.TempDir(), "db")
	db := open(t, path, now)
	raw, err := sql.Open("sqlite", path)
	assert.NoError(t, err)
	raw.SetMaxOpenConns(1)
	t.Cleanup(func() { assert.NoError(t, raw.Close()) })
	return db, raw
}

func TestFilesArePrivateWhateverTheirName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "my data", "a?b#c%20.db")
	open(t, path, time.Now)
	assert.NoError(t, os.Chmod(path, 0o644))
	open(t, path, time.Now)
	for _, name := range []string{filepath.Dir(path), path, path + "-wal", path + "-shm"} {
		info, err := os.Stat(name)
		if assert.NoError(t, err); info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

func TestOtherFileIsRefusedAndKept(t *testing.T) {
	path, text := filepath.Join(t.TempDir(), "notes"), "These are somebody's notes, and no database."
	assert.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	_, err := sqlite.Open(path, time.Now)
	if after, _ := os.ReadFile(path); err == nil || string(after) != text {
		t.Errorf("opening gave %v and left %q", err, after)
	}
}

func TestManyWritersShareAFileWithAProcessThatIsKilled(t *testing.T) {
	const writers, each = 32, 8
	path := filepath.Join(t.TempDir(), "db")
	other := exec.Command(os.Args[0])
	other.Env, other.Stderr = append(os.Environ(), writerVariable+"="+path), os.Stderr
	output, err := other.StdoutPipe()
	assert.NoError(t, err)
	assert.NoError(t, other.Start())
	t.Cleanup(func() { _, _ = other.Process.Kill(), other.Wait() })
	table := open(t, path, time.Now).Tables().State
	sums := bufio.NewScanner(output)
	if !sums.Scan() {
		t.Fatal("the other process wrote nothing")
	}
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			for range each {
				// On a busy machine the other process can hold the lock past one timeout. Such a write must not count.
				err := context.DeadlineExceeded
				for attempt := 0; attempt < 5 && errors.Is(err, context.DeadlineExceeded); attempt++ {
					_, err = table.Add(t.Context(), counter, 1, time.Time{})
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	assert.NoError(t, other.Process.Kill())
	acknowledged := writers*each + 1
	for sums.Scan() {
		acknowledged++
	}
	item, err := table.Get(t.Context(), counter)
	assert.NoError(t, err)
	// It may have been killed between a commit and the line for it.
	if got, _ := strconv.Atoi(string(item.Value)); got != acknowledged && got != acknowledged+1 {
		t.Errorf("counted %d of %d acknowledged writes", got, acknowledged)
	}
}

func TestLockedFileTimesOutWritesButNotReads(t *testing.T) {
	db, raw := openRaw(t, time.Now)
	_, err := raw.Exec("BEGIN IMMEDIATE")
	assert.NoError(t, err)
	table := db.Tables().State
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			if _, err := table.Put(t.Context(), store.Item{Key: counter}, store.Always); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("put gave %v", err)
			}
		})
	}
	group.Wait()
	if _, err := table.Get(t.Context(), counter); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("get gave %v", err)
	}
}

func TestLaterFormatIsRefused(t *testing.T) {
	db, raw := openRaw(t, time.Now)
	_, err := raw.Exec(`INSERT INTO state VALUES ('p', 'n', 0, ?, 'version', 1, NULL)`, store.Format+1)
	assert.NoError(t, err)
	storetest.RefusesFormat(t, db.Tables().State, counter)
}

func TestSweepRemovesOnlyWhatHasExpired(t *testing.T) {
	clock := storetest.NewClock()
	db, raw := openRaw(t, clock.Now)
	expiries := []time.Time{{}, clock.Now().Add(time.Hour), clock.Now().Add(time.Second)}
	for i := range 303 {
		item := store.Item{Key: store.Key{Partition: "p", Sort: strconv.Itoa(i)}, Expires: expiries[min(i%101, 2)]}
		_, err := db.Tables().Audit.Put(t.Context(), item, store.Always)
		assert.NoError(t, err)
	}
	clock.Advance(time.Minute)
	assert.NoError(t, db.Sweep(t.Context()))
	var rows int
	if assert.NoError(t, raw.QueryRow("SELECT count(*) FROM audit").Scan(&rows)); rows != 6 {
		t.Errorf("%d rows are left, want 6", rows)
	}
}
