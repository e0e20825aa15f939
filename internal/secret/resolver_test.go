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

type fixture struct {
	*secret.Resolver
	t     *testing.T
	clock *storetest.Clock
	table *storetest.Watched
}

func newFixture(t *testing.T) fixture {
	clock := storetest.NewClock()
	table := storetest.Watch(storetest.SQLite(t, clock.Now).Config)
	return fixture{&secret.Resolver{Vault: secret.NewLocal(table, newBox(material)), Now: clock.Now}, t, clock, table}
}

func (f fixture) set(value string) {
	f.t.Helper()
	assert.NoError(f.t, f.Vault.Set(f.t.Context(), "key", value))
}

func (f fixture) want(value string, wantErr error) {
	f.t.Helper()
	if got, _, err := f.Expand(f.t.Context(), "${secret:key}"); got != value || !errors.Is(err, wantErr) {
		f.t.Fatalf("got %q, %v; want %q, %v", got, err, value, wantErr)
	}
}

func TestExpandDropsWhatEditorsAddAndNamesTheSecrets(t *testing.T) {
	f := newFixture(t)
	f.set("\uFEFFstored\r\n")
	f.Getenv = func(string) (string, bool) { return "${secret:key}\n", true }
	f.Manager = func(context.Context, string) (string, error) { return "managed\n", nil }
	text, secrets, err := f.Expand(t.Context(), "Bearer ${secret:key} ${VAR} ${secretsmanager:team/key}")
	if err != nil || text != "Bearer stored ${secret:key} managed" || !slices.Equal(secrets, []string{"stored", "${secret:key}", "managed"}) {
		t.Errorf("got %q, %q, %v", text, secrets, err)
	}
}

func TestRotationShowsWithinAMinute(t *testing.T) {
	f := newFixture(t)
	f.set("old")
	f.want("old", nil)
	f.set("new")
	f.clock.Advance(59 * time.Second)
	f.want("old", nil)
	f.clock.Advance(time.Second)
	f.want("new", nil)
	f.set("newer")
	f.Forget()
	f.want("newer", nil)
}

func TestReloadReadsAtOnceButNotInAFlood(t *testing.T) {
	f := newFixture(t)
	f.set("old")
	f.want("old", nil)
	f.set("new")
	f.table.Reset()
	for range 10 {
		assert.NoError(t, f.Reload(t.Context(), "Bearer ${secret:key}"))
		f.want("new", nil)
	}
	if f.table.Reads() != 1 {
		t.Errorf("%d reads", f.table.Reads())
	}
}

func TestGraceCoversAnOutage(t *testing.T) {
	f := newFixture(t)
	f.set("value")
	f.want("value", nil)
	f.table.Fail(storetest.Down)
	f.clock.Advance(14 * time.Minute)
	if err := f.Reload(t.Context(), "${secret:key}"); !errors.Is(err, storetest.ErrDown) {
		t.Errorf("reload: %v", err)
	}
	f.want("value", nil)
	f.clock.Advance(time.Minute)
	f.want("", storetest.ErrDown)
}

func TestADeletedSecretGetsNoGraceAndANewOneWorksSoon(t *testing.T) {
	f := newFixture(t)
	f.set("value")
	f.want("value", nil)
	assert.NoError(t, f.Vault.Delete(t.Context(), "key"))
	f.clock.Advance(time.Minute)
	f.want("", secret.ErrNotFound)
	if err := f.Check(t.Context(), config.Reference{Kind: config.ReferenceSecret, Name: "key"}); err == nil || !strings.Contains(err.Error(), "mcpgate secrets set key") {
		t.Errorf("check: %v", err)
	}
	f.set("again")
	f.clock.Advance(time.Second)
	f.want("again", nil)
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
