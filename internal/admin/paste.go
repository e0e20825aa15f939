package admin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// pastedPartition of the config table has an item for each secret that the gateway named, and so may delete.
const pastedPartition = "admin#pasted"

// Pasted holds a server's credentials as values. Each is stored as a secret with a new name, to which the
// server's entry refers, and is deleted once nothing does.
type Pasted struct {
	// Token is sent in Authorization: as a bearer token, unless it starts with a scheme of its own.
	Token string `json:"token,omitzero"`
	// Headers and Query are sent as they are.
	Headers      map[string]string `json:"headers,omitempty"`
	Query        map[string]string `json:"query,omitempty"`
	ClientSecret string            `json:"client_secret,omitzero"`
}

func (p Pasted) isEmpty() bool {
	return p.Token+p.ClientSecret == "" && len(p.Headers)+len(p.Query) == 0
}

// newSecrets are values that wait for their edit to be found valid, by name.
type newSecrets map[string]string

// add returns a reference to value. Its name is never used twice, so it overwrites
// nothing, and no instance can have an earlier value cached under it.
func (n newSecrets) add(server, value string) string {
	if secret.CheckName(server) != nil || len(server) > 100 {
		server = "new" // The id is about to be refused, and should be the only complaint.
	}
	name := "server-" + server + "-" + strings.ToLower(rand.Text()[:8])
	n[name] = value
	return config.Reference{Kind: config.ReferenceSecret, Name: name}.String()
}

// paste makes a server's entry refer to what was pasted, and to any credential in its URL, if that is new.
func (n newSecrets) paste(s *config.Server, p Pasted, newURL bool) error {
	if token := strings.TrimSpace(p.Token); token != "" {
		if err := config.CheckHeader("Authorization", token); err != nil || strings.EqualFold(token, "Bearer") {
			return Errorf(ErrInvalid, "the token is missing after Bearer, or has a line break, a curly quote or an invisible character; paste it again")
		}
		if scheme, rest, spaced := strings.Cut(token, " "); !spaced {
			setHeader(s, "Authorization", "Bearer "+n.add(s.ID, token))
		} else if strings.EqualFold(scheme, "Bearer") {
			setHeader(s, "Authorization", "Bearer "+n.add(s.ID, strings.TrimSpace(rest)))
		} else {
			setHeader(s, "Authorization", n.add(s.ID, token))
		}
	}
	for name, value := range p.Headers {
		if err := config.CheckHeader(name, value); err != nil {
			return Errorf(ErrInvalid, "the secret cannot be sent in that header: %v", err)
		}
		setHeader(s, name, n.add(s.ID, value))
	}
	for name, value := range p.Query {
		setParameter(s, name, n.add(s.ID, value))
	}
	if p.ClientSecret != "" {
		s.Auth.ClientSecret, s.Auth.PrivateKey = n.add(s.ID, p.ClientSecret), ""
	}
	if newURL {
		n.cutFromURL(s)
	}
	return nil
}

func (n newSecrets) cutFromURL(s *config.Server) {
	if !s.SignsIn() {
		s.URL = config.CutPathKeys(s.URL, func(key string) string { return n.add(s.ID, key) })
	}
	var inQuery map[string]string
	s.URL, inQuery = config.CutCredentials(s.URL)
	for name, value := range inQuery {
		if !strings.Contains(value, "${") {
			value = n.add(s.ID, value)
		}
		setParameter(s, name, value)
	}
}

// setHeader replaces the header of that name, in whatever case it was written.
func setHeader(s *config.Server, name, value string) {
	removeHeader(s, name)
	if s.Headers == nil {
		s.Headers = map[string]string{}
	}
	s.Headers[name] = value
}

func removeHeader(s *config.Server, name string) (found bool) {
	name, found = s.HeaderNamed(name)
	delete(s.Headers, name)
	return found
}

func setParameter(s *config.Server, name, value string) {
	if s.Query == nil {
		s.Query = map[string]string{}
	}
	s.Query[name] = value
}

// editPasting is edit for a change that may bring secrets. They are stored only once the
// change is valid, before any instance can see it, and are deleted again if it is refused.
func (a *Admin) editPasting(ctx context.Context, r *request, options EditOptions, change func(*draft, newSecrets) error) (Edit, error) {
	before, stored := r.View, newSecrets{}
	result, err := a.edit(ctx, r, options, func(d *draft) error {
		pasted := newSecrets{}
		if err := change(d, pasted); err != nil || len(pasted) == 0 || options.DryRun {
			return err
		}
		if err := a.validateEdit(r.Document, d.Document); err != nil {
			return err
		}
		maps.Copy(stored, pasted)
		return a.storePasted(ctx, pasted)
	})
	if err == nil && options.DryRun {
		doomed, err := a.pastedAmong(ctx, a.secretsOnlyIn(before, r.View))
		for _, name := range doomed {
			result.Warnings = append(result.Warnings, fmt.Sprintf("the pasted secret %s would be deleted, since nothing else refers to it", name))
		}
		return result, err
	}
	if len(stored) > 0 {
		a.discardUnused(context.WithoutCancel(ctx), slices.Collect(maps.Keys(stored)))
	}
	return result, err
}

func (a *Admin) storePasted(ctx context.Context, pasted newSecrets) error {
	for name, value := range pasted {
		if _, err := store.Save(ctx, a.Config.Table, pastedKey(name), name, time.Time{}, store.Always); err != nil {
			return err
		}
		if err := a.Secrets.Vault.Set(ctx, name, value); err != nil {
			return err
		}
	}
	return nil
}

// discardUnused reads the configuration again, since a save that failed may still have been made.
// What it cannot delete is listed as unused.
func (a *Admin) discardUnused(ctx context.Context, names []string) {
	live, err := a.load(ctx)
	if err == nil {
		users := a.secretUsers(live.View)
		for _, name := range names {
			if len(users[name]) == 0 {
				err = errors.Join(err, a.deletePasted(ctx, name))
			}
		}
	}
	if err != nil {
		a.logger().WarnContext(ctx, "unused secret not deleted", "error", err.Error())
	}
}

// dropCredentials ends what a saved edit has left without a use: the logins to a server
// that no longer signs in with them, and then the pasted secrets that nothing refers to.
func (a *Admin) dropCredentials(ctx context.Context, r *request, before *config.View, result *Edit) {
	for i := range r.View.Servers {
		now := &r.View.Servers[i]
		if was := before.Server(now.ID); was != nil && was.Auth.Type == config.AuthAuthorizationCode && now.Auth.Type != was.Auth.Type {
			tokens, err := a.Fleet.Credentials.Tokens(ctx, now.ID)
			a.warnIfFailed(ctx, result, "some logins that are no longer used are left; see `mcpgate servers tokens`", errors.Join(err, a.revokeTokens(ctx, before, tokens)))
		}
	}
	const left = "a pasted secret that is no longer used may be left; look among the secrets, and delete it"
	names, err := a.pastedAmong(ctx, a.secretsOnlyIn(before, r.View))
	a.warnIfFailed(ctx, result, left, err)
	for _, name := range names {
		err := a.deletePasted(ctx, name)
		if a.warnIfFailed(ctx, result, left, err); err == nil {
			result.Warnings = append(result.Warnings, fmt.Sprintf("the pasted secret %s was deleted, since nothing else refers to it", name))
			r.record.Summary += "; deleted secret " + name
		}
	}
}

func (a *Admin) deletePasted(ctx context.Context, name string) error {
	if err := a.Secrets.Vault.Delete(ctx, name); err != nil && !errors.Is(err, secret.ErrNotFound) {
		return err
	}
	return a.forgetPasted(ctx, name)
}

// forgetPasted leaves a secret to its operator.
func (a *Admin) forgetPasted(ctx context.Context, name string) error {
	return a.Config.Table.Delete(ctx, pastedKey(name), store.Always)
}

func pastedKey(name string) store.Key { return store.Key{Partition: pastedPartition, Sort: name} }

// pastedAmong returns those of names that were pasted.
func (a *Admin) pastedAmong(ctx context.Context, names []string) ([]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	pasted, err := store.LoadAll[string](ctx, a.Config.Table, store.Range{Partition: pastedPartition})
	return slices.DeleteFunc(pasted, func(name string) bool { return !slices.Contains(names, name) }), err
}

// secretsOnlyIn returns the names of the secrets that view refers to, and other does not.
func (a *Admin) secretsOnlyIn(view, other *config.View) []string {
	kept := a.secretUsers(other)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a.secretUsers(view))), func(name string) bool { return len(kept[name]) > 0 })
}
