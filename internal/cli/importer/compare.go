package importer

import (
	"bytes"
	"maps"
	"slices"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
)

// An Update is how a file differs from a server that the gateway has already.
type Update struct {
	// Allowlist is what the server would have. A list that the file does not give stays as it is.
	admin.Allowlist
	Changes []Change `json:"changes"`
	// Others are the other keys for which the file has another value. No update changes them.
	Others []string `json:"others,omitempty"`
}

// A Change is to one of a server's lists, to its entries under tools, or to its OpenAPI document.
type Change struct {
	Key     string   `json:"key"`
	Added   []string `json:"added,omitempty"` // under tools and openapi: set
	Removed []string `json:"removed,omitempty"`
}

// Compare returns how the proposal differs from live.
func (p Proposal) Compare(live *config.Server) Update {
	u := Update{Allowlist: admin.Allowlist{Server: live.ID}}
	compare := func(key string, was, now []string) []string {
		if now == nil {
			return was
		}
		if c := (Change{key, without(now, was), without(was, now)}); len(c.Added)+len(c.Removed) > 0 {
			u.Changes = append(u.Changes, c)
		}
		return now
	}
	file := p.Server
	if p.Incomplete {
		file.AllowTools = slices.Concat(live.AllowTools, without(file.AllowTools, live.AllowTools))
	}
	u.AllowTools = compare("allow_tools", live.AllowTools, file.AllowTools)
	u.ReadOnlyTools = compare("read_only_tools", without(live.ReadOnlyTools, without(live.AllowTools, u.AllowTools)), file.ReadOnlyTools)
	u.AllowPrompts = compare("allow_prompts", live.AllowPrompts, file.AllowPrompts)
	u.AllowResources = compare("allow_resources", live.AllowResources, file.AllowResources)
	u.Tools = maps.Clone(file.Tools)
	maps.DeleteFunc(u.Tools, func(name string, tool config.Tool) bool {
		return bytes.Equal(wire.MustMarshal(admin.ReplaceTool(live.Tools[name], tool)), wire.MustMarshal(live.Tools[name]))
	})
	compare("tools", nil, slices.Sorted(maps.Keys(u.Tools)))

	updated := []string{"origin", "allow_tools", "read_only_tools", "allow_prompts", "allow_resources", "tools"}
	if file.IsREST() && live.IsREST() {
		updated = append(updated, "openapi", "openapi_digest", "include_tags", "include_paths")
		before := len(u.Changes)
		o := admin.Operations{OpenAPI: live.OpenAPI, OpenAPIDigest: live.OpenAPIDigest}
		o.IncludeTags = compare("include_tags", live.IncludeTags, file.IncludeTags)
		o.IncludePaths = compare("include_paths", live.IncludePaths, file.IncludePaths)
		if hasOtherDocument(&file, live) {
			o.OpenAPI, o.OpenAPIDigest = file.OpenAPI, file.OpenAPIDigest
			u.Changes = append(u.Changes, Change{Key: "openapi", Added: []string{redact.HideURLKeys(file.OpenAPI)}})
		}
		if len(u.Changes) > before {
			u.Operations = &o
		}
	}

	now, _ := wire.ParseObject(wire.MustMarshal(file))
	was, _ := wire.ParseObject(wire.MustMarshal(live))
	for _, key := range now.Without(updated...) {
		a, _ := wire.Canonical(key.Value)
		if b, _ := wire.Canonical(was.Get(key.Name)); !bytes.Equal(a, b) {
			u.Others = append(u.Others, key.Name)
		}
	}
	return u
}

// hasOtherDocument goes by a file's content, whatever it is called. One that has not been read is taken to be the same.
func hasOtherDocument(file, live *config.Server) bool {
	if file.HasOpenAPIFile() && live.HasOpenAPIFile() {
		return file.OpenAPIDigest != "" && file.OpenAPIDigest != live.OpenAPIDigest
	}
	return file.OpenAPI != live.OpenAPI && redact.HideURLKeys(file.OpenAPI) != live.OpenAPI
}

func without(names, others []string) (rest []string) {
	for _, name := range names {
		if !slices.Contains(others, name) {
			rest = append(rest, name)
		}
	}
	return rest
}
