package credential_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/credential"
	"mcpgate/internal/upstream/oauth/oauthtest"
)

var (
	alice = &identity.Caller{Tenant: "acme", Agent: "chat", Issuer: "https://login.example.com", Subject: "1", Person: "alice@example.com"}
	bob   = &identity.Caller{Tenant: "acme", Agent: "chat", Issuer: "https://login.example.com", Subject: "2", Person: "bob@example.com"}

	shared  = config.Auth{Type: config.AuthAuthorizationCode}
	perUser = config.Auth{Type: config.AuthAuthorizationCode, PerUser: true}
)

const browser = "the browser's cookie"

var emptyView = config.NewView(&config.Document{})

// A fixture is one instance of a gateway, with one server that answers with the account of its token.
type fixture struct {
	*credential.Source
	t        testing.TB
	clock    *storetest.Clock
	state    *storetest.Watched
	provider *oauthtest.Provider
	view     *config.View
	server   *config.Server
}

func setUp(t testing.TB, auth config.Auth) fixture {
	clock := storetest.NewClock()
	return setUpOn(t, storetest.SQLite(t, clock.Now), clock, auth)
}

func setUpOn(t testing.TB, tables store.Tables, clock *storetest.Clock, auth config.Auth) fixture {
	f := fixture{t: t, clock: clock, state: storetest.Watch(tables.State), provider: oauthtest.Start(t, clock.Now)}
	f.view = config.NewView(&config.Document{
		Settings: config.Settings{AdminURL: "https://gate.example.com/"},
		Servers:  []config.Server{{ID: "notes", URL: f.protect(f.provider), Network: config.NetworkPrivate, Auth: auth}},
	})
	f.server = f.view.Server("notes")
	f.Source = &credential.Source{Secrets: &secret.Resolver{Vault: secret.NewLocal(tables.Config, newBox("first"))}}
	return f.instance()
}

func newBox(name string) *secret.Box {
	return secret.NewBox(func(context.Context) ([]byte, error) { return []byte(name + " key of the gateway"), nil })
}

// instance returns another instance of the same gateway.
func (f fixture) instance() fixture {
	resolver := &secret.Resolver{Vault: f.Secrets.Vault, Now: f.clock.Now}
	f.Source = &credential.Source{Secrets: resolver, Box: newBox("first"), State: f.state, Guard: &egress.Guard{}, Now: f.clock.Now}
	return f
}

func (f fixture) serve(handler http.Handler) string {
	server := httptest.NewServer(handler)
	f.t.Cleanup(server.Close)
	return server.URL + "/mcp"
}

func (f fixture) protect(provider *oauthtest.Provider) string {
	return f.serve(provider.Protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Account")) })))
}

func (f fixture) setSecret(name, value string) {
	f.t.Helper()
	assert.NoError(f.t, f.Secrets.Vault.Set(f.t.Context(), name, value))
}

// call makes one request as the upstream client does, and returns the reply.
func (f fixture) call(caller *identity.Caller) (string, error) {
	c, err := f.For(f.t.Context(), f.view, f.server, caller)
	if err != nil {
		return "", err
	}
	return f.send(c)
}

func (f fixture) send(c *credential.Credential) (string, error) {
	for renewed := false; ; renewed = true {
		request, _ := http.NewRequestWithContext(f.t.Context(), http.MethodPost, f.server.URL, strings.NewReader("{}"))
		if err := c.Sign(request, []byte("{}")); err != nil {
			return "", err
		}
		response, err := f.Guard.Client(true).Do(request)
		if err != nil {
			return "", err
		}
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode == http.StatusOK {
			return string(body), err
		}
		again := false
		if !renewed {
			if again, err = c.Renew(f.t.Context(), response.StatusCode, response.Header); err != nil {
				return "", err
			}
		}
		if !again {
			return "", errors.New(response.Status)
		}
	}
}

func (f fixture) wantAccount(caller *identity.Caller, want string) {
	f.t.Helper()
	if got, err := f.call(caller); got != want || err != nil {
		f.t.Fatalf("the server answered %q, %v (%v); want %q", got, err, errors.Unwrap(err), want)
	}
}

func (f fixture) wantRefusal(caller *identity.Caller, code refusal.Code) refusal.Error {
	f.t.Helper()
	got, err := f.call(caller)
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok || refused.Code != code {
		f.t.Fatalf("got %q, %v; want %s", got, err, code)
	}
	return *refused
}

func (f fixture) wantAdvice(caller *identity.Caller, part string) {
	f.t.Helper()
	if told := f.wantRefusal(caller, refusal.AuthorizationRequired).Message; !strings.Contains(told, part) {
		f.t.Fatalf("the caller was told %q; want %q", told, part)
	}
}

// wantStatus checks part of the problem and all of the remedy. Without a problem, all must be well.
func (f fixture) wantStatus(problem, remedy string) {
	f.t.Helper()
	got := f.instance().Status(f.t.Context(), f.server)
	if got.OK != (problem == "") || !strings.Contains(got.Problem, problem) || got.Remedy != remedy {
		f.t.Fatalf("status %+v; want %q, %q", got, problem, remedy)
	}
}

func (f fixture) wantRequests(kind string, want int) []url.Values {
	f.t.Helper()
	got := f.provider.Requests(kind)
	if len(got) != want {
		f.t.Fatalf("%d requests of %s, want %d", len(got), kind, want)
	}
	return got
}

func tokenOf(link string) string {
	_, token, _ := strings.Cut(link, "?link=")
	return token
}

// link returns a link for the caller, or with nil for an operator.
func (f fixture) link(caller *identity.Caller) string {
	f.t.Helper()
	if caller != nil {
		return tokenOf(f.wantRefusal(caller, refusal.AuthorizationRequired).Link)
	}
	login, err := f.LoginLink(f.t.Context(), f.view, f.server, "olga")
	assert.NoError(f.t, err)
	return tokenOf(login.Link)
}

func (f fixture) begin(token string, caller *identity.Caller) (string, error) {
	if caller == nil {
		caller = &identity.Caller{}
	}
	return f.Begin(f.t.Context(), f.view, token, *caller, browser)
}

// approve takes a link as far as the query of its callback.
func (f fixture) approve(token string, caller *identity.Caller) url.Values {
	f.t.Helper()
	page, err := f.begin(token, caller)
	assert.NoError(f.t, err)
	response, err := f.Guard.Client(true).Get(page)
	assert.NoError(f.t, err)
	defer response.Body.Close()
	callback, err := response.Location()
	assert.NoError(f.t, err)
	return callback.Query()
}

func (f fixture) finish(response url.Values) error {
	_, err := f.instance().Finish(f.t.Context(), f.view, response, browser)
	return err
}

func (f fixture) login(caller *identity.Caller, account string) {
	f.t.Helper()
	f.provider.Set(func(s *oauthtest.Settings) { s.Account = account })
	assert.NoError(f.t, f.finish(f.approve(f.link(caller), caller)))
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v; want an error with %q", err, part)
	}
}
