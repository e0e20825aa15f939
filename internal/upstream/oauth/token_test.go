package oauth_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/upstream/oauth"
)

func answering(t *testing.T, status int, body string) (oauth.Authority, *http.Client) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	client := oauth.Client{ID: "gate", Secret: "hidden-secret", Method: oauth.MethodPost}
	return oauth.Authority{Issuer: "https://login.example.com", TokenURL: server.URL, Client: client}, server.Client()
}

func TestTokenReplies(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{200, `{"access_token":"a","refresh_token":"r","expires_in":60,"scope":"x y"}`, "{a r [x y] 2026-01-01 00:01"},
		{200, `{"access_token":"a","expires_in":"60","scope":["x"]}`, "{a hidden-refresh [x] 2026-01-01 00:01"},
		{200, `{"access_token":"a","scope":"x,y, z"}`, "[x y z]"},
		{200, `{"access_token":"a","expires_in":null,"scope":null,"refresh_token":null}`, "{a hidden-refresh [] 0001"},
		{200, `{"access_token":"a","expires_in":1e30}`, "2035-12"},
		{200, `{"access_token":"a\r\nX-Other: 1"}`, "no usable access token"},
		{200, `{"access_token":"a","token_type":"DPoP"}`, "only bearer tokens"},
		{200, `<html>`, "no usable access token"},
		{200, `{"access_token":"a"}` + strings.Repeat(" ", 1<<20), "no usable access token"},
		{200, `{"error":"bad_refresh_token"}`, "grant refused"},
		{400, `{"error":"invalid_grant","error_description":"hidden-refresh\u001b[2J of hidden-secret"}`, "grant refused"},
		{401, ``, "client refused"},
		{502, `{"error":"invalid_grant"}`, "error: "},
	} {
		authority, client := answering(t, c.status, c.body)
		token, err := authority.Refresh(t.Context(), client, now, "hidden-refresh", nil)
		got := fmt.Sprint(token)
		switch {
		case oauth.GrantRefused(err):
			got = "grant refused"
		case oauth.ClientRefused(err):
			got = "client refused"
		case err != nil:
			got = "error: " + err.Error()
		}
		if text := fmt.Sprint(err); !strings.Contains(got, c.want) || strings.Contains(text, "hidden") || strings.Contains(text, "\x1b") {
			t.Errorf("%d %.80s: got %q (%v), want %q", c.status, c.body, got, err, c.want)
		}
	}
}

func TestExchangeChecksTheIssuerFirst(t *testing.T) {
	authority, client := answering(t, http.StatusOK, `{"access_token":"a"}`)
	for _, c := range []struct {
		promised    bool
		query, want string
	}{
		{true, "code=c&iss=https://login.example.com", "<nil>"},
		{false, "code=c", "<nil>"},
		{true, "code=c", "as its issuer"},
		{false, "code=c&iss=", "as its issuer"},
		{false, "code=c&iss=https://login.example.com/", "as its issuer"},
		{true, "code=c&iss=https://login.example.com&iss=https://other.example.com", "as its issuer"},
		{true, "error=access_denied&iss=https://other.example.com", "as its issuer"},
		{false, "error=access_denied&code=c", "access_denied"},
		{false, "", "no code"},
	} {
		query, _ := url.ParseQuery(c.query)
		_, err := oauth.Attempt{Authority: authority, NeedsIssuer: c.promised}.Exchange(t.Context(), client, time.Now(), query)
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", c.query, err, c.want)
		}
	}
}

func TestAFailedRegistrationDoesNotQuoteItsReply(t *testing.T) {
	for status, body := range map[int]string{
		http.StatusCreated:    `{"client_secret":"hidden","client_id":1}`,
		http.StatusBadRequest: `{"error":"invalid_redirect_uri"}`,
	} {
		authority, client := answering(t, status, body)
		var found oauth.Discovery
		found.Server.RegistrationEndpoint = authority.TokenURL
		_, err := found.Register(t.Context(), client, "https://gate.example.com/connect/callback", nil)
		if text := fmt.Sprint(err); !strings.Contains(text, "set auth.client_id") || strings.Contains(text, "hidden") {
			t.Errorf("%d: %v", status, err)
		}
	}
}
