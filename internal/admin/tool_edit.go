package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// SetToolInput is the input of SetTool. What is left empty stays as it is.
type SetToolInput struct {
	// Name is the public name, or with Server the upstream's own.
	Name   string `json:"-" path:"name"`
	Server string `json:"server,omitzero"`

	ReadOnly *bool           `json:"read_only,omitzero"`
	Effect   config.Effect   `json:"effect,omitzero"`
	Scopes   []string        `json:"scopes,omitempty"` // all that a caller needs
	Timeout  config.Duration `json:"timeout,omitzero"`
	// Description is served in place of the server's own.
	Description string `json:"description,omitzero"`

	Untrusted *bool `json:"untrusted,omitzero"`
	// Destinations, if they are an empty list, declare that the tool's data stays inside.
	Destinations config.Destinations `json:"destinations,omitzero"`
	// Each list of filters replaces the one before.
	Filters         *[]string `json:"filters,omitzero"`
	ArgumentFilters *[]string `json:"argument_filters,omitzero"`
	SkipFilters     *[]string `json:"skip_filters,omitzero"`
	FixedUpdate

	// Clear names any of effect, scopes, timeout, description, untrusted, destinations and fixed. It comes before the rest.
	Clear []string `json:"clear,omitempty"`
	// Seen takes the tool's Digest. It holds for a change that can loosen the tool.
	Seen Seen `json:"seen,omitempty"`
	EditOptions
}

// SetTool changes what is declared about a tool. One that is not allowed can be restricted, ready for when it is.
func (a *Admin) SetTool(ctx context.Context, operator identity.Operator, in SetToolInput) (ToolEdit, error) {
	act := changing("tool:set", toolTarget(in.Server, []string{in.Name})).allTenants().unlessDryRun(in.EditOptions)
	return perform(ctx, a, operator, act, func(r *request) (ToolEdit, error) {
		var selections []*selection
		edit, err := a.edit(ctx, r, in.EditOptions, func(d *draft) (err error) {
			if selections, err = a.selectTools(ctx, r, in.Server, []string{in.Name}, false); err != nil {
				return err
			}
			r.summarize("changed what is declared of %s", describeSelections(selections))
			sel := selections[0]
			if err := d.setTool(sel, in); err != nil || !mayLoosen(sel.server, d.server(sel.server.ID), sel.names[0]) {
				return err
			}
			return a.checkSeen(ctx, sel.serverView, sel.names, in.Seen)
		})
		if err != nil {
			return ToolEdit{}, err
		}
		tools := toolsAfter(r, selections)
		for _, tool := range tools {
			if in.Fixed != nil && tool.Allowed && tool.Withheld != "" { // A misspelt name does that.
				edit.Warnings = append(edit.Warnings, fmt.Sprintf("%s is withheld: %s", tool.Name, tool.Withheld))
			}
		}
		return ToolEdit{Edit: edit, Tools: tools}, nil
	})
}

// mayLoosen reports a change that rests on the operator's reading of a tool's definition.
func mayLoosen(was, now *config.Server, name string) bool {
	effect := now.Tools[name].Effect
	return slices.Contains(now.ReadOnlyTools, name) && !slices.Contains(was.ReadOnlyTools, name) ||
		effect != was.Tools[name].Effect && effect != config.EffectDestructive || exemptsMore(was.Tools[name], now.Tools[name])
}

func (d *draft) setTool(sel *selection, in SetToolInput) error {
	entry, name := d.server(sel.server.ID), sel.names[0]
	was, public := entry.Tools[name], describeSelections([]*selection{sel})
	tool, err := in.over(was)
	if err == nil {
		tool.Fixed, err = in.merge(d, tool.Fixed)
	}
	if err != nil {
		return err
	}
	wasReadOnly := slices.Contains(entry.ReadOnlyTools, name)
	readOnly := *cmp.Or(in.ReadOnly, &wasReadOnly)
	if readOnly && (tool.Effect == config.EffectWrite || tool.Effect == config.EffectDestructive) {
		return Errorf(ErrInvalid, "%s cannot be declared both read-only and %s; undo one of the two", public, tool.Effect)
	}
	if !slices.Contains(entry.AllowTools, name) {
		if readOnly || sel.withoutLoosening(name, tool).Effect != tool.Effect || exemptsMore(was, tool) {
			return Errorf(ErrConflict, "%s is not allowed, and so can only be restricted; allow it first", public)
		}
		declare(entry, name, markRevoked(tool, toolsInRules(d.Rules)[public]))
		return nil
	}
	declare(entry, name, tool)
	inferred := sel.inferredEffect(name)
	switch {
	case !readOnly:
		entry.ReadOnlyTools = withoutNames(entry.ReadOnlyTools, name)
	case !wasReadOnly:
		if entry.ReadOnlyTools = append(entry.ReadOnlyTools, name); !d.warnOfRESTRead(sel.serverView, name) && inferred != config.EffectRead {
			d.warn("%s is declared read-only, though its name or annotations suggest a %s tool", public, inferred)
		}
	}
	if !readOnly && tool.Effect != was.Effect && tool.Effect != "" && tool.Effect != inferred && inferred == config.EffectDestructive {
		d.warn("%s is declared a %s tool, though its name or annotations suggest a destructive one", public, tool.Effect)
	}
	return nil
}

// over returns a tool's entry with the input's changes.
func (in SetToolInput) over(tool config.Tool) (config.Tool, error) {
	for _, field := range in.Clear {
		switch field {
		case "effect":
			tool.Effect = ""
		case "scopes":
			tool.Scopes = nil
		case "timeout":
			tool.Timeout = 0
		case "description":
			tool.Description = ""
		case "untrusted":
			tool.Untrusted = nil
		case "destinations":
			tool.Destinations = nil
		case "fixed":
			tool.Fixed = nil
		default:
			return tool, Errorf(ErrInvalid, "%.64q cannot be cleared; choose from effect, scopes, timeout, description, untrusted, destinations and fixed", field)
		}
	}
	if !slices.Contains([]config.Effect{"", config.EffectRead, config.EffectWrite, config.EffectDestructive}, in.Effect) {
		return tool, Errorf(ErrInvalid, "an effect is read, write or destructive")
	}
	tool.Effect, tool.Timeout = cmp.Or(in.Effect, tool.Effect), cmp.Or(in.Timeout, tool.Timeout)
	tool.Description = cmp.Or(in.Description, tool.Description)
	if len(in.Scopes) > 0 {
		tool.Scopes = withNames(nil, in.Scopes...)
	}
	tool.Untrusted = cmp.Or(in.Untrusted, tool.Untrusted)
	if in.Destinations != nil {
		tool.Destinations = withNames([]string{}, in.Destinations...)
	}
	setNamesIfGiven(&tool.Filters, in.Filters)
	setNamesIfGiven(&tool.ArgumentFilters, in.ArgumentFilters)
	setNamesIfGiven(&tool.SkipFilters, in.SkipFilters)
	return tool, nil
}
