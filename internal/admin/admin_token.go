package admin

import (
	"context"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// AdminToken says whether the admin token was rotated or turned off.
func (a *Admin) AdminToken(ctx context.Context, operator identity.Operator) (identity.AdminTokenState, error) {
	return perform(ctx, a, operator, reading("admin-token:show", "").allTenants(), func(*request) (identity.AdminTokenState, error) {
		return a.keys().AdminTokenState(ctx)
	})
}

// A NewAdminToken is shown this once.
type NewAdminToken struct {
	Secret string `json:"secret"`
}

// RotateAdminToken replaces the admin token, and turns it on if it was off.
func (a *Admin) RotateAdminToken(ctx context.Context, operator identity.Operator) (NewAdminToken, error) {
	return perform(ctx, a, operator, changing("admin-token:rotate", "").allTenants(), func(r *request) (NewAdminToken, error) {
		secret, err := a.keys().RotateAdminToken(ctx, r.operator.Name)
		r.summarize("rotated the admin token")
		return NewAdminToken{secret}, err
	})
}

// DisableAdminToken turns the admin token off, unless no other admin could then sign in.
func (a *Admin) DisableAdminToken(ctx context.Context, operator identity.Operator) (identity.AdminTokenState, error) {
	return perform(ctx, a, operator, changing("admin-token:off", "").allTenants(), func(r *request) (none identity.AdminTokenState, _ error) {
		keys, err := a.keys().In(r.View).List(ctx)
		if err != nil {
			return none, err
		}
		if !a.hasAdmin(r.View, keys) {
			return none, Errorf(ErrConflict, "no other admin could sign in, so the admin token stays on; add an operator with the role admin and no tenant, and give it a key or an issuer")
		}
		if err := a.keys().DisableAdminToken(ctx, r.operator.Name); err != nil {
			return none, err
		}
		r.summarize("turned the admin token off")
		return a.keys().AdminTokenState(ctx)
	})
}

// checkAdminRemains refuses a configuration and a change of keys that would lock every admin out.
// view is the live one, or comes from config.Live.Next.
func (a *Admin) checkAdminRemains(ctx context.Context, view *config.View, added, dropped []identity.Key) error {
	state, err := a.keys().AdminTokenState(ctx)
	if err != nil || !state.Off {
		return err
	}
	keys, err := a.keys().In(view).List(ctx)
	if err != nil {
		return err
	}
	keys = slices.DeleteFunc(keys, func(key identity.Key) bool {
		return slices.ContainsFunc(dropped, func(gone identity.Key) bool { return gone.ID == key.ID })
	})
	if !a.hasAdmin(view, append(keys, added...)) {
		return Errorf(ErrConflict, "the admin token is off, and after this no admin could sign in, so nothing was changed; first give another admin a key, or rotate the admin token")
	}
	return nil
}

func (a *Admin) hasAdmin(view *config.View, keys []identity.Key) bool {
	return slices.ContainsFunc(view.Operators, func(o config.Operator) bool {
		isActiveKey := func(key identity.Key) bool {
			return key.Holder.Kind == identity.KindOperator && key.Holder.ID == o.ID && key.Holder.In(view) && key.State(a.Now()) == identity.Active
		}
		suspension, _ := view.OperatorSuspension(o.ID)
		return suspension == nil && o.Role == config.RoleAdmin && o.Tenant == "" && (o.Issuer != "" || slices.ContainsFunc(keys, isActiveKey))
	})
}
