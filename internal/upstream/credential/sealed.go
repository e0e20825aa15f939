package credential

import (
	"context"
	"errors"
	"time"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// seal encrypts a value so that it opens only at key, and only for binding.
func seal(ctx context.Context, box *secret.Box, key store.Key, binding string, value any) (string, error) {
	plain, err := wire.Marshal(value)
	if err != nil {
		return "", err
	}
	return box.Encrypt(ctx, key.Partition, plain, []byte(key.Sort+"\x00"+binding))
}

func unseal[T any](ctx context.Context, box *secret.Box, key store.Key, binding, sealed string) (value T, err error) {
	plain, err := box.Decrypt(ctx, key.Partition, sealed, []byte(key.Sort+"\x00"+binding))
	if err != nil {
		return value, err
	}
	err = wire.Unmarshal(plain, &value)
	return value, err
}

// saveSealed writes an item that is encrypted as a whole.
func (s *Source) saveSealed(ctx context.Context, key store.Key, value any, expires time.Time, cond store.Condition) error {
	sealed, err := seal(ctx, s.Box, key, "", value)
	if err != nil {
		return err
	}
	_, err = s.State.Put(ctx, store.Item{Key: key, Value: []byte(sealed), Expires: expires}, cond)
	return err
}

// loadSealed reads what saveSealed wrote. An item that does not open gives
// store.ErrNotFound and its version, so that it can be replaced.
func loadSealed[T any](ctx context.Context, s *Source, key store.Key) (value T, version store.Version, err error) {
	item, err := s.State.Get(ctx, key)
	if err != nil {
		return value, "", err
	}
	value, err = unseal[T](ctx, s.Box, key, "", string(item.Value))
	if errors.Is(err, secret.ErrDecrypt) {
		err = store.ErrNotFound
	}
	return value, item.Version, err
}
