package config

import (
	"context"
	"iter"
	"maps"
	"strings"
	"time"
)

// A Suspension shuts a person out, with their operator role and the agents that they own.
type Suspension struct {
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
	// Names are those that the person was known by. They find the person's agents and operator entries, and never another account.
	Names  []string  `json:"names,omitempty"`
	By     string    `json:"by"`
	Reason string    `json:"reason,omitzero"`
	Time   time.Time `json:"time"`
}

// A personStanding is kept for everyone who has ever been suspended.
type personStanding struct {
	Since      int         `json:"since"` // the version that last suspended them
	Suspension *Suspension `json:"suspension,omitzero"`
}

// PersonID names one account at one issuer.
func PersonID(issuer, subject string) string { return strings.TrimSuffix(issuer, "/") + "#" + subject }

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
		next.holders.People[PersonID(suspension.Issuer, suspension.Subject)] = personStanding{next.version, &suspension}
	})
}

// Restore saves the version after base, in which a person is not suspended.
func (s *Store) Restore(ctx context.Context, base *Live, issuer, subject, author string) (*Live, error) {
	return s.save(ctx, base, base.Document, author, false, func(next *View) {
		next.holders.People[PersonID(issuer, subject)] = personStanding{Since: next.PersonSince(issuer, subject)}
	})
}
