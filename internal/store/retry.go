package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

const (
	// MaxAttempts can be high, because each conflict means that another writer succeeded.
	MaxAttempts = 200
	maxBackoff  = 250 * time.Millisecond
)

// Retry calls try until it returns anything but ErrConflict, at most MaxAttempts
// times. After a conflict, try must read again what it means to change.
func Retry(ctx context.Context, try func() error) error {
	for attempt := 1; ; attempt++ {
		start := time.Now()
		err := try()
		if !errors.Is(err, ErrConflict) || attempt == MaxAttempts {
			return err
		}
		if attempt == 1 {
			continue
		}
		// Writers that retry together would mostly collide again, so the backoff is random, and scales with
		// an attempt's duration.
		time.Sleep(rand.N(min(time.Since(start)*time.Duration(attempt), maxBackoff) + time.Millisecond))
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}
