package fleet_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/oauth/oauthtest"
	"mcpgate/internal/upstream/upstreamtest"
)

// trip fails checks until the breaker opens.
func (f *steppedFleet) trip(up *upstreamtest.Server) {
	f.Helper()
	answerAll(up, http.StatusServiceUnavailable)
	for range fleet.FailureThreshold + f.server().Breaker.Threshold - 1 {
		f.check()
	}
	f.expect(fleet.Failed, breaker.Open, 1)
}

func TestOutageAndRecovery(t *testing.T) {
	f, up := readyFleet(t, upstreamtest.Stateless)
	answerAll(up, http.StatusServiceUnavailable)
	f.check()
	if s := f.expect(fleet.Degraded, breaker.Closed, 1); !s.Breaker.Clean() || s.LastError.Kind != catalog.FaultTransport {
		t.Errorf("after one failed check: %+v", s)
	}
	up.Intercept(nil)
	f.check()
	f.expect(fleet.Ready, breaker.Closed, 1)

	f.trip(up)
	up.Reset()
	f.check() // The probe fails, and doubles the wait.
	f.check()
	_, err := f.Fleet.Discover(t.Context(), "a")
	if refused, ok := errors.AsType[*refusal.Error](err); !ok || refused.Code != refusal.CircuitOpen || up.Count() != 1 {
		t.Fatalf("%d requests, want only the probe; %v", up.Count(), err)
	}
	assert.NoError(f, f.Fleet.Run(t.Context(), fleet.Job{Kind: fleet.JobDiscover, Servers: []string{"a", "removed"}}))

	up.Intercept(nil)
	f.check()
	if s := f.expect(fleet.Ready, breaker.Closed, 1); s.Breaker.Trips != 2 {
		t.Errorf("a check cleared the trips: %+v", s.Breaker)
	}
	f.expectStates("starting ready degraded ready degraded failed starting ready")
}

func TestServerThatWasNeverUp(t *testing.T) {
	up := upstreamtest.New(t, upstreamtest.Stateful)
	answerAll(up, http.StatusServiceUnavailable)
	f := newFleet(t, up)
	discoveries := 0
	for range 10 {
		discoveries += f.check()
	}
	if f.expect(fleet.Failed, breaker.Open, 0); discoveries != 4 {
		t.Errorf("%d discoveries of a dead server, want one and its three retries", discoveries)
	}
	up.Intercept(nil)
	f.Clock.Advance(10 * time.Minute)
	f.check()
	f.expect(fleet.Ready, breaker.Closed, 1)
	f.expectStates("starting degraded failed starting ready")
}

func TestNewAddressStartsAfresh(t *testing.T) {
	f, up := readyFleet(t, upstreamtest.Stateless)
	f.trip(up)
	f.edit(func(s *config.Server) { s.URL = upstreamtest.New(t, upstreamtest.LegacySSE).URL })
	f.discover()
	if s := f.expect(fleet.Ready, breaker.Closed, 1); !s.Breaker.Clean() || s.LastError != nil {
		t.Errorf("the old address's failures remain: %+v", s)
	}
}

func TestAuthenticationProblemsSpareTheBreaker(t *testing.T) {
	for name, spoil := range map[string]func(*steppedFleet, *upstreamtest.Server){
		"rejected": func(_ *steppedFleet, up *upstreamtest.Server) { answerAll(up, http.StatusUnauthorized) },
		"unset": func(f *steppedFleet, _ *upstreamtest.Server) {
			f.edit(func(s *config.Server) { s.Headers["Authorization"] = "${UNSET}" })
		},
		"no operator login": func(f *steppedFleet, _ *upstreamtest.Server) {
			f.edit(func(s *config.Server) {
				s.Headers, s.Auth = nil, config.Auth{Type: config.AuthAuthorizationCode}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, up := readyFleet(t, upstreamtest.Stateless)
			spoil(f, up)
			for range fleet.FailureThreshold {
				f.check()
			}
			written := map[time.Time]bool{}
			for range 20 {
				f.check()
				written[f.statuses()[0].LastCheck] = true
			}
			if s := f.expect(fleet.Failed, breaker.Closed, 1); !s.Breaker.Clean() || s.LastError.Kind != catalog.FaultAuthentication || len(written) != 3 {
				t.Errorf("%d versions of the state in ten minutes, and the status %s", len(written), wire.MustMarshal(s))
			}
		})
	}
}

// AWS, and many servers with API keys, refuse a credential with 403.
func TestAForbiddenCheckShowsHowToMendTheCredential(t *testing.T) {
	provider := oauthtest.Start(t, time.Now)
	provider.Set(func(s *oauthtest.Settings) { s.Secrets["gate"] = token })
	for remedy, auth := range map[string]config.Auth{
		"set TOKEN":              {},
		"IAM":                    {Type: config.AuthSigV4, Service: "lambda"},
		"mcpgate servers test a": {Type: config.AuthClientCredentials, ClientID: "gate", ClientSecret: "${TOKEN}", TokenURL: provider.URL + "/token"},
	} {
		t.Run(remedy, func(t *testing.T) {
			f, up := readyFleet(t, upstreamtest.Stateless)
			f.Fleet.Credentials.AWS = func(context.Context) (aws.Config, error) {
				return aws.Config{Region: "eu-west-1", Credentials: credentials.NewStaticCredentialsProvider("id", "secret", "")}, nil
			}
			if auth.Type != "" {
				f.edit(func(s *config.Server) { s.Headers, s.Auth = nil, auth })
			}
			answerAll(up, http.StatusForbidden)
			f.check()
			if status := f.Fleet.Credentials.Status(t.Context(), f.server()); status.OK || !strings.Contains(status.Remedy, remedy) {
				t.Errorf("the credential's status is %+v", status)
			}
		})
	}
}

func TestRepeatedJobsAreHarmless(t *testing.T) {
	f, up := readyFleet(t, upstreamtest.Stateless)
	discovery := fleet.Job{Kind: fleet.JobDiscover, Servers: []string{"a"}, Due: f.Clock.Now()}
	f.Clock.Advance(time.Second)
	assert.NoError(f, f.Fleet.Run(t.Context(), discovery))
	answerAll(up, http.StatusServiceUnavailable)
	check := fleet.Job{Kind: fleet.JobCheck, Servers: []string{"a", "a"}, Due: f.Clock.Now()}
	for range 5 {
		assert.NoError(f, errors.Join(f.Fleet.Run(t.Context(), discovery), f.Fleet.Run(t.Context(), check)))
	}
	check.Due = check.Due.Add(interval)
	f.Clock.Advance(time.Hour)
	assert.NoError(f, f.Fleet.Run(t.Context(), check))
	if f.expect(fleet.Degraded, breaker.Closed, 1); up.Count() != 2 {
		t.Errorf("%d requests, want one of each job", up.Count())
	}
	if err := f.Fleet.Run(t.Context(), fleet.Job{Kind: "other"}); err == nil {
		t.Error("an unknown job passed as done")
	}
}

func (f *steppedFleet) openSession(caller string) {
	f.Helper()
	c, err := f.Fleet.Catalogs.Get(f.Context(), "a")
	assert.NoError(f, err)
	target := upstream.Target{Server: f.server(), Protocol: c.Protocol, Caller: caller}
	_, err = f.Fleet.Upstream.Send(f.Context(), target, &upstream.Request{Method: "ping"})
	assert.NoError(f, err)
}

func TestIdleSessionsEnd(t *testing.T) {
	for name, visit := range map[string]func(*steppedFleet){
		"by checks":           func(f *steppedFleet) { f.check() },
		"between discoveries": func(f *steppedFleet) { f.discover(); f.check() },
	} {
		t.Run(name, func(t *testing.T) {
			f, up := readyFleet(t, upstreamtest.Stateful)
			f.openSession("acme/ci")
			for _, want := range []int{2, 1} {
				for range 6 {
					f.Clock.Advance(4 * time.Minute)
					visit(f)
				}
				if up.Sessions() != want {
					t.Fatalf("%d sessions, want %d", up.Sessions(), want)
				}
			}
			if ended := up.Requests(http.MethodDelete); len(ended) != 1 || ended[0].Header.Get("Authorization") != "Bearer "+token {
				t.Errorf("ended by %+v", ended)
			}
		})
	}
}

func TestDisablingEndsSessions(t *testing.T) {
	for name, notice := range map[string]func(*steppedFleet){
		"by Stop":       func(f *steppedFleet) { assert.NoError(f, f.Fleet.Stop(f.Context(), f.server())) },
		"by next round": func(f *steppedFleet) { assert.NoError(f, f.Fleet.Tick(f.Context())); f.drain() },
	} {
		t.Run(name, func(t *testing.T) {
			f, up := readyFleet(t, upstreamtest.Stateful)
			f.openSession("acme/ci")
			f.edit(func(s *config.Server) { s.Enabled = false })
			notice(f)
			f.expectStates("starting ready stopped")
			f.Clock.Advance(time.Hour)
			assert.NoError(f, f.Fleet.Tick(t.Context()))
			if jobs := f.TakeJobs(); up.Sessions() != 0 || len(jobs) != 0 {
				t.Errorf("%d sessions and the jobs %+v remain", up.Sessions(), jobs)
			}
		})
	}
}

func TestRemoval(t *testing.T) {
	f, up := readyFleet(t, upstreamtest.Stateful)
	last := f.server()
	f.configure(func(doc *config.Document) { doc.Servers = nil })
	assert.NoError(f, f.Fleet.Remove(t.Context(), last))
	if c, err := f.Fleet.Catalogs.Get(t.Context(), "a"); c != nil || err != nil || up.Sessions() != 0 {
		t.Errorf("%d sessions and the catalog %v remain; %v", up.Sessions(), c, err)
	}

	f, _ = readyFleet(t, upstreamtest.Stateful)
	f.configure(func(doc *config.Document) { doc.Servers = nil })
	assert.NoError(f, f.Fleet.Tick(t.Context()))
	f.drain()
	f.expectStates("starting ready stopped")
}
