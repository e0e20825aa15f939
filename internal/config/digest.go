package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"mcpgate/internal/mcp/wire"
)

// Fingerprint returns a digest of the whole entry. Spelling out a default does not change it.
func (s *Server) Fingerprint() string {
	filled := *s
	filled.fillDefaults()
	return shortDigest(wire.MustMarshal(&filled))
}

// Endpoint returns a digest of the URL, the transport and the network: all
// that a stored protocol, session or catalog is valid for.
func (s *Server) Endpoint() string {
	text := make([]byte, 0, 256)
	text = append(append(text, s.EffectiveTransport()...), ' ')
	text = append(append(text, cmp.Or(s.Network, NetworkPublic)...), ' ')
	return shortDigest(append(text, s.URL...))
}

// EffectiveTransport is the entry's transport with its default, or TransportREST.
func (s *Server) EffectiveTransport() Transport {
	if s.IsREST() {
		return TransportREST
	}
	return cmp.Or(s.Transport, TransportAuto)
}

func shortDigest(data []byte) string {
	sum := sha256.Sum256(data)
	var digits [32]byte
	hex.Encode(digits[:], sum[:16])
	return string(digits[:])
}

// digest ignores the order of the lists that commands edit, so that revoking a
// tool and allowing it again does not count as an edit.
func (d *Document) digest() (string, error) {
	sorted := d.Clone()
	sortByID(sorted.Servers, func(s Server) string { return s.ID })
	sortByID(sorted.Tenants, func(t Tenant) string { return t.ID })
	sortByID(sorted.Agents, func(a Agent) string { return a.ID })
	sortByID(sorted.Operators, func(o Operator) string { return o.ID })
	for _, s := range sorted.Servers {
		sortEach(s.AllowTools, s.ReadOnlyTools, s.AllowPrompts, s.AllowResources)
	}
	for _, t := range sorted.Tenants {
		sortByID(t.Groups, func(g Group) string { return g.Name })
		for grant := range t.Grants() {
			sortEach(*grant.Servers, *grant.Tools)
		}
	}
	encoded, err := wire.Marshal(sorted)
	return shortDigest(encoded), err
}

func sortByID[T any](entries []T, id func(T) string) {
	slices.SortStableFunc(entries, func(a, b T) int { return strings.Compare(id(a), id(b)) })
}

func sortEach(lists ...[]string) {
	for _, list := range lists {
		slices.Sort(list)
	}
}
