package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream/catalog"
)

// AllowInput is the input of AllowTools. Give one of Tools, All and Effect.
type AllowInput struct {
	Server string `json:"server,omitzero"`
	// Tools are public names, or with Server the upstream's own.
	Tools []string `json:"tools,omitempty"`
	// All and Effect stand for the exact names that Server advertises now. To allow
	// just what a dry run showed, send its names as Tools.
	All    bool          `json:"all,omitzero"`
	Effect config.Effect `json:"effect,omitzero"`
	// ReadOnly also declares the tools read-only.
	ReadOnly bool `json:"read_only,omitzero"`
	// DeclareReads declares only the likely reads among them, as a dry run shows, and none that is disputed.
	DeclareReads bool `json:"declare_reads,omitzero"`
	// Tenant is also granted the tools.
	Tenant string `json:"tenant,omitzero"`
	// Seen takes the Digest of each tool. Those definitions are pinned, and no later ones.
	Seen Seen `json:"seen,omitempty"`
	EditOptions
}

// A ToolEdit is an edit of allowlists.
type ToolEdit struct {
	Edit
	Tools []Tool `json:"tools"` // as they stand after it
	// LikelyReads are those of the tools that were allowed which are left to be declared.
	LikelyReads []LikelyRead `json:"likely_reads,omitempty"`
}

// AllowTools adds tools to their servers' allowlists, by exact name.
func (a *Admin) AllowTools(ctx context.Context, operator identity.Operator, in AllowInput) (ToolEdit, error) {
	act := changing("tool:allow", toolTarget(in.Server, in.Tools)).allTenants().unlessDryRun(in.EditOptions)
	return perform(ctx, a, operator, act, func(r *request) (ToolEdit, error) {
		var selections []*selection
		edit, err := a.edit(ctx, r, in.EditOptions, func(d *draft) (err error) {
			if in.Tenant != "" {
				if _, err := r.tenant(in.Tenant); err != nil {
					return err
				}
			}
			if selections, err = a.selectToAllow(ctx, r, d, in); err != nil {
				return err
			}
			for _, sel := range selections {
				if err := a.checkSeen(ctx, sel.serverView, sel.names, in.Seen); err != nil {
					return err
				}
				d.allow(sel, in)
			}
			if err := a.pinSeen(ctx, r, d, selections, in); err != nil {
				return err
			}
			r.summarize("allowed %s", describeSelections(selections))
			return nil
		})
		if err != nil {
			return ToolEdit{}, err
		}
		result := ToolEdit{Edit: edit, Tools: toolsAfter(r, selections)}
		if ungranted := slices.DeleteFunc(slices.Clone(result.Tools), func(t Tool) bool { return len(t.Tenants) > 0 }); len(ungranted) > 0 {
			result.Warnings = append(result.Warnings, fmt.Sprintf("no tenant can see %s; name a tenant to grant tools to, or grant one the whole server", abbreviate(ungranted)))
		}
		result.Warnings = append(result.Warnings, heldWarnings(r.View, result.Tools)...)
		for _, sel := range selections {
			s := r.serverView(r.View.Server(sel.server.ID), sel.catalog)
			result.LikelyReads = append(result.LikelyReads, s.likelyReads(sel.names)...)
			result.Warnings = slices.Concat(result.Warnings, s.strictWarnings(sel.names), s.argumentWarnings(sel.names))
		}
		return result, nil
	})
}

// pinSeen pins the definitions before the edit is saved, so that no discovery can put others in their place.
func (a *Admin) pinSeen(ctx context.Context, r *request, d *draft, selections []*selection, in AllowInput) error {
	if len(in.Seen) == 0 || in.DryRun {
		return nil
	}
	if err := a.validateEdit(r.Document, d.Document); err != nil {
		return err
	}
	return parallel(selections, func(_ int, sel *selection) error {
		return a.Fleet.Catalogs.Pin(ctx, sel.server.ID, sel.names, func(c *catalog.Catalog) error {
			return a.checkSeen(ctx, r.serverView(sel.server, c), sel.names, in.Seen)
		})
	})
}

func (a *Admin) selectToAllow(ctx context.Context, r *request, d *draft, in AllowInput) ([]*selection, error) {
	switch bulk := in.All || in.Effect != ""; {
	case bulk == (len(in.Tools) > 0):
		return nil, Errorf(ErrInvalid, "name the tools, or else ask for all of a server's or for those of one effect")
	case !bulk:
		return a.selectTools(ctx, r, in.Server, in.Tools, true)
	case in.Server == "":
		return nil, Errorf(ErrInvalid, "name the server whose tools to allow")
	case !slices.Contains([]config.Effect{"", config.EffectRead, config.EffectWrite, config.EffectDestructive}, in.Effect):
		return nil, Errorf(ErrInvalid, "an effect is read, write or destructive")
	}
	server, err := r.server(in.Server)
	if err != nil {
		return nil, err
	}
	s, err := a.loadServerView(ctx, r, server)
	if err != nil {
		return nil, err
	}
	if s.protocol() == nil || s.catalog.Withdrawn(server) != "" {
		return nil, undiscovered(server.ID)
	}
	sel := &selection{serverView: s}
	for _, tool := range s.tools(s.names()) {
		switch name := tool.Original; {
		case !tool.Advertised || in.Effect != "" && tool.Effect != in.Effect:
		case tool.State == ToolInvalid:
			d.warn("%s was left out: %s", tool.Name, tool.Withheld)
		case strings.Contains(name, "*") || name != strings.TrimSpace(name) || name != visible.Line(name):
			d.warn("%s was left out: its name has a wildcard, a stray space or an invisible character", tool.Name)
		default:
			sel.names = append(sel.names, name)
		}
	}
	if len(sel.names) == 0 {
		d.warn("server %s advertises no such tool", server.ID)
	}
	return []*selection{sel}, nil
}

func (d *draft) allow(sel *selection, in AllowInput) {
	entry := d.server(sel.server.ID)
	d.restoreRestrictions(sel)
	entry.AllowTools = withNames(entry.AllowTools, sel.names...)
	if in.ReadOnly {
		entry.ReadOnlyTools = withNames(entry.ReadOnlyTools, sel.names...)
		for _, tool := range sel.tools(sel.names) {
			if !d.warnOfRESTRead(sel.serverView, tool.Original) && tool.Effect != config.EffectRead {
				d.warn("%s is declared read-only, though by its %s it would be a %s tool", tool.Name, tool.EffectSource, tool.Effect)
			}
		}
	} else if in.DeclareReads {
		entry.ReadOnlyTools = withNames(entry.ReadOnlyTools, undisputed(sel.likelyReads(sel.names))...)
	}
	if in.Tenant != "" && !slices.Contains(d.tenant(in.Tenant).AllowServers, entry.ID) {
		tenant := d.tenant(in.Tenant)
		tenant.AllowTools = withNames(tenant.AllowTools, publicNames(sel.r.View, entry.ID, sel.names)...)
	}
	if sel.protocol() == nil {
		d.warn("the names were not checked, since the tools of server %s are not known; run `mcpgate servers test %[1]s`", entry.ID)
	}
	if !entry.Enabled {
		d.warn("server %s is disabled; run `mcpgate servers enable %[1]s`", entry.ID)
	}
}

func abbreviate(tools []Tool) string {
	if len(tools) > 3 {
		return fmt.Sprintf("%s or %d others", tools[0].Name, len(tools)-1)
	}
	names := make([]string, len(tools))
	for i, tool := range tools {
		names[i] = tool.Name
	}
	return strings.Join(names, ", ")
}
