package gateway

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"mcpgate/internal/test/assert"
)

func TestATimeoutStandsStillWhileAnyPauseLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, timeout, cancel := withPausingTimeout(t.Context(), 10*time.Second)
		defer cancel()
		time.Sleep(4 * time.Second)
		first, second := timeout.pause(), timeout.pause()
		time.Sleep(time.Minute)
		first()
		time.Sleep(time.Minute)
		second()
		<-ctx.Done()
		assert.Equal(t, time.Since(began), 2*time.Minute+10*time.Second)
		assert.Equal(t, errors.Is(context.Cause(ctx), context.DeadlineExceeded), true)
	})
}
