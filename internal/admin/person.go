package admin

import (
	"context"
	"errors"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/people"
)

// A Person is an account at an issuer.
type Person struct {
	ID string `json:"id"` // ISSUER#SUBJECT
	people.Entry
	Suspension *config.Suspension `json:"suspension,omitzero"`
}

func (r *request) describePerson(e people.Entry) Person {
	return Person{e.Account(), e, r.View.Suspension(e.Issuer, e.Subject)}
}

// seesPerson gives a limited role those who were last seen in its tenant, and not in an earlier one of that name.
func (r *request) seesPerson(e people.Entry) bool {
	return !r.limited() || e.Tenant == r.operator.Tenant && e.TenantSince == r.View.Since(config.KindTenant, e.Tenant)
}

// suspendedEntry stands in for a suspended person whom the directory never had, or no longer has.
func suspendedEntry(s *config.Suspension) people.Entry {
	e := people.Entry{Issuer: s.Issuer, Subject: s.Subject, Name: s.Subject, Tenant: s.Tenant, TenantSince: s.TenantSince}
	if len(s.Names) > 0 {
		e.Name, e.EarlierNames = s.Names[0], s.Names[1:]
	}
	return e
}

// A PersonQuery selects people.
type PersonQuery struct {
	Tenant    string `json:"tenant,omitzero"`
	Name      string `json:"name,omitzero"` // its start, in any case
	Suspended bool   `json:"suspended,omitzero"`
	Paging
}

// maxPeopleExamined bounds the work of a page whose filter matches few.
const maxPeopleExamined = 20_000

// ListPeople lists those who have called with a token, have signed in as operators or are suspended, in order of name.
func (a *Admin) ListPeople(ctx context.Context, operator identity.Operator, q PersonQuery) (Page[Person], error) {
	return perform(ctx, a, operator, reading("person:list", q.Tenant), func(r *request) (none Page[Person], _ error) {
		tenant, badTenant := r.tenantFilter(q.Tenant)
		size, badSize := q.size()
		after, badCursor := q.after()
		if err := errors.Join(badTenant, badSize, badCursor); err != nil {
			return none, err
		}
		prefix, found, listed := strings.TrimSpace(q.Name), []Person{}, map[string]bool{}
		add := func(e people.Entry) {
			p := r.describePerson(e)
			if !listed[p.ID] && r.seesPerson(e) && (tenant == "" || e.Tenant == tenant) && (p.Suspension != nil || !q.Suspended) {
				found = append(found, p)
			}
			listed[p.ID] = true
		}
		var last, stoppedAt string
		for e, err := range a.People.All(ctx, prefix, after, DefaultLimit) {
			if err != nil {
				return none, err
			}
			if len(found) > size || len(listed) == maxPeopleExamined {
				stoppedAt = last
				break
			}
			add(e)
			last = e.Key()
		}
		for s := range r.View.Suspensions() {
			if e := suspendedEntry(s); strings.HasPrefix(e.Key(), people.NameKey(prefix)) && (stoppedAt == "" || e.Key() <= stoppedAt) {
				add(e)
			}
		}
		page, err := paginate(found, q.Paging, Person.Key)
		if page.Next == "" && stoppedAt != "" {
			page.Next = cursorAfter(stoppedAt)
		}
		return page, err
	})
}

// operatorsOf returns the entries that give a person a role: those that stand for them alone, and any that their claims match.
func operatorsOf(view *config.View, p people.Person, cover *config.Suspension) (entries []config.Operator) {
	ids := cover.Operators(view)
	for _, person := range recalled(view, p) {
		if entry, _ := person.OperatorEntry(view); entry != nil {
			ids = append(ids, entry.ID)
		}
	}
	return slices.DeleteFunc(slices.Clone(view.Operators), func(o config.Operator) bool { return !slices.Contains(ids, o.ID) })
}

// agentsOf returns the agents that a person owns.
func agentsOf(view *config.View, cover *config.Suspension) []config.Agent {
	owners := cover.Owners(view)
	return slices.DeleteFunc(slices.Clone(view.Agents), func(agent config.Agent) bool { return !slices.Contains(owners, config.OwnerKey(agent.Owner)) })
}
