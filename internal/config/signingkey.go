package config

import (
	"context"
	"time"
)

// A KeyUse is the one thing that a signing key signs.
type KeyUse string

// The gateway signs access tokens for its clients, and assertions for its servers.
const (
	SignsTokens     KeyUse = "tokens"
	SignsAssertions KeyUse = "assertions"
)

// A SigningKey says which key is in use. It holds no key: a key is known by the version that called for it, and the first by 0.
type SigningKey struct {
	Since   int       `json:"since,omitzero"`
	Rotated time.Time `json:"rotated,omitzero"`
	By      string    `json:"by,omitzero"`
	// What the Previous key signed is good until PreviousUntil.
	Previous      int       `json:"previous,omitzero"`
	PreviousUntil time.Time `json:"previous_until,omitzero"`
}

// SigningKey returns the key that signs for a use.
func (v *View) SigningKey(use KeyUse) SigningKey { return v.holders.Signing[use] }

// Accepts reports whether what the key of version since signed is good at a time.
func (k SigningKey) Accepts(since int, now time.Time) bool {
	return since == k.Since || since == k.Previous && k.Overlaps(now)
}

// Overlaps reports whether the Previous key is still good. One that was ended at once is not, even by a clock that is behind.
func (k SigningKey) Overlaps(now time.Time) bool {
	return k.PreviousUntil.After(k.Rotated) && now.Before(k.PreviousUntil)
}

// RotateKey saves the version after base, which has the same document, and a new key for a use. The old key is good for overlap more.
func (s *Store) RotateKey(ctx context.Context, base *Live, use KeyUse, overlap time.Duration, author string) (*Live, error) {
	now := s.Now().UTC()
	return s.save(ctx, base, base.Document, author, false, func(next *View) {
		next.holders.Signing[use] = SigningKey{Since: next.version, Rotated: now, By: author, Previous: next.SigningKey(use).Since, PreviousUntil: now.Add(overlap)}
	})
}
