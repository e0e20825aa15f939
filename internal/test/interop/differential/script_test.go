//go:build interop

package differential_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/interop"
)

const modern, legacy = "2026-07-28", "2025-11-25"

// An sdk is an official client, and the newest revision that it offers.
type sdk struct{ name, revision, runtime, program string }

var (
	typeScript1 = sdk{"TypeScript 1", legacy, "node", "steps_v1.ts"}

	sdks = []sdk{
		typeScript1,
		{"TypeScript 2", legacy, "node", "steps_v2.ts"},
		{"TypeScript 2", modern, "node", "steps_v2.ts"},
		{"Python", legacy, "python", "steps.py"},
		{"Python", modern, "python", "steps.py"},
	}
)

func (s sdk) String() string { return s.name + " " + s.revision }

// A script is what an SDK's program is asked to do.
type script struct {
	URL      string `json:"url"`
	Era      string `json:"era"`
	Key      string `json:"key"`
	Runs     bool   `json:"runs"`              // each client names a run of its own
	LogLevel string `json:"logLevel,omitzero"` // without it, logs are not noted
	Steps    steps  `json:"steps"`
}

// steps are taken a row at a time, and those of one row at once.
type steps [][]step

// The clients of one script. Each connects at its first step.
const (
	first  = "first"
	second = "second"
	bare   = "bare" // declares no capability, where the others answer questions and follow tasks
)

type step struct {
	Client    string          `json:"client"`
	Method    string          `json:"method"` // tasks/list is only for TypeScript 1, and connect gives what the handshake told the client
	Name      string          `json:"name"`   // of a tool or prompt, or a resource's URI
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Answer    json.RawMessage `json:"answer,omitempty"` // to an elicitation
	Task      string          `json:"task,omitzero"`    // finish or cancel the task, if the client has tasks and gets one

	// want is text that the direct observation must hold, so that two equal failures do not pass.
	want []string
	// wantThrough is the same for a call that fails directly, and that the gateway makes work.
	wantThrough []string
	// wantExplained is the same for one that fails both ways, where the gateway adds the reason.
	wantExplained []string
	asks          bool // the server needs the client's answer
}

func request(method, name string, want ...string) step {
	return step{Client: first, Method: method, Name: name, want: want}
}

func call(tool, arguments string, want ...string) step {
	return request("tools/call", tool, want...).with(arguments)
}

func (s step) with(arguments string) step    { s.Arguments = json.RawMessage(arguments); return s }
func (s step) by(client string) step         { s.Client = client; return s }
func (s step) asking() step                  { s.asks = true; return s }
func (s step) answering(answer string) step  { s.Answer = json.RawMessage(answer); return s.asking() }
func (s step) through(want ...string) step   { s.wantThrough = want; return s }
func (s step) explained(want ...string) step { s.wantExplained = want; return s }
func (s step) asTask() step                  { s.Task = "finish"; return s }
func (s step) cancelled() step               { s.Task = "cancel"; return s }

func (s step) String() string {
	return strings.Join(strings.Fields(fmt.Sprintf("%s: %s %s %s %s", s.Client, s.Method, s.Name, s.Arguments, s.Answer)), " ")
}

// An object is JSON of any shape: a member that nobody expected must show as a difference too.
type object = map[string]any

// An observation is what a client's SDK handed to its application during one step.
type observation struct {
	Progress  []object `json:"progress,omitempty"`
	Logs      []object `json:"logs,omitempty"`
	Questions []object `json:"questions,omitempty"`
	Task      object   `json:"task,omitempty"`     // as it was created
	Statuses  []string `json:"statuses,omitempty"` // of that task, other than working
	Result    object   `json:"result,omitempty"`
	Error     object   `json:"error,omitempty"`
}

func (o observation) text() string { return string(assert.Must(json.Marshal(o))) }

func (o observation) holds(parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(o.text(), part) })
}

func (o observation) failed() bool { return o.Error != nil || o.Result["isError"] == true }

func (o observation) clone() (c observation) {
	_ = json.Unmarshal([]byte(o.text()), &c) // It was just encoded.
	return c
}

// run returns a script's transcript: an observation for each step.
func (s sdk) run(t *testing.T, sc script) []observation {
	t.Helper()
	sc.Era = map[string]string{modern: "modern", legacy: "legacy"}[s.revision]
	output := interop.Run(t, interop.Command(t, s.runtime, interop.Script(t, s.program), string(assert.Must(json.Marshal(sc)))))
	var transcript []observation
	assert.NoError(t, json.Unmarshal([]byte(steady(output)), &transcript))
	if want := len(slices.Concat(sc.Steps...)); len(transcript) != want {
		t.Fatalf("%s made %d observations of %d steps", s, len(transcript), want)
	}
	return transcript
}

var (
	times = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.-]+(Z|\+00:00)|\d+:\d\d:\d\d.[AP]M`)
	uuids = regexp.MustCompile(`"elicitationId":"[0-9a-f-]{36}"`)
)

// steady replaces what differs between two direct runs too: times, random ids of questions, and the ids of
// the tasks that the client was given. Any other task id stays. It also shortens images to their digests.
func steady(transcript string) string {
	var tasks []struct {
		Task   struct{ TaskID string }
		Result struct{ Content []struct{ Data string } }
	}
	_ = json.Unmarshal([]byte(transcript), &tasks) // The caller reports what is not JSON.
	for i, seen := range tasks {
		if id := seen.Task.TaskID; id != "" {
			transcript = strings.ReplaceAll(transcript, id, fmt.Sprint("task of step ", i))
		}
		for _, block := range seen.Result.Content {
			if data := block.Data; len(data) > 100 {
				transcript = strings.ReplaceAll(transcript, data, fmt.Sprintf("%.11s, %d characters, SHA-256 %x", data, len(data), sha256.Sum256([]byte(data))))
			}
		}
	}
	return times.ReplaceAllString(uuids.ReplaceAllString(transcript, `"elicitationId":"UUID"`), "TIME")
}
