package sqlite

import (
	"database/sql"
	"sync"
)

// checkpointEvery is how many writes may pass before the log is synced and copied into the file. More make longer bursts, which show in the tail.
const checkpointEvery = 250

// A checkpointer does that on a connection of its own. SQLite's automatic checkpoint makes every writer wait for
// the disk. It is still what lets a log start again under unbroken load, and then finds little left to do.
type checkpointer struct {
	connection *sql.DB
	writes     int // guarded by the writers' turn
	running    sync.Mutex
}

func (c *checkpointer) count(writes int) {
	if c.writes += writes; c.writes < checkpointEvery || !c.running.TryLock() {
		return
	}
	c.writes = 0
	go func() {
		defer c.running.Unlock()
		_, _ = c.connection.Exec("PRAGMA wal_checkpoint(PASSIVE)") // If it fails, the automatic one has more to do.
	}()
}

func (c *checkpointer) close() error {
	c.running.Lock()
	defer c.running.Unlock()
	if c.connection == nil {
		return nil
	}
	return c.connection.Close()
}
