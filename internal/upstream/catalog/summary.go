package catalog

import (
	"context"
	"time"

	"mcpgate/internal/store"
)

// Summaries have their own partition, because every gateway instance reads all the heads.
const summaryPartition = "catalog#summaries"

// A Summary is the names in a catalog: enough for a status page, which then reads no blob.
type Summary struct {
	Blob      string    `json:"blob"`
	Tools     []string  `json:"tools,omitempty"`
	Invalid   []string  `json:"invalid,omitempty"`
	Changed   []string  `json:"changed,omitempty"`
	Reworded  []string  `json:"reworded,omitempty"`
	Prompts   int       `json:"prompts,omitzero"`
	Resources int       `json:"resources,omitzero"`
	Templates int       `json:"templates,omitzero"`
	Pending   []Pending `json:"pending,omitempty"`
}

// A Pending is an offer whose change waits for review.
type Pending struct {
	Type Type       `json:"type"`
	Name string     `json:"name"`
	Kind ChangeKind `json:"kind"`
}

// Ref names the offer.
func (p Pending) Ref() Ref { return Ref{p.Type, p.Name} }

func summaryKey(id string) store.Key { return store.Key{Partition: summaryPartition, Sort: id} }

func (c *content) summary(blob store.Blob) Summary {
	sum := Summary{Blob: blob.ID, Prompts: len(c.Prompts), Resources: len(c.Resources), Templates: len(c.Templates)}
	for _, t := range c.Tools {
		sum.Tools = append(sum.Tools, t.Name)
		switch s := c.list(Tool).serve(t); {
		case s.Invalid != "":
			sum.Invalid = append(sum.Invalid, t.Name)
		case s.Changed:
			sum.Changed = append(sum.Changed, t.Name)
		case s.Reworded:
			sum.Reworded = append(sum.Reworded, t.Name)
		}
	}
	for _, of := range offerTypes {
		l := c.list(of)
		for _, t := range l.items {
			if kind := l.serve(t).Pending(); kind != "" {
				sum.Pending = append(sum.Pending, Pending{of, t.Name, kind})
			}
		}
	}
	return sum
}

// saveSummary may fail or lose a race: Summaries then reads the blob instead.
func (s *Store) saveSummary(ctx context.Context, id string, blob store.Blob, c *content) {
	_, _ = store.Save(ctx, s.Table, summaryKey(id), c.summary(blob), time.Time{}, store.Always)
}

// Summaries returns the summary of each head's catalog, normally from one query.
func (s *Store) Summaries(ctx context.Context, heads map[string]Head) (map[string]Summary, error) {
	summaries, err := loadByID[Summary](ctx, s.Table, store.Range{Partition: summaryPartition})
	if err != nil {
		return nil, err
	}
	for id, head := range heads {
		if summaries[id].Blob == head.Blob.ID {
			continue
		}
		c, err := readContent(ctx, s.Table, head)
		if err != nil {
			return nil, err
		}
		summaries[id] = c.summary(head.Blob)
	}
	return summaries, nil
}
