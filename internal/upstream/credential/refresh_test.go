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
func stampede(src serverSource, want string) {
	var calls sync.WaitGroup
	for range 4 {
		instance := src.instance()
		for range 8 {
			calls.Go(func() {
				if got, err := instance.call(alice); got != want || err != nil {
					src.Errorf("got %q, %v (%v)", got, err, errors.Unwrap(err))
				}
			})
		}
	}
	calls.Wait()
}

// onRefresh runs act when a refresh reaches the provider. If act returns a status, that is the answer.
func (src serverSource) onRefresh(act func() int) {
	src.provider.Set(func(s *oauthtest.Settings) {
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

// holdRefresh keeps the next refresh waiting until other instances have read its lease, several times over.
func (src serverSource) holdRefresh() {
	reads := make(chan struct{})
	src.StateTable.Lose(func(op storetest.Op, _ store.Key) error {
		if op == storetest.OpGet {
			select {
			case reads <- struct{}{}:
			default:
			}
		}
		return nil
	})
	src.onRefresh(func() int {
		for range 6 {
			select {
			case <-reads:
			case <-src.Context().Done():
			}
		}
		return 0
	})
}

func TestManyCallsOnManyInstancesRefreshOnce(t *testing.T) {
	storetest.Each(t, func(_ *testing.T, base *storetest.Base) {
		src := setUpOn(base, perUser)
		src.login(alice, "alice")
		base.Clock.Advance(oauthtest.Life)
		src.holdRefresh()
		stampede(src, "alice")
		src.wantRequests("refresh_token", 1)

		src.provider.Withdraw(false) // The same for a token that only the server knows to be dead.
		src.holdRefresh()
		stampede(src, "alice")
		src.wantRequests("refresh_token", 2)
	})
}

func TestAWarmCallTouchesNoStore(t *testing.T) {
	src := setUp(t, perUser)
	src.login(alice, "alice")
	src.wantAccount(alice, "alice")
	src.StateTable.Reset()
	src.Clock.Advance(4 * time.Second)
	src.wantAccount(alice, "alice")
	if src.StateTable.Reads()+src.StateTable.Writes() != 0 {
		t.Errorf("%d reads, %d writes", src.StateTable.Reads(), src.StateTable.Writes())
	}
}

func TestATokenOutlivesTheStoreByAMinute(t *testing.T) {
	src := setUp(t, shared)
	src.login(nil, "team")
	src.wantAccount(alice, "team")
	src.StateTable.Fail(storetest.Down)
	src.Clock.Advance(59 * time.Second)
	src.wantAccount(alice, "team")
	src.Clock.Advance(time.Second)
	src.wantRefusal(alice, refusal.ServerUnavailable)
}

func TestAnOutageOfTheAuthorizationServerLosesNoLogin(t *testing.T) {
	src := setUp(t, shared)
	src.login(nil, "team")
	src.onRefresh(func() int { return http.StatusServiceUnavailable })
	src.Clock.Advance(oauthtest.Life - 30*time.Second)
	for range 3 {
		src.wantAccount(alice, "team") // The refresh is early, so the old token serves.
	}
	src.wantRequests("refresh_token", 1)

	src.Clock.Advance(time.Minute)
	for range 3 {
		src.wantRefusal(alice, refusal.ServerUnavailable)
	}
	src.wantRequests("refresh_token", 2)
	src.wantStatus("503", "mcpgate servers test notes")

	src.onRefresh(func() int { return 0 })
	src.Clock.Advance(5 * time.Second)
	src.wantAccount(alice, "team")
	src.wantStatus("", "")
}

func TestAWithdrawnLoginShowsInStatusAndIsNotTriedAgain(t *testing.T) {
	src := setUp(t, shared)
	src.login(nil, "team")
	src.provider.Withdraw(true)
	for range 3 {
		if refused := src.wantRefusal(alice, refusal.AuthorizationRequired); refused.Link != "" || !strings.Contains(refused.Message, loginCommand) {
			t.Errorf("got %+v", refused)
		}
		src.Clock.Advance(time.Minute)
	}
	src.wantRequests("refresh_token", 1)
	src.wantStatus("invalid_grant", loginCommand)
	src.login(nil, "team")
	src.wantAccount(alice, "team")
	src.wantStatus("", "")
}

func TestAnUnclearRefusalOffersALoginAndKeepsTheOldOne(t *testing.T) {
	src := setUp(t, perUser)
	src.login(alice, "alice")
	src.onRefresh(func() int { return http.StatusBadRequest })
	src.Clock.Advance(oauthtest.Life - 30*time.Second)
	src.wantAccount(alice, "alice")
	src.Clock.Advance(time.Minute)
	if first, second := src.link(alice), src.link(alice); first == "" || first != second {
		t.Errorf("links %q and %q", first, second)
	}
	src.onRefresh(func() int { return 0 })
	src.Clock.Advance(5 * time.Second)
	src.wantAccount(alice, "alice")
}

func TestALoginWithoutARefreshTokenEndsWithItsAccessToken(t *testing.T) {
	src := setUp(t, shared)
	src.provider.Set(func(s *oauthtest.Settings) { s.NoRefresh = true })
	src.login(nil, "team")
	src.Clock.Advance(oauthtest.Life - time.Second)
	src.wantAccount(alice, "team")
	src.Clock.Advance(time.Second)
	src.wantRefusal(alice, refusal.AuthorizationRequired)
	src.wantStatus("expired", loginCommand)
}

func TestAServerThatRefusesEveryTokenCausesFewRefreshes(t *testing.T) {
	src := setUp(t, shared)
	var broken atomic.Bool
	src.server.URL = src.serve(src.provider.Protect(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if broken.Load() {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})))
	src.login(nil, "team")
	broken.Store(true)
	for range 10 {
		if _, err := src.call(alice); err == nil {
			t.Fatal("the call went through")
		}
	}
	src.wantRequests("refresh_token", 1)
	src.wantStatus("rejects", loginCommand)
	broken.Store(false)
	src.wantAccount(alice, "")
	src.Clock.Advance(5 * time.Minute)
	src.wantStatus("", "")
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
	for name, mishap := range map[string]func(src serverSource, leave func()){
		"the caller's leaving": func(_ serverSource, leave func()) { leave() },
		"a failed write":       func(src serverSource, _ func()) { src.StateTable.Fail(once()) },
		"a lost reply":         func(src serverSource, _ func()) { src.StateTable.Lose(once()) },
	} {
		t.Run(name, func(t *testing.T) {
			src := setUp(t, shared)
			src.login(nil, "team")
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			src.onRefresh(func() int { mishap(src, leave); return 0 })
			src.Clock.Advance(oauthtest.Life)
			_, err := src.For(ctx, src.view, src.server, alice)
			assert.NoError(src, err)
			src.Clock.Advance(oauthtest.Life)
			src.instance().wantAccount(alice, "team")
			src.wantRequests("refresh_token", 2)
		})
	}
}

func TestALeaseThatNobodyUsesRunsOut(t *testing.T) {
	src := setUp(t, shared)
	src.login(nil, "team")
	src.Clock.Advance(oauthtest.Life)
	src.StateTable.Lose(func(op storetest.Op, _ store.Key) error {
		if op.Writes() {
			return storetest.ErrDown
		}
		return nil
	})
	src.wantRefusal(alice, refusal.ServerUnavailable)
	src.StateTable.Lose(nil)
	src.wantRequests("refresh_token", 0)
	src.Clock.Advance(20 * time.Second)
	src.wantAccount(alice, "team")
}

func TestARevocationDuringARefreshHolds(t *testing.T) {
	src := setUp(t, shared)
	src.login(nil, "team")
	var late atomic.Bool // The provider has already spent the tokens that the revocation names.
	src.provider.Set(func(s *oauthtest.Settings) {
		s.Intercept = func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Form.Get("grant_type") == "refresh_token" {
				late.Store(true)
				if _, err := src.instance().Revoke(t.Context(), src.view, "notes", credential.SharedID); err != nil {
					t.Error(err)
				}
				late.Store(false)
			}
			return late.Load()
		}
	})
	src.Clock.Advance(oauthtest.Life)
	src.wantRefusal(alice, refusal.AuthorizationRequired)
	src.wantStatus("no operator", loginCommand)
	if revoked := src.wantRequests("/revoke", 4); src.provider.Live() != 0 || revoked[0].Get("token") == revoked[2].Get("token") {
		t.Error("the new refresh token was not revoked")
	}
}

func TestAConfiguredClientsRotatedSecretReachesItsLogins(t *testing.T) {
	src := setUp(t, config.Auth{Type: config.AuthAuthorizationCode, ClientID: "gate", ClientSecret: "${secret:client}"})
	src.setSecret("client", "the first secret")
	src.provider.Set(func(s *oauthtest.Settings) { s.Secrets["gate"] = "the first secret" })
	src.login(nil, "team")
	src.wantRequests("/register", 0)

	src.provider.Set(func(s *oauthtest.Settings) { s.Secrets["gate"] = "the second secret" })
	src.Clock.Advance(oauthtest.Life)
	src.wantRefusal(alice, refusal.ServerUnavailable)
	src.wantStatus("invalid_client", "mcpgate secrets set client")
	src.setSecret("client", "the second secret")
	src.Clock.Advance(5 * time.Second)
	src.wantAccount(alice, "team")
}

func TestWhatAFastClockDatedIsNotTrusted(t *testing.T) {
	src := setUp(t, shared)
	src.Clock.Advance(time.Hour)
	src.login(nil, "team")
	link := src.link(nil)
	src.provider.Withdraw(false)
	src.StateTable.Lose(func(op storetest.Op, _ store.Key) error { // The lease is taken, and never used.
		if op.Writes() {
			return storetest.ErrDown
		}
		return nil
	})
	src.wantRefusal(alice, refusal.ServerUnavailable)
	src.StateTable.Lose(nil)
	src.Clock.Advance(-time.Hour)

	assert.OK(src.For(t.Context(), src.view, src.server, alice))(t)
	src.wantRequests("refresh_token", 1)
	if _, err := src.begin(link, nil); err == nil {
		t.Error("a link outlived its ten minutes")
	}
}
