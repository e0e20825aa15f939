package identity

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"time"

	"mcpgate/internal/store"
)

// AdminName is the operator that the admin token acts as.
const AdminName = "admin"

var adminTokenKey = store.Key{Partition: "key#admin", Sort: "token"}

// AdminTokenState says what became of the generated admin token. The zero value: it is in use.
type AdminTokenState struct {
	Off     bool      `json:"off,omitzero"`
	Rotated bool      `json:"rotated,omitzero"`
	By      string    `json:"by,omitzero"`
	Time    time.Time `json:"time,omitzero"`
}

type adminToken struct {
	State AdminTokenState `json:"state"`
	Hash  string          `json:"hash,omitzero"` // of the token that replaced the generated one
}

func (k *Keys) loadAdminToken(ctx context.Context) (adminToken, error) {
	token, _, err := store.Load[adminToken](ctx, k.Table, adminTokenKey)
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return token, err
}

// AdminTokenState reports whether the admin token was rotated or turned off.
func (k *Keys) AdminTokenState(ctx context.Context) (AdminTokenState, error) {
	token, err := k.loadAdminToken(ctx)
	return token.State, err
}

// RotateAdminToken replaces the admin token, turning it on if it was off, and returns the new one this once.
func (k *Keys) RotateAdminToken(ctx context.Context, author string) (secret string, err error) {
	secret = newSecret(KindOperator)
	token := adminToken{AdminTokenState{Rotated: true, By: author, Time: k.Now().UTC()}, HashKey(secret)}
	if _, err := store.Save(ctx, k.Table, adminTokenKey, token, time.Time{}, store.Always); err != nil {
		return "", err
	}
	return secret, nil
}

// DisableAdminToken turns the admin token off.
func (k *Keys) DisableAdminToken(ctx context.Context, author string) error {
	token := adminToken{State: AdminTokenState{Off: true, By: author, Time: k.Now().UTC()}}
	_, err := store.Save(ctx, k.Table, adminTokenKey, token, time.Time{}, store.Always)
	return err
}

// ResetAdminToken puts the generated token back in use. It lets whoever can write the table recover from a lockout.
func (k *Keys) ResetAdminToken(ctx context.Context) error {
	return k.Table.Delete(ctx, adminTokenKey, store.Always)
}

// adminHashes returns the hashes that no key may have.
func (k *Keys) adminHashes(ctx context.Context) ([]string, error) {
	token, err := k.loadAdminToken(ctx)
	if err != nil || k.AdminToken == nil {
		return []string{token.Hash}, err
	}
	generated, err := k.AdminToken(ctx)
	return []string{token.Hash, HashKey(generated)}, err
}

// adminHash returns the hash of the admin token that is in use, or "" if none is.
func (a *Authenticator) adminHash(ctx context.Context, _ struct{}, _ string) (string, error) {
	token, err := a.Keys.loadAdminToken(ctx)
	if err != nil || token.State.Off || token.State.Rotated || a.AdminToken == nil {
		return token.Hash, err
	}
	generated, err := a.AdminToken(ctx)
	if err != nil {
		return "", fmt.Errorf("read the admin token: %w", err)
	}
	if generated == "" {
		return "", nil
	}
	return HashKey(generated), nil
}

func (a *Authenticator) isAdminToken(ctx context.Context, hash string) (bool, error) {
	want, stale, err := a.caches().admin.Get(ctx, struct{}{})
	if stale {
		return false, errStale
	}
	return subtle.ConstantTimeCompare([]byte(hash), []byte(want)) == 1, err
}
