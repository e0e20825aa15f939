package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestTicksQueueEachRoundOnce(t *testing.T) {
	for _, every := range []time.Duration{7 * time.Second, interval, time.Minute, 150 * time.Second} {
		r := newRig(t, upstreamtest.New(t, upstreamtest.Stateless))
		r.configure(func(doc *config.Document) { doc.Settings.HealthInterval = config.Duration(every) })
		random, start := rand.New(rand.NewPCG(1, 3)), r.clock.Now()
		var rounds []time.Time
		for minute := range 30 {
			jitter := time.Duration(random.IntN(5000)) * time.Millisecond
			r.clock.Advance(start.Add(time.Duration(minute)*time.Minute + jitter).Sub(r.clock.Now()))
			assert.NoError(r, errors.Join(r.fleet.Tick(t.Context()), r.fleet.Tick(t.Context())))
			for _, job := range r.take() {
				if rounds = append(rounds, job.Due); job.Due.Sub(r.clock.Now()) > time.Minute {
					t.Fatalf("every %v: a job is due in %v", every, job.Due.Sub(r.clock.Now()))
				}
			}
		}
		for i := 1; i < len(rounds); i++ {
			if gap := rounds[i].Sub(rounds[i-1]); gap != every {
				t.Fatalf("every %v: rounds are %v apart", every, gap)
			}
		}
		if len(rounds) < int(30*time.Minute/every) {
			t.Errorf("every %v: %d rounds in half an hour", every, len(rounds))
		}
	}
}

func TestFailedTickIsMadeUp(t *testing.T) {
	r := newRig(t, upstreamtest.New(t, upstreamtest.Stateless))
	r.fleet.Enqueue = func(context.Context, ...fleet.Job) error { return errors.New("the queue is down") }
	if err := r.fleet.Tick(t.Context()); err == nil {
		t.Fatal("the failure was hidden")
	}
	r.fleet.Enqueue = r.enqueue
	assert.NoError(r, r.fleet.Tick(t.Context()))
	if jobs := r.take(); len(jobs) != 3 {
		t.Errorf("queued %+v", jobs)
	}
}

// The cost in docs/fleet.md rests on these counts.
func TestAnIdleHour(t *testing.T) {
	clock := storetest.NewClock()
	r, up := rigOn(t, storetest.SQLite(t, clock.Now), clock), upstreamtest.New(t, upstreamtest.Stateless)
	r.configure(func(doc *config.Document) {
		for i := range 10 {
			doc.Servers = append(doc.Servers, up.Config(fmt.Sprint("s", i)))
		}
	})
	minutes := func(n int) (discoveries int) {
		for range n {
			next := clock.Now().Add(time.Minute)
			assert.NoError(r, r.fleet.Tick(t.Context()))
			discoveries += r.drain()
			clock.Advance(next.Sub(clock.Now()))
		}
		return discoveries
	}
	minutes(2)
	r.state.Reset()
	r.config.Reset()
	up.Reset()
	discoveries := minutes(60)
	writes, reads := r.state.Writes()+r.config.Writes(), r.state.Reads()+r.config.Reads()
	t.Logf("%d writes, %d reads, %d discoveries", writes, reads, discoveries)
	if discoveries != 40 || up.Count() != 1200+discoveries || writes > 240 || reads > 2600 {
		t.Errorf("%d discoveries, %d requests, %d writes, %d reads", discoveries, up.Count(), writes, reads)
	}
}

func TestRequestsAreDebouncedAcrossInstances(t *testing.T) {
	storetest.Each(t, func(t *testing.T, tables store.Tables, clock *storetest.Clock) {
		r := rigOn(t, tables, clock)
		burst := func(enqueue fleet.Enqueue) []fleet.Job {
			var group sync.WaitGroup
			for range 16 {
				group.Go(func() {
					fleet.Requester{State: tables.State, Now: clock.Now, Enqueue: enqueue}.Discovery(t.Context(), "a")
				})
			}
			group.Wait()
			return r.take()
		}
		down := func(context.Context, ...fleet.Job) error { return errors.New("the queue is down") }
		fleet.Requester{State: tables.State, Now: clock.Now, Enqueue: down}.Discovery(t.Context(), "a")

		var waits time.Duration
		jobs := append(burst(r.enqueue), burst(r.enqueue)...)
		for _, job := range jobs {
			waits += job.Due.Sub(clock.Now())
		}
		if len(jobs) != 2 || waits != 10*time.Second {
			t.Errorf("queued %+v, want one now and one in 10 s", jobs)
		}
	})
}

// largeFleet stores 500 discovered servers. Every tenth is at hanging.
func (r *rig) largeFleet(healthy, hanging *upstreamtest.Server) {
	r.configure(func(doc *config.Document) {
		for i := range 500 {
			server := healthy.Config(fmt.Sprintf("s%03d", i))
			if server.AllowTools = []string{"echo"}; i%10 == 0 {
				server.URL, server.Timeout = hanging.URL, config.Duration(50*time.Millisecond)
			}
			doc.Servers = append(doc.Servers, server)
		}
	})
	view := r.live().View
	report, err := r.fleet.Discover(r.Context(), "s001")
	assert.NoError(r, err)
	listing := catalog.Listing{Protocol: report.Catalog.Protocol}
	listing.Tools = append(listing.Tools, report.Catalog.Tool("echo").Definition)
	for i := range view.Servers {
		server := &view.Servers[i]
		d, err := r.fleet.Catalogs.Begin(r.Context(), server, func(context.Context) (*config.Server, error) { return server, nil })
		assert.NoError(r, err)
		_, err = d.Commit(r.Context(), listing, view.Settings.Limits)
		assert.NoError(r, err)
	}
}

func TestRoundOf500With50Hanging(t *testing.T) {
	clock := storetest.NewClock()
	tables := storetest.SQLite(t, clock.Now)
	r := rigOn(t, tables, clock)
	healthy, hanging := upstreamtest.New(t, upstreamtest.Stateless), upstreamtest.New(t, upstreamtest.Stateless)
	r.fleet.Events = nil
	r.largeFleet(healthy, hanging)
	hanging.Handle(wire.MethodListTools, (*upstreamtest.Call).Hang)
	healthy.Reset()

	assert.NoError(r, r.fleet.Tick(t.Context()))
	// The round is ten jobs that are due together, each no larger than what runs side by side.
	jobs := r.take()
	for _, job := range jobs[:10] {
		if len(job.Servers) != 50 || !job.Due.Equal(jobs[0].Due) {
			t.Fatalf("a job of %d servers is due at %v", len(job.Servers), job.Due)
		}
		assert.NoError(r, r.fleet.Run(t.Context(), job))
	}
	if healthy.Count() != 450 || hanging.Count(wire.MethodListTools) > 50 {
		t.Errorf("%d requests to healthy servers and %d to hanging ones", healthy.Count(), hanging.Count(wire.MethodListTools))
	}

	view := r.live().View
	r.state.Reset()
	r.config.Reset()
	statuses, err := r.fleet.Status(t.Context(), view)
	if reads := r.state.Reads() + r.config.Reads(); err != nil || reads != 4 {
		t.Errorf("the status took %d reads; %v", reads, err)
	}
	for i, s := range statuses {
		timedOut := s.State == fleet.Degraded && s.LastError.Kind == catalog.FaultTimeout
		if timedOut != (i%10 == 0) || (s.LastError == nil) == timedOut || s.LastCheck.IsZero() || s.Tools.Served != 1 {
			t.Fatalf("the status is %s", wire.MustMarshal(s))
		}
	}

	r.holdARound(healthy, hanging)
	client := gatetest.On(t, tables, clock).Client("bot")
	listed := client.Tools()
	for i := range 500 {
		if name := fmt.Sprintf("s%03d__echo", i); i%10 != 0 && !slices.Contains(listed, name) {
			t.Fatalf("%s is not listed", name)
		} else if i%50 == 1 { // one of each batch
			client.Call(name, "").Want(t, "ok")
		}
	}
}

// holdARound starts the large fleet's next round as `serve` does. It returns once every healthy server has
// been asked while all the others still hang: so the round takes one timeout, which is less than the interval.
func (r *rig) holdARound(healthy, hanging *upstreamtest.Server) {
	r.configure(func(doc *config.Document) {
		doc.Tenants, doc.Agents = []config.Tenant{{ID: "acme"}}, []config.Agent{{ID: "bot", Tenant: "acme"}}
		for i := range doc.Servers {
			doc.Tenants[0].AllowServers = append(doc.Tenants[0].AllowServers, doc.Servers[i].ID)
			if i%10 == 0 {
				doc.Servers[i].Timeout = config.Duration(time.Minute)
			}
		}
	})
	asked, gaveUp := make(chan struct{}, 500), make(chan struct{}, 500)
	healthy.Handle(wire.MethodListTools, func(c *upstreamtest.Call) { asked <- struct{}{}; c.Default() })
	hanging.Handle(wire.MethodListTools, func(c *upstreamtest.Call) { asked <- struct{}{}; c.Hang(); gaveUp <- struct{}{} })
	r.clock.Advance(interval)
	var running sync.WaitGroup
	running.Go(func() { fleet.NewRunner(r.fleet).Run(r.Context()) })
	r.Cleanup(running.Wait)
	for n := range 500 {
		select {
		case <-asked:
		case <-gaveUp:
			r.Fatalf("a check timed out when only %d had begun", n)
		}
	}
}

// No check is answered until 50 are waiting, so checks that ran one after another would time out.
func TestChecksRunSideBySideWithinABound(t *testing.T) {
	clock := storetest.NewClock()
	r, up := rigOn(t, storetest.SQLite(t, clock.Now), clock), upstreamtest.New(t, upstreamtest.Stateless)
	r.fleet.Events = nil
	var ids []string
	r.configure(func(doc *config.Document) {
		for i := range 60 {
			ids, doc.Servers = append(ids, fmt.Sprint("s", i)), append(doc.Servers, up.Config(fmt.Sprint("s", i)))
		}
	})
	assert.NoError(r, r.fleet.Run(t.Context(), fleet.Job{Kind: fleet.JobDiscover, Servers: ids}))

	var waiting atomic.Int32
	full := make(chan struct{})
	release := sync.OnceFunc(func() { close(full) })
	up.Handle(wire.MethodListTools, func(c *upstreamtest.Call) {
		if n := waiting.Add(1); n == 50 {
			release()
		} else if n > 50 {
			t.Errorf("%d checks at once", n)
		}
		select {
		case <-full:
		case <-c.Context().Done():
		}
		waiting.Add(-1)
		c.Default()
	})
	assert.NoError(r, r.fleet.Run(t.Context(), fleet.Job{Kind: fleet.JobCheck, Servers: ids}))
	for _, s := range r.statuses() {
		if s.State != fleet.Ready {
			t.Fatalf("the status is %s", wire.MustMarshal(s))
		}
	}
}
