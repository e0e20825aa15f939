package catalog

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
)

// A REST API's catalog can hold thousands of tools, of which a call needs one. So beside its blob a large one is stored
// in parts: small catalogs, among which its pinned tools are shared out by name. They are only a shortcut. What is not
// found in a part is sought in the blob.
const (
	partBytes    = 16 << 10
	maxParts     = 512
	partsAtATime = 8
)

func partOf(tool string, parts int) int { return int(crc32.ChecksumIEEE([]byte(tool)) % uint32(parts)) }

func partKey(blob store.Blob, part int) store.Key { return blob.Beside(fmt.Sprintf("part-%04d", part)) }

// writeParts returns how many parts the content, which is stored in blob, is shared out among.
func (c *content) writeParts(ctx context.Context, table store.Table, blob store.Blob) (int, error) {
	if c.Protocol.Transport != config.TransportREST || blob.Size <= 2*partBytes {
		return 0, nil
	}
	var pinned []item
	size := 0
	for _, t := range c.Tools {
		if _, ok := c.ToolPins[t.Name]; ok {
			pinned, size = append(pinned, t), size+len(t.Definition)
		}
	}
	parts := make([]content, min(1+size/partBytes, maxParts))
	for i := range parts {
		parts[i].Protocol, parts[i].ToolPins = c.Protocol, map[string]pin{}
	}
	for _, t := range pinned {
		part := &parts[partOf(t.Name, len(parts))]
		part.Tools, part.ToolPins[t.Name] = append(part.Tools, t), c.ToolPins[t.Name]
	}
	return len(parts), eachPart(len(parts), func(i int) error {
		data, err := parts[i].encode()
		if err == nil && len(data) <= store.MaxValue {
			_, err = table.Put(ctx, store.Item{Key: partKey(blob, i), Value: data}, store.Always)
		}
		return err
	})
}

func eachPart(parts int, do func(part int) error) error {
	var group errgroup.Group
	group.SetLimit(partsAtATime)
	for i := range parts {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// deleteParts need not wait as a blob's retirement does, since a reader who misses a part takes the blob.
func (h Head) deleteParts(ctx context.Context, table store.Table) error {
	return eachPart(h.Parts, func(i int) error { return table.Delete(ctx, partKey(h.Blob, i), store.Always) })
}

// openPart returns nil if the part is not stored.
func (s *Store) openPart(ctx context.Context, head Head, part int, schemas *schemaCache) (*Catalog, error) {
	stored, err := s.Table.Get(ctx, partKey(head.Blob, part))
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	c := newContent()
	if err == nil {
		err = c.decode(stored.Value)
	}
	if err != nil {
		return nil, fmt.Errorf("read a catalog: %w", err)
	}
	return newCatalog(head, c, schemas), nil
}
