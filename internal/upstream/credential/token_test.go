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
	storetest.Each(t, func(_ *testing.T, base *storetest.Base) {
		src := setUpOn(base, perUser)
		src.login(alice, "alice")
		src.wantRefusal(nil, refusal.AuthorizationRequired)
		src.login(nil, "team")
		src.login(bob, "bob")
		for range 2 {
			src.wantAccount(alice, "alice")
			src.wantAccount(bob, "bob")
			src.wantAccount(nil, "team")
			base.Clock.Advance(oauthtest.Life)
		}
		for _, stranger := range []identity.Caller{
			{Tenant: "other", Agent: alice.Agent, Issuer: alice.Issuer, Subject: alice.Subject},
			{Tenant: alice.Tenant, Agent: alice.Agent, Issuer: "https://other.example.com", Subject: alice.Subject},
			{Tenant: alice.Tenant, Agent: alice.Agent, Person: alice.Person},
		} {
			src.wantRefusal(&stranger, refusal.AuthorizationRequired)
		}
	})
}

func TestStoredTokensAreEncryptedToTheirOwner(t *testing.T) {
	src := setUp(t, perUser)
	src.login(alice, "alice")
	src.login(bob, "bob")
	items, err := src.StateTable.Query(t.Context(), tokenItems)
	assert.NoError(src, err)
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
		_, err := src.StateTable.Put(t.Context(), item, store.Always)
		assert.NoError(src, err)
	}
	src.instance().wantRefusal(alice, refusal.AuthorizationRequired)
	src.instance().wantRefusal(bob, refusal.AuthorizationRequired)
}

func TestATokenIsNotSentToAChangedURL(t *testing.T) {
	src := setUp(t, shared)
	src.login(nil, "team")
	src.wantAccount(alice, "team")
	src.server.URL = src.serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the new URL was called") }))
	src.wantRefusal(alice, refusal.AuthorizationRequired)
	src.wantStatus("has changed", loginCommand)
}

func TestANewEncryptionKeyAsksForANewLogin(t *testing.T) {
	src := setUp(t, shared)
	src.login(nil, "team")
	src.Box = newBox("second")
	src.wantAdvice(alice, "present key")
}

func TestEveryTokenThatWasSentIsRedacted(t *testing.T) {
	src := setUp(t, shared)
	src.login(nil, "team")
	c, err := src.For(t.Context(), src.view, src.server, alice)
	assert.NoError(src, err)
	before, after := &http.Request{Header: http.Header{}}, &http.Request{Header: http.Header{}}
	assert.NoError(src, c.Sign(before, nil))
	src.provider.Withdraw(false)
	_, err = src.send(c)
	assert.NoError(src, errors.Join(err, c.Sign(after, nil)))
	first, second := before.Header.Get("Authorization"), after.Header.Get("Authorization")
	if text := c.Secrets().Text(first + " " + second); first == second || strings.Contains(text, "access-") {
		t.Errorf("%q and %q were redacted to %q", first, second, text)
	}
}

func TestRevocationReachesOtherInstancesAndTheAuthorizationServer(t *testing.T) {
	src := setUp(t, perUser)
	src.login(alice, "alice")
	tokens, err := src.Tokens(t.Context(), "notes")
	if err != nil || len(tokens) != 1 || tokens[0].Person != alice.Person || tokens[0].Tenant != "acme" || tokens[0].Issuer != src.provider.URL {
		t.Fatalf("listed %+v, %v", tokens, err)
	}
	src.login(bob, "bob")
	other := src.instance()
	src.wantAccount(alice, "alice")
	other.wantAccount(alice, "alice")

	outcome, err := src.Revoke(t.Context(), src.view, "notes", tokens[0].ID)
	if err != nil || !outcome.Upstream || src.provider.Live() != 1 {
		t.Fatalf("got %+v, %v, with %d refresh tokens left", outcome, err, src.provider.Live())
	}
	_, err = src.For(t.Context(), src.view, src.server, alice)
	wantError(t, err, "authorization_required")
	src.Clock.Advance(5 * time.Second)
	_, err = other.For(t.Context(), src.view, src.server, alice)
	wantError(t, err, "authorization_required")
	other.wantAccount(bob, "bob")
	if _, err := src.Revoke(t.Context(), src.view, "notes", tokens[0].ID); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("second revocation: %v", err)
	}
}

func TestTheTokensOfARemovedServerCanBeListedAndRevoked(t *testing.T) {
	src := setUp(t, shared)
	src.login(nil, "team")
	src.provider.Set(func(s *oauthtest.Settings) { clear(s.Secrets) })
	for server, want := range map[string]int{"": 1, "notes": 1, "note": 0} {
		if tokens, err := src.Tokens(t.Context(), server); len(tokens) != want || err != nil {
			t.Errorf("%q: listed %+v, %v", server, tokens, err)
		}
	}
	outcome, err := src.Revoke(t.Context(), emptyView, "notes", credential.SharedID)
	if err != nil || outcome.Upstream || !strings.Contains(outcome.Problem, "invalid_client") {
		t.Errorf("got %+v, %v", outcome, err)
	}
	if tokens, err := src.Tokens(t.Context(), ""); len(tokens) != 0 || err != nil {
		t.Errorf("listed %+v, %v", tokens, err)
	}
}
