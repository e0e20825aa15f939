package gateway

import (
	"context"
	"slices"
	"strconv"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/gateway/task"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/catalog"
)

// HasTasks reports whether the request's revision and endpoint have tasks. The broker hands a model results, so it has none.
func (r *Request) HasTasks() bool {
	return r.Revision >= wire.Revision20251125 && !r.isBroker() && r.Workflow == ""
}

// relaysTasks reports whether client and server have the same kind of task.
func (r *Request) relaysTasks(server upstream.Protocol) bool {
	return r.HasTasks() && r.Revision == server.Revision
}

// wantsTask reports whether a 2025-11-25 client has asked for a task, and so can read no other result. Its
// wish is ignored unless the tool or its handshake has told it that it may have one (MCP 2025-11-25, Tasks: Task Support and Handling).
func (c *call) wantsTask(p plan) bool {
	if !c.HasTasks() || c.Revision.Modern() || c.Method != wire.MethodCallTool || c.Params.Get("task").Kind() != '{' || p.inGateway() {
		return false
	}
	return p.Tool == nil || p.Tool.TaskSupport() != catalog.TaskForbidden || c.Session.ID != "" && (c.Server == "" || offersTasks(p.Catalog.Protocol))
}

func offersTasks(server upstream.Protocol) bool {
	return server.HasTasks() || server.Older != nil && server.Older.HasTasks()
}

// takesTask reports whether the client is to be given the task that its call may become.
func (c *call) takesTask(p plan) bool {
	if c.Revision.Modern() {
		return c.relaysTasks(p.route.protocol) && p.route.capabilities.Object("extensions").Get(wire.ExtensionTasks) != nil
	}
	return c.wantsTask(p) && c.relaysTasks(p.route.protocol) && p.route.protocol.HasTasks() && p.Tool.TaskSupport() != catalog.TaskForbidden
}

// serverIdentity changes with a server's address, and with a later server of its name.
func (c *call) serverIdentity(server *config.Server) string {
	return server.ID + " " + strconv.Itoa(c.view.Since(config.KindServer, server.ID)) + " " + server.Endpoint()
}

// A task is one item, so it keeps only so much of the arguments, and of what the server says of it.
const (
	maxTaskArguments = 64 << 10
	maxTaskField     = 4 << 10
)

func (c *call) newTask(p plan) *task.Task {
	arguments, record := c.argumentsOf(p), c.record(p)
	c.omitPayloads(record, p)
	return &task.Task{
		ID: c.id, Began: c.began, Record: *record, Revision: c.Revision,
		Endpoint: task.Endpoint{Server: c.Server, Skill: c.Skill, Via: c.Via}, Name: c.Params.Text("name"), Run: c.Run,
		Arguments: wire.Abridge(arguments, maxTaskArguments), Abridged: len(arguments) > maxTaskArguments,
		Upstream: task.Upstream{Server: c.serverIdentity(p.Server)},
	}
}

// startTask stores the task that a call has become. The call's record and its run's marker stay open, for a poll to settle.
func (c *call) startTask(ctx context.Context, p plan, exchanged exchange, state wire.Object) (response, error) {
	t := c.newTask(p)
	t.Marked, t.State = c.Run != "" && p.mayWrite(), slices.DeleteFunc(slices.Clone(p.filters.stored(state)), isLongMember).JSON()
	t.Upstream.ID, t.Upstream.Run, t.Upstream.ClientSession = state.Text("taskId"), p.route.run, p.route.clientSession
	if !p.route.modern() {
		t.Upstream.Capabilities = p.route.capabilities.JSON()
	}
	if token := c.meta.Get("progressToken"); len(token) <= maxTaskField {
		t.Progress, t.Upstream.Progress = token, exchanged.progress
	}
	t.Renew(c.gateway.Now(), timeToLive(state), pollInterval(state))
	if err := c.gateway.Tasks.Create(ctx, c.Caller.ID(), t, nil); err != nil {
		return response{}, err
	}
	c.renewIntent(ctx, p, new(t.Record), t.Deadline, t.Expires)
	c.holdSession(ctx, p, t.Deadline)

	// Questions and the result come with a poll, which checks them.
	result := state.Without("inputRequests", "result", "error").With("taskId", wire.Quote(t.ID))
	if !p.route.modern() {
		result = exchanged.reply.Result.With("task", result.JSON())
	}
	return response{outcome: outcome{code: audit.OutcomeInFlight, task: t}, result: result}, nil
}

func isLongMember(m wire.Member) bool { return len(m.Name)+len(m.Value) > maxTaskField }

// finishedTaskLifetime is how long a result is kept for a client that is about to fetch it.
const finishedTaskLifetime = time.Hour

// asFinishedTask returns a result as a task that is over, if the client wanted a task and its server has none of that kind.
// If that cannot be stored, the result itself is better than its loss.
func (c *call) asFinishedTask(ctx context.Context, p plan, answer *Answer) *Answer {
	if answer.Result == nil || !c.wantsTask(p) || p.Tool == nil || c.takesTask(p) {
		return answer
	}
	status, now := "completed", c.gateway.Now().UTC()
	if answer.Result.True("isError") {
		status = "failed"
	}
	t := c.newTask(p)
	t.Ended, t.Expires = true, now.Add(finishedTaskLifetime)
	t.State = wire.MustMarshal(struct {
		ID      string    `json:"taskId"`
		Status  string    `json:"status"`
		Created time.Time `json:"createdAt"`
		Updated time.Time `json:"lastUpdatedAt"`
		TTL     int64     `json:"ttl"`
	}{t.ID, status, c.began.UTC(), now, t.Expires.Sub(c.began).Milliseconds()})
	if err := c.gateway.Tasks.Create(ctx, c.Caller.ID(), t, withRelatedTask(answer.Result, t.ID).JSON()); err != nil {
		c.warn(p, "a result could not be kept as a task", err)
		return answer
	}
	return &Answer{Result: wire.Object{{Name: "task", Value: t.State}}, outcome: answer.outcome}
}
