package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"mcpgate/internal/config"
	"mcpgate/internal/config/file/tree"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/text/charset"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream/rest"
)

// versionKeys are apart, since a pattern with a literal start is searched for far faster.
var versionKeys = sync.OnceValue(func() []*regexp.Regexp {
	return []*regexp.Regexp{regexp.MustCompile(`openapi["']?\s*:\s*["']?\d`), regexp.MustCompile(`swagger(Version)?["']?\s*:\s*["']?\d`)}
})

// IsOpenAPI reports whether a file is meant as an OpenAPI or Swagger document. A broken one counts, so that its fault is what gets reported.
// A server's entry also has the key openapi, but with no version in it.
func IsOpenAPI(data []byte) bool {
	text, err := charset.ToUTF8(data)
	if err != nil {
		text = data
	}
	if !slices.ContainsFunc(versionKeys(), func(key *regexp.Regexp) bool { return key.Match(text) }) {
		return false
	}
	isVersion := func(key, value string) bool {
		return slices.Contains([]string{"openapi", "swagger", "swaggerVersion"}, key) && version().MatchString(value)
	}
	if members, err := wire.ParseObject(text); err == nil {
		return slices.ContainsFunc(members, func(m wire.Member) bool { return isVersion(m.Name, string(bytes.Trim(m.Value, `"`))) })
	}
	if topLevelVersion().Match(text) {
		return true
	}
	root, err := tree.Read(text, charset.ToUTF8)
	if err != nil {
		return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{"))
	}
	return slices.ContainsFunc(root.Fields, func(f tree.Field) bool { return isVersion(f.Name, f.Value.Text) })
}

var (
	version = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^\d+(\.\d+)*(-rc\d+)?$`)
	})
	topLevelVersion = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?m)^(openapi|swagger): *["']?[\d.]+["']?\s`)
	})
)

// A Document is an OpenAPI document, and what the operator says of its server.
type Document struct {
	// Entry has the openapi key, a file's digest, and any of id, url, network, include_tags and include_paths.
	Entry config.Server
	API   *rest.API
}

// A Summary is what a document's operations become.
type Summary struct {
	Title    string     `json:"title,omitzero"`
	Tools    int        `json:"tools"`
	Withheld []Withheld `json:"withheld,omitempty"`
	// Credentials are those that the document's security schemes ask for.
	Credentials []Credential `json:"credentials,omitempty"`
}

// Withheld is an operation that cannot be a tool.
type Withheld struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Summarize is for the API of the server id.
func Summarize(api *rest.API, id string) *Summary {
	s := &Summary{Title: api.Title, Credentials: credentials(api.Schemes, id)}
	for _, tool := range api.Tools {
		if tool.Withheld == "" {
			s.Tools++
		} else {
			s.Withheld = append(s.Withheld, Withheld{tool.Name, tool.Withheld})
		}
	}
	return s
}

// NetworkOf returns the network that an address needs, going by its looks, or "" for the public one.
func NetworkOf(address string) config.Network {
	if u, err := url.Parse(address); err == nil && needsPrivate(u) {
		return config.NetworkPrivate
	}
	return ""
}

// Known returns the one of a gateway's servers that an earlier import of the document made, or nil. Titles and
// names of files repeat among APIs, so neither is enough alone.
func (d Document) Known(servers []config.Server) *config.Server {
	given, byTitle := d.Entry, d.id(cmp.Or(d.Entry.URL, d.firstBase()))
	var found []*config.Server
	for i := range servers {
		s := &servers[i]
		sameName := s.OpenAPI == given.OpenAPI || s.OpenAPI == redact.HideURLKeys(given.OpenAPI)
		if given.HasOpenAPIFile() {
			sameName = s.ID == byTitle && (filepath.Clean(s.OpenAPI) == filepath.Clean(given.OpenAPI) || s.URL == d.firstBase())
		}
		switch {
		case !s.IsREST(), given.URL != "" && s.URL != given.URL && s.URL != given.ShownURL():
		case given.ID != "" && s.ID != given.ID:
		case given.ID != "" || sameName || given.OpenAPIDigest != "" && s.OpenAPIDigest == given.OpenAPIDigest:
			if found = append(found, s); s.ID == byTitle {
				return s
			}
		}
	}
	if len(found) != 1 {
		return nil
	}
	return found[0]
}

// fillers are the words of a title that tell no API from another.
var fillers = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(the|an?|of|for|s|official|apis?|rest|restful|http|openapi|swagger|spec|specification|reference|docs|documentation|v?\d+)$`)
})

// id is short, since it starts the name of every tool.
func (d Document) id(base string) string {
	host := ""
	if u, err := url.Parse(base); err == nil {
		host = u.Hostname()
	}
	words := strings.FieldsFunc(strings.ToLower(redact.MaskText(d.API.Title)), func(r rune) bool { return !unicode.In(r, unicode.Latin, unicode.Digit, unicode.Mark) })
	words = slices.DeleteFunc(words, fillers().MatchString)
	name := cmp.Or(strings.Join(words[:min(len(words), 2)], " "), host, "api")
	return cmp.Or(d.Entry.ID, config.NewView(&config.Document{}).NewServerID(name, map[string]bool{}))
}

// bases returns the document's servers that can be a base URL. They are a stranger's text, so none may hold a variable or a credential.
func (d Document) bases() (bases []string) {
	from := &url.URL{}
	if own, err := url.Parse(d.Entry.OpenAPI); err == nil && !d.Entry.HasOpenAPIFile() {
		from = own
	}
	named := d.API.Servers
	if len(named) == 0 { // OpenAPI 3.1, "OpenAPI Object", servers.
		named = []string{"/"}
	}
	for _, server := range named {
		u, err := from.Parse(strings.TrimSpace(server))
		if err == nil && u.Hostname() != "" && (u.Scheme == "http" || u.Scheme == "https") &&
			!strings.ContainsAny(server, "{}<>?#") && !variablePattern().MatchString(server) && u.User == nil {
			bases = append(bases, strings.TrimRight(u.String(), "/"))
		}
	}
	return slices.Compact(bases)
}

func (d Document) firstBase() string { return append(d.bases(), "")[0] }

// Propose returns the document's server. known is that of Known, whose id and URL it then keeps.
func (d Document) Propose(known *config.Server) (Proposal, error) {
	if err := checkID(d.Entry.ID); err != nil {
		return Proposal{}, err
	}
	var p Proposal
	if known != nil {
		p.Server = config.Server{ID: known.ID, URL: known.URL, Network: cmp.Or(d.Entry.Network, known.Network)}
		if bases := d.bases(); d.Entry.URL == "" && bases != nil && !slices.Contains(bases, known.URL) {
			p.Notes = append(p.Notes, "it keeps its URL, though the document names "+showBases(bases))
		}
	} else if err := d.newServer(&p); err != nil {
		return p, err
	}
	s := &p.Server
	s.OpenAPI, s.OpenAPIDigest, s.IncludeTags, s.IncludePaths = d.Entry.OpenAPI, d.Entry.OpenAPIDigest, d.Entry.IncludeTags, d.Entry.IncludePaths
	p.Name, p.API, p.Notes = s.ID, Summarize(d.API, s.ID), append(p.Notes, d.API.Notes...)
	if known != nil { // The gateway checks what changes.
		return p, nil
	}
	return p, config.Validate(&config.Document{Servers: []config.Server{*s}}, config.Environment{})
}

func (d Document) newServer(p *Proposal) error {
	base, bases := cmp.Or(d.Entry.URL, d.firstBase()), d.bases()
	if base == "" && len(d.API.Servers) > 0 {
		return fmt.Errorf("the document's server, %s, is not a whole http or https URL; give the API's base URL with --url", showBases(d.API.Servers[:1]))
	} else if base == "" {
		return errors.New("the document names no server; give the API's base URL with --url")
	}
	var err error
	if *p, err = propose(entry{node: &tree.Node{Kind: tree.String, Text: base}}, d.id(base), newUsedNames()); err != nil {
		return fmt.Errorf("the API's base URL cannot be used: %w", err)
	}
	if d.Entry.URL == "" && len(bases) > 1 {
		p.Notes = append(p.Notes, "its URL is the document's first; with --url it can be another, such as "+showBases(bases[1:]))
	}
	s, source := &p.Server, filepath.Base(d.Entry.OpenAPI)
	if !d.Entry.HasOpenAPIFile() {
		source = "openapi"
		if s.Network == "" && d.Entry.Network == "" && NetworkOf(d.Entry.OpenAPI) != "" {
			s.Network, p.Notes = config.NetworkPrivate, append(p.Notes, "its network is private, since the document's URL is")
		}
	}
	s.Network, s.Origin = cmp.Or(d.Entry.Network, s.Network), "import:"+source
	return nil
}

func showBases(bases []string) string {
	return visible.ClipChars(redact.MaskText(strings.Join(bases[:min(len(bases), 3)], ", ")), 300)
}
