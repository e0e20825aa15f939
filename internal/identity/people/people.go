// Package people is the directory of those who have called with a token, or signed in as operators.
// It only informs: no call waits on what it holds, and suspensions are kept with the configuration.
package people

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/text/visible"
)

// An Entry is what is known of one account. Its names are outside text.
type Entry struct {
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
	Name    string `json:"name"`
	// EarlierNames are the latest first.
	EarlierNames []string `json:"earlier_names,omitempty"`
	// Tenant is where they last called. For someone who never has, it is the tenant that their operator role is limited to.
	Tenant      string `json:"tenant,omitzero"`
	TenantSince int    `json:"tenant_since,omitzero"`
	// Operator means that they have signed in as one.
	Operator  bool      `json:"operator,omitzero"`
	FirstSeen time.Time `json:"first_seen,omitzero"`
	// LastSeen can be up to Interval behind.
	LastSeen time.Time `json:"last_seen,omitzero"`
}

// Account returns ISSUER#SUBJECT.
func (e Entry) Account() string { return config.PersonID(e.Issuer, e.Subject) }

// Names returns all of them, the latest first.
func (e Entry) Names() []string { return append([]string{e.Name}, e.EarlierNames...) }

// HasName reports whether the person has or had a name, in any case.
func (e Entry) HasName(name string) bool {
	return slices.ContainsFunc(e.Names(), func(own string) bool { return strings.EqualFold(own, name) })
}

// Key is the entry's place in a listing.
func (e Entry) Key() string { return e.rowKey(e.Name).Sort }

// A record is an account's entry with its proofs. Each of its names has a row, which is a copy of the entry alone.
type record struct {
	Entry Entry `json:"entry"`
	// Elsewhere is when they were last seen in a tenant other than the entry's.
	Elsewhere time.Time `json:"elsewhere,omitzero"`
	// An issuer's access tokens and ID tokens can have different claims, so each use keeps its own proof, encrypted.
	Caller   string `json:"caller,omitzero"`
	Operator string `json:"operator,omitzero"`
}

const (
	rowPartition = "person#name"
	proofPurpose = "person proof"
	maxNameInKey = 200
)

func (e Entry) recordKey() store.Key {
	return store.Key{Partition: "person#" + config.PersonDigest(e.Issuer, e.Subject), Sort: "record"}
}

func (e Entry) rowKey(name string) store.Key {
	return store.Key{Partition: rowPartition, Sort: NameKey(name) + " " + config.PersonDigest(e.Issuer, e.Subject)}
}

// NameKey returns the start of the Key of everyone whose name starts with name.
func NameKey(name string) string {
	return visible.Clip(strings.ToLower(strings.ToValidUTF8(name, "\uFFFD")), maxNameInKey)
}

// A Directory keeps people in the State table. Set its fields before first use.
type Directory struct {
	State  store.Table
	Box    *secret.Box
	Now    func() time.Time
	Logger *slog.Logger

	noted recentWrites
}

// A Person is an entry, and what their issuer last said of them.
type Person struct {
	Entry
	// Elsewhere is when they were last seen in a tenant other than the entry's.
	Elsewhere time.Time
	// AsCaller and AsOperator are nil if no such proof is kept.
	AsCaller, AsOperator *identity.Proof
}

// Get returns an account's person, or store.ErrNotFound.
func (d *Directory) Get(ctx context.Context, issuer, subject string) (Person, error) {
	r, _, err := store.Load[record](ctx, d.State, Entry{Issuer: issuer, Subject: subject}.recordKey())
	if err != nil {
		return Person{}, err
	}
	open := func(encrypted string) (proof *identity.Proof) {
		if encrypted != "" {
			if failure := d.Box.DecryptJSON(ctx, proofPurpose, encrypted, []byte(r.Entry.Account()), &proof); !errors.Is(failure, secret.ErrDecrypt) {
				err = errors.Join(err, failure)
			}
		}
		return proof
	}
	person := Person{Entry: r.Entry, Elsewhere: r.Elsewhere, AsCaller: open(r.Caller), AsOperator: open(r.Operator)}
	return person, err
}

// Named returns the accounts that have or had a name.
func (d *Directory) Named(ctx context.Context, name string) ([]Entry, error) {
	entries, err := store.LoadAll[Entry](ctx, d.State, store.Prefix(rowPartition, NameKey(name)+" "))
	return slices.DeleteFunc(entries, func(e Entry) bool { return !e.HasName(name) }), err
}

// All yields, in order of Key and from the one after a key, the people whose name starts with prefix. It reads no proof.
func (d *Directory) All(ctx context.Context, prefix, after string, batch int) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		keys := store.Prefix(rowPartition, NameKey(prefix))
		keys.Limit = batch
		for keys.From = max(keys.From, after+"\x01"); keys.To == "" || keys.From <= keys.To; {
			items, err := d.State.Query(ctx, keys)
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for _, item := range items {
				keys.From = item.Sort + "\x01"
				if e, err := store.Decode[Entry](item); (err != nil || e.Key() == item.Sort) && !yield(e, err) {
					return
				}
			}
			if len(items) < batch {
				return
			}
		}
	}
}
