package approval

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"mcpgate/internal/config"
)

// keys are what a copy of a request needs of its record, to find its caller's extensions.
type keys struct {
	caller, tool, denial string
	scopes               scopes
}

func (r *record) keys() keys {
	return keys{r.Caller, r.Tool, cmp.Or(r.Denial, r.Binding), cmp.Or(r.Latest, r.Scopes)}
}

// FindCover gives each pending request that an extension has come to cover its CoveredBy. Rejudge them first.
func (s *Store) FindCover(ctx context.Context, view *config.View, requests ...*Request) (err error) {
	indexes := map[string]callerIndex{}
	for _, r := range requests {
		if r.Status != Pending || !r.levelOnly() || r.Forbidden != "" {
			continue
		}
		index, ok := indexes[r.keys.caller]
		if !ok {
			if index, _, err = s.loadIndex(ctx, r.keys.caller); err != nil {
				return err
			}
			indexes[r.keys.caller] = index
		}
		extended, err := s.extensionAmong(ctx, index.Extensions, r.keys.scopes, view)
		if err != nil {
			return err
		} else if extended == nil {
			continue
		}
		if denial, err := s.denialOf(ctx, r.keys.denial, s.now()); err != nil {
			return err
		} else if denial == nil {
			r.coveredBy = extended
		}
	}
	return nil
}

// CoveredBy returns the request whose extension FindCover found, or nil.
func (r *Request) CoveredBy() *Request { return r.coveredBy }

// OtherExtensions returns the other requests whose extensions are in force for the same caller and tool, the latest first.
func (s *Store) OtherExtensions(ctx context.Context, view *config.View, of *Request) (others []*Request, _ error) {
	index, _, err := s.loadIndex(ctx, of.keys.caller)
	if err != nil {
		return nil, err
	}
	now, seen := s.now(), map[string]bool{of.ID: true}
	for _, entry := range slices.Backward(index.Extensions) {
		if seen[entry.ID] || !now.Before(entry.Until) {
			continue
		}
		seen[entry.ID] = true
		r, err := s.load(ctx, entry.ID)
		if errors.Is(err, ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		if other := r.snapshotIn(view, now); r.Tool == of.keys.tool && other.Extension.inForce(now) {
			others = append(others, other)
		}
	}
	return others, nil
}
