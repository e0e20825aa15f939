package gateway

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// A pausingTimeout counts only the time in which the server is not waiting for the client.
type pausingTimeout struct {
	mu      sync.Mutex
	timer   *time.Timer
	left    time.Duration
	since   time.Time
	pauses  int
	stopped bool
}

// withPausingTimeout is context.WithTimeout with a timeout that can be paused. Its expiry is the context's cause.
func withPausingTimeout(ctx context.Context, limit time.Duration) (context.Context, *pausingTimeout, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	t := &pausingTimeout{left: limit, since: time.Now(), timer: time.AfterFunc(limit, func() { cancel(errCallTimeout) })}
	return ctx, t, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.stopped = true
		t.timer.Stop()
		cancel(nil)
	}
}

// pause stops the count until resume is called, and as long as any other pause lasts.
func (t *pausingTimeout) pause() (resume func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pauses++; t.pauses == 1 {
		t.timer.Stop()
		t.left -= time.Since(t.since)
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.pauses--; t.pauses == 0 && !t.stopped {
			t.since = time.Now()
			t.timer.Reset(t.left)
		}
	}
}

// errCallTimeout tells the call's own timeout from the front door's.
var errCallTimeout = fmt.Errorf("the call's timeout: %w", context.DeadlineExceeded)
