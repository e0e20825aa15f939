package secret

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mcpgate/internal/store"
)

const (
	localPartition = "secret#local"
	localPurpose   = "secret"
)

// Local is a Vault that keeps secrets encrypted in the configuration table.
type Local struct {
	Now func() time.Time

	table store.Table
	box   *Box
}

type localItem struct {
	Info      Info   `json:"info"`
	Encrypted string `json:"sealed"`
}

// NewLocal returns a vault in table.
func NewLocal(table store.Table, box *Box) *Local {
	return &Local{Now: time.Now, table: table, box: box}
}

func localKey(name string) store.Key { return store.Key{Partition: localPartition, Sort: name} }

// Get implements Vault.
func (l *Local) Get(ctx context.Context, name string) (string, error) {
	item, err := l.load(ctx, name)
	if err != nil {
		return "", err
	}
	value, err := l.box.Decrypt(ctx, localPurpose, item.Encrypted, []byte(name))
	if errors.Is(err, ErrDecrypt) {
		return "", fmt.Errorf("secret %q: %w; restore the key, or run `mcpgate secrets set %s`", name, err, name)
	}
	return string(value), err
}

func (l *Local) load(ctx context.Context, name string) (localItem, error) {
	if err := CheckName(name); err != nil {
		return localItem{}, err
	}
	item, _, err := store.Load[localItem](ctx, l.table, localKey(name))
	if errors.Is(err, store.ErrNotFound) {
		return item, notFound(name)
	}
	return item, err
}

// Unreadable returns the names of the secrets that the present key does not decrypt.
func (l *Local) Unreadable(ctx context.Context) (names []string, _ error) {
	items, err := store.LoadAll[localItem](ctx, l.table, store.Range{Partition: localPartition})
	for _, item := range items {
		if _, err := l.box.Decrypt(ctx, localPurpose, item.Encrypted, []byte(item.Info.Name)); errors.Is(err, ErrDecrypt) {
			names = append(names, item.Info.Name)
		}
	}
	return names, err
}

// Set implements Vault.
func (l *Local) Set(ctx context.Context, name, value string) error {
	if err := checkEntry(name, value); err != nil {
		return err
	}
	encrypted, err := l.box.Encrypt(ctx, localPurpose, []byte(value), []byte(name))
	if err != nil {
		return err
	}
	item := localItem{Info: Info{Name: name, Updated: l.Now().UTC()}, Encrypted: encrypted}
	_, err = store.Save(ctx, l.table, localKey(name), item, time.Time{}, store.Always)
	return err
}

// Delete implements Vault.
func (l *Local) Delete(ctx context.Context, name string) error {
	if _, err := l.load(ctx, name); err != nil {
		return err
	}
	return l.table.Delete(ctx, localKey(name), store.Always)
}

// List implements Vault.
func (l *Local) List(ctx context.Context) ([]Info, error) {
	items, err := store.LoadAll[localItem](ctx, l.table, store.Range{Partition: localPartition})
	if err != nil {
		return nil, err
	}
	infos := make([]Info, len(items))
	for i, item := range items {
		infos[i] = item.Info
	}
	return infos, nil
}
