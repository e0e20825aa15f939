package authserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

const keyPurpose = "token key"

// signer returns that of the key which the configuration calls for.
func (r *request) signer() (jose.Signer, error) {
	since := r.view.SigningKey(config.SignsTokens).Since
	if known, ok := r.signers.Load(since); ok {
		return known.(jose.Signer), nil
	}
	private, err := r.privateKey(since)
	if err != nil {
		return nil, err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: private}, new(jose.SignerOptions).WithType("at+jwt"))
	if err == nil {
		r.signers.Store(since, signer)
	}
	return signer, err
}

// privateKey makes the key if nobody has, or if it was encrypted under a key that is gone.
func (r *request) privateKey(since int) (private jose.JSONWebKey, err error) {
	at := identity.TokenKeyAt(since)
	_, err = store.Update(r.Context(), r.grants().Table, at, func(stored *identity.TokenKey, _ bool) (never time.Time, _ error) {
		if err := r.Box.DecryptJSON(r.Context(), keyPurpose, stored.Private, []byte(at.Sort), &private); err == nil {
			return never, store.ErrUnchanged
		} else if !errors.Is(err, secret.ErrDecrypt) {
			return never, err
		}
		made, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return never, err
		}
		private = jose.JSONWebKey{Key: made, KeyID: identity.TokenKeyID(since, rand.Text()[:10]), Algorithm: string(jose.ES256), Use: "sig"}
		stored.Public = private.Public()
		stored.Private, err = r.Box.EncryptJSON(r.Context(), keyPurpose, private, []byte(at.Sort))
		return never, err
	})
	return private, err
}

// publicKeys is for whoever inspects a token. The gateway function reads the keys from the store.
func (r *request) publicKeys() (jsontext.Value, error) {
	if _, err := r.signer(); err != nil {
		return nil, err
	}
	var set jose.JSONWebKeySet
	key := r.view.SigningKey(config.SignsTokens)
	for _, since := range slices.Compact([]int{key.Since, key.Previous}) {
		stored, _, err := store.Load[identity.TokenKey](r.Context(), r.grants().Table, identity.TokenKeyAt(since))
		if err == nil && key.Accepts(since, r.Now()) {
			set.Keys = append(set.Keys, stored.Public)
		} else if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return wire.Marshal(set)
}
