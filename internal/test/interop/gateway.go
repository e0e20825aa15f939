//go:build interop

package interop

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	// AgentKey is what ${AGENT_KEY} stands for in a Gateway's configuration.
	AgentKey   = "interop-agent-key-0123456789abcdef"
	adminToken = "interop-admin-token-0123456789abcdef"
)

// A Gateway is a running `mcpgate serve`.
type Gateway struct{ URL string }

// Serve starts the real binary with a configuration, and returns once it has discovered the servers.
// Each of prepare may change the command first.
func Serve(t testing.TB, address Address, configuration string, prepare ...func(*exec.Cmd)) *Gateway {
	t.Helper()
	file := filepath.Join(t.TempDir(), "mcpgate.yaml")
	if err := os.WriteFile(file, []byte(configuration), 0o600); err != nil {
		t.Fatal(err)
	}
	g := &Gateway{URL: address.URL()}
	cmd := g.Command(t, "serve", "--config", file, "--listen", address.String())
	for _, change := range prepare {
		change(cmd)
	}
	process := Start(t, cmd)
	process.Await("being ready", func() bool { return strings.Contains(process.Output(), "mcpgate is ready") })
	return g
}

// Command prepares a command of the CLI's, aimed at the gateway as its admin.
func (g *Gateway) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := Command(t, Build(t, "mcpgate/cmd/mcpgate"), args...)
	cmd.Env = append(cmd.Env, "MCPGATE_URL="+g.URL, "MCPGATE_ADMIN_TOKEN="+adminToken, "AGENT_KEY="+AgentKey, "PROVIDER_SECRET="+ProviderSecret)
	return cmd
}

// A Record is part of a line of `mcpgate audit export`.
type Record struct{ Tenant, Agent, Person, Tool, Outcome string }

// AwaitRecords waits for the audit log to show each record: a read's is stored just after its reply.
func (g *Gateway) AwaitRecords(t testing.TB, want ...Record) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		exported := Run(t, g.Command(t, "audit", "export"))
		missing := slices.Clone(want)
		for line := range strings.Lines(exported) {
			var record Record
			if err := json.Unmarshal([]byte(line), &record); err != nil {
				t.Fatalf("audit export printed %s: %v", line, err)
			}
			missing = slices.DeleteFunc(missing, func(r Record) bool { return r == record })
		}
		if len(missing) == 0 {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("the audit log lacks %+v:\n%s", missing, exported)
		}
	}
}
