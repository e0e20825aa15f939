//go:build unix

package soak

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const (
	hasTasks   = `{"extensions":{"` + wire.ExtensionTasks + `":{}}}`
	taskLength = 30 * time.Millisecond
	dropsPolls = "drops polls of a task"

	taskPolled         = "tasks polled to their end on other instances"
	taskFollowed       = "tasks that the gateway followed for a client without them"
	strangePollRefused = "strangers' polls refused"
	taskEndRecorded    = "tasks whose end is on record"
	taskEndUnrecorded  = "tasks whose end is not on record"
)

var ofTasks = []string{taskPolled + " (stateful)", taskPolled + " (modern)", taskFollowed + " (stateful)", taskFollowed + " (modern)", strangePollRefused}

// An upstreamTask is carried whole in its id, so that the upstream keeps nothing.
type upstreamTask struct {
	nonce string
	ends  int64 // in Unix milliseconds
	drops bool  // polls, until it ends
}

const taskIDFormat = "the upstream's own task %s %d %t"

// demandTask turns away a 2026-07-28 client that has no tasks, before anything runs.
func (u *upstream) demandTask(c *upstreamtest.Call) bool {
	declared := c.Params.Object("_meta").Object(wire.MetaCapabilities).Object("extensions").Get(wire.ExtensionTasks) != nil
	if u.Flavour != upstreamtest.Modern || declared {
		return false
	}
	c.Send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32021,"message":"It is a task","data":{"requiredCapabilities":%s}}}`, c.ID, hasTasks))
	return true
}

func (u *upstream) startTask(c *upstreamtest.Call, a arguments) {
	id := fmt.Sprintf(taskIDFormat, a.Nonce, time.Now().Add(taskLength).UnixMilli(), a.Act == dropsPolls)
	if state := fmt.Sprintf(`"taskId":%q,"status":"working"`, id); u.Flavour == upstreamtest.Modern {
		c.Reply(`{"resultType":"task",` + state + `}`)
	} else {
		c.Reply(`{"task":{` + state + `}}`)
	}
}

func (u *upstream) poll(c *upstreamtest.Call) {
	var task upstreamTask
	id := c.Params.Text("taskId")
	if _, err := fmt.Sscanf(id, taskIDFormat, &task.nonce, &task.ends, &task.drops); err != nil {
		u.soak.broke(tasksOwned, "%s was asked about the task %q", u.id, id)
	}
	u.checkCaller(task.nonce, c.Session)
	left := time.Until(time.UnixMilli(task.ends))
	result := fmt.Sprintf(`{"content":[{"type":"text","text":"%s%s with %s"}]}`, task.nonce, done, u.credential())
	switch {
	case left > 0 && task.drops:
		c.Drop()
	case c.Method == wire.MethodTaskResult:
		time.Sleep(left)
		c.Reply(result)
	case left > 0:
		c.Reply(fmt.Sprintf(`{"taskId":%q,"status":"working"}`, id))
	case u.Flavour == upstreamtest.Modern:
		c.Reply(fmt.Sprintf(`{"taskId":%q,"status":"completed","result":%s}`, id, result))
	default:
		c.Reply(fmt.Sprintf(`{"taskId":%q,"status":"completed"}`, id))
	}
}

// inEra returns the client as one of the era of the turn's server, or of the other.
func (t *turn) inEra(client gatetest.Client, same bool) gatetest.Client {
	if (t.server == t.soak.modern) == same {
		return client.Modern(hasTasks)
	}
	client.Revision = wire.Revision20251125
	return client
}

// task starts a task, lets a stranger ask for it, and polls it on all instances at once.
func (t *turn) task() {
	s, a := t.soak, t.arguments(t.nonce())
	through := s.cluster.pick(t.random.IntN(instances))
	client, more := t.inEra(t.client(t.agent, through), true).With("Mcpgate-Run", "task-"+a.Nonce), `,"task":{}`
	if t.server == s.modern {
		more = ""
	}
	started := t.request(client, wire.MethodCallTool, callOf(t.server.id+"__start", a, more))
	id := started.Result.Text("taskId") + started.Result.Object("task").Text("taskId")
	if id == "" {
		return
	}
	params, notFound := fmt.Sprintf(`{"taskId":%q}`, id), fmt.Sprint(wire.CodeInvalidParams)
	if stolen := t.request(t.inEra(t.anywhere(t.stranger()), true), wire.MethodGetTask, params); stolen.Result != nil {
		s.broke(tasksOwned, "%s polled %s: %s", t.stranger(), a.Nonce, stolen.Body)
	} else if stolen.Outcome() == notFound {
		s.tally.add(strangePollRefused)
	}

	var polls sync.WaitGroup
	var endedElsewhere atomic.Bool
	for place := range instances {
		polls.Go(func() {
			for attempt := range 4 {
				time.Sleep(time.Duration(attempt) * taskLength)
				at := s.cluster.pick(place)
				reply := t.pollOnce(t.inEra(t.client(t.agent, at), true), params)
				switch {
				case reply.Outcome() == notFound, strings.Contains(reply.Body, "own task"), reply.Text() != "" && !strings.HasPrefix(reply.Text(), a.Nonce+done):
					s.broke(tasksOwned, "a poll of %s got %s", a.Nonce, reply.Body)
				case reply.Text() != "":
					s.books.enter(a.Nonce, func(e *entry) { e.taskEnd = true })
					endedElsewhere.CompareAndSwap(false, at != through)
					return
				}
			}
		})
	}
	if polls.Wait(); endedElsewhere.Load() {
		s.tally.add(t.server.about(taskPolled))
	}
}

// pollOnce returns the task's result, if it has one, as the reply's.
func (t *turn) pollOnce(client gatetest.Client, params string) gatetest.Reply {
	reply := t.request(client, wire.MethodGetTask, params)
	switch {
	case reply.Result.Text("status") != "completed":
	case client.Revision.Modern():
		reply.Result = reply.Result.Object("result")
	default:
		return t.request(client, wire.MethodTaskResult, params)
	}
	return reply
}

// followedTask calls a tool that needs a task, from a client of the other era.
func (t *turn) followedTask() {
	s, a := t.soak, t.arguments(t.nonce())
	through := s.cluster.pick(t.random.IntN(instances))
	reply := t.call(t.inEra(t.client(t.agent, through), false), "start", a)
	if s.told(a.Nonce, through, reply); reply.Outcome() == "ok" {
		s.tally.add(t.server.about(taskFollowed))
	}
}

// checkTaskRecords allows for a few that stay in flight: the poll that found the end was killed, or could not store that.
func (s *soak) checkTaskRecords() {
	if recorded, lost := s.tally.get(taskEndRecorded), s.tally.get(taskEndUnrecorded); lost > 1+recorded/4 {
		s.broke(writesRecorded, "%d tasks that gave their result have no outcome, and %d have one", lost, recorded)
	}
}
