package admin

import (
	"context"
	"slices"
	"strconv"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/upstream/credential"
)

var keyUses = []config.KeyUse{config.SignsTokens, config.SignsAssertions}

// A SigningKey is the newest key for one use.
type SigningKey struct {
	Use config.KeyUse `json:"use"`
	// Version is that of the configuration which called for the key. It is part of the key's id, and what Seen takes.
	Version string    `json:"version"`
	Rotated time.Time `json:"rotated,omitzero"`
	By      string    `json:"by,omitzero"`
	// SignsFrom is set while the key is published and does not sign yet, and PreviousUntil while the key before it is good.
	SignsFrom     time.Time `json:"signs_from,omitzero"`
	PreviousUntil time.Time `json:"previous_until,omitzero"`
}

func (a *Admin) signingKey(view *config.View, use config.KeyUse) SigningKey {
	stored, now := view.SigningKey(use), a.Now()
	key := SigningKey{Use: use, Version: strconv.Itoa(stored.Since), Rotated: stored.Rotated, By: stored.By}
	if !stored.Overlaps(now) {
		return key
	}
	key.PreviousUntil = stored.PreviousUntil
	if starts := credential.AssertionKeyStarts(stored); use == config.SignsAssertions && now.Before(starts) {
		key.SignsFrom = starts
	}
	return key
}

// SigningKeys lists the keys that sign access tokens and assertions. It shows no key.
func (a *Admin) SigningKeys(ctx context.Context, operator identity.Operator, in Paging) (Page[SigningKey], error) {
	return perform(ctx, a, operator, reading("signing-key:list", "").allTenants(), func(r *request) (Page[SigningKey], error) {
		var keys []SigningKey
		for _, use := range keyUses {
			keys = append(keys, a.signingKey(r.View, use))
		}
		return paginateInOrder(keys, in)
	})
}

// RotateSigningKeyInput is the input of RotateSigningKey.
type RotateSigningKeyInput struct {
	Use config.KeyUse `json:"-" path:"use"`
	// Now ends the old key at once, and with it all that it signed.
	Now bool `json:"now,omitzero"`
	// Seen takes the key's Version.
	Seen Seen `json:"seen,omitempty"`
}

// RotateSigningKey replaces a key. The old one stays good for as long as what it signed can live.
func (a *Admin) RotateSigningKey(ctx context.Context, operator identity.Operator, in RotateSigningKeyInput) (SigningKey, error) {
	return perform(ctx, a, operator, changing("signing-key:rotate", string(in.Use)).allTenants(), func(r *request) (SigningKey, error) {
		if !slices.Contains(keyUses, in.Use) {
			return SigningKey{}, Errorf(ErrNotFound, "there is no signing key for %.64q; choose tokens or assertions", in.Use)
		}
		_, err := a.retryEdit(ctx, r, func() (Edit, error) { return Edit{}, a.rotateSigningKey(ctx, r, in) })
		return a.signingKey(r.View, in.Use), err
	})
}

func (a *Admin) rotateSigningKey(ctx context.Context, r *request, in RotateSigningKeyInput) error {
	key := a.signingKey(r.View, in.Use)
	if err := in.Seen.check(shown{what: "the key for " + string(in.Use), version: key.Version, now: "it was rotated by " + key.By}); err != nil {
		return err
	}
	overlap := credential.AssertionOverlap
	switch {
	case in.Now:
		overlap = 0
	case !key.PreviousUntil.IsZero(): // Only one earlier key is kept, and that one is still in use.
		return Errorf(ErrConflict, "the key for %s was rotated by %s, and the one before it is good until %s; rotate after that, or end both at once with --now",
			in.Use, key.By, key.PreviousUntil.Format(time.RFC3339))
	case in.Use == config.SignsTokens:
		overlap = identity.AccessTokenLifetime + time.Minute // Other instances sign with it for a few seconds more.
	}
	live, err := a.Config.RotateKey(ctx, r.Live, in.Use, overlap, r.operator.Name)
	if err != nil {
		return err
	}
	if r.Live = live; in.Now {
		r.summarize("rotated the key for %s, and ended the old one at once", in.Use)
	} else {
		r.summarize("rotated the key for %s; the old one is good for %s", in.Use, config.Duration(overlap))
	}
	return nil
}
