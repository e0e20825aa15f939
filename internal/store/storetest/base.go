package storetest

import (
	"testing"

	"mcpgate/internal/store"
)

// A Base is what a test of a part with stored state starts from: the test itself, a clock, and the three tables.
type Base struct {
	testing.TB
	Clock *Clock
	// ConfigTable, StateTable and AuditTable count their operations, and can be made to fail.
	ConfigTable, StateTable, AuditTable *Watched
	// Unwatched reaches the same items past the counts and the faults.
	Unwatched store.Tables
}

// New returns a Base on empty SQLite tables.
func New(t testing.TB) *Base {
	t.Helper()
	clock := NewClock()
	return On(t, SQLite(t, clock.Now), clock)
}

// Each runs test against each store, as a subtest with its own Base.
func Each(t *testing.T, test func(t *testing.T, base *Base)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, New(t)) })
	t.Run("dynamo", func(t *testing.T) {
		clock := NewClock()
		test(t, On(t, Dynamo(t, clock.Now), clock))
	})
}

// On returns a Base on the given tables, which must keep the clock's time.
func On(t testing.TB, tables store.Tables, clock *Clock) *Base {
	return &Base{
		TB: t, Clock: clock, Unwatched: tables,
		ConfigTable: Watch(tables.Config), StateTable: Watch(tables.State), AuditTable: Watch(tables.Audit),
	}
}

// Tables returns the watched tables.
func (b *Base) Tables() store.Tables {
	return store.Tables{Config: b.ConfigTable, State: b.StateTable, Audit: b.AuditTable}
}
