package browser

import (
	"context"
	"errors"
	"time"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// ErrNoSession means that a session has ended, or never was one of this site.
var ErrNoSession = errors.New("the session has ended")

// Sessions keeps what each of a site's sessions stands for, as a person's claims can outgrow a cookie. The cookie holds the id.
type Sessions[P any] struct {
	// Partition and Purpose are the site's own, so that no other site's session opens it.
	Partition, Purpose string
	State              store.Table
	Box                *secret.Box
}

// key holds only a digest of the id, without which the proof does not decrypt.
func (s Sessions[P]) key(id string) store.Key {
	return store.Key{Partition: s.Partition, Sort: wire.Digest([]byte(id))}
}

// Save starts a session.
func (s Sessions[P]) Save(ctx context.Context, id string, proof P, expires time.Time) error {
	encrypted, err := s.Box.EncryptJSON(ctx, s.Purpose, proof, []byte(id))
	if err == nil {
		_, err = store.Save(ctx, s.State, s.key(id), encrypted, expires, store.IfAbsent)
	}
	return err
}

// Load returns a session's proof, or ErrNoSession.
func (s Sessions[P]) Load(ctx context.Context, id string) (proof P, err error) {
	encrypted, _, err := store.Load[string](ctx, s.State, s.key(id))
	if err == nil {
		err = s.Box.DecryptJSON(ctx, s.Purpose, encrypted, []byte(id), &proof)
	}
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, secret.ErrDecrypt) {
		err = ErrNoSession
	}
	return proof, err
}

// End ends a session, for every copy of its cookie.
func (s Sessions[P]) End(ctx context.Context, id string) error {
	return s.State.Delete(ctx, s.key(id), store.Always)
}
