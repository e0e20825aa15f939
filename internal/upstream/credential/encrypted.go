package credential

import (
	"context"
	"errors"
	"time"

	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// encrypt binds a value to key and binding, so that it decrypts nowhere else.
func (s *Source) encrypt(ctx context.Context, key store.Key, binding string, value any) (string, error) {
	return s.Box.EncryptJSON(ctx, key.Partition, value, []byte(key.Sort+"\x00"+binding))
}

func (s *Source) decrypt(ctx context.Context, key store.Key, binding, encrypted string, into any) error {
	return s.Box.DecryptJSON(ctx, key.Partition, encrypted, []byte(key.Sort+"\x00"+binding), into)
}

// saveEncrypted writes an item that is encrypted as a whole.
func (s *Source) saveEncrypted(ctx context.Context, key store.Key, value any, expires time.Time, cond store.Condition) error {
	encrypted, err := s.encrypt(ctx, key, "", value)
	if err != nil {
		return err
	}
	_, err = s.State.Put(ctx, store.Item{Key: key, Value: []byte(encrypted), Expires: expires}, cond)
	return err
}

// loadEncrypted reads what saveEncrypted wrote. An item that does not decrypt gives
// store.ErrNotFound and its version, so that it can be replaced.
func loadEncrypted[T any](ctx context.Context, s *Source, key store.Key) (value T, version store.Version, err error) {
	item, err := s.State.Get(ctx, key)
	if err != nil {
		return value, "", err
	}
	err = s.decrypt(ctx, key, "", string(item.Value), &value)
	if errors.Is(err, secret.ErrDecrypt) {
		err = store.ErrNotFound
	}
	return value, item.Version, err
}
