package secret_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"

	"mcpgate/internal/secret"
	"mcpgate/internal/test/assert"
)

func newBox(material string) *secret.Box {
	return secret.NewBox(func(context.Context) ([]byte, error) { return []byte(material), nil })
}

const material = "any generated string will do"

func TestBoxOpensOnlyWithTheSameKeyPurposeAndBinding(t *testing.T) {
	ctx := t.Context()
	encrypted, err := newBox(material).Encrypt(ctx, "token", []byte("plain text"), []byte("alice"))
	assert.NoError(t, err)
	if plain, err := newBox(material).Decrypt(ctx, "token", encrypted, []byte("alice")); err != nil || string(plain) != "plain text" {
		t.Fatalf("another instance opened %q, %v", plain, err)
	}
	if again, _ := newBox(material).Encrypt(ctx, "token", []byte("plain text"), []byte("alice")); again == encrypted {
		t.Error("the same text encrypted twice is the same")
	}
	type attempt struct{ material, purpose, encrypted, bound string }
	attempts := []attempt{
		{material + "!", "token", encrypted, "alice"},
		{material, "cookie", encrypted, "alice"},
		{material, "token", encrypted, "bob"},
		{material, "token", encrypted + "\n", "alice"},
	}
	for i := range encrypted {
		attempts = append(attempts,
			attempt{material, "token", encrypted[:i], "alice"},
			attempt{material, "token", encrypted[:i] + string(encrypted[i]^1) + encrypted[i+1:], "alice"})
	}
	for _, a := range attempts {
		if _, err := newBox(a.material).Decrypt(ctx, a.purpose, a.encrypted, []byte(a.bound)); !errors.Is(err, secret.ErrDecrypt) {
			t.Errorf("%+v: got %v", a, err)
		}
	}
}

func TestBoxLoadsItsKeyAtFirstUseUntilItSucceeds(t *testing.T) {
	loads, down := 0, errors.New("down")
	box := secret.NewBox(func(context.Context) ([]byte, error) {
		if loads++; loads == 1 {
			return nil, down
		}
		return []byte(material), nil
	})
	if _, err := box.Encrypt(t.Context(), "a", nil, nil); !errors.Is(err, down) {
		t.Fatalf("got %v", err)
	}
	first, errFirst := box.Key(t.Context(), "a")
	second, errSecond := box.Key(t.Context(), "b")
	if errFirst != nil || errSecond != nil || len(first) != 32 || bytes.Equal(first, second) || loads != 2 {
		t.Errorf("keys %x and %x (%v, %v) after %d loads", first, second, errFirst, errSecond, loads)
	}
}

func TestBoxRefusesShortKeyMaterial(t *testing.T) {
	if _, err := newBox("short").Encrypt(t.Context(), "a", nil, nil); err == nil || !strings.Contains(err.Error(), "at least 16") {
		t.Errorf("got %v", err)
	}
}
