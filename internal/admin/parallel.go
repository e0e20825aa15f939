package admin

import (
	"golang.org/x/sync/errgroup"
)

const maxParallel = 16

// parallel runs do for every item, and returns the first error.
func parallel[T any](items []T, do func(int, T) error) error {
	var group errgroup.Group
	group.SetLimit(maxParallel)
	for i, item := range items {
		group.Go(func() error { return do(i, item) })
	}
	return group.Wait()
}
