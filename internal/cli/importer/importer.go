// Package importer proposes servers from the MCP configuration files of clients
// and agent frameworks, and from OpenAPI documents. It connects to nothing, and reads no environment.
package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/redact"
)

// A Result is what a file holds. Each of its entries is either proposed or skipped.
type Result struct {
	Proposals []Proposal `json:"proposals"`
	Skipped   []Skipped  `json:"skipped"`
	Notes     []string   `json:"notes,omitempty"` // on the file as a whole
}

// A Proposal is a valid, disabled server, and what it needs.
type Proposal struct {
	Name    string        `json:"name"` // as the file has it
	Line    int           `json:"line"`
	Server  config.Server `json:"server"`
	Secrets []Secret      `json:"secrets,omitempty"`
	Notes   []string      `json:"notes,omitempty"` // what was left out or assumed

	// API is set once a REST API's document has been read, and Document too if that is a file.
	API      *Summary `json:"api,omitzero"`
	Document []byte   `json:"-"`

	// ShownURL is how a gateway shows the file's URL, if that has a key written in it.
	ShownURL string `json:"-"`
	// Incomplete means that the file's allowlist may stand for more tools than it names, as with a wildcard.
	Incomplete bool `json:"-"`
}

// A Secret is one that a Proposal refers to as ${secret:Name}.
type Secret struct {
	Name string `json:"name"`
	// Value is the credential that was in the file, or "" if the file does not have it and the operator must set it.
	Value string `json:"-"`
}

// String leaves the value out.
func (s Secret) String() string { return s.Name }

// Skipped is an entry that cannot become a server.
type Skipped struct {
	Name   string `json:"name"`
	Line   int    `json:"line"`
	Reason string `json:"reason"`
}

// Read proposes the remote servers in a JSON, YAML or TOML file. Its name is used in
// errors and in each server's Origin. Ids are unique within the file only.
// id, if it is not empty, is for the server of a file that has one.
func Read(name string, data []byte, id string) (*Result, error) {
	root, err := readTree(name, data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	entries, found := findEntries(root)
	if !found {
		return nil, fmt.Errorf("%s: no list of MCP servers found; expected mcpServers, servers, mcp_servers, mcp or proxy_servers, or an OpenAPI document", name)
	}
	if id != "" && len(entries) != 1 {
		return nil, fmt.Errorf("%s: --id names the server of a file that has one, and this has %d", name, len(entries))
	}
	if err := checkID(id); err != nil {
		return nil, err
	}
	result := &Result{}
	if others := otherSections(root); others != nil {
		result.Notes = append(result.Notes, "only servers are imported, so these were left out: "+strings.Join(others, ", ")+"; `mcpgate apply` takes a whole configuration")
	}
	used := newUsedNames()
	origin := "import:" + name[strings.LastIndexAny(name, `/\`)+1:]
	for _, e := range entries {
		shown := cmp.Or(redact.MaskText(e.name), id)
		proposal, err := propose(e, id, used)
		if err != nil {
			result.Skipped = append(result.Skipped, Skipped{cmp.Or(shown, "the entry"), e.line, err.Error()})
			continue
		}
		proposal.Name, proposal.Line, proposal.Server.Origin = shown, e.line, cmp.Or(proposal.Server.Origin, origin)
		if shown == "" && len(entries) == 1 {
			proposal.Notes = append(proposal.Notes, "its id was made from its host; choose another with --id")
		}
		result.Proposals = append(result.Proposals, proposal)
	}
	return result, nil
}

func checkID(id string) error {
	if id != "" && config.Validate(&config.Document{Servers: []config.Server{{ID: id, URL: "https://example.com"}}}, config.Environment{}) != nil {
		return fmt.Errorf("%.64q cannot be a server's id; try %s", id, config.NewView(&config.Document{}).NewServerID(id, map[string]bool{}))
	}
	return nil
}

func propose(e entry, id string, used *usedNames) (Proposal, error) {
	// Claude Code repeats a server in each project that uses it.
	if content, err := e.node.JSON(); err == nil {
		key := [2]string{e.name, string(content)}
		if line, seen := used.entries[key]; seen {
			return Proposal{}, fmt.Errorf("it repeats the entry on line %d", line)
		}
		used.entries[key] = e.line
	}
	read := readValues{}
	r, err := readRemote(e.node, read)
	if err != nil {
		return Proposal{}, err
	}
	b := &builder{used: used, remote: r, read: read}
	err = b.build(e, id)
	return b.Proposal, err
}

// VariablesToSecrets turns each ${VAR} into a secret, with the value that lookup has for
// it, if any. Use it when the gateway does not share the file's environment, as on AWS.
func (p *Proposal) VariablesToSecrets(lookup func(name string) (string, bool)) {
	convert := func(text string) string {
		references, _ := config.References(text) // A proposal's references are valid.
		for _, r := range references {
			if r.Kind != config.ReferenceEnv {
				continue
			}
			value, _ := lookup(r.Name)
			text = strings.ReplaceAll(text, r.String(), p.addSecret(p.Server.ID+"."+r.Name, value))
		}
		return text
	}
	for _, values := range []map[string]string{p.Server.Headers, p.Server.Query} {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			values[name] = convert(values[name])
		}
	}
	auth := &p.Server.Auth
	auth.ClientSecret, auth.PrivateKey = convert(auth.ClientSecret), convert(auth.PrivateKey)
}

// addSecret records a secret, once, and returns the reference to it.
func (p *Proposal) addSecret(name, value string) string {
	if !slices.ContainsFunc(p.Secrets, func(s Secret) bool { return s.Name == name }) {
		p.Secrets = append(p.Secrets, Secret{name, value})
	}
	return config.Reference{Kind: config.ReferenceSecret, Name: name}.String()
}
