package catalog

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream"
)

// content is what a server's blob holds.
type content struct {
	Protocol  upstream.Protocol `json:"protocol"`
	Listed    string            `json:"listed"`
	Tools     []item            `json:"tools,omitempty"`
	Prompts   []item            `json:"prompts,omitempty"`
	Resources []item            `json:"resources,omitempty"`
	Templates []item            `json:"templates,omitempty"`
	// The pins are by name, advertised or not. Release 0bc33ae knows only those of tools.
	ToolPins        map[string]pin `json:"pins,omitempty"`
	PromptPins      map[string]pin `json:"prompt_pins,omitempty"`
	ResourcePins    map[string]pin `json:"resource_pins,omitempty"`
	TemplatePins    map[string]pin `json:"template_pins,omitempty"`
	InstructionPins map[string]pin `json:"instruction_pins,omitempty"`
	// ResourcesPinned says that every listed resource and template has a pin, and that the empty ones are not
	// stored. There can be thousands, and a list is built faster without them.
	ResourcesPinned bool     `json:"resources_pinned,omitzero"`
	Skipped         []string `json:"skipped,omitempty"`
	// Replaced is the blob before this one, in which a definition that an operator saw may still be found.
	Replaced store.Blob `json:"replaced,omitzero"`

	instructions []item // see defineInstructions
}

func newContent() *content {
	return &content{
		ToolPins: map[string]pin{}, PromptPins: map[string]pin{}, ResourcePins: map[string]pin{}, TemplatePins: map[string]pin{}, InstructionPins: map[string]pin{},
	}
}

// An item is one advertised definition. A malformed tool keeps only its name and why it is invalid.
// An offer's digests are stored only while it differs from its pin, since serving needs them for nothing else.
type item struct {
	Name            string         `json:"name"`
	Definition      jsontext.Value `json:"definition,omitzero"`
	Digest          string         `json:"digest,omitzero"`
	Constraints     string         `json:"constraints,omitzero"` // the digest without descriptive text
	Invalid         string         `json:"invalid,omitzero"`
	IrregularOutput bool           `json:"irregular_output,omitzero"` // see Served
}

// digested returns t with its digests.
func (t item) digested(of Type) item {
	if t.Digest == "" {
		members, _ := wire.ParseObject(t.Definition)
		t.Digest = withText.digest(of, members)
		if !of.hasURI() { // A resource is read by its URI alone, so no change withholds it.
			t.Constraints = withoutText.digest(of, members)
		}
	}
	return t
}

// A pin is the definition that clients are served. It is stored empty where it equals the advertised one, as most do.
type pin struct {
	Definition  jsontext.Value `json:"definition,omitzero"`
	Digest      string         `json:"digest,omitzero"`
	Constraints string         `json:"constraints,omitzero"`
	Bare        bool           `json:"bare,omitzero"`   // see barePin
	Absent      int64          `json:"absent,omitzero"` // the first discovery that missed a resource
}

func (t item) pin() pin {
	return pin{Definition: t.Definition, Digest: t.Digest, Constraints: t.Constraints}
}

// A list is the part of a content that has one type. It shares the content's items and pins.
type list struct {
	of    Type
	items []item
	pins  map[string]pin
}

func (c *content) list(of Type) list {
	switch of {
	case Tool:
		return list{of, c.Tools, c.ToolPins}
	case Prompt:
		return list{of, c.Prompts, c.PromptPins}
	case Resource:
		return list{of, c.Resources, c.ResourcePins}
	case Template:
		return list{of, c.Templates, c.TemplatePins}
	case Instructions:
		return list{of, c.instructions, c.InstructionPins}
	}
	return list{of: of}
}

// advertisedDigest digests what the server advertises, ignoring every order that means nothing and what
// changes by nature.
func (c *content) advertisedDigest() string {
	parts := []string{canonicalDigest(wire.MustMarshal(c.Protocol)), fmt.Sprint("skipped ", len(c.Skipped))}
	for _, of := range allTypes {
		for _, t := range c.list(of).items {
			members, _ := wire.ParseObject(t.Definition)
			if of.hasURI() {
				members = members.Without("size")
			}
			parts = append(parts, fmt.Sprint(t.Digest, t.Invalid != "", canonicalDigest(members.Without(pinnedMembers[of]...).JSON())))
		}
	}
	return setDigest(parts)
}

// resourcesDigest covers what advertisedDigest leaves out, which is stored though it is no news.
func (c *content) resourcesDigest() string {
	var parts []string
	for _, t := range slices.Concat(c.Resources, c.Templates) {
		parts = append(parts, canonicalDigest(t.Definition))
	}
	return setDigest(parts)
}

func samePins(a, b *content) bool {
	return !slices.ContainsFunc(allTypes, func(of Type) bool {
		return !maps.EqualFunc(a.list(of).pins, b.list(of).pins, func(p, q pin) bool { return p.Digest == q.Digest })
	})
}
