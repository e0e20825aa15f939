package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/openapi"
	"mcpgate/internal/upstream/rest"
)

// An openAPIUpload is a file that has compiled for a server's entry, ready to be stored.
type openAPIUpload struct {
	admin.StoreOpenAPIInput
	digest string
	api    *rest.API
}

type openAPIUploads []openAPIUpload

// readOpenAPIUpload reads the file that an entry names, relative to dir.
func readOpenAPIUpload(ctx context.Context, dir string, s *config.Server, toolLimit int) (openAPIUpload, error) {
	path := s.OpenAPI
	if !filepath.IsAbs(path) {
		path = dir + string(filepath.Separator) + path // Cleaning would misread .. after a link, and make - standard input.
	}
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return openAPIUpload{}, missingOpenAPI(filepath.Clean(path))
	} else if err == nil && info.IsDir() {
		return openAPIUpload{}, errors.New("this is a directory; name the document in it, with all that it refers to bundled into one file")
	}
	file, err := readStart(ctx, path, rest.MaxDocumentBytes+1)
	if err != nil {
		return openAPIUpload{}, err
	}
	data, err := configfile.Uncompressed(file.Data, rest.MaxDocumentBytes)
	if err != nil {
		return openAPIUpload{}, err
	}
	compiled, err := compileDocument(ctx, data, s, toolLimit)
	if err != nil {
		return openAPIUpload{}, err
	}
	return openAPIUpload{digest: wire.Digest(data), api: compiled, StoreOpenAPIInput: admin.StoreOpenAPIInput{
		File:        admin.File{Name: s.OpenAPI, Data: configfile.Compress(file.Data)},
		IncludeTags: s.IncludeTags, IncludePaths: s.IncludePaths, ToolsPerServer: toolLimit,
	}}, nil
}

// anyNumber is for a document that is compiled with no gateway at hand. How many tools there may be is each gateway's to say.
const anyNumber = math.MaxInt

// compileDocument withholds what a gateway with the default limits on a definition would.
func compileDocument(ctx context.Context, document []byte, entry *config.Server, toolLimit int) (*rest.API, error) {
	compiled, err := openapi.Compile(ctx, document, entry, toolLimit)
	if err == nil {
		catalog.WithholdInvalid(compiled, config.NewView(&config.Document{}).Settings.Limits)
	}
	return compiled, err
}

// A missingOpenAPI is the path at which no file was found.
type missingOpenAPI string

func (path missingOpenAPI) Error() string {
	return fmt.Sprintf("there is no file %s, and a URL starts with https://", string(path))
}

// readOpenAPIUploads compiles the file of each of a configuration's entries. The error is config.Problems.
func (c *cli) readOpenAPIUploads(ctx context.Context, path string, file admin.File, doc *config.Document) (uploads openAPIUploads, _ error) {
	var problems config.Problems
	for i := range doc.Servers {
		s := &doc.Servers[i]
		if !s.HasOpenAPIFile() {
			continue
		}
		upload, err := readOpenAPIUpload(ctx, filepath.Dir(path), s, doc.ToolsPerServer())
		missing, isMissing := errors.AsType[missingOpenAPI](err)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case isMissing && s.OpenAPIDigest != "":
			c.notes.Line("There is no file %s, so server %s relies on the gateway's copy, which its openapi_digest names.", string(missing), s.ID)
		case err != nil:
			problem := admin.OpenAPIProblem(s, err)
			problem.File = file.Name
			problems = append(problems, problem)
		default:
			uploads = append(uploads, upload)
			c.warnOfBasePath(s, upload.api)
		}
	}
	if problems != nil {
		return nil, problems
	}
	return uploads, nil
}

func (c *cli) warnOfBasePath(s *config.Server, compiled *rest.API) {
	if warning := s.BasePathWarning(compiled.Servers); warning != "" {
		c.warnOfEach([]string{warning})
	}
}

// warnOfOpenAPIFiles says offline what the gateway's door and its discovery would.
func (c *cli) warnOfOpenAPIFiles(uploads openAPIUploads) {
	for _, upload := range uploads {
		c.warnIfTooLargeForAWS(upload.File)
	}
	c.warnOfWhatIsLeftOut(uploads)
}

func (c *cli) warnOfWhatIsLeftOut(uploads openAPIUploads) {
	for _, upload := range uploads {
		for _, note := range upload.api.Notes {
			c.warn("%s: left out: %s", upload.File.Name, note)
		}
		withheld := slices.DeleteFunc(slices.Clone(upload.api.Tools), func(tool rest.Tool) bool { return tool.Withheld == "" })
		if len(withheld) > 0 {
			c.warn("%s: %s of %d would be withheld, such as %s", upload.File.Name, count(len(withheld), "operation"), len(upload.api.Tools), withheld[0].Withheld)
		}
	}
}

func (uploads openAPIUploads) digests() admin.OpenAPIDigests {
	digests := admin.OpenAPIDigests{}
	for _, upload := range uploads {
		digests[upload.File.Name] = upload.digest
	}
	return digests
}

// sendTo stores the files in a gateway that runs elsewhere.
func (uploads openAPIUploads) sendTo(ctx context.Context, client *api.Client) error {
	return uploads.store(
		func() (admin.OpenAPIFiles, error) { return api.OpenAPIFiles(ctx, client) },
		func(in admin.StoreOpenAPIInput) (admin.OpenAPIFile, error) { return api.StoreOpenAPI(ctx, client, in) })
}

// storeIn stores the files in the gateway that this process runs.
func (uploads openAPIUploads) storeIn(ctx context.Context, gateway *admin.Admin) error {
	return uploads.store(
		func() (admin.OpenAPIFiles, error) { return gateway.OpenAPIFiles(ctx, serveOperator) },
		func(in admin.StoreOpenAPIInput) (admin.OpenAPIFile, error) {
			return gateway.StoreOpenAPI(ctx, serveOperator, in)
		})
}

// store puts each file that the gateway lacks, or might drop before the edit that names it.
func (uploads openAPIUploads) store(list func() (admin.OpenAPIFiles, error), put func(admin.StoreOpenAPIInput) (admin.OpenAPIFile, error)) error {
	const editWithin = 15 * time.Minute
	if len(uploads) == 0 {
		return nil
	}
	stored, err := list()
	if err != nil {
		return err
	}
	has := map[string]bool{}
	for _, file := range stored.Files {
		has[file.Digest] = file.Expires.IsZero() || time.Until(file.Expires) > editWithin
	}
	for _, upload := range uploads {
		if has[upload.digest] {
			continue
		}
		if _, err := put(upload.StoreOpenAPIInput); err != nil {
			return fmt.Errorf("store %s: %w", upload.File.Name, err)
		}
		has[upload.digest] = true
	}
	return nil
}
