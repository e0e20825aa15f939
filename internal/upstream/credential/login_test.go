package credential_test

import (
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

func (f fixture) wantLogin(token string, state credential.LoginState, problem string) {
	f.t.Helper()
	id, _, _ := strings.Cut(token, ".")
	if got, err := f.Login(f.t.Context(), id); err != nil || got.State != state || !strings.Contains(got.Problem, problem) || got.Link != "" {
		f.t.Fatalf("got %+v, %v; want %s", got, err, state)
	}
}

func (f fixture) wantDeadLink(token string) {
	f.t.Helper()
	if _, err := f.begin(token, alice); !errors.Is(err, credential.ErrLink) {
		f.t.Errorf("link %.40q: %v", token, err)
	}
}

func TestAnOperatorsLoginCanBeFollowedToItsEnd(t *testing.T) {
	f := setUp(t, shared)
	f.wantStatus("no operator", loginCommand)
	token := f.link(nil)
	f.wantLogin(token, credential.LoginPending, "")
	response := f.approve(token, nil)
	f.wantLogin(token, credential.LoginStarted, "")
	assert.NoError(f.t, f.finish(response))
	f.wantLogin(token, credential.LoginDone, "")
	f.wantAccount(bob, "alice")
	f.wantDeadLink(token)

	token = f.link(nil)
	f.clock.Advance(10 * time.Minute)
	f.wantLogin(token, credential.LoginExpired, "")
	f.wantDeadLink(token)

	token = f.link(nil)
	f.provider.Set(func(s *oauthtest.Settings) { s.Account = "" })
	wantError(t, f.finish(f.approve(token, nil)), "access_denied")
	f.wantLogin(token, credential.LoginFailed, "access_denied")
	f.wantAccount(bob, "alice")
}

func TestOnlyTheCodeFlowTakesALogin(t *testing.T) {
	f := setUp(t, config.Auth{})
	if _, err := f.LoginLink(t.Context(), f.view, f.server, "olga"); !errors.Is(err, credential.ErrNoLogin) {
		t.Errorf("got %v", err)
	}
}

func TestALinkWorksOnceAndOnlyForItsPerson(t *testing.T) {
	storetest.Each(t, func(t *testing.T, tables store.Tables, clock *storetest.Clock) {
		f := setUpOn(t, tables, clock, perUser)
		token := f.link(alice)
		if _, err := f.begin(token, bob); !errors.Is(err, credential.ErrWrongPerson) {
			t.Errorf("bob: %v", err)
		}
		id, _, _ := strings.Cut(token, ".")
		for _, bad := range []string{"", ".", id, id + ".", token + "A", "\xff." + token, strings.Repeat("a", 4000)} {
			f.wantDeadLink(bad)
		}
		var tries sync.WaitGroup
		var begun atomic.Int32
		for range 8 {
			tries.Go(func() {
				if _, err := f.instance().begin(token, alice); err == nil {
					begun.Add(1)
				}
			})
		}
		if tries.Wait(); begun.Load() != 1 {
			t.Errorf("the link worked %d times", begun.Load())
		}
	})
}

func TestRepeatedCallsShareOneLinkAndDoNotDisturbALogin(t *testing.T) {
	f := setUp(t, perUser)
	token := f.link(alice)
	for range 20 {
		f.clock.Advance(time.Minute)
		if again := f.instance().link(alice); again != token {
			t.Fatal("got another link")
		}
	}
	if f.state.Writes() != 1 {
		t.Errorf("%d writes", f.state.Writes())
	}
	response := f.approve(token, alice)
	if f.link(alice) == token {
		t.Error("a used link was handed out")
	}
	assert.NoError(f.t, f.finish(response))
	f.wantAccount(alice, "alice")
}

// The fleet, ending a session, knows its owner only by id.
func TestALinkNamesThePersonWhoAskedForIt(t *testing.T) {
	f := setUp(t, perUser)
	unnamed := *alice
	unnamed.Person = ""
	f.link(&unnamed)
	token := f.link(alice)
	f.link(&unnamed)
	if link, err := f.OpenLink(t.Context(), f.view, token); err != nil || link.Caller.Person != alice.Person {
		t.Errorf("the link is for %+v; %v", link.Caller, err)
	}
}

func TestACallbackWorksOnceAndOnlyInItsBrowser(t *testing.T) {
	f := setUp(t, perUser)
	response := f.approve(f.link(alice), alice)
	for _, other := range []string{"", "another cookie"} {
		if _, err := f.Finish(t.Context(), f.view, response, other); !errors.Is(err, credential.ErrBrowser) {
			t.Errorf("browser %q: %v", other, err)
		}
	}
	assert.NoError(f.t, f.finish(response))
	if err := f.finish(response); !errors.Is(err, credential.ErrLink) {
		t.Errorf("second callback: %v", err)
	}
	f.wantRequests("authorization_code", 1)
}

func TestAChangeOfURLEndsLinksAndLogins(t *testing.T) {
	f := setUp(t, perUser)
	token, response := f.link(alice), f.approve(f.link(bob), bob)
	f.server.URL = f.protect(f.provider)
	f.wantDeadLink(token)
	wantError(t, f.finish(response), "changed during the login")
	f.wantRequests("authorization_code", 0)
}

func TestAServerWithoutPKCEIsRefused(t *testing.T) {
	f := setUp(t, shared)
	f.provider.Set(func(s *oauthtest.Settings) { s.Metadata.CodeChallengeMethodsSupported = []string{"plain"} })
	token := f.link(nil)
	_, err := f.begin(token, nil)
	wantError(t, err, "S256")
	f.wantLogin(token, credential.LoginFailed, "S256")
}

func TestAuthorizationUsesTheServersNetwork(t *testing.T) {
	f := setUp(t, shared)
	f.login(nil, "team")
	f.server.Network = config.NetworkPublic
	f.clock.Advance(oauthtest.Life)
	_, err := f.begin(f.link(nil), nil)
	wantError(t, err, "destination refused")
	wantError(t, f.wantRefusal(alice, refusal.ServerUnavailable).Cause, "destination refused")
	if outcome, err := f.Revoke(t.Context(), f.view, "notes", credential.SharedID); err != nil || !strings.Contains(outcome.Problem, "destination refused") {
		t.Errorf("got %+v, %v", outcome, err)
	}
}

func TestTheMetadataDocumentIsPreferredWhereItCanBeFetched(t *testing.T) {
	f := setUp(t, shared)
	f.provider.Set(func(s *oauthtest.Settings) { s.Metadata.ClientIDMetadataDocumentSupported = true })
	f.login(nil, "team")
	if client := f.wantRequests("/authorize", 1)[0].Get("client_id"); client != "https://gate.example.com/connect/client.json" {
		t.Errorf("client %q", client)
	}
	f.wantRequests("/register", 0)

	f.view.Settings.AdminURL = "http://127.0.0.1:8080"
	f.login(nil, "team")
	f.wantRequests("/register", 1)

	f.provider.Set(func(s *oauthtest.Settings) { s.Metadata.RegistrationEndpoint = "" })
	_, err := f.begin(f.link(nil), nil)
	wantError(t, err, "http://127.0.0.1:8080/connect/callback, and set auth.client_id")
}

func TestARegistrationIsSharedUntilItIsForgotten(t *testing.T) {
	f := setUp(t, perUser)
	f.provider.Set(func(s *oauthtest.Settings) {
		s.Metadata.TokenEndpointAuthMethodsSupported = []string{"client_secret_post"}
	})
	f.login(alice, "alice")
	f.login(bob, "bob")
	f.wantRequests("/register", 1)

	f.provider.Set(func(s *oauthtest.Settings) { clear(s.Secrets) })
	f.clock.Advance(oauthtest.Life)
	f.login(alice, "alice")
	f.wantAccount(alice, "alice")
	f.wantRequests("/register", 2)
}

// migrate serves a URL whose authorization server changes when the returned function is called.
func (f fixture) migrate() (next *oauthtest.Provider, move func()) {
	next = oauthtest.Start(f.t, f.clock.Now)
	var current atomic.Pointer[oauthtest.Provider]
	current.Store(f.provider)
	f.server.URL = f.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		current.Load().Protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
	}))
	return next, func() { current.Store(next) }
}

func TestANewAuthorizationServerGetsANewRegistration(t *testing.T) {
	f := setUp(t, perUser)
	next, move := f.migrate()
	f.login(alice, "alice")
	move()
	f.provider = next
	f.login(bob, "bob")
	f.wantRequests("/register", 1)
	f.wantAccount(bob, "")
}

func TestStepUpAddsToTheScopes(t *testing.T) {
	f := setUp(t, perUser)
	f.login(alice, "alice")
	for _, scope := range []string{"read", "write"} {
		f.provider.Set(func(s *oauthtest.Settings) { s.Required = []string{scope} })
		f.login(alice, "alice")
		f.wantAccount(alice, "alice")
	}
	if scope := f.wantRequests("/authorize", 3)[2].Get("scope"); scope != "read write" {
		t.Errorf("asked for %q", scope)
	}
}

func TestAnInvalidScopeIsNotAskedForAgain(t *testing.T) {
	f := setUp(t, perUser)
	f.login(alice, "alice")
	f.provider.Set(func(s *oauthtest.Settings) { s.Required = []string{"unknown"} })
	token := f.link(alice)
	response := f.approve(token, alice)
	response.Set("error", "invalid_scope")
	wantError(t, f.finish(response), "invalid_scope")
	f.provider.Set(func(s *oauthtest.Settings) { s.Required = []string{"read"} })
	f.login(alice, "alice")
	if scope := f.wantRequests("/authorize", 3)[2].Get("scope"); scope != "read" {
		t.Errorf("asked for %q", scope)
	}
}

func TestAServerCannotRaiseTheOperatorsScopes(t *testing.T) {
	f := setUp(t, config.Auth{Type: config.AuthAuthorizationCode, Scopes: []string{"read"}})
	f.provider.Set(func(s *oauthtest.Settings) { s.Metadata.ScopesSupported = []string{"offline_access"} })
	f.login(nil, "team")
	f.provider.Set(func(s *oauthtest.Settings) { s.Required = []string{"admin"} })
	f.wantAdvice(alice, "auth.scopes")
	f.wantStatus("admin", "add the scopes to auth.scopes, and run mcpgate apply")
	f.login(nil, "team")
	if scope := f.wantRequests("/authorize", 2)[1].Get("scope"); scope != "read offline_access" {
		t.Errorf("asked for %q", scope)
	}
}
