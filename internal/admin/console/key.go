package console

import (
	"slices"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// keys returns a holder's, or with no holder everyone's, the newest first.
func (r *request) keys(holder string) ([]admin.Key, error) {
	keys, err := admin.All(func(p admin.Paging) (admin.Page[admin.Key], error) {
		return r.admin.Keys(r.ctx, r.operator, admin.KeyQuery{Holder: holder, Paging: p})
	})
	slices.Reverse(keys)
	return keys, err
}

func (r *request) keysOf(kind identity.Kind, id string) ([]admin.Key, error) {
	keys, err := r.keys(id)
	return slices.DeleteFunc(keys, func(key admin.Key) bool { return key.Holder.Kind != kind }), err
}

func createAgentKey(r *request) error { return r.createKey(admin.CreateKeyInput{Agent: r.id()}) }

func createOperatorKey(r *request) error { return r.createKey(admin.CreateKeyInput{Operator: r.id()}) }

func (r *request) createKey(in admin.CreateKeyInput) (err error) {
	in.IfVersion = r.edit().IfVersion
	if in.Note = r.field("note"); r.field("expires") != "" {
		if in.ExpiresIn, err = config.ParseDuration(r.field("expires")); err != nil {
			return admin.Errorf(admin.ErrInvalid, "%v", err)
		}
	}
	key, err := r.admin.CreateKey(r.ctx, r.operator, in)
	if err != nil {
		return err
	}
	r.outcome = &outcome{Address: r.holderAddress(key.Key.Holder), Notice: notice{Text: "Created key " + key.Key.ID + "."}, Key: &key, Time: r.admin.Now()}
	return nil
}

func revokeKey(r *request) error {
	key, err := r.admin.RevokeKey(r.ctx, r.operator, admin.Ref{ID: r.PathValue("key")})
	if err != nil {
		return err
	}
	text := "Revoked key " + key.ID + ". Every instance refuses it within five seconds."
	if key.RevokedBy != r.operator.Name {
		text = "Key " + key.ID + " was already revoked, by " + key.RevokedBy + "."
	}
	return r.done(r.holderAddress(key.Holder), notice{Text: text})
}

func (r *request) holderAddress(holder identity.Holder) string {
	if holder.Kind == identity.KindAgent && r.config.View.Agent(holder.ID) != nil {
		return agentAddress(holder.ID)
	}
	if _, exists := identity.FindHolder(r.config.View, holder.Kind, holder.ID); exists {
		return operatorAddress(holder.ID)
	}
	return "access"
}
