package background

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestARequestEndsAfterItsWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent, cancel := context.WithCancel(t.Context())
		ctx, end := Begin(parent)
		began, finished := time.Now(), 0
		work := func(ctx context.Context) {
			if time.Sleep(time.Second); ctx.Err() == nil {
				finished++
			}
		}
		Go(ctx, work)
		if cancel(); time.Since(began) != 0 {
			t.Error("Go waited")
		}
		if end(); finished != 1 {
			t.Error("the request ended before its work, or cancelled it")
		}
		Go(ctx, work)
		if Go(t.Context(), work); finished != 3 {
			t.Error("work outlived its caller, with no request to wait for it")
		}
	})
}

func TestAPanicReachesTheRequest(t *testing.T) {
	ctx, end := Begin(t.Context())
	Go(ctx, func(context.Context) { panic("broken") })
	defer func() {
		if cause := fmt.Sprint(recover()); !strings.HasPrefix(cause, "broken") {
			t.Errorf("recovered %s", cause)
		}
	}()
	end()
}
