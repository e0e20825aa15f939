package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/text/visible"
)

// OpenAPIDigests are those of a configuration's OpenAPI files, by their names as its openapi keys write them.
// The client reads the files. The gateway never reads its own disk for a caller.
type OpenAPIDigests map[string]string

// setIn gives each entry its file's digest, in place of any that was written there.
func (digests OpenAPIDigests) setIn(doc *config.Document) error {
	unused := maps.Clone(digests)
	for i := range doc.Servers {
		s := &doc.Servers[i]
		if digest, sent := digests[s.OpenAPI]; sent && s.HasOpenAPIFile() {
			if !config.IsDigest(digest) {
				return Errorf(ErrInvalid, "what came in openapi_digests for server %s is not a digest", s.ID)
			}
			s.OpenAPIDigest = digest
			delete(unused, s.OpenAPI)
		}
	}
	for name := range unused {
		return Errorf(ErrInvalid, "a digest came for %.100q, and no server names that file", name)
	}
	return nil
}

// checkOpenAPIFiles refuses a draft that names a file which the gateway lacks or cannot use. It passes over the entries
// that keep their files, so that a lost one keeps nobody from disabling a server.
//
// The client has compiled the files of sent, and a dry run has stored none of them.
func (a *Admin) checkOpenAPIFiles(ctx context.Context, r *request, d *draft, sent OpenAPIDigests, dryRun bool) error {
	var problems config.Problems
	for i := range d.Servers {
		now := &d.Servers[i]
		if !now.HasOpenAPIFile() {
			continue
		}
		was, wasSent := r.View.Server(now.ID), sent[now.OpenAPI] != ""
		kept := was != nil && sameOperations(was, now)
		if kept && was.URL == now.URL || wasSent && dryRun {
			continue
		}
		data, err := a.Config.OpenAPI(ctx, now.OpenAPIDigest)
		if err != nil && !errors.Is(err, config.ErrNoOpenAPI) {
			return err
		}
		if err == nil && !wasSent {
			err = a.compileEntry(ctx, d, now, data)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		unstored := dryRun && !d.isFile && now.OpenAPIDigest != "" && errors.Is(err, config.ErrNoOpenAPI)
		if err != nil && !kept && !unstored {
			problems = append(problems, OpenAPIProblem(now, err))
		}
		if !kept {
			d.warnOfSharedName(now)
		}
		if d.isFile && !wasSent && was != nil && was.HasOpenAPIFile() && was.OpenAPIDigest != now.OpenAPIDigest {
			d.warn("no file came for server %s, and its openapi_digest names another document than the one in use, which it replaces; it may be an older one", now.ID)
		}
	}
	if problems != nil {
		return problems
	}
	return nil
}

func (a *Admin) compileEntry(ctx context.Context, d *draft, s *config.Server, data []byte) error {
	api, err := a.Fleet.Compile(ctx, data, s, d.ToolsPerServer())
	if err != nil {
		return err
	}
	if warning := s.BasePathWarning(api.Servers); warning != "" {
		d.warn("%s", warning)
	}
	return nil
}

// OpenAPIProblem reports why a server's file cannot be used.
func OpenAPIProblem(s *config.Server, cause error) config.Problem {
	problem := config.Problem{Path: "servers[" + s.ID + "].openapi", Message: Errorf(ErrInvalid, "%s: %v", visible.Clip(s.OpenAPI, maxTarget), cause).Message}
	if errors.Is(cause, config.ErrNoOpenAPI) && s.OpenAPIDigest == "" {
		problem.Message = fmt.Sprintf("%.256q is no URL, and no file came for it", s.OpenAPI)
		problem.Suggestion = "give a URL with its https://, or use the mcpgate command where the file is"
	}
	return problem
}

// warnOfSharedName is for servers that were added from different directories. One file would stand for both in an export.
func (d *draft) warnOfSharedName(s *config.Server) {
	other := slices.IndexFunc(d.Servers, func(o config.Server) bool { return o.OpenAPI == s.OpenAPI && o.OpenAPIDigest != s.OpenAPIDigest })
	if other >= 0 {
		d.warn("servers %s and %s have different documents under the name %s; an export that is applied beside such a file gives it to both",
			s.ID, d.Servers[other].ID, visible.Clip(s.OpenAPI, maxTarget))
	}
}
