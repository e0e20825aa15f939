package identity

import (
	"context"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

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

	put, remove []storedKey
}

// Changed reports whether the import adds or drops a key.
func (i Imported) Changed() bool { return len(i.Added)+len(i.Dropped) > 0 }

// Import makes wanted the whole set of keys from the file: those of an earlier
// file that it lacks are dropped. Created keys stay. It is safe to repeat after a failure.
func (k *Keys) Import(ctx context.Context, wanted []FileKey, author string) (Imported, error) {
	plan, err := k.PlanImport(ctx, wanted, author)
	if err != nil {
		return Imported{}, err
	}
	// The writes are conditional, so that they cannot undo a concurrent revocation.
	for _, s := range plan.put {
		if _, err := store.Save(ctx, k.Table, keyAt(s.hash), s.Key, time.Time{}, store.IfVersion(s.version)); err != nil {
			return Imported{}, err
		}
	}
	for _, s := range plan.remove {
		if err := k.Table.Delete(ctx, keyAt(s.hash), store.IfVersion(s.version)); err != nil {
			return Imported{}, err
		}
	}
	return plan, nil
}

// PlanImport returns what Import would do, or why it would refuse, and changes nothing.
func (k *Keys) PlanImport(ctx context.Context, wanted []FileKey, author string) (plan Imported, err error) {
	holders, err := k.holdersByHash(ctx, wanted)
	if err != nil {
		return plan, err
	}
	stored, err := k.all(ctx)
	if err != nil {
		return plan, err
	}
	now := k.Now().UTC()
	versions := map[string]store.Version{}
	for _, s := range stored {
		holder, inFile := holders[s.hash]
		ending := !s.Revoked.IsZero() || s.ReplacedBy != "" // Such a key keeps its item, so that no file revives it.
		switch {
		case !inFile:
			if s.FromFile && !ending {
				plan.Dropped, plan.remove = append(plan.Dropped, s.Key), append(plan.remove, s)
			}
		case s.State(now) != Active:
			plan.Dead = append(plan.Dead, s.Key)
			delete(holders, s.hash)
		case holder == s.Holder:
			delete(holders, s.hash)
		case s.FromFile && !ending && holder.Kind == s.Holder.Kind: // The file renamed or moved its holder.
			plan.Dropped, versions[s.hash] = append(plan.Dropped, s.Key), s.version
		default:
			return Imported{}, fmt.Errorf("%w: the key of %s is already key %s, of %s; give it another", ErrInvalid, holder, s.ID, s.Holder)
		}
	}
	for _, w := range wanted {
		if _, missing := holders[w.Hash]; missing {
			key := Key{ID: newKeyID(), Holder: w.Holder, FromFile: true, Created: now, CreatedBy: author}
			plan.Added, plan.put = append(plan.Added, key), append(plan.put, storedKey{key, w.Hash, versions[w.Hash]})
			delete(holders, w.Hash)
		}
	}
	return plan, nil
}

func (k *Keys) holdersByHash(ctx context.Context, wanted []FileKey) (map[string]Holder, error) {
	holders := map[string]Holder{}
	for _, w := range wanted {
		digits, ok := strings.CutPrefix(w.Hash, "sha256:")
		if sum, err := hex.DecodeString(digits); !ok || err != nil || len(sum) != 32 || digits != strings.ToLower(digits) {
			return nil, fmt.Errorf("%w: the key of %s must be sent as sha256: and 64 lower-case hex digits", ErrInvalid, w.Holder)
		}
		if other, taken := holders[w.Hash]; taken && other != w.Holder {
			return nil, fmt.Errorf("%w: %s and %s have the same key; give each its own", ErrInvalid, other, w.Holder)
		}
		holders[w.Hash] = w.Holder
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
