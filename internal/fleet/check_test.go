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
func (r *rig) trip(up *upstreamtest.Server) {
	r.Helper()
	answerAll(up, http.StatusServiceUnavailable)
	for range fleet.FailureThreshold + r.server().Breaker.Threshold - 1 {
		r.check()
	}
	r.expect(fleet.Failed, breaker.Open, 1)
}

func TestOutageAndRecovery(t *testing.T) {
	r, up := readyRig(t, upstreamtest.Stateless)
	answerAll(up, http.StatusServiceUnavailable)
	r.check()
	if s := r.expect(fleet.Degraded, breaker.Closed, 1); !s.Breaker.Clean() || s.LastError.Kind != catalog.FaultTransport {
		t.Errorf("after one failed check: %+v", s)
	}
	up.Intercept(nil)
	r.check()
	r.expect(fleet.Ready, breaker.Closed, 1)

	r.trip(up)
	up.Reset()
	r.check() // The probe fails, and doubles the wait.
	r.check()
	_, err := r.fleet.Test(t.Context(), r.server())
	if refused, ok := errors.AsType[*refusal.Error](err); !ok || refused.Code != refusal.CircuitOpen || up.Count() != 1 {
		t.Fatalf("%d requests, want only the probe; %v", up.Count(), err)
	}
	assert.NoError(r, r.fleet.Run(t.Context(), fleet.Job{Kind: fleet.JobDiscover, Servers: []string{"a", "removed"}}))

	up.Intercept(nil)
	r.check()
	if s := r.expect(fleet.Ready, breaker.Closed, 1); s.Breaker.Trips != 2 {
		t.Errorf("a check cleared the trips: %+v", s.Breaker)
	}
	r.expectStates("starting ready degraded ready degraded failed starting ready")
}

func TestServerThatWasNeverUp(t *testing.T) {
	up := upstreamtest.New(t, upstreamtest.Stateful)
	answerAll(up, http.StatusServiceUnavailable)
	r := newRig(t, up)
	discoveries := 0
	for range 10 {
		discoveries += r.check()
	}
	if r.expect(fleet.Failed, breaker.Open, 0); discoveries != 1 {
		t.Errorf("%d discoveries of a dead server", discoveries)
	}
	up.Intercept(nil)
	r.clock.Advance(10 * time.Minute)
	r.check()
	r.expect(fleet.Ready, breaker.Closed, 1)
	r.expectStates("starting degraded failed starting ready")
}

func TestNewAddressStartsAfresh(t *testing.T) {
	r, up := readyRig(t, upstreamtest.Stateless)
	r.trip(up)
	r.edit(func(s *config.Server) { s.URL = upstreamtest.New(t, upstreamtest.LegacySSE).URL })
	r.discover()
	if s := r.expect(fleet.Ready, breaker.Closed, 1); !s.Breaker.Clean() || s.LastError != nil {
		t.Errorf("the old address's failures remain: %+v", s)
	}
}

func TestAuthenticationProblemsSpareTheBreaker(t *testing.T) {
	for name, spoil := range map[string]func(*rig, *upstreamtest.Server){
		"rejected": func(_ *rig, up *upstreamtest.Server) { answerAll(up, http.StatusUnauthorized) },
		"unset": func(r *rig, _ *upstreamtest.Server) {
			r.edit(func(s *config.Server) { s.Headers["Authorization"] = "${UNSET}" })
		},
		"no operator login": func(r *rig, _ *upstreamtest.Server) {
			r.edit(func(s *config.Server) {
				s.Headers, s.Auth = nil, config.Auth{Type: config.AuthAuthorizationCode, PerUser: true}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, up := readyRig(t, upstreamtest.Stateless)
			spoil(r, up)
			for range fleet.FailureThreshold {
				r.check()
			}
			written := map[time.Time]bool{}
			for range 20 {
				r.check()
				written[r.statuses()[0].LastCheck] = true
			}
			if s := r.expect(fleet.Failed, breaker.Closed, 1); !s.Breaker.Clean() || s.LastError.Kind != catalog.FaultAuthentication || len(written) != 3 {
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
			r, up := readyRig(t, upstreamtest.Stateless)
			r.fleet.Credentials.AWS = func(context.Context) (aws.Config, error) {
				return aws.Config{Region: "eu-west-1", Credentials: credentials.NewStaticCredentialsProvider("id", "secret", "")}, nil
			}
			if auth.Type != "" {
				r.edit(func(s *config.Server) { s.Headers, s.Auth = nil, auth })
			}
			answerAll(up, http.StatusForbidden)
			r.check()
			if status := r.fleet.Credentials.Status(t.Context(), r.server()); status.OK || !strings.Contains(status.Remedy, remedy) {
				t.Errorf("the credential's status is %+v", status)
			}
		})
	}
}

func TestRepeatedJobsAreHarmless(t *testing.T) {
	r, up := readyRig(t, upstreamtest.Stateless)
	discovery := fleet.Job{Kind: fleet.JobDiscover, Servers: []string{"a"}, Due: r.clock.Now()}
	r.clock.Advance(time.Second)
	assert.NoError(r, r.fleet.Run(t.Context(), discovery))
	answerAll(up, http.StatusServiceUnavailable)
	check := fleet.Job{Kind: fleet.JobCheck, Servers: []string{"a", "a"}, Due: r.clock.Now()}
	for range 5 {
		assert.NoError(r, errors.Join(r.fleet.Run(t.Context(), discovery), r.fleet.Run(t.Context(), check)))
	}
	check.Due = check.Due.Add(interval)
	r.clock.Advance(time.Hour)
	assert.NoError(r, r.fleet.Run(t.Context(), check))
	if r.expect(fleet.Degraded, breaker.Closed, 1); up.Count() != 2 {
		t.Errorf("%d requests, want one of each job", up.Count())
	}
	if err := r.fleet.Run(t.Context(), fleet.Job{Kind: "other"}); err == nil {
		t.Error("an unknown job passed as done")
	}
}

func (r *rig) openSession(caller string) {
	r.Helper()
	c, err := r.fleet.Catalogs.Get(r.Context(), "a")
	assert.NoError(r, err)
	target := upstream.Target{Server: r.server(), Protocol: c.Protocol, Caller: caller}
	_, err = r.fleet.Upstream.Send(r.Context(), target, &upstream.Request{Method: "ping"})
	assert.NoError(r, err)
}

func TestIdleSessionsEnd(t *testing.T) {
	for name, visit := range map[string]func(*rig){
		"by checks":      func(r *rig) { r.check() },
		"by discoveries": func(r *rig) { r.discover() },
	} {
		t.Run(name, func(t *testing.T) {
			r, up := readyRig(t, upstreamtest.Stateful)
			r.openSession("acme/ci")
			for _, want := range []int{2, 1} {
				for range 6 {
					r.clock.Advance(4 * time.Minute)
					visit(r)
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
	for name, notice := range map[string]func(*rig){
		"by Stop":       func(r *rig) { assert.NoError(r, r.fleet.Stop(r.Context(), r.server())) },
		"by next round": func(r *rig) { assert.NoError(r, r.fleet.Tick(r.Context())); r.drain() },
	} {
		t.Run(name, func(t *testing.T) {
			r, up := readyRig(t, upstreamtest.Stateful)
			r.openSession("acme/ci")
			r.edit(func(s *config.Server) { s.Enabled = false })
			notice(r)
			r.expectStates("starting ready stopped")
			r.clock.Advance(time.Hour)
			assert.NoError(r, r.fleet.Tick(t.Context()))
			if jobs := r.take(); up.Sessions() != 0 || len(jobs) != 0 {
				t.Errorf("%d sessions and the jobs %+v remain", up.Sessions(), jobs)
			}
		})
	}
}

func TestRemoval(t *testing.T) {
	r, up := readyRig(t, upstreamtest.Stateful)
	last := r.server()
	r.configure(func(doc *config.Document) { doc.Servers = nil })
	assert.NoError(r, r.fleet.Remove(t.Context(), last))
	if c, err := r.fleet.Catalogs.Get(t.Context(), "a"); c != nil || err != nil || up.Sessions() != 0 {
		t.Errorf("%d sessions and the catalog %v remain; %v", up.Sessions(), c, err)
	}

	r, _ = readyRig(t, upstreamtest.Stateful)
	r.configure(func(doc *config.Document) { doc.Servers = nil })
	assert.NoError(r, r.fleet.Tick(t.Context()))
	r.drain()
	r.expectStates("starting ready stopped")
}
