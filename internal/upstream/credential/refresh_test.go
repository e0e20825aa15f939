package credential_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/credential"
	"mcpgate/internal/upstream/oauth/oauthtest"
)

const loginCommand = "mcpgate servers login notes"

// stampede makes 32 calls at once on 4 instances.
func stampede(f fixture, want string) {
	var calls sync.WaitGroup
	for range 4 {
		instance := f.instance()
		for range 8 {
			calls.Go(func() {
				if got, err := instance.call(alice); got != want || err != nil {
					f.t.Errorf("got %q, %v (%v)", got, err, errors.Unwrap(err))
				}
			})
		}
	}
	calls.Wait()
}

// onRefresh runs act when a refresh reaches the provider. If act returns a status, that is the answer.
func (f fixture) onRefresh(act func() int) {
	f.provider.Set(func(s *oauthtest.Settings) {
		s.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
			status := 0
			if r.Form.Get("grant_type") == "refresh_token" {
				status = act()
			}
			if status != 0 {
				w.WriteHeader(status)
			}
			return status != 0
		}
	})
}

func TestManyCallsOnManyInstancesRefreshOnce(t *testing.T) {
	storetest.Each(t, func(t *testing.T, tables store.Tables, clock *storetest.Clock) {
		f := setUpOn(t, tables, clock, perUser)
		f.login(alice, "alice")
		f.onRefresh(func() int { time.Sleep(50 * time.Millisecond); return 0 }) // So that the others find the lease taken.
		clock.Advance(oauthtest.Life)
		stampede(f, "alice")
		f.wantRequests("refresh_token", 1)

		f.provider.Withdraw(false) // The same for a token that only the server knows to be dead.
		stampede(f, "alice")
		f.wantRequests("refresh_token", 2)
	})
}

func TestAWarmCallTouchesNoStore(t *testing.T) {
	f := setUp(t, perUser)
	f.login(alice, "alice")
	f.wantAccount(alice, "alice")
	f.state.Reset()
	f.clock.Advance(4 * time.Second)
	f.wantAccount(alice, "alice")
	if f.state.Reads()+f.state.Writes() != 0 {
		t.Errorf("%d reads, %d writes", f.state.Reads(), f.state.Writes())
	}
}

func TestATokenOutlivesTheStoreByAMinute(t *testing.T) {
	f := setUp(t, shared)
	f.login(nil, "team")
	f.wantAccount(alice, "team")
	f.state.Fail(storetest.Down)
	f.clock.Advance(59 * time.Second)
	f.wantAccount(alice, "team")
	f.clock.Advance(time.Second)
	f.wantRefusal(alice, refusal.ServerUnavailable)
}

func TestAnOutageOfTheAuthorizationServerLosesNoLogin(t *testing.T) {
	f := setUp(t, shared)
	f.login(nil, "team")
	f.onRefresh(func() int { return http.StatusServiceUnavailable })
	f.clock.Advance(oauthtest.Life - 30*time.Second)
	for range 3 {
		f.wantAccount(alice, "team") // The refresh is early, so the old token serves.
	}
	f.wantRequests("refresh_token", 1)

	f.clock.Advance(time.Minute)
	for range 3 {
		f.wantRefusal(alice, refusal.ServerUnavailable)
	}
	f.wantRequests("refresh_token", 2)
	f.wantStatus("503", "mcpgate servers test notes")

	f.onRefresh(func() int { return 0 })
	f.clock.Advance(5 * time.Second)
	f.wantAccount(alice, "team")
	f.wantStatus("", "")
}

func TestAWithdrawnLoginShowsInStatusAndIsNotTriedAgain(t *testing.T) {
	f := setUp(t, shared)
	f.login(nil, "team")
	f.provider.Withdraw(true)
	for range 3 {
		if refused := f.wantRefusal(alice, refusal.AuthorizationRequired); refused.Link != "" || !strings.Contains(refused.Message, loginCommand) {
			t.Errorf("got %+v", refused)
		}
		f.clock.Advance(time.Minute)
	}
	f.wantRequests("refresh_token", 1)
	f.wantStatus("invalid_grant", loginCommand)
	f.login(nil, "team")
	f.wantAccount(alice, "team")
	f.wantStatus("", "")
}

func TestAnUnclearRefusalOffersALoginAndKeepsTheOldOne(t *testing.T) {
	f := setUp(t, perUser)
	f.login(alice, "alice")
	f.onRefresh(func() int { return http.StatusBadRequest })
	f.clock.Advance(oauthtest.Life - 30*time.Second)
	f.wantAccount(alice, "alice")
	f.clock.Advance(time.Minute)
	if first, second := f.link(alice), f.link(alice); first == "" || first != second {
		t.Errorf("links %q and %q", first, second)
	}
	f.onRefresh(func() int { return 0 })
	f.clock.Advance(5 * time.Second)
	f.wantAccount(alice, "alice")
}

func TestALoginWithoutARefreshTokenEndsWithItsAccessToken(t *testing.T) {
	f := setUp(t, shared)
	f.provider.Set(func(s *oauthtest.Settings) { s.NoRefresh = true })
	f.login(nil, "team")
	f.clock.Advance(oauthtest.Life - time.Second)
	f.wantAccount(alice, "team")
	f.clock.Advance(time.Second)
	f.wantRefusal(alice, refusal.AuthorizationRequired)
	f.wantStatus("expired", loginCommand)
}

func TestAServerThatRefusesEveryTokenCausesFewRefreshes(t *testing.T) {
	f := setUp(t, shared)
	var broken atomic.Bool
	f.server.URL = f.serve(f.provider.Protect(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if broken.Load() {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})))
	f.login(nil, "team")
	broken.Store(true)
	for range 10 {
		if _, err := f.call(alice); err == nil {
			t.Fatal("the call went through")
		}
	}
	f.wantRequests("refresh_token", 1)
	f.wantStatus("rejects", loginCommand)
	broken.Store(false)
	f.wantAccount(alice, "")
	f.clock.Advance(5 * time.Minute)
	f.wantStatus("", "")
}

func TestARotatedRefreshTokenSurvives(t *testing.T) {
	once := func() storetest.Fault {
		var spent atomic.Bool
		return func(op storetest.Op, _ store.Key) error {
			if op == storetest.OpPut && !spent.Swap(true) {
				return storetest.ErrDown
			}
			return nil
		}
	}
	for name, mishap := range map[string]func(f fixture, leave func()){
		"the caller's leaving": func(_ fixture, leave func()) { leave() },
		"a failed write":       func(f fixture, _ func()) { f.state.Fail(once()) },
		"a lost reply":         func(f fixture, _ func()) { f.state.Lose(once()) },
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, shared)
			f.login(nil, "team")
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			f.onRefresh(func() int { mishap(f, leave); return 0 })
			f.clock.Advance(oauthtest.Life)
			_, err := f.For(ctx, f.view, f.server, alice)
			assert.NoError(f.t, err)
			f.clock.Advance(oauthtest.Life)
			f.instance().wantAccount(alice, "team")
			f.wantRequests("refresh_token", 2)
		})
	}
}

func TestALeaseThatNobodyUsesRunsOut(t *testing.T) {
	f := setUp(t, shared)
	f.login(nil, "team")
	f.clock.Advance(oauthtest.Life)
	f.state.Lose(func(op storetest.Op, _ store.Key) error {
		if op.Writes() {
			return storetest.ErrDown
		}
		return nil
	})
	f.wantRefusal(alice, refusal.ServerUnavailable)
	f.state.Lose(nil)
	f.wantRequests("refresh_token", 0)
	f.clock.Advance(20 * time.Second)
	f.wantAccount(alice, "team")
}

func TestARevocationDuringARefreshHolds(t *testing.T) {
	f := setUp(t, shared)
	f.login(nil, "team")
	var late atomic.Bool // The provider has already spent the tokens that the revocation names.
	f.provider.Set(func(s *oauthtest.Settings) {
		s.Intercept = func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Form.Get("grant_type") == "refresh_token" {
				late.Store(true)
				if _, err := f.instance().Revoke(t.Context(), f.view, "notes", credential.SharedID); err != nil {
					t.Error(err)
				}
				late.Store(false)
			}
			return late.Load()
		}
	})
	f.clock.Advance(oauthtest.Life)
	f.wantRefusal(alice, refusal.AuthorizationRequired)
	f.wantStatus("no operator", loginCommand)
	if revoked := f.wantRequests("/revoke", 4); f.provider.Live() != 0 || revoked[0].Get("token") == revoked[2].Get("token") {
		t.Error("the new refresh token was not revoked")
	}
}

func TestAConfiguredClientsRotatedSecretReachesItsLogins(t *testing.T) {
	f := setUp(t, config.Auth{Type: config.AuthAuthorizationCode, ClientID: "gate", ClientSecret: "${secret:client}"})
	f.setSecret("client", "the first secret")
	f.provider.Set(func(s *oauthtest.Settings) { s.Secrets["gate"] = "the first secret" })
	f.login(nil, "team")
	f.wantRequests("/register", 0)

	f.provider.Set(func(s *oauthtest.Settings) { s.Secrets["gate"] = "the second secret" })
	f.clock.Advance(oauthtest.Life)
	f.wantRefusal(alice, refusal.ServerUnavailable)
	f.wantStatus("invalid_client", "mcpgate secrets set client")
	f.setSecret("client", "the second secret")
	f.clock.Advance(5 * time.Second)
	f.wantAccount(alice, "team")
}
