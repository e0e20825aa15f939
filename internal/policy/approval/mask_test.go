package approval

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/secret"
	"mcpgate/internal/test/assert"
)

func TestAMaskShowsALengthAndAKeyedDigest(t *testing.T) {
	each(t, func(ap approvalStore) {
		marker := func(ap approvalStore, call Call) string {
			got := ap.get(ap.ask(call))
			arguments, _ := wire.ParseObject(got.Arguments)
			assert.Strings(ap, got.Markers, arguments.Text("secret"))
			assert.Equal(ap, got.Imitation, false)
			return arguments.Text("secret")
		}
		first := marker(ap, refund(`{"secret":"prod/db"}`))
		assert.Equal(ap, regexp.MustCompile(`^\[REDACTED 7 bytes #[0-9a-f]{12}\]$`).MatchString(first), true, first)
		assert.Equal(ap, marker(ap.instance(), refund(`{"secret":"prod\/db","n":1}`)), first, "on another instance")

		elsewhere, otherTenant := ap.instance(), refund(`{"secret":"prod/db"}`)
		elsewhere.Box, otherTenant.Caller.Tenant, otherTenant.Caller.Agent = boxOf("another deployment's key"), "solo", "self"
		for _, other := range []string{marker(ap, refund(`{"secret":"test/db"}`)), marker(ap, otherTenant), marker(elsewhere, refund(`{"secret":"prod/db","n":2}`))} {
			assert.NotContains(ap, other, first)
		}

		for _, forgery := range []string{first, strings.Replace(first, "[R", `\u005br`, 1)} {
			forged := ap.get(ap.ask(refund(`{"secret":"` + forgery + `"}`)))
			if !forged.Imitation || forged.Markers != nil || forged.Masked != nil {
				ap.Errorf("a forged marker gives %+v", forged)
			}
		}
	})
}

func TestWithoutTheKeyNothingIsMaskedWeakly(t *testing.T) {
	each(t, func(ap approvalStore) {
		down := errors.New("the vault is down")
		ap.Box = secret.NewBox(func(context.Context) ([]byte, error) { return nil, down })
		ap.ask(refund(`{"order":"A"}`))
		if _, err := ap.find(refund(`{"secret":"prod/db"}`)); !errors.Is(err, down) || ap.announced.Load() != 1 {
			ap.Errorf("got %v", err)
		}
	})
}

func TestAnAnnouncementIsMaskedAsARecordIs(t *testing.T) {
	each(t, func(ap approvalStore) {
		var announced *Request
		ap.Announce = func(_ context.Context, r *Request) { announced = r }
		call := refund(`{"password":"two words","secret":"a upstream-credential"}`)
		call.NotSecret, call.Secrets = []string{"secret"}, redact.NewSecrets("upstream-credential")
		shown := ap.get(ap.ask(call))
		assert.Equal(ap, string(shown.Arguments), `{"password":"two words","secret":"a [REDACTED]"}`)
		assert.Strings(ap, shown.Markers, redact.Marker)
		assert.Equal(ap, string(announced.Arguments), `{"password":"[REDACTED]","secret":"a [REDACTED]"}`)
		assert.Contains(ap, slackText(announced), "Something here is masked")
	})
}

func TestAURIIsShownWholeOrRefused(t *testing.T) {
	each(t, func(ap approvalStore) {
		call := refund(`{}`)
		call.Tool = "repo://a?token=abc;drop"
		got := ap.get(ap.ask(call))
		assert.Equal(ap, got.Name, "repo://a?token="+strings.Join(got.Markers, "")+";drop")
		call.Tool = "repo://" + strings.Repeat("a", maxToolName)
		ap.refused(call, refusal.TooLarge, "URI")
	})
}
