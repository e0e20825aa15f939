package endpoint

import (
	"context"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/gateway"
)

// runningCalls lets notifications/cancelled reach a call that this instance is serving.
type runningCalls struct {
	mu    sync.Mutex
	calls map[callKey][]*context.CancelFunc
}

type callKey struct{ caller, session, id string }

func keyOf(r *gateway.Request, id jsontext.Value) callKey {
	return callKey{r.Caller.ID(), r.Session.ID, string(id)}
}

func (r *runningCalls) add(ctx context.Context, request *gateway.Request, id jsontext.Value) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	key := keyOf(request, id)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls == nil {
		r.calls = map[callKey][]*context.CancelFunc{}
	}
	r.calls[key] = append(r.calls[key], &cancel)
	return ctx, func() {
		cancel()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.calls[key] = slices.DeleteFunc(r.calls[key], func(c *context.CancelFunc) bool { return c == &cancel })
		if len(r.calls[key]) == 0 {
			delete(r.calls, key)
		}
	}
}

// cancel ends the call only if there is no doubt which is meant: clients that
// share a key and send no session id number their requests alike.
func (r *runningCalls) cancel(request *gateway.Request, id jsontext.Value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if calls := r.calls[keyOf(request, id)]; len(calls) == 1 {
		(*calls[0])()
	}
}
