package catalog

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
)

// Changes are the differences between one commit and the commit before it.
type Changes struct {
	// Catalog reports that the server advertises anything differently.
	Catalog bool `json:"-"`
	// The names of tools, allowlisted or not.
	Added    []string `json:"added,omitempty"`
	Removed  []string `json:"removed,omitempty"`
	Modified []string `json:"modified,omitempty"`
	// Tools are the changes that concern a pin, and the tools that have become invalid.
	Tools []Change `json:"-"`
}

// A Change says how one tool has changed against its pin, or that it has become invalid.
type Change struct {
	Tool     string     `json:"tool"`
	Kind     ChangeKind `json:"kind"`
	From     string     `json:"from,omitzero"` // the pin's digest
	To       string     `json:"to,omitzero"`   // the advertised digest
	Accepted bool       `json:"accepted,omitzero"`
	Reason   string     `json:"reason,omitzero"` // why it is invalid
}

// A ChangeKind says how a tool compares with its pin.
type ChangeKind string

// The kinds of change.
const (
	Reworded  ChangeKind = "text"
	Redefined ChangeKind = "constraints"
	Restored  ChangeKind = "restored" // it matches its pin again
	Invalid   ChangeKind = "invalid"
)

// inheritPins copies the pins of the content that c replaces, pins the allowlisted tools that have none, and
// returns what changed.
func (c *content) inheritPins(old *content, server *config.Server, settings []string) Changes {
	allowed := make(map[string]bool, len(server.AllowTools))
	for _, name := range server.AllowTools {
		allowed[name] = true
	}
	c.Pins = maps.Clone(old.Pins)
	// What was stored comes first: it is what the operator saw, and what clients have been getting.
	for _, t := range slices.Concat(old.Tools, c.Tools) {
		if _, pinned := c.Pins[t.Name]; !pinned && allowed[t.Name] && t.Invalid == "" {
			c.Pins[t.Name] = t.pin()
		}
	}

	changes := Changes{Catalog: c.advertisedDigest() != old.advertisedDigest()}
	before := make(map[string]tool, len(old.Tools))
	for _, t := range old.Tools {
		before[t.Name] = t
	}
	for _, t := range c.Tools {
		if t.Name == "" {
			continue
		}
		previous, known := before[t.Name]
		delete(before, t.Name)
		if !known {
			changes.Added = append(changes.Added, t.Name)
		} else if previous.Digest != t.Digest {
			changes.Modified = append(changes.Modified, t.Name)
		}
		if c.Pins[t.Name].lacksOnly(settings, t) {
			c.Pins[t.Name] = t.pin()
		}
		if change, ok := c.updatePin(t, previous, server.AcceptChanges); ok {
			changes.Tools = append(changes.Tools, change)
		}
	}
	delete(before, "")
	changes.Removed = slices.Sorted(maps.Keys(before))
	return changes
}

// updatePin updates t's pin, and reports whether there is a change to publish. previous is zero for a tool
// that was not advertised.
func (c *content) updatePin(t, previous tool, accept bool) (Change, bool) {
	isNew := previous.Digest != t.Digest
	if t.Invalid != "" {
		return Change{Tool: t.Name, Kind: Invalid, Reason: t.Invalid}, isNew || previous.Invalid == ""
	}
	p, pinned := c.Pins[t.Name]
	if !pinned {
		return Change{}, false
	}
	change := p.changeTo(t)
	if accept && p.Digest != t.Digest {
		c.Pins[t.Name], change.Accepted = t.pin(), true
		return change, true
	}
	if change.Kind != Redefined {
		p.Definition = withPinnedMembers(t.Definition, p.Definition)
		c.Pins[t.Name] = p
	}
	return change, isNew && (change.Kind != Restored || previous.Digest != "")
}

// lacksOnly reports that p is t with the settings redacted, as a release that took them for secrets pinned it.
func (p pin) lacksOnly(settings []string, t tool) bool {
	if len(settings) == 0 || t.Invalid != "" || !bytes.Contains(p.Definition, []byte(redact.Marker)) {
		return false
	}
	redacted := string(t.Definition)
	for _, setting := range settings {
		redacted = strings.ReplaceAll(redacted, setting, redact.Marker)
	}
	members, err := wire.ParseObject(jsontext.Value(redacted))
	return err == nil && withText.digest(members) == p.Digest
}

func (p pin) changeTo(t tool) Change {
	change := Change{Tool: t.Name, Kind: Restored, From: p.Digest, To: t.Digest}
	if p.Constraints != t.Constraints {
		change.Kind = Redefined
	} else if p.Digest != t.Digest {
		change.Kind = Reworded
	}
	return change
}

// withPinnedMembers returns the advertised definition with the pin's own bytes for all that a pin covers.
// Even where the two agree in canonical form, policy may tell a stated hint from a default one.
func withPinnedMembers(advertised, pinned jsontext.Value) jsontext.Value {
	current, _ := wire.ParseObject(advertised)
	members, _ := wire.ParseObject(pinned)
	members = slices.DeleteFunc(members, func(m wire.Member) bool {
		return !slices.Contains(pinnedMembers, m.Name) && current.Get(m.Name) == nil
	})
	for _, m := range current.Without(pinnedMembers...) {
		members = members.With(m.Name, m.Value)
	}
	return members.JSON()
}
