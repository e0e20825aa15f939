package gatetest

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
)

// Trips are the store operations of a request, each named by its verb and the start of its partition, as in "get breaker".
type Trips struct {
	// Before are the round trips that the caller waits for, with the operations of each separated by commas.
	Before []string
	// After are the operations that the answer must not wait for.
	After string
}

// WantTrips fails the test unless request makes exactly those operations, and is answered within those round trips.
// Nothing is timed: the store holds each operation back until all of its round trip have been asked for.
func (g *Gate) WantTrips(want Trips, request func()) {
	g.Helper()
	s := &tripStore{}
	for _, trip := range append(slices.Clone(want.Before), want.After) {
		names := slices.DeleteFunc(strings.Split(trip, ", "), func(name string) bool { return name == "" })
		s.trips = append(s.trips, &roundTrip{awaited: names, answered: make(chan struct{})})
	}
	g.FailStore(s.hold)
	request()
	close(s.trips[len(want.Before)].answered)
	g.FailStore(nil)
	for _, trip := range s.trips {
		s.wrong = s.wrong || len(trip.awaited) > 0
	}
	if s.wrong {
		g.Errorf("the store was asked: %s\nwant %q, and then %q", strings.Join(s.asked, ", "), want.Before, want.After)
	}
}

type tripStore struct {
	mu    sync.Mutex
	trips []*roundTrip // the last is answered once the request is
	done  int
	asked []string
	wrong bool
}

type roundTrip struct {
	awaited  []string
	answered chan struct{}
}

func (s *tripStore) hold(op storetest.Op, key store.Key) error {
	kind, _, _ := strings.Cut(key.Partition, "#")
	answered := s.ask(string(op) + " " + kind)
	if answered == nil {
		return nil
	}
	select {
	case <-answered:
		return nil
	case <-time.After(10 * time.Second): // What is missing waits for this operation.
		s.ask("(stuck)")
		return errors.New("the round trip was never complete")
	}
}

// ask returns nil for an operation that was not expected.
func (s *tripStore) ask(name string) (answered chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked = append(s.asked, name)
	for _, trip := range s.trips {
		if at := slices.Index(trip.awaited, name); at >= 0 && answered == nil {
			trip.awaited, answered = slices.Delete(trip.awaited, at, at+1), trip.answered
		}
	}
	for ; s.done < len(s.trips)-1 && len(s.trips[s.done].awaited) == 0; s.done++ {
		close(s.trips[s.done].answered)
	}
	s.wrong = s.wrong || answered == nil
	return answered
}
