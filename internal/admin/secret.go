package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/secret"
)

// A Secret describes a stored secret. No operation returns its value.
type Secret struct {
	Name    string    `json:"name"`
	Updated time.Time `json:"updated,omitzero"`
	UsedBy  []string  `json:"used_by"` // such as "server github"
}

// serverUser starts an entry of UsedBy that is a server's id.
const serverUser = "server "

// FirstServer returns the id of the first server that uses the secret, if any does.
func (s Secret) FirstServer() (id string, found bool) {
	if len(s.UsedBy) == 0 {
		return "", false
	}
	return strings.CutPrefix(s.UsedBy[0], serverUser)
}

// ListSecrets lists the secrets, in order of name.
func (a *Admin) ListSecrets(ctx context.Context, operator identity.Operator, paging Paging) (Page[Secret], error) {
	return perform(ctx, a, operator, reading("secret:list", "").allTenants(), func(r *request) (Page[Secret], error) {
		stored, err := a.Secrets.Vault.List(ctx)
		if err != nil {
			return Page[Secret]{}, err
		}
		users, secrets := secretUsers(r.View), make([]Secret, len(stored))
		for i, info := range stored {
			secrets[i] = Secret{info.Name, info.Updated, users[info.Name]}
		}
		return paginate(secrets, paging, func(s Secret) string { return s.Name })
	})
}

// SetSecretInput is the input of SetSecret.
type SetSecretInput struct {
	Name  string `json:"-" path:"name"`
	Value string `json:"value"`
}

// SetSecret stores the value behind ${secret:NAME}.
func (a *Admin) SetSecret(ctx context.Context, operator identity.Operator, in SetSecretInput) (Secret, error) {
	return perform(ctx, a, operator, changing("secret:set", secretTarget(in.Name)).allTenants(), func(r *request) (Secret, error) {
		if err := a.Secrets.Vault.Set(ctx, in.Name, in.Value); err != nil {
			return Secret{}, err
		}
		a.dropCaches()
		a.rediscover(ctx, r, config.Reference{Kind: config.ReferenceSecret, Name: in.Name})
		r.summarize("set secret %s", in.Name)
		return Secret{in.Name, a.Now().UTC(), secretUsers(r.View)[in.Name]}, nil
	})
}

// secretTarget keeps NAME=value, typed where the name belongs, out of the record.
func secretTarget(name string) string {
	if secret.CheckName(name) != nil {
		return ""
	}
	return name
}

// rediscover queues the servers that use a reference and whose last discovery
// failed. It only saves them the wait for a health check, so a failure is logged.
func (a *Admin) rediscover(ctx context.Context, r *request, ref config.Reference) {
	heads, err := a.Fleet.Catalogs.Heads(ctx, "", "")
	var ids []string
	for _, server := range r.servers() {
		if server.Enabled && heads[server.ID].Failure != "" && slices.Contains(serverReferences(server), ref) {
			ids = append(ids, server.ID)
		}
	}
	if len(ids) > 0 {
		err = a.enqueue(ctx, ids...)
	}
	if err != nil {
		a.logger().WarnContext(ctx, "discovery not queued", "error", err.Error())
	}
}

// DeleteSecretInput is the input of DeleteSecret.
type DeleteSecretInput struct {
	Name string `json:"-" path:"name"`
	// Force deletes a secret that the configuration refers to.
	Force bool `json:"force,omitzero"`
}

// DeleteSecret deletes a secret.
func (a *Admin) DeleteSecret(ctx context.Context, operator identity.Operator, in DeleteSecretInput) (Secret, error) {
	return perform(ctx, a, operator, changing("secret:delete", secretTarget(in.Name)).allTenants(), func(r *request) (Secret, error) {
		if err := secret.CheckName(in.Name); err != nil {
			return Secret{}, err
		}
		users := secretUsers(r.View)[in.Name]
		if len(users) > 0 && !in.Force {
			return Secret{}, Errorf(ErrConflict, "secret %s is used by %s, which would stop working; force the deletion if that is meant", in.Name, strings.Join(users, ", "))
		}
		if err := a.Secrets.Vault.Delete(ctx, in.Name); errors.Is(err, secret.ErrNotFound) {
			return Secret{}, Errorf(ErrNotFound, "there is no secret named %s; see `mcpgate secrets list`", in.Name)
		} else if err != nil {
			return Secret{}, err
		}
		r.summarize("deleted secret %s", in.Name)
		return Secret{Name: in.Name, UsedBy: users}, nil
	})
}

// secretUsers returns what refers to each secret, by its name.
func secretUsers(view *config.View) map[string][]string {
	users := map[string][]string{}
	add := func(user string, refs []config.Reference) {
		for _, ref := range refs {
			if ref.Kind == config.ReferenceSecret {
				users[ref.Name] = append(users[ref.Name], user)
			}
		}
	}
	for i := range view.Servers {
		add(serverUser+view.Servers[i].ID, serverReferences(&view.Servers[i]))
	}
	for _, issuer := range view.Issuers {
		add("issuer "+issuer.URL, references(issuer.ClientSecret))
	}
	add("the approval webhook", references(view.Settings.Approvals.Webhook.URL, view.Settings.Approvals.Webhook.Secret))
	return users
}

func serverReferences(s *config.Server) []config.Reference {
	return references(append(slices.Sorted(maps.Values(s.Headers)), s.Auth.ClientID, s.Auth.ClientSecret, s.Auth.PrivateKey)...)
}

func references(texts ...string) (all []config.Reference) {
	for _, text := range texts {
		refs, _ := config.References(text) // Validation reports a malformed one.
		for _, ref := range refs {
			if !slices.Contains(all, ref) {
				all = append(all, ref)
			}
		}
	}
	return all
}
