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

func withStaticKey(t testing.TB) fixture {
	f := setUp(t, config.Auth{})
	f.server.Headers = map[string]string{"Authorization": "Bearer ${secret:notes}", "X-Team": "platform"}
	f.server.URL = f.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer the-right-key" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, r.Header.Get("X-Team"))
	}))
	return f
}

func TestAMissingSecretIsToldToOperatorsOnly(t *testing.T) {
	f := withStaticKey(t)
	if refused := f.wantRefusal(alice, refusal.ServerUnavailable); strings.Contains(refused.Message, "secret") {
		t.Errorf("the caller was told %q", refused.Message)
	}
	f.wantStatus("not set", "mcpgate secrets set notes")
}

func TestLineBreaksInASecret(t *testing.T) {
	f := withStaticKey(t)
	f.setSecret("notes", "the-right-key\r\n")
	f.wantAccount(alice, "platform")
	f.setSecret("notes", "the-right-key\r\nX-Team: other")
	if cause := f.instance().wantRefusal(alice, refusal.ServerUnavailable).Cause.Error(); strings.Contains(cause, "the-right-key") {
		t.Errorf("the error quotes the secret: %s", cause)
	}
	f.wantStatus("line break", "mcpgate secrets set notes")
}

func TestARotatedSecretIsUsedAfterA401AndBothAreRedacted(t *testing.T) {
	f := withStaticKey(t)
	f.setSecret("notes", "the-former-key")
	c, err := f.For(t.Context(), f.view, f.server, alice)
	assert.NoError(f.t, err)
	f.setSecret("notes", "the-right-key")
	_, err = f.send(c)
	assert.NoError(f.t, err)
	if text := c.Secrets().Text("the-former-key the-right-key platform"); strings.Contains(text, "-key") || !strings.Contains(text, "platform") {
		t.Errorf("redacted to %q", text)
	}
	f.wantStatus("", "")
}

func TestARejectedSecretShowsInStatusUntilItIsReplaced(t *testing.T) {
	f := withStaticKey(t)
	f.setSecret("notes", "a-revoked-key")
	for range 5 {
		_, err := f.call(alice)
		wantError(t, err, "401")
		f.clock.Advance(time.Second)
	}
	if f.state.Writes() != 1 {
		t.Errorf("%d writes", f.state.Writes())
	}
	f.wantStatus("rejects", "mcpgate secrets set notes")
	f.setSecret("notes", "the-right-key")
	f.wantStatus("", "")
}

func TestAServerThatWantsACredentialSaysSoInStatus(t *testing.T) {
	f := setUp(t, config.Auth{})
	_, err := f.call(nil)
	wantError(t, err, "401")
	f.wantStatus("has none", "add headers or auth to its entry, and run mcpgate apply")
}

func BenchmarkWarm(b *testing.B) {
	static, oauth := withStaticKey(b), setUp(b, perUser)
	static.setSecret("notes", "the-right-key")
	oauth.login(alice, "alice")
	for name, f := range map[string]fixture{"header": static, "oauth": oauth} {
		b.Run(name, func(b *testing.B) {
			request := &http.Request{Header: http.Header{}}
			b.ReportAllocs()
			for b.Loop() {
				c, err := f.For(b.Context(), f.view, f.server, alice)
				if err != nil || c.Sign(request, nil) != nil || c.Secrets() == nil {
					b.Fatal(err)
				}
			}
		})
	}
}
