// Package storetest gives tests real tables, a clock, and ways to count and break store operations.
package storetest

import (
	"path/filepath"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/sqlite"
)

// SQLite returns empty tables in a file that lasts as long as the test.
func SQLite(t testing.TB, now func() time.Time) store.Tables {
	t.Helper()
	db, err := sqlite.Open(filepath.Join(t.TempDir(), "mcpgate.db"), now)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := db.Close(); err != nil {
			t.Error(err)
		}
	})
	return db.Tables()
}
