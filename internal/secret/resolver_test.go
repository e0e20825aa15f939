package secret_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/secret"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

func newResolver(t *testing.T) (*secret.Resolver, *storetest.Base) {
	base := storetest.New(t)
	return &secret.Resolver{Vault: secret.NewLocal(base.ConfigTable, newBox(material)), Now: base.Clock.Now}, base
}

func setKey(t *testing.T, r *secret.Resolver, value string) {
	t.Helper()
	assert.NoError(t, r.Vault.Set(t.Context(), "key", value))
}

func wantKey(t *testing.T, r *secret.Resolver, value string, wantErr error) {
	t.Helper()
	if got, _, err := r.Expand(t.Context(), "${secret:key}"); got != value || !errors.Is(err, wantErr) {
		t.Fatalf("got %q, %v; want %q, %v", got, err, value, wantErr)
	}
}

func TestExpandDropsWhatEditorsAddAndNamesTheSecrets(t *testing.T) {
	r, _ := newResolver(t)
	setKey(t, r, "\uFEFFstored\r\n")
	r.Getenv = func(string) (string, bool) { return "${secret:key}\n", true }
	r.Manager = func(context.Context, string) (string, error) { return "managed\n", nil }
	text, secrets, err := r.Expand(t.Context(), "Bearer ${secret:key} ${VAR} ${secretsmanager:team/key}")
	if err != nil || text != "Bearer stored ${secret:key} managed" || !slices.Equal(secrets, []string{"stored", "${secret:key}", "managed"}) {
		t.Errorf("got %q, %q, %v", text, secrets, err)
	}
}

func TestRotationShowsWithinAMinute(t *testing.T) {
	r, base := newResolver(t)
	setKey(t, r, "old")
	wantKey(t, r, "old", nil)
	setKey(t, r, "new")
	base.Clock.Advance(59 * time.Second)
	wantKey(t, r, "old", nil)
	base.Clock.Advance(time.Second)
	wantKey(t, r, "new", nil)
	setKey(t, r, "newer")
	r.Forget()
	wantKey(t, r, "newer", nil)
}

func TestReloadReadsAtOnceButNotInAFlood(t *testing.T) {
	r, base := newResolver(t)
	setKey(t, r, "old")
	wantKey(t, r, "old", nil)
	setKey(t, r, "new")
	base.ConfigTable.Reset()
	for range 10 {
		assert.NoError(t, r.Reload(t.Context(), "Bearer ${secret:key}"))
		wantKey(t, r, "new", nil)
	}
	if base.ConfigTable.Reads() != 1 {
		t.Errorf("%d reads", base.ConfigTable.Reads())
	}
}

func TestGraceCoversAnOutage(t *testing.T) {
	r, base := newResolver(t)
	setKey(t, r, "value")
	wantKey(t, r, "value", nil)
	base.ConfigTable.Fail(storetest.Down)
	base.Clock.Advance(14 * time.Minute)
	if err := r.Reload(t.Context(), "${secret:key}"); !errors.Is(err, storetest.ErrDown) {
		t.Errorf("reload: %v", err)
	}
	wantKey(t, r, "value", nil)
	base.Clock.Advance(time.Minute)
	wantKey(t, r, "", storetest.ErrDown)
}

func TestADeletedSecretGetsNoGraceAndANewOneWorksSoon(t *testing.T) {
	r, base := newResolver(t)
	setKey(t, r, "value")
	wantKey(t, r, "value", nil)
	assert.NoError(t, r.Vault.Delete(t.Context(), "key"))
	base.Clock.Advance(time.Minute)
	wantKey(t, r, "", secret.ErrNotFound)
	if err := r.Check(t.Context(), config.Reference{Kind: config.ReferenceSecret, Name: "key"}); err == nil || !strings.Contains(err.Error(), "mcpgate secrets set key") {
		t.Errorf("check: %v", err)
	}
	setKey(t, r, "again")
	base.Clock.Advance(time.Second)
	wantKey(t, r, "again", nil)
}

func TestNoReferenceReachesTheGatewaysOwnSecrets(t *testing.T) {
	const prefix = "arn:aws:secretsmanager:us-east-1:111122223333:secret:"
	for _, own := range []string{prefix + "gate/admin-AbCdEf", prefix + "gate/admin", "gate/admin"} {
		r := &secret.Resolver{
			Own:     []string{own},
			Getenv:  func(string) (string, bool) { return "value", true },
			Manager: func(context.Context, string) (string, error) { return "value", nil },
		}
		for text, allowed := range map[string]bool{
			"${secretsmanager:gate/admin}":                       false,
			"${secretsmanager:GATE/Admin}":                       false,
			"${secretsmanager:" + prefix + "gate/admin}":         false,
			"${secretsmanager:" + prefix + "gate/admin-AbCdEf}":  false,
			"${secretsmanager:" + prefix + "gate/admins-AbCdEf}": true,
			"${secretsmanager:gate/github}":                      true,
			"${AWS_SECRET_ACCESS_KEY}":                           false,
			"${mcpgate_admin_token}":                             false,
			"${GITHUB_TOKEN}":                                    true,
		} {
			refs, _ := config.References(text)
			_, _, err := r.Expand(t.Context(), text)
			if checked := r.Check(t.Context(), refs[0]); (err == nil) != allowed || (checked == nil) != allowed {
				t.Errorf("own %s, %s: expand %v, check %v", own, text, err, checked)
			}
		}
	}
}

func TestAReferenceWithoutItsStoreIsRefused(t *testing.T) {
	for text, want := range map[string]string{"${VAR}": "secrets set", "${secret:a}": "no such store", "${secretsmanager:a}": "no such store"} {
		if _, _, err := new(secret.Resolver).Expand(t.Context(), text); !errors.Is(err, secret.ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
