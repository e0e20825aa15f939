package store_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"mcpgate/internal/store"
)

func TestRetryEndsOnAnythingButAConflict(t *testing.T) {
	down := errors.New("down")
	for name, test := range map[string]struct {
		conflicts, cancelAt, attempts int
		then, want                    error
	}{
		"success":           {conflicts: 5, attempts: 6},
		"another error":     {conflicts: 2, then: down, want: down, attempts: 3},
		"endless conflicts": {conflicts: 1000, want: store.ErrConflict, attempts: store.MaxAttempts},
		"the caller leaves": {conflicts: 1000, cancelAt: 3, want: context.Canceled, attempts: 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			attempts := 0
			err := store.Retry(ctx, func() error {
				if attempts++; attempts == test.cancelAt {
					cancel()
				}
				if attempts <= test.conflicts {
					return store.ErrConflict
				}
				return test.then
			})
			if !errors.Is(err, test.want) || attempts != test.attempts {
				t.Errorf("%s: %v after %d attempts, want %v after %d", name, err, attempts, test.want, test.attempts)
			}
		})
	}
}
