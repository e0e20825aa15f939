package fleet_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/upstreamtest"
)

// failCalls opens the breaker as calls do.
func (f *steppedFleet) failCalls(cause string) {
	for range f.server().Breaker.Threshold {
		permit := assert.OK(f.Breakers.Admit(f.Context(), f.live().View, f.server(), f.Clock.Now()))(f)
		f.Breakers.ReportCause(f.Context(), f.server(), permit, breaker.Failure, cause)
	}
}

func TestSlowIsShownAndIsNotDown(t *testing.T) {
	f, up := readyFleet(t, upstreamtest.Stateless)
	f.configure(func(doc *config.Document) { doc.Settings.HealthInterval = config.Duration(3 * time.Second) })
	up.Handle(wire.MethodListTools, func(c *upstreamtest.Call) { f.Clock.Advance(3 * time.Second); c.Default() })
	f.check()
	if s := f.expect(fleet.Ready, breaker.Closed, 1); !s.Slow || s.LatencyMS != 3000 {
		t.Errorf("the status is %s", wire.MustMarshal(s))
	}
	up.Handle(wire.MethodListTools, nil)
	if f.check(); f.statuses()[0].Slow {
		t.Error("it is still shown as slow")
	}
}

// A probe's lease shows how long its check would have waited.
func TestACheckWaitsForTheServersOwnTimeout(t *testing.T) {
	for timeout, want := range map[time.Duration]time.Duration{45 * time.Second: 45 * time.Second, 10 * time.Minute: 90 * time.Second} {
		f, up := readyFleet(t, upstreamtest.Stateless)
		f.configure(func(doc *config.Document) {
			doc.Settings.HealthInterval, doc.Servers[0].Timeout = config.Duration(3*time.Second), config.Duration(timeout)
		})
		f.failCalls("no connection")
		leases := make(chan time.Duration, 2)
		up.Handle(wire.MethodListTools, func(c *upstreamtest.Call) {
			leases <- assert.Must(f.Breakers.State(c.Context(), "a")).Until.Sub(f.Clock.Now())
			c.Default()
		})
		f.check()
		assert.Equal(t, <-leases, want+2*time.Second)
	}
}

func TestACheckThatTheFunctionCutsShortBlamesNoServer(t *testing.T) {
	t.Parallel()
	f, up := readyFleet(t, upstreamtest.Stateless)
	up.Handle(wire.MethodListTools, (*upstreamtest.Call).Hang)
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
	defer cancel()
	if err := f.Fleet.Run(ctx, fleet.Job{Kind: fleet.JobCheck, Servers: []string{"a"}}); err == nil {
		t.Error("it passed as done")
	}
	f.expect(fleet.Ready, breaker.Closed, 1)
}

func TestAServerThatHangsIsCutOff(t *testing.T) {
	for checks, scheduled := range map[int]bool{7: true, 5: false} {
		f, up := readyFleet(t, upstreamtest.Stateless)
		f.edit(func(s *config.Server) { s.Timeout = config.Duration(20 * time.Millisecond) })
		up.Intercept(func(c *upstreamtest.Call) bool { c.Hang(); return true })
		for range checks {
			assert.Equal(t, f.statuses()[0].Breaker.Phase, breaker.Closed)
			f.Clock.Advance(time.Second)
			assert.NoError(t, f.Fleet.Run(t.Context(), fleet.Job{Kind: fleet.JobCheck, Servers: []string{"a"}, Due: f.Clock.Now(), Scheduled: scheduled}))
		}
		assert.Equal(t, f.expect(fleet.Failed, breaker.Open, 1).LastError.Kind, catalog.FaultTimeout)
	}
}

func TestStateAndCauseFollowWhileCallsTakeEveryProbe(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		up := upstreamtest.New(t, upstreamtest.Stateless)
		f := fleetOn(g, up)
		f.configure(func(doc *config.Document) {
			doc.Tenants, doc.Agents = []config.Tenant{{ID: "acme", AllowServers: []string{"a"}}}, []config.Agent{{ID: "bot", Tenant: "acme"}}
			doc.Servers[0].ReadOnlyTools = []string{"echo"}
		})
		f.discover()
		failLists(up, 1, http.StatusBadGateway, "") // an old error, mended
		f.check()
		up.Handle(wire.MethodListTools, func(c *upstreamtest.Call) { f.Clock.Advance(time.Millisecond); c.Default() })
		f.check()

		answerAll(up, http.StatusServiceUnavailable)
		up.Reset()
		client := f.Client("bot")
		for range 5 {
			client.Call("a__echo", "")
		}
		for _, state := range []fleet.State{fleet.Degraded, fleet.Degraded, fleet.Degraded, fleet.Failed} {
			f.Settle()
			f.TakeJobs()
			s := f.expect(state, breaker.Open, 1)
			assert.Contains(t, s.LastError.Message, "503")
			assert.Equal(t, s.LatencyMS, 0)
			f.Clock.Advance(interval)
			client.Call("a__echo", "")
			f.Settle()
			assert.NoError(t, f.Fleet.Run(t.Context(), fleet.Job{Kind: fleet.JobCheck, Servers: []string{"a"}}))
		}
		assert.Equal(t, up.Count(wire.MethodListTools), 0)

		if _, err := f.Fleet.Test(t.Context(), f.server()); err == nil {
			t.Fatal("the test passed")
		}
		up.Intercept(nil)
		assert.OK(f.Fleet.Test(t.Context(), f.server()))(t)
		f.expect(fleet.Ready, breaker.Closed, 1)
	})
}

func TestAFailedCheckShowsItsOwnCauseAndNoLatency(t *testing.T) {
	up := upstreamtest.New(t, upstreamtest.Stateless)
	f := newFleet(t, up)
	up.Handle(wire.MethodListTools, func(c *upstreamtest.Call) { f.Clock.Advance(time.Millisecond); c.Default() })
	f.discover()
	for _, status := range []int{429, 429, 429, 429, 302} {
		answerAll(up, status)
		f.check()
		s := f.statuses()[0]
		assert.Contains(t, s.LastError.Message, http.StatusText(status))
		assert.Equal(t, s.LatencyMS, 0)
	}
}
