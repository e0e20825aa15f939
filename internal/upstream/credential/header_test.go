package credential_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/test/assert"
)

func withStaticKey(t testing.TB) serverSource {
	src := setUp(t, config.Auth{})
	src.server.Headers = map[string]string{"Authorization": "Bearer ${secret:notes}", "X-Team": "platform"}
	src.server.URL = src.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer the-right-key" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, r.Header.Get("X-Team"))
	}))
	return src
}

func TestAMissingSecretIsToldToOperatorsOnly(t *testing.T) {
	src := withStaticKey(t)
	if refused := src.wantRefusal(alice, refusal.ServerUnavailable); strings.Contains(refused.Message, "secret") {
		t.Errorf("the caller was told %q", refused.Message)
	}
	src.wantStatus("not set", "mcpgate secrets set notes")
}

func TestLineBreaksInASecret(t *testing.T) {
	src := withStaticKey(t)
	src.setSecret("notes", "the-right-key\r\n")
	src.wantAccount(alice, "platform")
	src.setSecret("notes", "the-right-key\r\nX-Team: other")
	if cause := src.instance().wantRefusal(alice, refusal.ServerUnavailable).Cause.Error(); strings.Contains(cause, "the-right-key") {
		t.Errorf("the error quotes the secret: %s", cause)
	}
	src.wantStatus("line break", "mcpgate secrets set notes")
}

func TestARotatedSecretIsUsedAfterA401AndBothAreRedacted(t *testing.T) {
	src := withStaticKey(t)
	src.setSecret("notes", "the-former-key")
	c, err := src.For(t.Context(), src.view, src.server, alice)
	assert.NoError(src, err)
	src.setSecret("notes", "the-right-key")
	_, err = src.send(c)
	assert.NoError(src, err)
	if text := c.Secrets().Text("the-former-key the-right-key platform"); strings.Contains(text, "-key") || !strings.Contains(text, "platform") {
		t.Errorf("redacted to %q", text)
	}
	src.wantStatus("", "")
}

func TestARejectedSecretShowsInStatusUntilItIsReplaced(t *testing.T) {
	src := withStaticKey(t)
	src.setSecret("notes", "a-revoked-key")
	for range 5 {
		_, err := src.call(alice)
		wantError(t, err, "401")
		src.Clock.Advance(time.Second)
	}
	if src.StateTable.Writes() != 1 {
		t.Errorf("%d writes", src.StateTable.Writes())
	}
	src.wantStatus("rejects", "mcpgate secrets set notes")
	src.setSecret("notes", "the-right-key")
	src.wantStatus("", "")
}

func TestAServerThatWantsACredentialSaysSoInStatus(t *testing.T) {
	src := setUp(t, config.Auth{})
	_, err := src.call(nil)
	wantError(t, err, "401")
	src.wantStatus("has none", "mcpgate servers update "+src.server.ID+" --header 'Authorization: Bearer ${secret:NAME}'")
}

func BenchmarkWarm(b *testing.B) {
	static, oauth := withStaticKey(b), setUp(b, perUser)
	static.setSecret("notes", "the-right-key")
	oauth.login(alice, "alice")
	for name, src := range map[string]serverSource{"header": static, "oauth": oauth} {
		b.Run(name, func(b *testing.B) {
			request := &http.Request{Header: http.Header{}}
			b.ReportAllocs()
			for b.Loop() {
				c, err := src.For(b.Context(), src.view, src.server, alice)
				if err != nil || c.Sign(request, nil) != nil || c.Secrets() == nil {
					b.Fatal(err)
				}
			}
		})
	}
}
