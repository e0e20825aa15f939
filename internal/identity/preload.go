package identity

import (
	"context"
	"crypto/sha256"

	"mcpgate/internal/config"
)

// Cached reports whether Caller can check a credential with no read of the store.
func (a *Authenticator) Cached(bearer string) bool {
	caches, due := a.caches(), true
	if !isJWT(bearer) {
		hash := HashKey(bearer)
		if entry, ok := caches.keys.Load(hash); ok {
			_, due = entry.(*keyCache).Last(hash)
		}
	} else if t := caches.tokens.get(sha256.Sum256([]byte(bearer))); t != nil {
		if due = false; t.own != nil {
			_, due = caches.grants.Last(t.own.grant)
		}
	}
	return !due
}

// Preload reads what Caller will need from the store, while the configuration that it must be checked against is still on its way.
// lapsed may be nil. It reports whether the credential is one of the gateway's own, which is not to say that it still works.
func (a *Authenticator) Preload(ctx context.Context, lapsed *config.View, bearer string) (own bool) {
	if !isJWT(bearer) {
		key, _, _ := a.key(ctx, lapsed, HashKey(bearer))
		return key != nil
	}
	// With no issuers, only the gateway's own signature verifies. A lapsed view's issuers may have lost their trust.
	t, err := a.verify(ctx, config.NewView(&config.Document{}), bearer)
	if err == nil {
		a.caches().grants.Prefetch(ctx, t.own.grant)
	}
	return err == nil
}
