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
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestTicksQueueEachRoundOnce(t *testing.T) {
	for _, every := range []time.Duration{7 * time.Second, interval, time.Minute, 150 * time.Second} {
		f := newFleet(t, upstreamtest.New(t, upstreamtest.Stateless))
		f.configure(func(doc *config.Document) { doc.Settings.HealthInterval = config.Duration(every) })
		random, start := rand.New(rand.NewPCG(1, 3)), f.Clock.Now()
		var rounds []time.Time
		for minute := range 30 {
			jitter := time.Duration(random.IntN(5000)) * time.Millisecond
			f.Clock.Set(start.Add(time.Duration(minute)*time.Minute + jitter))
			assert.NoError(f, errors.Join(f.Fleet.Tick(t.Context()), f.Fleet.Tick(t.Context())))
			for _, job := range f.TakeJobs() {
				if rounds = append(rounds, job.Due); job.Due.Sub(f.Clock.Now()) > time.Minute {
					t.Fatalf("every %v: a job is due in %v", every, job.Due.Sub(f.Clock.Now()))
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
	f := newFleet(t, upstreamtest.New(t, upstreamtest.Stateless))
	f.Fleet.Enqueue = func(context.Context, ...fleet.Job) error { return errors.New("the queue is down") }
	if err := f.Fleet.Tick(t.Context()); err == nil {
		t.Fatal("the failure was hidden")
	}
	f.Fleet.Enqueue = f.Enqueue
	assert.NoError(f, f.Fleet.Tick(t.Context()))
	if jobs := f.TakeJobs(); len(jobs) != 3 {
		t.Errorf("queued %+v", jobs)
	}
}

// The cost in docs/fleet.md rests on these counts.
func TestAnIdleHour(t *testing.T) {
	f, up := &steppedFleet{gatetest.New(t)}, upstreamtest.New(t, upstreamtest.Stateless)
	f.configure(func(doc *config.Document) {
		for i := range 10 {
			doc.Servers = append(doc.Servers, up.Config(fmt.Sprint("s", i)))
		}
	})
	f.minutes(2)
	f.StateTable.Reset()
	f.ConfigTable.Reset()
	up.Reset()
	discoveries := f.minutes(60)
	writes, reads := f.StateTable.Writes()+f.ConfigTable.Writes(), f.StateTable.Reads()+f.ConfigTable.Reads()
	t.Logf("%d writes, %d reads, %d discoveries", writes, reads, discoveries)
	if discoveries != 40 || up.Count() != 1200+discoveries || writes > 240 || reads > 2800 {
		t.Errorf("%d discoveries, %d requests, %d writes, %d reads", discoveries, up.Count(), writes, reads)
	}
}

func TestRequestsAreDebouncedAcrossInstances(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		burst := func(enqueue fleet.Enqueue) []fleet.Job {
			var group sync.WaitGroup
			for range 16 {
				group.Go(func() {
					fleet.Requester{State: g.StateTable, Now: g.Clock.Now, Enqueue: enqueue}.Discovery(t.Context(), "a")
				})
			}
			group.Wait()
			return g.TakeJobs()
		}
		down := func(context.Context, ...fleet.Job) error { return errors.New("the queue is down") }
		fleet.Requester{State: g.StateTable, Now: g.Clock.Now, Enqueue: down}.Discovery(t.Context(), "a")

		var waits time.Duration
		jobs := append(burst(g.Enqueue), burst(g.Enqueue)...)
		for _, job := range jobs {
			waits += job.Due.Sub(g.Clock.Now())
		}
		if len(jobs) != 2 || waits != 10*time.Second {
			t.Errorf("queued %+v, want one now and one in 10 s", jobs)
		}
	})
}

// largeFleet stores 500 discovered servers. Every tenth is at hanging.
func (f *steppedFleet) largeFleet(healthy, hanging *upstreamtest.Server) {
	f.configure(func(doc *config.Document) {
		for i := range 500 {
			server := healthy.Config(fmt.Sprintf("s%03d", i))
			if server.AllowTools = []string{"echo"}; i%10 == 0 {
				server.URL, server.Timeout = hanging.URL, config.Duration(50*time.Millisecond)
			}
			doc.Servers = append(doc.Servers, server)
		}
	})
	view := f.live().View
	report, err := f.Fleet.Discover(f.Context(), "s001")
	assert.NoError(f, err)
	listing := catalog.Listing{Protocol: report.Catalog.Protocol}
	listing.Tools = append(listing.Tools, report.Catalog.Tool("echo").Definition)
	for i := range view.Servers {
		server := &view.Servers[i]
		d, err := f.Fleet.Catalogs.Begin(f.Context(), server, func(context.Context) (*config.Server, error) { return server, nil })
		assert.NoError(f, err)
		_, err = d.Commit(f.Context(), listing, view.Settings.Limits)
		assert.NoError(f, err)
	}
}

func TestRoundOf500With50Hanging(t *testing.T) {
	f := &steppedFleet{gatetest.New(t)}
	healthy, hanging := upstreamtest.New(t, upstreamtest.Stateless), upstreamtest.New(t, upstreamtest.Stateless)
	f.Fleet.Events = nil
	f.largeFleet(healthy, hanging)
	hanging.Handle(wire.MethodListTools, (*upstreamtest.Call).Hang)
	healthy.Reset()

	assert.NoError(f, f.Fleet.Tick(t.Context()))
	// The round is ten jobs that are due together, each no larger than what runs side by side.
	jobs := f.TakeJobs()
	for _, job := range jobs[:10] {
		if len(job.Servers) != 50 || !job.Due.Equal(jobs[0].Due) {
			t.Fatalf("a job of %d servers is due at %v", len(job.Servers), job.Due)
		}
		assert.NoError(f, f.Fleet.Run(t.Context(), job))
	}
	if healthy.Count() != 450 || hanging.Count(wire.MethodListTools) > 50 {
		t.Errorf("%d requests to healthy servers and %d to hanging ones", healthy.Count(), hanging.Count(wire.MethodListTools))
	}

	view := f.live().View
	f.StateTable.Reset()
	f.ConfigTable.Reset()
	statuses, err := f.Fleet.Status(t.Context(), view)
	if reads := f.StateTable.Reads() + f.ConfigTable.Reads(); err != nil || reads != 4 {
		t.Errorf("the status took %d reads; %v", reads, err)
	}
	for i, s := range statuses {
		timedOut := s.State == fleet.Degraded && s.LastError.Kind == catalog.FaultTimeout
		if timedOut != (i%10 == 0) || (s.LastError == nil) == timedOut || s.LastCheck.IsZero() || s.Tools.Served != 1 {
			t.Fatalf("the status is %s", wire.MustMarshal(s))
		}
	}

	f.holdARound(healthy, hanging)
	client := f.Instance().Client("bot")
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
func (f *steppedFleet) holdARound(healthy, hanging *upstreamtest.Server) {
	f.configure(func(doc *config.Document) {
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
	f.Clock.Advance(interval)
	var running sync.WaitGroup
	running.Go(func() { fleet.NewRunner(f.Fleet).Run(f.Context()) })
	f.Cleanup(running.Wait)
	for n := range 500 {
		select {
		case <-asked:
		case <-gaveUp:
			f.Fatalf("a check timed out when only %d had begun", n)
		}
	}
}

// No check is answered until 50 are waiting, so checks that ran one after another would time out.
func TestChecksRunSideBySideWithinABound(t *testing.T) {
	f, up := &steppedFleet{gatetest.New(t)}, upstreamtest.New(t, upstreamtest.Stateless)
	f.Fleet.Events = nil
	var ids []string
	f.configure(func(doc *config.Document) {
		for i := range 60 {
			ids, doc.Servers = append(ids, fmt.Sprint("s", i)), append(doc.Servers, up.Config(fmt.Sprint("s", i)))
		}
	})
	assert.NoError(f, f.Fleet.Run(t.Context(), fleet.Job{Kind: fleet.JobDiscover, Servers: ids}))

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
	assert.NoError(f, f.Fleet.Run(t.Context(), fleet.Job{Kind: fleet.JobCheck, Servers: ids}))
	for _, s := range f.statuses() {
		if s.State != fleet.Ready {
			t.Fatalf("the status is %s", wire.MustMarshal(s))
		}
	}
}
