package admin

import (
	"context"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// AddOperatorInput is the input of AddOperator.
type AddOperatorInput struct {
	Operator config.Operator `json:"operator"`
	EditOptions
}

// AddOperator adds an operator, who signs in with OIDC or with a key from CreateKey.
func (a *Admin) AddOperator(ctx context.Context, operator identity.Operator, in AddOperatorInput) (Edit, error) {
	return a.performEdit(ctx, operator, changing("operator:add", in.Operator.ID).allTenants(), in.EditOptions, func(r *request, d *draft) error {
		if in.Operator.Key != "" {
			return new(errFileKey)
		}
		if _, taken := identity.FindHolder(r.View, identity.KindOperator, in.Operator.ID); taken {
			return Errorf(ErrConflict, "there is already an operator %q", in.Operator.ID)
		}
		d.Operators = append(d.Operators, in.Operator)
		r.summarize("added operator %s with the role %s", in.Operator.ID, in.Operator.Role)
		return nil
	})
}

// UpdateOperatorInput is the input of UpdateOperator. What is left out stays as it is.
type UpdateOperatorInput struct {
	ID     string       `json:"-" path:"id"`
	Role   *config.Role `json:"role,omitzero"`
	Tenant *string      `json:"tenant,omitzero"` // "" for all
	Issuer *string      `json:"issuer,omitzero"`
	Claim  *string      `json:"claim,omitzero"`
	Value  *string      `json:"value,omitzero"`
	EditOptions
}

// UpdateOperator corrects an operator's entry. A change of anything but the role makes it another holder, whose keys end.
func (a *Admin) UpdateOperator(ctx context.Context, operator identity.Operator, in UpdateOperatorInput) (Edit, error) {
	return a.editOperator(ctx, operator, "update", EditRef{in.ID, in.EditOptions}, func(r *request, d *draft, at int) error {
		entry, before := &d.Operators[at], d.Operators[at]
		setIfGiven(&entry.Role, in.Role)
		setIfGiven(&entry.Tenant, in.Tenant)
		setIfGiven(&entry.Issuer, in.Issuer)
		setIfGiven(&entry.Claim, in.Claim)
		setIfGiven(&entry.Value, in.Value)
		if entry.Slack.User != "" && (entry.Issuer != before.Issuer || entry.Value != before.Value) {
			entry.Slack = config.SlackUser{}
			d.warn("operator %s may now be another person, so its Slack account was taken off; set slack again in the configuration file", entry.ID)
		}
		r.summarize("updated operator %s, with the role %s", entry.ID, entry.Role)
		return d.checkReplaced(r, config.KindOperator, entry.ID, entry.Key)
	})
}

// RemoveOperator removes an operator, and so ends their keys and sessions.
func (a *Admin) RemoveOperator(ctx context.Context, operator identity.Operator, ref EditRef) (Edit, error) {
	return a.editOperator(ctx, operator, "remove", ref, func(r *request, d *draft, at int) error {
		if d.Operators[at].Key != "" {
			return hasFileKey("operator", ref.ID)
		}
		d.Operators = slices.Delete(d.Operators, at, at+1)
		r.summarize("removed operator %s", ref.ID)
		return nil
	})
}

func (a *Admin) editOperator(ctx context.Context, operator identity.Operator, verb string, ref EditRef, change func(r *request, d *draft, at int) error) (Edit, error) {
	return a.performEdit(ctx, operator, changing("operator:"+verb, ref.ID).allTenants(), ref.EditOptions, func(r *request, d *draft) error {
		at := slices.IndexFunc(d.Operators, func(o config.Operator) bool { return o.ID == ref.ID })
		if at < 0 {
			return Errorf(ErrNotFound, "there is no operator %.64q; see `mcpgate operators list`", ref.ID)
		}
		if err := change(r, d, at); err != nil {
			return err
		}
		return a.checkAdminRemains(ctx, r.Next(d.Document), nil, nil)
	})
}
