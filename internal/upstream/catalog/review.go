package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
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
		before := len(c.ToolPins)
		c.list(Tool).addPins(c.Tools, func(name string) bool { return slices.Contains(names, name) }, item.pin)
		if len(c.ToolPins) == before {
			return store.ErrUnchanged
		}
		return nil
	})
}

// Accept moves pins to their advertised definitions, and returns those that moved.
// versions holds the AdvertisedDigest that the operator saw for each. Unless all are current, none moves.
func (s *Store) Accept(ctx context.Context, id string, versions map[Ref]string) (changes []Change, err error) {
	err = s.editPins(ctx, id, nil, func(c *content) (err error) {
		if changes, err = c.accept(versions); err == nil && len(changes) == 0 {
			return store.ErrUnchanged
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return changes, nil
}

func (c *content) accept(versions map[Ref]string) (changes []Change, err error) {
	advertised := map[Type]map[string]item{}
	for _, of := range allTypes {
		advertised[of] = byName(c.list(of).items)
	}
	for _, ref := range slices.SortedFunc(maps.Keys(versions), Ref.Compare) {
		t, found := advertised[ref.Type][ref.Name]
		switch {
		case !found:
			return nil, fmt.Errorf("%w: the server does not advertise the %s %q", ErrNotAcceptable, ref.Type, ref.Name)
		case t.Invalid != "":
			return nil, fmt.Errorf("%w: %q is invalid: %s", ErrNotAcceptable, ref.Name, t.Invalid)
		case t.Digest != versions[ref]:
			return nil, fmt.Errorf("%w: the %s %q is no longer the version that was shown; review it again", ErrNotAcceptable, ref.Type, ref.Name)
		}
		l := c.list(ref.Type)
		if p, pinned := l.pins[ref.Name]; pinned && p.Digest != t.Digest {
			changes = append(changes, l.movePin(t))
		}
	}
	return changes, nil
}

func (s *Store) editPins(ctx context.Context, id string, review Review, change func(*content) error) error {
	err := s.replace(ctx, id, nil, func(head *Head) (*content, error) {
		c, err := readToEdit(ctx, s.Table, *head)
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

// Differences returns a function that gives a unified diff to an advertised definition of c, from the one with
// any of the digests. Replaced catalogs are kept for store.RetiredFor, and after that all of the definition is new.
func (s *Store) Differences(ctx context.Context, c *Catalog, digests []string) func(*Served) string {
	seen := map[Ref]jsontext.Value{}
	for blob, i := c.replaced, 0; blob.ID != "" && i < maxEarlier; i++ {
		earlier, err := readContent(ctx, s.Table, Head{Blob: blob})
		if err != nil {
			break
		}
		for _, of := range allTypes {
			for _, t := range earlier.list(of).items {
				if t.Digest != "" && slices.Contains(digests, t.Digest) {
					seen[Ref{of, t.Name}] = t.Definition
				}
			}
		}
		blob = earlier.Replaced
	}
	return func(now *Served) string {
		forReview := func(definition jsontext.Value) string {
			if definition == nil {
				return ""
			}
			return formatForReview(now.Type, definition)
		}
		return udiff.Unified(now.Name+" as it was shown", now.Name+" as it is now", forReview(seen[now.Ref]), forReview(now.Advertised))
	}
}
