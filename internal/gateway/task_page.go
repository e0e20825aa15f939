package gateway

import (
	"context"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/gateway/task"
	"mcpgate/internal/mcp/wire"
)

const tasksInAPage = 16

// listTasks serves tasks/list by polling each task of a page. It leaves out those that the caller may not poll.
func (g *Gateway) listTasks(ctx context.Context, r *Request) *Answer {
	cursor := r.Params.Text("cursor")
	if cursor != "" && !audit.IsID(cursor) {
		return &Answer{Error: badCursor()}
	}
	tasks, next, err := g.Tasks.List(ctx, r.Caller.ID(), cursor, tasksInAPage)
	if err != nil {
		return &Answer{Error: g.unavailable(err)}
	}
	tasks = slices.DeleteFunc(tasks, func(t *task.Task) bool { return !r.lists(t) })
	get := *r
	get.Method, get.Notify, get.Ask = wire.MethodGetTask, nil, nil
	states := make([]jsontext.Value, len(tasks))
	var group sync.WaitGroup
	for i, t := range tasks {
		group.Go(func() {
			g.poll(ctx, &get, t, func(a *Answer) {
				if a.Error == nil {
					states[i] = a.Result.Without("_meta").JSON()
				}
			})
		})
	}
	group.Wait()
	result := wire.Object{{Name: "tasks", Value: wire.Array(slices.DeleteFunc(states, func(s jsontext.Value) bool { return s == nil }))}}
	if next != "" {
		result = result.With("nextCursor", wire.Quote(next))
	}
	return &Answer{Result: result}
}

// lists reports whether a task is one that the request would see directly: of its endpoint's server, and not in another's session.
func (r *Request) lists(t *task.Task) bool {
	switch owner := t.Upstream; {
	case t.Lost, t.Revision != r.Revision, r.Server != "" && t.Record.Server != r.Server:
		return false
	case owner.Run != "":
		return owner.Run == r.Run || r.Run == "" && owner.ClientSession == r.Session.ID
	default:
		return owner.ClientSession == "" || owner.ClientSession == r.Session.ID
	}
}
