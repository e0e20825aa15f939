package catalog

import (
	"bytes"
	"context"
	"fmt"
	"maps"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream"
)

// content is what a server's blob holds.
type content struct {
	Protocol  upstream.Protocol `json:"protocol"`
	Listed    string            `json:"listed"`
	Tools     []tool            `json:"tools,omitempty"`
	Pins      map[string]pin    `json:"pins,omitempty"` // by name, advertised or not
	Prompts   []Entry           `json:"prompts,omitempty"`
	Resources []Entry           `json:"resources,omitempty"`
	Templates []Entry           `json:"templates,omitempty"`
	Skipped   []string          `json:"skipped,omitempty"`
	// Replaced is the blob before this one, in which a definition that an operator saw may still be found.
	Replaced store.Blob `json:"replaced,omitzero"`
}

// A tool is one advertised definition. A malformed one keeps only its name and why it is invalid.
type tool struct {
	Name        string         `json:"name"`
	Definition  jsontext.Value `json:"definition,omitzero"`
	Digest      string         `json:"digest"`
	Constraints string         `json:"constraints,omitzero"` // the digest without descriptive text
	Invalid     string         `json:"invalid,omitzero"`
}

// A pin is the definition of an allowlisted tool that clients are served. It is stored empty where it equals
// the advertised tool, as most do.
type pin struct {
	Definition  jsontext.Value `json:"definition,omitzero"`
	Digest      string         `json:"digest,omitzero"`
	Constraints string         `json:"constraints,omitzero"`
}

func (t tool) pin() pin { return pin{t.Definition, t.Digest, t.Constraints} }

func (c *content) write(ctx context.Context, table store.Table) (store.Blob, error) {
	packed := *c
	packed.Pins = maps.Clone(c.Pins)
	for _, t := range c.Tools {
		if p, ok := c.Pins[t.Name]; ok && bytes.Equal(p.Definition, t.Definition) {
			packed.Pins[t.Name] = pin{}
		}
	}
	data, err := wire.Marshal(&packed)
	if err != nil {
		return store.Blob{}, err
	}
	return store.PutBlob(ctx, table, data)
}

// readContent returns what head points at, which is nothing if no discovery has succeeded.
func readContent(ctx context.Context, table store.Table, head Head) (*content, error) {
	c := &content{Pins: map[string]pin{}}
	if !head.Stored() {
		return c, nil
	}
	data, err := head.Blob.Read(ctx, table)
	if err == nil {
		err = wire.Unmarshal(data, c)
	}
	if err != nil {
		return nil, fmt.Errorf("read a catalog: %w", err)
	}
	for _, t := range c.Tools {
		if p, ok := c.Pins[t.Name]; ok && p.Definition == nil {
			c.Pins[t.Name] = t.pin()
		}
	}
	return c, nil
}

// advertisedDigest digests all that the server advertises, ignoring every order that means nothing.
func (c *content) advertisedDigest() string {
	parts := []string{canonicalDigest(wire.MustMarshal(c.Protocol)), fmt.Sprint("skipped ", len(c.Skipped))}
	for _, t := range c.Tools {
		members, _ := wire.ParseObject(t.Definition)
		parts = append(parts, fmt.Sprint(t.Digest, t.Invalid != "", canonicalDigest(members.Without(pinnedMembers...).JSON())))
	}
	for _, entries := range [][]Entry{c.Prompts, c.Resources, c.Templates} {
		for _, e := range entries {
			parts = append(parts, canonicalDigest(e.Definition))
		}
	}
	return setDigest(parts)
}

func samePins(a, b *content) bool {
	return maps.EqualFunc(a.Pins, b.Pins, func(p, q pin) bool { return p.Digest == q.Digest })
}
