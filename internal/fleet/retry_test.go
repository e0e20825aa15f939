package fleet_test

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/oauth/oauthtest"
	"mcpgate/internal/upstream/upstreamtest"
)

// spoilLists has the next n listings answered badly.
func spoilLists(up *upstreamtest.Server, n int32, answer func(*upstreamtest.Call)) {
	var seen atomic.Int32
	up.Handle(wire.MethodListTools, func(c *upstreamtest.Call) {
		if seen.Add(1) > n {
			c.Default()
		} else {
			answer(c)
		}
	})
}

func failLists(up *upstreamtest.Server, n int32, status int, retryAfter string) {
	spoilLists(up, n, func(c *upstreamtest.Call) {
		c.Writer.Header().Set("Retry-After", retryAfter)
		c.Status(status, "no")
	})
}

// runDiscovery runs one job, and returns those that it queued.
func (f *steppedFleet) runDiscovery(due time.Time) []fleet.Job {
	f.Helper()
	assert.NoError(f, f.Fleet.Run(f.Context(), fleet.Job{Kind: fleet.JobDiscover, Servers: []string{"a"}, Due: due}))
	return f.TakeJobs()
}

func TestABlipWithdrawsNothing(t *testing.T) {
	for name, answer := range map[string]func(*upstreamtest.Call){
		"429":            func(c *upstreamtest.Call) { c.Status(http.StatusTooManyRequests, "") },
		"500":            func(c *upstreamtest.Call) { c.Status(http.StatusInternalServerError, "") },
		"reset":          (*upstreamtest.Call).Drop,
		"internal error": func(c *upstreamtest.Call) { c.Fail(wire.CodeInternal, "oops") },
	} {
		t.Run(name, func(t *testing.T) {
			f, up := readyFleet(t, upstreamtest.Stateless)
			up.SetTools(upstreamtest.EchoTool, tool("new", ""))
			spoilLists(up, 3, answer)
			_, err := f.Fleet.Test(t.Context(), f.server())
			if problem, ok := errors.AsType[*fleet.Problem](err); !ok || problem.Retry.IsZero() || up.Count(wire.MethodListTools) != 1 {
				t.Fatalf("the test gave %v, after %d listings", err, up.Count(wire.MethodListTools))
			}
			f.expect(fleet.Ready, breaker.Closed, 1)
			f.drain()
			if s := f.expect(fleet.Ready, breaker.Closed, 1); s.Tools.Advertised != 2 || !s.Retry.IsZero() || len(f.events(event.DiscoveryFailed)) != 0 {
				t.Errorf("the status is %s", wire.MustMarshal(s))
			}
			f.expectStates("starting ready")
		})
	}
}

func TestADiscoveryHasFailedOnceItsRetriesHave(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		up := upstreamtest.New(t, upstreamtest.Stateless)
		f := fleetOn(g, up)
		f.discover()
		up.Reset()
		failLists(up, 100, http.StatusBadGateway, "")
		var waits []time.Duration
		for jobs := f.runDiscovery(time.Time{}); len(jobs) > 0; {
			f.expect(fleet.Ready, breaker.Closed, 1)
			due := jobs[0].Due
			waits = append(waits, due.Sub(f.Clock.Now()))
			f.Clock.Set(due)
			other := &steppedFleet{g.Instance()}
			jobs = append(other.runDiscovery(due), f.runDiscovery(due)...) // SQS may deliver a message twice.
		}
		assert.Equal(t, waits, []time.Duration{2 * time.Second, 4 * time.Second, 8 * time.Second})
		f.expect(fleet.Degraded, breaker.Closed, 0)

		up.Handle(wire.MethodListTools, nil)
		f.minutes(2)
		f.expect(fleet.Ready, breaker.Closed, 1)
	})
}

func TestRepeatedTestsUseUpNoRetry(t *testing.T) {
	f, up := readyFleet(t, upstreamtest.Stateless)
	failLists(up, 6, http.StatusServiceUnavailable, "")
	for range 6 {
		if _, err := f.Fleet.Test(t.Context(), f.server()); err == nil {
			t.Fatal("the test passed")
		}
	}
	if f.expect(fleet.Ready, breaker.Closed, 1); f.drain() != 1 {
		t.Error("each test queued a retry of its own")
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for _, c := range []struct {
		name, header string
		want         time.Duration
	}{
		{"seconds", "200", 200 * time.Second},
		{"date", "", 10 * time.Minute},
		{"longer than a queue holds", "1500", 25 * time.Minute},
		{"absurd", "99999999", time.Hour},
	} {
		t.Run(c.name, func(t *testing.T) {
			f, up := readyFleet(t, upstreamtest.Stateless)
			f.configure(func(doc *config.Document) { doc.Settings.HealthInterval = config.Duration(time.Minute) })
			f.Clock.Set(f.Clock.Now().Add(time.Minute).Truncate(time.Minute))
			due := f.Clock.Now().Add(c.want)
			if c.header == "" {
				c.header = due.UTC().Format(http.TimeFormat)
			}
			up.SetTools(upstreamtest.EchoTool, tool("new", ""))
			failLists(up, 1, http.StatusTooManyRequests, c.header)
			for _, job := range f.runDiscovery(time.Time{}) { // These are lost, as when `serve` restarts.
				if !job.Due.Equal(due) || c.want > 15*time.Minute {
					t.Fatalf("queued %+v", job)
				}
			}
			if f.minutes(2); up.Count() != 1 {
				t.Errorf("%d requests to a server that asked for a pause", up.Count())
			}
			for f.statuses()[0].Tools.Advertised == 1 && f.Clock.Now().Sub(due) < time.Minute {
				f.minutes(1)
			}
			if s := f.expect(fleet.Ready, breaker.Closed, 1); s.LastDiscovery.Before(due) {
				t.Errorf("discovered at %v, want soon after %v", s.LastDiscovery, due)
			}
		})
	}
}

func TestRetriesThatTheBreakerKeepsBackFail(t *testing.T) {
	f, up := readyFleet(t, upstreamtest.Stateless)
	answerAll(up, http.StatusServiceUnavailable)
	jobs := f.runDiscovery(time.Time{})
	f.failCalls("no connection")
	f.expect(fleet.Degraded, breaker.Open, 1)
	assert.NoError(t, f.Enqueue(t.Context(), jobs...))
	f.drain()
	f.expect(fleet.Degraded, breaker.Open, 0)
}

func TestTheAuthorizationServerMayBlip(t *testing.T) {
	for status, served := range map[int]int{http.StatusServiceUnavailable: 1, http.StatusTooManyRequests: 1, http.StatusUnauthorized: 0} {
		f, _ := readyFleet(t, upstreamtest.Stateless)
		provider := oauthtest.Start(t, f.Clock.Now)
		provider.Set(func(s *oauthtest.Settings) {
			s.Secrets["gate"] = token
			s.Intercept = func(w http.ResponseWriter, _ *http.Request) bool {
				w.Header().Set("Retry-After", "40")
				w.WriteHeader(status)
				return true
			}
		})
		f.edit(func(s *config.Server) {
			s.Headers, s.Auth = nil, config.Auth{Type: config.AuthClientCredentials, ClientID: "gate", ClientSecret: "${TOKEN}", TokenURL: provider.URL + "/token"}
		})
		jobs := f.runDiscovery(time.Time{})
		if assert.Equal(t, f.statuses()[0].Tools.Served, served); served == 0 {
			continue
		}
		assert.Equal(t, jobs[0].Due.Sub(f.Clock.Now()), 40*time.Second)
		provider.Set(func(s *oauthtest.Settings) { s.Intercept = nil })
		assert.NoError(t, f.Enqueue(t.Context(), jobs...))
		if f.drain(); !f.statuses()[0].Retry.IsZero() {
			t.Errorf("after a %d, the retry did not succeed", status)
		}
		f.expectStates("starting ready")
	}
}
