package admin

import (
	"cmp"
	"context"

	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/rest"
)

// StoreOpenAPIInput is the input of StoreOpenAPI.
type StoreOpenAPIInput struct {
	// File may be in gzip.
	File File `json:"file"`
	// These are the entry's, since a large API may compile only once it is narrowed.
	IncludeTags  []string `json:"include_tags,omitempty"`
	IncludePaths []string `json:"include_paths,omitempty"`
	// ToolsPerServer is the limit of a configuration that is about to be applied. Without it the live one holds.
	ToolsPerServer int  `json:"tools_per_server,omitzero"`
	DryRun         bool `json:"dry_run,omitzero"`
}

// An OpenAPIFile is what a document was found to hold.
type OpenAPIFile struct {
	// Digest is for the openapi_digest of a server's entry.
	Digest string `json:"digest"`
	Title  string `json:"title,omitzero"`
	// Servers are the base URLs that it names.
	Servers  []string `json:"servers,omitempty"`
	Tools    int      `json:"tools"`
	Withheld int      `json:"withheld,omitzero"`
	Notes    []string `json:"notes,omitempty"`
}

// StoreOpenAPI checks an OpenAPI document, and keeps it for a server's entry to name. By itself it changes no server,
// and a file that no entry comes to name expires.
func (a *Admin) StoreOpenAPI(ctx context.Context, operator identity.Operator, in StoreOpenAPIInput) (OpenAPIFile, error) {
	name := visible.Clip(in.File.Name, maxTarget)
	return perform(ctx, a, operator, changing("openapi:store", name).allTenants().unlessDryRun(EditOptions{DryRun: in.DryRun}), func(r *request) (OpenAPIFile, error) {
		data, err := configfile.Uncompressed(in.File.Data, rest.MaxDocumentBytes)
		var api *rest.API
		if err == nil {
			api, err = a.Fleet.Compile(ctx, data, &config.Server{IncludeTags: in.IncludeTags, IncludePaths: in.IncludePaths}, cmp.Or(max(in.ToolsPerServer, 0), r.View.Settings.Limits.ToolsPerServer))
		}
		if ctx.Err() != nil {
			return OpenAPIFile{}, ctx.Err()
		} else if err != nil {
			return OpenAPIFile{}, Errorf(ErrInvalid, "%s: %v", name, err)
		}
		catalog.WithholdInvalid(api, r.View.Settings.Limits)
		file := OpenAPIFile{Digest: wire.Digest(data), Title: api.Title, Servers: api.Servers, Tools: len(api.Tools), Notes: api.Notes}
		for _, tool := range api.Tools {
			if tool.Withheld != "" {
				file.Tools, file.Withheld = file.Tools-1, file.Withheld+1
			}
		}
		if !in.DryRun {
			_, err = a.Config.PutOpenAPI(ctx, data)
		}
		r.summarize("stored the OpenAPI document %s", file.Digest)
		return file, err
	})
}

// OpenAPIFiles are the documents that were given as files.
type OpenAPIFiles struct {
	Files []config.StoredOpenAPI `json:"files"`
}

// OpenAPIFiles lists the stored documents, so that a client need not send one again.
func (a *Admin) OpenAPIFiles(ctx context.Context, operator identity.Operator) (OpenAPIFiles, error) {
	return perform(ctx, a, operator, reading("openapi:list", "").allTenants(), func(*request) (OpenAPIFiles, error) {
		files, err := a.Config.OpenAPIFiles(ctx)
		return OpenAPIFiles{Files: files}, err
	})
}
