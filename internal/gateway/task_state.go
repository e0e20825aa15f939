package gateway

import (
	"bytes"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/catalog"
)

// createdTask returns the state of the task that a tool's result announces, or nil.
func createdTask(p plan, result wire.Object) (state wire.Object) {
	switch {
	case p.Tool == nil:
	case p.route.modern() && result.Text("resultType") == resultTask:
		state = result
	case !p.route.modern() && result.Get("task") != nil && p.route.protocol.HasTasks() && p.Tool.TaskSupport() != catalog.TaskForbidden:
		state = result.Object("task")
	}
	if state.Text("taskId") == "" {
		return nil
	}
	return state
}

func isUnderWay(state wire.Object) bool {
	status := state.Text("status")
	return status == "working" || status == "input_required"
}

func pollInterval(state wire.Object) time.Duration {
	return milliseconds(state, "pollInterval", "pollIntervalMs")
}

func timeToLive(state wire.Object) time.Duration { return milliseconds(state, "ttl", "ttlMs") }

// milliseconds reads a duration that the two eras name differently. It is zero if there is none.
func milliseconds(state wire.Object, names ...string) time.Duration {
	const longest = 1e12 // A Duration holds nine times as many.
	for _, name := range names {
		if n := 0.0; wire.Unmarshal(state.Get(name), &n) == nil && n > 0 {
			return time.Duration(min(n, longest)) * time.Millisecond
		}
	}
	return 0
}

// endOfTask returns what a 2026-07-28 task's call would have been answered with, if the reply to tasks/get holds that.
func endOfTask(reply *upstream.Reply) *upstream.Reply {
	if reply.Truncated != nil {
		return &upstream.Reply{Truncated: innerReply(reply.Truncated)}
	}
	end := new(upstream.Reply)
	switch state := reply.Result; state.Text("status") {
	case "completed":
		end.Result = state.Object("result")
	case "failed":
		if wire.Unmarshal(state.Get("error"), &end.Error) != nil {
			return nil
		}
	}
	if end.Result == nil && end.Error == nil {
		return nil
	}
	return end
}

// innerReply returns the start of a reply to tasks/get from its result on. That holds the call's own
// result or error just as a reply would.
func innerReply(start []byte) []byte {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(slices.Clip(start)), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	for {
		if _, err := decoder.ReadToken(); err != nil {
			return start
		}
		if decoder.StackDepth() == 2 && decoder.StackPointer() == "/result" {
			return start[decoder.InputOffset()-1:]
		}
	}
}

func relatedTask(message wire.Object) string {
	return message.Object("_meta").Object(wire.MetaRelatedTask).Text("taskId")
}

// withRelatedTask ties a message to a task, or with "" to none.
func withRelatedTask(message wire.Object, id string) wire.Object {
	if message == nil || id == "" {
		return content.WithoutMeta(message, wire.MetaRelatedTask)
	}
	return content.WithMeta(message, wire.MetaRelatedTask, wire.Object{{Name: "taskId", Value: wire.Quote(id)}}.JSON())
}
