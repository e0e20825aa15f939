package admin

import (
	"context"
	"maps"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// AddServersInput is the input of AddServers.
type AddServersInput struct {
	// Servers may have credentials in their URLs' paths and queries, which are then treated as Pasted.
	Servers []config.Server `json:"servers"`
	// Pasted is for a request that adds one server.
	Pasted Pasted `json:"pasted,omitzero"`
	EditOptions
}

// AddServers adds all of the servers, or none. They arrive disabled, and nothing connects to them.
func (a *Admin) AddServers(ctx context.Context, operator identity.Operator, in AddServersInput) (Edit, error) {
	var ids []string
	for _, server := range in.Servers {
		ids = append(ids, server.ID)
	}
	act := changing("server:add", strings.Join(ids, ", ")).allTenants().unlessDryRun(in.EditOptions)
	return perform(ctx, a, operator, act, func(r *request) (Edit, error) {
		if len(ids) == 0 {
			return Edit{}, Errorf(ErrInvalid, "name at least one server to add")
		}
		if len(ids) > 1 && !in.Pasted.isEmpty() {
			return Edit{}, Errorf(ErrInvalid, "a pasted credential is for one server; add that one alone")
		}
		pasted := newSecrets{}
		result, err := a.editPasting(ctx, r, in.EditOptions, func(d *draft, secrets newSecrets) error {
			pasted = secrets
			for _, server := range in.Servers {
				if r.View.Server(server.ID) != nil {
					return Errorf(ErrConflict, "there is already a server %q; choose another id", server.ID)
				}
				if server.Enabled {
					d.warn("server %s arrives disabled; review it, then run `mcpgate servers enable %[1]s`", server.ID)
				}
				server.Enabled, server.Headers, server.Query = false, maps.Clone(server.Headers), maps.Clone(server.Query)
				server.URL = r.Document.WithKeys(server.URL)
				if err := secrets.paste(&server, in.Pasted, true); err != nil {
					return err
				}
				d.Servers = append(d.Servers, server)
			}
			return nil
		})
		if err != nil {
			return Edit{}, err
		}
		for _, id := range ids {
			for _, problem := range a.unresolved(ctx, r.View.Server(id), pasted) {
				result.Warnings = append(result.Warnings, problem.String())
			}
		}
		if len(ids) == 1 {
			r.record.Server = ids[0]
		}
		r.summarize("added %s", strings.Join(ids, ", "))
		return result, nil
	})
}

// unresolved reports the references of a server that have no value.
func (a *Admin) unresolved(ctx context.Context, server *config.Server, pasted newSecrets) (problems config.Problems) {
	for _, ref := range serverReferences(server) {
		if pasted[ref.Name] != "" { // A dry run has not stored it.
			continue
		}
		if err := a.Secrets.Check(ctx, ref); err != nil {
			problems = append(problems, config.Problem{Path: "servers[" + server.ID + "]", Message: err.Error()})
		}
	}
	return problems
}

func (a *Admin) editServer(ctx context.Context, operator identity.Operator, verb string, ref EditRef, change func(*request, *draft, *config.Server, newSecrets) error) (Edit, error) {
	return perform(ctx, a, operator, changing("server:"+verb, ref.ID).allTenants().unlessDryRun(ref.EditOptions), func(r *request) (Edit, error) {
		return a.editPasting(ctx, r, ref.EditOptions, func(d *draft, secrets newSecrets) error {
			if _, err := r.server(ref.ID); err != nil {
				return err
			}
			return change(r, d, d.server(ref.ID), secrets)
		})
	})
}

// EnableServer lets a server's allowlisted tools be used, and queues its discovery.
func (a *Admin) EnableServer(ctx context.Context, operator identity.Operator, ref EditRef) (Edit, error) {
	return a.editServer(ctx, operator, "enable", ref, func(r *request, d *draft, s *config.Server, _ newSecrets) error {
		if problems := a.unresolved(ctx, s, nil); problems != nil {
			return problems
		}
		s.Enabled = true
		if len(s.AllowTools)+len(s.AllowPrompts)+len(s.AllowResources) == 0 {
			d.warn("server %s allows nothing yet; see `mcpgate tools list --server %[1]s`, then `mcpgate tools allow`", s.ID)
		} else if !slices.ContainsFunc(r.tenants(), func(t *config.Tenant) bool { return grantOf(r.View, t, s).any() }) {
			d.warn("no tenant was granted server %s, so no agent sees it", s.ID)
		}
		r.summarize("enabled %s", s.ID)
		return nil
	})
}

// DisableServer stops a server and ends its sessions. Its entry, catalog and pins stay.
func (a *Admin) DisableServer(ctx context.Context, operator identity.Operator, ref EditRef) (Edit, error) {
	return a.editServer(ctx, operator, "disable", ref, func(r *request, _ *draft, s *config.Server, _ newSecrets) error {
		s.Enabled = false
		r.summarize("disabled %s", s.ID)
		return nil
	})
}

// RemoveServer removes a server with its grants, catalog, pins, sessions, tokens and pasted secrets.
// It refuses while a skill or a workflow needs one of its tools.
func (a *Admin) RemoveServer(ctx context.Context, operator identity.Operator, ref EditRef) (Edit, error) {
	return a.editServer(ctx, operator, "remove", ref, func(r *request, d *draft, s *config.Server, _ newSecrets) error {
		if err := d.dropGrants(r.View, s); err != nil {
			return err
		}
		d.Servers = slices.DeleteFunc(d.Servers, func(s config.Server) bool { return s.ID == ref.ID })
		r.summarize("removed %s", ref.ID)
		return nil
	})
}

// dropGrants takes a server that is being removed away from every tenant.
func (d *draft) dropGrants(view *config.View, server *config.Server) error {
	var users []string
	for _, skill := range view.Skills {
		ofServer := func(prompt string) bool { owner, _ := view.FindPrompt(prompt); return owner == view.Server(server.ID) }
		if slices.Contains(skill.Servers, server.ID) || slices.ContainsFunc(skill.AllowPrompts, ofServer) {
			users = append(users, "skill "+skill.ID)
		}
	}
	if err := stillUsed(ErrConflict, "server "+server.ID, users, "change those in the configuration file first, or stop it with `mcpgate servers disable "+server.ID+"`"); err != nil {
		return err
	}
	for i := range view.Tenants {
		if tenant := &view.Tenants[i]; grantOf(view, tenant, server).any() {
			d.warn("tenant %s loses its grant of server %s", tenant.ID, server.ID)
			for given := range d.tenant(tenant.ID).Grants() {
				*given.Servers = withoutNames(*given.Servers, server.ID)
			}
		}
	}
	return d.ungrantTools(view, server, server.AllowTools)
}
