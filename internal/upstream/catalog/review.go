package catalog

import (
	"context"
	"errors"
	"slices"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/store"
)

// A Review is an operator's check of the catalog that an action is about to change. It runs inside the
// conditional write, so no discovery can come between the two.
type Review func(*Catalog) error

// Pin pins those of the named tools that have no pin, as they are advertised now.
func (s *Store) Pin(ctx context.Context, id string, names []string, review Review) error {
	return s.editPins(ctx, id, review, func(c *content) error {
		before := len(c.Pins)
		for _, t := range c.Tools {
			if _, pinned := c.Pins[t.Name]; !pinned && t.Invalid == "" && slices.Contains(names, t.Name) {
				c.Pins[t.Name] = t.pin()
			}
		}
		if len(c.Pins) == before {
			return store.ErrUnchanged
		}
		return nil
	})
}

func (s *Store) editPins(ctx context.Context, id string, review Review, change func(*content) error) error {
	err := s.replace(ctx, id, nil, func(head *Head) (*content, error) {
		c, err := readContent(ctx, s.Table, *head)
		if err == nil && review != nil {
			err = review(newCatalog(*head, c, nil))
		}
		if err == nil {
			err = change(c)
		}
		return c, err
	})
	if errors.Is(err, store.ErrUnchanged) {
		return nil
	}
	return err
}

// maxEarlier bounds the replaced catalogs that are searched for a definition.
const maxEarlier = 5

// Differences returns a function that gives a unified diff to a tool's advertised definition in c, from the
// one with any of the digests. Replaced catalogs are kept for store.RetiredFor, and after that all of the definition is new.
func (s *Store) Differences(ctx context.Context, c *Catalog, digests []string) func(name string) string {
	seen := map[string]jsontext.Value{}
	for blob, i := c.replaced, 0; blob.ID != "" && i < maxEarlier; i++ {
		earlier, err := readContent(ctx, s.Table, Head{Blob: blob})
		if err != nil {
			break
		}
		for _, t := range earlier.Tools {
			if slices.Contains(digests, t.Digest) {
				seen[t.Name] = t.Definition
			}
		}
		blob = earlier.Replaced
	}
	forReview := func(definition jsontext.Value) string {
		if definition == nil {
			return ""
		}
		return formatForReview(definition)
	}
	return func(name string) string {
		var now jsontext.Value
		if t := c.Tool(name); t != nil {
			now = t.Advertised
		}
		return udiff.Unified(name+" as it was shown", name+" as it is now", forReview(seen[name]), forReview(now))
	}
}
