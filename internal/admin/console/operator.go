package console

import (
	"slices"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/browser"
)

func operatorAddress(id string) string { return "access/operators/" + id }

func (r *request) operators() ([]config.Operator, error) {
	return admin.All(func(p admin.Paging) (admin.Page[config.Operator], error) {
		return r.admin.Operators(r.ctx, r.operator, p)
	})
}

func (r *request) issuers() (urls []string) {
	for _, issuer := range r.config.View.Issuers {
		urls = append(urls, issuer.URL)
	}
	return urls
}

type operatorPage struct {
	Operator config.Operator
	Keys     []admin.Key
	Tenants  []admin.Tenant
	Issuers  []string
}

func showOperator(r *request) error {
	operators, err := r.operators()
	if err != nil {
		return err
	}
	at := slices.IndexFunc(operators, func(o config.Operator) bool { return o.ID == r.id() })
	if at < 0 {
		return admin.Errorf(admin.ErrNotFound, "there is no operator %.64q", r.id())
	}
	page := operatorPage{Operator: operators[at], Issuers: r.issuers()}
	if page.Tenants, err = r.tenants(); err != nil {
		return err
	}
	if page.Keys, err = r.keysOf(identity.KindOperator, r.id()); err != nil {
		return err
	}
	return r.show("operator", r.id(), page)
}

// operatorEntry reads the fields that adding and correcting an operator share.
func (r *request) operatorEntry() config.Operator {
	entry := config.Operator{ID: r.field("id"), Role: config.Role(r.field("role")), Tenant: r.field("tenant"), Issuer: r.field("issuer")}
	if entry.Issuer != "" {
		entry.Claim, entry.Value = r.field("claim"), r.field("value")
	}
	return entry
}

func addOperator(r *request) error {
	entry, next := r.operatorEntry(), " Now create their key."
	if entry.Issuer != "" {
		next = " They can sign in at " + browser.Host(entry.Issuer) + "."
	} else if r.field("claim")+r.field("value") != "" {
		return admin.Errorf(admin.ErrInvalid, "a claim and its value belong to an issuer; choose one under “Signs in with”, or leave both empty")
	}
	edit, err := r.admin.AddOperator(r.ctx, r.operator, admin.AddOperatorInput{Operator: entry, EditOptions: r.edit()})
	return r.edited(operatorAddress(entry.ID), "Added "+entry.ID+"."+next, edit, err)
}

func updateOperator(r *request) error {
	entry := r.operatorEntry()
	edit, err := r.admin.UpdateOperator(r.ctx, r.operator, admin.UpdateOperatorInput{
		ID: r.id(), Role: &entry.Role, Tenant: &entry.Tenant, Issuer: &entry.Issuer, Claim: &entry.Claim, Value: &entry.Value, EditOptions: r.edit(),
	})
	address := operatorAddress(r.id())
	if r.operator.Entry == r.id() && entry.Tenant != "" {
		address = "access" // Their own role no longer reaches this page.
	}
	return r.edited(address, "Saved "+r.id()+".", edit, err)
}

func removeOperator(r *request) error {
	edit, err := r.admin.RemoveOperator(r.ctx, r.operator, r.editRef())
	return r.edited("access", "Removed "+r.id()+". Their keys and sessions have ended.", edit, err)
}
