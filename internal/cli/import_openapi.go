package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/cli/importer"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/rest"
)

func narrowingFlags(cmd *cobra.Command, entry *config.Server) {
	cmd.Flags().StringArrayVar(&entry.IncludeTags, "include-tag", nil, "of an OpenAPI document, take only the operations with a `TAG`")
	cmd.Flags().StringArrayVar(&entry.IncludePaths, "include-path", nil, "of an OpenAPI document, take only the operations under a `PATH`")
}

func isNarrowed(entry *config.Server) bool {
	return entry.IncludeTags != nil || entry.IncludePaths != nil
}

// asDocument returns a file's bytes, out of any gzip, and whether they are an OpenAPI document.
func asDocument(data []byte) ([]byte, bool) {
	document, err := configfile.Uncompressed(data, rest.MaxDocumentBytes)
	return document, err == nil && importer.IsOpenAPI(document)
}

// fetchDocument sends only GETs, and the credential only to the address's origin.
func (c *cli) fetchDocument(ctx context.Context, address string, network config.Network, credential upstream.Credential) ([]byte, error) {
	client, server, err := directClient(config.Server{URL: address, OpenAPI: address, Network: network})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	c.notes.Progress("Reading the document…")
	defer c.notes.EndProgress()
	document, err := client.ReadOpenAPI(ctx, upstream.Target{Server: server, Credential: credential})
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", server.Target(), err)
	}
	return document, nil
}

// importURL proposes the server of the document at a URL.
func (c *cli) importURL(ctx context.Context, address string, entry config.Server) (*importer.Result, error) {
	entry.OpenAPI = address
	network := cmp.Or(entry.Network, importer.NetworkOf(address))
	// An address that no entry may have, such as one with a password, is not contacted.
	probe := config.Server{ID: "document", URL: "https://example.com", OpenAPI: address, Network: network}
	if err := config.Validate(&config.Document{Servers: []config.Server{probe}}, config.Environment{}); err != nil {
		return nil, err
	}
	document, err := c.fetchDocument(ctx, address, network, nil)
	if failure, ok := errors.AsType[*upstream.Failure](err); ok && failure.Kind == upstream.KindAuth {
		err = fmt.Errorf("%w\nimport sends no credential. Save the document as a file, or use `mcpgate servers add`", err)
	}
	if err != nil {
		return nil, err
	}
	return c.importDocument(ctx, document, entry)
}

// importDocument proposes a document's server. What the operator leaves out comes from an earlier import, if there was one.
func (c *cli) importDocument(ctx context.Context, document []byte, entry config.Server) (_ *importer.Result, err error) {
	if entry.HasOpenAPIFile() {
		entry.OpenAPIDigest = wire.Digest(document)
	}
	d := importer.Document{Entry: entry}
	if d.API, err = compileDocument(ctx, document, &entry, anyNumber); err != nil {
		return nil, err
	}
	known := d.Known(c.serversIfReachable(ctx))
	if known != nil && isNarrowed(known) {
		if entry.IncludeTags == nil {
			d.Entry.IncludeTags = known.IncludeTags
		}
		if entry.IncludePaths == nil {
			d.Entry.IncludePaths = known.IncludePaths
		}
		if d.API, err = compileDocument(ctx, document, &d.Entry, anyNumber); err != nil {
			return nil, err
		}
	}
	proposal, err := d.Propose(known)
	if entry.HasOpenAPIFile() {
		proposal.Document = document
	}
	return &importer.Result{Proposals: []importer.Proposal{proposal}}, err
}

// serversIfReachable says nothing of a failure, which the comparison with the gateway then meets too.
func (c *cli) serversIfReachable(ctx context.Context) []config.Server {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	if plan, err := c.planImport(ctx, nil); err == nil {
		return plan.live.Document.Servers
	}
	return nil
}

// namedDocument returns where the file is that an entry of the imported file names.
func namedDocument(imported string, entry *config.Server) string {
	if filepath.IsAbs(entry.OpenAPI) {
		return entry.OpenAPI
	}
	return filepath.Join(filepath.Dir(imported), entry.OpenAPI)
}

// readNamedDocuments reads the files that entries name. A file from elsewhere chooses those names, so one outside its folder is asked about.
func (c *cli) readNamedDocuments(ctx context.Context, imported string, proposals []importer.Proposal, yes bool) error {
	for i := range proposals {
		p := &proposals[i]
		if !p.Server.HasOpenAPIFile() || p.Document != nil {
			continue
		}
		path := namedDocument(imported, &p.Server)
		c.notes.Line("The OpenAPI document of %s is the file %s.", p.Server.ID, path)
		info, err := statWithin(filepath.Dir(imported), p.Server.OpenAPI)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			if !yes {
				if err := c.confirm(ctx, "It is not within the imported file's folder. Read it?", "to read "+path+", which is not within the imported file's folder, add --yes"); err != nil {
					return err
				}
			}
			info, err = os.Stat(path)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist) && p.Server.OpenAPIDigest != "": // as in an export
			c.warn("there is no such file, so %s needs the copy that its openapi_digest names to be in the gateway", p.Server.ID)
			continue
		case err != nil:
		case !info.Mode().IsRegular():
			err = errors.New("it is not a regular file")
		default:
			err = readNamedDocument(ctx, path, p)
		}
		if err != nil {
			return fmt.Errorf("nothing was changed: %s, the document of %s: %w", path, p.Server.ID, err)
		}
	}
	return nil
}

// statWithin fails for a name that leaves the folder, by a link too.
func statWithin(folder, name string) (fs.FileInfo, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.Stat(name)
}

func readNamedDocument(ctx context.Context, path string, p *importer.Proposal) error {
	absolute, err := filepath.Abs(path) // A file that is called - is not standard input.
	if err != nil {
		return err
	}
	file, err := readStart(ctx, absolute, rest.MaxDocumentBytes+1)
	if err != nil {
		return err
	}
	document, ok := asDocument(file.Data)
	if !ok { // Nothing of another kind of file is quoted or sent.
		return errors.New("it is not an OpenAPI document")
	}
	compiled, err := compileDocument(ctx, document, &p.Server, anyNumber)
	if err == nil {
		p.Document, p.Server.OpenAPIDigest, p.API = document, wire.Digest(document), importer.Summarize(compiled, p.Server.ID)
	}
	return err
}

// storeDocuments has the gateway check the proposals' files, and unless it is a dry run, keep them.
func (c *cli) storeDocuments(ctx context.Context, proposals []importer.Proposal, dryRun bool) error {
	for _, p := range proposals {
		if p.Document == nil {
			continue
		}
		file := admin.File{Name: p.Server.OpenAPI, Data: configfile.Compress(p.Document)}
		in := admin.StoreOpenAPIInput{File: file, IncludeTags: p.Server.IncludeTags, IncludePaths: p.Server.IncludePaths, DryRun: dryRun}
		if _, err := api.StoreOpenAPI(ctx, c.client, in); err != nil {
			return err
		}
	}
	return nil
}

// checkToolCounts refuses what the gateway's discovery would.
func checkToolCounts(proposals []importer.Proposal, live *config.Document) error {
	limit := live.ToolsPerServer()
	for _, p := range proposals {
		if p.API != nil && p.API.Tools+len(p.API.Withheld) > limit {
			return fmt.Errorf("nothing was changed: %s has %d operations, and settings.limits.tools_per_server is %d; narrow it with --include-tag or --include-path",
				p.Server.ID, p.API.Tools+len(p.API.Withheld), limit)
		}
	}
	return nil
}

// printAPI says what a document's operations become.
func (c *cli) printAPI(p importer.Proposal) {
	const shown = 5
	withheld := p.API.Withheld
	c.notes.Line("Server %s is a REST API, and its calls go to %s%s.", p.Server.ID, p.Server.ShownURL(), when(p.Server.Network.Private(), ", with network: private"))
	c.notes.Line("It has %s: %s, and %d withheld.", count(p.API.Tools+len(withheld), "operation"), count(p.API.Tools, "tool"), len(withheld))
	for _, w := range withheld[:min(len(withheld), shown)] {
		c.notes.Line("  %s: %s", excerpt(w.Name), w.Reason)
	}
	if len(withheld) > shown {
		c.notes.Line("  and %d more, which `mcpgate scan` lists", len(withheld)-shown)
	}
	var kinds []string
	for _, credential := range p.API.Credentials {
		kinds = append(kinds, credential.Kind)
	}
	if kinds == nil {
		c.notes.Line("Its document names no credential. If the API needs one, give it with `mcpgate servers update`.")
	} else {
		c.notes.Line("Its document asks for %s.", strings.Join(kinds, "; or "))
	}
}

// adviseOnCredentials gives the commands for the first credential that can be set, of each API that was added without one.
func (c *cli) adviseOnCredentials(proposals []importer.Proposal) {
	for _, p := range proposals {
		if p.API == nil || p.Server.SignsIn() || len(p.Server.Headers)+len(p.Server.Query) > 0 {
			continue
		}
		for _, credential := range p.API.Credentials {
			if credential.Flags == nil {
				continue
			}
			if credential.Secret != "" {
				c.next("Store the secret of "+p.Server.ID, "secrets set %s", credential.Secret)
			}
			command := "servers update " + p.Server.ID
			for _, word := range credential.Flags {
				command += " " + quote(word)
			}
			c.next("Have it use "+credential.Kind, "%s", command)
			break
		}
	}
}
