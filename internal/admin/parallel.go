package admin

import (
	"golang.org/x/sync/errgroup"
)

const maxSideBySide = 16

// sideBySide runs do for every item, and returns the first error.
func sideBySide[T any](items []T, do func(int, T) error) error {
	var group errgroup.Group
	group.SetLimit(maxSideBySide)
	for i, item := range items {
		group.Go(func() error { return do(i, item) })
	}
	return group.Wait()
}
