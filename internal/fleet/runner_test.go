package fleet_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/upstreamtest"
)

// A running is a Runner on the fake clock.
type running struct {
	*fleet.Runner
	f    *steppedFleet
	stop func()

	mu       sync.Mutex
	moved    chan struct{} // closed when the clock moves
	activity chan struct{} // signalled by each write and each sleep
	asleep   map[*time.Time]bool
}

func (f *steppedFleet) run() *running {
	r := &running{Runner: fleet.NewRunner(f.Fleet), f: f, moved: make(chan struct{}), activity: make(chan struct{}, 1), asleep: map[*time.Time]bool{}}
	r.Sleep = r.sleep
	for _, table := range []*storetest.Watched{f.StateTable, f.ConfigTable} {
		table.Lose(func(op storetest.Op, _ store.Key) error {
			if op.Writes() {
				r.signal()
			}
			return nil
		})
	}
	ctx, cancel := context.WithCancel(f.Context())
	var done sync.WaitGroup
	done.Go(func() { r.Run(ctx) })
	r.stop = func() { cancel(); done.Wait() }
	f.Cleanup(r.stop)
	return r
}

func (r *running) signal() {
	select {
	case r.activity <- struct{}{}:
	default:
	}
}

func (r *running) sleep(ctx context.Context, d time.Duration) bool {
	until := r.f.Clock.Now().Add(d)
	defer func() { r.mu.Lock(); delete(r.asleep, &until); r.mu.Unlock() }()
	for {
		r.mu.Lock()
		moved := r.moved
		r.asleep[&until] = true
		r.mu.Unlock()
		if !r.f.Clock.Now().Before(until) {
			return true
		}
		r.signal()
		select {
		case <-moved:
		case <-ctx.Done():
			return false
		}
	}
}

// until looks again after each thing that the runner does. While something sleeps, it moves the clock by step.
func (r *running) until(step time.Duration, holds func() bool) {
	for !holds() {
		r.mu.Lock()
		if step > 0 && len(r.asleep) > 0 {
			r.f.Clock.Advance(step)
			close(r.moved)
			r.moved = make(chan struct{})
			clear(r.asleep)
		}
		r.mu.Unlock()
		<-r.activity
	}
}

// watch has each request to a server count as activity.
func (r *running) watch(up *upstreamtest.Server) {
	up.Intercept(func(*upstreamtest.Call) bool { r.signal(); return false })
}

func TestRunnerChecksDiscoversAndStops(t *testing.T) {
	up := upstreamtest.New(t, upstreamtest.Stateless)
	up.SetList(wire.MethodListPrompts)
	f := newFleet(t, up)
	r := f.run()
	r.until(0, func() bool { return f.statuses()[0].State == fleet.Ready })

	up.SetTools(upstreamtest.EchoTool, tool("new", ""))
	r.until(time.Second, func() bool { return f.statuses()[0].Tools.Advertised == 2 })

	up.SetList(wire.MethodListPrompts, `{"name":"p"}`)
	r.until(time.Minute, func() bool { return f.statuses()[0].Prompts == 1 })
}

func TestRunnerMergesJobsAndCancelsThem(t *testing.T) {
	f, up := readyFleet(t, upstreamtest.Stateless)
	asked := make(chan struct{}, 10)
	up.Handle(wire.MethodListTools, func(c *upstreamtest.Call) { asked <- struct{}{}; c.Hang() })
	r := f.run()
	job := fleet.Job{Kind: fleet.JobDiscover, Servers: []string{"a"}}
	later := fleet.Job{Kind: fleet.JobDiscover, Servers: []string{"a"}, Due: f.Clock.Now().Add(time.Hour)}
	assert.NoError(f, r.Enqueue(t.Context(), job, job, job, job, later))
	<-asked
	<-asked
	r.stop()
	if f.expect(fleet.Ready, breaker.Closed, 1); up.Count(wire.MethodListTools) != 2 {
		t.Errorf("%d lists, want one check and one discovery", up.Count(wire.MethodListTools))
	}
	f.expectOwnFaults()
}

func TestRunnerRetriesABlip(t *testing.T) {
	up := upstreamtest.New(t, upstreamtest.Stateless)
	failLists(up, 1, http.StatusTooManyRequests, "7")
	f := newFleet(t, up)
	r := f.run()
	r.until(0, func() bool { return !f.statuses()[0].Retry.IsZero() })
	due := f.statuses()[0].Retry
	r.until(time.Second, func() bool { return f.statuses()[0].State == fleet.Ready })
	if found := f.statuses()[0].LastDiscovery; found.Before(due) {
		t.Errorf("discovered at %v, before %v", found, due)
	}
}

// beside adds a discovered server, "b".
func (f *steppedFleet) beside() *upstreamtest.Server {
	other := upstreamtest.New(f, upstreamtest.Stateless)
	f.configure(func(doc *config.Document) { doc.Servers = append(doc.Servers, other.Config("b")) })
	assert.OK(f.Fleet.Discover(f.Context(), "b"))(f)
	other.Reset()
	return other
}

func TestASlowServerHoldsUpNoOtherAndIsAskedOnce(t *testing.T) {
	f, up := readyFleet(t, upstreamtest.Stateless)
	other := f.beside()
	f.configure(func(doc *config.Document) { doc.Settings.DiscoveryInterval = config.Duration(1000 * time.Hour) })
	up.Handle(wire.MethodListTools, (*upstreamtest.Call).Hang)
	r := f.run()
	r.watch(other)
	r.until(interval, func() bool { return other.Count() >= 5 && up.Count() > 0 })
	if s := f.statuses()[0]; up.Count(wire.MethodListTools) != 1 || s.LastError != nil {
		t.Errorf("%d checks of the slow server, whose last error is %v", up.Count(wire.MethodListTools), s.LastError)
	}
}

func TestCleaningUpHoldsUpNoCheckOrDiscovery(t *testing.T) {
	f, up := readyFleet(t, upstreamtest.Stateful)
	other := f.beside()
	for i := range 100 {
		f.openSession(fmt.Sprint("acme/agent", i))
	}
	f.edit(func(s *config.Server) { s.Enabled = false })
	up.Intercept(func(c *upstreamtest.Call) bool { c.Hang(); return true })
	other.SetTools(tool("x", ""), tool("y", ""))
	r := f.run()
	r.watch(other)
	r.until(interval, func() bool {
		return other.Count() >= 5 && f.statuses()[1].Tools.Advertised == 2 && up.Count(http.MethodDelete) > 0
	})
	if asked := up.Count(http.MethodDelete); asked > 100 {
		t.Errorf("the checks came only after %d sessions had been ended", asked)
	}
	f.expectStates("starting ready starting ready stopped")
}

func TestStopLeavesUnansweredSessionsToLaterRounds(t *testing.T) {
	for name, remove := range map[string]bool{"disabled": false, "removed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, up := readyFleet(t, upstreamtest.Stateful)
			for i := range 40 {
				f.openSession(fmt.Sprint("acme/agent", i))
			}
			stored := func() int {
				return len(assert.Must(f.StateTable.Query(t.Context(), store.Range{Partition: "session#a"})))
			}
			last, stop := f.server(), f.Fleet.Stop
			if f.edit(func(s *config.Server) { s.Enabled = false }); remove {
				stop = f.Fleet.Remove
			}
			up.Intercept(func(c *upstreamtest.Call) bool { c.Hang(); return true })
			assert.NoError(t, stop(t.Context(), last))
			if up.Count(http.MethodDelete) > 16 || (stored() == 0) != remove {
				t.Fatalf("it waited for %d sessions, and left %d", up.Count(http.MethodDelete), stored())
			}
			up.Intercept(nil)
			f.minutes(2)
			assert.NoError(t, f.Fleet.Tick(t.Context()))
			if jobs := f.TakeJobs(); stored() != 0 || len(jobs) != 0 {
				t.Errorf("%d sessions and the jobs %+v remain", stored(), jobs)
			}
		})
	}
}
