package admin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/identity/people"
	"mcpgate/internal/store"
)

// A PersonRef names a person.
type PersonRef struct {
	// Person is a name that records give or gave them, or ISSUER#SUBJECT.
	Person string `json:"person"`
}

const maxPersonRef = 1024

// findPerson looks in the directory and among the suspended, and then in the audit log, which may be older than the directory.
// A role over all tenants can also name an account that nothing has seen.
func (a *Admin) findPerson(ctx context.Context, r *request, ref PersonRef) (none people.Person, _ error) {
	text := strings.TrimSpace(ref.Person)
	if text == "" || len(text) > maxPersonRef {
		return none, Errorf(ErrInvalid, "name the person as records do, or as ISSUER#SUBJECT; see `mcpgate people list`")
	}
	found, err := a.knownPeople(ctx, r, text)
	if err == nil && len(found) == 0 {
		found, err = a.recordedPeople(ctx, r, text)
	}
	issuer, subject, isAccount := config.ParsePersonID(text)
	at := slices.IndexFunc(r.View.Issuers, func(i config.Issuer) bool { return discovery.SameURL(i.URL, issuer) })
	switch {
	case err != nil:
		return none, err
	case len(found) > 1:
		return none, ambiguous(text, found)
	case len(found) == 1:
		return found[0], nil
	case r.limited():
		return none, Errorf(ErrNotFound, "tenant %s has no person %.256q; see `mcpgate people list`", r.operator.Tenant, text)
	case !isAccount:
		return none, Errorf(ErrNotFound, "no account was found with the name %.256q; name someone who has not called as ISSUER#SUBJECT; see `mcpgate people list`", text)
	case at < 0:
		return none, Errorf(ErrNotFound, "there is no issuer %.256q; write its url as the configuration has it", issuer)
	}
	return people.Person{Entry: people.Entry{Issuer: r.View.Issuers[at].URL, Subject: subject, Name: subject}}, nil
}

func ambiguous(name string, found []people.Person) error {
	var accounts []string
	for _, p := range found[:min(len(found), maxDifferences)] {
		seen := "never seen"
		if !p.LastSeen.IsZero() {
			seen = "last seen " + p.LastSeen.Format(time.DateOnly)
		}
		accounts = append(accounts, p.Account()+" ("+p.Name+", "+seen+")")
	}
	// Not Errorf, whose masking could take a subject for a secret.
	return &Error{Code: ErrConflict, Message: "more than one account has had the name " + name + ", so give one of these in its place: " + strings.Join(accounts, ", ")}
}

// knownPeople returns those in the directory or suspended whom text names, and the operator sees.
func (a *Admin) knownPeople(ctx context.Context, r *request, text string) ([]people.Person, error) {
	if issuer, subject, ok := config.ParsePersonID(text); ok {
		p, known, err := a.knownPerson(ctx, r, issuer, subject)
		if !known || !r.seesPerson(p.Entry) {
			return nil, err
		}
		return []people.Person{p}, err
	}
	entries, err := a.People.Named(ctx, text)
	if err != nil {
		return nil, err
	}
	for s := range r.View.Suspensions() {
		if e := suspendedEntry(s); e.HasName(text) {
			entries = append(entries, e)
		}
	}
	return a.peopleOf(ctx, r, entries)
}

func (a *Admin) knownPerson(ctx context.Context, r *request, issuer, subject string) (_ people.Person, known bool, _ error) {
	p, err := a.People.Get(ctx, issuer, subject)
	if !errors.Is(err, store.ErrNotFound) {
		return p, err == nil, err
	}
	if s := r.View.Suspension(issuer, subject); s != nil {
		return people.Person{Entry: suspendedEntry(s)}, true, nil
	}
	return p, false, nil
}

// peopleOf returns each account once, as the directory has it now, unless the operator does not see it there.
func (a *Admin) peopleOf(ctx context.Context, r *request, entries []people.Entry) (found []people.Person, _ error) {
	slices.SortStableFunc(entries, func(a, b people.Entry) int { return strings.Compare(a.Account(), b.Account()) })
	for _, e := range slices.CompactFunc(entries, func(a, b people.Entry) bool { return a.Account() == b.Account() }) {
		p, known, err := a.knownPerson(ctx, r, e.Issuer, e.Subject)
		if err != nil {
			return nil, err
		}
		if !known {
			p.Entry = e
		}
		if r.seesPerson(p.Entry) {
			found = append(found, p)
		}
	}
	return found, nil
}

// recordedPeople returns the accounts that text names in as much of the log, from its end, as can be read in a moment.
func (a *Admin) recordedPeople(ctx context.Context, r *request, text string) ([]people.Person, error) {
	wanted, entries := config.OwnerKey(text), map[string]people.Entry{}
	_, err := a.Audit.List(ctx, audit.Filter{Patience: readsPatience, ReadableKeys: audit.PersonKeys(text), Readable: func(record *audit.Record) bool {
		name, account := cmp.Or(record.Person, record.Operator, record.Subject), config.PersonID(record.Issuer, record.Subject)
		if record.Subject == "" || account != wanted && config.OwnerKey(name) != wanted {
			return false
		}
		e, seen := entries[account]
		if !seen {
			e = people.Entry{Issuer: record.Issuer, Subject: record.Subject, Name: name, LastSeen: record.Time}
		}
		if !e.HasName(name) {
			e.EarlierNames = append(e.EarlierNames, name)
		}
		if record.Operator != "" {
			e.Operator = true
		} else if e.Tenant == "" {
			e.Tenant, e.TenantSince = record.Tenant, record.TenantSince
		}
		entries[account] = e
		return false // A page of one account's records would end the search for a second.
	}})
	if err != nil {
		return nil, err
	}
	return a.peopleOf(ctx, r, slices.Collect(maps.Values(entries)))
}

// ofPerson returns the test and the index's keys for a person's records: those of their account, and of the keys that go by their name.
// It is nil for a name that stands for no known account, which is then compared as it is.
func (a *Admin) ofPerson(ctx context.Context, r *request, text string) (func(*audit.Record) bool, []audit.IndexKey, error) {
	if text == "" {
		return nil, nil, nil
	}
	found, err := a.knownPeople(ctx, r, text)
	issuer, subject, isAccount := config.ParsePersonID(text)
	cover := &config.Suspension{Issuer: issuer, Subject: subject}
	switch {
	case err != nil || len(found) == 0 && !isAccount:
		return nil, nil, err
	case len(found) > 1:
		return nil, nil, ambiguous(text, found)
	case len(found) == 1:
		if cover, err = a.coverOf(ctx, r, found[0]); err != nil {
			return nil, nil, err
		}
	}
	account, owners := config.PersonID(cover.Issuer, cover.Subject), cover.Owners(r.View)
	return func(record *audit.Record) bool {
		if record.Subject != "" {
			return config.PersonID(record.Issuer, record.Subject) == account
		}
		return slices.Contains(owners, config.OwnerKey(cmp.Or(record.Person, record.Operator)))
	}, audit.PersonKeys(owners...), nil
}

// recalled returns the person as each proof that is kept has them, under view.
func recalled(view *config.View, p people.Person) (all []*identity.Person) {
	for _, proof := range []*identity.Proof{p.AsCaller, p.AsOperator} {
		if proof != nil {
			if person, err := proof.Recall(view); err == nil {
				all = append(all, person)
			}
		}
	}
	return all
}

// coverOf returns the person's suspension, or else whom and what one would cover. An earlier name that has passed to another account is left out.
func (a *Admin) coverOf(ctx context.Context, r *request, p people.Person) (*config.Suspension, error) {
	if s := r.View.Suspension(p.Issuer, p.Subject); s != nil {
		return s, nil
	}
	cover := &config.Suspension{Issuer: p.Issuer, Subject: p.Subject, Claims: map[string]string{}, Tenant: p.Tenant, TenantSince: p.TenantSince}
	if !p.LastSeen.IsZero() {
		cover.Names = []string{p.Name}
	}
	for _, person := range recalled(r.View, p) {
		maps.Copy(cover.Claims, person.PersonalClaims(r.View))
	}
	for _, name := range p.EarlierNames {
		shared, err := a.isAnothers(ctx, p, name)
		if err != nil {
			return nil, err
		}
		if shared {
			maps.DeleteFunc(cover.Claims, func(_, value string) bool { return strings.EqualFold(value, name) })
		} else {
			cover.Names = append(cover.Names, name)
		}
	}
	return cover, nil
}

// isAnothers reports whether name is now that of an account other than p.
func (a *Admin) isAnothers(ctx context.Context, p people.Person, name string) (bool, error) {
	entries, err := a.People.Named(ctx, name)
	return slices.ContainsFunc(entries, func(e people.Entry) bool { return e.Account() != p.Account() && strings.EqualFold(e.Name, name) }), err
}
