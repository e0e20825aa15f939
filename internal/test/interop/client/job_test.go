//go:build interop

package client_test

import (
	"encoding/json"
	"os/exec"
	"testing"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/interop"
)

// A job is what a client's script is asked to do: connect, list the tools, and make the calls.
type job struct {
	URL string `json:"url"`
	Era string `json:"era"` // modern or legacy
	Key string `json:"key,omitzero"`
	// Browser takes a page's URL in a POST, signs in there, and answers with the callback's URL.
	Browser string `json:"browser,omitzero"`
	// With neither the URL of a metadata Document nor a Client, the client registers itself.
	Document string `json:"document,omitzero"`
	Client   entry  `json:"client,omitzero"`
	Calls    []call `json:"calls"`
}

// An entry is a client that was registered beforehand.
type entry struct {
	ID     string `json:"client_id"`
	Secret string `json:"client_secret"`
	Issuer string `json:"issuer"`
}

type call struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

// A report is what a client saw.
type report struct {
	Revision string
	Tools    []struct{ Name string }
	Results  []result
}

type result struct {
	IsError           bool
	Content           []struct{ Type, Text, MimeType, Data string }
	StructuredContent json.RawMessage
}

var revisions = map[string]string{"modern": "2026-07-28", "legacy": "2025-11-25"}

// An sdk is an official SDK's client, in one era.
type sdk struct{ name, era, runtime, script string }

var sdks = []sdk{
	{"TypeScript 1", "legacy", "node", "client_v1.ts"},
	{"TypeScript 2", "legacy", "node", "client_v2.ts"},
	{"TypeScript 2", "modern", "node", "client_v2.ts"},
	{"Python", "legacy", "python", "client.py"},
	python,
}

var python = sdk{"Python", "modern", "python", "client.py"}

func (s sdk) String() string { return s.name + " " + s.era }

func (s sdk) command(t *testing.T, j job) *exec.Cmd {
	t.Helper()
	j.Era = s.era
	encoded, err := json.Marshal(j)
	assert.NoError(t, err)
	return interop.Command(t, s.runtime, interop.Script(t, s.script), string(encoded))
}

func (s sdk) run(t *testing.T, j job) report {
	t.Helper()
	seen := printed[report](t, s.command(t, j))
	if seen.Revision != revisions[s.era] || len(seen.Results) != len(j.Calls) {
		t.Fatalf("got %d results under %q, want %d under %s", len(seen.Results), seen.Revision, len(j.Calls), revisions[s.era])
	}
	return seen
}

func printed[T any](t *testing.T, cmd *exec.Cmd) (value T) {
	t.Helper()
	output := interop.Run(t, cmd)
	if err := json.Unmarshal([]byte(output), &value); err != nil {
		t.Fatalf("%s printed %s: %v", cmd, output, err)
	}
	return value
}
