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

// A serverSource is one instance's Source, with one server that answers with the account of its token.
type serverSource struct {
	*credential.Source
	*storetest.Base
	provider *oauthtest.Provider
	view     *config.View
	server   *config.Server
}

func setUp(t testing.TB, auth config.Auth) serverSource { return setUpOn(storetest.New(t), auth) }

func setUpOn(base *storetest.Base, auth config.Auth) serverSource {
	src := serverSource{Base: base, provider: oauthtest.Start(base, base.Clock.Now)}
	src.view = config.NewView(&config.Document{
		Settings: config.Settings{AdminURL: "https://gate.example.com/"},
		Servers:  []config.Server{{ID: "notes", URL: src.protect(src.provider), Network: config.NetworkPrivate, Auth: auth}},
	})
	src.server = src.view.Server("notes")
	src.Source = &credential.Source{Secrets: &secret.Resolver{Vault: secret.NewLocal(base.ConfigTable, newBox("first"))}}
	return src.instance()
}

func newBox(name string) *secret.Box {
	return secret.NewBox(func(context.Context) ([]byte, error) { return []byte(name + " key of the gateway"), nil })
}

// instance returns another instance of the same gateway.
func (src serverSource) instance() serverSource {
	resolver := &secret.Resolver{Vault: src.Secrets.Vault, Now: src.Clock.Now}
	src.Source = &credential.Source{Secrets: resolver, Box: newBox("first"), State: src.StateTable, Guard: &egress.Guard{}, Now: src.Clock.Now}
	return src
}

func (src serverSource) serve(handler http.Handler) string {
	server := httptest.NewServer(handler)
	src.Cleanup(server.Close)
	return server.URL + "/mcp"
}

func (src serverSource) protect(provider *oauthtest.Provider) string {
	return src.serve(provider.Protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Account")) })))
}

func (src serverSource) setSecret(name, value string) {
	src.Helper()
	assert.NoError(src, src.Secrets.Vault.Set(src.Context(), name, value))
}

// call makes one request as the upstream client does, and returns the reply.
func (src serverSource) call(caller *identity.Caller) (string, error) {
	c, err := src.For(src.Context(), src.view, src.server, caller)
	if err != nil {
		return "", err
	}
	return src.send(c)
}

func (src serverSource) send(c *credential.Credential) (string, error) {
	for renewed := false; ; renewed = true {
		request, _ := http.NewRequestWithContext(src.Context(), http.MethodPost, src.server.URL, strings.NewReader("{}"))
		if err := c.Sign(request, []byte("{}")); err != nil {
			return "", err
		}
		response, err := src.Guard.Client(true).Do(request)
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
			if again, err = c.Renew(src.Context(), response.StatusCode, response.Header); err != nil {
				return "", err
			}
		}
		if !again {
			return "", errors.New(response.Status)
		}
	}
}

func (src serverSource) wantAccount(caller *identity.Caller, want string) {
	src.Helper()
	if got, err := src.call(caller); got != want || err != nil {
		src.Fatalf("the server answered %q, %v (%v); want %q", got, err, errors.Unwrap(err), want)
	}
}

func (src serverSource) wantRefusal(caller *identity.Caller, code refusal.Code) refusal.Error {
	src.Helper()
	got, err := src.call(caller)
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok || refused.Code != code {
		src.Fatalf("got %q, %v; want %s", got, err, code)
	}
	return *refused
}

func (src serverSource) wantAdvice(caller *identity.Caller, part string) {
	src.Helper()
	if told := src.wantRefusal(caller, refusal.AuthorizationRequired).Message; !strings.Contains(told, part) {
		src.Fatalf("the caller was told %q; want %q", told, part)
	}
}

// wantStatus checks part of the problem and all of the remedy. Without a problem, all must be well.
func (src serverSource) wantStatus(problem, remedy string) {
	src.Helper()
	got := src.instance().Status(src.Context(), src.server)
	if got.OK != (problem == "") || !strings.Contains(got.Problem, problem) || got.Remedy != remedy {
		src.Fatalf("status %+v; want %q, %q", got, problem, remedy)
	}
}

func (src serverSource) wantRequests(kind string, want int) []url.Values {
	src.Helper()
	got := src.provider.Requests(kind)
	if len(got) != want {
		src.Fatalf("%d requests of %s, want %d", len(got), kind, want)
	}
	return got
}

func tokenOf(link string) string {
	_, token, _ := strings.Cut(link, "?link=")
	return token
}

// link returns a link for the caller, or with nil for an operator.
func (src serverSource) link(caller *identity.Caller) string {
	src.Helper()
	if caller != nil {
		return tokenOf(src.wantRefusal(caller, refusal.AuthorizationRequired).Link)
	}
	login, err := src.LoginLink(src.Context(), src.view, src.server, "olga")
	assert.NoError(src, err)
	return tokenOf(login.Link)
}

func (src serverSource) begin(token string, caller *identity.Caller) (string, error) {
	if caller == nil {
		caller = &identity.Caller{}
	}
	return src.Begin(src.Context(), src.view, token, *caller, browser)
}

// approve takes a link as far as the query of its callback.
func (src serverSource) approve(token string, caller *identity.Caller) url.Values {
	src.Helper()
	page, err := src.begin(token, caller)
	assert.NoError(src, err)
	response, err := src.Guard.Client(true).Get(page)
	assert.NoError(src, err)
	defer response.Body.Close()
	callback, err := response.Location()
	assert.NoError(src, err)
	return callback.Query()
}

func (src serverSource) finish(response url.Values) error {
	_, err := src.instance().Finish(src.Context(), src.view, response, browser)
	return err
}

func (src serverSource) login(caller *identity.Caller, account string) {
	src.Helper()
	src.provider.Set(func(s *oauthtest.Settings) { s.Account = account })
	assert.NoError(src, src.finish(src.approve(src.link(caller), caller)))
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v; want an error with %q", err, part)
	}
}
