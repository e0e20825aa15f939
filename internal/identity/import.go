package identity

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
)

// A FileKey is a key that a configuration file gives, hashed where the file is applied.
type FileKey struct {
	Holder Holder `json:"holder"`
	Hash   string `json:"hash"` // from HashKey, after CheckKey
}

// Imported says what an import changes.
type Imported struct {
	Added   []Key `json:"added,omitempty"`
	Dropped []Key `json:"dropped,omitempty"`
	// Dead are in the file but revoked or rotated out, and stay so. The file needs new values for them.
	Dead []Key `json:"dead,omitempty"`

	named config.FileKeys
}

// Changed reports whether the import adds or drops a key.
func (i Imported) Changed() bool { return len(i.Added)+len(i.Dropped) > 0 }

// Named returns the keys for the next version to name, which is what makes them work.
func (i Imported) Named() config.FileKeys { return i.named }

// PlanImport returns what it takes to make wanted the whole set of keys from the file, in the version next.
// Those of an earlier file that it lacks are dropped, and created keys stay. It changes nothing.
func (k *Keys) PlanImport(ctx context.Context, next *config.View, wanted []FileKey, author string) (Imported, error) {
	holders, err := k.holdersByHash(ctx, next, wanted)
	if err != nil {
		return Imported{}, err
	}
	stored, err := k.all(ctx)
	if err != nil {
		return Imported{}, err
	}
	now, plan := k.Now().UTC(), Imported{named: config.FileKeys{}}
	name := func(hash string, key Key) {
		if key.FromFile {
			plan.named[hash] = config.FileKey{ID: key.ID, Kind: config.Kind(key.Holder.Kind), Holder: key.Holder.ID, Created: key.Created, CreatedBy: key.CreatedBy}
		}
		delete(holders, hash)
	}
	for _, s := range stored {
		holder, inFile := holders[s.hash]
		active, sameName := s.State(now) == Active, holder.Kind == s.Holder.Kind && holder.ID == s.Holder.ID
		switch {
		case !inFile && s.FromFile && !s.ending():
			plan.Dropped = append(plan.Dropped, s.Key)
		case !inFile:
			if active && s.Holder.In(next) && s.stillIn(k.view) { // A rotated key has the rest of its overlap.
				name(s.hash, s.Key)
			}
		case active && sameName && s.Holder.In(next) && s.stillIn(k.view):
			name(s.hash, s.Key)
		case active && s.FromFile && !s.ending() && holder.Kind == s.Holder.Kind: // The file renamed, moved or replaced its holder.
			plan.Dropped = append(plan.Dropped, s.Key)
		case !active || sameName:
			plan.Dead = append(plan.Dead, s.Key)
			delete(holders, s.hash)
		default:
			return Imported{}, fmt.Errorf("%w: the key of %s is already key %s, of %s; give it another", ErrInvalid, holder, s.ID, s.Holder)
		}
	}
	for _, w := range wanted {
		if holder, missing := holders[w.Hash]; missing {
			key := Key{ID: newKeyID(), Holder: holder, FromFile: true, Created: now, CreatedBy: author}
			plan.Added = append(plan.Added, key)
			name(w.Hash, key)
		}
	}
	return plan, nil
}

// Mirror gives each key that the version names an item, and deletes the items of other file keys.
// No key works or fails because of it. It is for a rollback to a release that reads only items.
func (k *Keys) Mirror(ctx context.Context) error {
	named := k.view.FileKeys()
	if named == nil {
		return nil
	}
	items, err := k.items(ctx)
	if err != nil {
		return err
	}
	// A conflict is a revocation, which must stand, or another apply's mirror.
	unlessConflict := func(err error) error {
		if errors.Is(err, store.ErrConflict) {
			return nil
		}
		return err
	}
	byHash := map[string]storedKey{}
	var dropped []storedKey
	for _, item := range items {
		byHash[item.hash] = item
		if _, ok := named[item.hash]; !ok && item.FromFile && !item.ending() {
			dropped = append(dropped, item)
		}
	}
	err = writeEach(dropped, func(_ int, item storedKey) error {
		return unlessConflict(k.Table.Delete(ctx, keyAt(item.hash), store.IfVersion(item.version)))
	})
	if err != nil {
		return err
	}
	missing := slices.DeleteFunc(slices.Collect(maps.Keys(named)), func(hash string) bool { return byHash[hash].ID == named[hash].ID || byHash[hash].ending() })
	return writeEach(missing, func(_ int, hash string) error {
		_, err := store.Save(ctx, k.Table, keyAt(hash), keyIn(k.view, hash, nil), time.Time{}, store.IfVersion(byHash[hash].version))
		return unlessConflict(err)
	})
}

func (k *Keys) holdersByHash(ctx context.Context, next *config.View, wanted []FileKey) (map[string]Holder, error) {
	holders := map[string]Holder{}
	for _, w := range wanted {
		digits, ok := strings.CutPrefix(w.Hash, "sha256:")
		if sum, err := hex.DecodeString(digits); !ok || err != nil || len(sum) != 32 || digits != strings.ToLower(digits) {
			return nil, fmt.Errorf("%w: the key of %s must be sent as sha256: and 64 lower-case hex digits", ErrInvalid, w.Holder)
		}
		holder, _ := FindHolder(next, w.Holder.Kind, w.Holder.ID)
		if other, taken := holders[w.Hash]; taken && other != holder {
			return nil, fmt.Errorf("%w: %s and %s have the same key; give each its own", ErrInvalid, other, holder)
		}
		holders[w.Hash] = holder
	}
	if len(holders) == 0 {
		return holders, nil
	}
	reserved, err := k.adminHashes(ctx)
	for _, hash := range reserved {
		if holder, ok := holders[hash]; ok {
			return nil, fmt.Errorf("%w: the key of %s is the admin token; give it its own", ErrInvalid, holder)
		}
	}
	return holders, err
}

// keyIn returns the key with a hash under view, or nil. item is its stored item, if it has one.
// The version says which file keys there are and whose, and an item says only whether one has ended.
func keyIn(view *config.View, hash string, item *Key) *Key {
	if view == nil || view.FileKeys() == nil || item != nil && !item.FromFile {
		return item
	}
	named, ok := view.FileKeys()[hash]
	if !ok {
		if item != nil && item.ending() {
			return item
		}
		return nil
	}
	holder, _ := FindHolder(view, Kind(named.Kind), named.Holder)
	key := &Key{ID: named.ID, Holder: holder, FromFile: true, Created: named.Created, CreatedBy: named.CreatedBy}
	if item != nil {
		key.Expires, key.Revoked, key.RevokedBy, key.ReplacedBy = item.Expires, item.Revoked, item.RevokedBy, item.ReplacedBy
	}
	return key
}

// stillIn is false for a file key that view does not name.
func (s *storedKey) stillIn(view *config.View) bool {
	return !s.FromFile || view.FileKeys() == nil || view.FileKeys()[s.hash].ID == s.ID
}
