//go:build interop

package bridge_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/test/interop"
)

// onlyLoopback takes the place of the tests' usual preload, which would hide a recipe that fails to keep the bridge off the network.
const onlyLoopback = `const { Server } = require("node:net"), bind = Server.prototype._listen2;
Server.prototype._listen2 = function (address, ...rest) {
  if (address !== "127.0.0.1") throw new Error("the bridge would listen on " + (address ?? "every interface"));
  return bind.call(this, address, ...rest);
};`

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

func TestTheDocumentedBridge(t *testing.T) {
	read := func(name string) string { return string(assert.OK(os.ReadFile(interop.Path(t, name)))(t)) }
	_, recipe, _ := strings.Cut(read("docs/clients.md"), "## Stdio servers")
	address := interop.FreeAddress(t)
	blocks := shellBlock.FindAllStringSubmatch(strings.ReplaceAll(recipe, "8000", address.Port), -1)
	if len(blocks) != 3 {
		t.Fatalf("the recipe has %d blocks, and not one each to install, start and add", len(blocks))
	}
	install, start, add := blocks[0][1], blocks[1][1], blocks[2][1]

	// The pinned tools stand in for the first block.
	_, version, _ := strings.Cut(install, "supergateway@")
	assert.Contains(t, read("internal/test/interop/tools/package.json"), `"supergateway": "`+strings.Fields(version)[0]+`"`)
	bridge := interop.Command(t, "sh", "-ec", start)
	assert.NoError(t, os.Symlink(filepath.Dir(filepath.Dir(interop.Tool(t, "supergateway"))), filepath.Join(bridge.Dir, "node_modules")))
	assert.NoError(t, os.WriteFile(filepath.Join(bridge.Dir, "guard.cjs"), []byte(onlyLoopback), 0o600))
	bridge.Env = append(bridge.Env, "NODE_OPTIONS=--require ./guard.cjs")
	running := interop.Start(t, bridge)

	gateway := interop.Serve(t, interop.FreeAddress(t), "tenants: [{id: acme}]\nagents: [{id: bot, tenant: acme, key: '${AGENT_KEY}'}]")
	running.AwaitPort(address)
	const toggle = "everything__toggle-simulated-logging"
	for line := range strings.Lines(add + "mcpgate tools allow --tenant acme " + toggle + "\nmcpgate servers enable everything") {
		interop.Run(t, gateway.Command(t, strings.Fields(line)[1:]...))
	}

	// Only a process that was kept can stop what the first call started, and another run has another process.
	client := gatetest.NewClient(t, gateway.URL, interop.AgentKey).With("Mcpgate-Run", "one")
	assert.Contains(t, client.Call(toggle, "{}").Want(t, "ok").Text(), "Started")
	assert.Contains(t, client.With("Mcpgate-Run", "two").Call(toggle, "{}").Want(t, "ok").Text(), "Started")
	assert.Contains(t, client.Call(toggle, "{}").Want(t, "ok").Text(), "Stopped")
}
