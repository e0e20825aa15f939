package admin

import (
	"context"
	"errors"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
)

// A Key describes a key, and holds neither it nor its hash.
type Key struct {
	identity.Key
	State identity.State `json:"state"`
}

func (a *Admin) describeKey(key identity.Key) Key { return Key{key, key.State(a.Now())} }

// A NewKey is a key with its secret, which is shown this once.
type NewKey struct {
	Key        Key    `json:"key"`
	Secret     string `json:"secret"`
	GatewayURL string `json:"gateway_url,omitzero"` // without /mcp
}

// managesKeysOf reports whether the operator may see and change a holder's keys. A
// limited role cannot manage operators' keys, with which it could act as someone else.
// Nor does it see those of an earlier tenant of its tenant's name.
func (r *request) managesKeysOf(h identity.Holder) bool {
	return !r.limited() || h.Kind == identity.KindAgent && h.Tenant == r.operator.Tenant && h.Since >= r.View.Since(config.KindTenant, h.Tenant)
}

// recordTenantOf lets a tenant read the records of its agents' keys.
func (r *request) recordTenantOf(h identity.Holder) {
	if h.Kind == identity.KindAgent {
		r.record.Tenant = h.Tenant
	}
}

// A KeyQuery selects keys.
type KeyQuery struct {
	Holder string `json:"holder,omitzero"` // an agent's or an operator's id
	Paging
}

// Keys lists keys, revoked and expired ones too, oldest first.
func (a *Admin) Keys(ctx context.Context, operator identity.Operator, q KeyQuery) (Page[Key], error) {
	return perform(ctx, a, operator, reading("key:list", q.Holder), func(r *request) (Page[Key], error) {
		read := func() (keys []Key, _ error) {
			stored, err := a.keys().In(r.View).List(ctx)
			for _, key := range stored {
				if r.managesKeysOf(key.Holder) && (q.Holder == "" || q.Holder == key.Holder.ID) {
					keys = append(keys, a.describeKey(key))
				}
			}
			return keys, err
		}
		return acrossPages(a, r, q.Paging, q.Holder, read, func(keys []Key) (Page[Key], error) {
			return paginateSorted(keys, q.Paging, func(k Key) string { return k.Created.UTC().Format(sortableTime) + k.ID })
		})
	})
}

const sortableTime = "20060102150405.000000000"

// CreateKeyInput is the input of CreateKey. Give Agent or Operator.
type CreateKeyInput struct {
	Agent     string          `json:"agent,omitzero"`
	Operator  string          `json:"operator,omitzero"`
	Note      string          `json:"note,omitzero"`
	ExpiresIn config.Duration `json:"expires_in,omitzero"` // zero for never
	// IfVersion is the version of the configuration that was seen, which says what the key will open.
	IfVersion *int `json:"if_version,omitzero"`
}

// maxNote is small because every key is read to find one by its id.
const maxNote = 256

// CreateKey makes a key for an agent or an operator.
func (a *Admin) CreateKey(ctx context.Context, operator identity.Operator, in CreateKeyInput) (NewKey, error) {
	act, kind, id := changing("key:create", in.Agent), identity.KindAgent, in.Agent
	if in.Operator != "" {
		act, kind, id = changing("key:create", in.Operator).allTenants(), identity.KindOperator, in.Operator
	}
	return perform(ctx, a, operator, act, func(r *request) (NewKey, error) {
		if (in.Agent == "") == (in.Operator == "") {
			return NewKey{}, Errorf(ErrInvalid, "name either the agent or the operator that the key is for")
		}
		if len(in.Note) > maxNote {
			return NewKey{}, Errorf(ErrInvalid, "the note has %d bytes, and the limit is %d", len(in.Note), maxNote)
		}
		holder, found := identity.FindHolder(r.View, kind, id)
		if !found || !r.managesKeysOf(holder) {
			return NewKey{}, Errorf(ErrNotFound, "there is no %s %.64q; add it first", kind, id)
		}
		r.recordTenantOf(holder)
		if err := r.checkVersion(in.IfVersion); err != nil {
			return NewKey{}, err
		}
		options := identity.KeyOptions{Note: redact.MaskText(in.Note), Author: r.operator.Name}
		if in.ExpiresIn != 0 {
			options.Expires = a.Now().Add(in.ExpiresIn.Std()).UTC()
		}
		key, secret, err := a.keys().Create(ctx, holder, options)
		if err != nil {
			return NewKey{}, err
		}
		r.summarize("created key %s for %s", key.ID, holder)
		return NewKey{a.describeKey(key), secret, a.gatewayURL(ctx, r)}, nil
	})
}

func (a *Admin) key(ctx context.Context, r *request, id string) (identity.Key, error) {
	key, err := a.keys().In(r.View).Get(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && !r.managesKeysOf(key.Holder) {
		return identity.Key{}, Errorf(ErrNotFound, "there is no key with that id; see `mcpgate keys list`")
	}
	r.recordTenantOf(key.Holder)
	return key, err
}

// RevokeKey ends a key for good. Every instance refuses it within five seconds.
func (a *Admin) RevokeKey(ctx context.Context, operator identity.Operator, ref Ref) (Key, error) {
	// The id is recorded once it is known to be one: people paste the key itself.
	return perform(ctx, a, operator, changing("key:revoke", ""), func(r *request) (Key, error) {
		key, err := a.key(ctx, r, ref.ID)
		if err != nil {
			return Key{}, err
		}
		r.record.Target = key.ID
		if key.Holder.Kind == identity.KindOperator {
			if err := a.checkAdminRemains(ctx, r.View, nil, []identity.Key{key}); err != nil {
				return Key{}, err
			}
		}
		if key, err = a.keys().In(r.View).Revoke(ctx, key.ID, r.operator.Name); err != nil {
			return Key{}, err
		}
		r.summarize("revoked key %s of %s", key.ID, key.Holder)
		return a.describeKey(key), nil
	})
}

// RotateKeyInput is the input of RotateKey.
type RotateKeyInput struct {
	ID string `json:"-" path:"id"`
	// Overlap is how long the old key goes on working. Zero ends it at once.
	Overlap config.Duration `json:"overlap,omitzero"`
}

// RotateKey makes a key's successor.
func (a *Admin) RotateKey(ctx context.Context, operator identity.Operator, in RotateKeyInput) (NewKey, error) {
	return perform(ctx, a, operator, changing("key:rotate", ""), func(r *request) (NewKey, error) {
		old, err := a.key(ctx, r, in.ID)
		if err != nil {
			return NewKey{}, err
		}
		r.record.Target = old.ID
		if !old.Holder.In(r.View) {
			return NewKey{}, Errorf(ErrConflict, "%s was removed, replaced or moved since this key was made, so a new key would not work", old.Holder)
		}
		key, secret, err := a.keys().In(r.View).Rotate(ctx, old.ID, in.Overlap.Std(), r.operator.Name)
		if err != nil {
			return NewKey{}, err
		}
		r.summarize("rotated key %s of %s to %s, with an overlap of %s", old.ID, old.Holder, key.ID, in.Overlap)
		return NewKey{a.describeKey(key), secret, a.gatewayURL(ctx, r)}, nil
	})
}
