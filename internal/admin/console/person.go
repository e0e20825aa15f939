package console

import (
	"mcpgate/internal/admin"
)

// personAddress has the account in its query, since a front door may rewrite an escaped slash in a path.
func personAddress(id string) string { return "people/person?" + query("id", id) }

type peoplePage struct {
	Items               []admin.Person
	Filtered, Suspended bool
	More                string
}

func showPeople(r *request) error {
	q := admin.PersonQuery{Tenant: r.field("tenant"), Name: r.field("name"), Suspended: r.checked("suspended")}
	page := peoplePage{Filtered: q != admin.PersonQuery{}, Suspended: q.Suspended}
	q.Paging = admin.Paging{Limit: rowsPerPage, Cursor: r.field("cursor")}
	found, err := r.admin.ListPeople(r.ctx, r.operator, q)
	if err != nil {
		r.failure = r.explain(err) // The page keeps the filters, so that they can be corrected.
	}
	page.Items, page.More = found.Items, r.more(found.Next)
	return r.show("people", "People", page)
}

func (r *request) personRef() admin.PersonRef { return admin.PersonRef{Person: r.field("id")} }

type personPage struct {
	admin.PersonDetail
	abilityWindows
}

func showPerson(r *request) error {
	if r.field("id") == "" {
		return r.goTo("people")
	}
	found, err := r.admin.Person(r.ctx, r.operator, r.personRef())
	if err != nil {
		return err
	}
	return r.show("person", found.Name, personPage{found, r.abilityWindows(found.Abilities, found.Others)})
}

func suspendPerson(r *request) error {
	change, err := r.admin.SuspendPerson(r.ctx, r.operator, admin.SuspendInput{PersonRef: r.personRef(), Reason: r.field("reason"), Names: r.lines("names"), Seen: r.seen()})
	text := "Suspended. Every instance refuses them within five seconds."
	if !change.Changed {
		text = "They were already suspended."
	}
	if len(change.Agents) > 0 {
		text += " The keys of " + count(len(change.Agents), "agent") + " are refused too."
	}
	return r.changedPerson(change, text+" This ended "+change.Ended.String()+".", err)
}

func restorePerson(r *request) error {
	change, err := r.admin.RestorePerson(r.ctx, r.operator, admin.RestoreInput{PersonRef: r.personRef(), Seen: r.seen()})
	text := "Restored. They sign their clients in and connect their accounts again."
	if !change.Changed {
		text = "They are not suspended. Nothing changed."
	}
	return r.changedPerson(change, text, err)
}

func signOutPerson(r *request) error {
	change, err := r.admin.SignOutPerson(r.ctx, r.operator, admin.SignOutInput{PersonRef: r.personRef(), Grant: r.field("grant")})
	text := "Signed " + count(len(change.Ended.Grants), "client") + " out."
	if !change.Changed {
		text = "That was already so. Nothing changed."
	}
	return r.changedPerson(change, text, err)
}

func (r *request) changedPerson(change admin.PersonChange, text string, err error) error {
	if err != nil {
		return err
	}
	return r.done(personAddress(change.Person.ID), notice{Text: text, Warnings: change.Warnings, Undone: change.Incomplete})
}
