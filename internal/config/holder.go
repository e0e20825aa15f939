package config

import (
	"cmp"
	"strings"
)

// A Kind is a list of the document whose entries hold something outside it, such as keys, approvals or tokens.
type Kind string

// The kinds of holder.
const (
	KindTenant   Kind = "tenant"
	KindAgent    Kind = "agent"
	KindOperator Kind = "operator"
	KindServer   Kind = "server"
	KindIssuer   Kind = "issuer" // its id is its URL
)

// holders is what a version knows beyond its document. It is stored beside it, and never exported.
type holders struct {
	Since map[string]int `json:"since,omitempty"` // by holderName, without the zeros
}

func holderName(kind Kind, id string) string { return string(kind) + " " + strings.TrimSuffix(id, "/") }

// Since returns the version that added an entry, which tells it from every earlier and later one of that
// name. It is 0 for an entry that is older than this record, and for a name that v does not have.
func (v *View) Since(kind Kind, id string) int { return v.holders.Since[holderName(kind, id)] }

// Next returns the view that doc would have as the version after l.
func (l *Live) Next(doc *Document) *View {
	before := cmp.Or(l.View, &View{})
	was := before.standsFor()
	next := NewView(doc)
	next.holders.Since = map[string]int{}
	for name, now := range doc.standsFor() {
		if then, existed := was[name]; !existed || then != now {
			next.holders.Since[name] = l.Version + 1
		} else if since := before.holders.Since[name]; since != 0 {
			next.holders.Since[name] = since
		}
	}
	return next
}

// A standing is the part of an entry that cannot change without making it another holder.
type standing struct{ tenant, issuer, claim, value string }

func (d *Document) standsFor() map[string]standing {
	all := map[string]standing{}
	for _, t := range d.Tenants {
		all[holderName(KindTenant, t.ID)] = standing{}
	}
	for _, a := range d.Agents {
		all[holderName(KindAgent, a.ID)] = standing{tenant: a.Tenant}
	}
	for _, o := range d.Operators {
		all[holderName(KindOperator, o.ID)] = standing{o.Tenant, strings.TrimSuffix(o.Issuer, "/"), cmp.Or(o.Claim, "sub"), o.Value}
	}
	for i := range d.Servers {
		all[holderName(KindServer, d.Servers[i].ID)] = standing{}
	}
	for i := range d.Issuers {
		all[holderName(KindIssuer, d.Issuers[i].URL)] = standing{}
	}
	return all
}
