// Package background runs work beside a request, which waits for it only as it ends. Nothing may outlive
// a request, because Lambda freezes a function between them.
package background

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
)

type groupKey struct{}

// A group is one request's work.
type group struct {
	running sync.WaitGroup

	mu       sync.Mutex
	ended    bool
	panicked error
}

// Begin returns the context of a request that takes background work. The request must call end, which waits for that
// work. A panic in the work comes out of end, where the server recovers from it.
func Begin(ctx context.Context) (_ context.Context, end func()) {
	g := new(group)
	return context.WithValue(ctx, groupKey{}, g), g.end
}

// Go starts work, which the request's cancellation does not reach and which must bound its own time.
// Outside a request, or after its end, Go does the work before it returns.
func Go(ctx context.Context, work func(context.Context)) {
	g, _ := ctx.Value(groupKey{}).(*group)
	if ctx = context.WithoutCancel(ctx); g == nil || !g.start(ctx, work) {
		work(ctx)
	}
}

// Start is Go for work with a result, which the function that it returns waits for.
func Start[T any](ctx context.Context, work func(context.Context) (T, error)) (wait func() (T, error)) {
	wait = sync.OnceValues(func() (T, error) { return work(context.WithoutCancel(ctx)) })
	Go(ctx, func(context.Context) { _, _ = wait() })
	return wait
}

// Task is Start for work with no result.
func Task(ctx context.Context, work func(context.Context)) (wait func()) {
	wait = sync.OnceFunc(func() { work(context.WithoutCancel(ctx)) })
	Go(ctx, func(context.Context) { wait() })
	return wait
}

func (g *group) start(ctx context.Context, work func(context.Context)) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.ended {
		g.running.Go(func() {
			defer g.keepPanic()
			work(ctx)
		})
	}
	return !g.ended
}

func (g *group) keepPanic() {
	if cause := recover(); cause != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.panicked = fmt.Errorf("%v\n%s", cause, debug.Stack())
	}
}

func (g *group) end() {
	g.mu.Lock()
	g.ended = true
	g.mu.Unlock()
	if g.running.Wait(); g.panicked != nil {
		panic(g.panicked)
	}
}
