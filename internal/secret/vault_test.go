package secret_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

func eachVault(t *testing.T, test func(*testing.T, secret.Vault)) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		test(t, secret.NewLocal(base.ConfigTable, newBox(material)))
	})
	t.Run("ssm", func(t *testing.T) { test(t, secret.NewSSM(startAWS(t).load, "/mcpgate/test")) })
}

func TestVaultSetsListsAndDeletes(t *testing.T) {
	eachVault(t, func(t *testing.T, vault secret.Vault) {
		ctx, largest := t.Context(), strings.Repeat("x", secret.MaxValue)
		var names []string
		for i := range 23 { // More than two of SSM's pages.
			names = append(names, fmt.Sprintf("key-%02d", i))
			assert.NoError(t, vault.Set(ctx, names[i], "old"))
		}
		assert.NoError(t, errors.Join(vault.Set(ctx, "key-01", largest), vault.Delete(ctx, "key-00")))
		if value, err := vault.Get(ctx, "key-01"); err != nil || value != largest {
			t.Errorf("got %d bytes, %v", len(value), err)
		}
		if _, err := vault.Get(ctx, "key-00"); !errors.Is(err, secret.ErrNotFound) {
			t.Errorf("get after delete: %v", err)
		}
		if err := vault.Delete(ctx, "key-00"); !errors.Is(err, secret.ErrNotFound) {
			t.Errorf("second delete: %v", err)
		}
		infos, err := vault.List(ctx)
		if err != nil || !slices.EqualFunc(infos, names[1:], func(i secret.Info, name string) bool { return i.Name == name && !i.Updated.IsZero() }) {
			t.Errorf("listed %v, %v", infos, err)
		}
	})
}

func TestVaultRefusesBadNamesAndValues(t *testing.T) {
	eachVault(t, func(t *testing.T, vault secret.Vault) {
		ctx := t.Context()
		for _, name := range []string{"", "..", "../key", "a/b", "a:1", "a b", strings.Repeat("a", 129)} {
			_, errGet := vault.Get(ctx, name)
			for _, err := range []error{errGet, vault.Set(ctx, name, "value"), vault.Delete(ctx, name)} {
				if !errors.Is(err, secret.ErrInvalid) {
					t.Errorf("name %q: %v", name, err)
				}
			}
		}
		for _, value := range []string{"", "\n", "\xff\xfea\x00", strings.Repeat("x", secret.MaxValue+1)} {
			if err := vault.Set(ctx, "name", value); !errors.Is(err, secret.ErrInvalid) {
				t.Errorf("value %.10q: %v", value, err)
			}
		}
	})
}

func TestLocalVaultEncryptsEachValueForItsName(t *testing.T) {
	ctx, table := t.Context(), storetest.SQLite(t, time.Now).Config
	vault := secret.NewLocal(table, newBox(material))
	assert.NoError(t, vault.Set(ctx, "a", "the plain value"))
	item, err := table.Get(ctx, store.Key{Partition: "secret#local", Sort: "a"})
	if err != nil || bytes.Contains(item.Value, []byte("plain")) {
		t.Fatalf("stored %s, %v", item.Value, err)
	}
	item.Sort = "b"
	if _, err := table.Put(ctx, item, store.Always); err != nil {
		t.Fatal(err)
	}
	if _, err := vault.Get(ctx, "b"); !errors.Is(err, secret.ErrDecrypt) || !strings.Contains(err.Error(), "mcpgate secrets set b") {
		t.Errorf("a copied item gave %v", err)
	}
}
