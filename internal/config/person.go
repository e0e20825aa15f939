package config

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Suspension shuts a person out, with their operator role and the agents that they own.
type Suspension struct {
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
	// Names are those that the person was known by, the latest first. They find the person's agents and operator entries, and never another account.
	Names []string `json:"names,omitempty"`
	// Claims are the values that they had of Issuer.PersonalClaims. They find operator entries.
	Claims map[string]string `json:"claims,omitempty"`
	// Tenant is the one that they were last seen in.
	Tenant      string `json:"tenant,omitzero"`
	TenantSince int    `json:"tenant_since,omitzero"`

	By string `json:"by"`
	// ByTenant means that the role of By was limited to Tenant. Such a role can lift no other suspension.
	ByTenant bool      `json:"by_tenant,omitzero"`
	Reason   string    `json:"reason,omitzero"`
	Time     time.Time `json:"time"`
}

// A personStanding is kept for everyone who has ever been suspended.
type personStanding struct {
	Since      int         `json:"since"` // the version that last suspended them
	Suspension *Suspension `json:"suspension,omitzero"`
	// Operators are the entries that a lifted suspension covered.
	Operators []string `json:"operators,omitempty"`
}

// PersonID names one account at one issuer.
func PersonID(issuer, subject string) string { return strings.TrimSuffix(issuer, "/") + "#" + subject }

// PersonDigest stands for PersonID where that would be too long, or say too much. Stored keys and servers rely on it.
func PersonDigest(issuer, subject string) string {
	return shortDigest([]byte(PersonID(issuer, subject)))
}

// ParsePersonID reads ISSUER#SUBJECT. A name can have a # too, as a guest's at Entra ID does, but it is no URL.
func ParsePersonID(text string) (issuer, subject string, ok bool) {
	issuer, subject, _ = strings.Cut(text, "#")
	return issuer, subject, subject != "" && (strings.HasPrefix(issuer, "https://") || strings.HasPrefix(issuer, "http://"))
}

// PersonalClaims returns the claims of which a value stands for one person, and not for a group.
func (i *Issuer) PersonalClaims() []string {
	return []string{cmp.Or(i.PersonClaim, "sub"), "sub", "oid", "uid", "email", "preferred_username", "upn", "unique_name", "username", "cognito:username"}
}

func (s *Suspension) hasName(name string) bool {
	return slices.ContainsFunc(s.Names, func(own string) bool { return strings.EqualFold(own, name) })
}

// Operators returns the ids of the entries that stand for the person alone. One with only a key does if it has their name.
func (s *Suspension) Operators(view *View) (ids []string) {
	issuer := Issuer{}
	if at := slices.IndexFunc(view.Issuers, func(i Issuer) bool { return PersonID(i.URL, "") == PersonID(s.Issuer, "") }); at >= 0 {
		issuer = view.Issuers[at]
	}
	for _, o := range view.Operators {
		claim := cmp.Or(o.Claim, "sub")
		personal := PersonID(o.Issuer, "") == PersonID(s.Issuer, "") && slices.Contains(issuer.PersonalClaims(), claim)
		if o.Issuer == "" && s.hasName(o.ID) || personal && (o.Value == s.Subject || o.Value == s.Claims[claim] || s.hasName(o.Value)) {
			ids = append(ids, o.ID)
		}
	}
	return ids
}

// Owners returns all that an agent's owner, or a record of a key's use, may call the person, as OwnerKey spells it.
func (s *Suspension) Owners(view *View) []string {
	owners := slices.Concat(s.Names, s.Operators(view), []string{PersonID(s.Issuer, s.Subject)})
	for i, owner := range owners {
		owners[i] = OwnerKey(owner)
	}
	return owners
}

// OwnerKey is the same for each way to write one owner. Case tells subjects apart, and not names.
func OwnerKey(owner string) string {
	owner = strings.TrimSpace(owner)
	if issuer, subject, ok := ParsePersonID(owner); ok {
		return PersonID(issuer, subject)
	}
	return strings.ToLower(owner)
}

// A suspensionIndex keeps a call with a key as quick after years of offboarding as before.
type suspensionIndex struct {
	once      sync.Once
	owners    map[string]*Suspension    // by OwnerKey
	operators map[string]personStanding // by the entry's id
}

func (v *View) suspensionIndex() *suspensionIndex {
	index := v.suspended
	index.once.Do(func() {
		index.owners, index.operators = map[string]*Suspension{}, map[string]personStanding{}
		for _, standing := range slices.SortedFunc(maps.Values(v.holders.People), func(a, b personStanding) int { return a.Since - b.Since }) {
			if s := standing.Suspension; s != nil {
				standing.Operators = s.Operators(v)
				for _, owner := range s.Owners(v) {
					index.owners[owner] = s
				}
			}
			for _, id := range standing.Operators {
				index.operators[id] = personStanding{Since: standing.Since, Suspension: cmp.Or(standing.Suspension, index.operators[id].Suspension)}
			}
		}
	})
	return index
}

// OwnerSuspension returns the suspension of the person whom an agent's owner names, or nil.
func (v *View) OwnerSuspension(owner string) *Suspension {
	if len(v.holders.People) == 0 || owner == "" {
		return nil
	}
	return v.suspensionIndex().owners[OwnerKey(owner)]
}

// OperatorSuspension returns Suspension and PersonSince for the one person, if any, whom an operator's entry stands for.
func (v *View) OperatorSuspension(id string) (_ *Suspension, since int) {
	if len(v.holders.People) == 0 {
		return nil, 0
	}
	standing := v.suspensionIndex().operators[id]
	return standing.Suspension, standing.Since
}

func (v *View) standingOf(issuer, subject string) personStanding {
	if len(v.holders.People) == 0 {
		return personStanding{}
	}
	return v.holders.People[PersonID(issuer, subject)]
}

// PersonSince is Since for a person. A suspension makes them a new holder, so that nothing from before it comes back with them.
func (v *View) PersonSince(issuer, subject string) int { return v.standingOf(issuer, subject).Since }

// Suspension returns a person's suspension, or nil.
func (v *View) Suspension(issuer, subject string) *Suspension {
	return v.standingOf(issuer, subject).Suspension
}

// Suspensions yields those in force, in no order.
func (v *View) Suspensions() iter.Seq[*Suspension] {
	return func(yield func(*Suspension) bool) {
		for standing := range maps.Values(v.holders.People) {
			if standing.Suspension != nil && !yield(standing.Suspension) {
				return
			}
		}
	}
}

// Suspend saves the version after base, which has the same document, and the suspension.
func (s *Store) Suspend(ctx context.Context, base *Live, suspension Suspension) (*Live, error) {
	return s.save(ctx, base, base.Document, suspension.By, false, func(next *View) {
		next.holders.People[PersonID(suspension.Issuer, suspension.Subject)] = personStanding{Since: next.version, Suspension: &suspension}
	})
}

// Restore saves the version after base, in which a person is not suspended.
func (s *Store) Restore(ctx context.Context, base *Live, issuer, subject, author string) (*Live, error) {
	return s.save(ctx, base, base.Document, author, false, func(next *View) {
		if was := next.standingOf(issuer, subject); was.Suspension != nil {
			next.holders.People[PersonID(issuer, subject)] = personStanding{Since: was.Since, Operators: was.Suspension.Operators(next)}
		}
	})
}
