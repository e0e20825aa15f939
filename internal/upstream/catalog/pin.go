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
	// Pins are the changes that concern a pin, and the tools that have become invalid.
	Pins []Change `json:"-"`
}

// A Change says how one definition has changed against its pin, or that a tool has become invalid.
type Change struct {
	Type     Type       `json:"type"`
	Name     string     `json:"name"`
	Tool     string     `json:"tool,omitzero"` // a tool's Name again, where released programs read it
	Kind     ChangeKind `json:"kind"`
	From     string     `json:"from,omitzero"` // the pin's digest
	To       string     `json:"to,omitzero"`   // the advertised digest
	Accepted bool       `json:"accepted,omitzero"`
	Reason   string     `json:"reason,omitzero"` // why it is invalid
}

// A ChangeKind says how a definition compares with its pin.
type ChangeKind string

// The kinds of change.
const (
	Reworded  ChangeKind = "text"
	Redefined ChangeKind = "constraints"
	Restored  ChangeKind = "restored" // it matches its pin again
	Invalid   ChangeKind = "invalid"
	New       ChangeKind = "new" // a resource that is served without its text
)

// Word is how a change that waits for review is shown as a state.
func (k ChangeKind) Word() string {
	switch k {
	case Redefined:
		return "changed"
	case Reworded:
		return "reworded"
	}
	return string(k)
}

// inheritPins copies the pins of the content that c replaces, pins what is allowed and has none, and returns
// what changed. head is as yet that of the old content, but for its Sequence.
func (c *content) inheritPins(old *content, head Head, server *config.Server, settings []string) Changes {
	changes := Changes{Catalog: c.advertisedDigest() != old.advertisedDigest()}
	changes.compareTools(old.Tools, c.Tools)
	for _, of := range allTypes {
		l, before := c.list(of), old.list(of)
		maps.Copy(l.pins, before.pins)
		// What was stored comes first: it is what the operator saw, and what clients have been getting.
		allowed := of.pinned(server)
		l.addPins(before.items, allowed, item.pin)
		if of.hasURI() && head.Stored() && !server.AcceptChanges {
			l.addPins(l.items, allowed, l.barePin)
		} else {
			l.addPins(l.items, allowed, item.pin)
		}
		changes.Pins = append(changes.Pins, l.updatePins(before.items, server, settings)...)
		if of.hasURI() {
			l.trimAbsent(head.Sequence)
		}
	}
	return changes
}

func byName(items []item) map[string]item {
	index := make(map[string]item, len(items))
	for _, t := range items {
		index[t.Name] = t
	}
	return index
}

func (c *Changes) compareTools(old, now []item) {
	before := byName(old)
	for _, t := range now {
		previous, known := before[t.Name]
		delete(before, t.Name)
		switch {
		case t.Name == "":
		case !known:
			c.Added = append(c.Added, t.Name)
		case previous.Digest != t.Digest:
			c.Modified = append(c.Modified, t.Name)
		}
	}
	delete(before, "")
	c.Removed = slices.Sorted(maps.Keys(before))
}

// addPins pins those of the items that are allowed and valid, and have no pin.
func (l list) addPins(items []item, allowed func(name string) bool, pinOf func(item) pin) {
	for _, t := range items {
		if _, pinned := l.pins[t.Name]; !pinned && t.Invalid == "" && allowed(t.Name) {
			l.pins[t.Name] = pinOf(t)
		}
	}
}

// updatePins returns the changes to publish since the old items were advertised.
func (l list) updatePins(old []item, server *config.Server, settings []string) (changes []Change) {
	before := byName(old)
	for _, t := range l.items {
		if t.Name == "" {
			continue
		}
		if l.lacksOnly(settings, t) {
			l.pins[t.Name] = t.pin()
		}
		change, ok := l.updatePin(t, before[t.Name], server.AcceptChanges && !turnsUnsafe(server, t.Name, l.pins[t.Name].Definition, t.Definition))
		if ok && (!l.of.hasURI() || (Ref{l.of, t.Name}).MayBeAllowed(server)) {
			changes = append(changes, change)
		}
	}
	return changes
}

// updatePin updates t's pin, and reports whether there is a change to publish. previous is zero if t was not advertised.
func (l list) updatePin(t, previous item, accept bool) (Change, bool) {
	isNew := previous.Digest != t.Digest
	if t.Invalid != "" {
		return Change{Type: Tool, Name: t.Name, Tool: t.Name, Kind: Invalid, Reason: t.Invalid}, isNew || previous.Invalid == ""
	}
	p, pinned := l.pins[t.Name]
	if !pinned {
		return Change{}, false
	}
	if accept && p.Digest != t.Digest {
		return l.movePin(t), true
	}
	change := l.changeTo(t)
	if change.Kind != Redefined {
		p.Definition, p.Bare = withPinnedMembers(l.of, t.Definition, p.Definition), change.Kind == New
		l.pins[t.Name] = p
	}
	return change, isNew && (change.Kind != Restored || previous.Digest != "")
}

func (l list) movePin(t item) Change {
	change := l.changeTo(t)
	l.pins[t.Name], change.Accepted = t.pin(), true
	return change
}

// lacksOnly reports that t's pin is t with the settings redacted, as a release that took them for secrets stored it.
func (l list) lacksOnly(settings []string, t item) bool {
	p := l.pins[t.Name]
	if len(settings) == 0 || t.Invalid != "" || !bytes.Contains(p.Definition, []byte(redact.Marker)) {
		return false
	}
	redacted := string(t.Definition)
	for _, setting := range settings {
		redacted = strings.ReplaceAll(redacted, setting, redact.Marker)
	}
	members, err := wire.ParseObject(jsontext.Value(redacted))
	return err == nil && withText.digest(l.of, members) == p.Digest
}

func (l list) changeTo(t item) Change {
	p := l.pins[t.Name]
	change := Change{Type: l.of, Name: t.Name, Kind: p.compare(t), From: p.Digest, To: t.Digest}
	if l.of == Tool {
		change.Tool = t.Name
	}
	return change
}

func (p pin) compare(t item) ChangeKind {
	switch {
	case t.Invalid != "":
		return Invalid
	case p.Constraints != t.Constraints:
		return Redefined
	case p.Digest == t.Digest:
		return Restored
	case p.Bare:
		return New
	}
	return Reworded
}

// withPinnedMembers returns the advertised definition with the pin's own bytes for all that a pin covers.
// Even where the two agree in canonical form, policy may tell a stated hint from a default one.
func withPinnedMembers(of Type, advertised, pinned jsontext.Value) jsontext.Value {
	current, _ := wire.ParseObject(advertised)
	members, _ := wire.ParseObject(pinned)
	members = slices.DeleteFunc(members, func(m wire.Member) bool {
		return !slices.Contains(pinnedMembers[of], m.Name) && current.Get(m.Name) == nil
	})
	for _, m := range current.Without(pinnedMembers[of]...) {
		members = members.With(m.Name, m.Value)
	}
	if of.hasURI() {
		members = withVolatileAnnotations(members, current)
	}
	return members.JSON()
}
