// Package target decides whether the URLs, hosts and addresses in a call lie
// within a scope. It judges text alone, and resolves no name.
package target

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/argument"
)

// A Scope is a set of domains and address ranges. The zero Scope holds nothing.
type Scope struct {
	names    []string
	suffixes []string // each with its leading dot
	ranges   []netip.Prefix
}

// ParseScope reads entries such as example.com (that name alone), *.example.com
// (every name below it), 192.0.2.7 and 10.0.0.0/8.
func ParseScope(entries []string) (Scope, error) {
	var scope Scope
	for _, entry := range entries {
		if err := scope.add(entry); err != nil {
			return Scope{}, fmt.Errorf("%q %w; write a domain (example.com), its subdomains (*.example.com), an address or a CIDR range (10.0.0.0/8)", entry, err)
		}
	}
	return scope, nil
}

func (s *Scope) add(entry string) error {
	if parent, ok := strings.CutPrefix(entry, "*."); ok {
		name, err := parseName(parent)
		s.suffixes = append(s.suffixes, "."+name)
		return err
	}
	if prefix, err := netip.ParsePrefix(entry); err == nil && prefix != prefix.Masked() {
		return fmt.Errorf("has bits set beyond its length (the range is %s)", prefix.Masked())
	}
	t, err := parseBare(entry)
	if t.name != "" {
		s.names = append(s.names, t.name)
	} else {
		s.ranges = append(s.ranges, t.addresses)
	}
	return err
}

// Contains reports whether all that t names is in scope.
func (s Scope) Contains(t Target) bool {
	if t.name != "" {
		return slices.Contains(s.names, t.name) ||
			slices.ContainsFunc(s.suffixes, func(suffix string) bool { return strings.HasSuffix(t.name, suffix) })
	}
	return slices.ContainsFunc(s.ranges, func(r netip.Prefix) bool {
		return r.Bits() <= t.addresses.Bits() && r.Contains(t.addresses.Addr())
	})
}

var errOutside = errors.New("names a target outside the permitted scope")

// maxHosts bounds the hosts that Check returns, which go into a record. All are checked.
const maxHosts = 32

// Check judges the targets at the dotted paths of a call's arguments, and returns
// the hosts that it read, a refused one included. An error never quotes a value.
//
// An absent argument names no target, but a call must name at least one:
// otherwise the upstream would pick a default that nobody checked.
func (s Scope) Check(arguments jsontext.Value, paths []string) (hosts []string, err error) {
	visit := func(text string) (string, error) {
		t, err := Parse(text)
		if err != nil {
			return text, err
		}
		if !s.Contains(t) {
			err = errOutside
		}
		if host := t.String(); (err != nil || len(hosts) < maxHosts) && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
		return text, err
	}
	for _, path := range paths {
		if _, err := argument.Rewrite(arguments, path, visit); err != nil {
			return hosts, err
		}
	}
	if len(hosts) == 0 {
		return nil, fmt.Errorf("the call must name its target, in %s", strings.Join(paths, " or "))
	}
	return hosts, nil
}
