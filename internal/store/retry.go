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
	maxBackoff  = time.Second
)

var backoffs = [...]int{2, 8, 32, 64}

// Retry calls try until it returns anything but ErrConflict, at most MaxAttempts
// times. After a conflict, try must read again what it means to change.
func Retry(ctx context.Context, try func() error) error {
	for attempt := 1; ; attempt++ {
		start := time.Now()
		err := try()
		if !errors.Is(err, ErrConflict) || attempt == MaxAttempts {
			return err
		}
		// Writers that retry together would mostly collide again, so the backoff is random. It soon leaves room
		// for a hundred attempts as long as this one, or their number would grow with the square of the writers'.
		room := time.Since(start) * time.Duration(backoffs[min(attempt, len(backoffs))-1])
		time.Sleep(rand.N(min(room, maxBackoff) + time.Microsecond))
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}
