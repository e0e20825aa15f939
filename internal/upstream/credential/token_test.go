package credential_test

import (
	"bytes"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/credential"
	"mcpgate/internal/upstream/oauth/oauthtest"
)

var tokenItems = store.Range{Partition: "credential#token"}

func TestEachUserGetsOnlyTheirOwnToken(t *testing.T) {
	storetest.Each(t, func(t *testing.T, tables store.Tables, clock *storetest.Clock) {
		f := setUpOn(t, tables, clock, perUser)
		f.login(alice, "alice")
		f.wantRefusal(nil, refusal.AuthorizationRequired)
		f.login(nil, "team")
		f.login(bob, "bob")
		for range 2 {
			f.wantAccount(alice, "alice")
			f.wantAccount(bob, "bob")
			f.wantAccount(nil, "team")
			clock.Advance(oauthtest.Life)
		}
		for _, stranger := range []identity.Caller{
			{Tenant: "other", Agent: alice.Agent, Issuer: alice.Issuer, Subject: alice.Subject},
			{Tenant: alice.Tenant, Agent: alice.Agent, Issuer: "https://other.example.com", Subject: alice.Subject},
			{Tenant: alice.Tenant, Agent: alice.Agent, Person: alice.Person},
		} {
			f.wantRefusal(&stranger, refusal.AuthorizationRequired)
		}
	})
}

func TestStoredTokensAreEncryptedToTheirOwner(t *testing.T) {
	f := setUp(t, perUser)
	f.login(alice, "alice")
	f.login(bob, "bob")
	items, err := f.state.Query(t.Context(), tokenItems)
	assert.NoError(f.t, err)
	encrypted := func(item store.Item) []byte {
		_, rest, _ := bytes.Cut(item.Value, []byte(`"sealed":"`))
		value, _, _ := bytes.Cut(rest, []byte(`"`))
		return value
	}
	for i, item := range items {
		if bytes.Contains(item.Value, []byte("access-")) || bytes.Contains(item.Value, []byte("refresh-")) {
			t.Errorf("stored in the clear: %s", item.Value)
		}
		item.Value = bytes.Replace(item.Value, encrypted(item), encrypted(items[1-i]), 1)
		_, err := f.state.Put(t.Context(), item, store.Always)
		assert.NoError(f.t, err)
	}
	f.instance().wantRefusal(alice, refusal.AuthorizationRequired)
	f.instance().wantRefusal(bob, refusal.AuthorizationRequired)
}

func TestATokenIsNotSentToAChangedURL(t *testing.T) {
	f := setUp(t, shared)
	f.login(nil, "team")
	f.wantAccount(alice, "team")
	f.server.URL = f.serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the new URL was called") }))
	f.wantRefusal(alice, refusal.AuthorizationRequired)
	f.wantStatus("has changed", loginCommand)
}

func TestANewEncryptionKeyAsksForANewLogin(t *testing.T) {
	f := setUp(t, shared)
	f.login(nil, "team")
	f.Box = newBox("second")
	f.wantAdvice(alice, "present key")
}

func TestEveryTokenThatWasSentIsRedacted(t *testing.T) {
	f := setUp(t, shared)
	f.login(nil, "team")
	c, err := f.For(t.Context(), f.view, f.server, alice)
	assert.NoError(f.t, err)
	before, after := &http.Request{Header: http.Header{}}, &http.Request{Header: http.Header{}}
	assert.NoError(f.t, c.Sign(before, nil))
	f.provider.Withdraw(false)
	_, err = f.send(c)
	assert.NoError(f.t, errors.Join(err, c.Sign(after, nil)))
	first, second := before.Header.Get("Authorization"), after.Header.Get("Authorization")
	if text := c.Secrets().Text(first + " " + second); first == second || strings.Contains(text, "access-") {
		t.Errorf("%q and %q were redacted to %q", first, second, text)
	}
}

func TestRevocationReachesOtherInstancesAndTheAuthorizationServer(t *testing.T) {
	f := setUp(t, perUser)
	f.login(alice, "alice")
	tokens, err := f.Tokens(t.Context(), "notes")
	if err != nil || len(tokens) != 1 || tokens[0].Person != alice.Person || tokens[0].Tenant != "acme" || tokens[0].Issuer != f.provider.URL {
		t.Fatalf("listed %+v, %v", tokens, err)
	}
	f.login(bob, "bob")
	other := f.instance()
	f.wantAccount(alice, "alice")
	other.wantAccount(alice, "alice")

	outcome, err := f.Revoke(t.Context(), f.view, "notes", tokens[0].ID)
	if err != nil || !outcome.Upstream || f.provider.Live() != 1 {
		t.Fatalf("got %+v, %v, with %d refresh tokens left", outcome, err, f.provider.Live())
	}
	_, err = f.For(t.Context(), f.view, f.server, alice)
	wantError(t, err, "authorization_required")
	f.clock.Advance(5 * time.Second)
	_, err = other.For(t.Context(), f.view, f.server, alice)
	wantError(t, err, "authorization_required")
	other.wantAccount(bob, "bob")
	if _, err := f.Revoke(t.Context(), f.view, "notes", tokens[0].ID); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("second revocation: %v", err)
	}
}

func TestTheTokensOfARemovedServerCanBeListedAndRevoked(t *testing.T) {
	f := setUp(t, shared)
	f.login(nil, "team")
	f.provider.Set(func(s *oauthtest.Settings) { clear(s.Secrets) })
	for server, want := range map[string]int{"": 1, "notes": 1, "note": 0} {
		if tokens, err := f.Tokens(t.Context(), server); len(tokens) != want || err != nil {
			t.Errorf("%q: listed %+v, %v", server, tokens, err)
		}
	}
	outcome, err := f.Revoke(t.Context(), emptyView, "notes", credential.SharedID)
	if err != nil || outcome.Upstream || !strings.Contains(outcome.Problem, "invalid_client") {
		t.Errorf("got %+v, %v", outcome, err)
	}
	if tokens, err := f.Tokens(t.Context(), ""); len(tokens) != 0 || err != nil {
		t.Errorf("listed %+v, %v", tokens, err)
	}
}
