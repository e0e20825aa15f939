package identity_test

import (
	"errors"
	"fmt"
	"strings"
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
	f := newFixture(t)
	key, agentSecret := f.create(ci)
	_, operatorSecret := f.create(ops)

	caller, err := f.caller(agentSecret)
	want := identity.Caller{Tenant: "acme", Agent: "ci", Person: "ops", Key: key.ID, Scopes: []string{"read", "write"}, Skills: []string{"triage"}, ReadOnly: true}
	if diff := cmp.Diff(want, caller); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if got, err := f.operator(operatorSecret); got != (identity.Operator{Name: "ops", Entry: "ops", Role: config.RoleOperator, Tenant: "acme"}) {
		t.Error(got, err)
	}
	f.expectOperator(agentSecret, "does not open the admin API")
	f.expectCaller(operatorSecret, "does not open the MCP endpoints")
	f.expectCaller(adminToken, "not known")
	f.expectCaller("", "No credential")
	f.expectOperator("", "No credential")
}

func TestKeysAreRecognizableAndNeverStored(t *testing.T) {
	f := newFixture(t)
	for prefix, holder := range map[string]identity.Holder{"mcpg_": ci, "mcpgo_": ops} {
		_, secret := f.create(holder)
		if !strings.HasPrefix(secret, prefix) || redact.MaskText(secret) != redact.Marker {
			t.Errorf("%s is not recognizable", secret)
		}
		item, err := f.table.Get(t.Context(), store.Key{Partition: "key", Sort: identity.HashKey(secret)})
		if err != nil || strings.Contains(string(item.Value), secret[len(prefix):]) {
			t.Errorf("stored %s, %v", item.Value, err)
		}
	}
}

func TestKeyLifeOnEachStore(t *testing.T) {
	storetest.Each(t, func(t *testing.T, tables store.Tables, clock *storetest.Clock) {
		f := newFixture(t)
		f.keys.Table, f.keys.Now, f.auth.Now = tables.Config, clock.Now, clock.Now
		old, oldSecret, err := f.keys.Create(t.Context(), ci, identity.KeyOptions{Note: "deploys", Expires: clock.Now().Add(24 * time.Hour)})
		assert.NoError(f, err)
		before, _ := f.caller(oldSecret)

		clock.Advance(time.Hour)
		next, nextSecret, err := f.keys.Rotate(t.Context(), old.ID, time.Minute, "admin")
		assert.NoError(f, err)
		if after, err := f.caller(nextSecret); after.ID() != before.ID() || next.Note != "deploys" || !next.Expires.Equal(clock.Now().Add(24*time.Hour)) {
			t.Error(after, next, err)
		}
		clock.Advance(time.Minute - time.Second)
		f.expectCaller(oldSecret, accepted)
		clock.Advance(time.Second)
		f.expectCaller(oldSecret, "is expired")
		if _, _, err := f.keys.Rotate(t.Context(), old.ID, time.Hour, "admin"); !errors.Is(err, identity.ErrInvalid) {
			t.Errorf("second rotation: %v", err)
		}

		_, err = f.keys.Revoke(t.Context(), next.ID, "admin")
		assert.NoError(f, err)
		f.expectCaller(nextSecret, "is revoked")
		listed, err := f.keys.List(t.Context())
		if len(listed) != 2 || listed[0].ReplacedBy != next.ID || listed[1].RevokedBy != "admin" {
			t.Error(listed, err)
		}
		if _, err := f.keys.Revoke(t.Context(), nextSecret, "admin"); !errors.Is(err, store.ErrNotFound) || strings.Contains(err.Error(), nextSecret) {
			t.Errorf("revoking by secret: %v", err)
		}
	})
}

func TestFailedRotationLeavesOnlyTheOldKey(t *testing.T) {
	f := newFixture(t)
	key, secret := f.create(ci)
	f.table.Fail(func(op storetest.Op, at store.Key) error {
		if op.Writes() && at.Sort == identity.HashKey(secret) {
			return errors.New("down")
		}
		return nil
	})
	_, _, err := f.keys.Rotate(t.Context(), key.ID, 0, "admin")
	if listed, _ := f.keys.List(t.Context()); err == nil || len(listed) != 1 {
		t.Error(listed, err)
	}
	f.expectCaller(secret, accepted)
}

func TestRevocationHoldsWithinFiveSeconds(t *testing.T) {
	f := newFixture(t)
	key, secret := f.create(ci)
	f.table.Reset()
	f.expectCaller(secret, accepted)
	f.expectCaller(secret, accepted)
	if f.table.Reads() != 1 {
		t.Errorf("%d reads", f.table.Reads())
	}
	_, err := f.keys.Revoke(t.Context(), key.ID, "admin")
	assert.NoError(f, err)
	f.clock.Advance(cache.Fresh)
	f.expectCaller(secret, "is revoked")
}

func TestStoreDown(t *testing.T) {
	f := newFixture(t)
	_, secret := f.create(ci)
	_, operatorSecret := f.create(ops)
	f.expectCaller(secret, accepted)
	f.expectOperator(operatorSecret, accepted)
	f.table.Fail(storetest.Down)
	f.clock.Advance(cache.Grace - time.Second)
	if _, stale, err := f.auth.Caller(t.Context(), f.view(), secret, endpoint); !stale || err != nil {
		t.Error(stale, err)
	}
	f.expectCaller("a-key-that-was-never-seen", unavailable)
	f.expectOperator(operatorSecret, unavailable)
	f.expectOperator(adminToken, unavailable)
	f.clock.Advance(time.Second)
	f.expectCaller(secret, unavailable)
}

func TestUnknownKeysAreNotRemembered(t *testing.T) {
	f := newFixture(t)
	_, secret := f.create(ci)
	f.expectCaller(secret, accepted)
	for i := range 500 {
		f.expectCaller(fmt.Sprint("mcpg_unknown_", i), "not known")
	}
	f.table.Reset()
	f.expectCaller(secret, accepted)
	if f.table.Reads() != 0 || f.auth.RememberedKeys() != 1 {
		t.Errorf("%d reads, %d keys remembered", f.table.Reads(), f.auth.RememberedKeys())
	}
}

func TestKeyIsBoundToItsHolder(t *testing.T) {
	f := newFixture(t)
	_, moved := f.create(ci)
	_, removed := f.create(bot)
	_, kept := f.create(ops)
	agents := f.doc.Agents
	f.doc.Agents = []config.Agent{{ID: "ci", Tenant: "globex"}}
	f.expectCaller(moved, "moved to another tenant")
	f.expectCaller(removed, "was removed")

	if revoked, err := f.keys.RevokeOrphans(t.Context(), f.view(), "admin"); len(revoked) != 2 {
		t.Error(revoked, err)
	}
	f.auth.Forget()
	f.doc.Agents = agents
	f.expectCaller(removed, "is revoked")
	f.expectOperator(kept, accepted)
}

func fileKey(holder identity.Holder, secret string) identity.FileKey {
	return identity.FileKey{Holder: holder, Hash: identity.HashKey(secret)}
}

func (f *fixture) apply(keys ...identity.FileKey) identity.Imported {
	f.Helper()
	imported, err := f.keys.Import(f.Context(), keys, "admin")
	assert.NoError(f, err)
	f.auth.Forget()
	return imported
}

func TestKeysFromTheFile(t *testing.T) {
	const first, second = "any string that is long enough", "another string that is long enough"
	f := newFixture(t)
	_, created := f.create(ci)
	f.apply(fileKey(ci, first+"\n"))
	f.expectCaller(first, accepted)
	if f.apply(fileKey(ci, first)).Changed() {
		t.Error("the same file changed keys")
	}

	f.apply(fileKey(ci, second))
	f.expectCaller(first, "not known")
	moved := f.apply(fileKey(bot, second))
	if caller, err := f.caller(second); caller.Agent != "bot" {
		t.Error(caller, err)
	}

	_, err := f.keys.Revoke(t.Context(), moved.Added[0].ID, "admin")
	assert.NoError(f, err)
	f.apply()
	if again := f.apply(fileKey(ci, second)); len(again.Dead) != 1 || again.Changed() {
		t.Errorf("a revoked key came back: %+v", again)
	}
	f.expectCaller(second, "is revoked")
	f.expectCaller(created, accepted)
}

func TestBadImportsChangeNothing(t *testing.T) {
	const secret = "any string that is long enough"
	f := newFixture(t)
	_, created := f.create(ci)
	f.apply(fileKey(ci, secret))
	f.table.Reset()
	for name, keys := range map[string][]identity.FileKey{
		"two holders":             {fileKey(ci, secret), fileKey(bot, secret)},
		"another's created key":   {fileKey(bot, created)},
		"an agent's, to operator": {fileKey(ops, secret)},
		"the admin token":         {fileKey(ci, adminToken)},
		"not a hash":              {{Holder: ci, Hash: secret}},
	} {
		if _, err := f.keys.Import(t.Context(), keys, "admin"); !errors.Is(err, identity.ErrInvalid) || f.table.Writes() > 0 {
			t.Errorf("%s: %v, %d writes", name, err, f.table.Writes())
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
	f := newFixture(t)
	if got, err := f.operator(adminToken); got != (identity.Operator{Name: "admin", Role: config.RoleAdmin}) {
		t.Error(got, err)
	}
	f.expectOperator(adminToken+"x", "neither")

	rotated, err := f.keys.RotateAdminToken(t.Context(), "admin")
	assert.NoError(f, err)
	f.clock.Advance(cache.Fresh)
	f.expectOperator(adminToken, "neither")
	f.expectOperator(rotated, accepted)

	assert.NoError(f, f.keys.DisableAdminToken(t.Context(), "ops"))
	f.clock.Advance(cache.Fresh)
	f.expectOperator(rotated, "neither")
	f.expectOperator(adminToken, "neither")
	if state, err := f.keys.AdminTokenState(t.Context()); !state.Off || state.By != "ops" {
		t.Error(state, err)
	}

	assert.NoError(f, f.keys.ResetAdminToken(t.Context()))
	f.clock.Advance(cache.Fresh)
	f.expectOperator(adminToken, accepted)
}

func TestBearer(t *testing.T) {
	for header, want := range map[string]string{"Bearer k": "k", " bearer  k ": "k", "Basic k": "", "k": "", "Bearer": ""} {
		if got := identity.Bearer(header); got != want {
			t.Errorf("%q gave %q", header, got)
		}
	}
}

func BenchmarkCaller(b *testing.B) {
	f := newFixture(b)
	_, secret := f.create(ci)
	view := f.view()
	for name, bearer := range map[string]string{"key": secret, "token": f.issuer.Token(endpoint, nil)} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, _, err := f.auth.Caller(b.Context(), view, bearer, endpoint); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
