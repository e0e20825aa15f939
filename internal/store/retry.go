package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

const (
	// MaxAttempts is generous: each lost race is another writer's progress.
	MaxAttempts = 200
	maxPause    = 250 * time.Millisecond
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
		// Writers that retry in step would mostly collide again, so spread them over a few attempts' time.
		time.Sleep(rand.N(min(time.Since(start)*time.Duration(attempt), maxPause) + time.Millisecond))
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}
