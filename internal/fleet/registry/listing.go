// Package registry reads an MCP Registry, and compares a listing of servers
// with the fleet. It only proposes: the operator picks.
package registry

import "mcpgate/internal/config"

// A Listing is what one registry or source offers. All its text is untrusted.
type Listing struct {
	// Prefix and an entry's Name make the Origin of a server that came from here.
	Prefix string `json:"prefix"`
	// Network is the operator's choice for these servers. An entry cannot ask for a private one.
	Network config.Network `json:"network,omitzero"`
	Entries []Entry        `json:"entries,omitempty"`
	// Complete says that a server which is not listed is gone. A search or a capped listing cannot say so.
	Complete bool `json:"complete"`
}

// An Entry is one listed server.
type Entry struct {
	Name        string   `json:"name"`
	Label       string   `json:"label,omitzero"` // what to make its id from
	Description string   `json:"description,omitzero"`
	Status      Status   `json:"status,omitzero"`
	Remotes     []Remote `json:"remotes,omitempty"` // best first
}

// A Status says whether an entry is still offered. The zero value is active.
type Status string

// The statuses of an MCP Registry.
const (
	StatusActive     Status = "active"
	StatusDeprecated Status = "deprecated"
	StatusDeleted    Status = "deleted"
)

func (s Status) withdrawn() bool { return s == StatusDeprecated || s == StatusDeleted }

// A Remote is one address of an Entry.
type Remote struct {
	URL       string           `json:"url"`
	Transport config.Transport `json:"transport,omitzero"`
	// Headers are the names of those that it asks for. Their values are never taken from a listing.
	Headers []string `json:"headers,omitempty"`
}
