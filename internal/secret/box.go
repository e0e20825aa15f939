// Package secret keeps secrets: it stores them, encrypts them, and resolves
// the references to them that a configuration holds.
package secret

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"

	"mcpgate/internal/mcp/wire"
)

// ErrDecrypt means that a value was altered, or was encrypted under another key, purpose or binding.
var ErrDecrypt = errors.New("the value cannot be decrypted with this key")

const (
	textPrefix     = "v1."
	minKeyMaterial = 16
)

var textEncoding = base64.RawURLEncoding.Strict()

// A Box encrypts small values with AES-256-GCM. Each purpose has a key of its
// own, so what was encrypted for one never decrypts for another.
type Box struct {
	key func(context.Context) ([]byte, error)

	mu       sync.Mutex
	material []byte
	ciphers  map[string]cipher.AEAD
}

// NewBox returns a Box that calls key at first use, and again until it succeeds.
// The key material may be any generated string of 16 bytes or more.
func NewBox(key func(context.Context) ([]byte, error)) *Box {
	return &Box{key: key, ciphers: map[string]cipher.AEAD{}}
}

// Encrypt turns plain into text that is safe in a URL or a cookie.
// bound is not stored, and Decrypt needs the same bytes.
func (b *Box) Encrypt(ctx context.Context, purpose string, plain, bound []byte) (string, error) {
	aead, err := b.cipher(ctx, purpose)
	if err != nil {
		return "", err
	}
	return textPrefix + textEncoding.EncodeToString(aead.Seal(nil, nil, plain, bound)), nil
}

// Decrypt undoes Encrypt. Any error but ErrDecrypt means that the key could not be loaded.
func (b *Box) Decrypt(ctx context.Context, purpose, encrypted string, bound []byte) ([]byte, error) {
	text, ok := strings.CutPrefix(encrypted, textPrefix)
	data, err := textEncoding.DecodeString(text)
	// The decoder skips line breaks, which would give one value many spellings.
	if !ok || err != nil || strings.ContainsAny(text, "\r\n") {
		return nil, ErrDecrypt
	}
	aead, err := b.cipher(ctx, purpose)
	if err != nil {
		return nil, err
	}
	plain, err := aead.Open(nil, nil, data, bound)
	if err != nil {
		return nil, ErrDecrypt
	}
	return plain, nil
}

// EncryptJSON is Encrypt for value as JSON.
func (b *Box) EncryptJSON(ctx context.Context, purpose string, value any, bound []byte) (string, error) {
	plain, err := wire.Marshal(value)
	if err != nil {
		return "", err
	}
	return b.Encrypt(ctx, purpose, plain, bound)
}

// DecryptJSON undoes EncryptJSON, into the value that into points at.
func (b *Box) DecryptJSON(ctx context.Context, purpose, encrypted string, bound []byte, into any) error {
	plain, err := b.Decrypt(ctx, purpose, encrypted, bound)
	if err != nil {
		return err
	}
	return wire.Unmarshal(plain, into)
}

// Key derives 32 bytes for a purpose other than encryption, such as signing.
func (b *Box) Key(ctx context.Context, purpose string) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.derive(ctx, "mcpgate key "+purpose)
}

func (b *Box) cipher(ctx context.Context, purpose string) (cipher.AEAD, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if aead := b.ciphers[purpose]; aead != nil {
		return aead, nil
	}
	key, err := b.derive(ctx, "mcpgate box "+purpose)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	b.ciphers[purpose] = aead
	return aead, nil
}

func (b *Box) derive(ctx context.Context, label string) ([]byte, error) {
	if b.material == nil {
		material, err := b.key(ctx)
		if err != nil {
			return nil, unavailableError{fmt.Errorf("load the encryption key: %w", err)}
		}
		if len(material) < minKeyMaterial {
			return nil, fmt.Errorf("the encryption key has %d bytes, and needs at least %d", len(material), minKeyMaterial)
		}
		b.material = material
	}
	return hkdf.Key(sha256.New, b.material, nil, label, 32)
}
