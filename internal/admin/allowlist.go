package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// An Allowlist is all that may be used of one server, by the upstream's names.
type Allowlist struct {
	Server         string   `json:"server"`
	AllowTools     []string `json:"allow_tools,omitempty"`
	ReadOnlyTools  []string `json:"read_only_tools,omitempty"`
	AllowPrompts   []string `json:"allow_prompts,omitempty"`
	AllowResources []string `json:"allow_resources,omitempty"`
	// Tools are set by name, as by ReplaceTool, and the other tools' entries stay.
	Tools map[string]config.Tool `json:"tools,omitempty"`
	// Operations, if it is given, replaces those keys of a REST API.
	Operations *Operations `json:"operations,omitzero"`
}

// Operations are the keys that say which tools a REST API has.
type Operations struct {
	OpenAPI       string   `json:"openapi"`
	OpenAPIDigest string   `json:"openapi_digest,omitzero"`
	IncludeTags   []string `json:"include_tags,omitempty"`
	IncludePaths  []string `json:"include_paths,omitempty"`
}

// ReplaceAllowlistsInput is the input of ReplaceAllowlists.
type ReplaceAllowlistsInput struct {
	Allowlists []Allowlist `json:"allowlists"`
	EditOptions
}

// ReplaceAllowlists replaces the lists of all of the servers, or of none. A tool that is no longer listed is revoked as by RevokeTools.
func (a *Admin) ReplaceAllowlists(ctx context.Context, operator identity.Operator, in ReplaceAllowlistsInput) (Edit, error) {
	var ids []string
	for _, list := range in.Allowlists {
		ids = withNames(ids, list.Server)
	}
	target := strings.Join(ids, ", ")
	return a.performEdit(ctx, operator, changing("server:allowlist", target).allTenants(), in.EditOptions, func(r *request, d *draft) error {
		if len(ids) == 0 || len(ids) < len(in.Allowlists) {
			return Errorf(ErrInvalid, "give one allowlist for each server that is to change")
		}
		for _, list := range in.Allowlists {
			server, err := r.server(list.Server)
			if err != nil {
				return err
			}
			s, err := a.loadServerView(ctx, r, server)
			if err != nil {
				return err
			}
			if err := d.replaceAllowlist(s, list); err != nil {
				return err
			}
		}
		if len(ids) > 1 {
			r.record.Server = ""
		}
		r.summarize("replaced the allowlists of %s", target)
		return nil
	})
}

func (d *draft) replaceAllowlist(s serverView, list Allowlist) error {
	revoked := withoutNames(slices.Clone(s.server.AllowTools), list.AllowTools...)
	if err := d.ungrantTools(s.r.View, s.server, revoked); err != nil {
		return err
	}
	d.keepRestrictions(&selection{s, revoked})
	d.restoreRestrictions(&selection{s, list.AllowTools})
	entry := d.server(s.server.ID)
	entry.AllowTools, entry.ReadOnlyTools = list.AllowTools, list.ReadOnlyTools
	entry.AllowPrompts, entry.AllowResources = list.AllowPrompts, list.AllowResources
	if o := list.Operations; o != nil {
		if !entry.IsREST() || o.OpenAPI == "" {
			return Errorf(ErrInvalid, "operations must name a document, and applies only to a REST API")
		}
		entry.OpenAPI, entry.OpenAPIDigest = s.r.Document.WithKeys(o.OpenAPI), o.OpenAPIDigest
		entry.IncludeTags, entry.IncludePaths = o.IncludeTags, o.IncludePaths
	}
	for name, tool := range list.Tools {
		declare(entry, name, ReplaceTool(entry.Tools[name], tool))
	}
	return nil
}

// ReplaceTool returns now, with whatever it leaves out of was's keys on untrusted text, filters and fixed values.
// A file or a program that does not know those keys must not undo them.
func ReplaceTool(was, now config.Tool) config.Tool {
	now.Untrusted = cmp.Or(now.Untrusted, was.Untrusted)
	keepIfNil(&now.Fixed, was.Fixed)
	keepIfNil(&now.Destinations, was.Destinations)
	keepIfNil(&now.Filters, was.Filters)
	keepIfNil(&now.ArgumentFilters, was.ArgumentFilters)
	keepIfNil(&now.SkipFilters, was.SkipFilters)
	return now
}

func keepIfNil[List ~[]Item, Item any](list *List, was List) {
	if *list == nil {
		*list = was
	}
}
