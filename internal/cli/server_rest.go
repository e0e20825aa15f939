package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/openapi"
	"mcpgate/internal/upstream/rest"
)

var restServerFlags = []string{"openapi", "include-tag", "include-path", "fixed", "health-check", "reply-header"}

func (f *serverFlags) addRESTTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.OpenAPI, "openapi", "", "make it a REST API, whose OpenAPI document is at this `URL-or-FILE`")
	completeFlag(cmd, "openapi", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault))
	flags.StringSliceVar(&f.IncludeTags, "include-tag", nil, "make tools only of the operations with a `TAG`, in place of those before; '' for all")
	flags.StringSliceVar(&f.IncludePaths, "include-path", nil, "make tools only of the operations under a `PATH`, in place of those before; '' for all")
	flags.StringVar(&f.HealthCheck, "health-check", "", "check a REST API's health with the `REQUEST`, such as /health or 'HEAD /status'")
	flags.StringSliceVar(&f.ReplyHeaders, "reply-header", nil, "also pass on each header `NAME` of a REST API's replies, in place of those before; '' for none")
	fixedFlag(cmd, &f.fixed)
}

func fixedFlag(cmd *cobra.Command, pairs *[]string) {
	cmd.Flags().StringArrayVar(pairs, "fixed", nil, "send a REST API's argument as `NAME=VALUE`, and hide it from models; the value is JSON if it reads as that, and otherwise text")
}

func removeFixedFlag(cmd *cobra.Command, names *[]string) {
	cmd.Flags().StringArrayVar(names, "remove-fixed", nil, "let callers give the argument `NAME` again")
}

// parseFixed returns an object, or nil for no pairs. Its errors quote no value, which may be a credential.
func parseFixed(pairs []string) (jsontext.Value, error) {
	var values wire.Object
	for i, pair := range pairs {
		name, text, found := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		value := jsontext.Value(text)
		switch {
		case !found || name == "" || values.Get(name) != nil:
			return nil, fmt.Errorf("--fixed number %d is not NAME=VALUE, or repeats a name; to undo one, use --remove-fixed", i+1)
		case text == "": // This is what an unset variable gives.
			return nil, fmt.Errorf(`--fixed number %d has no value; write NAME='""' for an empty text, or NAME=null to send nothing`, i+1)
		case value.Compact() != nil:
			value = wire.Quote(text)
		}
		values = values.With(name, value)
	}
	if values == nil {
		return nil, nil
	}
	return values.JSON(), nil
}

// storeOpenAPIOf sends the file that an entry names, if it names one, and returns its digest. A dry run only checks it.
func (c *cli) storeOpenAPIOf(ctx context.Context, s *config.Server, dryRun bool) (digest string, _ error) {
	if !s.HasOpenAPIFile() {
		return "", nil
	}
	upload, err := readOpenAPIUpload(ctx, ".", s, math.MaxInt)
	if err != nil {
		return "", openAPIFlagError(s, err)
	}
	c.warnOfBasePath(s, upload.api)
	// The gateway's own limit holds.
	if upload.ToolsPerServer, upload.DryRun = 0, dryRun; dryRun {
		_, err = api.StoreOpenAPI(ctx, c.client, upload.StoreOpenAPIInput)
		return upload.digest, err
	}
	return upload.digest, openAPIUploads{upload}.sendTo(ctx, c.client)
}

func openAPIFlagError(s *config.Server, cause error) error {
	return errors.New(redact.MaskText(fmt.Sprintf("%s: %v", redact.HideURLKeys(s.OpenAPI), cause)))
}

// askForBaseURL is the error for a REST API without a URL. A document is a stranger's, so it does not choose where a credential goes.
func askForBaseURL(ctx context.Context, s config.Server) error {
	const missing = "URL is missing: give the API's base URL, the only place to which calls go"
	compiled, err := previewAPI(ctx, &s)
	if err != nil {
		return fmt.Errorf("%s; the document could not say which it names: %w", missing, openAPIFlagError(&s, err))
	}
	var named []string
	for _, address := range compiled.Servers[:min(len(compiled.Servers), 5)] {
		if from, err := url.Parse(s.OpenAPI); err == nil && s.HasOpenAPIURL() {
			if resolved, err := from.Parse(address); err == nil {
				address = resolved.String()
			}
		}
		named = append(named, fmt.Sprintf("%q", visible.Clip(redact.HideURLKeys(address), 200)))
	}
	if named == nil {
		return errors.New(missing + "; the document names none")
	}
	return fmt.Errorf("%s; the document names %s", missing, strings.Join(named, " and "))
}

// previewAPI reads a document on this machine, with no credential.
func previewAPI(ctx context.Context, s *config.Server) (*rest.API, error) {
	if s.HasOpenAPIFile() {
		upload, err := readOpenAPIUpload(ctx, ".", s, math.MaxInt)
		return upload.api, err
	}
	if err := checkNetwork(s.OpenAPI, s.Network); err != nil {
		return nil, err
	}
	client, server, err := directClient(config.Server{URL: s.OpenAPI, OpenAPI: s.OpenAPI, Network: s.Network})
	if err != nil {
		return nil, err
	}
	data, err := client.ReadOpenAPI(ctx, upstream.Target{Server: server})
	if err != nil {
		return nil, err
	}
	return openapi.Compile(ctx, data, s, math.MaxInt)
}

func (f *serverFlags) copyRESTTo(in *admin.RESTUpdate, cmd *cobra.Command) {
	in.OpenAPI, in.HealthCheck, in.Fixed = f.OpenAPI, f.HealthCheck, f.Fixed
	in.IncludeTags, in.IncludePaths = ifGiven(cmd, "include-tag", f.IncludeTags), ifGiven(cmd, "include-path", f.IncludePaths)
	in.ReplyHeaders = ifGiven(cmd, "reply-header", f.ReplyHeaders)
}

// completeOpenAPIUpdate checks a new document against the entry as the update leaves it, and stores a file.
func (c *cli) completeOpenAPIUpdate(ctx context.Context, in *admin.UpdateServerInput, entry config.Server) (err error) {
	entry.OpenAPI, entry.URL = in.OpenAPI, cmp.Or(in.URL, entry.URL)
	entry.IncludeTags, entry.IncludePaths = *cmp.Or(in.IncludeTags, &entry.IncludeTags), *cmp.Or(in.IncludePaths, &entry.IncludePaths)
	in.OpenAPIDigest, err = c.storeOpenAPIOf(ctx, &entry, in.DryRun)
	return err
}

// checkDocumentNetwork is checkNetwork for --openapi.
func checkDocumentNetwork(document string, network config.Network) error {
	if err := checkNetwork(document, network); err != nil {
		return fmt.Errorf("--openapi: %w", err)
	}
	return nil
}
