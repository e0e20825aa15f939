package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/identity/people"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
	"mcpgate/internal/text/visible"
)

// The types of the events about people.
const (
	SuspendedEvent = "person.suspended"
	RestoredEvent  = "person.restored"
	SignedOutEvent = "person.signed_out"
)

// SuspendInput is the input of SuspendPerson.
type SuspendInput struct {
	PersonRef
	Reason string `json:"reason,omitzero"` // for operators; the person is not told
	// Names are further names by which agents' owners and operators' entries call them. They take an admin of all tenants.
	Names []string `json:"names,omitempty"`
	// Seen takes the Version that Person gave.
	Seen Seen `json:"seen,omitempty"`
}

// A PersonChange is what a suspension, a restoration or a sign-out did.
type PersonChange struct {
	Person Person `json:"person"`
	// Changed is false if they were already so.
	Changed bool `json:"changed"`
	// Agents and Roles are those that the suspension stops, or that work again.
	Agents []string     `json:"agents,omitempty"`
	Roles  []PersonRole `json:"roles,omitempty"`
	Ended  Ended        `json:"ended"`
	// Incomplete means that the suspension holds, but that not all was ended. Repeating it finishes that.
	Incomplete bool     `json:"incomplete,omitzero"`
	Warnings   []string `json:"warnings,omitempty"`
}

const maxGivenNames = 8

// SuspendPerson shuts an account out everywhere, with its operator role and its agents' keys, and ends what it holds.
func (a *Admin) SuspendPerson(ctx context.Context, operator identity.Operator, in SuspendInput) (PersonChange, error) {
	return perform(ctx, a, operator, operating("person:suspend", in.Person), func(r *request) (none PersonChange, _ error) {
		switch {
		case len(in.Names) > 0 && (r.limited() || !r.operator.Has(config.RoleAdmin)):
			return none, Errorf(ErrForbidden, "a further name can be anyone's, so giving one takes an admin of all tenants")
		case len(in.Names) > maxGivenNames || slices.ContainsFunc(in.Names, func(name string) bool { return strings.TrimSpace(name) == "" || len(name) > maxTarget }):
			return none, Errorf(ErrInvalid, "give at most %d names, each of 1 to %d bytes", maxGivenNames, maxTarget)
		}
		p, err := a.personToChange(ctx, r, in.PersonRef)
		if err != nil {
			return none, err
		}
		edit, err := a.retryEdit(ctx, r, func() (Edit, error) { return a.suspendOnce(ctx, r, p, in) })
		if err != nil {
			return none, err
		}
		s := r.View.Suspension(p.Issuer, p.Subject)
		change := r.personChange(p, s, edit.Changed)
		a.endHoldings(ctx, r, p, s, &change)
		if shared, _ := a.isAnothers(ctx, p, p.Name); shared && len(change.Agents) > 0 { // It only informs.
			change.Warnings = append(change.Warnings, "another account also has the name "+p.Name+"; if one of these agents is that account's, make its owner ISSUER#SUBJECT")
		}
		if p.LastSeen.IsZero() && p.Name == p.Subject {
			change.Warnings = append(change.Warnings, "this account has never been seen here, so the suspension stops someone only if "+
				strconv.Quote(p.Subject)+" is exactly their subject at the issuer; that is its sub claim, and seldom their email address")
		}
		did := "suspended "
		if !edit.Changed {
			did = "repeated the suspension of "
		}
		r.summarize("%s%s, and ended %s%s", did, p.Name, change.Ended, strings.TrimSuffix(": "+s.Reason, ": "))
		if change.Incomplete {
			r.record.Summary += " (incomplete)"
		}
		if edit.Changed {
			a.publishPerson(ctx, r, SuspendedEvent, p)
		}
		return change, nil
	})
}

// suspendOnce saves the suspension, unless the one in force already says all that it would.
func (a *Admin) suspendOnce(ctx context.Context, r *request, p people.Person, in SuspendInput) (Edit, error) {
	cover, err := a.coverOf(ctx, r, p)
	if err != nil {
		return Edit{}, err
	}
	was, next := r.View.Suspension(p.Issuer, p.Subject), *cover
	next.Names = slices.Clone(cover.Names)
	for _, name := range in.Names {
		next.Names = withNames(next.Names, strings.TrimSpace(name))
	}
	next.By, next.Time, next.ByTenant = r.operator.Name, a.Now().UTC(), r.limited() && (was == nil || was.ByTenant)
	next.Reason = cmp.Or(cover.Reason, visible.Clip(redact.MaskText(strings.TrimSpace(in.Reason)), maxTarget))
	if err := cmp.Or(r.checkPersonReach(p, &next), r.checkPersonSeen(in.Seen, p, cover)); err != nil {
		return Edit{}, err
	}
	if was != nil && len(next.Names) == len(was.Names) && next.ByTenant == was.ByTenant {
		return Edit{}, nil
	}
	return a.adopt(r)(a.Config.Suspend(ctx, r.Live, next))
}

// adopt has the request go on under a version that it has saved.
func (a *Admin) adopt(r *request) func(*config.Live, error) (Edit, error) {
	return func(saved *config.Live, err error) (Edit, error) {
		if err == nil {
			r.Live = saved
			a.dropCaches()
		}
		return Edit{Changed: err == nil}, err
	}
}

// RestoreInput is the input of RestorePerson.
type RestoreInput struct {
	PersonRef
	// Seen takes the Version that Person gave.
	Seen Seen `json:"seen,omitempty"`
}

// RestorePerson lifts a suspension. Nothing that it ended comes back, so it first ends whatever is left.
func (a *Admin) RestorePerson(ctx context.Context, operator identity.Operator, in RestoreInput) (PersonChange, error) {
	return perform(ctx, a, operator, changing("person:restore", in.Person), func(r *request) (change PersonChange, _ error) {
		p, err := a.personToChange(ctx, r, in.PersonRef)
		if err != nil {
			return change, err
		}
		var left PersonChange
		var s *config.Suspension
		edit, err := a.retryEdit(ctx, r, func() (Edit, error) {
			if s = r.View.Suspension(p.Issuer, p.Subject); s == nil {
				return Edit{}, nil
			}
			if r.limited() && !s.ByTenant {
				return Edit{}, Errorf(ErrForbidden, "an operator of all tenants suspended this person, so restoring them takes an admin of all tenants")
			}
			if err := cmp.Or(r.checkPersonReach(p, s), r.checkPersonSeen(in.Seen, p, s)); err != nil {
				return Edit{}, err
			}
			if a.endHoldings(ctx, r, p, s, &left); left.Incomplete {
				return Edit{}, Errorf(ErrUnavailable, "they are still suspended, because not all that the suspension ends could be ended first; try again")
			}
			return a.adopt(r)(a.Config.Restore(ctx, r.Live, p.Issuer, p.Subject, r.operator.Name))
		})
		if err != nil || !edit.Changed {
			r.summarize("changed nothing, since %s is not suspended", p.Name)
			return PersonChange{Person: r.describePerson(p.Entry)}, err
		}
		change = r.personChange(p, s, true)
		change.Ended = left.Ended
		// Another suspension can cover the same name.
		change.Agents = slices.DeleteFunc(change.Agents, func(id string) bool { return r.View.OwnerSuspension(r.View.Agent(id).Owner) != nil })
		r.summarize("restored %s", p.Name)
		a.publishPerson(ctx, r, RestoredEvent, p)
		return change, nil
	})
}

// SignOutInput is the input of SignOutPerson.
type SignOutInput struct {
	PersonRef
	Grant string `json:"grant,omitzero"` // "" for all
}

// SignOutPerson ends one or all of a person's grants. Their clients can sign in again.
func (a *Admin) SignOutPerson(ctx context.Context, operator identity.Operator, in SignOutInput) (PersonChange, error) {
	return perform(ctx, a, operator, operating("person:sign-out", in.Person), func(r *request) (change PersonChange, _ error) {
		p, err := a.personToChange(ctx, r, in.PersonRef)
		if err != nil {
			return change, err
		}
		grants, err := a.grantsOf(ctx, r, p)
		if err != nil {
			return change, err
		}
		if grants = slices.DeleteFunc(grants, func(g identity.Grant) bool { return in.Grant != "" && g.ID != in.Grant }); in.Grant != "" && len(grants) == 0 {
			return change, Errorf(ErrNotFound, "this person has no grant %.64q; see `mcpgate people show`", in.Grant)
		}
		change.Person = r.describePerson(p.Entry)
		// One that only the configuration has ended is ended too, or a later version could bring it back.
		for _, grant := range grants {
			ended, err := a.Authenticator.Grants.End(ctx, p.Issuer, p.Subject, grant.ID, "an operator signed it out")
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return change, err
			}
			if err == nil && grant.Ended == "" {
				change.Ended.Grants = append(change.Ended.Grants, ended)
			}
		}
		r.summarize("signed %s out, and ended %s", p.Name, change.Ended)
		if change.Changed = len(change.Ended.Grants) > 0; change.Changed {
			a.publishPerson(ctx, r, SignedOutEvent, p)
		}
		return change, nil
	})
}

// personToChange finds a person, and names their account and their tenant in the audit record.
func (a *Admin) personToChange(ctx context.Context, r *request, ref PersonRef) (people.Person, error) {
	p, err := a.findPerson(ctx, r, ref)
	if err == nil {
		r.record.Target = visible.Clip(p.Account(), maxTarget)
		if r.View.Tenant(p.Tenant) != nil && p.TenantSince == r.View.Since(config.KindTenant, p.Tenant) {
			r.record.Tenant = p.Tenant
		}
	}
	return p, err
}

func (r *request) personChange(p people.Person, cover *config.Suspension, changed bool) PersonChange {
	return PersonChange{Person: r.describePerson(p.Entry), Changed: changed, Agents: r.agentIDs(cover), Roles: r.rolesOf(p, cover)}
}

func (r *request) checkPersonSeen(seen Seen, p people.Person, cover *config.Suspension) error {
	return seen.check(shown{what: "this person's suspension, role or list of agents", version: personVersion(r.View, p, cover)})
}

// sharedFor is how long after a call in another tenant a person still counts as that tenant's too.
const sharedFor = 30 * 24 * time.Hour

// checkPersonReach refuses to suspend or restore what is beyond the operator's own role. Since only an admin of all
// tenants reaches another, and nobody reaches themself, a suspension always leaves such an admin.
func (r *request) checkPersonReach(p people.Person, s *config.Suspension) error {
	me := r.operator
	if config.PersonID(me.Issuer, me.Subject) == p.Account() || me.Subject == "" && slices.Contains(s.Operators(r.View), me.Entry) {
		return Errorf(ErrForbidden, "this is you, and you could not undo it, so another operator must do it")
	}
	beyond := func(o config.Operator) bool { return !me.Has(o.Role) || !me.Covers(o.Tenant) }
	if slices.ContainsFunc(operatorsOf(r.View, p, s), beyond) {
		return Errorf(ErrForbidden, "this person is an operator whose role goes beyond yours, so this takes an operator with at least that role")
	}
	if len(recalled(r.View, p)) == 0 && slices.ContainsFunc(r.View.Operators, func(o config.Operator) bool { return discovery.SameURL(o.Issuer, p.Issuer) && beyond(o) }) {
		return Errorf(ErrForbidden, "this person's claims are not known, and could give them a role that goes beyond yours, so this takes an admin of all tenants")
	}
	_, placed := r.place(p)
	if r.limited() && (placed.Tenant != "" && placed.Tenant != me.Tenant || p.LastSeen.Sub(p.Elsewhere) < sharedFor && !p.Elsewhere.IsZero() ||
		slices.ContainsFunc(agentsOf(r.View, s), func(agent config.Agent) bool { return agent.Tenant != me.Tenant })) {
		return Errorf(ErrForbidden, "a suspension holds in every tenant, and this person calls or owns agents outside %s, so this takes a role over all tenants", me.Tenant)
	}
	return nil
}

// publishPerson says what the record's summary says, which names nothing of another tenant's.
func (a *Admin) publishPerson(ctx context.Context, r *request, kind string, p people.Person) {
	a.Fleet.Events.Publish(ctx, event.Event{
		Type: kind, Tenant: r.record.Tenant, Summary: visible.Clip(redact.MaskText(r.operator.Name+" "+r.record.Summary), maxSummary),
		Detail: wire.MustMarshal(struct {
			Issuer  string `json:"issuer"`
			Subject string `json:"subject"`
			Person  string `json:"person"`
			By      string `json:"by"`
		}{p.Issuer, p.Subject, p.Name, r.operator.Name}),
	})
}
