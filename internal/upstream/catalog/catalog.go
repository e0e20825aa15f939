// Package catalog stores what each server advertises, and pins what is allowed.
// Definitions stay raw JSON from the upstream to the client.
package catalog

import (
	"fmt"
	"sync/atomic"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream"
)

// A Catalog is one server's last good discovery, with its pins applied.
// It is shared between requests, so nothing may change it.
type Catalog struct {
	Protocol upstream.Protocol
	// These are what clients get: the pinned definitions, less those that are withheld.
	Prompts, Resources, Templates []Entry
	// Skipped says which prompts, resources and templates were left out, and why.
	Skipped []string

	head     Head
	replaced store.Blob
	tools    []*Served
	byName   map[string]*Served
	offers   []list
	prompts  map[string]*Served
	// verifiedAddress has been compared with the head's endpoint, which saves computing a digest on each call.
	verifiedAddress atomic.Pointer[address]
}

type address struct {
	url       string
	transport config.Transport
	network   config.Network
}

func newCatalog(head Head, c *content, schemas *schemaCache) *Catalog {
	catalog := &Catalog{
		Protocol: c.Protocol, Skipped: c.Skipped,
		Prompts: c.list(Prompt).entries(), Resources: c.list(Resource).entries(), Templates: c.list(Template).entries(),
		offers: []list{c.list(Prompt), c.list(Resource), c.list(Template), c.list(Instructions)}, prompts: c.list(Prompt).index(),
		head: head, replaced: c.Replaced, tools: make([]*Served, len(c.Tools)), byName: make(map[string]*Served, len(c.Tools)),
	}
	for i, t := range c.Tools {
		s := c.list(Tool).serve(t)
		if s.schemas = schemas; c.Protocol.Transport == config.TransportREST {
			s.takeBinding()
		}
		catalog.tools[i] = s
		if t.Name != "" {
			catalog.byName[t.Name] = s
		}
	}
	return catalog
}

// Tool returns the advertised tool with that name, or nil.
func (c *Catalog) Tool(name string) *Served { return c.byName[name] }

// Tools returns every advertised tool in the upstream's order, withheld ones included.
func (c *Catalog) Tools() []*Served { return c.tools }

// Withdrawn says why none of the catalog may be used for server, or "" if it may.
func (c *Catalog) Withdrawn(server *config.Server) string {
	at := address{server.URL, server.EffectiveTransport(), server.Network}
	if known := c.verifiedAddress.Load(); known != nil && *known == at {
		return ""
	}
	reason := c.head.Withdrawn(server)
	if reason == "" {
		known := at
		c.verifiedAddress.Store(&known)
	}
	return reason
}

// Withdrawn says why the catalog that h points at may not be used for server, or "" if it may.
func (h Head) Withdrawn(server *config.Server) string {
	switch {
	case h.Failure != "" && (h.Failure != FaultDocument || h.Endpoint != server.Endpoint()):
		return fmt.Sprintf("its last discovery failed (%s)", h.Failure)
	case !h.Stored():
		return "it has not been discovered yet"
	case h.Endpoint != server.Endpoint():
		return "its address changed, and it has not been discovered there yet"
	}
	return ""
}
