package upstream

import (
	"net/http"
	"sync/atomic"
	"time"
)

// serverStats is what this instance has observed of one server, kept to avoid wasted work.
type serverStats struct {
	streamsLeftOpen  atomic.Uint32 // streams in a row that did not end after their reply
	noStandalone     atomic.Int64  // when it last said that it has no standalone stream, in Unix nanoseconds
	silentStandalone atomic.Bool   // its standalone stream last kept a request waiting in vain
	lastListChanged  atomic.Int64  // when a legacy list_changed was last passed on, in Unix nanoseconds
}

func (c *connection) serverStats() *serverStats {
	entry, ok := c.client.stats.Load(c.Server.ID)
	if !ok {
		entry, _ = c.client.stats.LoadOrStore(c.Server.ID, new(serverStats))
	}
	s, _ := entry.(*serverStats)
	return s
}

// Once a server has left maxStreamsLeftOpen streams open in a row, only one in
// drainRetryEvery is drained, to see whether it has changed.
const (
	maxStreamsLeftOpen = 3
	drainRetryEvery    = 64
)

// closeStream closes a stream that has delivered its reply. The server should end it then (MCP 2025-11-25,
// Transports, "Sending Messages to the Server"), and reading that end lets the TCP connection be reused.
func (s *serverStats) closeStream(response *http.Response) {
	if n := s.streamsLeftOpen.Load(); (n < maxStreamsLeftOpen || n%drainRetryEvery == 0) && discard(response) {
		s.streamsLeftOpen.Store(0)
		return
	}
	s.streamsLeftOpen.Add(1)
	response.Body.Close()
}

// legacyListChangedInterval throttles list_changed from legacy SSE. Some servers send it at the start of
// each session, and on that transport each call has a new session.
const legacyListChangedInterval = 10 * time.Minute

func (s *serverStats) legacyListChangedDue(now time.Time) bool {
	last := s.lastListChanged.Load()
	return now.Sub(time.Unix(0, last)).Abs() >= legacyListChangedInterval && s.lastListChanged.CompareAndSwap(last, now.UnixNano())
}

// standaloneRecheck is how long a server is believed that has said that it has no standalone stream.
const standaloneRecheck = 10 * time.Minute

func (s *serverStats) noteNoStandalone(now time.Time) { s.noStandalone.Store(now.UnixNano()) }

func (s *serverStats) lacksStandalone(now time.Time) bool {
	return now.Sub(time.Unix(0, s.noStandalone.Load())).Abs() < standaloneRecheck
}
