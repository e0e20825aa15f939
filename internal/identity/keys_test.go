package identity_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

func TestKeysOpenOnlyTheirOwnDoor(t *testing.T) {
	au := newAuthenticator(t)
	key, agentSecret := au.create(ci)
	_, operatorSecret := au.create(ops)

	caller, err := au.caller(agentSecret)
	want := identity.Caller{Tenant: "acme", Agent: "ci", Person: "ops", Key: key.ID, Scopes: []string{"read", "write"}, Skills: []string{"triage"}, ReadOnly: true}
	if diff := cmp.Diff(want, caller); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if got, err := au.operator(operatorSecret); !sameOperator(got, identity.Operator{Name: "ops", Entry: "ops", Role: config.RoleOperator, Tenant: "acme"}) {
		t.Error(got, err)
	}
	au.expectOperator(agentSecret, "does not open the admin API")
	au.expectCaller(operatorSecret, "does not open the MCP endpoints")
	au.expectCaller(adminToken, "not known")
	au.expectCaller("", "No credential")
	au.expectOperator("", "No credential")
}

func TestKeysAreRecognizableAndNeverStored(t *testing.T) {
	au := newAuthenticator(t)
	for prefix, holder := range map[string]identity.Holder{"mcpg_": ci, "mcpgo_": ops} {
		_, secret := au.create(holder)
		if !strings.HasPrefix(secret, prefix) || redact.MaskText(secret) != redact.Marker {
			t.Errorf("%s is not recognizable", secret)
		}
		item, err := au.ConfigTable.Get(t.Context(), store.Key{Partition: "key", Sort: identity.HashKey(secret)})
		if err != nil || strings.Contains(string(item.Value), secret[len(prefix):]) {
			t.Errorf("stored %s, %v", item.Value, err)
		}
	}
}

func TestKeyLifeOnEachStore(t *testing.T) {
	storetest.Each(t, func(t *testing.T, b *storetest.Base) {
		au, clock := authenticatorOn(b), b.Clock
		old, oldSecret, err := au.keys.Create(t.Context(), ci, identity.KeyOptions{Note: "deploys", Expires: clock.Now().Add(24 * time.Hour)})
		assert.NoError(au, err)
		before, _ := au.caller(oldSecret)

		clock.Advance(time.Hour)
		next, nextSecret, err := au.keys.Rotate(t.Context(), old.ID, time.Minute, "admin")
		assert.NoError(au, err)
		if after, err := au.caller(nextSecret); after.ID() != before.ID() || next.Note != "deploys" || !next.Expires.Equal(clock.Now().Add(24*time.Hour)) {
			t.Error(after, next, err)
		}
		clock.Advance(time.Minute - time.Second)
		au.expectCaller(oldSecret, accepted)
		clock.Advance(time.Second)
		au.expectCaller(oldSecret, "is expired")
		if _, _, err := au.keys.Rotate(t.Context(), old.ID, time.Hour, "admin"); !errors.Is(err, identity.ErrInvalid) {
			t.Errorf("second rotation: %v", err)
		}

		_, err = au.keys.Revoke(t.Context(), next.ID, "admin")
		assert.NoError(au, err)
		au.expectCaller(nextSecret, "is revoked")
		listed, err := au.keys.List(t.Context())
		if len(listed) != 2 || listed[0].ReplacedBy != next.ID || listed[1].RevokedBy != "admin" {
			t.Error(listed, err)
		}
		if _, err := au.keys.Revoke(t.Context(), nextSecret, "admin"); !errors.Is(err, store.ErrNotFound) || strings.Contains(err.Error(), nextSecret) {
			t.Errorf("revoking by secret: %v", err)
		}
	})
}

func TestFailedRotationLeavesOnlyTheOldKey(t *testing.T) {
	au := newAuthenticator(t)
	key, secret := au.create(ci)
	au.ConfigTable.Fail(func(op storetest.Op, at store.Key) error {
		if op.Writes() && at.Sort == identity.HashKey(secret) {
			return errors.New("down")
		}
		return nil
	})
	_, _, err := au.keys.Rotate(t.Context(), key.ID, 0, "admin")
	if listed, _ := au.keys.List(t.Context()); err == nil || len(listed) != 1 {
		t.Error(listed, err)
	}
	au.expectCaller(secret, accepted)
}

func TestRevocationHoldsWithinFiveSeconds(t *testing.T) {
	au := newAuthenticator(t)
	key, secret := au.create(ci)
	au.ConfigTable.Reset()
	au.expectCaller(secret, accepted)
	au.expectCaller(secret, accepted)
	if au.ConfigTable.Reads() != 1 {
		t.Errorf("%d reads", au.ConfigTable.Reads())
	}
	_, err := au.keys.Revoke(t.Context(), key.ID, "admin")
	assert.NoError(au, err)
	au.Clock.Advance(cache.Fresh)
	au.expectCaller(secret, "is revoked")
}

func TestStoreDown(t *testing.T) {
	au := newAuthenticator(t)
	_, secret := au.create(ci)
	_, operatorSecret := au.create(ops)
	au.expectCaller(secret, accepted)
	au.expectOperator(operatorSecret, accepted)
	au.ConfigTable.Fail(storetest.Down)
	au.Clock.Advance(cache.Grace - time.Second)
	if _, stale, err := au.auth.Caller(t.Context(), au.view(), secret, endpoint); !stale || err != nil {
		t.Error(stale, err)
	}
	au.expectCaller("a-key-that-was-never-seen", unavailable)
	au.expectOperator(operatorSecret, unavailable)
	au.expectOperator(adminToken, unavailable)
	au.Clock.Advance(time.Second)
	au.expectCaller(secret, unavailable)
}

func TestUnknownKeysAreNotRemembered(t *testing.T) {
	au := newAuthenticator(t)
	_, secret := au.create(ci)
	au.expectCaller(secret, accepted)
	for i := range 500 {
		au.expectCaller(fmt.Sprint("mcpg_unknown_", i), "not known")
	}
	au.ConfigTable.Reset()
	au.expectCaller(secret, accepted)
	if au.ConfigTable.Reads() != 0 || au.auth.RememberedKeys() != 1 {
		t.Errorf("%d reads, %d keys remembered", au.ConfigTable.Reads(), au.auth.RememberedKeys())
	}
}

func TestKeyIsBoundToItsHolder(t *testing.T) {
	au := newAuthenticator(t)
	_, moved := au.create(ci)
	_, removed := au.create(bot)
	_, kept := au.create(ops)
	agents := au.doc.Agents
	au.doc.Agents = []config.Agent{{ID: "ci", Tenant: "globex"}}
	au.expectCaller(moved, "moved to another tenant")
	au.expectCaller(removed, "was removed")

	if revoked, err := au.keys.In(au.view()).RevokeOrphans(t.Context(), 0, "admin"); len(revoked) != 2 {
		t.Error(revoked, err)
	}
	au.auth.Forget()
	au.doc.Agents = agents
	au.expectCaller(removed, "is revoked")
	au.expectOperator(kept, accepted)
}

func fileKey(holder identity.Holder, secret string) identity.FileKey {
	return identity.FileKey{Holder: holder, Hash: identity.HashKey(secret)}
}

func (au *authenticator) apply(keys ...identity.FileKey) identity.Imported {
	au.Helper()
	imported, err := au.keys.In(au.view()).PlanImport(au.Context(), au.view(), keys, "admin")
	assert.NoError(au, err)
	au.fileKeys = imported.Named()
	au.auth.Forget()
	return imported
}

func TestKeysFromTheFile(t *testing.T) {
	const first, second = "any string that is long enough", "another string that is long enough"
	au := newAuthenticator(t)
	_, created := au.create(ci)
	au.apply(fileKey(ci, first+"\n"))
	au.expectCaller(first, accepted)
	if au.apply(fileKey(ci, first)).Changed() {
		t.Error("the same file changed keys")
	}

	au.apply(fileKey(ci, second))
	au.expectCaller(first, "not known")
	moved := au.apply(fileKey(bot, second))
	if caller, err := au.caller(second); caller.Agent != "bot" {
		t.Error(caller, err)
	}

	_, err := au.keys.In(au.view()).Revoke(t.Context(), moved.Added[0].ID, "admin")
	assert.NoError(au, err)
	au.apply()
	if again := au.apply(fileKey(ci, second)); len(again.Dead) != 1 || again.Changed() {
		t.Errorf("a revoked key came back: %+v", again)
	}
	au.expectCaller(second, "is revoked")
	au.expectCaller(created, accepted)
}

func TestBadImportsChangeNothing(t *testing.T) {
	const secret = "any string that is long enough"
	au := newAuthenticator(t)
	_, created := au.create(ci)
	au.apply(fileKey(ci, secret))
	au.ConfigTable.Reset()
	for name, keys := range map[string][]identity.FileKey{
		"two holders":             {fileKey(ci, secret), fileKey(bot, secret)},
		"another's created key":   {fileKey(bot, created)},
		"an agent's, to operator": {fileKey(ops, secret)},
		"the admin token":         {fileKey(ci, adminToken)},
		"not a hash":              {{Holder: ci, Hash: secret}},
	} {
		if _, err := au.keys.In(au.view()).PlanImport(t.Context(), au.view(), keys, "admin"); !errors.Is(err, identity.ErrInvalid) || au.ConfigTable.Writes() > 0 {
			t.Errorf("%s: %v, %d writes", name, err, au.ConfigTable.Writes())
		}
	}
}

func TestCheckKey(t *testing.T) {
	for secret, ok := range map[string]bool{
		"sixteen-letters!\n": true, "short           ": false, "a line\nand another line": false,
		"eyJhbGciOiJub25lIn0.e30.x": false, strings.Repeat("k", 2000): false,
	} {
		if err := identity.CheckKey(secret); (err == nil) != ok {
			t.Errorf("%.30q: %v", secret, err)
		}
	}
}

func TestAdminToken(t *testing.T) {
	au := newAuthenticator(t)
	if got, err := au.operator(adminToken); got != (identity.Operator{Name: "admin", Role: config.RoleAdmin}) {
		t.Error(got, err)
	}
	au.expectOperator(adminToken+"x", "neither")

	rotated, err := au.keys.RotateAdminToken(t.Context(), "admin")
	assert.NoError(au, err)
	au.Clock.Advance(cache.Fresh)
	au.expectOperator(adminToken, "neither")
	au.expectOperator(rotated, accepted)

	assert.NoError(au, au.keys.DisableAdminToken(t.Context(), "ops"))
	au.Clock.Advance(cache.Fresh)
	au.expectOperator(rotated, "neither")
	au.expectOperator(adminToken, "neither")
	if state, err := au.keys.AdminTokenState(t.Context()); !state.Off || state.By != "ops" {
		t.Error(state, err)
	}

	assert.NoError(au, au.keys.ResetAdminToken(t.Context()))
	au.Clock.Advance(cache.Fresh)
	au.expectOperator(adminToken, accepted)
}

func TestBearer(t *testing.T) {
	for header, want := range map[string]string{"Bearer k": "k", " bearer  k ": "k", "Basic k": "", "k": "", "Bearer": ""} {
		if got := identity.Bearer(header); got != want {
			t.Errorf("%q gave %q", header, got)
		}
	}
}

func BenchmarkCaller(b *testing.B) {
	au := newAuthenticator(b)
	_, secret := au.create(ci)
	view := au.view()
	for name, bearer := range map[string]string{"key": secret, "token": au.issuer.Token(endpoint, nil)} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, _, err := au.auth.Caller(b.Context(), view, bearer, endpoint); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestManyKeysAreWrittenSeveralAtATime(t *testing.T) {
	const keys, atOnce = 40, 8
	au := newAuthenticator(t)
	var wanted []identity.FileKey
	for n := range keys {
		wanted = append(wanted, fileKey(ci, fmt.Sprint("a string that is long enough ", n)))
	}
	au.apply(wanted...)

	// The first writes wait for each other, and then fail.
	var begun atomic.Int32
	together := make(chan struct{})
	au.ConfigTable.Fail(func(op storetest.Op, _ store.Key) error {
		if !op.Writes() {
			return nil
		}
		if begun.Add(1) == atOnce {
			close(together)
		}
		select {
		case <-together:
		case <-time.After(10 * time.Second):
			t.Error("a write waited alone")
		}
		return storetest.ErrDown
	})
	if err := au.keys.In(au.view()).Mirror(t.Context()); !errors.Is(err, storetest.ErrDown) || begun.Load() > atOnce+1 {
		t.Errorf("got %v after %d writes", err, begun.Load())
	}

	au.ConfigTable.Fail(nil)
	assert.NoError(t, au.keys.In(au.view()).Mirror(t.Context()))
	assert.Equal(t, len(assert.OK(au.keys.List(t.Context()))(t)), keys, "stored keys")
}
