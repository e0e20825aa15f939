package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
)

const keyPartition = "key"

// ErrInvalid is wrapped by the error for a change of keys that cannot be made as
// asked. An unknown id gives store.ErrNotFound, and anything else is the store's failure.
var ErrInvalid = errors.New("invalid key")

// Keys stores keys by their hashes, in the Config table.
type Keys struct {
	Table store.Table
	Now   func() time.Time
	// AdminToken, if set, gives the generated admin token, so that PlanImport can refuse it as a key.
	AdminToken func(context.Context) (string, error)

	view *config.View
}

// In returns the keys of one version: the created ones, and those that it has from its file.
// PlanImport, Mirror and RevokeOrphans need that. Without it the rest see only the stored items.
func (k *Keys) In(view *config.View) *Keys {
	in := *k
	in.view = view
	return &in
}

// KeyOptions are the choices for a new key.
type KeyOptions struct {
	Note    string
	Expires time.Time // zero for never
	Author  string
}

func keyAt(hash string) store.Key { return store.Key{Partition: keyPartition, Sort: hash} }

// Create makes a key. Its secret is returned this once.
func (k *Keys) Create(ctx context.Context, holder Holder, options KeyOptions) (key Key, secret string, err error) {
	now := k.Now().UTC()
	if !options.Expires.IsZero() && !options.Expires.After(now) {
		return Key{}, "", fmt.Errorf("%w: its expiry is in the past", ErrInvalid)
	}
	secret = newSecret(holder.Kind)
	key = Key{ID: newKeyID(), Holder: holder, Note: options.Note, Created: now, CreatedBy: options.Author, Expires: options.Expires.UTC()}
	if _, err := store.Save(ctx, k.Table, keyAt(HashKey(secret)), key, time.Time{}, store.IfAbsent); err != nil {
		return Key{}, "", err
	}
	return key, secret, nil
}

// A storedKey is a key and where it is.
type storedKey struct {
	Key
	hash    string
	version store.Version
}

func (k *Keys) all(ctx context.Context) (keys []storedKey, err error) {
	items, err := k.items(ctx)
	if err != nil || k.view == nil {
		return items, err
	}
	hasItem := map[string]bool{}
	for _, item := range items {
		hasItem[item.hash] = true
		if key := keyIn(k.view, item.hash, &item.Key); key != nil {
			keys = append(keys, storedKey{*key, item.hash, item.version})
		}
	}
	for _, hash := range slices.Sorted(maps.Keys(k.view.FileKeys())) {
		if !hasItem[hash] {
			keys = append(keys, storedKey{Key: *keyIn(k.view, hash, nil), hash: hash})
		}
	}
	return keys, nil
}

func (k *Keys) items(ctx context.Context) ([]storedKey, error) {
	items, err := k.Table.Query(ctx, store.Range{Partition: keyPartition})
	if err != nil {
		return nil, err
	}
	stored := make([]storedKey, len(items))
	for i, item := range items {
		key, err := store.Decode[Key](item)
		if err != nil {
			return nil, err
		}
		stored[i] = storedKey{key, item.Sort, item.Version}
	}
	return stored, nil
}

// List returns every key, revoked and expired ones too, oldest first.
func (k *Keys) List(ctx context.Context) ([]Key, error) {
	stored, err := k.all(ctx)
	keys := make([]Key, len(stored))
	for i := range stored {
		keys[i] = stored[i].Key
	}
	slices.SortFunc(keys, func(a, b Key) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return keys, err
}

// Get returns the key with that id.
func (k *Keys) Get(ctx context.Context, id string) (Key, error) {
	found, err := k.find(ctx, id)
	return found.Key, err
}

func (k *Keys) find(ctx context.Context, id string) (storedKey, error) {
	stored, err := k.all(ctx)
	if err != nil {
		return storedKey{}, err
	}
	if i := slices.IndexFunc(stored, func(s storedKey) bool { return s.ID == id }); i >= 0 {
		return stored[i], nil
	}
	return storedKey{}, fmt.Errorf("key %w; `mcpgate keys list` shows the ids", store.ErrNotFound) // The id may be a pasted secret.
}

// Revoke ends a key for good. Revoking it again changes nothing.
func (k *Keys) Revoke(ctx context.Context, id, author string) (Key, error) {
	found, err := k.find(ctx, id)
	if err != nil {
		return Key{}, err
	}
	return k.revoke(ctx, found, author)
}

func (k *Keys) revoke(ctx context.Context, found storedKey, author string) (Key, error) {
	return store.Update(ctx, k.Table, keyAt(found.hash), func(key *Key, exists bool) (never time.Time, err error) {
		if !exists || key.ID != found.ID && !key.ending() { // A file's key may have no item, or that of another version.
			*key = found.Key
		}
		if !key.Revoked.IsZero() {
			return never, store.ErrUnchanged
		}
		key.Revoked, key.RevokedBy = k.Now().UTC(), author
		return never, nil
	})
}

// Rotate makes a successor with the same holder, note and lifetime. The old key works for overlap more, at most.
func (k *Keys) Rotate(ctx context.Context, id string, overlap time.Duration, author string) (key Key, secret string, err error) {
	old, err := k.find(ctx, id)
	switch {
	case err != nil:
		return Key{}, "", err
	case overlap < 0:
		return Key{}, "", fmt.Errorf("%w: the overlap is negative", ErrInvalid)
	case !old.Revoked.IsZero():
		return Key{}, "", fmt.Errorf("%w: %s is revoked; create a new one", ErrInvalid, id)
	case old.ReplacedBy != "":
		return Key{}, "", fmt.Errorf("%w: %s was already rotated; rotate %s", ErrInvalid, id, old.ReplacedBy)
	}
	now := k.Now().UTC()
	options := KeyOptions{Note: old.Note, Author: author}
	if !old.Expires.IsZero() {
		options.Expires = now.Add(old.Expires.Sub(old.Created))
	}
	// The successor comes first, so that a failure leaves the holder with a key.
	if key, secret, err = k.Create(ctx, old.Holder, options); err != nil {
		return Key{}, "", err
	}
	if end := now.Add(overlap); old.Expires.IsZero() || end.Before(old.Expires) {
		old.Expires = end
	}
	old.ReplacedBy = key.ID
	if _, err := store.Save(ctx, k.Table, keyAt(old.hash), old.Key, time.Time{}, store.IfVersion(old.version)); err != nil {
		return Key{}, "", errors.Join(err, k.Table.Delete(ctx, keyAt(HashKey(secret)), store.Always))
	}
	return key, secret, nil
}

// RevokeOrphans marks as revoked, and returns, the created keys of the holders that the version or an earlier one ended.
// They are refused anyway.
func (k *Keys) RevokeOrphans(ctx context.Context, version int, author string) (revoked []Key, err error) {
	stored, err := k.all(ctx)
	if err != nil {
		return nil, err
	}
	orphans := slices.DeleteFunc(stored, func(s storedKey) bool {
		return s.FromFile || s.State(k.Now()) != Active || s.Holder.Since > version || s.Holder.In(k.view)
	})
	revoked = make([]Key, len(orphans))
	err = writeEach(orphans, func(i int, s storedKey) error {
		key, err := k.revoke(ctx, s, author)
		if err == nil {
			revoked[i] = key
		}
		return err
	})
	return slices.DeleteFunc(revoked, func(key Key) bool { return key.ID == "" }), err
}

// writesAtOnce is what the one partition of the keys can take: DynamoDB gives it 1,000 writes a second, and one takes some 6 ms.
const writesAtOnce = 8

// writeEach begins no write after one has failed, and lets those that have begun end.
func writeEach[T any](items []T, write func(int, T) error) error {
	group, healthy := errgroup.WithContext(context.Background())
	group.SetLimit(writesAtOnce)
	for i := 0; i < len(items) && healthy.Err() == nil; i++ {
		group.Go(func() error { return write(i, items[i]) })
	}
	return group.Wait()
}
