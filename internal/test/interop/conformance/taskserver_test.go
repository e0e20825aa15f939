//go:build interop

package conformance_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"
)

const tasksExtension = "io.modelcontextprotocol/tasks"

// A taskServer is a 2026-07-28 server with the tools that the suite's tasks scenarios call.
// It shares no code with the gateway. Its tasks advance when they are polled, so it needs no clock.
type taskServer struct {
	mu    sync.Mutex
	tasks map[string]*task
}

type params struct {
	Name, TaskID   string
	InputResponses map[string]struct{ Content struct{ Name string } }
	Arguments      struct {
		Name    string
		Seconds int
	}
	Meta struct {
		Capabilities struct{ Extensions map[string]json.RawMessage } `json:"io.modelcontextprotocol/clientCapabilities"`
	} `json:"_meta"`
}

type rpcError struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

var errNeedsTasks = &rpcError{-32021, "This needs the tasks extension.", json.RawMessage(`{"requiredCapabilities":{"extensions":{"` + tasksExtension + `":{}}}}`)}

// A job is what a call has to do: it ends with its result or its error, after its polls and once its questions are answered.
type job struct {
	polls     int
	questions map[string]json.RawMessage
	result    json.RawMessage
	err       *rpcError
}

type taskSupport int

const (
	never taskSupport = iota
	optional
	always
)

var tools = map[string]struct {
	tasks taskSupport
	start func(params) job
}{
	"greet":              {never, func(p params) job { return job{result: text("Hello, "+p.Arguments.Name+"!", false)} }},
	"slow_compute":       {optional, func(p params) job { return job{polls: p.Arguments.Seconds, result: text("Computed.", false)} }},
	"failing_job":        {always, func(params) job { return job{result: text("The job failed.", true)} }},
	"protocol_error_job": {always, func(params) job { return job{err: &rpcError{Code: -32603, Message: "The job broke."}} }},
	"confirm_delete":     {always, func(params) job { return job{questions: ask("confirm"), result: text("Deleted.", false)} }},
	"multi_input":        {always, func(params) job { return job{questions: ask("first", "second"), result: text("Both answered.", false)} }},
	asksFirst: {always, func(p params) job {
		return job{result: text("Hello, "+p.InputResponses["user_name"].Content.Name+"!", false)}
	}},
}

// asksFirst is the tool that asks in a round of its own, before it makes its task.
const asksFirst = "test_tool_with_task"

func text(text string, isError bool) json.RawMessage {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return fmt.Appendf(nil, `{"resultType":"complete","content":[{"type":"text","text":%s}],"isError":%t}`, quoted, isError)
}

func ask(keys ...string) map[string]json.RawMessage {
	questions := map[string]json.RawMessage{}
	for _, key := range keys {
		questions[key] = json.RawMessage(`{"method":"elicitation/create","params":{"mode":"form","message":"Go on?",
			"requestedSchema":{"type":"object","properties":{"name":{"type":"string"},"confirm":{"type":"boolean"}}}}}`)
	}
	return questions
}

type task struct {
	ResultType     string                     `json:"resultType"`
	TaskID         string                     `json:"taskId"`
	Status         string                     `json:"status"`
	CreatedAt      time.Time                  `json:"createdAt"`
	LastUpdatedAt  time.Time                  `json:"lastUpdatedAt"`
	TTLMs          int                        `json:"ttlMs"`
	PollIntervalMs int                        `json:"pollIntervalMs"`
	InputRequests  map[string]json.RawMessage `json:"inputRequests,omitempty"`
	Result         json.RawMessage            `json:"result,omitempty"`
	Error          *rpcError                  `json:"error,omitempty"`

	job job
}

func (t *task) ended() bool { return t.Status != "working" && t.Status != "input_required" }

func (t *task) advance() {
	switch t.ResultType = "complete"; {
	case t.ended():
	case len(t.job.questions) > 0:
		t.Status, t.InputRequests = "input_required", t.job.questions
	case t.job.polls > 0:
		t.job.polls--
	case t.job.err != nil:
		t.Status, t.Error = "failed", t.job.err
	default:
		t.Status, t.Result = "completed", t.job.result
	}
}

func (s *taskServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		ID     json.RawMessage
		Method string
		Params params
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply := struct {
		JSONRPC string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Result  any             `json:"result,omitempty"`
		Error   *rpcError       `json:"error,omitempty"`
	}{JSONRPC: "2.0", ID: request.ID}

	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Header.Get("Mcp-Method") != request.Method || r.Header.Get("Mcp-Name") != request.Params.Name+request.Params.TaskID && request.Method != "tasks/result" {
		reply.Error = &rpcError{Code: -32020, Message: "The headers disagree with the body."}
	} else {
		reply.Result, reply.Error = s.answer(request.Method, request.Params)
	}
	w.Header().Set("Content-Type", "application/json")
	if reply.Error != nil {
		if status, has := map[int]int{-32020: 400, -32021: 400, -32601: 404}[reply.Error.Code]; has {
			w.WriteHeader(status)
		}
	}
	_ = json.NewEncoder(w).Encode(reply) // A client that has left fails its own check.
}

func (s *taskServer) answer(method string, p params) (any, *rpcError) {
	const cached = `"resultType":"complete","ttlMs":0,"cacheScope":"private"`
	_, declared := p.Meta.Capabilities.Extensions[tasksExtension]
	switch method {
	case "server/discover":
		return json.RawMessage(`{` + cached + `,"supportedVersions":["2026-07-28"],"capabilities":{"tools":{},"extensions":{"` + tasksExtension + `":{}}}}`), nil
	case "tools/list":
		var list []json.RawMessage
		for _, name := range slices.Sorted(maps.Keys(tools)) {
			list = append(list, fmt.Appendf(nil, `{"name":%q,"inputSchema":{"type":"object"}}`, name))
		}
		encoded, _ := json.Marshal(list) // Each is valid.
		return json.RawMessage(`{` + cached + `,"tools":` + string(encoded) + `}`), nil
	case "tools/call":
		return s.call(p, declared)
	case "tasks/get", "tasks/update", "tasks/cancel":
		if !declared {
			return nil, errNeedsTasks
		}
		return s.follow(method, p)
	}
	return nil, &rpcError{Code: -32601, Message: "Method not found."}
}

func (s *taskServer) call(p params, declared bool) (any, *rpcError) {
	tool, known := tools[p.Name]
	switch {
	case !known:
		return nil, &rpcError{Code: -32602, Message: "Unknown tool."}
	case tool.tasks == always && !declared:
		return nil, errNeedsTasks
	case tool.tasks == never || !declared:
		return tool.start(p).result, nil
	case p.Name == asksFirst && p.InputResponses == nil:
		return json.RawMessage(`{"resultType":"input_required","requestState":"asked","inputRequests":{"user_name":` + string(ask("name")["name"]) + `}}`), nil
	}
	now := time.Now().UTC()
	t := &task{ResultType: "task", TaskID: rand.Text(), Status: "working", CreatedAt: now, LastUpdatedAt: now, TTLMs: 600_000, PollIntervalMs: 100, job: tool.start(p)}
	s.tasks[t.TaskID] = t
	return t, nil
}

func (s *taskServer) follow(method string, p params) (any, *rpcError) {
	t := s.tasks[p.TaskID]
	switch {
	case t == nil:
		return nil, &rpcError{Code: -32602, Message: "Unknown task."}
	case method == "tasks/get":
		t.advance()
		return t, nil
	case method == "tasks/update":
		for key := range p.InputResponses {
			delete(t.job.questions, key)
		}
	case !t.ended():
		t.Status, t.InputRequests = "cancelled", nil
	}
	return json.RawMessage(`{"resultType":"complete"}`), nil
}
