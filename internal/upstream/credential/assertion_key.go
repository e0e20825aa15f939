package credential

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/go-jose/go-jose/v4"

	"mcpgate/internal/config"
)

const (
	// AssertionKeysPath is where the public keys are, below the gateway's address.
	AssertionKeysPath = "/.well-known/jwks.json"
	// AssertionKeysMaxAge is how long a server is told to keep them.
	AssertionKeysMaxAge = 5 * time.Minute
	// AssertionOverlap is how long a replaced key stays published. It goes on signing for all but the last
	// assertionHandover of that, by when every instance, and every server's cache, has had the new key for a while.
	AssertionOverlap  = 3*AssertionKeysMaxAge + assertionHandover
	assertionHandover = assertionLifetime + time.Minute

	assertionKeyPrefix = "mcpgate-assertion."
)

// An assertionKey is derived, so every instance has it and no store does.
type assertionKey struct {
	public jose.JSONWebKey
	signer jose.Signer
}

func (s *Source) deriveAssertionKey(ctx context.Context, since int, _ assertionKey) (key assertionKey, _ error) {
	raw, err := s.Box.Key(ctx, "caller assertion "+strconv.Itoa(since))
	if err != nil {
		return key, err
	}
	private, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), raw)
	if err != nil { // One value in four billion is out of range.
		return key, fmt.Errorf("%w; run `mcpgate signing-keys rotate assertions --now`", err)
	}
	key.public = jose.JSONWebKey{Key: private.Public(), Algorithm: string(jose.ES256), Use: "sig"}
	thumbprint, err := key.public.Thumbprint(crypto.SHA256)
	if err != nil {
		return key, err
	}
	key.public.KeyID = fmt.Sprintf("%s%d.%x", assertionKeyPrefix, since, thumbprint[:6])
	key.signer, err = jose.NewSigner(
		jose.SigningKey{Algorithm: jose.ES256, Key: jose.JSONWebKey{Key: private, KeyID: key.public.KeyID}}, new(jose.SignerOptions).WithType(assertionType))
	return key, err
}

// AssertionKeyStarts returns when the newest key begins to sign.
func AssertionKeyStarts(key config.SigningKey) time.Time {
	if starts := key.PreviousUntil.Add(-assertionHandover); starts.After(key.Rotated) {
		return starts
	}
	return key.Rotated
}

// signingKey never takes a key that was ended at once, whatever this instance's clock says.
func (s *Source) signingKey(ctx context.Context, view *config.View) (assertionKey, error) {
	key := view.SigningKey(config.SignsAssertions)
	since := key.Since
	if starts := AssertionKeyStarts(key); starts.After(key.Rotated) && s.now().Before(starts) {
		since = key.Previous
	}
	derived, _, err := s.assertionKeys.Get(ctx, since)
	return derived, err
}

// AssertionKeys returns the public keys that servers should accept now.
func (s *Source) AssertionKeys(ctx context.Context, view *config.View) (set jose.JSONWebKeySet, _ error) {
	s.init()
	key := view.SigningKey(config.SignsAssertions)
	for _, since := range slices.Compact([]int{key.Since, key.Previous}) {
		if !key.Accepts(since, s.now()) {
			continue
		}
		derived, _, err := s.assertionKeys.Get(ctx, since)
		if err != nil {
			return set, err
		}
		set.Keys = append(set.Keys, derived.public)
	}
	return set, nil
}
