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
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/credential"
	"mcpgate/internal/upstream/oauth/oauthtest"
)

func (src serverSource) wantLogin(token string, state credential.LoginState, problem string) {
	src.Helper()
	id, _, _ := strings.Cut(token, ".")
	if got, err := src.Login(src.Context(), id); err != nil || got.State != state || !strings.Contains(got.Problem, problem) || got.Link != "" {
		src.Fatalf("got %+v, %v; want %s", got, err, state)
	}
}

func (src serverSource) wantDeadLink(token string) {
	src.Helper()
	if _, err := src.begin(token, alice); !errors.Is(err, credential.ErrLink) {
		src.Errorf("link %.40q: %v", token, err)
	}
}

func TestAnOperatorsLoginCanBeFollowedToItsEnd(t *testing.T) {
	src := setUp(t, shared)
	src.wantStatus("no operator", loginCommand)
	token := src.link(nil)
	src.wantLogin(token, credential.LoginPending, "")
	response := src.approve(token, nil)
	src.wantLogin(token, credential.LoginStarted, "")
	assert.NoError(src, src.finish(response))
	src.wantLogin(token, credential.LoginDone, "")
	src.wantAccount(bob, "alice")
	src.wantDeadLink(token)

	token = src.link(nil)
	src.Clock.Advance(10 * time.Minute)
	src.wantLogin(token, credential.LoginExpired, "")
	src.wantDeadLink(token)

	token = src.link(nil)
	src.provider.Set(func(s *oauthtest.Settings) { s.Account = "" })
	wantError(t, src.finish(src.approve(token, nil)), "access_denied")
	src.wantLogin(token, credential.LoginFailed, "access_denied")
	src.wantAccount(bob, "alice")
}

func TestOnlyTheCodeFlowTakesALogin(t *testing.T) {
	src := setUp(t, config.Auth{})
	if _, err := src.LoginLink(t.Context(), src.view, src.server, "olga"); !errors.Is(err, credential.ErrNoLogin) {
		t.Errorf("got %v", err)
	}
}

func TestALinkWorksOnceAndOnlyForItsPerson(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		src := setUpOn(base, perUser)
		token := src.link(alice)
		if _, err := src.begin(token, bob); !errors.Is(err, credential.ErrWrongPerson) {
			t.Errorf("bob: %v", err)
		}
		id, _, _ := strings.Cut(token, ".")
		for _, bad := range []string{"", ".", id, id + ".", token + "A", "\xff." + token, strings.Repeat("a", 4000)} {
			src.wantDeadLink(bad)
		}
		var tries sync.WaitGroup
		var begun atomic.Int32
		for range 8 {
			tries.Go(func() {
				if _, err := src.instance().begin(token, alice); err == nil {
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
	src := setUp(t, perUser)
	token := src.link(alice)
	for range 20 {
		src.Clock.Advance(time.Minute)
		if again := src.instance().link(alice); again != token {
			t.Fatal("got another link")
		}
	}
	if src.StateTable.Writes() != 1 {
		t.Errorf("%d writes", src.StateTable.Writes())
	}
	response := src.approve(token, alice)
	if src.link(alice) == token {
		t.Error("a used link was handed out")
	}
	assert.NoError(src, src.finish(response))
	src.wantAccount(alice, "alice")
}

// The fleet, ending a session, knows its owner only by id.
func TestALinkNamesThePersonWhoAskedForIt(t *testing.T) {
	src := setUp(t, perUser)
	unnamed := *alice
	unnamed.Person = ""
	src.link(&unnamed)
	token := src.link(alice)
	src.link(&unnamed)
	if link, err := src.OpenLink(t.Context(), src.view, token); err != nil || link.Caller.Person != alice.Person {
		t.Errorf("the link is for %+v; %v", link.Caller, err)
	}
}

func TestACallbackWorksOnceAndOnlyInItsBrowser(t *testing.T) {
	src := setUp(t, perUser)
	response := src.approve(src.link(alice), alice)
	for _, other := range []string{"", "another cookie"} {
		if _, err := src.Finish(t.Context(), src.view, response, other); !errors.Is(err, credential.ErrBrowser) {
			t.Errorf("browser %q: %v", other, err)
		}
	}
	assert.NoError(src, src.finish(response))
	if err := src.finish(response); !errors.Is(err, credential.ErrLink) {
		t.Errorf("second callback: %v", err)
	}
	src.wantRequests("authorization_code", 1)
}

func TestAChangeOfURLEndsLinksAndLogins(t *testing.T) {
	src := setUp(t, perUser)
	token, response := src.link(alice), src.approve(src.link(bob), bob)
	src.server.URL = src.protect(src.provider)
	src.wantDeadLink(token)
	wantError(t, src.finish(response), "changed during the login")
	src.wantRequests("authorization_code", 0)
}

func TestAServerWithoutPKCEIsRefused(t *testing.T) {
	src := setUp(t, shared)
	src.provider.Set(func(s *oauthtest.Settings) { s.Metadata.CodeChallengeMethodsSupported = []string{"plain"} })
	token := src.link(nil)
	_, err := src.begin(token, nil)
	wantError(t, err, "S256")
	src.wantLogin(token, credential.LoginFailed, "S256")
}

func TestAuthorizationUsesTheServersNetwork(t *testing.T) {
	src := setUp(t, shared)
	src.login(nil, "team")
	src.server.Network = config.NetworkPublic
	src.Clock.Advance(oauthtest.Life)
	_, err := src.begin(src.link(nil), nil)
	wantError(t, err, "destination refused")
	wantError(t, src.wantRefusal(alice, refusal.ServerUnavailable).Cause, "destination refused")
	if outcome, err := src.Revoke(t.Context(), src.view, "notes", credential.SharedID); err != nil || !strings.Contains(outcome.Problem, "destination refused") {
		t.Errorf("got %+v, %v", outcome, err)
	}
}

func TestTheMetadataDocumentIsPreferredWhereItCanBeFetched(t *testing.T) {
	src := setUp(t, shared)
	src.provider.Set(func(s *oauthtest.Settings) { s.Metadata.ClientIDMetadataDocumentSupported = true })
	src.login(nil, "team")
	if client := src.wantRequests("/authorize", 1)[0].Get("client_id"); client != "https://gate.example.com/connect/client.json" {
		t.Errorf("client %q", client)
	}
	src.wantRequests("/register", 0)

	src.view.Settings.AdminURL = "http://127.0.0.1:8080"
	src.login(nil, "team")
	src.wantRequests("/register", 1)

	src.provider.Set(func(s *oauthtest.Settings) { s.Metadata.RegistrationEndpoint = "" })
	_, err := src.begin(src.link(nil), nil)
	wantError(t, err, "http://127.0.0.1:8080/connect/callback, and set auth.client_id")
}

func TestARegistrationIsSharedUntilItIsForgotten(t *testing.T) {
	src := setUp(t, perUser)
	src.provider.Set(func(s *oauthtest.Settings) {
		s.Metadata.TokenEndpointAuthMethodsSupported = []string{"client_secret_post"}
	})
	src.login(alice, "alice")
	src.login(bob, "bob")
	src.wantRequests("/register", 1)

	src.provider.Set(func(s *oauthtest.Settings) { clear(s.Secrets) })
	src.Clock.Advance(oauthtest.Life)
	src.login(alice, "alice")
	src.wantAccount(alice, "alice")
	src.wantRequests("/register", 2)
}

// migrate serves a URL whose authorization server changes when the returned function is called.
func (src serverSource) migrate() (next *oauthtest.Provider, move func()) {
	next = oauthtest.Start(src, src.Clock.Now)
	var current atomic.Pointer[oauthtest.Provider]
	current.Store(src.provider)
	src.server.URL = src.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		current.Load().Protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
	}))
	return next, func() { current.Store(next) }
}

func TestANewAuthorizationServerGetsANewRegistration(t *testing.T) {
	src := setUp(t, perUser)
	next, move := src.migrate()
	src.login(alice, "alice")
	move()
	src.provider = next
	src.login(bob, "bob")
	src.wantRequests("/register", 1)
	src.wantAccount(bob, "")
}

func TestStepUpAddsToTheScopes(t *testing.T) {
	src := setUp(t, perUser)
	src.login(alice, "alice")
	for _, scope := range []string{"read", "write"} {
		src.provider.Set(func(s *oauthtest.Settings) { s.Required = []string{scope} })
		src.login(alice, "alice")
		src.wantAccount(alice, "alice")
	}
	if scope := src.wantRequests("/authorize", 3)[2].Get("scope"); scope != "read write" {
		t.Errorf("asked for %q", scope)
	}
}

func TestAnInvalidScopeIsNotAskedForAgain(t *testing.T) {
	src := setUp(t, perUser)
	src.login(alice, "alice")
	src.provider.Set(func(s *oauthtest.Settings) { s.Required = []string{"unknown"} })
	token := src.link(alice)
	response := src.approve(token, alice)
	response.Set("error", "invalid_scope")
	wantError(t, src.finish(response), "invalid_scope")
	src.provider.Set(func(s *oauthtest.Settings) { s.Required = []string{"read"} })
	src.login(alice, "alice")
	if scope := src.wantRequests("/authorize", 3)[2].Get("scope"); scope != "read" {
		t.Errorf("asked for %q", scope)
	}
}

func TestAServerCannotRaiseTheOperatorsScopes(t *testing.T) {
	src := setUp(t, config.Auth{Type: config.AuthAuthorizationCode, Scopes: []string{"read"}})
	src.provider.Set(func(s *oauthtest.Settings) { s.Metadata.ScopesSupported = []string{"offline_access"} })
	src.login(nil, "team")
	src.provider.Set(func(s *oauthtest.Settings) { s.Required = []string{"admin"} })
	src.wantAdvice(alice, "auth.scopes")
	src.wantStatus("admin", "add the scopes to auth.scopes, and run mcpgate apply")
	src.login(nil, "team")
	if scope := src.wantRequests("/authorize", 2)[1].Get("scope"); scope != "read offline_access" {
		t.Errorf("asked for %q", scope)
	}
}
