package catalog

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
)

// packed returns a copy of the items and pins as they are stored.
func (l list) packed() ([]item, map[string]pin) {
	items, pins := slices.Clone(l.items), maps.Clone(l.pins)
	for i, t := range items {
		p, pinned := pins[t.Name]
		if pinned && !bytes.Equal(p.Definition, t.Definition) {
			continue
		}
		if pinned {
			pins[t.Name] = pin{}
		}
		if l.of != Tool {
			items[i].Digest, items[i].Constraints = "", ""
		}
	}
	return items, pins
}

func (l list) allPinned() bool {
	return !slices.ContainsFunc(l.items, func(t item) bool { return l.pins[t.Name].Definition == nil })
}

// write stores the content, and points head at it.
func (c *content) write(ctx context.Context, table store.Table, head *Head) error {
	data, err := c.encode()
	if err != nil {
		return err
	}
	if head.Blob, err = store.PutBlob(ctx, table, data); err != nil {
		return err
	}
	if head.Parts, err = c.writeParts(ctx, table, head.Blob); err != nil {
		head.Parts, err = 0, head.deleteParts(ctx, table)
	}
	return err
}

func (c *content) encode() ([]byte, error) {
	packed := *c
	packed.Tools, packed.ToolPins = c.list(Tool).packed()
	packed.Prompts, packed.PromptPins = c.list(Prompt).packed()
	packed.Resources, packed.ResourcePins = c.list(Resource).packed()
	packed.Templates, packed.TemplatePins = c.list(Template).packed()
	if packed.ResourcesPinned = c.list(Resource).allPinned() && c.list(Template).allPinned(); packed.ResourcesPinned {
		isEmpty := func(_ string, p pin) bool { return p.Definition == nil }
		maps.DeleteFunc(packed.ResourcePins, isEmpty)
		maps.DeleteFunc(packed.TemplatePins, isEmpty)
	}
	return wire.Marshal(&packed)
}

func (c *content) decode(data []byte) error {
	if err := wire.Unmarshal(data, c); err != nil {
		return err
	}
	c.defineInstructions(len(c.InstructionPins) > 0)
	for _, of := range allTypes {
		c.list(of).fillPins()
	}
	return nil
}

// readContent returns what head points at, which is nothing if no discovery has succeeded.
func readContent(ctx context.Context, table store.Table, head Head) (*content, error) {
	c := newContent()
	if !head.Stored() {
		return c, nil
	}
	data, err := head.Blob.Read(ctx, table)
	if err == nil {
		err = c.decode(data)
	}
	if err != nil {
		return nil, fmt.Errorf("read a catalog: %w", err)
	}
	return c, nil
}

// readToEdit is readContent with every digest and every pin.
func readToEdit(ctx context.Context, table store.Table, head Head) (*content, error) {
	c, err := readContent(ctx, table, head)
	if err != nil {
		return nil, err
	}
	for _, of := range offerTypes {
		l := c.list(of)
		for i, t := range l.items {
			l.items[i] = t.digested(of)
		}
		l.fillPins()
		l.addPins(l.items, func(string) bool { return of.hasURI() && c.ResourcesPinned }, item.pin)
	}
	return c, nil
}

// fillPins completes the pins that were stored empty.
func (l list) fillPins() {
	for _, t := range l.items {
		if p, ok := l.pins[t.Name]; ok && p.Digest == "" {
			l.pins[t.Name] = t.pin()
		}
	}
}
