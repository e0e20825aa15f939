package scan

import (
	"slices"
	"strings"

	"mcpgate/internal/config"
)

// The keys that are proposed.
const (
	KeyUntrusted    = "untrusted"
	KeyDestinations = "destinations"
)

// A Proposal is a declaration for an operator to accept: untrusted: true, or some destinations. None loosens a label,
// and none says that a write stays inside, since it rests on the server's own words.
type Proposal struct {
	// Server and Tool are as they were given, and may be outside text. Tool is "" for the whole server.
	Server       string   `json:"server"`
	Tool         string   `json:"tool,omitzero"`
	Key          string   `json:"key"`
	Destinations []string `json:"destinations,omitempty"`
	Reason       string   `json:"reason"`
}

// Declaration is the proposal as a line of YAML.
func (p Proposal) Declaration() string {
	if p.Key == KeyUntrusted {
		return "untrusted: true"
	}
	paths := make([]string, len(p.Destinations))
	for i, path := range p.Destinations {
		paths[i] = yamlText(path)
	}
	return "destinations: [" + strings.Join(paths, ", ") + "]"
}

// An Undecided is a tool that seems to send or fetch, and whose destinations are left to the operator.
type Undecided struct {
	Server string `json:"server"`
	Tool   string `json:"tool"`
	Reason string `json:"reason"`
}

// Propose returns what a server's tools call for, less what its entry declares already.
func Propose(server Server) (proposals []Proposal, undecided []Undecided) {
	entry := server.Entry
	if entry == nil {
		entry = &config.Server{}
	}
	var sources []Proposal
	seen := map[string]bool{"": true}
	for _, raw := range server.Tools {
		definition := object(raw)
		name := definition.Text("name")
		if seen[name] {
			continue
		}
		seen[name] = true
		t := &tool{name: name, definition: definition}
		t.takeBinding(server)
		declared, read := entry.Tools[name], t.recipients()
		if why := t.whyUntrusted(read); why != "" && !entry.Untrusted && declared.Untrusted == nil {
			sources = append(sources, Proposal{Server: server.ID, Tool: name, Key: KeyUntrusted, Reason: why})
		}
		switch paths, why := read.Propose(slices.Contains(server.ReadOnly, name)); {
		case declared.Destinations != nil:
		case paths != nil:
			proposals = append(proposals, Proposal{server.ID, name, KeyDestinations, paths, why})
		case why != "":
			undecided = append(undecided, Undecided{server.ID, name, why})
		}
	}
	if why := server.whyAllUntrusted(sources, len(seen)-1); why != "" && !entry.Untrusted {
		sources = []Proposal{{Server: server.ID, Key: KeyUntrusted, Reason: why}}
	}
	return append(sources, proposals...), undecided
}

// checkDestinations reports declared destinations that may exempt too much.
func (t *tool) checkDestinations(server Server) {
	if server.Entry == nil || server.Entry.Tools[t.name].Destinations == nil {
		return
	}
	for _, warning := range t.recipients().Warnings(server.Entry.Tools[t.name].Destinations, slices.Contains(server.ReadOnly, t.name)) {
		t.report(looseDestinations, Medium, "", strings.ReplaceAll(strings.ToUpper(warning[:1])+warning[1:], "%", "%%")+".") // It is safe to print.
	}
}
