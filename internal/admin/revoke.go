package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// RevokeInput is the input of RevokeTools. Give Tools or All.
type RevokeInput struct {
	Server string `json:"server,omitzero"`
	// Tools are public names, or with Server the upstream's own.
	Tools []string `json:"tools,omitempty"`
	All   bool     `json:"all,omitzero"` // of Server's
	EditOptions
}

// RevokeTools takes tools off their allowlists, with the grants that name them and whatever
// loosens them. Their restrictions stay. It refuses while a skill or a workflow needs one.
func (a *Admin) RevokeTools(ctx context.Context, operator identity.Operator, in RevokeInput) (ToolEdit, error) {
	act := changing("tool:revoke", toolTarget(in.Server, in.Tools)).allTenants().unlessDryRun(in.EditOptions)
	return perform(ctx, a, operator, act, func(r *request) (ToolEdit, error) {
		var selections []*selection
		edit, err := a.edit(ctx, r, in.EditOptions, func(d *draft) (err error) {
			if selections, err = a.selectToRevoke(ctx, r, in); err != nil {
				return err
			}
			for _, sel := range selections {
				sel.names = d.onlyAllowed(sel)
				if err := d.ungrantTools(r.View, sel.server, sel.names); err != nil {
					return err
				}
				entry := d.server(sel.server.ID)
				entry.AllowTools, entry.ReadOnlyTools = withoutNames(entry.AllowTools, sel.names...), withoutNames(entry.ReadOnlyTools, sel.names...)
				d.keepRestrictions(sel)
			}
			r.summarize("revoked %s", describeSelections(selections))
			return nil
		})
		if err != nil {
			return ToolEdit{}, err
		}
		return ToolEdit{Edit: edit, Tools: toolsAfter(r, selections)}, nil
	})
}

// onlyAllowed leaves out the tools that there is no need to revoke, so that the result claims only what happened.
func (d *draft) onlyAllowed(sel *selection) (names []string) {
	for _, name := range sel.names {
		if slices.Contains(sel.server.AllowTools, name) {
			names = append(names, name)
		} else {
			d.warn("%s was not allowed in the first place", sel.r.View.PublicName(sel.server.ID, name))
		}
	}
	return names
}

func (a *Admin) selectToRevoke(ctx context.Context, r *request, in RevokeInput) ([]*selection, error) {
	if in.All == (len(in.Tools) > 0) || in.All && in.Server == "" {
		return nil, Errorf(ErrInvalid, "name the tools, or else ask for all of one server's")
	}
	if !in.All {
		return a.selectTools(ctx, r, in.Server, in.Tools, false)
	}
	server, err := r.server(in.Server)
	if err != nil {
		return nil, err
	}
	s, err := a.loadServerView(ctx, r, server)
	return []*selection{{s, server.AllowTools}}, err
}

// ungrantTools takes tools off the list of every tenant and group, unless a skill or a workflow needs one.
// Removing the tool from those would change what they do.
func (d *draft) ungrantTools(view *config.View, server *config.Server, names []string) error {
	public := publicNames(view, server.ID, names)
	var needs []string
	need := func(kind, id, tool string) {
		if slices.Contains(public, tool) {
			needs = withNames(needs, fmt.Sprintf("%s %s needs %s", kind, id, tool))
		}
	}
	for _, skill := range d.Skills {
		for _, tool := range skill.Tools {
			need("skill", skill.ID, tool)
		}
	}
	for _, workflow := range d.Workflows {
		for _, step := range workflow.Steps {
			need("workflow", workflow.ID, step.Tool)
		}
	}
	if len(needs) > 0 {
		return Errorf(ErrConflict, "nothing was changed: %s; change those in the configuration file first, or stop the whole server with `mcpgate servers disable %s`", strings.Join(needs, ", "), server.ID)
	}
	for i := range d.Tenants {
		for given := range d.Tenants[i].Grants() {
			*given.Tools = withoutNames(*given.Tools, public...)
		}
	}
	return nil
}
