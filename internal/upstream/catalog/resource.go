package catalog

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"mcpgate/internal/mcp/wire"
)

// barePin pins a resource that no operator has seen without its text, which then waits for review as any
// change of text does.
func (l list) barePin(t item) pin {
	members, _ := wire.ParseObject(t.Definition)
	members = members.Without("title", "description")
	if name := members.Text("name"); !isLabel(name) && !strings.Contains(t.Name, name) {
		members = members.With("name", wire.Quote(t.Name)) // A resource must have one.
	}
	if !isLabel(strings.ReplaceAll(members.Text("mimeType"), "; ", ";")) {
		members = members.Without("mimeType")
	}
	members = withAnnotations(members, slices.DeleteFunc(members.Object("annotations"), func(m wire.Member) bool {
		return m.Name != "audience" && !slices.Contains(volatileAnnotations, m.Name)
	}))
	p := item{Name: t.Name, Definition: members.JSON()}.digested(l.of).pin()
	p.Bare = p.Digest != t.Digest
	return p
}

// isLabel reports whether text is one word of ASCII, such as a file's name or a media type.
func isLabel(text string) bool {
	const longest = 100
	return len(text) <= longest && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

func withAnnotations(members, annotations wire.Object) wire.Object {
	if len(annotations) == 0 {
		return members.Without("annotations")
	}
	return members.With("annotations", annotations.JSON())
}

// withVolatileAnnotations returns pinned with those of current.
func withVolatileAnnotations(pinned, current wire.Object) wire.Object {
	annotations, now := pinned.Object("annotations"), current.Object("annotations")
	if len(annotations)+len(now) == 0 {
		return pinned
	}
	for _, name := range volatileAnnotations {
		if value := now.Get(name); value != nil {
			annotations = annotations.With(name, value)
		} else {
			annotations = annotations.Without(name)
		}
	}
	return withAnnotations(pinned, annotations)
}

// absentBudget bounds the pins of resources that are no longer listed, in bytes. Templates have as much again.
const absentBudget = 1 << 20

// trimAbsent drops the pins that have been absent longest, once they pass the budget. That is safe, since a
// resource that returns without a pin gets a bare one. sequence is that of the discovery.
func (l list) trimAbsent(sequence int64) {
	absent := maps.Clone(l.pins)
	for _, t := range l.items {
		if p, pinned := absent[t.Name]; pinned {
			p.Absent = 0
			l.pins[t.Name] = p
			delete(absent, t.Name)
		}
	}
	since := func(name string) int64 { return cmp.Or(absent[name].Absent, sequence) }
	latestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(since(b), since(a)), strings.Compare(a, b)) }
	left := absentBudget
	for _, name := range slices.SortedFunc(maps.Keys(absent), latestFirst) {
		p := absent[name]
		if size := len(name) + len(p.Definition) + len(p.Digest); p.Bare || size > left {
			delete(l.pins, name)
		} else {
			left, p.Absent = left-size, since(name)
			l.pins[name] = p
		}
	}
}
