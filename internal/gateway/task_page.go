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

const (
	tasksInAPage = 32
	// maxTaskReads bounds the search for a page among the tasks of the caller's other sessions.
	maxTaskReads = 32
)

// listTasks serves tasks/list by polling each task of a page. It leaves out those that the caller may not poll.
func (g *Gateway) listTasks(ctx context.Context, r *Request) *Answer {
	cursor := r.Params.Text("cursor")
	if cursor != "" && !audit.IsID(cursor) {
		return &Answer{Error: badCursor()}
	}
	tasks, next, err := g.pageOfTasks(ctx, r, cursor)
	if err != nil {
		return &Answer{Error: g.unavailable(err)}
	}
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

func (g *Gateway) pageOfTasks(ctx context.Context, r *Request, from string) (page []*task.Task, next string, err error) {
	for range maxTaskReads {
		var read []*task.Task
		if read, from, err = g.Tasks.List(ctx, r.Caller.ID(), from, tasksInAPage); err != nil {
			return nil, "", err
		}
		if page = append(page, slices.DeleteFunc(read, func(t *task.Task) bool { return !r.lists(t) })...); len(page) > tasksInAPage {
			return page[:tasksInAPage], page[tasksInAPage].ID, nil
		}
		if from == "" {
			break
		}
	}
	return page, from, nil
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
