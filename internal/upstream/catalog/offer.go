package catalog

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// An Entry is a prompt, a resource or a resource template, as clients get it.
type Entry struct {
	Name       string // or the URI, or the URI template
	Definition jsontext.Value
	Unreviewed bool // it is new, and no operator has accepted it
}

func (l list) entries() []Entry {
	entries := slices.Grow([]Entry(nil), len(l.items))
	for _, t := range l.items {
		if p, pinned := l.pins[t.Name]; !pinned {
			entries = append(entries, Entry{t.Name, t.Definition, false})
		} else if p.compare(t) != Redefined {
			entries = append(entries, Entry{t.Name, p.Definition, p.Bare})
		}
	}
	return entries
}

func (l list) index() map[string]*Served {
	index := map[string]*Served{}
	for _, t := range l.items {
		index[t.Name] = l.serve(t)
	}
	return index
}

// PromptChanged reports whether a prompt is withheld because its arguments differ from the pinned ones.
func (c *Catalog) PromptChanged(name string) bool {
	s := c.prompts[name]
	return s != nil && s.Changed
}

// RewordedPrompt reports whether a prompt's text differs from the pinned one, and if so returns its pinned description, or nil.
func (c *Catalog) RewordedPrompt(name string) (description jsontext.Value, reworded bool) {
	s := c.prompts[name]
	if s == nil || !s.Reworded {
		return nil, false
	}
	members, _ := wire.ParseObject(s.Definition)
	return members.Get("description"), true
}

// Offers returns every advertised prompt, resource and template, withheld ones included, and the instructions if there
// are or were any. It computes their digests each time, so it is for review and not for calls.
func (c *Catalog) Offers() (offers []*Served) {
	for _, l := range c.offers {
		for _, t := range l.items {
			if s := l.forReview(t); l.of != Instructions || c.Protocol.Instructions != "" || s.Reworded {
				offers = append(offers, s)
			}
		}
	}
	return offers
}

// Find returns the advertised definition of any type, or nil. A nil Catalog has none.
func (c *Catalog) Find(ref Ref) *Served {
	if c == nil {
		return nil
	}
	if ref.Type == Tool {
		return c.Tool(ref.Name)
	}
	for _, l := range c.offers {
		if at := slices.IndexFunc(l.items, func(t item) bool { return t.Name == ref.Name }); at >= 0 && l.of == ref.Type {
			return l.forReview(l.items[at])
		}
	}
	return nil
}

func (l list) forReview(t item) *Served {
	s := l.serve(t)
	if t.Digest == "" {
		s.Digest = t.digested(l.of).Digest
		s.AdvertisedDigest = s.Digest
	}
	return s
}
